//! Stored offsets, and the commits that wait to be sent.

use std::collections::BTreeMap;
use std::time::Instant;

use futures_channel::oneshot;
use ottla::{CommittedOffset, Event, StartAt, TopicPartition};

use super::{SlotId, Start, State};
use crate::client::inbox::Problem;
use crate::error::RDKafkaErrorCode as Code;
use crate::topic_partition_list::TopicPartitionList;

/// A consumer that is never polled must not grow for ever.
const MAX_COMMIT_OUTCOMES: usize = 1000;

pub(crate) type Offsets = BTreeMap<TopicPartition, CommittedOffset>;
pub(crate) type CommitOutcome = (Result<(), Code>, TopicPartitionList);
type Caller = oneshot::Sender<Result<(), Code>>;

pub(crate) struct Commit {
    /// With none, it only shows its caller that the commits before it have ended.
    pub(crate) offsets: Offsets,
    pub(crate) caller: Option<Caller>,
    pub(crate) wants_callback: bool,
    /// When its newest offsets were added.
    pub(crate) queued_at: Instant,
    /// If set, it is not sent, and fails with this code.
    pub(crate) refusal: Option<Code>,
}

impl State {
    /// A poll returns all before `offset`.
    #[inline]
    pub(super) fn advance(&mut self, id: SlotId, offset: i64, leader_epoch: Option<i32>) {
        let slot = &mut self.slots[id];
        slot.position = Some(offset);
        if self.options.stores_automatically {
            slot.stored = Some(CommittedOffset::new(offset).with_leader_epoch(leader_epoch));
        }
    }

    /// `None` clears what is stored.
    #[inline]
    pub(crate) fn store(
        &mut self,
        topic: &str,
        partition: i32,
        offset: Option<CommittedOffset>,
    ) -> Result<(), Code> {
        let id = self.find_assigned(topic, partition)?;
        self.slots[id].stored = offset;
        Ok(())
    }

    /// Programs seek back to retry a message. If its offset stayed stored, a rebalance before the retry would skip it.
    pub(super) fn take_back_stored(&mut self, id: SlotId, offset: i64) {
        let slot = &mut self.slots[id];
        if self.options.stores_automatically
            && slot.stored.as_ref().is_some_and(|stored| stored.offset > offset)
        {
            // The message may have been committed already, so the next commit must be free to go backwards.
            (slot.stored, slot.committed) = (Some(CommittedOffset::new(offset)), None);
        }
    }

    pub(super) fn stored(&self, ids: impl Iterator<Item = SlotId>) -> Offsets {
        let slots = ids.map(|id| &self.slots[id]);
        slots.filter_map(|slot| Some((slot.name.clone(), slot.stored.clone()?))).collect()
    }

    /// As in librdkafka, a stored offset that is behind the committed one is left out.
    fn uncommitted(&self) -> Offsets {
        self.stored(self.assigned().filter(|id| {
            let slot = &self.slots[*id];
            slot.stored.as_ref().map(|stored| stored.offset) > slot.committed
        }))
    }

    pub(crate) fn stored_offsets(&self) -> Result<Offsets, Code> {
        if self.group.is_lost() { Err(Code::AssignmentLost) } else { Ok(self.uncommitted()) }
    }

    pub(crate) fn commit_automatically(&mut self, offsets: Offsets) {
        self.commit_later(offsets, true);
    }

    /// While a commit is in flight, the next ones become one. So a commit for each message builds no backlog.
    pub(crate) fn commit_later(&mut self, offsets: Offsets, wants_callback: bool) {
        let refusal = self.group.commit_refusal();
        match self.commits.back_mut().filter(|last| last.refusal == refusal) {
            _ if offsets.is_empty() => {}
            Some(last) if last.caller.is_none() && last.wants_callback == wants_callback => {
                last.offsets.extend(offsets);
                last.queued_at = Instant::now();
            }
            _ => self.queue_commit(offsets, None, wants_callback),
        }
    }

    pub(crate) fn commit(&mut self, offsets: Offsets) -> oneshot::Receiver<Result<(), Code>> {
        let (caller, outcome) = oneshot::channel();
        self.queue_commit(offsets, Some(caller), false);
        outcome
    }

    fn queue_commit(&mut self, offsets: Offsets, caller: Option<Caller>, wants_callback: bool) {
        let (queued_at, refusal) = (Instant::now(), self.group.commit_refusal());
        self.commits.push_back(Commit { offsets, caller, wants_callback, queued_at, refusal });
        (self.wakes.committer, self.wakes.any) = (true, true);
    }

    /// The next commit to send, and a receiver that ends if it must be given up.
    pub(crate) fn begin_commit(&mut self) -> Option<(Commit, oneshot::Receiver<()>)> {
        let (commit, (in_flight, given_up)) = (self.commits.pop_front()?, oneshot::channel());
        self.commit_in_flight = Some(in_flight);
        Some((commit, given_up))
    }

    /// Fails the commits that have not ended. Once we have joined again the group would accept them, over the
    /// offsets that another member has committed in between.
    pub(crate) fn fail_commits(&mut self) {
        self.commit_in_flight = None;
        for commit in &mut self.commits {
            commit.refusal.get_or_insert(Code::AssignmentLost);
        }
    }

    pub(crate) fn on_committed(&mut self, name: &TopicPartition, offset: i64) {
        if let Some(id) = self.slot_of(name) {
            self.slots[id].committed = Some(offset);
        }
    }

    pub(crate) fn report_commit(&mut self, outcome: CommitOutcome) {
        if self.commit_outcomes.len() == MAX_COMMIT_OUTCOMES {
            self.commit_outcomes.pop_front();
        }
        self.commit_outcomes.push_back(outcome);
        self.wake_main_queue();
    }

    /// The group's offset has been looked up for a partition that starts there.
    pub(crate) fn start_at_committed(&mut self, id: SlotId, committed: Option<CommittedOffset>) {
        self.slots[id].committed = committed.as_ref().map(|committed| committed.offset);
        match committed.map(Start::Committed).or(self.options.reset.map(Start::At)) {
            None => {
                let reason = "no previously committed offset available: Local: No offset stored";
                self.halt(id, Problem::new(Code::AutoOffsetReset, reason));
            }
            start => self.set_start(id, start),
        }
    }

    /// ottla goes on from the nearest offset when it has left the log. librdkafka follows `auto.offset.reset`.
    pub(crate) fn on_event(&mut self, event: &Event) {
        let (name, nearest) = match event {
            Event::OffsetOutOfRange { partition, wanted, resumed_at, .. } => {
                (partition, Some(if resumed_at > wanted { StartAt::Earliest } else { StartAt::Latest }))
            }
            Event::LogTruncated { partition, .. } | Event::TopicRecreated { partition, .. } => {
                (partition, None)
            }
            _ => return,
        };
        let Some(id) = self.slot_of(name).filter(|id| self.slots[*id].is_assigned()) else { return };
        // Offsets may now go backwards, and must be committed all the same.
        self.slots[id].committed = None;
        if matches!(event, Event::TopicRecreated { .. }) {
            // An offset of the old topic would skip records of the new one.
            self.discard_entries(id);
            (self.slots[id].stored, self.slots[id].position) = (None, None);
        }
        if self.slots[id].start.is_none() && nearest.is_some() && nearest != self.options.reset {
            self.set_start(id, self.options.reset.map(Start::At));
        }
    }
}
