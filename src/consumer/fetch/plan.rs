//! Which partitions could be asked for now, and of whom. Pure.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::TopicPartition;
use crate::client::{Broker, Cluster};
use crate::consumer::StartAt;
use crate::consumer::state::{Cursor, Partition, Position, Slot, State};
use crate::consumer::topics::Topics;
use crate::sync::keep_earliest;
use crate::topic::TopicId;

/// Longer than a long poll.
const FETCH_PAUSE: Duration = Duration::from_secs(1);

/// One partition in one request.
#[derive(Clone)]
pub(super) struct Ask<T> {
    pub(super) name: TopicPartition,
    pub(super) slot: Slot,
    pub(super) generation: u64,
    pub(super) what: T,
}

#[derive(Clone, Copy)]
pub(super) struct Read {
    pub(super) from: Position,
    pub(super) topic_id: TopicId,
    /// No fetch of it has succeeded just now, so its topic may have been deleted unseen.
    pub(super) is_after_pause: bool,
    pub(super) leader_epoch: i32,
    pub(super) at_follower: bool,
    pub(super) last_served: u64,
}

/// What there is to do at one broker.
#[derive(Default)]
pub(super) struct Errands {
    /// In the order of their names.
    pub(super) reads: Vec<Ask<Read>>,
    pub(super) lookups: Vec<Ask<StartAt>>,
    /// One of the reads will be answered at once.
    pub(super) has_backlog: bool,
    /// A partition that is left out will soon want its turn, so a long poll would hold it up.
    pub(super) more_is_coming: bool,
}

#[derive(Default)]
pub(super) struct Plan {
    pub(super) errands: BTreeMap<Broker, Errands>,
    /// How much one partition may have buffered and still be fetched.
    pub(super) share: usize,
    pub(super) due: Option<Instant>,
    pub(super) needs_metadata: bool,
    pub(super) leaderless: Vec<Slot>,
    pub(super) needs_room: bool,
    /// Some broker has more than we have fetched.
    pub(super) is_behind: bool,
}

impl Plan {
    /// `is_busy` says which brokers already have a fetch under way.
    pub(super) fn draw(
        now: Instant,
        state: &State,
        topics: &Topics,
        cluster: &Cluster,
        buffer_bytes: usize,
        is_busy: impl Fn(&Broker) -> bool,
    ) -> Self {
        let mut plan =
            Self { share: (buffer_bytes / state.partition_count().max(1)).max(1), ..Self::default() };
        for (slot, partition) in state.partitions() {
            let wants_lookup = matches!(partition.cursor, Cursor::Find(_));
            let is_fetched_out = matches!(partition.cursor, Cursor::At(at) if at.offset >= partition.until);
            if partition.halted
                || partition.was_evicted
                || is_fetched_out
                || !(partition.is_flowing() || wants_lookup)
            {
                continue;
            }
            plan.is_behind |= partition.fetching.is_behind;
            let topic = topics.known.get(partition.name.topic());
            let topic = topic.filter(|topic| topic.id.cluster_epoch == cluster.epoch());
            let Some((topic, (leader, leader_epoch))) =
                topic.and_then(|t| Some((t, t.leader(partition.name.partition())?)))
            else {
                plan.needs_metadata = true;
                plan.leaderless.extend(topic.map(|_| slot));
                continue;
            };
            let follower = partition.fetching.replica.filter(|(_, until)| now < *until && !wants_lookup);
            let follower =
                follower.and_then(|(id, _)| cluster.broker(id)).filter(|follower| follower != leader);
            let broker = follower.as_ref().unwrap_or(leader);
            if is_busy(broker) && !wants_lookup {
                continue;
            }
            let read = |from| Read {
                from,
                topic_id: topic.id,
                is_after_pause: partition.fetching.answered_at.is_none_or(|at| now > at + FETCH_PAUSE),
                leader_epoch,
                at_follower: follower.is_some(),
                last_served: partition.fetching.last_served,
            };
            plan.add(now, broker, slot, partition, read);
        }
        plan
    }

    fn add(
        &mut self,
        now: Instant,
        broker: &Broker,
        slot: Slot,
        partition: &Partition,
        read: impl Fn(Position) -> Read,
    ) {
        fn ask<T>(slot: Slot, partition: &Partition, what: T) -> Ask<T> {
            Ask { name: partition.name.clone(), slot, generation: partition.generation, what }
        }
        let errands = match self.errands.get_mut(broker) {
            Some(errands) => errands,
            None => self.errands.entry(broker.clone()).or_default(),
        };
        let ready_at = partition.fetching.backoff.ready_at(now);
        match partition.cursor {
            _ if partition.fetching.asked_in == Some(partition.generation) => {}
            _ if ready_at > now => keep_earliest(&mut self.due, ready_at),
            Cursor::Committed => {}
            Cursor::At(from) if partition.buffered_bytes < self.share => {
                errands.has_backlog |= partition.fetching.is_behind;
                return errands.reads.push(ask(slot, partition, read(from)));
            }
            // A jump over a hole in the log must wait for the messages before the hole.
            Cursor::Find(start) if partition.buffered_bytes == 0 => {
                errands.lookups.push(ask(slot, partition, start))
            }
            Cursor::At(_) | Cursor::Find(_) => self.needs_room = true,
        }
        errands.more_is_coming = true;
    }
}
