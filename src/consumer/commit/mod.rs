//! The group's committed offsets.
//!
//! | File | Job |
//! |---|---|
//! | `requests` | sends OffsetFetch and OffsetCommit |
//! | `offset_fetch` | starts each new partition at its committed offset |
//! | `committer` | commits on a timer and on request, one commit at a time |
//! | `recreation` | takes back a commit that has reached a new topic of the same name |
//! | `retention` | commits unchanged offsets again, so that they do not expire |
//!
//! Under exactly once to Kafka, the committer sends no OffsetCommit. It asks for a transaction instead,
//! through a [`TxnCommitRequest`].

mod committer;
mod offset_fetch;
mod recreation;
mod requests;
mod retention;

use std::sync::{Arc, OnceLock};

use futures_core::future::BoxFuture;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

pub(super) use self::committer::Committer;
pub(super) use self::offset_fetch::fetch_committed_offsets;
use crate::client::{Cluster, Coordinator};
use crate::collections::SortedMap;
use crate::consumer::state::Assignments;
use crate::membership::RenewalGuard;
use crate::runtime::Runtime;
use crate::sync::Mutex;
use crate::{CommittedOffset, Error, ErrorKind, Result, TopicPartition};

const MAX_QUEUED_COMMITS: usize = 64;

/// Asks the owner of the transaction to commit now, and to send back the outcome.
pub(crate) type TxnCommitRequest = oneshot::Sender<Result<()>>;

/// It runs after the offsets of a commit have been chosen, and the commit is made only if it succeeds.
pub(crate) type BeforeCommit = Arc<dyn Fn() -> BoxFuture<'static, Result<()>> + Send + Sync>;

pub(super) enum CommitKind {
    /// The offsets of the acked messages or, under at most once, of those that are about to be delivered.
    Acked,
    /// The same, before partitions are revoked. Offsets that are growing old are renewed too.
    BeforeRevoke,
    /// The offsets that the user names, and the partitions that were ours at that moment.
    Manual(SortedMap<TopicPartition, CommittedOffset>, Assignments),
}

struct CommitRequest {
    kind: CommitKind,
    deadline: Instant,
    reply: oneshot::Sender<Result<()>>,
}

/// Who we are to the coordinator. A consumer that commits without joining has the default.
#[derive(Clone)]
pub(super) struct MemberIdentity {
    pub(super) member_id: String,
    /// Under KIP-848, the member epoch.
    pub(super) generation: i32,
}

impl Default for MemberIdentity {
    fn default() -> Self {
        Self { member_id: String::new(), generation: -1 }
    }
}

/// Reads and commits a group's offsets. The user's handles, the committer and the membership share it.
pub(super) struct GroupOffsets {
    pub(super) group: String,
    /// The cluster, with the connections of the runtime that heartbeats and commits run on.
    pub(super) cluster: Arc<Cluster>,
    /// Commits have a connection of their own, because a JoinGroup can block the membership's for minutes.
    pub(super) coordinator: Coordinator,
    /// For requests from the user's runtime.
    users_coordinator: Coordinator,
    pub(super) identity: Mutex<MemberIdentity>,
    pub(super) renewal_guard: Mutex<Arc<RenewalGuard>>,
    /// Each commit holds this lock. The member also holds it from JoinGroup to SyncGroup, because the
    /// coordinator would refuse a commit in between.
    pub(super) commit_lock: tokio::sync::Mutex<()>,
    /// Asks for an early heartbeat, which shows whether we are still a member.
    pub(super) heartbeat_now: Notify,
    pub(super) before_commit: Mutex<Option<BeforeCommit>>,
    /// The outcome of a close's revocation, in case leaving the group outlasts the close timeout.
    pub(super) last_commit: Mutex<Option<Result<()>>>,
    transactions: OnceLock<mpsc::Sender<TxnCommitRequest>>,
    requests: mpsc::Sender<CommitRequest>,
    /// The committer takes this when it starts.
    inbox: Mutex<Option<mpsc::Receiver<CommitRequest>>>,
}

impl GroupOffsets {
    pub(super) fn new(users_cluster: &Arc<Cluster>, heartbeat_runtime: Option<Runtime>, group: &str) -> Self {
        let cluster = match heartbeat_runtime {
            Some(runtime) => Arc::new(users_cluster.for_runtime(runtime)),
            None => users_cluster.clone(),
        };
        let (requests, inbox) = mpsc::channel(MAX_QUEUED_COMMITS);
        Self {
            group: group.to_owned(),
            coordinator: Coordinator::for_consumer(cluster.clone(), group),
            users_coordinator: Coordinator::with_shared_connection(users_cluster.clone(), group),
            cluster,
            identity: Mutex::default(),
            renewal_guard: Mutex::default(),
            commit_lock: tokio::sync::Mutex::default(),
            heartbeat_now: Notify::new(),
            before_commit: Mutex::default(),
            last_commit: Mutex::default(),
            transactions: OnceLock::new(),
            requests,
            inbox: Mutex::new(Some(inbox)),
        }
    }

    /// From now on, each commit becomes a request on the returned channel.
    pub(super) fn commit_in_transactions(&self) -> mpsc::Receiver<TxnCommitRequest> {
        let (sender, receiver) = mpsc::channel(1);
        let _ = self.transactions.set(sender);
        receiver
    }

    /// The committer does the work, so a caller that gives up cancels no request in flight.
    pub(super) async fn commit(&self, kind: CommitKind) -> Result<()> {
        let limit = self.cluster.request_timeout;
        let (reply, outcome) = oneshot::channel();
        let request = CommitRequest { kind, deadline: Instant::now() + limit, reply };
        // This ends a little after the committer's own deadline, because that error names the cause.
        let answered = timeout_at(request.deadline + limit / 10, async {
            self.requests.send(request).await.ok()?;
            outcome.await.ok()
        });
        match answered.await {
            Ok(Some(outcome)) => outcome,
            Ok(None) => Err(Error::closed("consumer")),
            Err(_) => {
                let text = format!(
                    "cannot commit within {limit:?}: the group is rebalancing, or its coordinator is silent"
                );
                Err(Error::new(ErrorKind::Timeout, text))
            }
        }
    }
}
