//! Exactly once with manual transactions, as `docs/transactions.md` tells users to write it.

use std::collections::BTreeMap;

use ottla::{Batch, Client, ConsumerBuilder, Membership, Result, TransactionalProducer};

use super::records::{output, rows_of};
use super::{ActorContext, Member};
use crate::history::Event;

pub(super) async fn copy(
    context: &ActorContext,
    member: &Member,
    client: Client,
    settings: ConsumerBuilder,
) -> Result<()> {
    let mut producer = client.producer().transactional(member.transactional_id(context)).await?;
    let mut consumer = settings.commit_manually().await?;
    loop {
        let batch = tokio::select! {
            biased;
            () = context.stop.clone() => break,
            batch = context.maybe_cancel(context.receive(consumer.recv_batch(30), rows_of)) => batch,
        };
        let Some(batch) = batch.transpose()? else { continue };
        match transact(context, member, &mut producer, &batch, consumer.membership()?).await {
            Err(error) if !error.is_fatal() => {
                context.note_error(&error);
                drop(producer.begin().await?);
                consumer.control().rewind()?;
            }
            outcome => outcome?,
        }
    }
    consumer.close().await.and(producer.close().await)
}

async fn transact(
    context: &ActorContext,
    member: &Member,
    producer: &mut TransactionalProducer,
    batch: &Batch,
    membership: Membership,
) -> Result<()> {
    let rows = rows_of(batch);
    let transaction = producer.begin().await?;
    for row in &rows {
        transaction.send(output(&member.group, row)).await?;
    }
    context.journal.note(Event::Done(rows));
    let offsets = BTreeMap::from_iter(batch.iter().map(|it| (it.topic_partition().clone(), it.offset() + 1)));
    transaction.send_offsets(&membership, offsets).await?;
    transaction.commit().await
}
