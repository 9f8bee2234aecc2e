//! Commits, one at a time, so that an older one never lands after a newer.

use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until, timeout};

use super::offsets::{Commit, CommitRequest, Offsets};
use super::retention;
use crate::client::Backoff;
use crate::consumer::shared::Shared;
use crate::consumer::state::{Phase, Position, Progress, Slot, State, not_assigned};
use crate::topic::TopicId;
use crate::{Error, ErrorCode, ErrorKind, Event, Result, TopicPartition};

/// Renewing offsets matters less than giving partitions up on time.
const LAST_REFRESH_TIMEOUT: Duration = Duration::from_secs(2);
/// Long enough to ask for metadata a few more times.
const MISSING_TOPIC_PATIENCE: Duration = Duration::from_secs(2);

/// One partition in one commit.
pub(crate) struct Entry {
    pub(crate) name: TopicPartition,
    pub(super) topic_id: TopicId,
    pub(crate) position: Position,
    pub(super) metadata: String,
    slot: Slot,
    tenure: u64,
}

impl Entry {
    pub(super) fn new(state: &State, slot: Slot, position: Position) -> Option<Self> {
        let partition = state.get(slot)?;
        let (name, tenure) = (partition.name.clone(), partition.tenure);
        let topic_id = state.topic_id(name.topic())?;
        Some(Self { name, topic_id, position, metadata: String::new(), slot, tenure })
    }

    /// Whatever the guarantee allows by now.
    pub(crate) fn due(state: &mut State) -> Vec<Self> {
        let at_most_once = state.mode.loss_limit.is_some();
        let slots = Vec::from_iter(state.partitions().filter(|(_, p)| p.is_ours()).map(|(slot, _)| slot));
        let due = slots.into_iter().filter_map(|slot| {
            let position =
                state.update(slot, |partition| partition.progress.begin_commit(at_most_once))??;
            Self::new(state, slot, position)
        });
        due.collect()
    }

    pub(crate) fn confirm(&self, state: &mut State) {
        self.apply(state, |progress| {
            progress.confirm_commit(self.position.offset);
            progress.committed_at = Some(Instant::now());
        });
    }

    /// Whether we have owned the partition without a break since this entry was made.
    pub(super) fn is_still_ours(&self, state: &State) -> bool {
        state.get(self.slot).is_some_and(|partition| partition.tenure == self.tenure && partition.is_ours())
    }

    /// Changes the partition's progress, unless it has left us or its topic has been replaced since.
    pub(crate) fn apply(&self, state: &mut State, change: impl FnOnce(&mut Progress)) {
        let is_same_topic =
            state.topic_id(self.name.topic()).is_some_and(|id| !id.differs_from(self.topic_id));
        if is_same_topic && state.get(self.slot).is_some_and(|partition| partition.tenure == self.tenure) {
            state.update(self.slot, |partition| change(&mut partition.progress));
        }
    }
}

pub(super) struct Committer<'a> {
    pub(super) shared: &'a Shared,
    pub(super) offsets: &'a Offsets,
}

