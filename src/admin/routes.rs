//! Which broker a request goes to: the controller, the leaders, or any.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::future::join_all;

use super::work::{Work, keys_of};
use super::{Admin, Results};
use crate::client::{Broker, Pool, Topic};
use crate::sync::Mutex;
use crate::topic::unknown_partition;
use crate::wire::Request;
use crate::wire::messages::{MetadataRequest, MetadataRequestTopic, MetadataResponse};
use crate::{Error, ErrorCode, ErrorKind, Result, TopicPartition};

/// What the controller says of each item, or of the request as a whole.
pub(super) type Verdicts<K> = Result<Vec<(K, Result<()>)>>;

/// A change that went through. If it was refused as already done after an attempt that went
/// unanswered, it may have met that attempt's work, and the refusal is here for the caller to judge.
pub(super) type Doubt = Option<Error>;

/// A partition with an item's input and the leader's epoch.
pub(super) type Question<I> = (TopicPartition, (I, i32));

/// What to do about a partition that nobody leads, or that does not exist.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Missing {
    /// It is known to have been made, so it will appear.
    New,
    /// Wait for a leader, but only a little for the partition itself.
    Wait,
    GiveUp,
}

pub(super) fn verdict(code: ErrorCode, explanation: &Option<String>) -> Result<()> {
    if code.is_error() { Err(Error::broker(code, explanation.as_deref())) } else { Ok(()) }
}

impl Admin {
    /// One attempt. `pool` is the client's pool for changes if the request is one, and else its usual one.
    pub(super) async fn ask<R: Request>(
        &self,
        pool: &Pool,
        broker: &Broker,
        request: &R,
    ) -> Result<R::Response> {
        let connection = pool.get(&self.cluster, &broker.address).await?;
        let is_change = std::ptr::eq(pool, &self.cluster.change_pool);
        connection
            .send(request, if is_change { self.timeout } else { connection.attempt_timeout(self.timeout) })
            .await
    }

    /// Sends changes to the controller, which is looked up anew for each attempt.
    pub(super) async fn change<K: Ord + Clone, I: Clone + PartialEq, R: Request>(
        &self,
        work: Work<'_, K, I, Doubt>,
        already_done: Option<ErrorCode>,
        request_for: impl Fn(Vec<(K, I)>) -> R,
        verdicts_in: impl Fn(&[K], R::Response) -> Verdicts<K>,
    ) -> Results<K, Doubt> {
        let (pool, unanswered) = (&self.cluster.change_pool, Mutex::new(BTreeSet::new()));
        let attempt = || async {
            let connection = pool.get(&self.cluster, &self.cluster.controller().await?.address).await?;
            let items = work.open();
            let keys = keys_of(&items);
            let response = connection.send(&request_for(items), self.timeout).await;
            let mut unanswered = unanswered.lock();
            let response = response.inspect_err(|_| unanswered.extend(keys.iter().cloned()))?;
            let verdicts = verdicts_in(&keys, response)
                .unwrap_or_else(|error| keys.iter().map(|key| (key.clone(), Err(error.clone()))).collect());
            for (key, verdict) in verdicts {
                let result = verdict.map(|()| None).or_else(|error| match error.code() {
                    Some(ErrorCode::REQUEST_TIMED_OUT) => {
                        unanswered.insert(key.clone());
                        Err(error)
                    }
                    code if code == already_done && unanswered.contains(&key) => Ok(Some(error)),
                    // The controller has the last word on which topics exist.
                    _ if error.kind() == ErrorKind::UnknownTopic => Err(error.non_retriable()),
                    _ => Err(error),
                });
                work.record(&key, result);
            }
            Ok(())
        };
        work.run(attempt).await
    }

    /// Sends each partition's question to its leader.
    pub(super) async fn ask_leaders<I: Clone + PartialEq, V, R: Request>(
        &self,
        work: Work<'_, TopicPartition, I, V>,
        pool: &Pool,
        missing: Missing,
        request_for: impl Fn(Vec<Question<I>>) -> R,
        answers_in: impl Fn(R::Response) -> Vec<(TopicPartition, Result<V>)>,
    ) -> Results<TopicPartition, V> {
        let ask = |(leader, questions): (Broker, Vec<Question<I>>)| {
            let (work, answers_in) = (&work, &answers_in);
            let (keys, request) = (keys_of(&questions), request_for(questions));
            async move {
                match self.ask(pool, &leader, &request).await.map(answers_in) {
                    Ok(answers) => answers.into_iter().for_each(|(key, answer)| work.record(&key, answer)),
                    Err(error) => work.fail(&keys, &error),
                }
            }
        };
        let attempt = || async {
            let items = work.open();
            let names = BTreeSet::from_iter(items.iter().map(|(partition, _)| Arc::from(partition.topic())));
            let names = Vec::from_iter(names);
            let topics = self.cluster.refresh(&names).await?;
            let topics: BTreeMap<_, _> = names.into_iter().zip(topics).collect();
            let mut by_leader = BTreeMap::<_, Vec<_>>::new();
            for (partition, input) in items {
                match leader_of(&topics[partition.topic()], partition.partition()) {
                    Ok((leader, epoch)) => {
                        by_leader.entry(leader).or_default().push((partition, (input, epoch)))
                    }
                    Err(error) if missing == Missing::GiveUp => {
                        work.record(&partition, Err(error.non_retriable()))
                    }
                    Err(error) if missing == Missing::New => work.record(&partition, Err(error)),
                    Err(error) => work.record(&partition, Err(work.unless_new(error))),
                }
            }
            join_all(by_leader.into_iter().map(&ask)).await;
            Ok(())
        };
        work.run(attempt).await
    }

    /// One attempt at the metadata as a broker gives it, for what the client's own copy leaves out.
    pub(super) async fn metadata(
        &self,
        topics: Option<Vec<MetadataRequestTopic>>,
    ) -> Result<MetadataResponse> {
        let response = self.cluster.ask_any(&MetadataRequest::about(topics)).await?;
        if response.brokers.is_empty() {
            // The client's own look-up knows what each such answer calls for.
            self.cluster.refresh(&[]).await?;
            return Err(Error::broker(ErrorCode::BROKER_NOT_AVAILABLE, None));
        }
        Ok(response)
    }
}

fn leader_of(topic: &Result<Arc<Topic>>, partition: u32) -> Result<(Broker, i32)> {
    let topic = topic.clone()?;
    if partition >= topic.partition_count() {
        let error = unknown_partition(&topic.name, partition, topic.partition_count(), "the call names");
        return Err(error.with_code(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
    }
    let leader = topic.leader(partition).map(|(leader, epoch)| (leader.clone(), epoch));
    leader.ok_or_else(|| Error::broker(ErrorCode::LEADER_NOT_AVAILABLE, None))
}
