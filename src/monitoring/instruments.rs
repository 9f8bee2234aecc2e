//! Counters, gauges and histograms. Only this file uses the `metrics` crate. Without that feature, gauges and
//! histograms do nothing.

#![cfg_attr(not(feature = "metrics"), allow(unused_variables, dead_code))]

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

const PUBLISH_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub(super) struct Labels(Vec<(&'static str, String)>);

impl Labels {
    pub(super) fn with(&self, name: &'static str, value: impl ToString) -> Self {
        let mut labels = self.clone();
        labels.0.push((name, value.to_string()));
        labels
    }

    pub(super) fn counter(&self, name: &'static str, help: &'static str) -> Counter {
        #[cfg(feature = "metrics")]
        metrics::describe_counter!(name, help);
        Counter {
            total: AtomicU64::new(0),
            #[cfg(feature = "metrics")]
            metric: metrics::counter!(name, &self.0),
        }
    }

    pub(super) fn gauge(&self, name: &'static str, help: &'static str) -> Gauge {
        #[cfg(feature = "metrics")]
        metrics::describe_gauge!(name, help);
        Gauge {
            contribution: AtomicU64::new(0),
            #[cfg(feature = "metrics")]
            metric: metrics::gauge!(name, &self.0),
        }
    }

    pub(super) fn histogram(&self, name: &'static str, help: &'static str) -> Histogram {
        #[cfg(feature = "metrics")]
        metrics::describe_histogram!(name, help);
        Histogram {
            #[cfg(feature = "metrics")]
            metric: metrics::histogram!(name, &self.0),
        }
    }
}

pub(crate) struct Counter {
    total: AtomicU64,
    #[cfg(feature = "metrics")]
    metric: metrics::Counter,
}

impl Counter {
    pub(crate) fn add(&self, amount: u64) {
        self.total.fetch_add(amount, Ordering::Relaxed);
        #[cfg(feature = "metrics")]
        self.metric.increment(amount);
    }

    pub(super) fn get(&self) -> u64 {
        self.total.load(Ordering::Relaxed)
    }
}

/// One producer's or consumer's contribution to a gauge. Contributions with the same labels add up, and each
/// is subtracted when it is dropped.
pub(super) struct Gauge {
    contribution: AtomicU64,
    #[cfg(feature = "metrics")]
    metric: metrics::Gauge,
}

impl Gauge {
    pub(super) fn set(&self, value: u64) {
        let before = self.contribution.swap(value, Ordering::Relaxed);
        #[cfg(feature = "metrics")]
        self.metric.increment(value as f64 - before as f64);
    }
}

impl Drop for Gauge {
    fn drop(&mut self) {
        self.set(0);
    }
}

pub(super) struct Histogram {
    #[cfg(feature = "metrics")]
    metric: metrics::Histogram,
}

impl Histogram {
    pub(super) fn record(&self, value: f64) {
        #[cfg(feature = "metrics")]
        self.metric.record(value);
    }

    pub(super) fn record_many(&self, value: f64, count: usize) {
        #[cfg(feature = "metrics")]
        self.metric.record_many(value, count);
    }
}

/// Without the `metrics` feature there is nothing to publish, so this only waits until it is dropped.
#[cfg(not(feature = "metrics"))]
pub(crate) async fn publish_gauges(publish: impl Fn()) {
    std::future::pending().await
}

/// Calls `publish` every second until it is dropped, and once more then.
#[cfg(feature = "metrics")]
pub(crate) async fn publish_gauges(publish: impl Fn()) {
    struct Publisher<F: Fn()>(F);

    impl<F: Fn()> Drop for Publisher<F> {
        fn drop(&mut self) {
            (self.0)();
        }
    }

    let publisher = Publisher(publish);
    loop {
        tokio::time::sleep(PUBLISH_INTERVAL).await;
        (publisher.0)();
    }
}
