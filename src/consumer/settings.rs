//! What a consumer can be told, and which combinations make sense.

use std::sync::Arc;
use std::time::Duration;

use super::properties::Deferred;
use super::{Keeping, RebalanceListener};
use crate::assignor::Assignor;
use crate::setting::{check_duration, check_id, check_range, require};
use crate::{Error, GroupProtocol, Isolation, Result};

const DEFAULT_SESSION_TIMEOUT: Duration = Duration::from_secs(45);
const DEFAULT_HEARTBEAT_INTERVAL: Duration = Duration::from_secs(3);
const DEFAULT_ACK_TIMEOUT: Duration = Duration::from_secs(15);
const DEFAULT_COMMIT_INTERVAL: Duration = Duration::from_secs(5);
/// Readers downstream see nothing of a transaction until it commits.
const DEFAULT_TRANSACTION_INTERVAL: Duration = Duration::from_millis(100);
const DEFAULT_MAX_LOSS: usize = 1000;

/// A place in a partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StartAt {
    /// The oldest record that is still there.
    #[default]
    Earliest,
    /// After the newest record.
    Latest,
    /// This offset. If the log does not hold it, the nearest one, with an [`Event`](crate::Event).
    Offset(i64),
    /// The first record stamped at or after these milliseconds since 1970, or else the end.
    Timestamp(i64),
}

impl StartAt {
    pub(super) fn check(self) -> Result<()> {
        match self {
            Self::Offset(offset) => check_range("the offset", offset, 0..=i64::MAX),
            Self::Timestamp(millis) => check_range("the timestamp", millis, 0..=i64::MAX),
            Self::Earliest | Self::Latest => Ok(()),
        }
    }
}

#[derive(Clone)]
pub(super) struct Settings {
    pub(super) group: Option<String>,
    pub(super) start_at: StartAt,
    pub(super) requires_committed_offset: bool,
    pub(super) fails_on_out_of_range: bool,
    pub(super) until_end: bool,
    pub(super) isolation: Isolation,
    pub(super) buffer_bytes: usize,
    pub(super) rack: Option<String>,
    pub(super) allow_missing_topics: bool,
    pub(super) keeping: Keeping,
    pub(super) commits_manually: bool,
    pub(super) max_loss: Option<usize>,
    pub(super) commit_interval: Option<Duration>,
    pub(super) ack_timeout: Option<Duration>,
    pub(super) max_poll_interval: Duration,
    pub(super) protocol: Option<GroupProtocol>,
    pub(super) assignors: Vec<Arc<dyn Assignor>>,
    pub(super) server_assignor: Option<String>,
    pub(super) session_timeout: Option<Duration>,
    pub(super) heartbeat_interval: Option<Duration>,
    pub(super) has_heartbeat_thread: bool,
    pub(super) instance_id: Option<String>,
    pub(super) listener: Option<Arc<dyn RebalanceListener>>,
    pub(super) deferred: Deferred,
}

impl Settings {
    pub(super) fn new(group: Option<String>) -> Self {
        Self {
            group,
            start_at: StartAt::Earliest,
            requires_committed_offset: false,
            fails_on_out_of_range: false,
            until_end: false,
            isolation: Isolation::ReadCommitted,
            buffer_bytes: 32 << 20,
            rack: None,
            allow_missing_topics: false,
            keeping: Keeping::AfterAck,
            commits_manually: false,
            max_loss: None,
            commit_interval: None,
            ack_timeout: None,
            max_poll_interval: Duration::from_secs(300),
            protocol: None,
            assignors: Vec::new(),
            server_assignor: None,
            session_timeout: None,
            heartbeat_interval: None,
            has_heartbeat_thread: true,
            instance_id: None,
            listener: None,
            deferred: Deferred::default(),
        }
    }

    pub(super) fn session_timeout(&self) -> Duration {
        self.session_timeout.unwrap_or(DEFAULT_SESSION_TIMEOUT)
    }

    pub(super) fn heartbeat_interval(&self) -> Duration {
        self.heartbeat_interval.unwrap_or(DEFAULT_HEARTBEAT_INTERVAL.min(self.session_timeout() / 3))
    }

    pub(super) fn ack_timeout(&self) -> Duration {
        self.ack_timeout.unwrap_or(DEFAULT_ACK_TIMEOUT.min(self.max_poll_interval / 2))
    }

    /// `None` unless the guarantee is at most once.
    pub(super) fn loss_limit(&self) -> Option<usize> {
        matches!(self.keeping, Keeping::BeforeHandover).then(|| self.max_loss.unwrap_or(DEFAULT_MAX_LOSS))
    }

    pub(super) fn commits_in_transactions(&self) -> bool {
        matches!(self.keeping, Keeping::InTransactions)
    }

    pub(super) fn commit_interval(&self) -> Duration {
        let default = if self.commits_in_transactions() {
            DEFAULT_TRANSACTION_INTERVAL
        } else {
            DEFAULT_COMMIT_INTERVAL
        };
        self.commit_interval.unwrap_or(default)
    }

