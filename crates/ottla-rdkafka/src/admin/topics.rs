//! Creating, growing and deleting topics, and deleting records.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use ottla::admin::OffsetSpec;
use ottla::{Admin, TopicPartition};

use super::{AdminClient, AdminOptions, TopicResult, by_name, item_result, owned};
use crate::client::ClientContext;
use crate::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use crate::topic_partition_list::{Offset, TopicPartitionList};

/// For each partition, the ids of the brokers that hold it.
pub type PartitionAssignment<'a> = &'a [&'a [i32]];

/// Where a new topic's replicas go.
#[derive(Debug)]
pub enum TopicReplication<'a> {
    /// This many for each partition, or with -1 the broker's default.
    Fixed(i32),
    /// On these brokers.
    Variable(PartitionAssignment<'a>),
}

/// A topic to create.
#[derive(Debug)]
pub struct NewTopic<'a> {
    /// Its name.
    pub name: &'a str,
    /// How many partitions it has, or -1 for the broker's default.
    pub num_partitions: i32,
    /// Its replicas.
    pub replication: TopicReplication<'a>,
    /// Its configs.
    pub config: Vec<(&'a str, &'a str)>,
}

impl<'a> NewTopic<'a> {
    /// A topic with the default configs.
    pub fn new(name: &'a str, num_partitions: i32, replication: TopicReplication<'a>) -> Self {
        Self { name, num_partitions, replication, config: Vec::new() }
    }

    /// Adds a config.
    pub fn set(mut self, key: &'a str, value: &'a str) -> Self {
        self.config.push((key, value));
        self
    }

    fn convert(&self) -> KafkaResult<(String, ottla::NewTopic)> {
        let Self { name, num_partitions: count, .. } = *self;
        let mut topic = self
            .config
            .iter()
            .fold(ottla::NewTopic::new(name), |topic, (key, value)| topic.config(*key, *value));
        match self.replication {
            TopicReplication::Variable(replicas) if replicas.len() as i64 != i64::from(count) => {
                return Err(KafkaError::AdminOpCreation(format!(
                    "replication configuration for topic '{name}' assigns {} partition(s), which does not \
                     match the specified number of partitions ({count})",
                    replicas.len()
                )));
            }
            TopicReplication::Variable(replicas) => topic = topic.replicas(replicas.iter().copied()),
            TopicReplication::Fixed(factor) => {
                if let Some(count) =
                    unless_default("num_partitions", count, 100_000, "1..100000 or -1 for broker default")?
                {
                    topic = topic.partitions(count);
                }
                if let Some(factor) = unless_default("replication_factor", factor, 10_000, "-1..10000")? {
                    topic = topic.replication_factor(factor as u16);
                }
            }
        }
        Ok((name.to_owned(), topic))
    }
}

/// The limits are librdkafka's.
fn unless_default(name: &str, number: i32, max: i32, range: &str) -> KafkaResult<Option<u32>> {
    if !(-1..=max).contains(&number) {
        return Err(KafkaError::AdminOpCreation(format!("{name} out of expected range {range}")));
    }
    Ok(number.try_into().ok())
}

/// Partitions to add to a topic.
pub struct NewPartitions<'a> {
    /// The topic.
    pub topic_name: &'a str,
    /// How many partitions it is to have in all.
    pub new_partition_count: usize,
    /// The replicas of the partitions that are added.
    pub assignment: Option<PartitionAssignment<'a>>,
}

impl<'a> NewPartitions<'a> {
    /// The broker chooses the replicas.
    pub fn new(topic_name: &'a str, new_partition_count: usize) -> Self {
        Self { topic_name, new_partition_count, assignment: None }
    }

    /// Chooses the replicas.
    pub fn assign(self, assignment: PartitionAssignment<'a>) -> Self {
        Self { assignment: Some(assignment), ..self }
    }

    fn convert(&self) -> KafkaResult<Growth> {
        let Self { topic_name: name, new_partition_count: total, assignment } = *self;
        if let Some(assigned) = assignment.map(<[_]>::len).filter(|assigned| *assigned > total) {
            return Err(KafkaError::AdminOpCreation(format!(
                "partition assignment for topic '{name}' assigns {assigned} partition(s), which is more \
                 than the requested total number of partitions ({total})"
            )));
        }
        let replicas = assignment.map(|all| all.iter().map(|ids| ids.to_vec()).collect());
        Ok(Growth { name: name.to_owned(), total: total.try_into().unwrap_or(u32::MAX), replicas })
    }
}

struct Growth {
    name: String,
    total: u32,
    replicas: Option<Vec<Vec<i32>>>,
}

