use ottla::testing::{ApiKey, Fault};
use ottla::{ErrorKind, NewTopic};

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
