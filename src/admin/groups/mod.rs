//! Listing, describing, changing and deleting groups.

mod alter;
mod describe;
mod members;
mod share;
mod types;

pub use self::types::{
    GroupDescription, GroupListing, GroupMember, GroupPartition, GroupState, ShareGroupOffset,
};
use super::Admin;
use super::convert::id_items;
use crate::client::Coordinator;
use crate::{Error, ErrorCode, ErrorKind, Result};

impl Admin {
    pub(super) fn coordinator(&self, group: &str) -> Coordinator {
        Coordinator::with_shared_connection(self.cluster.clone(), group)
    }
}

fn group_items(ids: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<(String, Result<()>)> {
    id_items("group id", ids)
}

fn unknown_group() -> Error {
    Error::new(ErrorKind::UnknownGroup, "the cluster has no such consumer group")
        .with_remedy("check the id")
        .with_code(ErrorCode::GROUP_ID_NOT_FOUND)
}
