//! A share consumer's settings, and how its memory is divided.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use crate::Result;
use crate::consumer::settings::FetchSettings;
use crate::setting::{self, check_duration, check_id, check_range, require};
use crate::topic::check_name;
use crate::typed::TopicDecoder;

#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub(super) group: String,
    pub(super) topics: BTreeSet<Arc<str>>,
    /// Set if the consumer is typed.
    pub(super) decoder: Option<TopicDecoder>,
    pub(super) allow_missing_topics: bool,
    pub(super) max_acquired: Option<usize>,
    pub(super) buffer_bytes: usize,
    pub(super) fetch: FetchSettings,
    pub(super) rack: Option<String>,
    pub(super) close_timeout: Duration,
    pub(super) max_poll_interval: Duration,
    pub(super) has_heartbeat_thread: bool,
}

impl Settings {
    pub(super) fn new(group: String) -> Self {
        Self {
            group,
            topics: BTreeSet::new(),
            decoder: None,
            allow_missing_topics: false,
            max_acquired: None,
            buffer_bytes: 32 << 20,
            fetch: FetchSettings::default(),
            rack: None,
            close_timeout: Duration::from_secs(25),
            max_poll_interval: Duration::from_secs(300),
            has_heartbeat_thread: true,
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        check_id("group id", &self.group)?;
        require(!self.topics.is_empty(), || ("the share consumer has nothing to read", "call subscribe"))?;
        self.topics.iter().try_for_each(|topic| check_name(topic))?;
        self.rack.iter().try_for_each(|rack| check_id("rack", rack))?;
        check_range(setting::MAX_ACQUIRED, self.max_acquired.unwrap_or(1), 1..=i32::MAX as usize)?;
        check_range(setting::CONSUMER_BUFFER, self.buffer_bytes, 1024..=i32::MAX as usize)?;
        check_duration("close_timeout", self.close_timeout)?;
        check_duration(setting::MAX_POLL_INTERVAL, self.max_poll_interval)?;
        self.fetch.check()
    }

    /// How long a close waits for the messages that the user holds. The rest is for their acknowledgements.
    pub(super) fn close_ack_timeout(&self) -> Duration {
        self.close_timeout * 3 / 5
    }

    /// How long a member that is stopping stays in its group for its last acknowledgements.
    pub(super) fn max_leave_delay(&self) -> Duration {
        (self.close_timeout / 5).min(Duration::from_secs(1))
    }

    /// The memory for decoded records, including those that a run's handlers hold.
    pub(super) fn decoded_bytes(&self) -> usize {
        self.buffer_bytes / 4
    }

    /// No fetch is sent that could take the memory in use above this.
    pub(super) fn fetched_bytes(&self) -> usize {
        self.buffer_bytes - self.decoded_bytes()
    }
}
