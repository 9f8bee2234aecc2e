//! Passes each output to the transaction writer, in the order in which the worker finishes the messages.

use std::sync::Arc;

use tokio::sync::{Semaphore, mpsc};

use super::Output;
use super::writer::{self, ReadyOutput};
use crate::consumer::dispatch::{ConsumerView, MessageSlice};
use crate::error::Text;
use crate::processing::pending::PendingMessages;
use crate::processing::strategy::{CommitStrategy, WorkerError};
use crate::runtime::Runtime;
use crate::setting::{self, require};
use crate::{Error, ProducerBuilder, Record, Result};

pub(super) struct TransactionStrategy {
    writer: mpsc::UnboundedSender<ReadyOutput>,
    /// Bounds the bytes that wait for the writer.
    memory: Arc<Semaphore>,
    max_bytes: usize,
}

impl TransactionStrategy {
    pub(super) async fn start(
        consumer: ConsumerView,
        mut builder: ProducerBuilder,
        transactional_id: String,
    ) -> Result<Self> {
        let (interval, timeout) = (consumer.commit_interval(), builder.longest_transaction());
        require(interval <= timeout / 2, || {
            (
                "transactions would time out",
                Text::with_names(|naming| {
                    let (short, long) =
                        (naming.of(setting::COMMIT_INTERVAL), naming.of(setting::TRANSACTION_TIMEOUT));
                    format!(
                        "set {short} ({interval:?}) to at most half of the producer's {long} ({timeout:?})"
                    )
                }),
            )
        })?;
        // On the user's runtime, a transaction would time out while a handler blocks the thread.
        let runtime = match consumer.heartbeat_runtime() {
            Some(runtime) => {
                builder = builder.on_runtime(runtime.clone());
                runtime.clone()
            }
            None => Runtime::current()?,
        };
        let producer = runtime.handle().spawn(builder.transactional(transactional_id)).await;
        let producer = producer.map_err(|_| Error::closed("transactional producer"))??;
        let max_bytes = consumer.max_waiting_output();
        let writer = writer::spawn(&runtime, consumer, producer, timeout)?;
        Ok(Self { writer, memory: Arc::new(Semaphore::new(max_bytes)), max_bytes })
    }
}

impl CommitStrategy for TransactionStrategy {
    type Output = Output;
    type WorkerState = ();

    async fn begin(&self) -> Result<Output, WorkerError> {
        Ok(Output::default())
    }

    async fn output_for_failed(&self, records: Vec<Record<'static>>) -> Result<Output, WorkerError> {
        let mut output = Output::default();
        output.extend(records);
        Ok(output)
    }

    async fn finish(
        &self,
        (): &mut (),
        pending: &mut PendingMessages,
        count: usize,
        output: Output,
    ) -> Result<(), WorkerError> {
        // The input also stays in memory until the writer has taken it.
        let input_bytes = pending.slices().next().map_or(0, |slice| slice.bytes_per_message() * count);
        let bytes =
            (size_of::<ReadyOutput>() + input_bytes + Self::output_bytes(&output)).min(self.max_bytes);
        let permit = self.memory.clone().acquire_many_owned(bytes as u32).await.ok();
        let ready = ReadyOutput { input: pending.split_first(count), records: Some(output), _memory: permit };
        self.writer.send(ready).map_err(|_| WorkerError::Stop(Error::closed("transactional producer")))
    }

    /// Giving messages back rewinds their partition, which would discard the outputs that still wait for the
    /// writer. So the messages go through the writer's queue, behind those outputs.
    fn give_back(&self, input: Vec<MessageSlice>) {
        let _ = self.writer.send(ReadyOutput { input, records: None, _memory: None });
    }

    fn change_records(output: &mut Output, mut change: impl FnMut(&mut Record<'_>)) {
        for mut record in std::mem::take(output).iter() {
            change(&mut record);
            output.push(record);
        }
    }

    fn output_bytes(output: &Output) -> usize {
        output.size()
    }
}
