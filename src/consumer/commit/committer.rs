//! Commits offsets on a timer and on request.
//!
//! Commits run one at a time, and each attempt reads the state anew. So an older offset never reaches the
//! coordinator after a newer one.

use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until, timeout};

use super::{CommitKind, CommitRequest, GroupOffsets, retention};
use crate::client::Backoff;
use crate::consumer::settings::{CommitMode, DEFAULT_COMMIT_INTERVAL};
use crate::consumer::shared::Shared;
use crate::error::{SettingName, Text};
use crate::{Error, ErrorCode, ErrorKind, Event, RemedyKind, Result, TopicPartition};

/// Renewing offsets matters less than giving partitions up on time.
const LAST_RENEWAL_TIMEOUT: Duration = Duration::from_secs(2);
/// This is long enough to request metadata a few more times.
const MISSING_TOPIC_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(PartialEq)]
enum Sent {
    Committed,
    /// The limit on metadata has been lowered, and the commit should be sent again.
    WithTooMuchMetadata,
}

pub(crate) struct Committer<'a> {
    pub(crate) shared: &'a Shared,
    pub(crate) offsets: &'a GroupOffsets,
}

impl Committer<'_> {
    /// Runs until it is dropped.
    pub(crate) async fn run(&self) {
        let Some(mut inbox) = self.offsets.inbox.lock().take() else { return };
        let mut commit_at = Instant::now() + self.interval();
        let mut backoff = Backoff::default();
        let mut failing_since = None;
        let mut renew_at = Instant::now() + retention::CHECK_INTERVAL;
        let mut renewal_failing_since = None;
        loop {
            tokio::select! {
                biased;
                Some(request) = inbox.recv() => {
                    self.handle_request(request).await;
                    continue;
                }
                () = self.shared.committer_woken(), if backoff.is_clear() => {}
                () = sleep_until(renew_at) => {
                    let limit = self.shared.settings.ack_timeout();
                    self.shared.with(|state| state.end_long_gap_backpressure(Instant::now(), limit));
                    self.renew_on_timer(&mut renewal_failing_since).await;
                    renew_at = Instant::now() + retention::CHECK_INTERVAL;
                    continue;
                }
                () = sleep_until(commit_at) => {}
            }
            match self.attempt(&CommitKind::Acked).await {
                Ok(()) => {
                    backoff.reset();
                    failing_since = None;
                    commit_at = Instant::now() + self.interval();
                }
                Err(error) => {
                    commit_at = backoff.fail(Instant::now(), &self.shared.cluster);
                    self.on_background_failure(error, &mut failing_since);
                }
            }
        }
    }

    fn uses_transactions(&self) -> bool {
        self.shared.commit_mode == CommitMode::InTransactions
    }

    /// Under exactly once to Kafka, the transactions have a timer of their own. This one then only commits
    /// idle partitions, whose positions move past the markers of other producers' transactions.
    fn interval(&self) -> Duration {
        if self.uses_transactions() {
            DEFAULT_COMMIT_INTERVAL
        } else {
            self.shared.settings.commit_interval()
        }
    }

    /// A coordinator that moves, or a rebalance, is routine, and is reported only if it lasts.
    fn on_background_failure(&self, error: Error, failing_since: &mut Option<Instant>) {
        let now = Instant::now();
        let is_routine = error.is_retriable() || error.code().is_some_and(is_about_membership);
        let is_first = failing_since.is_none();
        let is_lasting = now >= *failing_since.get_or_insert(now) + self.shared.cluster.request_timeout;
        if !is_lasting && (is_routine || !is_first) {
            return;
        }
        *failing_since = Some(now);
        if self.shared.commit_mode.is_at_most_once() && !is_routine {
            // At most once delivers nothing without a commit, so `recv` would only wait.
            self.shared.with(|state| state.report(error));
        } else {
            self.emit_failure(error);
        }
    }

    fn emit_failure(&self, error: Error) {
        self.shared.cluster.emit(Event::CommitFailed { group: self.offsets.group.clone(), error });
    }

    /// Offsets last for days, so only a failure that lasts is worth an event.
    async fn renew_on_timer(&self, failing_since: &mut Option<Instant>) {
        let Err(error) = self.renew().await else {
            *failing_since = None;
            return;
        };
        let now = Instant::now();
        if now >= *failing_since.get_or_insert(now) + self.shared.cluster.request_timeout {
            *failing_since = Some(now);
            self.emit_failure(error.context("cannot keep the offsets from expiring"));
        }
    }

    async fn renew(&self) -> Result<()> {
        if self.uses_transactions() {
            let is_needed = retention::renew_in_next_transaction(self.shared);
            return if is_needed { self.commit_transaction().await } else { Ok(()) };
        }
        // A JoinGroup can hold the lock for long, and the user's commits must not queue behind a renewal.
        let Ok(_lock) = self.offsets.commit_lock.try_lock() else { return Ok(()) };
        retention::renew(self.shared, self.offsets).await
    }

    /// An attempt in flight is never cancelled, so the deadline is checked between attempts.
    async fn handle_request(&self, request: CommitRequest) {
        let is_before_revoke = matches!(request.kind, CommitKind::BeforeRevoke);
        if is_before_revoke && self.uses_transactions() {
            retention::renew_in_next_transaction(self.shared);
        }
        let mut backoff = Backoff::default();
        let mut outcome = Ok(());
        while !request.reply.is_closed() {
            if is_before_revoke {
                self.wait_for_missing_topics().await;
            }
            outcome = self.attempt(&request.kind).await;
            if !outcome.as_ref().is_err_and(Error::is_retriable) {
                break;
            }
            let retry_at = backoff.fail(Instant::now(), &self.shared.cluster);
            if retry_at >= request.deadline {
                outcome = outcome.map_err(|error| error.with_kind(ErrorKind::Timeout));
                break;
            }
            sleep_until(retry_at).await;
        }
        if is_before_revoke && !self.uses_transactions() && outcome.is_ok() {
            let _ = timeout(LAST_RENEWAL_TIMEOUT, self.renew()).await;
        }
        let _ = request.reply.send(outcome);
    }

    /// Nothing is committed for a missing topic, but one broker with stale metadata can make a topic seem missing.
    async fn wait_for_missing_topics(&self) {
        let is_found = self.shared.wait_until(|state| state.first_revoking_with_missing_topic().is_none());
        let _ = timeout(MISSING_TOPIC_TIMEOUT, is_found).await;
        if let Some(partition) = self.shared.with(|state| state.first_revoking_with_missing_topic().cloned())
        {
            let text = format!("cannot commit {partition}: the cluster does not list its topic");
            self.emit_failure(Error::new(ErrorKind::UnknownTopic, text).in_partition(&partition));
        }
    }

    async fn attempt(&self, kind: &CommitKind) -> Result<()> {
        if self.uses_transactions() {
            return self.commit_transaction().await;
        }
        let _lock = self.offsets.commit_lock.lock().await;
        while self.send(kind).await? == Sent::WithTooMuchMetadata {}
        Ok(())
    }

    async fn send(&self, kind: &CommitKind) -> Result<Sent> {
        let entries = self.shared.with(|state| match kind {
            CommitKind::Acked | CommitKind::BeforeRevoke => Ok(state.begin_commit()),
            CommitKind::Manual(offsets, owned) => state.begin_manual_commit(offsets, owned),
        })?;
        if entries.is_empty() {
            self.shared.contact.lock().commit.waiting_since = None;
            return Ok(Sent::Committed);
        }
        let before_commit = self.offsets.before_commit.lock().clone();
        if let Some(hook) = before_commit.filter(|_| !matches!(kind, CommitKind::Manual(..))) {
            hook().await.map_err(Error::non_retriable)?;
        }
        self.shared.contact.lock().commit.on_sent();
        let codes = self
            .offsets
            .send_commit(self.shared, &entries)
            .await
            .map_err(|error| error.context("cannot commit"))?;
        let now = Instant::now();
        let mut first_refusal = None;
        let mut sent = Sent::Committed;
        self.shared.with(|state| {
            for (entry, code) in entries.iter().zip(codes) {
                if code == ErrorCode::OFFSET_METADATA_TOO_LARGE
                    && entry.has_gaps()
                    && state.on_metadata_too_large(entry.metadata.len())
                {
                    sent = Sent::WithTooMuchMetadata;
                } else if code.is_error() {
                    first_refusal.get_or_insert((&entry.name, code));
                } else if matches!(kind, CommitKind::Manual(..)) {
                    state.on_manually_committed(entry, now);
                } else {
                    state.on_committed(entry, now);
                }
            }
        });
        if let Some((partition, code)) = first_refusal {
            return Err(self.on_refusal(partition, code));
        }
        self.shared.contact.lock().commit.on_success();
        Ok(sent)
    }

    /// An OffsetCommit could reach the coordinator after a transaction's later offsets, and undo them. So
    /// where transactions commit, nothing else does.
    async fn commit_transaction(&self) -> Result<()> {
        let Some(transactions) = self.offsets.transactions.get() else { return Ok(()) };
        let (request, outcome) = oneshot::channel();
        let _ = transactions.send(request).await;
        // An abort rewinds the partitions, so a retry would succeed with nothing to commit.
        outcome
            .await
            .unwrap_or_else(|_| Err(Error::closed("transactional producer")))
            .map_err(Error::non_retriable)
    }

    fn on_refusal(&self, partition: &TopicPartition, code: ErrorCode) -> Error {
        if code.needs_metadata_refresh() {
            self.shared.refresher.request();
        }
        if is_about_membership(code) {
            if self.offsets.identity.lock().member_id.is_empty() {
                let committer = SettingName::new("a consumer that uses assign", "outside");
                let reason = Text::with_names(|naming| {
                    let group = &self.offsets.group;
                    format!(
                        "group {group:?} has members, so it takes no commit from {}",
                        naming.of(committer)
                    )
                });
                return Error::invalid(reason)
                    .with_remedy_of(RemedyKind::JoinGroup, "use another group, or subscribe");
            }
            self.offsets.heartbeat_now.notify_one();
        }
        let error = Error::broker(code, None).retriable_if_unknown();
        error.context(format_args!("cannot commit {partition}")).in_partition(partition)
    }
}

fn is_about_membership(code: ErrorCode) -> bool {
    matches!(
        code,
        ErrorCode::ILLEGAL_GENERATION
            | ErrorCode::UNKNOWN_MEMBER_ID
            | ErrorCode::REBALANCE_IN_PROGRESS
            | ErrorCode::FENCED_INSTANCE_ID
            | ErrorCode::STALE_MEMBER_EPOCH
    )
}
