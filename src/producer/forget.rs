//! Forgets the topics that have been deleted, so that a long-lived producer does not grow.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio::time::Instant;

use super::intake::Intake;
use super::lane::{Lane, Workshop};
use super::route::Route;
use super::routes::Routes;
use super::sink::Lanes;

/// Removes each obsolete route that holds no records, with its lanes.
///
/// The topic may only have seemed deleted. Its broker would then take a new lane's first batches for
/// duplicates of the old lane's, so a new lane must never start under an epoch that an old one has used.
pub(super) fn forget_obsolete(now: Instant, lanes: &mut Lanes, workshop: &mut Workshop) {
    let shared = workshop.shared.clone();
    let old = shared.routes.load_full();
    let mut routes = None;
    for route in old.values().filter(|route| route.is_obsolete(now)) {
        if !can_forget(route, lanes, workshop) || !Intake::retire_all(&route.intakes) {
            continue;
        }
        for intake in &route.intakes {
            let used = lanes.remove(&intake.id).and_then(|lane| lane.used_epoch());
            if let (Some(used), Some(producer)) = (used, &mut workshop.producer)
                && used.producer_id == producer.producer_id
            {
                producer.epoch = producer.epoch.max(used.epoch.saturating_add(1));
            }
        }
        shared.intake_count.fetch_sub(route.intakes.len(), Ordering::Relaxed);
        shared.cluster.forget_topic(&route.topic.name);
        routes.get_or_insert_with(|| Routes::clone(&old)).remove(&route.topic.name);
    }
    if let Some(routes) = routes {
        shared.routes.store(Arc::new(routes));
    }
}

fn can_forget(route: &Route, lanes: &Lanes, workshop: &Workshop) -> bool {
    let lanes = || route.intakes.iter().filter_map(|intake| lanes.get(&intake.id));
    if lanes().any(Lane::is_busy) {
        return false;
    }
    match &workshop.shared.transaction {
        // Only the coordinator can give a new epoch, so the route stays until the next transaction has ended.
        Some(gate) if lanes().any(|lane| lane.used_epoch().is_some()) => {
            gate.spoil_epoch();
            false
        }
        _ => true,
    }
}
