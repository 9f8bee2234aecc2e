//! Consumes, transforms and produces exactly once.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ottla::{Client, Guarantee, Record};
use peers::{Args, Meter, Result, transformed};

use crate::consume::stall;

pub async fn transform(client: &Client, args: &'static Args) -> Result {
    static METER: OnceLock<Meter> = OnceLock::new();
    static SEEN: AtomicUsize = AtomicUsize::new(0);
    let group = args.new_group();
    let builder = client.consumer(&group).subscribe([&args.topic]).until_end();
    let consumer = builder.guarantee(Guarantee::exactly_once_kafka(&group)).await?;
    let run = consumer.run_batches(async move |messages, mut out| {
        METER.get_or_init(Meter::start);
        SEEN.fetch_add(messages.len(), Relaxed);
        out.extend(messages.iter().map(|message| {
            let key = message.key().unwrap_or_default();
            Record::new(&args.output_topic).with_key(key).with_value(transformed(message.value()))
        }));
        Ok(out)
    });
    tokio::select! {
        ended = run.into_future() => ended?,
        error = stall(|| args.count.saturating_sub(SEEN.load(Relaxed))) => return Err(error.into()),
    }
    METER.get().ok_or("the topic is empty")?.finish()
}
