//! Checks at compile time that the public types and futures stay `Send`, `Sync` and `Clone`. No signature
//! shows that, because auto traits depend on private code.

use ottla::admin::{AclFilter, ConfigChange, ConfigResource, Election, OffsetSpec};
use ottla::testing::TestCluster;
use ottla::*;

fn shared<T: Send + Sync + 'static>() {}

fn sent<T: Send + 'static>() {}

fn cloned<T: Clone + Send + Sync + 'static>() {}

fn spawnable(_: impl IntoFuture<IntoFuture: Send>) {}

const _: fn() = || {
    cloned::<(Client, Producer, Admin, Control, Error, Event, Message, Record<'static>, Membership)>();
    cloned::<(ClientBuilder, ProducerBuilder, ConsumerBuilder, Properties, Tls, Sasl)>();
    shared::<(Consumer, Received, Ack, Batch, Delivery, TransactionalProducer, Failure, TestCluster)>();
    sent::<(Run, Run<ExactlyOnceKafka, Vec<Message>>)>();
};

const _: fn(Client, Producer, Record<'_>, Delivery) = |client, producer, record, delivery| {
    spawnable(Client::connect(""));
    spawnable(client.producer());
    spawnable(client.producer().transactional(""));
    spawnable(client.consumer(""));
    spawnable(producer.send(&record));
    spawnable(producer.send(record));
    spawnable(delivery);
    spawnable(producer.flush());
    spawnable(producer.close());
    spawnable(TestCluster::start(1));
};

const _: fn(TransactionalProducer, [Transaction<'_>; 2], Membership) =
    |mut producer, [one, other], member| {
        spawnable(producer.begin());
        spawnable(producer.close());
        spawnable(one.send(Record::new("")));
        spawnable(one.send_offsets(&member, [(("", 0), 0)]));
        spawnable(one.commit());
        spawnable(other.abort());
    };

const _: fn(Consumer, Control, Run) = |mut consumer, control, run| {
    spawnable(consumer.recv());
    spawnable(consumer.recv_batch(1));
    spawnable(consumer.close());
    spawnable(run);
    spawnable(control.position(("", 0)));
    spawnable(control.lag(("", 0)));
    spawnable(control.committed(("", 0)));
    spawnable(control.commit());
    spawnable(control.commit_offsets([(("", 0), 0)]));
    spawnable(control.subscribe([""]));
    spawnable(control.subscribe_pattern(""));
};

const _: fn(Admin) = |admin| {
    let topic = || ConfigResource::topic("");
    let partitions = [("", 0)];
    spawnable(admin.describe_cluster());
    spawnable(admin.create_topic(NewTopic::new("")));
    spawnable(admin.list_topics());
    spawnable(admin.describe_topic(""));
    spawnable(admin.grow_topic("", 1));
    spawnable(admin.delete_topic(""));
    spawnable(admin.describe_config(topic()));
    spawnable(admin.alter_config(ConfigChange::new(topic())));
    spawnable(admin.list_offsets(partitions, OffsetSpec::Latest));
    spawnable(admin.delete_records([(("", 0), 0)]));
    spawnable(admin.list_groups());
    spawnable(admin.describe_group(""));
    spawnable(admin.delete_group(""));
    spawnable(admin.alter_group_offsets("", [(("", 0), 0)]));
    spawnable(admin.delete_group_offsets("", partitions));
    spawnable(admin.elect_leaders(partitions, Election::Preferred));
    spawnable(admin.reassign_partitions([(("", 0), [1])]));
    spawnable(admin.cancel_reassignments(partitions));
    spawnable(admin.list_reassignments());
    spawnable(admin.create_acls([]));
    spawnable(admin.list_acls(AclFilter::all()));
    spawnable(admin.delete_acls(AclFilter::all()));
};

/// A future can be `Send` as an argument and still not inside a task, where its lifetimes are erased.
#[tokio::test]
async fn a_task_can_hold_the_calls_that_borrow() -> Result<()> {
    let cluster = TestCluster::start(1).await?;
    let client = cluster.client().await?;
    let work = async move {
        let (admin, names) = (client.admin(), vec!["a".to_owned()]);
        let partitions = [(&names[0], 0)];
        admin.create_topics(names.iter().map(NewTopic::new)).await.all()?;
        admin.describe_topics(&names).await.all()?;
        admin.describe_configs(names.iter().map(ConfigResource::topic)).await.all()?;
        let record = Record::new(&names[0]).with_value(&names[0]);
        client.producer().await?.send(&record).await?.await?;
        let mut consumer = client.consumer("g").assign(partitions).await?;
        consumer.recv().await?.into_iter().for_each(Received::ack);
        consumer.close().await?;
        let end = admin.list_offsets(partitions, OffsetSpec::Latest).await.all()?;
        let groups = admin.describe_groups(["g"]).await.all()?;
        Result::<_>::Ok((end.into_values().next().map(|end| end.offset), groups["g"].partitions[0].committed))
    };
    assert_eq!(tokio::spawn(work).await.unwrap()?, (Some(1), Some(1)));
    Ok(())
}
