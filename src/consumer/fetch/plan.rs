//! Decides which partitions can be requested now, and from which broker. It does no I/O.

use std::time::Duration;

use tokio::time::Instant;

use crate::TopicPartition;
use crate::client::{Broker, Cluster};
use crate::collections::SortedMap;
use crate::consumer::settings::StartAt;
use crate::consumer::state::{FetchId, FetchPosition, Partition, State, SubscribedTopics};
use crate::decode::Position;
use crate::sync::keep_earliest;
use crate::topic::TopicId;

/// A gap between fetches that is longer than a long poll.
const FETCH_PAUSE: Duration = Duration::from_secs(1);

/// One partition in one Fetch or ListOffsets request.
pub(super) struct PartitionRequest<T> {
    pub(super) name: TopicPartition,
    pub(super) id: FetchId,
    pub(super) target: T,
}

impl<T> PartitionRequest<T> {
    fn new(partition: &Partition, target: T) -> Self {
        Self { name: partition.name().clone(), id: partition.fetch_id(), target }
    }
}

pub(super) struct FetchFrom {
    pub(super) position: Position,
    pub(super) topic_id: TopicId,
    pub(super) leader_epoch: i32,
    /// The position is known to be in the log of this leader epoch.
    pub(super) is_validated: bool,
    pub(super) is_at_follower: bool,
    /// No fetch of it has succeeded lately, so its topic may have been deleted without our noticing.
    pub(super) is_after_pause: bool,
    pub(super) last_served: u64,
}

/// The requests for one broker.
#[derive(Default)]
pub(super) struct BrokerWork {
    /// In the order of their names.
    pub(super) fetches: Vec<PartitionRequest<FetchFrom>>,
    pub(super) resets: Vec<PartitionRequest<StartAt>>,
    /// The broker has records for one of the fetches, so it will respond at once.
    pub(super) has_backlog: bool,
    /// A partition that is left out will soon want to be fetched, and a long poll would delay it.
    pub(super) has_waiting_partition: bool,
}

#[derive(Default)]
pub(super) struct FetchPlan {
    pub(super) by_broker: SortedMap<Broker, BrokerWork>,
    /// A partition is fetched while it has less than this in its buffer.
    pub(super) bytes_per_partition: usize,
    /// When the next backoff ends.
    pub(super) due: Option<Instant>,
    pub(super) needs_metadata: bool,
    pub(super) leaderless: Vec<FetchId>,
    /// A partition waits until its buffer has been read.
    pub(super) has_full_buffer: bool,
    /// Some broker has more than we have fetched.
    pub(super) has_backlog: bool,
}

impl FetchPlan {
    /// `is_busy` says which brokers already have a fetch in flight.
    pub(super) fn new(
        now: Instant,
        state: &State,
        topics: &SubscribedTopics,
        cluster: &Cluster,
        buffer_bytes: usize,
        is_busy: impl Fn(&Broker) -> bool,
    ) -> Self {
        // The count is rounded, because each change in a partition's limit must be sent to the fetch session.
        let busy = if state.has_reader_per_partition() {
            state.busy_partition_count().next_power_of_two()
        } else {
            usize::MAX
        };
        let bytes_per_partition = (buffer_bytes / busy.min(state.partition_count()).max(1)).max(1);
        let mut plan = Self { bytes_per_partition, ..Self::default() };
        let (cluster_epoch, paused_before) = (cluster.epoch(), now.checked_sub(FETCH_PAUSE));
        // This runs for every partition at every fetch, so a topic is looked up only once.
        let (mut previous, mut topic) = (None, None);
        for partition in state.partitions().filter(|partition| partition.is_fetchable()) {
            let status = partition.fetch_status();
            plan.has_backlog |= status.has_backlog;
            if !previous.replace(partition.name()).is_some_and(|name| partition.name().has_topic_of(name)) {
                topic = topics
                    .get(partition.name().topic())
                    .filter(|topic| topic.id.cluster_epoch == cluster_epoch);
            }
            let Some(topic) = topic else {
                plan.needs_metadata = true;
                continue;
            };
            let Some((leader, leader_epoch)) = topic.leader(partition.name().partition()) else {
                plan.needs_metadata = true;
                plan.leaderless.push(partition.fetch_id());
                continue;
            };
            // ListOffsets always goes to the leader, on another connection than the fetches.
            let needs_reset = matches!(partition.fetch_position(), FetchPosition::NeedsReset(_));
            let follower = match status.preferred_replica {
                Some((id, until)) if now < until && !needs_reset => {
                    cluster.broker(id).filter(|replica| replica != leader)
                }
                _ => None,
            };
            let broker = follower.as_ref().unwrap_or(leader);
            if is_busy(broker) && !needs_reset {
                continue;
            }
            plan.add(now, broker, partition, |position| FetchFrom {
                position,
                topic_id: topic.id,
                leader_epoch,
                is_validated: status.validated_epoch == Some(leader_epoch),
                is_at_follower: follower.is_some(),
                is_after_pause: status.succeeded_at.is_none_or(|at| Some(at) < paused_before),
                last_served: status.last_served,
            });
        }
        plan
    }

    fn add(
        &mut self,
        now: Instant,
        broker: &Broker,
        partition: &Partition,
        fetch_from: impl Fn(Position) -> FetchFrom,
    ) {
        let work = self.by_broker.get_or_insert_with(broker, BrokerWork::default);
        let status = partition.fetch_status();
        let ready_at = status.backoff.ready_at(now);
        match partition.fetch_position() {
            _ if status.in_flight == Some(partition.fetch_id()) => {}
            _ if ready_at > now => keep_earliest(&mut self.due, ready_at),
            FetchPosition::NeedsCommitted => {}
            FetchPosition::At(position) if partition.buffered_bytes() < self.bytes_per_partition => {
                work.has_backlog |= status.has_backlog;
                work.fetches.push(PartitionRequest::new(partition, fetch_from(position)));
                return;
            }
            // A reset moves the position, so the messages in the buffer must be delivered first.
            FetchPosition::NeedsReset(start) if partition.buffered_bytes() == 0 => {
                work.resets.push(PartitionRequest::new(partition, start));
            }
            FetchPosition::At(_) | FetchPosition::NeedsReset(_) => self.has_full_buffer = true,
        }
        work.has_waiting_partition = true;
    }
}
