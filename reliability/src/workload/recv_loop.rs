//! A member that calls `recv`, and acks at once, or from other tasks in any order.

use ottla::{Batch, Consumer, Received, Result};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::records::{row_of, rows_of};
use super::{ActorContext, Member};
use crate::history::{Event, Row};

pub(super) const MAX_IN_PROGRESS: usize = 16;

enum Messages {
    One(Received),
    Many(Batch),
}

pub(super) async fn read(context: &ActorContext, member: &Member, mut consumer: Consumer) -> Result<()> {
    let mut in_progress = JoinSet::new();
    // Such a member mostly takes and acks its messages without the consumer's lock.
    let is_quick = context.rng.one_in(3);
    loop {
        let received = tokio::select! {
            biased;
            () = context.stop.clone() => break,
            _ = in_progress.join_next(), if in_progress.len() >= MAX_IN_PROGRESS => continue,
            received = context.maybe_cancel(context.receive(next_messages(context, &mut consumer, is_quick), Messages::rows)) => received,
        };
        match received {
            Some(Ok(messages)) => {
                let is_dropped = context.rng.one_in(member.failure_odds);
                if is_quick && !context.rng.one_in(8) {
                    finish(context, messages, is_dropped);
                    continue;
                }
                let (context, work) = (context.clone(), member.time_for_work(context));
                in_progress.spawn(async move {
                    sleep(work).await;
                    finish(&context, messages, is_dropped);
                });
            }
            Some(Err(error)) if error.is_fatal() => return Err(error),
            Some(Err(error)) => context.note_error(&error),
            None => {}
        }
    }
    context.maybe_cancel_close(consumer.close()).await
}

async fn next_messages(
    context: &ActorContext,
    consumer: &mut Consumer,
    is_quick: bool,
) -> Result<Option<Messages>> {
    Ok(match context.rng.pick(&[None, None, Some(3), Some(50)]).filter(|_| !is_quick) {
        None => consumer.recv().await?.map(Messages::One),
        Some(limit) => consumer.recv_batch(limit).await?.map(Messages::Many),
    })
}

fn finish(context: &ActorContext, messages: Messages, is_dropped: bool) {
    if is_dropped {
        return context.note_disruption("it dropped a message");
    }
    context.journal.note(Event::Done(messages.rows()));
    match messages {
        Messages::One(received) => received.ack(),
        Messages::Many(batch) => batch.ack(),
    }
}

impl Messages {
    fn rows(&self) -> Vec<Row> {
        match self {
            Self::One(received) => vec![row_of(received.view())],
            Self::Many(batch) => rows_of(batch),
        }
    }
}
