//! Keeps the consumer in its group while it has a subscription.
//!
//! The member is one of ottla's consumers with all its partitions paused. It only tells us of rebalances. What is
//! read is whatever the user's context then assigns, as in librdkafka.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ottla::{Consumer, ConsumerBuilder, Control, ErrorCode, RebalanceListener, TopicPartition, async_trait};
use tokio::time::sleep;

use super::shared::Shared;
use super::state::{RebalanceKind, State};
use crate::client::inbox::Problem;
use crate::error::RDKafkaErrorCode;

const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Why a membership has ended.
enum End {
    Unsubscribed,
    Closed,
    Stalled,
    Failed(ottla::Error),
}

pub(super) async fn run(shared: Arc<Shared>, builder: ConsumerBuilder, max_poll_interval: Duration) {
    let builder = builder.listener(Listener(shared.clone()));
    let has_subscription =
        |state: &State| !state.group.subscription.is_empty() && shared.inbox.fatal().is_none();
    loop {
        shared.wait_until(|state| state.group.is_closing || has_subscription(state)).await;
        let Some(topics) =
            shared.with(|state| (!state.group.is_closing).then(|| state.group.subscription.clone()))
        else {
            break;
        };
        let subscribed = match as_pattern(&topics) {
            Some(pattern) => builder.clone().subscribe_pattern(pattern),
            None => builder.clone().subscribe(&topics),
        };
        match subscribed.build_lazy() {
            Ok(member) => stay(&shared, member, topics, max_poll_interval).await,
            Err(error) => {
                shared.inbox.report(Problem::of(&error));
                shared.wait_until(|state| state.group.is_closing || state.group.subscription != topics).await;
            }
        }
    }
    shared.with(State::remove_all);
    shared.wait_for_commits().await;
    shared.with(|state| {
        state.group.is_closed = true;
        state.wake_pollers();
    });
}

async fn stay(shared: &Shared, mut member: Consumer, topics: Vec<String>, max_poll_interval: Duration) {
    let control = member.control();
    control.pause_all();
    shared.with(|state| state.group.member = Some(control.clone()));
    // The user may have unsubscribed before there was a member to leave.
    let end = shared.wait_for(|state| match &state.group {
        group if group.is_closing => Some(End::Closed),
        group => (group.must_leave || group.subscription.is_empty()).then_some(End::Unsubscribed),
    });
    let end = tokio::select! {
        biased;
        end = end => end,
        () = watch_polls(shared, max_poll_interval) => End::Stalled,
        error = report_errors(shared, &mut member) => End::Failed(error),
        never = follow_subscription(shared, &control, topics) => never,
    };
    let leave = async {
        // Only this makes a static member leave.
        if matches!(end, End::Unsubscribed | End::Stalled) && control.is_member() {
            let _ = control.unsubscribe().await;
        }
        let _ = member.close().await;
        shared.with(State::revoke_empty_assignment);
        shared.wait_until(|state| !state.group.is_rebalancing()).await;
    };
    match &end {
        End::Failed(error) if error.code() == Some(ErrorCode::FENCED_INSTANCE_ID) => {
            shared.inbox.report_fatal(Problem::of(error))
        }
        End::Failed(error) => shared.inbox.report(Problem::of(error)),
        _ => {}
    }
    let polls_before = shared.with(|state| state.poll_count);
    leave.await;
    // To join again before the user is back would only take partitions from those who work.
    while matches!(end, End::Stalled)
        && shared.with(|state| state.poll_count == polls_before && !state.group.is_closing)
    {
        sleep(RETRY_PAUSE / 10).await;
    }
    shared.with(State::on_left);
    if matches!(end, End::Failed(_)) {
        let _ = tokio::time::timeout(RETRY_PAUSE, shared.wait_until(|state| state.group.is_closing)).await;
    }
}

/// Ends when no queue has been polled for `limit`.
async fn watch_polls(shared: &Shared, limit: Duration) {
    let (mut seen_count, mut seen_at) = (None, Instant::now());
    while seen_at.elapsed() < limit {
        // A poll that waits, or a stream whose task is alive, looks again and so counts.
        shared.with(State::nudge_pollers);
        sleep((limit / 8).min(RETRY_PAUSE)).await;
        let count = Some(shared.with(|state| state.poll_count));
        if std::mem::replace(&mut seen_count, count) != count {
            seen_at = Instant::now();
        }
    }
    shared.with(State::on_stalled);
    let reason = format!("Application maximum poll interval ({}ms) exceeded", limit.as_millis());
    shared.inbox.report(Problem::new(RDKafkaErrorCode::PollExceeded, reason));
}

/// Ends with the error that has stopped the member.
async fn report_errors(shared: &Shared, member: &mut Consumer) -> ottla::Error {
    loop {
        match member.recv().await {
            Err(error) if error.is_fatal() => return error,
            Err(error) => shared.inbox.report(Problem::of(&error)),
            // Its partitions are paused, so it has no message.
            Ok(_) => {}
        }
    }
}

async fn follow_subscription<T>(shared: &Shared, control: &Control, mut applied: Vec<String>) -> T {
    loop {
        let changed = |state: &mut State| {
            Some(&state.group.subscription).filter(|now| **now != applied && !now.is_empty()).cloned()
        };
        let topics = shared.wait_for(changed).await;
        let result = match as_pattern(&topics) {
            Some(pattern) => control.subscribe_pattern(&pattern).await,
            None => control.subscribe(topics.clone()).await,
        };
        match result {
            Err(error) if error.is_transient() => sleep(RETRY_PAUSE).await,
            result => {
                result.unwrap_or_else(|error| shared.inbox.report(Problem::of(&error)));
                applied = topics;
            }
        }
    }
}

/// A name that starts with `^` is a pattern for the start of a name. ottla takes one pattern, for a whole name.
pub(super) fn as_pattern(topics: &[String]) -> Option<String> {
    let is_pattern = |topic: &String| topic.starts_with('^');
    let parts = topics
        .iter()
        .map(|topic| if is_pattern(topic) { format!(".*(?:{topic}).*") } else { regex_lite::escape(topic) });
    topics.iter().any(is_pattern).then(|| Vec::from_iter(parts).join("|"))
}

/// ottla cancels a revocation at `max.poll.interval.ms`, and lets go of the partitions without a call of `lost`.
struct FailCommitsOnDrop<'a>(Option<&'a Shared>);

impl Drop for FailCommitsOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(shared) = self.0 {
            shared.with(State::fail_commits);
        }
    }
}

struct Listener(Arc<Shared>);

impl Listener {
    async fn wait_for_context(&self, kind: RebalanceKind, partitions: &[TopicPartition]) {
        let _ = self.0.with(|state| state.begin_rebalance(kind, partitions)).await;
    }
}

#[async_trait]
impl RebalanceListener for Listener {
    async fn assigned(&self, _: &Control, partitions: &[TopicPartition]) {
        self.wait_for_context(RebalanceKind::Assign, partitions).await;
    }

    async fn revoked(&self, _: &Control, partitions: &[TopicPartition]) {
        let mut guard = FailCommitsOnDrop(Some(&self.0));
        self.wait_for_context(RebalanceKind::Revoke, partitions).await;
        // The group accepts them only until we have let go.
        self.0.wait_for_commits().await;
        guard.0.take();
    }

    async fn lost(&self, _: &Control, partitions: &[TopicPartition]) {
        self.wait_for_context(RebalanceKind::Lose, partitions).await;
    }

    fn wants_empty_assignments(&self) -> bool {
        true
    }
}
