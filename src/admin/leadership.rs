//! Electing leaders, and moving partitions between brokers.

use std::collections::BTreeSet;

use super::partitions::{by_partition, by_topic, checked};
use super::routes::{Doubt, verdict};
use super::work::Work;
use super::{Admin, Results};
use crate::setting::require;
use crate::wire::messages::*;
use crate::{Error, ErrorCode, Result, TopicPartition};

/// Which replica an election chooses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Election {
    /// The first of the partition's replicas, if it is in sync. No record is lost.
    Preferred,
    /// For a partition without a leader, any replica that is running. The records that it lacks are lost.
    Unclean,
}

/// How an election ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Elected {
    /// The partition has a new leader.
    NewLeader,
    /// It already had the leader that the election would give it.
    NotNeeded,
}

/// A partition on its way to other brokers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reassignment {
    /// Which one it is.
    pub partition: TopicPartition,
    /// All that hold it meanwhile.
    pub replicas: Vec<i32>,
    /// Those that are joining.
    pub adding: Vec<i32>,
    /// Those that leave once the others have caught up.
    pub removing: Vec<i32>,
}

impl Admin {
    /// Holds an election in each of these partitions.
    ///
    /// If cancelled, the elections may be held all the same.
    pub async fn elect_leaders(
        &self,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
        election: Election,
    ) -> Results<TopicPartition, Elected> {
        let work = Work::new(self, partitions.into_iter().map(|partition| checked(partition, Ok(()))));
        let is_preferred = election == Election::Preferred;
        let request = |items: Vec<(TopicPartition, ())>| ElectLeadersRequest {
            election_type: if is_preferred { PREFERRED_ELECTION } else { UNCLEAN_ELECTION },
            topic_partitions: Some(by_topic(
                &items,
                |p, ()| p,
                |name, partitions| PartitionNumbers { name, partitions },
            )),
            timeout_ms: self.broker_timeout_ms(),
        };
        let elected = self.change(work, None, request, |_, response| {
            Error::check(response.error_code).map(|()| verdicts_of(response.results))
        });
        let elected = elected.await;
        let names = elected.successes().map(|(partition, _)| partition.topic().to_owned()).collect();
        self.settle_topics(names, |name, topic| {
            topic.partitions.iter().all(|p| {
                let is_led = if is_preferred {
                    p.replica_nodes.first() == Some(&p.leader_id)
                } else {
                    p.leader_id >= 0
                };
                is_led
                    || !elected.get(&TopicPartition::new(name, p.partition_index)).is_some_and(Result::is_ok)
            })
        })
        .await;
        let elected = elected.map(|_, result| match result {
            Err(error) if error.code() == Some(ErrorCode::ELECTION_NOT_NEEDED) => Ok(Elected::NotNeeded),
            result => result.map(|_| Elected::NewLeader),
        });
        elected.in_partitions("cannot elect a leader of")
    }

    /// Starts to move each partition to these brokers, of which the first becomes its preferred leader.
    /// [`list_reassignments`](Self::list_reassignments) shows the moves that have not ended.
    ///
    /// If cancelled, the moves may start all the same.
    pub async fn reassign_partitions(
        &self,
        moves: impl IntoIterator<Item = (impl Into<TopicPartition>, impl Into<Vec<i32>>)>,
    ) -> Results<TopicPartition, ()> {
        let moves =
            moves.into_iter().map(|(partition, replicas)| checked(partition, distinct(replicas.into())));
        self.alter_reassignments(Work::new(self, moves), None).await.in_partitions("cannot reassign")
    }

    /// Stops moving these partitions, which stay on the brokers that they had.
    ///
    /// If cancelled, the moves may stop all the same.
    pub async fn cancel_reassignments(
        &self,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
    ) -> Results<TopicPartition, ()> {
        let work = Work::new(self, partitions.into_iter().map(|partition| checked(partition, Ok(None))));
        let cancelled = self.alter_reassignments(work, Some(ErrorCode::NO_REASSIGNMENT_IN_PROGRESS)).await;
        cancelled.in_partitions("cannot cancel the reassignment of")
    }

    /// The partitions that are being moved, in order.
    ///
    /// Cancelling it changes nothing.
    pub async fn list_reassignments(&self) -> Result<Vec<Reassignment>> {
        let request = ListReassignmentsRequest { timeout_ms: self.broker_timeout_ms(), topics: None };
        let attempt = || async {
            let response = self.ask(&self.cluster.pool, &self.cluster.controller().await?, &request).await?;
            verdict(response.error_code, &response.error_message).map(|()| response.topics)
        };
        let topics = self.cluster.retry(self.timeout, attempt).await;
        let topics = topics.map_err(|error| error.context("cannot list reassignments"))?;
        let mut moves =
            by_partition(topics.into_iter().map(|t| (t.name, t.partitions)), |p| (p.partition_index, p));
        moves.sort_by(|(a, _), (b, _)| a.cmp(b));
        let describe = |(partition, moving): (_, MovingPartition)| Reassignment {
            partition,
            replicas: moving.replicas,
            adding: moving.adding_replicas,
            removing: moving.removing_replicas,
        };
        Ok(moves.into_iter().map(describe).collect())
    }

    async fn alter_reassignments(
        &self,
        work: Work<'_, TopicPartition, Option<Vec<i32>>, Doubt>,
        already_done: Option<ErrorCode>,
    ) -> Results<TopicPartition, ()> {
        let request = |items: Vec<(TopicPartition, Option<Vec<i32>>)>| AlterReassignmentsRequest {
            timeout_ms: self.broker_timeout_ms(),
            topics: by_topic(
                &items,
                |partition_index, replicas| ReassignablePartition {
                    partition_index,
                    replicas: replicas.clone(),
                },
                |name, partitions| ReassignableTopic { name, partitions },
            ),
        };
        let altered = self.change(work, already_done, request, |_, response| {
            verdict(response.error_code, &response.error_message).map(|()| verdicts_of(response.responses))
        });
        altered.await.map(|_, result| result.map(drop))
    }
}

fn distinct(replicas: Vec<i32>) -> Result<Option<Vec<i32>>> {
    let is_valid = !replicas.is_empty() && BTreeSet::from_iter(&replicas).len() == replicas.len();
    require(is_valid, || format!("the replicas are {replicas:?}; name one broker or more, each once"))?;
    Ok(Some(replicas))
}

fn verdicts_of(topics: Vec<TopicVerdicts>) -> Vec<(TopicPartition, Result<()>)> {
    by_partition(topics.into_iter().map(|topic| (topic.name, topic.partitions)), |answer| {
        (answer.partition_index, verdict(answer.error_code, &answer.error_message))
    })
}
