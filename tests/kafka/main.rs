//! Tests through the public API.
//!
//! `behaviour` and `faults` run on the embedded cluster, or on the one that `KAFKA_BOOTSTRAP` names.
//! `embedded_only` needs faults that real Kafka cannot be asked for.

mod behaviour;
mod embedded_only;
mod faults;
mod interop;
mod security;
mod support;
