use ottla::testing::{ApiKey, Fault};
use ottla::{ErrorCode, ErrorKind, NewTopic};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_change_whose_answer_was_lost_succeeds_only_if_it_took_effect() -> Outcome {
    let kafka = Kafka::in_memory(1).await?;
    let (cluster, admin) = (kafka.embedded(), kafka.client.admin());
    cluster.inject(Fault::drop_response(ApiKey::CreateTopics));
    admin.create_topic(NewTopic::new("t").partitions(4)).await?;
    cluster.inject(Fault::drop_request(ApiKey::CreateTopics));
    assert_fails(
        admin.create_topic(NewTopic::new("t").partitions(12)).await,
        ErrorKind::TopicExists,
        &["\"t\""],
    );

    cluster.inject(Fault::drop_response(ApiKey::CreatePartitions));
    admin.grow_topic("t", 5).await?;
    cluster.inject(Fault::drop_request(ApiKey::CreatePartitions));
    assert_fails(admin.grow_topic("t", 2).await, ErrorKind::Broker, &["INVALID_PARTITIONS"]);

    cluster.inject(Fault::drop_response(ApiKey::DeleteTopics));
    admin.delete_topic("t").await?;
    assert_eq!(cluster.leader("t", 0), None);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_client_goes_back_to_its_bootstrap_addresses_when_told_to() -> Outcome {
    let kafka = Kafka::in_memory(2).await?;
    let (cluster, topic) = (kafka.embedded(), kafka.topic(1).await?);
    cluster.inject(Fault::error(ApiKey::Metadata, ErrorCode::REBOOTSTRAP_REQUIRED));
    let greetings = cluster.request_count_on(ApiKey::ApiVersions, 1);
    assert_eq!(kafka.client.admin().describe_topic(&topic).await?.partitions.len(), 1);
    assert_eq!(cluster.request_count_on(ApiKey::ApiVersions, 1), greetings + 1);
    Ok(())
}
