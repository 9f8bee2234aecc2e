//! Asking the cluster whether it would accept a change.

use super::{
    Admin, ConfigChange, ConfigResource, FeatureUpdate, NewTopic, QuotaChange, QuotaEntity, Results,
};

/// The calls that Kafka can validate without carrying them out. Each returns the errors that the same call of
/// [`Admin`] would, and changes nothing, even if it is cancelled.
#[derive(Clone, Debug)]
#[must_use = "only the calls of this handle are dry runs"]
pub struct DryRun(Admin);

impl Admin {
    /// Returns a handle whose calls only validate a change.
    #[doc(alias = "validate_only")]
    pub fn dry_run(&self) -> DryRun {
        DryRun(self.clone())
    }
}

impl DryRun {
    /// Validates [`Admin::create_topics`].
    pub async fn create_topics(&self, topics: impl IntoIterator<Item = NewTopic>) -> Results<String, ()> {
        self.0.add_topics(Vec::from_iter(topics), true).await
    }

    /// Validates [`Admin::grow_topics`].
    pub async fn grow_topics(
        &self,
        totals: impl IntoIterator<Item = (impl AsRef<str>, u32)>,
    ) -> Results<String, ()> {
        self.0.add_partitions(super::topics::growth_items(totals), None, true).await
    }

    /// Validates [`Admin::grow_topic_with_replicas`].
    pub async fn grow_topic_with_replicas(
        &self,
        name: &str,
        total: u32,
        replicas: impl IntoIterator<Item = impl Into<Vec<i32>>>,
    ) -> crate::Result<()> {
        let items = super::topics::growth_items([(name, total)]);
        let replicas = replicas.into_iter().map(Into::into).collect();
        self.0.add_partitions(items, Some(replicas), true).await.into_single()
    }

    /// Validates [`Admin::alter_configs`].
    pub async fn alter_configs(
        &self,
        changes: impl IntoIterator<Item = ConfigChange>,
    ) -> Results<ConfigResource, ()> {
        self.0.change_configs(Vec::from_iter(changes), true).await
    }

    /// Validates [`Admin::alter_quotas`].
    pub async fn alter_quotas(
        &self,
        changes: impl IntoIterator<Item = QuotaChange>,
    ) -> Results<QuotaEntity, ()> {
        self.0.change_quotas(Vec::from_iter(changes), true).await
    }

    /// Validates [`Admin::update_features`]. It needs Kafka 3.3.
    pub async fn update_features(
        &self,
        updates: impl IntoIterator<Item = FeatureUpdate>,
    ) -> Results<String, ()> {
        self.0.change_features(Vec::from_iter(updates), true).await
    }
}
