//! The KRaft quorum and its voters (KIP-853), and unregistering nodes.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::Admin;
use super::call::OnLostResponse;
use super::convert::{known, needs_kafka};
use super::results::no_result;
use crate::collections::{SortedMap, sort_by};
use crate::net::Address;
use crate::setting::{check_range, require};
use crate::wire::messages::*;
use crate::wire::{Request, Uuid};
use crate::{Error, ErrorCode, Result};

/// The controllers of a KRaft cluster, and the nodes that follow their metadata log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QuorumDescription {
    /// The id of the active controller, if there is one just now.
    pub leader: Option<i32>,
    /// Rises with each election.
    pub epoch: i32,
    /// The offset up to which the metadata log is committed.
    pub high_watermark: i64,
    /// The controllers that vote, by id.
    pub voters: Vec<QuorumNode>,
    /// The brokers, and the controllers that do not vote, by id.
    pub observers: Vec<QuorumNode>,
}

/// A voter or an observer of a [`QuorumDescription`]. Its timestamps are in milliseconds since 1970.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QuorumNode {
    /// Its node id.
    pub id: i32,
    /// The id of its metadata directory, as in its `meta.properties`. The voters of a static quorum have none.
    pub directory_id: Option<String>,
    /// A voter's listeners, such as `CONTROLLER://host:9093`. Empty before Kafka 3.9.
    pub listeners: Vec<String>,
    /// The end of its copy of the metadata log, as far as the leader knows.
    pub log_end_offset: Option<i64>,
    /// When it last fetched from the leader.
    pub last_fetch_timestamp: Option<i64>,
    /// When it last had all of the leader's log.
    pub last_caught_up_timestamp: Option<i64>,
}

impl Admin {
    /// The quorum's leader, voters and observers. A cluster with ZooKeeper has no quorum.
    ///
    /// Cancelling it changes nothing.
    pub async fn describe_quorum(&self) -> Result<QuorumDescription> {
        let quorum = self.cluster.retry(self.timeout, || self.read_quorum()).await;
        quorum.map_err(|error| needs_kafka("3.3 in KRaft mode", error).context("cannot describe the quorum"))
    }

