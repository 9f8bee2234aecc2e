//! Tests through the public API.
//!
//! `behaviour` and `faults` run on the embedded cluster, or on the one that `KAFKA_BOOTSTRAP` names.
//! `embedded_only` needs faults that real Kafka cannot be asked for. `expiry` needs a real cluster to keep
//! offsets for one minute only.

mod behaviour;
mod embedded_only;
mod expiry;
mod faults;
mod interop;
mod security;
mod support;
