//! Sends commits one at a time, so that an older offset never reaches the group after a newer one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use ottla::{Control, TopicPartition};

use super::shared::Shared;
use super::state::Commit;
use crate::client::inbox::Notice;
use crate::error::{RDKafkaErrorCode, code_of, reason_of};
use crate::topic_partition_list::{Offset, TopicPartitionList};

type Results = BTreeMap<TopicPartition, ottla::Result<()>>;

#[derive(Clone)]
struct Failure {
    code: RDKafkaErrorCode,
    reason: String,
}

impl Failure {
    fn of(error: &ottla::Error) -> Self {
        let code = match error.kind() {
            ottla::ErrorKind::Closed => RDKafkaErrorCode::UnknownMemberId,
            ottla::ErrorKind::NotAssigned => RDKafkaErrorCode::AssignmentLost,
            _ => code_of(error),
        };
        Self { code, reason: reason_of(error) }
    }

    fn after_loss(code: RDKafkaErrorCode) -> Self {
        Self { code, reason: "the consumer has lost its assignment".to_owned() }
    }
}

pub(super) async fn run(
    shared: Arc<Shared>,
    outsider: ottla::Consumer,
    interval: Duration,
    max_wait: Duration,
) {
    tokio::join!(send_commits(&shared, outsider.control(), max_wait), commit_periodically(&shared, interval));
}

async fn commit_periodically(shared: &Shared, interval: Duration) {
    while shared.with(|state| state.options.commits_automatically) && !interval.is_zero() {
        tokio::time::sleep(interval).await;
        shared.with(|state| {
            // During a rebalance the callback may be about to flush what the stored offsets stand for.
            if let Some(offsets) = state.stored_offsets().ok().filter(|_| !state.group.is_rebalancing()) {
                state.commit_automatically(offsets);
            }
        });
    }
}

/// In an outage each commit takes a request timeout to fail, and a drop waits for them all. So, as in librdkafka,
/// those that have waited for the coordinator for `max_wait` fail without being sent.
async fn send_commits(shared: &Shared, outsider: Control, max_wait: Duration) {
    let mut outage: Option<ottla::Error> = None;
    loop {
        let next = shared.with(|state| Some((state.begin_commit()?, state.group.member.clone())));
        let Some(((commit, given_up), member)) = next else {
            shared.commit_queued.notified().await;
            continue;
        };
        let results = match (commit.refusal, &outage) {
            _ if commit.offsets.is_empty() => Ok(Results::new()),
            (Some(code), _) => Err(Failure::after_loss(code)),
            (None, Some(error)) if commit.queued_at.elapsed() >= max_wait => Err(Failure::of(error)),
            _ => {
                // A member that has left over `max.poll.interval.ms` still commits as that member, and is refused.
                let control = member.as_ref().unwrap_or(&outsider);
                tokio::select! {
                    biased;
                    _ = given_up => Err(Failure::after_loss(RDKafkaErrorCode::AssignmentLost)),
                    results = control.commit_any_partitions(commit.offsets.clone()) => {
                        outage = results.as_ref().err().filter(|error| error.is_transient()).cloned();
                        results.map_err(|error| Failure::of(&error))
                    }
                }
            }
        };
        report(shared, commit, &results);
    }
}

fn report(
    shared: &Shared,
    Commit { offsets, caller, wants_callback, .. }: Commit,
    results: &Result<Results, Failure>,
) {
    let (mut list, mut failures) = (TopicPartitionList::new(), Vec::new());
    for (name, offset) in &offsets {
        let failure = match results {
            Ok(results) => results.get(name).and_then(|result| result.as_ref().err()).map(Failure::of),
            Err(failure) => Some(failure.clone()),
        };
        let mut element = list.push(name, Offset::Offset(offset.offset));
        element.set_metadata(&offset.metadata);
        element.set_error(failure.as_ref().map(|failure| failure.code));
        match failure {
            None => shared.with(|state| state.on_committed(name, offset.offset)),
            Some(failure) => failures.push(failure),
        }
    }
    let outcome = failures.last().map_or(Ok(()), |failure| Err(failure.code));
    if let Some(Failure { reason, .. }) = failures.last().filter(|_| caller.is_none()) {
        let text = format!(
            "the commit of {} of {} partition(s) has failed: {reason}",
            failures.len(),
            offsets.len()
        );
        shared.inbox.push(Notice::Warning(text));
    }
    if wants_callback {
        shared.with(|state| state.report_commit((outcome, list)));
    }
    if let Some(caller) = caller {
        let _ = caller.send(outcome);
    }
}
