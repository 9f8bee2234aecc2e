//! Members that give `run` a handler.

use std::sync::Arc;
use std::time::Duration;

use ottla::{Consumer, ConsumerBuilder, Control, Failure, Guarantee, Message, Output, Result, Run};
use tokio::time::sleep;

use super::records::{output, row_of};
use super::{ActorContext, ConsumeMode, Member};
use crate::history::{Event, Row, Semantics};

pub(crate) const KEYS_AT_ONCE: usize = 6;
const BATCH_MESSAGES: usize = 20;

#[derive(Clone)]
struct Handler(Arc<(ActorContext, Member)>);

impl Handler {
    fn new(context: &ActorContext, member: &Member) -> Self {
        Self(Arc::new((context.clone(), member.clone())))
    }

    async fn handle(self, messages: &[Message]) -> Result<Vec<Row>, Failure> {
        let (context @ ActorContext { journal, rng, .. }, member) = &*self.0;
        let rows = Vec::from_iter(messages.iter().map(|message| row_of(message.view())));
        journal.note(Event::Delivered(rows.clone()));
        if rng.one_in(3) {
            sleep(member.time_for_work(context)).await;
        }
        if rng.one_in(member.failure_odds) {
            return Err("not this time".into());
        }
        journal.note(Event::Done(rows.clone()));
        Ok(rows)
    }

    async fn copy(self, messages: &[Message], mut out: Output) -> Result<Output, Failure> {
        let rows = self.clone().handle(messages).await?;
        for row in &rows {
            out.push(output(&self.0.1.group, row));
        }
        Ok(out)
    }
}

pub(super) async fn without_output(
    context: &ActorContext,
    member: &Member,
    consumer: Consumer,
) -> Result<()> {
    let handler = Handler::new(context, member);
    let control = consumer.control();
    if member.consume_mode == ConsumeMode::Batches {
        let run = consumer.run_batches(async move |batch| handler.handle(&batch).await.map(drop));
        return drive(context, member, control, run.max_messages(BATCH_MESSAGES)).await;
    }
    let run = consumer.run(async move |message| handler.handle(&[message]).await.map(drop));
    drive(
        context,
        member,
        control,
        if member.consume_mode == ConsumeMode::PerKey { run.per_key(KEYS_AT_ONCE) } else { run },
    )
    .await
}

pub(super) async fn to_kafka(
    context: &ActorContext,
    member: &Member,
    settings: ConsumerBuilder,
) -> Result<()> {
    let id = member.transactional_id(context);
    let consumer = settings.guarantee(Guarantee::exactly_once_kafka(id)).await?;
    let handler = Handler::new(context, member);
    let control = consumer.control();
    if member.consume_mode == ConsumeMode::Batches {
        let run = consumer.run_batches(async move |batch, out| handler.copy(&batch, out).await);
        return drive(context, member, control, run.max_messages(BATCH_MESSAGES)).await;
    }
    let run = consumer.run(async move |message, out| handler.copy(&[message], out).await);
    drive(
        context,
        member,
        control,
        if member.consume_mode == ConsumeMode::PerKey { run.per_key(KEYS_AT_ONCE) } else { run },
    )
    .await
}

pub(super) async fn to_store(
    context: &ActorContext,
    member: &Member,
    settings: ConsumerBuilder,
) -> Result<()> {
    let consumer = settings.guarantee(Guarantee::exactly_once_store(context.store.clone())).await?;
    let handler = Handler::new(context, member);
    let control = consumer.control();
    if member.consume_mode == ConsumeMode::Batches {
        let run = consumer.run_batches(async move |batch, _| handler.handle(&batch).await);
        return drive(context, member, control, run.max_messages(BATCH_MESSAGES)).await;
    }
    drive(context, member, control, consumer.run(async move |message, _| handler.handle(&[message]).await))
        .await
}

async fn drive<G, U>(
    context: &ActorContext,
    member: &Member,
    control: Control,
    run: Run<G, U>,
) -> Result<()> {
    let run = if member.consume_mode == ConsumeMode::OneAtATime { run.one_at_a_time() } else { run };
    let may_retry = !matches!(member.semantics, Semantics::AtMostOnce { .. });
    let run = if may_retry { run.retries(context.rng.pick(&[1, 10, 10])) } else { run };
    let run = run.backoff(Duration::from_millis(20), Duration::from_secs(1));
    if !context.rng.one_in(context.config.cancel_odds) {
        return member
            .with_control_calls(context, control, run.until(context.stop.clone()).into_future())
            .await;
    }
    tokio::select! {
        biased;
        () = context.stop.clone() => {}
        outcome = member.with_control_calls(context, control, run.into_future()) => return outcome,
    }
    sleep(context.rng.time(4000)).await;
    context.note_disruption("its run was dropped");
    Ok(())
}
