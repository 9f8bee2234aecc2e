//! Topics and their logs. Pure: no sockets and no clocks.

mod compaction;
mod config;
mod epochs;
mod log;
mod memory;
mod partition;
mod reassignment;
mod sequences;
mod transactions;
mod validation;

pub(super) use config::{TOPIC_DEFAULTS, TopicConfig, check_like};
pub(super) use log::Found;
pub(super) use memory::MemoryLimit;
pub(super) use partition::{Partition, Topic};
pub(super) use sequences::Appended;
pub(super) use validation::validate_batch;
