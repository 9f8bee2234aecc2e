//! Turns orders into invoices, crashes in the middle of a transaction, and still bills each order once.
//!
//! `cargo run --example exactly_once_kafka`. It gives up after 60 s.

mod common;

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use common::{Crash, Demo, Result, check, read_keys, spawn_process, unique};
use ottla::{Client, Guarantee, Isolation, Record};

const ORDERS: usize = 600;

#[derive(Clone)]
struct Billing {
    group: String,
    /// The same after a restart, so that the new process aborts what the old one left open.
    transactional_id: String,
    orders: String,
    invoices: String,
    session_timeout: Duration,
}

impl Billing {
    async fn work(self, client: Client, crash: Arc<Crash>) -> Result {
        let consumer = (client.consumer(self.group).subscribe([self.orders]))
            .session_timeout(self.session_timeout)
            .until_end()
            .guarantee(Guarantee::exactly_once_kafka(self.transactional_id))
            .await?;
        let invoices = self.invoices;
        let run = consumer.run(async move |order, mut out| {
            tokio::time::sleep(Duration::from_millis(2)).await; // as if it looked up a price
            out.push(Record::new(invoices).with_key(order.key().unwrap_or_default()).with_value("due"));
            crash.count_one().await;
            Ok(out)
        });
        Ok(run.await?)
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    common::run(crash_and_recover).await
}

async fn crash_and_recover(demo: &mut Demo) -> Result {
    let orders = demo.topic("orders", 3, None).await?;
    let invoices = demo.topic("invoices", 3, None).await?;
    let producer = demo.client.producer().await?;
    for number in 0..ORDERS {
        producer.send(Record::new(&orders).with_key(format!("order-{number}"))).await?;
    }
    producer.close().await?;
    let group = unique("billing");
    let transactional_id = unique("billing-1");
    let billing = Billing {
        group,
        transactional_id,
        orders,
        invoices: invoices.clone(),
        session_timeout: demo.session_timeout,
    };

    let crashing = billing.clone();
    let crash = Crash::after(ORDERS / 2);
    spawn_process(demo.bootstrap.clone(), |client| {
        crash.clone().run_until_crash(crashing.work(client, crash))
    })
    .await??;
    println!("The first worker crashed at order {} of {ORDERS}.", ORDERS / 2);
    billing.work(demo.client.clone(), Crash::never()).await?;
    println!("The second aborted the transaction that was left open, and went on from the last commit.");

    let committed = read_keys(&demo.client, &invoices, Isolation::ReadCommitted, ORDERS).await?;
    let written = read_keys(&demo.client, &invoices, Isolation::ReadUncommitted, ORDERS).await?;
    let distinct = BTreeSet::from_iter(&committed).len();
    println!(
        "  In the log: {} invoices, {} of them aborted.",
        written.len(),
        written.len() - committed.len()
    );
    println!("  A consumer sees {}, for {distinct} orders.", committed.len());
    check(committed.len() == ORDERS && distinct == ORDERS, "each order has exactly one invoice")
}
