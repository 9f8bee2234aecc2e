//! What a healthy cluster lets us see. The same on the embedded cluster and on real Kafka.

mod admin;
mod bad_input;
mod commits;
mod exactly_once;
mod groups;
mod kip848;
mod links;
mod offset_reset;
mod processing;
mod producing;
mod reading;
mod records;
mod recreated_topics;
mod settings;
mod static_members;
mod stats;
mod subscriptions;
mod threads;
mod transactions;
