//! Kafka's log cleaner, run over a whole log at once.

use std::collections::{BTreeMap, BTreeSet};

use super::transactions::Transactions;
use crate::batch::{BatchError, HEADER_BYTES, RawBatch};

/// The batches that remain when only the latest record of each key is kept.
pub(super) fn compact(
    batches: &[RawBatch<'_>],
    transactions: &Transactions,
) -> Result<Vec<Vec<u8>>, BatchError> {
    let stable_end = transactions.first_open_offset().unwrap_or(i64::MAX);
    let is_exempt =
        |batch: &RawBatch<'_>| batch.header.is_control() || batch.header.base_offset >= stable_end;
    let mut latest_of_key = BTreeMap::new();
    let mut last_of_producer = BTreeMap::new();
    for (index, batch) in batches.iter().enumerate() {
        batch.verify()?;
        let (buffer, entries) = batch.decode()?;
        // The cleaner drops a record without a key.
        if !is_exempt(batch) && !transactions.is_aborted(&batch.header) {
            latest_of_key
                .extend(entries.iter().filter_map(|it| Some((it.key(&buffer)?.to_vec(), it.offset))));
        }
        if !batch.header.is_control() {
            last_of_producer.insert(batch.header.sequence.producer_id, index);
        }
    }
    let survivors: BTreeSet<_> = latest_of_key.into_values().collect();
    let mut kept = Vec::new();
    for (index, batch) in batches.iter().enumerate() {
        let bytes = batch.filter(|offset| is_exempt(batch) || survivors.contains(&offset))?;
        // Even when empty, a producer's last batch holds its sequence, and the log's last batch
        // lets a reader reach the end.
        let producer = batch.header.sequence.producer_id;
        let is_needed =
            producer >= 0 && last_of_producer.get(&producer) == Some(&index) || index + 1 == batches.len();
        if is_needed || bytes.len() > HEADER_BYTES {
            kept.push(bytes);
        }
    }
    Ok(kept)
}
