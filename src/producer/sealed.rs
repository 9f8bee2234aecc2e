//! A batch that takes no more records.

use std::mem;

use bytes::Bytes;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

use super::delivery::{Receipt, Written};
use super::intake::OpenBatch;
use super::shared::Shared;
use crate::batch::{
    BatchBuilder, BatchHeader, Compressor, RawBatch, Sequence, mark_transactional, record_size_bound, stamp,
};
use crate::{Error, Record, TopicPartition};

pub(super) struct SealedBatch {
    pub(super) records: u32,
    /// Before compression.
    pub(super) raw_size: usize,
    pub(super) opened: Instant,
    bytes: Bytes,
    stamped: Option<Sequence>,
    attempts: u32,
    // Before the receipt, so that the memory is free by the time that a flush returns.
    memory: Option<OwnedSemaphorePermit>,
    receipt: Receipt,
}

impl SealedBatch {
    pub(super) fn seal(open: OpenBatch, compressor: &mut Compressor) -> Self {
        let OpenBatch { builder, receipt, memory, opened, .. } = open;
        let (records, raw_size) = (builder.count(), builder.size());
        let bytes = builder.finish(compressor);
        Self {
            records,
            raw_size,
            opened,
            bytes: bytes.into(),
            stamped: None,
            attempts: 0,
            memory: Some(memory),
            receipt,
        }
    }

    pub(super) fn wire_size(&self) -> usize {
        self.bytes.len()
    }

    /// The bytes to send. A resend under the same sequence costs no second checksum.
    pub(super) fn bytes_for(&mut self, shared: &Shared, sequence: Sequence) -> Bytes {
        if self.stamped.replace(sequence) != Some(sequence) {
            let mut bytes = Vec::from(mem::take(&mut self.bytes));
            if shared.transaction.is_some() {
                mark_transactional(&mut bytes);
            }
            stamp(&mut bytes, sequence);
            self.bytes = bytes.into();
        }
        if self.receipt.was_sent {
            shared.meters.retries.add(1);
        }
        self.attempts += 1;
        self.receipt.was_sent = true;
        self.bytes.clone()
    }

    pub(super) fn succeed(mut self, shared: &Shared, mut written: Written) {
        shared.meters.on_stored(self.records, self.bytes.len(), self.raw_size);
        // For a repeat, a broker gives the batch's own latest timestamp in place of an append time.
        if self.attempts > 1
            && let Ok(Some(header)) = BatchHeader::parse(&self.bytes)
        {
            written.append_time = written.append_time.filter(|time| *time != header.max_timestamp);
        }
        if let Ok(buffer) = self.bytes.try_into_mut() {
            shared.spares.keep(buffer.into());
        }
        self.memory = None;
        self.receipt.settle(Ok(written));
    }

    pub(super) fn fail(mut self, shared: &Shared, partition: &TopicPartition, error: Error) {
        shared.meters.failed_records.add(self.records.into());
        if shared.on_undelivered.is_some() {
            for_each_record(&self.bytes, partition.topic(), |record| {
                shared.report_failure(record.with_partition(partition.partition()), &error);
            });
        }
        self.memory = None;
        self.receipt.settle(Err(error));
    }

    /// The records whose numbers are `picked`, and the rest. Neither side may be empty.
    pub(super) fn split(mut self, picked: impl Fn(u32) -> bool, compressor: &mut Compressor) -> [Self; 2] {
        let (mut builders, mut number) = ([(); 2].map(|()| BatchBuilder::with_capacity(0)), 0);
        for_each_record(&self.bytes, "", |record| {
            let builder = &mut builders[usize::from(!picked(number))];
            builder.push(&record, record_size_bound(&record), record.timestamp().unwrap_or_default());
            number += 1;
        });
        let opened = self.opened;
        let mut piece = |builder: BatchBuilder, receipt, memory| Self {
            records: builder.count(),
            raw_size: builder.size(),
            opened,
            bytes: builder.finish(compressor).into(),
            stamped: None,
            attempts: 0,
            memory,
            receipt,
        };
        let [first, rest] = builders;
        [piece(first, self.receipt.split_off(picked), None), piece(rest, self.receipt, self.memory)]
    }
}

fn for_each_record(batch: &[u8], topic: &str, mut visit: impl FnMut(Record<'_>)) {
    match RawBatch::decode_whole(batch) {
        Ok((buffer, entries)) => entries.iter().for_each(|entry| visit(entry.to_record(topic, &buffer))),
        Err(error) => tracing::error!(%error, "cannot read back a batch that we wrote"),
    }
}
