use ottla::admin::{ConfigChange, ConfigResource, ConfigSource};
use ottla::{ErrorKind, Record};

use crate::support::*;

#[tokio::test]
async fn a_config_change_leaves_the_other_configs_alone() -> TestResult {
    let kafka = Kafka::start().await?;
    let name = kafka.topic_with(1, &[("retention.ms", "7200000"), ("segment.ms", "3600000")]).await?;
    let admin = kafka.client.admin();
    let topic = ConfigResource::topic(&name);
    let change = || ConfigChange::new(topic.clone());
    let own = async || {
        let config = admin.describe_config(topic.clone()).await?.into_iter();
        let own = config.filter(|(_, entry)| entry.source == ConfigSource::Topic);
        TestResult::Ok(Vec::from_iter(
            own.map(|(name, entry)| format!("{name}={}", entry.value.unwrap_or_default())),
        ))
    };
    admin
        .alter_config(
            change().set("max.message.bytes", "900").set("cleanup.policy", "delete").reset("segment.ms"),
        )
        .await?;
    assert_eq!(own().await?, ["cleanup.policy=delete", "max.message.bytes=900", "retention.ms=7200000"]);
    let default = admin.describe_config(topic.clone()).await?.remove("segment.ms").ok_or("no segment.ms")?;
    assert_eq!((default.value.as_deref(), default.source), (Some("604800000"), ConfigSource::Default));

    let producer = kafka.client.producer().await?;
    eventually("the new limit holds", async || {
        let delivery = producer.send(Record::new(&name).with_value(vec![0; 1000])).await.expect("room");
        delivery.await.is_err_and(|error| error.kind() == ErrorKind::RecordTooLarge)
    })
    .await;

    admin.alter_config(change().append("cleanup.policy", "compact")).await?;
    assert_eq!(own().await?[0], "cleanup.policy=delete,compact");
    admin.alter_config(change().subtract("cleanup.policy", "delete")).await?;
    assert_eq!(own().await?[0], "cleanup.policy=compact");
    Ok(())
}

#[tokio::test]
async fn a_bad_config_change_fails_whole_and_alone() -> TestResult {
    let kafka = Kafka::start().await?;
    let admin = kafka.client.admin().with_timeout(millis(6000));
    let [good, bad, twice, missing] =
        [kafka.topic(1).await?, kafka.topic(1).await?, unique("topic"), unique("topic")]
            .map(ConfigResource::Topic);
    let change = |topic: &ConfigResource| ConfigChange::new(topic.clone()).set("segment.ms", "3600000");
    let changes = [
        change(&good),
        change(&bad).set("retention.ms", "soon"),
        change(&twice).reset("segment.ms"),
        change(&missing),
    ];
    let altered = admin.alter_configs(changes).await;
    let result = |topic| altered.get(topic).expect("a result").clone();
    result(&good)?;
    assert_fails(result(&bad), ErrorKind::Broker, &["retention.ms"]);
    assert_fails(result(&twice), ErrorKind::InvalidInput, &["segment.ms", "twice"]);
    assert_fails(result(&missing), ErrorKind::UnknownTopic, &[&missing.to_string()]);

    let configs = admin.describe_configs([good.clone(), bad.clone()]).await.all()?;
    let sources = [good, bad].map(|topic| configs[&topic]["segment.ms"].source);
    assert_eq!(sources, [ConfigSource::Topic, ConfigSource::Default]);
    Ok(())
}

#[tokio::test]
async fn each_broker_answers_for_its_own_configs_and_withholds_secrets() -> TestResult {
    let kafka = Kafka::start().await?;
    let admin = kafka.client.admin();
    let configs = admin.describe_configs([1, 2, 3].map(ConfigResource::Broker)).await.all()?;
    for id in 1..=3 {
        let config = &configs[&ConfigResource::Broker(id)];
        let rack = &config["broker.rack"];
        let secret = &config["ssl.key.password"];
        assert_eq!(rack.value, Some(format!("rack-{id}")));
        assert_eq!((rack.source, rack.is_read_only), (ConfigSource::BrokerFile, true));
        assert_eq!((secret.is_sensitive, &secret.value), (true, &None));
    }
    assert!(!admin.describe_config(ConfigResource::BrokerDefaults).await?.contains_key("broker.rack"));
    assert_fails(
        admin.describe_config(ConfigResource::Broker(9)).await,
        ErrorKind::InvalidInput,
        &["9", "[1, 2, 3]"],
    );
    Ok(())
}
