//! Describing and altering the configs of topics and brokers.

use std::collections::BTreeMap;

use futures_util::future::join_all;

use super::config_types::shows;
use super::routes::verdict;
use super::work::{Work, keys_of};
use super::{Admin, Config, ConfigChange, ConfigEntry, ConfigResource, Results};
use crate::client::{Broker, Pool};
use crate::wire::Request;
use crate::wire::messages::*;
use crate::{Error, Result};

type Edits = BTreeMap<ConfigResource, Vec<AlterableConfig>>;

impl Admin {
    /// All configs of a topic or a broker, defaults included.
    ///
    /// Cancelling it changes nothing.
    pub async fn describe_config(&self, resource: ConfigResource) -> Result<Config> {
        self.describe_configs([resource]).await.only()
    }

    /// [`describe_config`](Self::describe_config) for many.
    ///
    /// Cancelling it changes nothing.
    pub async fn describe_configs(
        &self,
        resources: impl IntoIterator<Item = ConfigResource>,
    ) -> Results<ConfigResource, Config> {
        let work =
            Work::new(self, resources.into_iter().map(|resource| (resource.clone(), resource.check())));
        let request = |items: Vec<(ConfigResource, ())>| describe_request(&keys_of(&items));
        let configs = self.ask_owners(work, &self.cluster.pool, request, configs_in).await;
        configs.context(|resource| format!("cannot read the configs of {resource}"))
    }

    /// Changes the configs that `change` names, and no others.
    ///
    /// If cancelled, the change may be made all the same.
    pub async fn alter_config(&self, change: ConfigChange) -> Result<()> {
        self.alter_configs([change]).await.only()
    }

    /// [`alter_config`](Self::alter_config) for many.
    ///
    /// If it is cancelled, it may still take effect for any of them.
    pub async fn alter_configs(
        &self,
        changes: impl IntoIterator<Item = ConfigChange>,
    ) -> Results<ConfigResource, ()> {
        let work = Work::new(self, changes.into_iter().map(ConfigChange::into_item));
        let mut edits = Edits::from_iter(work.open());
        let request = |items: Vec<(ConfigResource, Vec<AlterableConfig>)>| {
            let resources = items.into_iter().map(|(resource, configs)| {
                let (resource_type, resource_name) = resource.on_wire();
                AlterableConfigs { resource_type, resource_name, configs }
            });
            IncrementalAlterConfigsRequest { resources: resources.collect(), validate_only: false }
        };
        let answers = |response: IncrementalAlterConfigsResponse| {
            let answers = response.responses.into_iter().filter_map(|answer| {
                let resource = ConfigResource::from_wire(answer.resource_type, answer.resource_name)?;
                Some((resource, verdict(answer.error_code, &answer.error_message)))
            });
            answers.collect()
        };
        let altered = self.ask_owners(work, &self.cluster.change_pool, request, answers).await;
        // A logger changes before the broker answers.
        edits.retain(|resource, _| {
            altered.get(resource).is_some_and(Result::is_ok)
                && !matches!(resource, ConfigResource::BrokerLogger(_))
        });
        self.settle_configs(&edits).await;
        altered.context(|resource| format!("cannot change the configs of {resource}"))
    }

    /// A broker's configs and loggers are known to that broker alone. Any broker takes the rest.
    async fn ask_owners<I: Clone + PartialEq, V, R: Request>(
        &self,
        work: Work<'_, ConfigResource, I, V>,
        pool: &Pool,
        request_for: impl Fn(Vec<(ConfigResource, I)>) -> R,
        answers_in: impl Fn(R::Response) -> Vec<(ConfigResource, Result<V>)>,
    ) -> Results<ConfigResource, V> {
        let ask = |(broker, items): (Broker, Vec<(ConfigResource, I)>)| {
            let (work, answers_in) = (&work, &answers_in);
            let (keys, request) = (keys_of(&items), request_for(items));
            async move {
                match self.ask(pool, &broker, &request).await.map(answers_in) {
                    Ok(answers) => answers.into_iter().for_each(|(resource, answer)| {
                        work.record(&resource, answer.map_err(|error| work.unless_new(error)));
                    }),
                    Err(error) => work.fail(&keys, &error),
                }
            }
        };
        let attempt = || async {
            let controller = self.cluster.controller().await;
            let mut by_broker = BTreeMap::<_, Vec<_>>::new();
            for (resource, input) in work.open() {
                let owner = match resource.broker() {
                    Some(id) => self.cluster.broker(id).ok_or_else(|| {
                        // The list of brokers is fresh only if the look-up worked.
                        controller.clone().err().unwrap_or_else(|| self.no_such_broker(id))
                    }),
                    None => controller.clone(),
                };
                match owner {
                    Ok(broker) => by_broker.entry(broker).or_default().push((resource, input)),
                    Err(error) => work.record(&resource, Err(error)),
                }
            }
            join_all(by_broker.into_iter().map(&ask)).await;
            Ok(())
        };
        work.run(attempt).await
    }

    fn no_such_broker(&self, id: i32) -> Error {
        let running: Vec<_> = self.cluster.brokers().iter().map(|broker| broker.id).collect();
        Error::invalid(format!("no broker with the id {id} is running; choose from {running:?}"))
    }

    async fn settle_configs(&self, edits: &Edits) {
        let all_shown = |response| {
            configs_in(response).into_iter().all(|(resource, config)| {
                let (Ok(config), Some(edits)) = (config, edits.get(&resource)) else { return true };
                edits.iter().all(|edit| shows(&config, &resource, edit))
            })
        };
        let wait_for = |broker: Broker| {
            let resources =
                edits.keys().filter(|resource| resource.broker().is_none_or(|id| id == broker.id));
            let request = describe_request(&Vec::from_iter(resources.cloned()));
            async move {
                if !request.resources.is_empty() {
                    self.settle(vec![broker], &request, all_shown).await;
                }
            }
        };
        join_all(self.cluster.brokers().into_iter().map(wait_for)).await;
    }
}

fn describe_request(resources: &[ConfigResource]) -> DescribeConfigsRequest {
    let resources = resources.iter().map(|resource| {
        let (resource_type, resource_name) = resource.on_wire();
        WantedConfigs { resource_type, resource_name, configuration_keys: None }
    });
    DescribeConfigsRequest { resources: resources.collect(), ..Default::default() }
}

fn configs_in(response: DescribeConfigsResponse) -> Vec<(ConfigResource, Result<Config>)> {
    let configs = response.results.into_iter().filter_map(|answer| {
        let config = answer.configs.into_iter().map(ConfigEntry::of).collect();
        let config = verdict(answer.error_code, &answer.error_message).map(|()| config);
        Some((ConfigResource::from_wire(answer.resource_type, answer.resource_name)?, config))
    });
    configs.collect()
}
