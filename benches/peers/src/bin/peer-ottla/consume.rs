//! The modes that only consume.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use ottla::{Client, Consumer, Header, Message, ShareConsumer};
use peers::{Args, Meter, Mode, PATIENCE, Result, checksum, header_checksum};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::Style;

/// How long an idle member rests after its join, before the meter starts.
const SETTLE: Duration = Duration::from_secs(1);

pub async fn join(client: &Client, args: &Args) -> ottla::Result<Consumer> {
    client.consumer(args.new_group()).subscribe([&args.topic]).await
}

pub async fn consume(client: &Client, args: &Args, style: Style) -> Result {
    let left = AtomicUsize::new(args.count);
    let meter = Meter::start();
    let mut consumer = join(client, args).await?;
    let sum = tokio::select! {
        sum = read(&mut consumer, args, &left, style) => sum?,
        error = stall(|| left.load(Relaxed)) => return Err(error.into()),
    };
    consumer.control().commit().await?;
    println!("{}", meter.stop(sum)?);
    Ok(consumer.close().await?)
}

/// Reads until none is left, and returns the checksum.
async fn read(consumer: &mut Consumer, args: &Args, left: &AtomicUsize, style: Style) -> Result<u64> {
    let mut sum = 0;
    while left.load(Relaxed) > 0 {
        if style == Style::Single {
            let message = consumer.recv().await?.ok_or("the consumer ended")?;
            sum += checksum(message.key(), message.value());
            if args.has_headers {
                sum += checksum_of_headers(message.headers());
            }
            left.store(left.load(Relaxed) - 1, Relaxed);
            message.ack();
        } else {
            let most = left.load(Relaxed).min(peers::POLL_RECORDS as usize);
            let batch = consumer.recv_batch(most).await?.ok_or("the consumer ended")?;
            sum += batch.iter().map(|message| checksum(message.key(), message.value())).sum::<u64>();
            if args.has_headers {
                sum += batch.iter().map(|message| checksum_of_headers(message.headers())).sum::<u64>();
            }
            left.store(left.load(Relaxed) - batch.len(), Relaxed);
            batch.ack();
        }
    }
    Ok(sum)
}

fn checksum_of_headers<'a>(headers: impl Iterator<Item = Header<'a>>) -> u64 {
    headers.map(|header| header_checksum(header.name_bytes(), header.value())).sum()
}

async fn join_share_group(client: &Client, args: &Args) -> Result<ShareConsumer> {
    let groups = std::env::var("SHARE_GROUPS").map_err(|_| "SHARE_GROUPS is not set")?;
    Ok(client.share_consumer(groups.split(',').next().unwrap_or_default()).subscribe([&args.topic]).await?)
}

pub async fn share(client: &Client, args: &Args, style: Style) -> Result {
    let (left, mut sum) = (AtomicUsize::new(args.count), 0);
    let meter = Meter::start();
    let mut consumer = join_share_group(client, args).await?;
    let accept_all = async {
        while left.load(Relaxed) > 0 {
            if style == Style::Single {
                let message = consumer.recv().await?;
                sum += checksum(message.key(), message.value());
                left.store(left.load(Relaxed) - 1, Relaxed);
                message.accept();
            } else {
                let batch = consumer.recv_batch(left.load(Relaxed).min(peers::POLL_RECORDS as usize)).await?;
                sum += batch.iter().map(|message| checksum(message.key(), message.value())).sum::<u64>();
                left.store(left.load(Relaxed) - batch.len(), Relaxed);
                batch.accept();
            }
        }
        consumer.commit().await
    };
    tokio::select! {
        committed = accept_all => committed?,
        error = stall(|| left.load(Relaxed)) => return Err(error.into()),
    }
    println!("{}", meter.stop(sum)?);
    Ok(consumer.close().await?)
}

pub async fn with_run(client: &Client, args: &Args) -> Result {
    static SEEN: AtomicU64 = AtomicU64::new(0);
    static SUM: AtomicU64 = AtomicU64::new(0);
    static ALL_CAME: Notify = Notify::const_new();
    let (count, has_headers) = (args.count, args.has_headers);
    // The other drivers count in plain variables. On one thread, a load and a store cost as little.
    let is_one_thread = Handle::current().runtime_flavor() == RuntimeFlavor::CurrentThread;
    let add = move |total: &AtomicU64, amount| {
        if !is_one_thread {
            return total.fetch_add(amount, Relaxed) + amount;
        }
        total.store(total.load(Relaxed) + amount, Relaxed);
        total.load(Relaxed)
    };
    let meter = Meter::start();
    let handler = async move |message: Message| {
        let seen = add(&SEEN, 1) as usize;
        if seen <= count {
            let headers = if has_headers { checksum_of_headers(message.headers()) } else { 0 };
            add(&SUM, checksum(message.key(), message.value()) + headers);
        }
        if seen == count {
            ALL_CAME.notify_one();
        }
        Ok(())
    };
    let run = match args.mode {
        Mode::Share => {
            join_share_group(client, args).await?.run(handler).until(ALL_CAME.notified()).into_future()
        }
        _ => join(client, args).await?.run(handler).until(ALL_CAME.notified()).into_future(),
    };
    tokio::select! {
        ended = run => ended?,
        error = stall(|| count.saturating_sub(SEEN.load(Relaxed) as usize)) => return Err(error.into()),
    }
    println!("{}", meter.stop(SUM.load(Relaxed))?);
    Ok(())
}

/// Returns once `left` stands still. A timeout on each `recv` would add to what is measured.
pub async fn stall(left: impl Fn() -> usize) -> String {
    let mut before = None;
    while before.replace(left()) != Some(left()) {
        sleep(PATIENCE).await;
    }
    format!("{} records never came", left())
}

pub async fn idle(client: &Client, args: &Args) -> Result {
    let mut consumer = join(client, args).await?;
    let (control, mut waited) = (consumer.control(), Duration::ZERO);
    let mut rest = async |time| -> Result {
        match timeout(time, consumer.recv()).await {
            Ok(received) => Err(received.map_or_else(Into::into, |_| "the topic is not empty".into())),
            Err(_) => Ok(()),
        }
    };
    while control.assignment().len() < args.partitions as usize {
        if waited > PATIENCE {
            return Err("the group did not assign every partition".into());
        }
        rest(peers::POLL_TIMEOUT).await?;
        waited += peers::POLL_TIMEOUT;
    }
    rest(SETTLE).await?;
    let meter = Meter::start();
    rest(Duration::from_secs(args.count as u64)).await?;
    meter.finish()?;
    Ok(consumer.close().await?)
}
