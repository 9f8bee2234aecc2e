//! Commits, one at a time, so that an older one never lands after a newer.

use std::collections::BTreeMap;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};

use super::offsets::{Commit, CommitRequest, Offsets};
use crate::client::Backoff;
use crate::consumer::shared::Shared;
use crate::consumer::state::{Partition, Position, Progress, Slot, State, not_assigned};
use crate::topic::group_by_topic;
use crate::wire::messages::{
    OffsetCommitPartition, OffsetCommitRequest, OffsetCommitResponse, OffsetCommitTopic,
};
use crate::{Error, ErrorCode, ErrorKind, Event, Result, TopicPartition};

/// One partition in one commit.
pub(crate) struct Entry {
    pub(crate) name: TopicPartition,
    pub(crate) position: Position,
    slot: Slot,
    tenure: u64,
}

impl Entry {
    fn new(slot: Slot, partition: &Partition, position: Position) -> Self {
        Self { name: partition.name.clone(), position, slot, tenure: partition.tenure }
    }

    /// Whatever the guarantee allows by now.
    pub(crate) fn due(state: &mut State) -> Vec<Self> {
        let at_most_once = state.mode.loss_limit.is_some();
        let slots = Vec::from_iter(state.partitions().filter(|(_, p)| p.is_ours()).map(|(slot, _)| slot));
        let due = slots.into_iter().filter_map(|slot| {
            state.update(slot, |partition| {
                partition.progress.begin_commit(at_most_once).map(|at| Self::new(slot, partition, at))
            })?
        });
        due.collect()
    }

    /// Changes the partition's progress, unless it has left us since.
    pub(crate) fn apply(&self, state: &mut State, change: impl FnOnce(&mut Progress)) {
        if state.get(self.slot).is_some_and(|partition| partition.tenure == self.tenure) {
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
        loop {
            tokio::select! {
                biased;
                Some(request) = inbox.recv() => {
                    self.serve(request).await;
                    continue;
                }
                () = shared.wake_committer.notified(), if backoff.is_clear() => {}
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

    fn complain(&self, error: Error, is_routine: bool) {
        if self.shared.settings.loss_limit().is_some() && !is_routine {
            // At most once hands nothing over without a commit, so the reader would only wait.
            self.shared.with(|state| state.report(error));
        } else {
            self.shared.cluster.tell(Event::CommitFailed { group: self.offsets.group.clone(), error });
        }
    }

    /// An attempt in flight is never cut short, so the deadline is checked between attempts.
    async fn serve(&self, request: CommitRequest) {
        let mut backoff = Backoff::default();
        let mut outcome = Ok(());
        while !request.reply.is_closed() {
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
        let _ = request.reply.send(outcome);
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
        let response = self.send(&entries).await.map_err(|error| error.context("cannot commit"))?;
        let codes: BTreeMap<_, _> = (response.topics.iter())
            .flat_map(|topic| {
                topic.partitions.iter().map(|p| ((&*topic.name, p.partition_index), p.error_code))
            })
            .collect();
        let mut outcome = Ok(());
        self.shared.with(|state| {
            for entry @ Entry { name, position, .. } in &entries {
                let code = codes.get(&(name.topic(), name.partition())).copied();
                match code.unwrap_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) {
                    ErrorCode::NONE => entry.apply(state, |progress| match commit {
                        Commit::Progress => progress.confirm_commit(position.offset),
                        Commit::Offsets(_) => progress.overrule_commit(position.offset),
                    }),
                    code => outcome = outcome.clone().and_then(|()| Err(self.on_refusal(name, code))),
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
            .map_err(Error::definite)
    }

    fn collect(state: &mut State, commit: &Commit) -> Result<Vec<Entry>> {
        let Commit::Offsets(offsets) = commit else {
            return Ok(if state.mode.needs_acks { Entry::due(state) } else { Vec::new() });
        };
        let explicit = offsets.iter().map(|(name, offset)| {
            let (slot, partition) =
                state.find(name).filter(|(_, p)| p.is_ours()).ok_or_else(|| not_assigned(name))?;
            Ok(Entry::new(slot, partition, Position::at(*offset)))
        });
        explicit.collect()
    }

    async fn send(&self, entries: &[Entry]) -> Result<OffsetCommitResponse> {
        let partitions = entries.iter().map(|Entry { name, position, .. }| {
            let partition = OffsetCommitPartition {
                partition_index: name.partition(),
                committed_offset: position.offset,
                committed_leader_epoch: position.epoch,
                committed_metadata: Some(String::new()),
            };
            (name, partition)
        });
        let identity = self.offsets.identity.lock().clone();
        let request = OffsetCommitRequest {
            group_id: self.offsets.group.clone(),
            generation_id: identity.generation,
            member_id: identity.member_id,
            group_instance_id: self.shared.settings.instance_id.clone(),
            topics: group_by_topic(partitions)
                .map(|(name, partitions)| OffsetCommitTopic { name, partitions, ..Default::default() })
                .collect(),
            ..Default::default()
        };
        let code_of = OffsetCommitResponse::coordinator_code;
        self.offsets.coordinator.ask(&request, self.shared.cluster.request_timeout, code_of).await
    }

    fn on_refusal(&self, partition: &TopicPartition, code: ErrorCode) -> Error {
        let error = Error::broker(code, None)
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
