//! The consumer as a run sees it.

mod enlistment;
mod feed;
mod lot;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::enlistment::Enlistment;
pub(crate) use self::feed::{Feed, Next};
pub(crate) use self::lot::Lot;
use super::group::Commit;
pub(crate) use super::group::CommitWish;
use super::handle::Lifeline;
use super::shared::Shared;
pub(crate) use super::state::Scope;
use super::state::{Lanes, Phase, State};
use crate::client::Cluster;
use crate::runtime::Runtime;
use crate::setting::require;
use crate::{Client, Consumer, Control, Error, Result, TopicPartition};

/// Owns the consumer. Dropping it closes that in the background.
pub(crate) struct Supply {
    source: Source,
    lifeline: Lifeline,
    seen_upheavals: Option<u64>,
}

/// What every part of a run may know of the consumer.
#[derive(Clone)]
pub(crate) struct Source(Arc<Shared>);

/// Every lane that may run, with its partition and whether to start it now.
pub(crate) type Roster = BTreeMap<Scope, (Option<TopicPartition>, bool)>;

/// What has happened since the last look.
#[derive(Default)]
pub(crate) struct News {
    /// Only after an upheaval.
    pub(crate) roster: Option<Roster>,
    /// The lanes that have something to read. `None` means all.
    pub(crate) ready: Option<Vec<Scope>>,
    pub(crate) error: Option<Error>,
    /// The run is stopping or has read to the end, and no lane holds a message.
    pub(crate) is_over: bool,
}

impl<G> Consumer<G> {
    pub(crate) fn into_supply(self) -> (Supply, G) {
        let Self { reader, lifeline, guarantee, .. } = self;
        (Supply { source: Source(reader.shared), lifeline, seen_upheavals: None }, guarantee)
    }
}

impl Supply {
    pub(crate) fn source(&self) -> &Source {
        &self.source
    }

    /// `grace` is how long a lane may rightly go without calling [`Source::show_life`].
    pub(crate) fn open(&self, is_by_partition: bool, grace: Duration) -> Result<()> {
        require(!self.source.0.settings.commits_manually, || {
            "run commits by itself; drop commit_manually, or use recv".to_owned()
        })?;
        self.source.0.with(|state| {
            require(state.is_settled(), || {
                "messages from recv are still unacked; ack them before calling run".to_owned()
            })?;
            state.mode.needs_acks = true;
            state.lanes = Some(Lanes { is_by_partition, grace, ..Lanes::default() });
            Ok(())
        })
    }

    pub(crate) fn look(&mut self) -> News {
        self.source.0.with(|state| {
            let Some(&Lanes { is_by_partition, is_stopping, upheavals, .. }) = state.lanes.as_ref() else {
                return News::default();
            };
            let is_upheaval = self.seen_upheavals.replace(upheavals) != Some(upheavals);
            let ready = is_by_partition.then(|| state.take_ready());
            News {
                roster: is_upheaval.then(|| roster(state)),
                ready: ready.filter(|_| !is_upheaval),
                error: state.take_error(),
                is_over: (is_stopping || state.finished) && state.is_settled(),
            }
        })
    }

    /// Ends when it is worth looking again.
    pub(crate) async fn changed(&self) {
        self.source.0.wake_reader.notified().await;
    }

    pub(crate) fn begin_stop(&self) {
        self.source.0.with(|state| {
            state.lanes.iter_mut().for_each(|lanes| lanes.is_stopping = true);
            state.wake_all();
        });
    }

    /// Names the first message that is not done.
    pub(crate) fn unfinished(&self) -> Option<Error> {
        let shared = &self.source.0;
        shared.with(|state| state.unacked(|_| true, shared.settings.ack_timeout()))
    }

    /// Whether all has been read and is safe. Not while a transaction is open, as it may yet fail.
    pub(crate) async fn confirm_end(&self) -> bool {
        let shared = &self.source.0;
        let Some(offsets) = shared.offsets.as_ref().filter(|_| shared.settings.commits_in_transactions())
        else {
            return true;
        };
        offsets.commit(&shared.cluster, Commit::Progress).await.is_ok()
            && shared.with(|state| state.finished && state.is_settled() && !state.has_uncommitted())
    }

    pub(crate) async fn close(self) -> Result<()> {
        self.lifeline.close().await
    }
}

fn roster(state: &State) -> Roster {
    match &state.lanes {
        Some(Lanes { is_by_partition: false, cut_offs, .. }) => {
            BTreeMap::from([(Scope::All { cut_offs: *cut_offs }, (None, true))])
        }
        _ => (state.partitions())
            .map(|(slot, p)| {
                (Scope::One { slot, stint: p.stint }, (Some(p.name.clone()), p.phase == Phase::Active))
            })
            .collect(),
    }
}

impl Source {
    pub(crate) fn client(&self) -> Client {
        Client { cluster: self.0.cluster.clone() }
    }

    pub(crate) fn cluster(&self) -> &Cluster {
        &self.0.cluster
    }

    /// Where heartbeats run, if not on the user's runtime.
    pub(crate) fn background(&self) -> Option<&Runtime> {
        self.0.background.as_ref()
    }

    /// Whether we saw the partition's topic being created again, and no member has committed in the new one.
    pub(crate) async fn is_untouched_since_recreation(&self, partition: &TopicPartition) -> Result<bool> {
        let has_seen = self.0.with(|state| state.has_seen_recreated(partition.topic()));
        Ok(has_seen && Control::new(self.0.clone()).committed(partition).await?.is_none())
    }

    /// Commits the positions to Kafka now.
    pub(crate) async fn commit(&self) -> Result<()> {
        Control::new(self.0.clone()).commit().await
    }

    pub(crate) fn group(&self) -> Option<&str> {
        self.0.settings.group.as_deref()
    }

    pub(crate) fn is_at_most_once(&self) -> bool {
        self.0.settings.loss_limit().is_some()
    }

    pub(crate) fn ack_timeout(&self) -> Duration {
        self.0.settings.ack_timeout()
    }

    pub(crate) fn max_poll_interval(&self) -> Duration {
        self.0.settings.max_poll_interval
    }

    pub(crate) fn commit_interval(&self) -> Duration {
        self.0.settings.commit_interval()
    }

    /// The part of the consumer's memory that all lanes together may hold.
    pub(crate) fn lane_bytes(&self) -> usize {
        self.0.settings.buffer_bytes / 4
    }

    pub(crate) fn reads(&self, topic: &str) -> bool {
        self.0.topics.lock().is_subscribed(topic)
    }

    /// Keeps the consumer from being taken for stuck.
    pub(crate) fn show_life(&self) {
        self.0.with(|state| state.activity += 1);
    }

    /// Stops the run with this error, unless it has one.
    pub(crate) fn fail(&self, error: Error) {
        self.0.with(|state| state.report(error));
    }

    /// Ends once the consumer has closed or failed.
    pub(crate) async fn ended(&self) {
        self.0.wait_until(|state| state.fatal.is_some()).await;
    }
}
