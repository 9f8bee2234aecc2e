//! A topic's settings.

use crate::ErrorCode;
use crate::testing::refusal::Refusal;
use crate::wire::messages::CreatableConfig;

/// Kafka's other topic configs. They are accepted, and have no effect.
const IGNORED: &[&str] = &[
    "compression.gzip.level",
    "compression.lz4.level",
    "compression.type",
    "compression.zstd.level",
    "delete.retention.ms",
    "file.delete.delay.ms",
    "flush.messages",
    "flush.ms",
    "follower.replication.throttled.replicas",
    "index.interval.bytes",
    "leader.replication.throttled.replicas",
    "local.retention.bytes",
    "local.retention.ms",
    "max.compaction.lag.ms",
    "message.downconversion.enable",
    "message.format.version",
    "message.timestamp.after.max.ms",
    "message.timestamp.before.max.ms",
    "message.timestamp.difference.max.ms",
    "min.cleanable.dirty.ratio",
    "min.compaction.lag.ms",
    "preallocate",
    "remote.log.copy.disable",
    "remote.log.delete.on.disable",
    "remote.storage.enable",
    "retention.bytes",
    "retention.ms",
    "segment.bytes",
    "segment.index.bytes",
    "segment.jitter.ms",
    "segment.ms",
    "unclean.leader.election.enable",
];

pub(crate) struct TopicConfig {
    pub(crate) max_batch_bytes: usize,
    pub(crate) is_compacted: bool,
    pub(crate) has_log_append_time: bool,
    pub(crate) min_in_sync_replicas: usize,
}

impl TopicConfig {
    pub(crate) fn parse(entries: &[CreatableConfig]) -> Result<Self, Refusal> {
        let mut config = Self {
            max_batch_bytes: 1_048_588,
            is_compacted: false,
            has_log_append_time: false,
            min_in_sync_replicas: 1,
        };
        for CreatableConfig { name, value } in entries {
            let outcome =
                value.as_deref().ok_or("needs a value").and_then(|value| config.set(name, value.trim()));
            outcome.map_err(|fault| {
                Refusal::new(ErrorCode::INVALID_CONFIG, format_args!("the topic config {name:.200} {fault}"))
            })?;
        }
        Ok(config)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), &'static str> {
        let at_least = |least| value.parse::<i32>().ok().filter(|n| *n >= least).map(|n| n as usize);
        match name {
            "max.message.bytes" => self.max_batch_bytes = at_least(0).ok_or("must be a number from 0")?,
            "min.insync.replicas" => {
                self.min_in_sync_replicas = at_least(1).ok_or("must be a number from 1")?
            }
            "cleanup.policy" => {
                let mut policies = value.split(',').map(str::trim);
                if !value.is_empty() && !policies.clone().all(|policy| matches!(policy, "compact" | "delete"))
                {
                    return Err("must be compact, delete or both");
                }
                self.is_compacted = policies.any(|policy| policy == "compact");
            }
            "message.timestamp.type" => {
                self.has_log_append_time = match value {
                    "CreateTime" => false,
                    "LogAppendTime" => true,
                    _ => return Err("must be CreateTime or LogAppendTime"),
                }
            }
            _ if IGNORED.contains(&name) => {}
            _ => return Err("is unknown"),
        }
        Ok(())
    }
}
