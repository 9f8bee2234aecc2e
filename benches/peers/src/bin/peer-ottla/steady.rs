//! The modes that send at a fixed rate to a handler in the same process.

use std::time::Duration;

use ottla::{Client, Message, Record};
use peers::{Args, Gaps, Result, Steady};
use tokio::sync::Notify;

use crate::consume::join;
use crate::produce::record;

pub async fn steady(client: &Client, args: &'static Args) -> Result {
    let steady = Steady::leak();
    let mut builder = client.producer();
    // The default already sends at once when it can.
    if args.linger_ms > 0 {
        builder = builder.linger(Duration::from_millis(args.linger_ms));
    }
    let producer = builder.await?;
    let send = async {
        let mut schedule = steady.schedule(args)?;
        while schedule.tick().await? {
            while let Some(next) = schedule.next_record() {
                producer.send(record(args, next)).await?;
            }
        }
        Ok(())
    };
    handle_during(client, args, |message| steady.handle(message.key(), message.value()), send).await?;
    Ok(producer.close().await?)
}

pub async fn restart(client: &Client, args: &'static Args) -> Result {
    let (gaps, producer) = (Gaps::leak(args), client.producer().await?);
    let send = async {
        let mut load = gaps.load(args);
        while let Some(value) = load.next_value().await? {
            for partition in 0..args.partitions as u32 {
                producer.send(Record::new(&args.topic).with_partition(partition).with_value(&value)).await?;
            }
        }
        Ok(())
    };
    let handle = |message: &Message| gaps.handle(message.partition() as usize, message.value());
    handle_during(client, args, handle, send).await?;
    Ok(producer.close().await?)
}

/// Joins a group, and runs the handler in a task of its own until `send` is done.
async fn handle_during(
    client: &Client,
    args: &Args,
    handle: impl Fn(&Message) + Copy + Send + Sync + 'static,
    send: impl Future<Output = Result>,
) -> Result {
    static MEASURED: Notify = Notify::const_new();
    let run = join(client, args).await?.run(move |message: Message| async move {
        handle(&message);
        Ok(())
    });
    let handling = tokio::spawn(run.until(MEASURED.notified()).into_future());
    let measured = send.await;
    MEASURED.notify_one();
    handling.await??;
    measured
}
