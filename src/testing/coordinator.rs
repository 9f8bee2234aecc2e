//! Drives the groups: where each one lives, who waits on it, and when its timers ring.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::consumer_group::{ConsumerGroup, FindTopic};
use super::group::{ClassicGroup, Reply, Ticket};
use super::refusal::Refusal;
use super::retention::Commit;
use super::state::Shared;
use crate::TopicPartition;
use crate::sync::DeadlineTimer;

pub(super) struct HostedGroup {
    /// The last commits, by topic and partition.
    pub(super) offsets: BTreeMap<String, BTreeMap<u32, Commit>>,
    /// Those of open transactions, by producer id. `None` if a plain commit has come since.
    pub(super) pending_offsets: BTreeMap<i64, BTreeMap<TopicPartition, Option<Commit>>>,
    coordinator: Option<i32>,
    machine: ClassicGroup,
    /// While this is set, the group is of the KIP-848 type and the classic machine is blank.
    consumer_group: Option<ConsumerGroup>,
    parked: BTreeMap<Ticket, oneshot::Sender<Reply>>,
    next_ticket: Ticket,
}

impl HostedGroup {
    pub(super) fn new(coordinator: Option<i32>) -> Self {
        Self {
            offsets: BTreeMap::new(),
            pending_offsets: BTreeMap::new(),
            coordinator,
            machine: ClassicGroup::default(),
            consumer_group: None,
            parked: BTreeMap::new(),
            next_ticket: 0,
        }
    }

    pub(super) fn coordinator(&self) -> Option<i32> {
        self.coordinator
    }

    /// Whether Kafka would know of the group. Looking for its coordinator does not create it.
    pub(super) fn exists(&self) -> bool {
        self.consumer_group.is_some() || self.machine.was_ever_joined() || !self.offsets.is_empty()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.machine.is_empty() && self.consumer_group.as_ref().is_none_or(ConsumerGroup::is_empty)
    }

    /// `None` unless the group is of the KIP-848 type.
    pub(super) fn consumer_group(&self) -> Option<&ConsumerGroup> {
        self.consumer_group.as_ref()
    }

    /// `None` unless the group exists and is classic, as one that has only offsets is.
    pub(super) fn classic_group(&self) -> Option<&ClassicGroup> {
        (self.exists() && self.consumer_group.is_none()).then_some(&self.machine)
    }

    /// Makes it a KIP-848 group, as the join of such a member does. Classic members stay in it.
    pub(super) fn upgrade(&mut self, now: Instant, find_topic: FindTopic<'_>) -> Result<(), Refusal> {
        if self.consumer_group.is_none() {
            self.consumer_group = Some(if self.machine.is_empty() {
                ConsumerGroup::default()
            } else {
                self.drive(|group| ConsumerGroup::upgraded(now, group, find_topic))?
            });
            self.machine = ClassicGroup::default();
        }
        Ok(())
    }

    /// Gives a KIP-848 group an input, and downgrades it if that leaves only classic members. `None` if
    /// the group is classic.
    pub(super) fn drive_consumer_group<T>(
        &mut self,
        now: Instant,
        input: impl FnOnce(&mut ConsumerGroup) -> T,
    ) -> Option<T> {
        let group = self.consumer_group.as_mut()?;
        let count = group.member_count();
        let outcome = input(group);
        if group.has_only_classic_members() {
            self.machine = group.downgraded(now, group.member_count() < count);
            self.consumer_group = None;
        }
        Some(outcome)
    }

    pub(super) fn move_to(&mut self, now: Instant, coordinator: Option<i32>) {
        if self.coordinator != coordinator {
            self.coordinator = coordinator;
            self.drive(|group| group.change_coordinator(now));
            self.consumer_group.iter_mut().for_each(|group| group.change_coordinator(now));
        }
    }

    /// Gives the group an input, and passes its replies on to the requests that wait for them.
    pub(super) fn drive<T>(&mut self, input: impl FnOnce(&mut ClassicGroup) -> T) -> T {
        let outcome = input(&mut self.machine);
        // A classic join converts an empty KIP-848 group.
        if self.machine.was_ever_joined() {
            self.consumer_group = None;
        }
        while let Some((ticket, reply)) = self.machine.poll_reply() {
            if let Some(request) = self.parked.remove(&ticket) {
                // Its connection is gone if its broker has stopped.
                let _ = request.send(reply);
            }
        }
        outcome
    }

    /// Like [`drive`](Self::drive), for a request whose reply can come later.
    pub(super) fn park(&mut self, input: impl FnOnce(&mut ClassicGroup, Ticket)) -> oneshot::Receiver<Reply> {
        let (sender, reply) = oneshot::channel();
        let ticket = self.next_ticket;
        self.next_ticket += 1;
        self.parked.insert(ticket, sender);
        self.drive(|group| input(group, ticket));
        reply
    }

    /// Returns the next deadline. Time stands still for a group without a coordinator.
    fn tick(&mut self, now: Instant) -> Option<Instant> {
        self.coordinator?;
        self.drive_consumer_group(now, |group| group.tick(now));
        if let Some(group) = &self.consumer_group {
            return group.deadline();
        }
        self.drive(|group| group.tick(now));
        self.machine.deadline()
    }
}

pub(super) fn choose_coordinator(group: &str, running: &[i32]) -> Option<i32> {
    let index = (crc32c::crc32c(group.as_bytes()) as usize).checked_rem(running.len())?;
    Some(running[index])
}

/// Ends sessions, rebalances and transactions when their time is up.
pub(super) async fn keep_time(shared: Arc<Shared>) {
    let mut timer = DeadlineTimer::new();
    loop {
        let now = Instant::now();
        let deadline = shared.state.lock().groups.values_mut().filter_map(|group| group.tick(now)).min();
        let deadline =
            deadline.into_iter().chain(shared.state.lock().time_out_transactions(&shared, now)).min();
        tokio::select! {
            biased;
            () = shared.groups_changed.notified() => {}
            () = timer.wake_by(deadline) => {}
        }
    }
}
