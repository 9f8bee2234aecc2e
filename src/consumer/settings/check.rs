//! Refuses settings that are out of range, or that contradict each other.

use super::{CommitMode, Settings, first_set};
use crate::setting::{check_duration, check_id, check_range, require};
use crate::{Error, GroupProtocol, Isolation, Result};

impl Settings {
    /// `joins` is whether the consumer will be a member of its group.
    pub(crate) fn check(&self, joins: bool) -> Result<()> {
        self.start_at.check()?;
        check_range("buffer_bytes", self.memory.total, 1024..=i32::MAX as usize)?;
        check_range("max_loss", self.max_loss.unwrap_or(1), 1..=i32::MAX as usize)?;
        self.check_ids()?;
        self.check_times()?;
        self.check_guarantee(joins)?;
        self.check_membership(joins)
    }

    fn check_ids(&self) -> Result<()> {
        for (name, id) in [
            ("group id", &self.group),
            ("instance id", &self.member.instance_id),
            ("rack", &self.rack),
            ("server assignor's name", &self.member.server_assignor),
        ] {
            if let Some(id) = id {
                check_id(name, id)?;
            }
        }
        for assignor in &self.member.assignors {
            check_id("assignor's name", assignor.name())?;
        }
        Ok(())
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

    fn check_guarantee(&self, joins: bool) -> Result<()> {
        let guarantee = self.guarantee;
        require(self.max_loss.is_none() || guarantee.is_at_most_once(), || {
            "max_loss applies only to Guarantee::AtMostOnce; choose that guarantee, or drop max_loss"
                .to_owned()
        })?;
        if guarantee == CommitMode::AfterAck {
            return Ok(());
        }
        let name = if guarantee.is_at_most_once() { "Guarantee::AtMostOnce" } else { "exactly once" };
        require(self.group.is_some(), || {
            format!("{name} needs a group to commit to; start from client.consumer(group)")
        })?;
        require(!self.commits_manually, || {
            format!("{name} must decide when to commit; drop commit_manually")
        })?;
        require(!guarantee.is_exactly_once() || self.isolation == Isolation::ReadCommitted, || {
            "exactly once would handle aborted records too; drop Isolation::ReadUncommitted".to_owned()
        })?;
        require(joins || guarantee != CommitMode::InTransactions, || {
            "exactly_once_kafka relies on the group to fence a zombie; use subscribe in place of assign"
                .to_owned()
        })
    }

    fn check_membership(&self, joins: bool) -> Result<()> {
        let member = &self.member;
        let member_setting = member.classic_setting().or(first_set([
            ("protocol", member.protocol.is_some()),
            ("server_assignor", member.server_assignor.is_some()),
            ("instance_id", member.instance_id.is_some()),
            ("listener", self.has_listener),
        ]));
        if !joins && let Some(name) = member_setting {
            return Err(Error::invalid(format!(
                "{name} applies only to a member of a group; use client.consumer(group) with subscribe, or drop it"
            )));
        }
        let names_classic = member.protocol == Some(GroupProtocol::Classic);
        let classic = member.classic_setting().or(names_classic.then_some("protocol"));
        let kip848 = first_set([
            ("server_assignor", member.server_assignor.is_some()),
            ("protocol", member.protocol == Some(GroupProtocol::Consumer)),
        ]);
        if let (Some(classic), Some(kip848)) = (classic, kip848) {
            return Err(Error::invalid(format!(
                "{classic} asks for GroupProtocol::Classic, but {kip848} for GroupProtocol::Consumer; drop one of the two"
            )));
        }
        Ok(())
    }
}
