//! The task that puts outputs and their input's offsets into transactions.
//!
//! After any failure, the transaction aborts and its input is read again from the committed offsets.

use std::collections::VecDeque;
use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::time::{Instant, sleep, timeout};

use super::Output;
use crate::batch::record_size_bound;
use crate::client::Bandwidth;
use crate::consumer::dispatch::{ConsumerView, MessageSlice, TxnCommitRequest, TxnOffsets};
use crate::processing::strategy::RetryBudget;
use crate::runtime::Runtime;
use crate::{
    Deliveries, Error, ErrorCode, ErrorKind, Result, TopicPartition, Transaction, TransactionalProducer,
};

/// How much output a transaction takes before the link has been measured.
const FIRST_TRANSACTION_BYTES: usize = 64 << 10;
/// How long a run that must stop waits to learn which input a refused record came from.
const FIND_INPUT_TIMEOUT: Duration = Duration::from_secs(5);

/// What one call of the handler took and produced.
pub(super) struct ReadyOutput {
    pub(super) input: Vec<MessageSlice>,
    /// `None` if the input is given back, and not acked.
    pub(super) records: Option<Output>,
    pub(super) _memory: Option<OwnedSemaphorePermit>,
}

impl ReadyOutput {
    /// False if the input has been rewound, has gone to another member, or is given back.
    fn is_current(&self) -> bool {
        self.records.is_some() && self.input.iter().all(MessageSlice::can_ack)
    }
}

struct Writer {
    consumer: ConsumerView,
    offsets: TxnOffsets,
    outputs: mpsc::UnboundedReceiver<ReadyOutput>,
    commit_requests: mpsc::Receiver<TxnCommitRequest>,
    /// The request that gets the outcome of the open transaction.
    commit_request: Option<TxnCommitRequest>,
    /// Keeps a transaction small enough to get through the link within its timeout.
    bandwidth: Bandwidth,
    /// The output in the open transaction.
    bytes: usize,
    /// The outputs in the open transaction from the oldest that is not stored, each with its first input.
    unstored: VecDeque<(Deliveries, TopicPartition, i64)>,
}

/// The task outlives the run, because closing the consumer asks for a last commit.
pub(super) fn spawn(
    runtime: &Runtime,
    consumer: ConsumerView,
    mut producer: TransactionalProducer,
    transaction_timeout: Duration,
) -> Result<mpsc::UnboundedSender<ReadyOutput>> {
    let (sender, outputs) = mpsc::unbounded_channel();
    let (offsets, commit_requests) = TxnOffsets::new(&consumer)?;
    let mut writer = Writer {
        consumer: consumer.clone(),
        offsets,
        outputs,
        commit_requests,
        commit_request: None,
        bandwidth: Bandwidth::new(2 * transaction_timeout, FIRST_TRANSACTION_BYTES),
        bytes: 0,
        unstored: VecDeque::new(),
    };
    runtime.spawn(Box::pin(async move {
        let work = async {
            let error = writer.run(&mut producer).await;
            consumer.fail(error.clone());
            drop(producer);
            drop(writer.outputs);
            // A run that is closing learns the cause only from its last commit.
            while let Some(request) = writer.commit_requests.recv().await {
                let _ = request.send(Err(error.clone()));
            }
        };
        tokio::select! {
            biased;
            () = consumer.stopped() => {}
            () = work => {}
        }
    }));
    Ok(sender)
}

impl Writer {
    /// Runs until no transaction can succeed.
    async fn run(&mut self, producer: &mut TransactionalProducer) -> Error {
        let mut retry_budget = RetryBudget::default();
        loop {
            let first = tokio::select! {
                biased;
                Some(request) = self.commit_requests.recv() => {
                    self.commit_request = Some(request);
                    None
                }
                Some(output) = self.outputs.recv() => Some(output),
                else => return Error::closed("consumer"),
            };
            let outcome = match first {
                None if !self.offsets.has_uncommitted() => {
                    self.offsets.on_nothing_to_commit();
                    Ok(())
                }
                Some(output) if !output.is_current() => continue,
                first => self.run_transaction(producer, first).await.inspect(|()| retry_budget.reset()),
            };
            let Err(error) = outcome else {
                self.reply(Ok(()));
                continue;
            };

            self.offsets.on_failed(&error);
            if would_fail_again(&error) {
                // This comes before the reply, so that the run ends with this error.
                self.consumer.fail(error.clone());
                self.reply(Err(error.clone()));
                return error;
            }
            let error = error.context("a transaction has failed, so its input is read again");
            self.reply(Err(error.clone()));
            // The coordinator withholds the committed offsets until the transaction has ended, and `begin` ends it.
            let end_transaction = async { drop(producer.begin().await) };
            if let ((), Err(error)) =
                tokio::join!(biased; end_transaction, retry_budget.wait(&self.consumer, error))
            {
                return error;
            }
        }
    }

