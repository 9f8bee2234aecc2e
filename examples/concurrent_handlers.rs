//! Keeps 64 slow handlers busy on 3 partitions, with each customer's orders in order. A failure is
//! retried, and an order that can never work goes to a dead-letter topic.
//!
//! `cargo run --example concurrent_handlers`. It gives up after 60 s.

mod common;

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use common::{Demo, Result, check, printable, unique};
use ottla::{Client, Failure, Message, OnFailure, Record};

const ORDERS: u32 = 2000;
const CUSTOMERS: u32 = 200;
const CALL_TIME: Duration = Duration::from_millis(20);

/// A slow service, which is busy the first time that it sees some orders.
#[derive(Default)]
struct Warehouse {
    refused: Mutex<BTreeSet<u32>>,
    shipped: Mutex<BTreeMap<u32, Vec<u32>>>,
}

impl Warehouse {
    async fn ship(&self, order: u32) -> Result {
        tokio::time::sleep(CALL_TIME).await;
        if order % 50 == 7 && self.refused.lock().expect("no panic").insert(order) {
            return Err("the warehouse is busy".into());
        }
        self.shipped.lock().expect("no panic").entry(order % CUSTOMERS).or_default().push(order);
        Ok(())
    }
}

fn parse(message: &Message) -> Result<u32> {
    Ok(str::from_utf8(message.value().unwrap_or_default())?.parse()?)
}

#[tokio::main]
async fn main() -> ExitCode {
    common::run(ship_orders).await
}

async fn ship_orders(demo: &mut Demo) -> Result {
    let (orders, dead) = (demo.topic("orders", 3, None).await?, demo.topic("orders-dead", 1, None).await?);
    let producer = demo.client.producer().await?;
    for order in 0..ORDERS {
        let customer = format!("customer-{}", order % CUSTOMERS);
        producer.send(Record::new(&orders).with_key(customer).with_value(order.to_string())).await?;
    }
    producer.send(Record::new(&orders).with_key("customer-7").with_value("twelve")).await?;
    producer.close().await?;

    let warehouse = Arc::new(Warehouse::default());
    let started = Instant::now();
    let service = warehouse.clone();
    let consumer = demo.client.consumer(unique("shipping")).subscribe([&orders]).until_end().await?;
    consumer
        .run(async move |message| {
            let order = parse(&message).map_err(Failure::permanent)?;
            service.ship(order).await?;
            Ok(())
        })
        .per_key(64)
        .retries(3)
        .backoff(Duration::from_millis(20), Duration::from_secs(1))
        .on_failure(OnFailure::dead_letter(&dead))
        .await?;

    let shipped = warehouse.shipped.lock().expect("no panic").clone();
    let count: usize = shipped.values().map(Vec::len).sum();
    println!(
        "Shipped {count} orders in {:.1?}. One handler for each partition would need {:.1?}.",
        started.elapsed(),
        CALL_TIME * ORDERS / 3
    );
    println!("{} were retried.", warehouse.refused.lock().expect("no panic").len());
    check(count == ORDERS as usize, "every good order is shipped once")?;
    check(shipped.values().all(|orders| orders.is_sorted()), "each customer's orders are in order")?;
    check(print_dead_letters(&demo.client, &dead).await? == 1, "the bad order is a dead letter")
}

async fn print_dead_letters(client: &Client, topic: &str) -> Result<usize> {
    let mut consumer = client.consumer_without_group().subscribe([topic]).until_end().await?;
    let mut count = 0;
    while let Some(letter) = consumer.recv().await? {
        println!("Dead letter: {}", printable(letter.value().unwrap_or_default()));
        for header in letter.headers() {
            println!(
                "  {}: {}",
                printable(header.name_bytes()),
                printable(header.value().unwrap_or_default())
            );
        }
        count += 1;
    }
    Ok(count)
}
