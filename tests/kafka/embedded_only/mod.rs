//! Faults that real Kafka cannot be asked for. These run in memory, with paused time.

mod admin;
mod fetching;
mod groups;
mod processing;
mod producing;
mod repeatable;
mod transactions;
mod versions;