impl Growth {
    async fn apply(self, admin: Admin, validate_only: bool) -> (String, ottla::Result<()>) {
        let Self { name, total, replicas } = self;
        let result = match (replicas, validate_only) {
            (None, false) => admin.grow_topic(&name, total).await,
            (None, true) => admin.dry_run().grow_topics([(name.clone(), total)]).await.all().map(drop),
            (Some(replicas), false) => admin.grow_topic_with_replicas(&name, total, replicas).await,
            (Some(replicas), true) => admin.dry_run().grow_topic_with_replicas(&name, total, replicas).await,
        };
        (name, result)
    }
}

impl<C: ClientContext> AdminClient<C> {
    /// Creates topics, and waits until they can be written to.
    pub fn create_topics<'a, I>(
        &self,
        topics: I,
        opts: &AdminOptions,
    ) -> impl Future<Output = KafkaResult<Vec<TopicResult>>> + use<I, C>
    where
        I: IntoIterator<Item = &'a NewTopic<'a>>,
    {
        let topics: KafkaResult<(Vec<_>, Vec<_>)> = topics.into_iter().map(NewTopic::convert).collect();
        self.outcome(
            self.start(opts, topics, |admin, (names, topics)| {
                create(admin, names, topics, opts.validate_only)
            }),
        )
    }

    /// Deletes topics with all their records.
    pub fn delete_topics(
        &self,
        topic_names: &[&str],
        opts: &AdminOptions,
    ) -> impl Future<Output = KafkaResult<Vec<TopicResult>>> + use<C> {
        self.outcome(self.start(
            opts,
            opts.refuse_validation().map(|()| owned(topic_names)),
            |admin, names| async move { by_name(&names, admin.delete_topics(names.clone()).await) },
        ))
    }

    /// Adds partitions to topics, and waits until they can be written to.
    pub fn create_partitions<'a, I>(
        &self,
        partitions: I,
        opts: &AdminOptions,
    ) -> impl Future<Output = KafkaResult<Vec<TopicResult>>> + use<I, C>
    where
        I: IntoIterator<Item = &'a NewPartitions<'a>>,
    {
        let topics = partitions.into_iter().map(NewPartitions::convert).collect();
        self.outcome(self.start(opts, topics, |admin, topics| grow(admin, topics, opts.validate_only)))
    }

    /// Deletes each partition's records below its offset, or with [`Offset::End`] all. The list that it returns has
    /// each partition's new first offset, or its error.
    pub fn delete_records(
        &self,
        offsets: &TopicPartitionList,
        opts: &AdminOptions,
    ) -> impl Future<Output = KafkaResult<TopicPartitionList>> + use<C> {
        self.outcome(self.start(opts, opts.refuse_validation().map(|()| offsets.clone()), delete_records))
    }
}

async fn create(
    admin: Admin,
    names: Vec<String>,
    topics: Vec<ottla::NewTopic>,
    validate_only: bool,
) -> KafkaResult<Vec<TopicResult>> {
    by_name(
        &names,
        if validate_only {
            admin.dry_run().create_topics(topics).await
        } else {
            admin.create_topics(topics).await
        },
    )
}

async fn grow(admin: Admin, topics: Vec<Growth>, validate_only: bool) -> KafkaResult<Vec<TopicResult>> {
    let names = Vec::from_iter(topics.iter().map(|topic| topic.name.clone()));
    let changes = Vec::from_iter(topics.into_iter().map(|topic| topic.apply(admin.clone(), validate_only)));
    by_name(&names, join_all(changes).await)
}

async fn delete_records(admin: Admin, list: TopicPartitionList) -> KafkaResult<TopicPartitionList> {
    if list.count() == 0 {
        return Err(KafkaError::AdminOp(RDKafkaErrorCode::Noop));
    }
    let mut before = BTreeMap::<TopicPartition, i64>::new();
    let mut to_empty = Vec::new();
    for element in list.iter() {
        match (element.name(), element.offset()) {
            (Some(name), Offset::Offset(offset)) => drop(before.insert(name, offset)),
            (Some(name), Offset::End) => to_empty.push(name),
            (Some(_), _) => element.set_error(Some(RDKafkaErrorCode::OffsetOutOfRange)),
            (None, _) => element.set_error(Some(RDKafkaErrorCode::UnknownPartition)),
        }
    }
    let mut results = BTreeMap::new();
    for (name, end) in admin.list_offsets(to_empty, OffsetSpec::Latest).await {
        match end {
            Ok(end) => drop(before.insert(name, end.offset)),
            Err(error) => drop(results.insert(name, Err(error))),
        }
    }
    results.extend(admin.delete_records(before).await);
    for mut element in list.iter() {
        if let Some(result) = element.name().and_then(|name| results.get(&name)) {
            let is_missing =
                result.as_ref().is_err_and(|error| error.kind() == ottla::ErrorKind::UnknownTopic);
            // A broker gives the offset -1 with its error.
            element.set_offset(Offset::from_raw(-1))?;
            let found = item_result(result.clone())?.map(Offset::Offset);
            element.set_found(if is_missing { Err(RDKafkaErrorCode::UnknownPartition) } else { found });
        }
    }
    Ok(list)
}
