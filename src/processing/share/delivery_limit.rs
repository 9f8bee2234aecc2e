//! Keeps a record from vanishing at its share group's delivery limit.
//!
//! A stop, a crash and a lost lock each use up a delivery, and after the last one the broker drops the record. So a
//! run with a dead-letter topic uses the last delivery to send the record there, and does not call the handler,
//! which might crash again. A run without one handles its last deliveries even during a stop.

use std::mem;
use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::{Context, work};
use crate::consumer::{HeldMessages, LastDeliveries, at_delivery_limit};
use crate::processing::retry::{Attempts, FinalFailure};

pub(super) async fn send_dead_letters(context: Arc<Context>, mut last_deliveries: LastDeliveries) {
    while let Some(mut held) = last_deliveries.next().await {
        let (first, outcome) = (&held.messages()[0], "it was not finished in any of the earlier ones");
        let error = at_delivery_limit(first.topic_partition(), first.offset(), outcome);
        let failed = FinalFailure::poison(error, &Attempts::default());
        if let Err(error) = context.apply_failure_policy(held.messages(), None, failed).await {
            return context.consumer.fail(error.into_error());
        }
        held.reject(0..held.len());
    }
}

/// Starts a handler for `held`, and for each last delivery that the member has acquired and not yet delivered.
pub(super) async fn start_handlers_at_stop(
    context: &Arc<Context>,
    places: &Arc<Semaphore>,
    mut held: HeldMessages,
    tasks: &mut JoinSet<()>,
) {
    let mut last_deliveries = context.consumer.last_deliveries_at_stop().await;
    while let Ok(place) = places.clone().acquire_owned().await {
        last_deliveries.fill(&mut held, context.settings.max_messages);
        if held.messages().is_empty() {
            return;
        }
        context.limits.permit().await;
        tasks.spawn(work(context.clone(), mem::take(&mut held), place));
    }
}
