//! Topics and their logs. Nothing here does I/O or reads a clock.

mod compaction;
mod config;
mod epochs;
mod log;
mod memory;
mod partition;
mod producer_state;
mod reassignment;
mod transactions;
mod validation;

pub(super) use config::{TOPIC_DEFAULTS, TopicConfig, check_type};
pub(super) use log::TimestampAndOffset;
pub(super) use memory::MemoryLimit;
pub(super) use partition::{Partition, Topic};
pub(super) use producer_state::Appended;
pub(super) use validation::validate_batch;
