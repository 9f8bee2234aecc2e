//! The schemas. Fields have the names and the order that Kafka gives them.

mod acls;
mod admin;
mod cluster;
mod configs;
mod consumer_group;
mod fetch;
mod group;
mod group_admin;
mod leadership;
mod offsets;
mod produce;
mod sasl;
mod transaction;

pub(crate) use acls::*;
pub(crate) use admin::*;
pub(crate) use cluster::*;
pub(crate) use configs::*;
pub(crate) use consumer_group::*;
pub(crate) use fetch::*;
pub(crate) use group::*;
pub(crate) use group_admin::*;
pub(crate) use leadership::*;
pub(crate) use offsets::*;
pub(crate) use produce::*;
pub(crate) use sasl::*;
pub(crate) use transaction::*;
