//! The one task that handles the cluster's deadlines.

use std::sync::Arc;

use tokio::time::Instant;

use super::state::Shared;
use crate::sync::DeadlineTimer;

/// Ends sessions, rebalances and transactions when they time out. A handler that may have brought a deadline
/// forward wakes this task through [`Shared::deadlines_changed`].
pub(super) async fn run(shared: Arc<Shared>) {
    let mut timer = DeadlineTimer::new();
    loop {
        let now = Instant::now();
        let for_groups = shared.state.lock().groups.values_mut().filter_map(|group| group.tick(now)).min();
        let for_transactions = shared.state.lock().time_out_transactions(&shared, now);
        let deadline = [for_groups, for_transactions].into_iter().flatten().min();
        tokio::select! {
            biased;
            () = shared.deadlines_changed.notified() => {}
            () = timer.wake_by(deadline) => {}
        }
    }
}
