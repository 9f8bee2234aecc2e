//! Exactly once from Kafka to Kafka: the task that puts output and offsets into transactions.

use std::pin::pin;

use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::time::sleep;

use super::sink::Patience;
use crate::consumer::supply::{CommitWish, Enlistment, Lot, Source};
use crate::runtime::Runtime;
use crate::{Error, ErrorCode, ErrorKind, Record, Result, Transaction, TransactionalProducer};

/// What one call of the transform took and made.
pub(super) struct Staged {
    pub(super) lots: Vec<Lot>,
    pub(super) records: Vec<Record<'static>>,
    pub(super) _room: Option<OwnedSemaphorePermit>,
}

struct Writer {
    source: Source,
    enlistment: Enlistment,
    staged: mpsc::UnboundedReceiver<Staged>,
    wishes: mpsc::Receiver<CommitWish>,
    /// The wish that the open transaction will answer.
    wish: Option<CommitWish>,
}

/// The task outlives the run, since closing the consumer asks for a last commit.
pub(super) fn spawn(
    runtime: &Runtime,
    source: Source,
    mut producer: TransactionalProducer,
) -> mpsc::UnboundedSender<Staged> {
    let ((sender, staged), (enlistment, wishes)) = (mpsc::unbounded_channel(), Enlistment::new(&source));
    let mut writer = Writer { source: source.clone(), enlistment, staged, wishes, wish: None };
    runtime.handle().spawn(async move {
        let work = async {
            let error = writer.write(&mut producer).await;
            source.fail(error.clone());
            drop(producer);
            drop(writer.staged);
            // A run that is closing hears the cause only from its last commit.
            while let Some(wish) = writer.wishes.recv().await {
                let _ = wish.send(Err(error.clone()));
            }
        };
        tokio::select! {
            biased;
            () = source.ended() => {}
            () = work => {}
        }
    });
    sender
}

impl Writer {
    /// Runs until no transaction can succeed.
    async fn write(&mut self, producer: &mut TransactionalProducer) -> Error {
        let mut patience = Patience::default();
        loop {
            let first = tokio::select! {
                biased;
                Some(wish) = self.wishes.recv() => {
                    self.wish = Some(wish);
                    None
                }
                Some(staged) = self.staged.recv() => Some(staged),
                else => return Error::closed("consumer"),
            };
            let outcome = match first {
                None if !self.enlistment.has_news() => Ok(()),
                Some(staged) if !staged.lots.iter().all(Lot::is_valid) => continue,
                first => self.transact(producer, first).await.inspect(|()| patience.renew()),
            };
            let Err(error) = outcome else {
                self.answer(Ok(()));
                continue;
            };
            self.enlistment.rewind();
            if is_lasting(&error) {
                // Before the wish is answered, so that this is the error that the run ends with.
                self.source.fail(error.clone());
                self.answer(Err(error.clone()));
                return error;
            }
            let error = error.context("a transaction has failed, so its input is read again");
            self.answer(Err(error.clone()));
            // The committed offsets cannot be read until a commit in doubt has been settled.
            drop(producer.begin().await);
            if let Err(error) = patience.bear(&self.source, error).await {
                return error;
            }
        }
    }

    fn answer(&mut self, outcome: Result<()>) {
        if let Some(wish) = self.wish.take() {
            let _ = wish.send(outcome);
        }
    }

    async fn transact(&mut self, producer: &mut TransactionalProducer, first: Option<Staged>) -> Result<()> {
        let transaction = producer.begin().await?;
        let (mut next, mut due) = (first, pin!(sleep(self.source.commit_interval())));
        while let Some(staged) = next {
            self.enter(&transaction, staged).await?;
            next = tokio::select! {
                biased;
                Some(wish) = self.wishes.recv() => {
                    self.wish = Some(wish);
                    None
                }
                () = &mut due => None,
                Some(staged) = self.staged.recv() => Some(staged),
            };
        }
        // What already waits goes too. Where a commit takes longer than the interval, that is most of the work.
        for _ in 0..self.staged.len() {
            let Ok(staged) = self.staged.try_recv() else { break };
            self.enter(&transaction, staged).await?;
        }
        let (membership, offsets) = self.enlistment.offer().await?;
        transaction.send_positions(&membership, offsets).await?;
        transaction.commit().await?;
        self.enlistment.confirm();
        Ok(())
    }

    async fn enter(&mut self, transaction: &Transaction<'_>, mut staged: Staged) -> Result<()> {
        // Its input has been rewound, or has gone to another member.
        if !staged.lots.iter().all(Lot::is_valid) {
            return Ok(());
        }
        for record in &staged.records {
            transaction.send(record).await.map_err(|error| {
                let input = staged.lots[0].view(0);
                let (partition, offset) = (input.topic_partition(), input.offset());
                error
                    .context(format_args!("cannot send the output for offset {offset} of {partition}"))
                    .at(partition, offset)
            })?;
        }
        self.enlistment.enter(&mut staged.lots)
    }
}

/// Whether the same input would fail in the same way again.
fn is_lasting(error: &Error) -> bool {
    let error = error.first_failure().unwrap_or(error);
    let is_refused = error.code().is_some_and(ErrorCode::blames_a_record);
    error.is_fatal()
        || is_refused
        || matches!(
            error.kind(),
            ErrorKind::InvalidInput
                | ErrorKind::InvalidTopic
                | ErrorKind::UnknownTopic
                | ErrorKind::UnknownPartition
                | ErrorKind::RecordTooLarge
                | ErrorKind::Unsupported
                | ErrorKind::Denied
        )
}
