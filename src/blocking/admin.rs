//! The blocking admin.

use std::collections::BTreeMap;
use std::time::Duration;

use super::wait::{wait, wait_unchecked};
use crate::admin::*;
use crate::{CommittedOffset, Result, TopicPartition};

/// The blocking form of [`crate::Admin`]. It is cheap to clone and to share.
#[derive(Clone, Debug)]
pub struct Admin(pub(super) crate::Admin);

impl Admin {
    /// See [`crate::Admin::with_timeout`].
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self(self.0.with_timeout(timeout))
    }

    /// See [`crate::Admin::dry_run`].
    pub fn dry_run(&self) -> DryRun {
        DryRun(self.0.dry_run())
    }

    methods! { Admin, wait:
        fn list_acls(filter: AclFilter) -> Result<Vec<Acl>>;
        fn authorized_topic_operations(name: &str) -> Result<Option<Vec<AclOperation>>>;
        fn authorized_group_operations(id: &str) -> Result<Option<Vec<AclOperation>>>;
        fn delete_acls(filter: AclFilter) -> Result<Results<Acl, ()>>;
        fn describe_cluster() -> Result<ClusterDescription>;
        fn describe_config(resource: ConfigResource) -> Result<Config>;
        fn alter_config(change: ConfigChange) -> Result<()>;
        fn delete_group(id: &str) -> Result<()>;
        fn list_groups() -> Result<Vec<GroupListing>>;
        fn describe_group(id: &str) -> Result<GroupDescription>;
        fn list_share_group_offsets(group: &str) -> Result<Results<TopicPartition, ShareGroupOffset>>;
        fn list_reassignments() -> Result<Vec<Reassignment>>;
        fn create_topic(topic: NewTopic) -> Result<()>;
        fn list_topics() -> Result<Vec<TopicDescription>>;
        fn describe_topic(name: &str) -> Result<TopicDescription>;
        fn grow_topic(name: &str, total: u32) -> Result<()>;
        fn grow_topic_with_replicas(
            name: &str, total: u32, replicas: impl IntoIterator<Item = impl Into<Vec<i32>>>
        ) -> Result<()>;
        fn delete_topic(name: &str) -> Result<()>;
        fn list_config_resources(
            kinds: impl IntoIterator<Item = ConfigResourceKind>
        ) -> Result<Vec<ConfigResource>>;
        fn list_group_offsets(id: &str) -> Result<BTreeMap<TopicPartition, CommittedOffset>>;
        fn remove_all_group_members(group: &str) -> Result<Results<String, ()>>;
        fn list_transactions(filter: TransactionFilter) -> Result<Vec<TransactionListing>>;
        fn describe_transaction(id: &str) -> Result<TransactionDescription>;
        fn terminate_transaction(id: &str) -> Result<()>;
        fn abort_transaction(partition: impl Into<TopicPartition>, start_offset: i64) -> Result<()>;
        fn list_quotas(filter: QuotaFilter) -> Result<BTreeMap<QuotaEntity, Quotas>>;
        fn alter_quota(change: QuotaChange) -> Result<()>;
        fn list_scram_credentials() -> Result<BTreeMap<String, Vec<ScramCredential>>>;
        fn alter_scram_credential(change: ScramChange) -> Result<()>;
        fn create_delegation_token(token: NewDelegationToken) -> Result<DelegationToken>;
        fn list_delegation_tokens() -> Result<Vec<DelegationToken>>;
        fn renew_delegation_token(hmac: &str, period: Option<Duration>) -> Result<i64>;
        fn expire_delegation_token(hmac: &str, after: Duration) -> Result<i64>;
        fn describe_features() -> Result<Features>;
        fn describe_quorum() -> Result<QuorumDescription>;
        fn add_voter(
            id: i32,
            directory_id: &str,
            listeners: impl IntoIterator<Item = impl AsRef<str>>
        ) -> Result<()>;
        fn remove_voter(id: i32, directory_id: &str) -> Result<()>;
        fn unregister_broker(id: i32) -> Result<()>;
        fn unregister_controller(id: i32) -> Result<()>;
    }
    methods! { Admin, wait_unchecked:
        fn remove_group_members(
            group: &str,
            instance_ids: impl IntoIterator<Item = impl AsRef<str>>
        ) -> Results<String, ()>;
        fn describe_transactions(
            ids: impl IntoIterator<Item = impl AsRef<str>>
        ) -> Results<String, TransactionDescription>;
        fn fence_producers(ids: impl IntoIterator<Item = impl AsRef<str>>) -> Results<String, FencedProducer>;
        fn describe_producers(
            partitions: impl IntoIterator<Item = impl Into<TopicPartition>>
        ) -> Results<TopicPartition, Vec<ProducerState>>;
        fn alter_quotas(changes: impl IntoIterator<Item = QuotaChange>) -> Results<QuotaEntity, ()>;
        fn describe_scram_credentials(
            users: impl IntoIterator<Item = impl AsRef<str>>
        ) -> Results<String, Vec<ScramCredential>>;
        fn alter_scram_credentials(
            changes: impl IntoIterator<Item = ScramChange>
        ) -> Results<(String, ScramMechanism), ()>;
        fn update_features(updates: impl IntoIterator<Item = FeatureUpdate>) -> Results<String, ()>;
        fn describe_log_dirs(brokers: impl IntoIterator<Item = i32>) -> Results<i32, Vec<LogDir>>;
        fn describe_replica_log_dirs(
            replicas: impl IntoIterator<Item = impl Into<Replica>>
        ) -> Results<Replica, ReplicaLogDirs>;
        fn alter_replica_log_dirs(
            moves: impl IntoIterator<Item = (impl Into<Replica>, impl Into<String>)>
        ) -> Results<Replica, ()>;
        fn create_acls(acls: impl IntoIterator<Item = Acl>) -> Results<Acl, ()>;
        fn describe_configs(
            resources: impl IntoIterator<Item = ConfigResource>
        ) -> Results<ConfigResource, Config>;
        fn alter_configs(changes: impl IntoIterator<Item = ConfigChange>) -> Results<ConfigResource, ()>;
        fn alter_group_offsets(
            group: &str,
            offsets: impl IntoIterator<Item = (impl Into<TopicPartition>, i64)>
        ) -> Results<TopicPartition, ()>;
        fn delete_group_offsets(
            group: &str,
            partitions: impl IntoIterator<Item = impl Into<TopicPartition>>
        ) -> Results<TopicPartition, ()>;
        fn alter_share_group_offsets(
            group: &str,
            offsets: impl IntoIterator<Item = (impl Into<TopicPartition>, i64)>
        ) -> Results<TopicPartition, ()>;
        fn delete_share_group_offsets(
            group: &str,
            topics: impl IntoIterator<Item = impl AsRef<str>>
        ) -> Results<String, ()>;
        fn delete_groups(ids: impl IntoIterator<Item = impl AsRef<str>>) -> Results<String, ()>;
        fn describe_groups(
            ids: impl IntoIterator<Item = impl AsRef<str>>
        ) -> Results<String, GroupDescription>;
        fn elect_leaders(
            partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
            election: Election
        ) -> Results<TopicPartition, Elected>;
        fn reassign_partitions(
            moves: impl IntoIterator<Item = (impl Into<TopicPartition>, impl Into<Vec<i32>>)>
        ) -> Results<TopicPartition, ()>;
        fn cancel_reassignments(
            partitions: impl IntoIterator<Item = impl Into<TopicPartition>>
        ) -> Results<TopicPartition, ()>;
        fn list_offsets(
            partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
            spec: OffsetSpec
        ) -> Results<TopicPartition, ListedOffset>;
        fn delete_records(
            before: impl IntoIterator<Item = (impl Into<TopicPartition>, i64)>
        ) -> Results<TopicPartition, i64>;
        fn create_topics(topics: impl IntoIterator<Item = NewTopic>) -> Results<String, ()>;
        fn describe_topics(
            names: impl IntoIterator<Item = impl AsRef<str>>
        ) -> Results<String, TopicDescription>;
        fn grow_topics(totals: impl IntoIterator<Item = (impl AsRef<str>, u32)>) -> Results<String, ()>;
        fn delete_topics(names: impl IntoIterator<Item = impl AsRef<str>>) -> Results<String, ()>;
    }
}

/// The blocking form of [`crate::admin::DryRun`].
#[derive(Clone, Debug)]
#[must_use = "only the calls of this handle are dry runs"]
pub struct DryRun(crate::admin::DryRun);

impl DryRun {
    methods! { Admin, wait:
        fn grow_topic_with_replicas(
            name: &str, total: u32, replicas: impl IntoIterator<Item = impl Into<Vec<i32>>>
        ) -> Result<()>;
    }
    methods! { Admin, wait_unchecked:
        fn create_topics(topics: impl IntoIterator<Item = NewTopic>) -> Results<String, ()>;
        fn grow_topics(totals: impl IntoIterator<Item = (impl AsRef<str>, u32)>) -> Results<String, ()>;
        fn alter_configs(changes: impl IntoIterator<Item = ConfigChange>) -> Results<ConfigResource, ()>;
        fn alter_quotas(changes: impl IntoIterator<Item = QuotaChange>) -> Results<QuotaEntity, ()>;
        fn update_features(updates: impl IntoIterator<Item = FeatureUpdate>) -> Results<String, ()>;
    }
}