    /// The time between the committer's own rounds. A run commits its transactions by itself, and
    /// these rounds only move an idle partition past the markers of others.
    pub(super) fn round_interval(&self) -> Duration {
        if self.commits_in_transactions() { DEFAULT_COMMIT_INTERVAL } else { self.commit_interval() }
    }

    /// The protocol that the user named, or that another setting implies.
    pub(super) fn required_protocol(&self) -> Option<GroupProtocol> {
        (self.protocol)
            .or(self.classic_setting().map(|_| GroupProtocol::Classic))
            .or(self.server_assignor.as_ref().map(|_| GroupProtocol::Consumer))
    }

    fn classic_setting(&self) -> Option<&'static str> {
        first_set([
            ("assignor", !self.assignors.is_empty()),
            ("session_timeout", self.session_timeout.is_some()),
            ("heartbeat_interval", self.heartbeat_interval.is_some()),
        ])
    }

    fn member_setting(&self) -> Option<&'static str> {
        self.classic_setting().or(first_set([
            ("protocol", self.protocol.is_some()),
            ("server_assignor", self.server_assignor.is_some()),
            ("instance_id", self.instance_id.is_some()),
            ("listener", self.listener.is_some()),
        ]))
    }

    /// `joins` is whether the consumer will be a member of its group.
    pub(super) fn check(&self, joins: bool) -> Result<()> {
        self.start_at.check()?;
        check_range("buffer_bytes", self.buffer_bytes, 1024..=i32::MAX as usize)?;
        check_range("max_loss", self.max_loss.unwrap_or(1), 1..=i32::MAX as usize)?;
        let ids = [
            ("group id", &self.group),
            ("instance id", &self.instance_id),
            ("rack", &self.rack),
            ("server assignor's name", &self.server_assignor),
        ];
        ids.iter().try_for_each(|(name, id)| id.as_ref().map_or(Ok(()), |id| check_id(name, id)))?;
        self.assignors.iter().try_for_each(|assignor| check_id("assignor's name", assignor.name()))?;
        self.check_times()?;
        self.check_guarantee(joins)?;
        if let Some(name) = self.member_setting().filter(|_| !joins) {
            return Err(Error::invalid(format!(
                "{name} applies only to a member of a group; use client.consumer(group) with subscribe, or drop it"
            )));
        }
        let classic =
            self.classic_setting().or((self.protocol == Some(GroupProtocol::Classic)).then_some("protocol"));
        let consumer = first_set([
            ("server_assignor", self.server_assignor.is_some()),
            ("protocol", self.protocol == Some(GroupProtocol::Consumer)),
        ]);
        classic.zip(consumer).map_or(Ok(()), |(classic, consumer)| {
            Err(Error::invalid(format!(
                "{classic} asks for GroupProtocol::Classic, but {consumer} for GroupProtocol::Consumer; drop one of the two"
            )))
        })
    }

    fn check_guarantee(&self, joins: bool) -> Result<()> {
        let (at_most_once, exactly_once) = (self.loss_limit().is_some(), self.keeping.is_exactly_once());
        let name = if at_most_once { "Guarantee::AtMostOnce" } else { "exactly once" };
        require(self.max_loss.is_none() || at_most_once, || {
            "max_loss applies only to Guarantee::AtMostOnce; choose that guarantee, or drop max_loss"
                .to_owned()
        })?;
        require(self.group.is_some() || !(at_most_once || exactly_once), || {
            format!("{name} needs a group to commit to; start from client.consumer(group)")
        })?;
        require(!self.commits_manually || !(at_most_once || exactly_once), || {
            format!("{name} must decide when to commit; drop commit_manually")
        })?;
        require(!exactly_once || self.isolation == Isolation::ReadCommitted, || {
            "exactly once would handle aborted records too; drop Isolation::ReadUncommitted".to_owned()
        })?;
        require(joins || !self.commits_in_transactions(), || {
            "exactly_once_kafka relies on the group to fence a zombie; use subscribe in place of assign"
                .to_owned()
        })
    }

    fn check_times(&self) -> Result<()> {
        check_duration("commit_interval", self.commit_interval())?;
        for ((short_name, short), (long_name, long)) in [
            (("heartbeat_interval", self.heartbeat_interval()), ("session_timeout", self.session_timeout())),
            (("ack_timeout", self.ack_timeout()), ("max_poll_interval", self.max_poll_interval)),
        ] {
            check_duration(long_name, long)?;
            check_duration(short_name, short)?;
            require(short < long, || {
                format!("{short_name} is {short:?}; set it below {long_name} ({long:?})")
            })?;
        }
        Ok(())
    }
}

fn first_set<const N: usize>(settings: [(&'static str, bool); N]) -> Option<&'static str> {
    settings.into_iter().find_map(|(name, is_set)| is_set.then_some(name))
}
