//! The producer id and epoch, by which brokers recognise a repeat.

use std::sync::Arc;

use crate::batch::Sequence;
use crate::client::{Backoff, Cluster};
use crate::wire::messages::InitProducerIdRequest;
use crate::{Error, ErrorKind, Result};

/// Asks for a producer id, and returns its first sequence.
pub(super) async fn new_producer_id(cluster: Arc<Cluster>) -> Result<Sequence> {
    let request = InitProducerIdRequest { transaction_timeout_ms: i32::MAX, ..Default::default() };
    let attempt = || async {
        let response = cluster.ask_any(&request).await?;
        Error::check(response.error_code).map_err(Error::retriable_if_unknown)?;
        granted(response.producer_id, response.producer_epoch)
    };
    let sequence = cluster.retry(cluster.request_timeout, attempt).await;
    sequence.map_err(|error| error.context("cannot get the producer id that idempotence needs"))
}

/// Keeps trying. The batches that wait for it have their own deadlines.
pub(super) async fn next_producer_id(cluster: Arc<Cluster>) -> Sequence {
    let mut backoff = Backoff::default();
    loop {
        match new_producer_id(cluster.clone()).await {
            Ok(sequence) => return sequence,
            Err(error) => tracing::warn!("{error}"),
        }
        backoff.pause(&cluster).await;
    }
}

/// The first sequence under an id that a broker gave. On the wire a negative id means none, so
/// batches under it would be stored again with each retry.
pub(super) fn granted(producer_id: i64, epoch: i16) -> Result<Sequence> {
    if producer_id < 0 || epoch < 0 {
        let text = format!("the coordinator gave producer id {producer_id} and epoch {epoch}");
        return Err(Error::new(ErrorKind::Protocol, text));
    }
    Ok(Sequence { producer_id, epoch, first: 0 })
}
