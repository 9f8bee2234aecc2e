//! What operators see: counts for `stats()` and the `metrics` feature, and lines for `tracing`.
//!
//! Every name here is a promise. `docs/monitoring.md` lists them, and `tests/monitoring` holds it to that.

mod instruments;
mod meters;
pub(crate) mod trace;
mod traffic;

pub(crate) use instruments::publish_gauges;
pub(crate) use meters::{ConsumerMeters, ProducerMeters};
pub(crate) use traffic::Traffic;
