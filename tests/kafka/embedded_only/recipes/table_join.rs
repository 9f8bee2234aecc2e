use std::collections::HashMap;

use ottla::{Client, Record};

async fn enrich(client: &Client) -> ottla::Result<()> {
    // Without a group, every instance reads the whole table from its start.
    let mut customers = client.consumer_without_group().subscribe(["customers"]).await?;
    let mut orders = client.consumer("enrichers").subscribe(["orders"]).await?;
    let producer = client.producer().await?;

    let control = customers.control();
    let mut caught_up = std::pin::pin!(control.caught_up());
    let (mut table, mut is_loaded) = (HashMap::new(), false);
    loop {
        tokio::select! {
            outcome = &mut caught_up, if !is_loaded => {
                outcome?;
                is_loaded = true;
            }
            change = customers.recv() => {
                let Some(change) = change? else { return Ok(()) };
                let key = change.key().unwrap_or_default().to_vec();
                match change.value() {
                    Some(value) => table.insert(key, value.to_vec()),
                    None => table.remove(&key),
                };
            }
            order = orders.recv(), if is_loaded => {
                let Some(order) = order? else { return Ok(()) };
                let customer = table.get(order.key().unwrap_or_default()).cloned().unwrap_or_default();
                producer.send(order.to_record("enriched").with_header("customer", customer)).await?.await?;
                order.ack();
            }
        }
    }
}

mod tests {
    use ottla::NewTopic;

    use super::*;
    use crate::support::*;

    #[tokio::test(start_paused = true)]
    async fn an_order_is_joined_with_the_latest_row_of_the_whole_table() -> TestResult {
        let kafka = Kafka::in_memory(5).await?;
        let client = &kafka.client;
        client.admin().create_topics(["customers", "orders", "enriched"].map(NewTopic::new)).await.all()?;
        let producer = client.producer().await?;
        for (topic, value) in [("orders", "tea"), ("customers", "London"), ("customers", "Paris")] {
            producer.send(Record::new(topic).with_key("ada").with_value(value)).await?.await?;
        }
        let mut enriched = client.consumer_without_group().subscribe(["enriched"]).await?;
        let message = tokio::select! {
            outcome = enrich(client) => panic!("it has ended with {outcome:?}"),
            message = wait_for("the order", enriched.recv()) => message?.expect("a message"),
        };
        assert_eq!(message.header("customer"), Some(&b"Paris"[..]));
        Ok(())
    }
}
