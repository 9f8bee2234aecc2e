//! Checks at compile time that the public types and futures stay `Send`, `Sync` and `Clone`. No signature
//! shows that, because auto traits depend on private code.

use ottla::admin::{
    AclFilter, ConfigChange, ConfigResource, Election, OffsetSpec, QuotaFilter, TransactionFilter,
};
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
    shared::<(PartitionStreams, PartitionStream, Item, BatchMessages, CommittedOffset)>();
    cloned::<(blocking::Client, blocking::Producer, blocking::Admin, blocking::Control)>();
    cloned::<(blocking::ClientBuilder, blocking::ProducerBuilder, blocking::ConsumerBuilder)>();
    shared::<(blocking::Consumer, blocking::Delivery, blocking::TransactionalProducer)>();
    shared::<(blocking::PartitionStreams, blocking::PartitionStream)>();
    shared::<(Transaction<'static>, partitioner::Partitions<'static>)>();
    cloned::<(admin::DryRun, blocking::DryRun, DeadLetter, Remedy, UndeliveredRecord)>();
    cloned::<(ShareConsumerBuilder, ShareControl, blocking::ShareConsumerBuilder)>();
    shared::<(ShareConsumer, ShareMessage, ShareAck, ShareBatch, ShareBatchMessages, blocking::ShareConsumer)>(
    );
    sent::<(Run<ShareGroup>, Run, Run<ExactlyOnceKafka, Vec<Message>>)>();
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
        spawnable(producer.begin_owned());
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

const _: fn(Consumer, Control, PartitionStreams, PartitionStream) =
    |mut consumer, control, mut streams, mut stream| {
        spawnable(consumer.recv_item());
        spawnable(control.assign([("", 0)]));
        spawnable(control.assign_at([(("", 0), StartAt::Last(1))]));
        spawnable(control.unsubscribe());
        spawnable(control.caught_up());
        spawnable(control.lags([("", 0)]));
        spawnable(control.committed_offsets([("", 0)]));
        spawnable(control.commit_offsets_with_metadata([(("", 0), CommittedOffset::new(0))]));
        spawnable(streams.next());
        spawnable(streams.close());
        spawnable(stream.recv());
        spawnable(stream.recv_batch(1));
        spawnable(stream.recv_item());
    };

type Typed = Decoded<String, i64>;

const _: fn(Producer, Transaction<'_>, Topic<codec::Utf8, codec::Int64>, Consumer<Guarantee, Typed>) =
    |producer, transaction, topic, mut consumer| {
        cloned::<(Topic<codec::Utf8, codec::Raw>, Typed, MaybeDecoded<String, i64>, codec::CodecError)>();
        cloned::<ConsumerBuilder<Guarantee, Typed>>();
        shared::<(Consumer<Guarantee, Typed>, PartitionStream<Typed>, DecodedBatch<String, i64>)>();
        spawnable(async move {
            let key = String::new();
            producer.send(topic.record(&key, &1)).await?;
            transaction.send(topic.record(&key, None).encode().await?).await?;
            let message = consumer.recv().await?.expect("a message");
            topic.decode(&message).await?;
            consumer.recv_batch(1).await
        });
    };

/// Programs that were written before there were typed topics name none of the type parameters that came with them.
const _: fn(Client, Producer, Record<'static>) = |client, producer, record| {
    let _: fn(Received) = Received::ack;
    spawnable(async move {
        producer.send(std::sync::Arc::new(record.clone())).await?;
        producer.send(std::borrow::Cow::Borrowed(&record)).await?;
        let builder: ConsumerBuilder<_> = client.consumer("");
        let mut consumer: Consumer<_> = ConsumerBuilder::until_end(builder).await?;
        let received = Consumer::recv(&mut consumer).await?;
        Result::<_>::Ok(received.map(Received::into_parts).map(|(message, _)| message.offset()))
    });
};

/// A caller that is generic over what `send` took before there were typed records.
fn _forward<'a, R: std::borrow::Borrow<Record<'a>> + Send>(producer: &Producer, record: R) {
    spawnable(async move { producer.send(record).await });
}

const _: fn(Client, ShareConsumer, Acknowledgement) = |client, mut consumer, acknowledgement| {
    spawnable(client.share_consumer(""));
    spawnable(consumer.recv());
    spawnable(consumer.recv_batch(1));
    spawnable(consumer.commit());
    spawnable(consumer.close());
    spawnable(acknowledgement);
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

const _: fn(Admin, Vec<String>) = |admin, names| {
    spawnable(async move {
        let partitions = [(&names[0], 0)];
        let _ = admin.list_transactions(TransactionFilter::all()).await;
        let _ = (admin.describe_transactions(&names).await, admin.fence_producers(&names).await);
        let _ = (admin.describe_producers(partitions).await, admin.abort_transaction(partitions[0], 0).await);
        let _ = (admin.remove_group_members("", &names).await, admin.remove_all_group_members("").await);
        let _ = (admin.list_group_offsets("").await, admin.list_config_resources([]).await);
        let _ = (admin.list_quotas(QuotaFilter::all()).await, admin.alter_quotas([]).await);
        let _ = (admin.list_scram_credentials().await, admin.describe_scram_credentials(&names).await);
        let _ = (admin.alter_scram_credentials([]).await, admin.list_delegation_tokens().await);
        let _ = admin.create_delegation_token(Default::default()).await;
        let _ = admin.renew_delegation_token("", None).await;
        let _ = admin.expire_delegation_token("", Default::default()).await;
        let _ = (admin.describe_features().await, admin.update_features([]).await);
        let _ = (admin.add_voter(1, "", &names).await, admin.remove_voter(1, "").await);
        let _ = (admin.unregister_broker(1).await, admin.unregister_controller(1).await);
        let _ =
            (admin.describe_log_dirs([1]).await, admin.describe_replica_log_dirs([(partitions[0], 1)]).await);
        let _ = admin.alter_replica_log_dirs([((partitions[0], 1), &names[0])]).await;
        let _ = admin.dry_run().grow_topics(partitions).await;
    });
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
        let control = consumer.control();
        control.assign(partitions).await?;
        control.lags(partitions).await?;
        control.committed_offsets(partitions).await?;
        consumer.recv().await?.into_iter().for_each(Received::ack);
        control.caught_up().await?;
        control.unsubscribe().await?;
        consumer.close().await?;
        let end = admin.list_offsets(partitions, OffsetSpec::Latest).await.all()?;
        let groups = admin.describe_groups(["g"]).await.all()?;
        Result::<_>::Ok((end.into_values().next().map(|end| end.offset), groups["g"].partitions[0].committed))
    };
    assert_eq!(tokio::spawn(work).await.unwrap()?, (Some(1), Some(1)));
    Ok(())
}
