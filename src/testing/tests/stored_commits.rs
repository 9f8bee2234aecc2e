//! What a commit stores is a promise to users: later releases, and other clients, must read it alike.

use super::*;
use crate::{
    BoxError, Checkpoint, Client, Commit, Guarantee, NewTopic, OffsetStore, TopicPartition, async_trait,
};

/// The offset, the leader epoch and the metadata.
type Stored = (i64, i32, Option<String>);

/// One broker, and two records under leader epoch 1.
async fn start() -> Result<(TestCluster, Client)> {
    let cluster = TestCluster::builder().brokers(1).in_memory(1).await?;
    let client = cluster.client().await?;
    client.admin().create_topic(NewTopic::new(TOPIC)).await?;
    cluster.move_leader((TOPIC, 0), 1)?;
    let producer = client.producer().await?;
    for value in ["a", "b"] {
        producer.send(Record::new(TOPIC).with_value(value)).await?;
    }
    producer.close().await.map(|()| (cluster, client))
}

struct Forgetful;

#[async_trait]
impl OffsetStore for Forgetful {
    type Tx = ();

    async fn load(&self, _: &TopicPartition) -> Result<Option<i64>, BoxError> {
        Ok(None)
    }

    async fn begin(&self) -> Result<(), BoxError> {
        Ok(())
    }

    async fn commit(&self, (): (), _: &Checkpoint) -> Result<Commit, BoxError> {
        Ok(Commit::Done)
    }
}

fn stored(cluster: &TestCluster, group: &str) -> Stored {
    let commit = cluster.shared.state.lock().groups[group].offsets[TOPIC][&0].offset.clone();
    (commit.committed_offset, commit.committed_leader_epoch, commit.committed_metadata)
}

#[tokio::test(start_paused = true)]
async fn a_consumer_commits_the_next_offset_with_the_last_records_epoch_and_empty_metadata() -> Result<()> {
    let (cluster, client) = start().await?;
    let settings = |group| client.consumer(group).subscribe([TOPIC]).until_end();
    settings("at-least").await?.run(async |_| Ok(())).await?;
    settings("at-most").guarantee(Guarantee::AtMostOnce).await?.run(async |_| Ok(())).await?;
    settings("exactly")
        .guarantee(Guarantee::exactly_once_kafka("id"))
        .await?
        .run(async |_, out| Ok(out))
        .await?;
    let in_store = settings("copy").guarantee(Guarantee::exactly_once_store(Forgetful));
    in_store.await?.run(async |_, ()| Ok(())).await?;
    for group in ["at-least", "at-most", "exactly", "copy"] {
        assert_eq!(stored(&cluster, group), (2, 1, Some(String::new())), "{group}");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_offset_that_the_user_names_has_no_epoch() -> Result<()> {
    let (cluster, client) = start().await?;
    let consumer = client.consumer("by-hand").assign([(TOPIC, 0)]).commit_manually().await?;
    consumer.control().commit_offsets([((TOPIC, 0), 1)]).await?;
    client.admin().alter_group_offsets("by-admin", [((TOPIC, 0), 1)]).await.all()?;
    let mut member = client.consumer("in-transaction").subscribe([TOPIC]).commit_manually().await?;
    member.recv().await?;
    let mut producer = client.producer().transactional("id").await?;
    let transaction = producer.begin().await?;
    transaction.send_offsets(&member.membership()?, [((TOPIC, 0), 1)]).await?;
    transaction.commit().await?;
    for group in ["by-hand", "by-admin", "in-transaction"] {
        assert_eq!(stored(&cluster, group), (1, -1, Some(String::new())), "{group}");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn reading_goes_on_from_a_commit_whatever_its_metadata() -> Result<()> {
    let (cluster, client) = start().await?;
    for (epoch, metadata) in [(1, Some("")), (-1, None), (1, Some("another client's \0 note"))] {
        let commit = OffsetCommitPartition {
            partition_index: 0,
            committed_offset: 1,
            committed_leader_epoch: epoch,
            committed_metadata: metadata.map(str::to_owned),
        };
        let commit = crate::testing::groups::Commit { offset: commit, time: Instant::now() };
        cluster.shared.state.lock().group("g").offsets.insert(TOPIC.to_owned(), [(0, commit)].into());
        let mut consumer = client.consumer("g").assign([(TOPIC, 0)]).commit_manually().await?;
        assert_eq!(consumer.recv().await?.map(|message| message.offset()), Some(1), "{metadata:?}");
    }
    Ok(())
}