    fn reply(&mut self, outcome: Result<()>) {
        if let Some(request) = self.commit_request.take() {
            let _ = request.send(outcome);
        }
    }

    async fn run_transaction(
        &mut self,
        producer: &mut TransactionalProducer,
        first: Option<ReadyOutput>,
    ) -> Result<()> {
        let transaction = producer.begin().await?;
        let started = Instant::now();
        self.bytes = 0;
        let outcome = match self.fill_and_commit(transaction, first).await {
            Ok(()) => Ok(()),
            Err(error) => Err(self.name_input(error).await),
        };
        self.unstored.clear();
        match &outcome {
            // Only a timeout makes transactions smaller, since a slow commit need not be the link's fault.
            Ok(()) => self.bandwidth.on_transfer(self.bytes, started.elapsed(), Duration::ZERO),
            Err(error) if error.first_failure().unwrap_or(error).kind() == ErrorKind::Timeout => {
                self.bandwidth.on_timeout(self.bytes, started.elapsed());
            }
            Err(_) => {}
        }
        outcome
    }

    async fn fill_and_commit(
        &mut self,
        transaction: Transaction<'_>,
        mut next: Option<ReadyOutput>,
    ) -> Result<()> {
        let mut interval = pin!(sleep(self.consumer.commit_interval()));
        while let Some(output) = next {
            self.add(&transaction, output).await?;
            if self.is_full() {
                break;
            }
            next = tokio::select! {
                biased;
                Some(request) = self.commit_requests.recv() => {
                    self.commit_request = Some(request);
                    None
                }
                () = &mut interval => None,
                Some(output) = self.outputs.recv() => Some(output),
            };
        }
        // The outputs that already wait go too. If a commit takes longer than the interval, they are most of the work.
        for _ in 0..self.outputs.len() {
            if self.is_full() {
                break;
            }
            let Ok(output) = self.outputs.try_recv() else { break };
            self.add(&transaction, output).await?;
        }
        let (membership, offsets) = self.offsets.prepare_commit().await?;
        transaction.send_offsets_with_epochs(&membership, offsets).await?;
        transaction.commit().await?;
        self.offsets.on_committed();
        Ok(())
    }

    /// If a broker has refused a record, this says which input it came from, so that the user can deal with that one.
    async fn name_input(&mut self, error: Error) -> Error {
        if !is_refusal(&error) || error.offset().is_some() {
            return error;
        }
        // The transaction fails at once, but other records of the same output may still be in flight.
        let find_input = async {
            for (deliveries, partition, offset) in self.unstored.drain(..) {
                // An aborted record has the error code of the one that is at fault.
                if let Err(failed) = deliveries.await
                    && failed.first_failure().is_some_and(|first| first.kind() != ErrorKind::Aborted)
                    && is_refusal(&failed)
                {
                    return Some((partition, offset));
                }
            }
            None
        };
        match timeout(FIND_INPUT_TIMEOUT, find_input).await {
            Ok(Some((partition, offset))) => blame(error, &partition, offset),
            _ => error,
        }
    }

    fn is_full(&self) -> bool {
        self.bytes >= self.bandwidth.transfer_bytes()
    }

    async fn add(&mut self, transaction: &Transaction<'_>, mut output: ReadyOutput) -> Result<()> {
        if !output.is_current() {
            return Ok(());
        }
        let records =
            output.records.as_ref().map(|records| Vec::from_iter(records.iter())).unwrap_or_default();
        if !records.is_empty() {
            self.bytes += records.iter().map(record_size_bound).sum::<usize>();
            let input = output.input[0].view(0);
            let (partition, offset) = (input.topic_partition(), input.offset());
            match transaction.send_all(&records).await {
                Ok(deliveries) => self.unstored.push_back((deliveries, partition.clone(), offset)),
                // The transaction had failed before, because of some other output.
                Err(error) if error.undelivered_records().is_empty() => return Err(error),
                Err(error) => return Err(blame(error, partition, offset)),
            }
        }
        while self
            .unstored
            .front_mut()
            .is_some_and(|(oldest, ..)| matches!(oldest.now_or_never(), Some(Ok(()))))
        {
            self.unstored.pop_front();
        }
        self.offsets.add(&mut output.input)
    }
}

fn blame(error: Error, partition: &TopicPartition, offset: i64) -> Error {
    error
        .context(format_args!("cannot send the output for offset {offset} of {partition}"))
        .at(partition, offset)
}

/// Whether the same input would fail in the same way again.
fn would_fail_again(error: &Error) -> bool {
    error.first_failure().unwrap_or(error).is_fatal() || is_refusal(error)
}

/// Whether a record or its topic is at fault.
fn is_refusal(error: &Error) -> bool {
    let error = error.first_failure().unwrap_or(error);
    error.code().is_some_and(ErrorCode::is_record_error)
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
