//! A topic's settings.

use std::collections::BTreeMap;

use crate::ErrorCode;
use crate::testing::api_error::ApiError;
use crate::wire::messages::CreatableConfig;

/// Kafka's topic configs. Those that are not fields of [`TopicConfig`] are kept, and have no effect.
pub(crate) const TOPIC_DEFAULTS: &[(&str, &str)] = &[
    ("cleanup.policy", "delete"),
    ("compression.gzip.level", "-1"),
    ("compression.lz4.level", "9"),
    ("compression.type", "producer"),
    ("compression.zstd.level", "3"),
    ("delete.retention.ms", "86400000"),
    ("file.delete.delay.ms", "60000"),
    ("flush.messages", "9223372036854775807"),
    ("flush.ms", "9223372036854775807"),
    ("follower.replication.throttled.replicas", ""),
    ("index.interval.bytes", "4096"),
    ("leader.replication.throttled.replicas", ""),
    ("local.retention.bytes", "-2"),
    ("local.retention.ms", "-2"),
    ("max.compaction.lag.ms", "9223372036854775807"),
    ("max.message.bytes", "1048588"),
    ("message.downconversion.enable", "true"),
    ("message.format.version", "3.0-IV1"),
    ("message.timestamp.after.max.ms", "9223372036854775807"),
    ("message.timestamp.before.max.ms", "9223372036854775807"),
    ("message.timestamp.difference.max.ms", "9223372036854775807"),
    ("message.timestamp.type", "CreateTime"),
    ("min.cleanable.dirty.ratio", "0.5"),
    ("min.compaction.lag.ms", "0"),
    ("min.insync.replicas", "1"),
    ("preallocate", "false"),
    ("remote.log.copy.disable", "false"),
    ("remote.log.delete.on.disable", "false"),
    ("remote.storage.enable", "false"),
    ("retention.bytes", "-1"),
    ("retention.ms", "604800000"),
    ("segment.bytes", "1073741824"),
    ("segment.index.bytes", "10485760"),
    ("segment.jitter.ms", "0"),
    ("segment.ms", "604800000"),
    ("unclean.leader.election.enable", "false"),
];

pub(crate) struct TopicConfig {
    pub(crate) max_batch_bytes: usize,
    pub(crate) is_compacted: bool,
    pub(crate) allows_deletion: bool,
    pub(crate) has_log_append_time: bool,
    pub(crate) min_in_sync_replicas: usize,
    /// The configs that have been set on the topic.
    pub(crate) entries: BTreeMap<String, String>,
}

impl TopicConfig {
    pub(crate) fn parse(entries: &[CreatableConfig]) -> Result<Self, ApiError> {
        let mut config = Self {
            max_batch_bytes: 1_048_588,
            is_compacted: false,
            allows_deletion: true,
            entries: BTreeMap::new(),
            has_log_append_time: false,
            min_in_sync_replicas: 1,
        };
        for CreatableConfig { name, value } in entries {
            let outcome =
                value.as_deref().ok_or("needs a value").and_then(|value| config.set(name, value.trim()));
            outcome.map_err(|reason| {
                ApiError::new(
                    ErrorCode::INVALID_CONFIG,
                    format_args!("the topic config {name:.200} {reason}"),
                )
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
                self.allows_deletion = policies.clone().any(|policy| policy == "delete");
                self.is_compacted = policies.any(|policy| policy == "compact");
            }
            "message.timestamp.type" => {
                self.has_log_append_time = match value {
                    "CreateTime" => false,
                    "LogAppendTime" => true,
                    _ => return Err("must be CreateTime or LogAppendTime"),
                }
            }
            _ => {
                let (_, default) =
                    TOPIC_DEFAULTS.iter().find(|(known, _)| *known == name).ok_or("is unknown")?;
                check_type(default, value)?;
            }
        }
        self.entries.insert(name.to_owned(), value.to_owned());
        Ok(())
    }
}

/// Checks that a value has the type of its default.
pub(crate) fn check_type(default: &str, value: &str) -> Result<(), &'static str> {
    if default.parse::<i64>().is_ok() {
        value.parse::<i64>().map(drop).map_err(|_| "must be a whole number")
    } else if default.parse::<f64>().is_ok() {
        value.parse::<f64>().map(drop).map_err(|_| "must be a number")
    } else if default.parse::<bool>().is_ok() {
        value.to_lowercase().parse::<bool>().map(drop).map_err(|_| "must be true or false")
    } else {
        Ok(())
    }
}