    /// Makes a controller a voter of a dynamic quorum. It must be running, and among the quorum's observers,
    /// where its [`directory_id`](QuorumNode::directory_id) is listed. Write each of its listeners like
    /// `CONTROLLER://host:9093`.
    ///
    /// If the call is cancelled, the voter may be added anyway.
    pub async fn add_voter(
        &self,
        id: i32,
        directory_id: &str,
        listeners: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<()> {
        let listeners: Result<Vec<_>> = listeners.into_iter().map(|it| parse_listener(it.as_ref())).collect();
        let add = async {
            let request = AddRaftVoterRequest {
                cluster_id: None,
                timeout_ms: self.broker_timeout_ms(),
                voter_id: id,
                voter_directory_id: parse_directory_id(directory_id)?,
                listeners: listeners?,
            };
            require(!request.listeners.is_empty(), || "it has no listener".to_owned())?;
            if self.change_node(id, &request, ErrorCode::DUPLICATE_VOTER).await? {
                return Ok(());
            }
            // The voter with this id may also be an older one, with another directory.
            let directory_id = request.voter_directory_id.to_text();
            let voters = self.describe_quorum().await?.voters;
            let is_added = voters.iter().any(|voter| voter.id == id && voter.directory_id == directory_id);
            if is_added { Ok(()) } else { Error::check(ErrorCode::DUPLICATE_VOTER) }
        };
        add.await.map_err(|error| needs_kafka("3.9", error).context(format_args!("cannot add voter {id}")))
    }

    /// Removes a voter from a dynamic quorum. If it keeps running, it becomes an observer.
    ///
    /// If the call is cancelled, the voter may be removed anyway.
    pub async fn remove_voter(&self, id: i32, directory_id: &str) -> Result<()> {
        let remove = async {
            let voter_directory_id = parse_directory_id(directory_id)?;
            let request = RemoveRaftVoterRequest { cluster_id: None, voter_id: id, voter_directory_id };
            self.change_node(id, &request, ErrorCode::VOTER_NOT_FOUND).await
        };
        let explain = |error| needs_kafka("3.9", error).context(format_args!("cannot remove voter {id}"));
        remove.await.map(drop).map_err(explain)
    }

    /// Makes a KRaft cluster forget a broker that has stopped for good. It moves no replicas, so reassign the
    /// broker's partitions first.
    ///
    /// If the call is cancelled, the broker may be unregistered anyway.
    pub async fn unregister_broker(&self, id: i32) -> Result<()> {
        let request = UnregisterBrokerRequest { broker_id: id };
        let changed = self.change_node(id, &request, ErrorCode::BROKER_ID_NOT_REGISTERED).await;
        changed.map(drop).map_err(|error| {
            needs_kafka("3.3 in KRaft mode", error).context(format_args!("cannot unregister broker {id}"))
        })
    }

    /// Makes the cluster forget a controller that has stopped for good, and is not a voter. Until then, the
    /// features that it supports limit the cluster's upgrades.
    ///
    /// If the call is cancelled, the controller may be unregistered anyway.
    pub async fn unregister_controller(&self, id: i32) -> Result<()> {
        let request = UnregisterControllerRequest { controller_id: id };
        let changed = self.change_node(id, &request, ErrorCode::CONTROLLER_ID_NOT_REGISTERED).await;
        changed.map(drop).map_err(|error| {
            needs_kafka("4.4", error).context(format_args!("cannot unregister controller {id}"))
        })
    }

    /// Returns `false` if a response was lost, and the retry got `already_applied`.
    async fn change_node<R: Request<Response = NodeChangeResponse>>(
        &self,
        id: i32,
        request: &R,
        already_applied: ErrorCode,
    ) -> Result<bool> {
        check_range("the node id", id, 0..=i32::MAX)?;
        let on_lost_response = OnLostResponse::RetryExpecting(already_applied);
        let changed = self.change_at_controller(request, on_lost_response, |response| {
            Error::check_with_message(response.error_code, &response.error_message)
        });
        Ok(changed.await?.is_some())
    }

    /// Makes one attempt.
    pub(super) async fn read_quorum(&self) -> Result<QuorumDescription> {
        let topic =
            QuorumTopic { topic_name: QUORUM_TOPIC.to_owned(), partitions: vec![QuorumPartition::default()] };
        quorum_in(self.cluster.send_to_any_broker(&DescribeQuorumRequest { topics: vec![topic] }).await?)
    }
}

fn quorum_in(response: DescribeQuorumResponse) -> Result<QuorumDescription> {
    Error::check_with_message(response.error_code, &response.error_message)?;
    let quorum = response.topics.into_iter().flat_map(|topic| topic.partitions).next();
    let quorum = quorum.ok_or_else(no_result)?;
    Error::check_with_message(quorum.error_code, &quorum.error_message)?;
    let mut nodes = SortedMap::from_iter(response.nodes.into_iter().map(|it| (it.node_id, it.listeners)));
    let mut members = |replicas: Vec<QuorumReplica>| {
        let mut members = Vec::new();
        for replica in replicas {
            let listeners = nodes.remove(&replica.replica_id).unwrap_or_default().into_iter();
            let format = |QuorumListener { name, host, port }| format!("{name}://{}", Address { host, port });
            members.push(QuorumNode {
                id: replica.replica_id,
                directory_id: replica.replica_directory_id.to_text(),
                listeners: listeners.map(format).collect(),
                log_end_offset: known(replica.log_end_offset),
                last_fetch_timestamp: known(replica.last_fetch_timestamp),
                last_caught_up_timestamp: known(replica.last_caught_up_timestamp),
            });
        }
        sort_by(&mut members, |a, b| a.id.cmp(&b.id));
        members
    };
    Ok(QuorumDescription {
        leader: known(quorum.leader_id),
        epoch: quorum.leader_epoch,
        high_watermark: quorum.high_watermark,
        voters: members(quorum.current_voters),
        observers: members(quorum.observers),
    })
}

fn parse_directory_id(text: &str) -> Result<Uuid> {
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(text.trim()).ok().and_then(|bytes| bytes.try_into().ok());
    bytes.map(|bytes| Uuid(u128::from_be_bytes(bytes))).ok_or_else(|| {
        Error::invalid(format!("{text:?} is not a directory id"))
            .with_remedy("copy the 22 characters of directory.id from the controller's meta.properties")
    })
}

/// The port is required, because a controller has no usual one.
fn parse_listener(text: &str) -> Result<QuorumListener> {
    let parse = || {
        let (name, address) = text.trim().split_once("://").filter(|(name, _)| !name.is_empty())?;
        let port: u16 = address.rsplit_once(':')?.1.parse().ok()?;
        let [address] = <[Address; 1]>::try_from(Address::parse_list(address).ok()?).ok()?;
        // Kafka turns the names of its listeners into capitals.
        (address.port == port).then(|| QuorumListener { name: name.to_uppercase(), host: address.host, port })
    };
    parse().ok_or_else(|| {
        Error::invalid(format!("the listener is {text:?}"))
            .with_remedy("write it like CONTROLLER://host:9093")
    })
}