impl Committer<'_> {
    /// Runs until it is dropped.
    pub(super) async fn run(&self) {
        let (shared, cluster) = (self.shared, &self.shared.cluster);
        let Some(mut inbox) = self.offsets.inbox.lock().take() else { return };
        let mut due = Instant::now() + shared.settings.round_interval();
        let (mut backoff, mut failing_since) = (Backoff::default(), None);
        let (mut refresh_due, mut refresh_failing_since) = (Instant::now() + retention::CHECK_INTERVAL, None);
        loop {
            tokio::select! {
                biased;
                Some(request) = inbox.recv() => {
                    self.serve(request).await;
                    continue;
                }
                () = shared.wake_committer.notified(), if backoff.is_clear() => {}
                () = sleep_until(refresh_due) => {
                    self.keep_offsets_alive(&mut refresh_failing_since).await;
                    refresh_due = Instant::now() + retention::CHECK_INTERVAL;
                    continue;
                }
                () = sleep_until(due) => {}
            }
            let (outcome, now) = (self.attempt(&Commit::Progress).await, Instant::now());
            let Err(error) = outcome else {
                (backoff, failing_since) = (Backoff::default(), None);
                due = now + shared.settings.round_interval();
                continue;
            };
            due = backoff.fail(now, cluster.random());
            // A coordinator that moves is routine, and a rebalance tells of itself.
            let is_routine = error.is_retriable() || error.code().is_some_and(is_about_membership);
            let is_first = failing_since.is_none();
            let is_lasting = now >= *failing_since.get_or_insert(now) + cluster.request_timeout;
            if is_lasting || is_first && !is_routine {
                failing_since = Some(now);
                self.complain(error, is_routine);
            }
        }
    }

    /// Offsets last for days, so only a failure that lasts is worth an event.
    async fn keep_offsets_alive(&self, failing_since: &mut Option<Instant>) {
        let (outcome, now) = (self.refresh().await, Instant::now());
        let Err(error) = outcome else { return *failing_since = None };
        if now >= *failing_since.get_or_insert(now) + self.shared.cluster.request_timeout {
            *failing_since = Some(now);
            let error = error.context("cannot keep the offsets from expiring");
            self.shared.cluster.emit(Event::CommitFailed { group: self.offsets.group.clone(), error });
        }
    }

    async fn refresh(&self) -> Result<()> {
        if self.shared.settings.commits_in_transactions() {
            let is_needed = retention::refresh_in_next_transaction(self.shared);
            return if is_needed { self.ask_for_transaction().await } else { Ok(()) };
        }
        // A join holds the lock, and user's commits must not queue behind a refresh that waits for it.
        let Ok(_gate) = self.offsets.gate.try_lock() else { return Ok(()) };
        retention::refresh(self.shared, self.offsets).await
    }

    fn complain(&self, error: Error, is_routine: bool) {
        if self.shared.settings.loss_limit().is_some() && !is_routine {
            // At most once hands nothing over without a commit, so the reader would only wait.
            self.shared.with(|state| state.report(error));
        } else {
            self.shared.cluster.emit(Event::CommitFailed { group: self.offsets.group.clone(), error });
        }
    }

    /// An attempt in flight is never cut short, so the deadline is checked between attempts.
    async fn serve(&self, request: CommitRequest) {
        let mut backoff = Backoff::default();
        let mut outcome = Ok(());
        let (is_last, is_transactional) =
            (matches!(request.commit, Commit::Last), self.shared.settings.commits_in_transactions());
        if is_last && is_transactional {
            retention::refresh_in_next_transaction(self.shared);
        }
        while !request.reply.is_closed() {
            if is_last {
                self.wait_for_missing_topics().await;
            }
            outcome = self.attempt(&request.commit).await;
            if !outcome.as_ref().is_err_and(Error::is_retriable) {
                break;
            }
            let next_try = backoff.fail(Instant::now(), self.shared.cluster.random());
            if next_try >= request.deadline {
                outcome = outcome.map_err(|error| error.with_kind(ErrorKind::Timeout));
                break;
            }
            sleep_until(next_try).await;
        }
        if is_last && !is_transactional && outcome.is_ok() {
            let _ = timeout(LAST_REFRESH_TIMEOUT, self.refresh()).await;
        }
        let _ = request.reply.send(outcome);
    }

    /// Nothing is committed for a topic that is missing, but one broker that lags can make it seem so.
    async fn wait_for_missing_topics(&self) {
        let uncommitted = |state: &State| {
            let at_most_once = state.mode.loss_limit.is_some();
            let mut leaving = state.partitions().map(|(_, p)| p).filter(|p| p.phase == Phase::Leaving);
            let missing = leaving.find(|p| p.is_missing && p.progress.has_news(at_most_once));
            missing.filter(|_| state.mode.needs_acks).map(|partition| partition.name.clone())
        };
        let _ = timeout(MISSING_TOPIC_PATIENCE, self.shared.wait_until(|state| uncommitted(state).is_none()))
            .await;
        if let Some(partition) = self.shared.with(|state| uncommitted(state)) {
            let text = format!("cannot commit {partition}: the cluster does not list its topic");
            let error = Error::new(ErrorKind::UnknownTopic, text).in_partition(&partition);
            self.shared.cluster.emit(Event::CommitFailed { group: self.offsets.group.clone(), error });
        }
    }

    /// Reads the state anew each time, so a retry is never older than what went before.
    async fn attempt(&self, commit: &Commit) -> Result<()> {
        if self.shared.settings.commits_in_transactions() {
            return self.ask_for_transaction().await;
        }
        let _gate = self.offsets.gate.lock().await;
        let entries = self.shared.with(|state| Self::collect(state, commit))?;
        if entries.is_empty() {
            return Ok(());
        }
        let codes = self.offsets.send_commit(self.shared, &entries).await;
        let codes = codes.map_err(|error| error.context("cannot commit"))?;
        let mut outcome = Ok(());
        self.shared.with(|state| {
            for (entry, code) in entries.iter().zip(codes) {
                match (code, commit) {
                    (ErrorCode::NONE, Commit::Progress | Commit::Last) => entry.confirm(state),
                    (ErrorCode::NONE, Commit::Offsets(_)) => entry.apply(state, |progress| {
                        progress.overrule_commit(entry.position.offset);
                        progress.committed_at = Some(Instant::now());
                    }),
                    _ if outcome.is_ok() => outcome = Err(self.on_refusal(&entry.name, code)),
                    _ => {}
                }
            }
        });
        outcome
    }

    /// A plain commit could land after a transaction's later one, and undo it.
    async fn ask_for_transaction(&self) -> Result<()> {
        let Some(wishes) = self.offsets.delegate.get() else { return Ok(()) };
        let (wish, outcome) = oneshot::channel();
        let _ = wishes.send(wish).await;
        // An abort rewinds, so a second try would succeed with nothing to commit.
        outcome
            .await
            .unwrap_or_else(|_| Err(Error::closed("transactional producer")))
            .map_err(Error::non_retriable)
    }

    fn collect(state: &mut State, commit: &Commit) -> Result<Vec<Entry>> {
        let Commit::Offsets(offsets) = commit else {
            return Ok(if state.mode.needs_acks { Entry::due(state) } else { Vec::new() });
        };
        let explicit = offsets.iter().map(|(name, offset)| {
            let (slot, _) =
                state.find(name).filter(|(_, p)| p.is_ours()).ok_or_else(|| not_assigned(name))?;
            state.check_same_topic(slot)?;
            Entry::new(state, slot, Position::at(*offset)).ok_or_else(|| not_assigned(name))
        });
        explicit.collect()
    }

    fn on_refusal(&self, partition: &TopicPartition, code: ErrorCode) -> Error {
        let error = Error::broker(code, None)
            .retriable_if_unknown()
            .context(format_args!("cannot commit {partition}"))
            .in_partition(partition);
        if code.outdates_leader() {
            self.shared.refresher.request();
        }
        if !is_about_membership(code) {
            return error;
        }
        if self.offsets.identity.lock().member_id.is_empty() {
            return Error::invalid(format!(
                "group {:?} has members, so it takes no commit from a consumer that uses assign; use another \
                 group, or subscribe",
                self.offsets.group
            ));
        }
        self.offsets.heartbeat_now.notify_one();
        error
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
