//! A member of a share group. It calls `recv` and acknowledges from other tasks, or gives `run` a handler.

use std::sync::Arc;
use std::time::Duration;

use ottla::{Acknowledgement, Client, ErrorKind, Result, ShareBatch, ShareConsumer, ShareMessage};
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::handler::Handler;
use super::records::row_of;
use super::recv_loop::MAX_IN_PROGRESS;
use super::runs::{BATCH_MESSAGES, drive};
use super::{ActorContext, ConsumeMode, Member};
use crate::history::{Event, KAFKAS_DELIVERY_LIMIT, Row};
use crate::rng::SeededRng;

/// One message in this many takes longer than its lock, if that is short.
const SLOW_ODDS: u64 = 40;
/// A stop waits for longer than this.
const LONGEST_WORK: Duration = Duration::from_secs(7);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct ShareOptions {
    pub(crate) lock: Duration,
    pub(crate) delivery_limit: u16,
    pub(crate) max_record_locks: u32,
    pub(crate) max_acquired: Option<usize>,
    pub(crate) concurrency: usize,
}

impl ShareOptions {
    pub(super) fn time_for_slow_work(&self, rng: &SeededRng) -> Option<Duration> {
        let longest = (self.lock * 2).min(LONGEST_WORK).as_millis() as u64;
        rng.one_in(SLOW_ODDS).then(|| Duration::from_millis(rng.below(longest)))
    }
}

enum Messages {
    One(ShareMessage),
    Many(ShareBatch),
}

pub(super) async fn work(
    context: &ActorContext,
    member: &Member,
    options: ShareOptions,
    client: Client,
) -> Result<()> {
    let mut settings = (client.share_consumer(&member.group).subscribe([&context.config.topic]))
        .buffer_bytes(member.buffer_bytes)
        .max_poll_interval(member.max_poll_interval);
    if let Some(records) = options.max_acquired {
        settings = settings.max_acquired(records);
    }
    if let Some(timeout) = member.run.close_timeout {
        settings = settings.close_timeout(timeout);
    }
    let consumer = context.retry_if_cancelled(|| settings.clone()).await?;
    let handler = Arc::new(Handler::new(context, member));
    match member.consume_mode {
        ConsumeMode::Loop => read(context, member, options, consumer).await,
        ConsumeMode::Batches => {
            let run = consumer.run_batches(async move |batch| handler.handle(&batch).await.map(drop));
            drive(context, member, None, run.concurrency(options.concurrency).max_messages(BATCH_MESSAGES))
                .await
        }
        _ => {
            let run = consumer.run(async move |message| handler.handle(&[message]).await.map(drop));
            drive(context, member, None, run.concurrency(options.concurrency)).await
        }
    }
}

async fn read(
    context: &ActorContext,
    member: &Member,
    options: ShareOptions,
    mut consumer: ShareConsumer,
) -> Result<()> {
    let mut in_progress = JoinSet::new();
    loop {
        let received = tokio::select! {
            biased;
            () = context.stop.clone() => break,
            _ = in_progress.join_next(), if in_progress.len() >= MAX_IN_PROGRESS => continue,
            received = context.maybe_cancel(next_messages(context, &mut consumer)), if in_progress.len() < MAX_IN_PROGRESS => received,
        };
        match received {
            Some(Ok(all)) => {
                for messages in all {
                    context.journal.note(Event::Delivered(messages.rows()));
                    // A program with failures also forgets to renew.
                    let renew_every = (!context.rng.one_in(member.failure_odds)).then_some(options.lock / 3);
                    in_progress.spawn(finish(
                        context.clone(),
                        messages,
                        member.time_for_work(context),
                        renew_every,
                    ));
                }
            }
            Some(Err(error)) if error.is_fatal() => return Err(error),
            Some(Err(error)) => context.note_error(&error),
            None => {}
        }
    }
    if let Some(timeout) = member.run.close_timeout {
        context.journal.note(Event::Stopping { timeout_millis: timeout.as_millis() as u64 });
    }
    // Five stops in a row can take a record to Kafka's own limit.
    if options.delivery_limit == KAFKAS_DELIVERY_LIMIT {
        for messages in consumer.take_last_deliveries().await?.into_iter().map(Messages::One) {
            context.journal.note(Event::Delivered(messages.rows()));
            in_progress.spawn(finish(context.clone(), messages, Duration::ZERO, Some(options.lock / 3)));
        }
    }
    context.maybe_cancel_close(consumer.close()).await
}

async fn next_messages(context: &ActorContext, consumer: &mut ShareConsumer) -> Result<Vec<Messages>> {
    Ok(match context.rng.below(5) {
        0 => vec![Messages::Many(consumer.recv_batch(3).await?)],
        1 => vec![Messages::Many(consumer.recv_batch(50).await?)],
        2 => consumer.recv_batch(5).await?.into_iter().map(Messages::One).collect(),
        _ => vec![Messages::One(consumer.recv().await?)],
    })
}

async fn finish(context: ActorContext, messages: Messages, work: Duration, renew_every: Option<Duration>) {
    let (ActorContext { journal, rng, .. }, rows, done_at) =
        (&context, messages.rows(), Instant::now() + work);
    match renew_every {
        Some(interval) => {
            while Instant::now() + interval < done_at {
                sleep(interval).await;
                drop(messages.renew());
            }
        }
        None => context.note_disruption("it does not renew a lock"),
    }
    sleep_until(done_at).await;
    if messages.are_first_deliveries() && rng.one_in(20) {
        journal.note(Event::Released(rows));
        return messages.release(rng);
    }
    journal.note(Event::Done(rows.clone()));
    let acknowledgement = messages.accept_or_reject(rng);
    // An acknowledgement that nobody awaits is sent later, and with others.
    if rng.one_in(2) {
        match acknowledgement.await {
            Ok(()) => journal.note(Event::AcknowledgementStored(rows)),
            Err(error) if error.kind() == ErrorKind::LockLost => {
                journal.note(Event::LockLost(error.to_string()))
            }
            Err(error) => context.note_error(&error),
        }
    }
}

impl Messages {
    fn rows(&self) -> Vec<Row> {
        match self {
            Self::One(message) => vec![row_of(message.view())],
            Self::Many(batch) => batch.iter().map(row_of).collect(),
        }
    }

    /// Only these are released, so that the program itself takes no record to its delivery limit.
    fn are_first_deliveries(&self) -> bool {
        match self {
            Self::One(message) => message.delivery_count() == Some(1),
            Self::Many(batch) => batch.iter().all(|message| message.delivery_count() == Some(1)),
        }
    }

    fn renew(&self) -> Acknowledgement {
        match self {
            Self::One(message) => message.renew(),
            Self::Many(batch) => batch.renew(),
        }
    }

    fn release(self, rng: &SeededRng) {
        match (self, rng.one_in(2)) {
            (Self::One(message), true) => drop(message.release()),
            (Self::Many(batch), true) => drop(batch.release()),
            (messages, false) => drop(messages),
        }
    }

    fn accept_or_reject(self, rng: &SeededRng) -> Acknowledgement {
        match (self, rng.one_in(10)) {
            (Self::One(message), false) => message.accept(),
            (Self::One(message), true) => message.reject(),
            (Self::Many(batch), false) => batch.accept(),
            (Self::Many(batch), true) => batch.reject(),
        }
    }
}
