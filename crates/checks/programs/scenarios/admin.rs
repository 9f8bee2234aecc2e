//! Settings, the admin client and metadata.

use futures::executor::block_on;
use rdkafka::Offset::{End, Offset};
use rdkafka::admin::TopicReplication::{Fixed, Variable};
use rdkafka::admin::{AdminOptions, AlterConfig, NewPartitions, NewTopic, ResourceSpecifier};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::BaseProducer;

use crate::scene::{MOMENT, PATIENCE, Scene, listed, until};

pub fn settings(s: &Scene) {
    let wrong: [&[_]; 7] = [
        &[("no.such.setting", "1")],
        &[("linger.ms", "soon")],
        &[("session.timeout.ms", "0")],
        &[("enable.auto.commit", "perhaps")],
        &[("compression.type", "zip")],
        &[("enable.idempotence", "true"), ("acks", "1")],
        &[("max.poll.interval.ms", "1000"), ("group.id", "any")],
    ];
    for settings in wrong {
        let config = s.config(settings);
        show!(s, (config.create::<BaseProducer>().err(), config.create::<BaseConsumer>().err()));
    }
    let defaults = s.config(&[("linger.ms", "7")]).create_native_config().unwrap();
    for name in [
        "queue.buffering.max.ms",
        "session.timeout.ms",
        "enable.idempotence",
        "partition.assignment.strategy",
        "client.id",
        "nothing",
    ] {
        s.say(format!("{name} {:?}", defaults.get(name)));
    }
}

pub fn topics(s: &Scene) {
    let (admin, options, name) = (s.admin(), AdminOptions::new().operation_timeout(Some(PATIENCE)), &*s.name);
    let (topic, dry) = (
        NewTopic::new(name, 1, Variable(&[&[1]])).set("retention.ms", "777777"),
        AdminOptions::new().validate_only(true),
    );
    show!(s, block_on(admin.create_topics([&topic], &dry)));
    show!(s, block_on(admin.create_topics([&topic, &NewTopic::new("no good", 1, Fixed(1))], &options)));
    show!(
        s,
        block_on(admin.create_topics([&topic, &NewTopic::new("too-many-copies", 1, Fixed(9))], &options))
    );
    show!(s, block_on(admin.create_topics([&NewTopic::new(name, -2, Fixed(1))], &options)));
    show!(s, block_on(admin.create_partitions([&NewPartitions::new(name, 2).assign(&[&[1]])], &options)));
    show!(s, block_on(admin.create_partitions([&NewPartitions::new(name, 1)], &options)));
    let resource = ResourceSpecifier::Topic(name);
    show!(
        s,
        block_on(
            admin.alter_configs(
                [&AlterConfig::new(resource).set("cleanup.policy", "compact,delete")],
                &options
            )
        )
    );
    // Each try has a new client, because librdkafka may have cached the metadata from before the new partition.
    let is_ready = |partition| s.admin().inner().fetch_watermarks(name, partition, MOMENT * 40).is_ok();
    until(|| is_ready(0) && is_ready(1));
    std::thread::sleep(MOMENT * 40);
    let configs =
        block_on(admin.describe_configs([&resource, &ResourceSpecifier::Topic("no-such-topic")], &options))
            .unwrap();
    for found in configs.iter().flatten() {
        show!(
            s,
            (&found.specifier, found.entries.len(), found.get("retention.ms"), found.get("cleanup.policy"))
        );
    }
    show!(s, listed(block_on(admin.delete_records(&s.list(&[(0, End), (1, Offset(9))]), &options))));
    show!(s, block_on(admin.delete_groups(&[name], &options)));
    show!(s, block_on(admin.delete_topics(&[name, "no-such-topic"], &options)));
}

pub fn metadata(s: &Scene) {
    let consumer = s.consumer(&[]);
    show!(
        s,
        consumer.fetch_metadata(Some(&s.name), PATIENCE).map(|found| format!(
            "{:?} {:?}",
            found.brokers(),
            found.topics()
        ))
    );
    s.fill(2, 3);
    show!(s, consumer.fetch_metadata(Some(&s.name), PATIENCE).map(|found| format!("{:?}", found.topics())));
    show!(s, consumer.fetch_metadata(Some("no good"), PATIENCE).map(|found| format!("{:?}", found.topics())));
    show!(s, consumer.fetch_watermarks(&s.name, 1, PATIENCE));
    show!(s, consumer.fetch_watermarks(&s.name, 5, MOMENT * 60));
    show!(s, consumer.client().fetch_cluster_id(PATIENCE));
    show!(s, consumer.fetch_group_list(Some("no-such-group"), PATIENCE).map(|list| list.groups().len()));
    let nowhere = s.consumer(&[("bootstrap.servers", "")]);
    show!(s, nowhere.fetch_metadata(None, MOMENT).err());
    show!(s, nowhere.fetch_watermarks(&s.name, 0, MOMENT));
    show!(s, nowhere.client().fetch_cluster_id(MOMENT));
}
