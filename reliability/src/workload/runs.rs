//! Members that give `run` a handler.

use std::sync::Arc;
use std::time::Duration;

use ottla::{Consumer, ConsumerBuilder, Control, Failure, Guarantee, Message, Output, Result, Run};
use tokio::time::sleep;

use super::records::{output, row_of};
use super::{Life, Member, Shape};
use crate::history::{Fact, Promise, Row};

pub(crate) const KEYS_AT_ONCE: usize = 6;
const BATCH_MESSAGES: usize = 20;

#[derive(Clone)]
struct Handler(Arc<(Life, Member)>);

impl Handler {
    fn new(life: &Life, member: &Member) -> Self {
        Self(Arc::new((life.clone(), member.clone())))
    }

    async fn handle(self, messages: &[Message]) -> Result<Vec<Row>, Failure> {
        let (life @ Life { journal, chance, .. }, member) = &*self.0;
        let rows = Vec::from_iter(messages.iter().map(|message| row_of(message.view())));
        journal.note(Fact::Delivered(rows.clone()));
        if chance.one_in(3) {
            sleep(member.time_for_work(life)).await;
        }
        if chance.one_in(member.failure_odds) {
            return Err("not this time".into());
        }
        journal.note(Fact::Done(rows.clone()));
        Ok(rows)
    }

    async fn copy(self, messages: &[Message], mut out: Output) -> Result<Output, Failure> {
        let rows = self.clone().handle(messages).await?;
        rows.iter().for_each(|row| out.push(output(&self.0.1.group, row)));
        Ok(out)
    }
}

pub(super) async fn plainly(life: &Life, member: &Member, consumer: Consumer) -> Result<()> {
    let (handler, control) = (Handler::new(life, member), consumer.control());
    if member.shape == Shape::Batches {
        let run = consumer.run_batches(async move |batch| handler.handle(&batch).await.map(drop));
        return drive(life, member, control, run.max_messages(BATCH_MESSAGES)).await;
    }
    let run = consumer.run(async move |message| handler.handle(&[message]).await.map(drop));
    drive(life, member, control, if member.shape == Shape::PerKey { run.per_key(KEYS_AT_ONCE) } else { run })
        .await
}

pub(super) async fn to_kafka(life: &Life, member: &Member, settings: ConsumerBuilder) -> Result<()> {
    let id = member.transactional_id(life);
    let consumer = settings.guarantee(Guarantee::exactly_once_kafka(id)).await?;
    let (handler, control) = (Handler::new(life, member), consumer.control());
    if member.shape == Shape::Batches {
        let run = consumer.run_batches(async move |batch, out| handler.copy(&batch, out).await);
        return drive(life, member, control, run.max_messages(BATCH_MESSAGES)).await;
    }
    let run = consumer.run(async move |message, out| handler.copy(&[message], out).await);
    drive(life, member, control, if member.shape == Shape::PerKey { run.per_key(KEYS_AT_ONCE) } else { run })
        .await
}

pub(super) async fn to_store(life: &Life, member: &Member, settings: ConsumerBuilder) -> Result<()> {
    let consumer = settings.guarantee(Guarantee::exactly_once_store(life.store.clone())).await?;
    let (handler, control) = (Handler::new(life, member), consumer.control());
    if member.shape == Shape::Batches {
        let run = consumer.run_batches(async move |batch, _| handler.handle(&batch).await);
        return drive(life, member, control, run.max_messages(BATCH_MESSAGES)).await;
    }
    drive(life, member, control, consumer.run(async move |message, _| handler.handle(&[message]).await)).await
}

async fn drive<G, U>(life: &Life, member: &Member, control: Control, run: Run<G, U>) -> Result<()> {
    let run = if member.shape == Shape::OneAtATime { run.one_at_a_time() } else { run };
    let may_retry = !matches!(member.promise, Promise::AtMostOnce { .. });
    let run = if may_retry { run.retries(life.chance.pick(&[1, 10, 10])) } else { run };
    let run = run.backoff(Duration::from_millis(20), Duration::from_secs(1));
    if !life.chance.one_in(life.orders.cancel_odds) {
        return member.steer_during(life, control, run.until(life.stop.clone()).into_future()).await;
    }
    tokio::select! {
        biased;
        () = life.stop.clone() => {}
        outcome = member.steer_during(life, control, run.into_future()) => return outcome,
    }
    sleep(life.chance.time(4000)).await;
    life.upset("its run was dropped");
    Ok(())
}
