//! What a client counts, over all its roles and connections.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::instruments::{Counter, Histogram, Labels};
use crate::stats::{ClientStats, RequestStats};
use crate::sync::Mutex;
use crate::wire::ApiKey;

pub(crate) struct Traffic {
    pub(crate) connections: Counter,
    pub(crate) failed_connections: Counter,
    pub(super) labels: Labels,
    requests: Mutex<BTreeMap<ApiKey, Arc<Requests>>>,
    events: Mutex<BTreeMap<&'static str, Arc<Counter>>>,
}

/// Those of one API.
pub(crate) struct Requests {
    count: Counter,
    failed: Counter,
    bytes_sent: Counter,
    bytes_received: Counter,
    throttled_millis: Counter,
    latencies: Histogram,
    /// The total and the longest.
    latency: Mutex<(Duration, Duration)>,
}

impl Traffic {
    pub(crate) fn new(client_id: &str) -> Self {
        let labels = Labels::default().with("client_id", client_id);
        Self {
            connections: labels.counter("ottla_connections_total", "Connections opened"),
            failed_connections: labels
                .counter("ottla_failed_connections_total", "Attempts to connect that failed"),
            labels,
            requests: Mutex::default(),
            events: Mutex::default(),
        }
    }

    pub(crate) fn requests(&self, api: ApiKey) -> Arc<Requests> {
        find_or_register(&self.requests, api, || Requests::new(&self.labels.with("api", format!("{api:?}"))))
    }

    pub(crate) fn count_event(&self, name: &'static str) {
        let register = || self.labels.with("event", name).counter("ottla_events_total", "Events told");
        find_or_register(&self.events, name, register).add(1);
    }

    pub(crate) fn snapshot(&self) -> ClientStats {
        ClientStats {
            connections: self.connections.get(),
            failed_connections: self.failed_connections.get(),
            requests: self
                .requests
                .lock()
                .iter()
                .map(|(api, it)| (format!("{api:?}"), it.snapshot()))
                .collect(),
            events: self.events.lock().iter().map(|(name, count)| (name.to_string(), count.get())).collect(),
        }
    }
}

/// Registering runs the user's recorder, so it happens outside the lock.
fn find_or_register<K: Ord, V>(
    map: &Mutex<BTreeMap<K, Arc<V>>>,
    key: K,
    register: impl FnOnce() -> V,
) -> Arc<V> {
    let known = map.lock().get(&key).cloned();
    known.unwrap_or_else(|| {
        let new = Arc::new(register());
        map.lock().entry(key).or_insert(new).clone()
    })
}

impl Requests {
    fn new(labels: &Labels) -> Self {
        Self {
            count: labels.counter("ottla_requests_total", "Requests that have ended, well or not"),
            failed: labels.counter("ottla_failed_requests_total", "Requests without a readable response"),
            bytes_sent: labels.counter("ottla_sent_bytes_total", "Bytes of requests"),
            bytes_received: labels.counter("ottla_received_bytes_total", "Bytes of responses"),
            throttled_millis: labels
                .counter("ottla_throttled_milliseconds_total", "Waits that quotas imposed"),
            latencies: labels
                .histogram("ottla_request_latency_seconds", "From queueing a request to its end"),
            latency: Mutex::default(),
        }
    }

    /// `throttle` is `None` if there was no readable response.
    pub(crate) fn record(&self, sent: usize, received: usize, latency: Duration, throttle: Option<Duration>) {
        self.count.add(1);
        self.bytes_sent.add(sent as u64);
        self.bytes_received.add(received as u64);
        match throttle {
            Some(throttle) => self.throttled_millis.add(throttle.as_millis() as u64),
            None => self.failed.add(1),
        }
        self.latencies.record(latency.as_secs_f64());
        let mut so_far = self.latency.lock();
        *so_far = (so_far.0.saturating_add(latency), so_far.1.max(latency));
    }

    fn snapshot(&self) -> RequestStats {
        let (total_latency, max_latency) = *self.latency.lock();
        RequestStats {
            count: self.count.get(),
            failed: self.failed.get(),
            sent_bytes: self.bytes_sent.get(),
            received_bytes: self.bytes_received.get(),
            total_latency,
            max_latency,
            throttled: Duration::from_millis(self.throttled_millis.get()),
        }
    }
}
