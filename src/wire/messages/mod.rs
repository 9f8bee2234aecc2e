//! The schemas. Fields have the names and the order that Kafka gives them.

mod admin;
mod cluster;
mod consumer_group;
mod fetch;
mod group;
mod offsets;
mod produce;
mod transaction;

pub(crate) use admin::*;
pub(crate) use cluster::*;
pub(crate) use consumer_group::*;
pub(crate) use fetch::*;
pub(crate) use group::*;
pub(crate) use offsets::*;
pub(crate) use produce::*;
pub(crate) use transaction::*;
