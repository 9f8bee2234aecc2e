//! `ottla transactions`.

use serde_json::json;

use crate::harness::Ottla;
use crate::support::{Kafka, TestResult, assert_committed, fill, store_numbers, unique};

#[tokio::test]
async fn an_open_transaction_is_found_and_aborted_only_with_execute() -> TestResult {
    let kafka = Kafka::start().await?;
    let (topic, id) = (kafka.topic(1).await?, unique("id"));
    let mut producer = kafka.client.producer().transactional(&id).await?;
    let open = producer.begin().await?;
    store_numbers(&open, &topic, 100..102).await?;
    fill(&kafka.client, &topic, 1, 0..1).await?;
    let run = |words: String| Ottla::on(&kafka, &format!("transactions {words} --json")).run();

    let holder = run(format!("producers {topic} --open")).await?.json();
    let [holder] = &holder[..] else { panic!("{holder:?}") };
    assert_eq!(
        json!([holder["transactional_id"], holder["transaction_start_offset"], holder["hanging"]]),
        json!([id, 0, false])
    );
    let listed = run(format!("list --open --producer-id {}", holder["producer_id"])).await?.json();
    assert_eq!(
        json!([listed[0]["state"], listed[0]["partitions"]]),
        json!(["Ongoing", [format!("{topic}:0")]])
    );

    run(format!("abort {topic}:0 --start-offset 0 --execute")).await?.exits(1, &["not hanging", &id]);
    run(format!("abort {topic}:0 --start-offset 1")).await?.exits(1, &["no open transaction"]);
    run(format!("terminate {id}")).await?.exits(0, &["only the plan"]);
    assert_eq!(run(format!("describe {id}")).await?.json()[0]["state"], "Ongoing");

    run(format!("terminate {id} {id}-typo --execute")).await?.exits(1, &["Fenced 1 ", "-typo"]);
    assert_committed(&kafka, &topic, 0..1).await?;
    run(format!("describe {id}-typo")).await?.exits(1, &[]);
    Ok(())
}
