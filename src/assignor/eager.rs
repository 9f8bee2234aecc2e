//! The assignors that start afresh at every rebalance.

use super::{Assignment, Assignor, Group};

/// Kafka's `range`: each topic is cut into one run of partitions for each subscriber.
///
/// Topics with equal partition counts are cut alike, so one member sees a key in all of them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Range;

impl Assignor for Range {
    fn name(&self) -> &str {
        "range"
    }

    fn assign(&self, group: &Group) -> Assignment {
        let mut assignment = Assignment::new();
        for (partitions, subscribers) in group.by_topic() {
            let (each, extra) = (partitions.len() / subscribers.len(), partitions.len() % subscribers.len());
            let mut partitions = partitions.into_iter();
            for (place, member) in subscribers.into_iter().enumerate() {
                for partition in partitions.by_ref().take(each + usize::from(place < extra)) {
                    assignment.give(partition, &group.members()[member]);
                }
            }
        }
        assignment
    }
}

/// Kafka's `roundrobin`: the partitions of all topics are dealt to the members in turn.
#[derive(Clone, Copy, Debug, Default)]
pub struct RoundRobin;

impl Assignor for RoundRobin {
    fn name(&self) -> &str {
        "roundrobin"
    }

    fn assign(&self, group: &Group) -> Assignment {
        let mut assignment = Assignment::new();
        let mut next_member = 0;
        for (partitions, subscribers) in group.by_topic() {
            for partition in partitions {
                let member = subscribers
                    [subscribers.partition_point(|member| *member < next_member) % subscribers.len()];
                assignment.give(partition, &group.members()[member]);
                next_member = member + 1;
            }
        }
        assignment
    }
}
