//! Faults that real Kafka cannot be asked for. These run in memory, with paused time.

mod admin;
mod exactly_once;
mod fetching;
mod groups;
mod pacing;
mod processing;
mod processing_stress;
mod producing;
mod repeatable;
mod transactions;
mod versions;
