//! A consumer's life in its group: choosing a protocol, being a member, and committing.

mod classic;
mod committer;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod heartbeat;
mod kip848;
mod leader;
mod offsets;
mod ownership;
mod retention;
mod start;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use self::committer::Committer;
pub(super) use self::committer::Entry;
pub(crate) use self::offsets::CommitWish;
pub(super) use self::offsets::{Commit, Offsets};
use self::ownership::{Exit, Ownership};
use super::RebalanceListener;
use super::shared::Shared;
use crate::client::{Backoff, Coordinator};
use crate::wire::messages::{ConsumerHeartbeatRequest, DescribeGroupsRequest, DescribeGroupsResponse};
use crate::{Error, ErrorCode, ErrorKind, GroupProtocol, Result};

/// If the coordinator does not hear us leave, the group only waits for our session to end.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(5);
/// How often a join may meet a group that has changed its protocol since we looked.
const MAX_PROTOCOL_REFUSALS: u32 = 4;

/// How a membership ended.
enum Ending {
    /// By our wish, with the outcome of the last commit.
    Left(Exit, Result<()>),
    Refused(Error),
}

impl Ending {
    /// For a member that lost its place while it was closing, and so makes no last commit.
    fn closed_after(setback: Error, had_partitions: bool) -> Self {
        Self::Left(Exit::Closed, if had_partitions { Err(setback.context("cannot commit")) } else { Ok(()) })
    }
}

/// Runs until the consumer is closed, or cannot go on.
pub(super) async fn run(shared: &Arc<Shared>, listener: Option<Arc<dyn RebalanceListener>>) -> Result<()> {
    let Some(offsets) = &shared.offsets else {
        shared.wait_until(|state| state.closing).await;
        return Ok(());
    };
    let (ownership, committer) = (Ownership::new(shared, offsets, listener), Committer { shared, offsets });
    let joins = shared.topics.lock().assigned.is_none();
    let life = async {
        if joins {
            return be_member(&ownership).await;
        }
        ownership.act_as(Default::default());
        shared.wait_until(|state| state.closing).await;
        ownership.revoke_all(Exit::Closed).await
    };
    tokio::select! {
        biased;
        outcome = life => outcome?,
        () = committer.run() => {}
        () = start::load_offsets(shared, offsets) => {}
    }
    shared.with(|state| state.closing.then(|| state.take_unacked_error())).flatten().map_or(Ok(()), Err)
}

async fn be_member(ownership: &Ownership<'_>) -> Result<()> {
    let (shared, group) = (ownership.shared, &ownership.offsets.group);
    let coordinator = Coordinator::for_consumer(ownership.offsets.cluster.clone(), group);
    let mut required = shared.settings.required_protocol();
    let (mut refusals, mut backoff) = (0, Backoff::default());
    loop {
        let protocol = tokio::select! {
            biased;
            () = shared.wait_until(|state| state.closing) => return Ok(()),
            protocol = choose_protocol(ownership, &coordinator, required) => protocol,
        };
        let ending = match protocol {
            Ok(GroupProtocol::Classic) => classic::run(ownership, &coordinator).await,
            Ok(GroupProtocol::Consumer) => kip848::run(ownership, &coordinator).await,
            Err(error) => Ending::Refused(error),
        };
        match ending {
            Ending::Left(Exit::Closed, outcome) => return outcome,
            Ending::Left(Exit::Stalled, _) => wait_for_reader(shared, group).await,
            Ending::Left(Exit::Rejoin, _) => *ownership.offsets.refresh_guard.lock() = Arc::default(),
            Ending::Refused(error) => {
                ownership.lose_all(&error).await;
                refusals += 1;
                let may_switch =
                    shared.settings.required_protocol().is_none() && refusals <= MAX_PROTOCOL_REFUSALS;
                required = match error.code().filter(|_| may_switch) {
                    Some(ErrorCode::UNSUPPORTED_VERSION | ErrorCode::GROUP_ID_NOT_FOUND) => {
                        Some(GroupProtocol::Classic)
                    }
                    Some(ErrorCode::INCONSISTENT_GROUP_PROTOCOL) => None,
                    _ => {
                        return Err(error
                            .context(format_args!("cannot be a member of group {group:?}"))
                            .fatal());
                    }
                };
                backoff.pause(&shared.cluster).await;
            }
        }
    }
}

/// Tells the user of the stall, and returns once a `recv` has taken that error.
async fn wait_for_reader(shared: &Shared, group: &str) {
    let text = format!(
        "this consumer took and acked no message for {:?}, so it left group {group:?}, and what it had not acked \
         went to others; it now joins again; work in smaller steps, pause, or raise max_poll_interval",
        shared.settings.max_poll_interval
    );
    shared.with(|state| state.report(Error::new(ErrorKind::Stalled, text)));
    shared.wait_until(|state| state.closing || !state.has_untold_errors()).await;
}

/// The first KIP-848 member converts a group, and the others' assignor stops applying. So a group
/// with classic members is joined on their terms.
async fn choose_protocol(
    ownership: &Ownership<'_>,
    coordinator: &Coordinator,
    required: Option<GroupProtocol>,
) -> Result<GroupProtocol> {
    let (shared, group) = (ownership.shared, &ownership.offsets.group);
    if required == Some(GroupProtocol::Classic) {
        return Ok(GroupProtocol::Classic);
    }
    let attempt = async || {
        match (coordinator.supports(&ConsumerHeartbeatRequest::default()).await?, required) {
            (true, Some(protocol)) => return Ok(protocol),
            (true, None) => {}
            (false, None) => return Ok(GroupProtocol::Classic),
            (false, Some(_)) => return Err(kip848::unsupported()),
        }
        let (request, code_of) = (DescribeGroupsRequest::of_group(group), DescribeGroupsResponse::group_code);
        let response = coordinator.send(&request, shared.cluster.request_timeout, code_of).await?;
        // A KIP-848 group is described as dead. One that we may not describe is left as it is.
        let is_classic =
            response.groups.iter().any(|group| !group.members.is_empty() || group.error_code.is_error());
        Ok(if is_classic { GroupProtocol::Classic } else { GroupProtocol::Consumer })
    };
    let (mut backoff, started) = (Backoff::default(), Instant::now());
    loop {
        match attempt().await {
            Err(error) if error.is_retriable() => {
                if started.elapsed() >= shared.settings.session_timeout() {
                    ownership.tell_unreachable(&error);
                }
                backoff.pause(&shared.cluster).await;
            }
            outcome => return outcome,
        }
    }
}

/// The error for a coordinator that has not answered for a whole session.
fn session_expired(session: Duration, cause: Error) -> Error {
    cause.with_kind(ErrorKind::Timeout).context(format_args!("no heartbeat was answered for {session:?}"))
}
