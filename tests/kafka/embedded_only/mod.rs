//! Faults that real Kafka cannot be asked for. These run in memory, with paused time.

mod admin;
mod backpressure;
mod classic;
mod clusters;
mod commits;
mod connections;
mod exactly_once;
mod fetching;
mod followers;
mod groups;
mod kip848;
mod links;
mod metadata;
mod processing;
mod processing_stress;
mod producing;
mod repeatable;
mod topics_by_name;
mod transactions;
mod transient_errors;
mod versions;
