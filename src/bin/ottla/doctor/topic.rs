//! The checks of a topic: its ACLs, its replicas, and the transactions that hold up its readers.

use std::collections::BTreeSet;

use jiff::Timestamp;
use ottla::ErrorKind;
use ottla::admin::{AclOperation, ConfigResource, OffsetSpec, PartitionDescription, TopicDescription};

use super::Patient;
use super::report::{Finding, Report};
use crate::admin::text::{count, ids, kebab_case, shell_word};
use crate::admin::{TopicList, owners_of};
use crate::failure::Result;
use crate::output::roughly;

/// Kafka's default for a transaction's timeout. One that is open for longer is worth a look.
const LONG_TRANSACTION_MILLIS: i64 = 60_000;
const SEE_THE_BROKERS: &str = "look at the logs of the partition's brokers";

impl Patient {
    pub(super) async fn check_topic(
        &self,
        name: &str,
        needs: &BTreeSet<AclOperation>,
        report: &mut Report<'_>,
    ) -> Result {
        let admin = self.client.admin();
        let allowed = match admin.authorized_topic_operations(name).await {
            Ok(allowed) => allowed,
            Err(error) if error.kind() == ErrorKind::UnknownTopic => {
                let cause = TopicList::fetch(&admin).await?.find(name).err().unwrap_or_else(|| error.into());
                return Err(report.fail(Finding::new(
                    "topic",
                    cause,
                    format_args!("correct the name, or run `ottla topics create {name}`"),
                )));
            }
            Err(error) => return Err(report.fail(Finding::of("topic", &error, "check the topic's name"))),
        };
        match allowed {
            Some(allowed) => self.check_acls(name, &allowed, needs, report)?,
            None => report
                .skip("acl", format_args!("the broker does not tell what this client may do on {name}"))?,
        }
        let topic = admin
            .describe_topic(name)
            .await
            .map_err(|error| report.fail(Finding::of("topic", &error, SEE_THE_BROKERS)))?;
        self.check_replicas(&topic, report).await?;
        self.check_transactions(&topic, report).await
    }

    fn check_acls(
        &self,
        name: &str,
        allowed: &[AclOperation],
        needs: &BTreeSet<AclOperation>,
        report: &mut Report<'_>,
    ) -> Result {
        let lacks = |operation: &AclOperation| !allowed.contains(operation);
        let finding = |operation: AclOperation| {
            let cause = format!("this client may not {} topic {name:?}", kebab_case(operation));
            Finding::new("acl", cause, self.grant(operation, "--topic", name))
        };
        if let Some(missing) = needs.iter().copied().find(lacks) {
            return Err(report.fail(finding(missing)));
        }
        match Vec::from_iter([AclOperation::Read, AclOperation::Write].into_iter().filter(lacks))[..] {
            [read, _] => {
                let Finding { fix, .. } = finding(read);
                let cause = format!("this client may neither read nor write topic {name:?}");
                Err(report.fail(Finding::new(
                    "acl",
                    cause,
                    format_args!("{fix}; a producer needs --operation write"),
                )))
            }
            [missing] if needs.is_empty() => report.warn(finding(missing)),
            _ => {
                let names = Vec::from_iter(allowed.iter().map(kebab_case)).join(", ");
                report.pass("acl", format_args!("on topic {name}, this client may {names}"))
            }
        }
    }

    async fn check_replicas(&self, topic: &TopicDescription, report: &mut Report<'_>) -> Result {
        let (admin, name) = (self.client.admin(), &topic.name);
        // The first partition that is affected, and how many more are.
        let affected = |is_affected: &dyn Fn(&PartitionDescription) -> bool| {
            let mut all = topic.partitions.iter().filter(|known| is_affected(known));
            let (first, more) = (all.next()?, all.count());
            let more = if more > 0 { format!(" (and {more} more)") } else { String::new() };
            Some((first, format!("{name}-{}{more}", first.partition)))
        };
        let behind = |known: &PartitionDescription| {
            ids(&Vec::from_iter(
                known.replicas.iter().copied().filter(|id| !known.in_sync_replicas.contains(id)),
            ))
        };
        if let Some((first, label)) = affected(&|known| known.leader.is_none()) {
            let fix = format!(
                "start one of the brokers {}; if the one that was last in sync is lost, `ottla elect-leaders {name} \
                 --unclean` gives up its records",
                ids(&first.replicas)
            );
            return Err(report.fail(Finding::new("replicas", format_args!("{label} has no leader"), fix)));
        }
        let config = admin.describe_config(ConfigResource::topic(name)).await.ok();
        let minimum = config
            .and_then(|config| config.get("min.insync.replicas")?.value.as_ref()?.parse::<usize>().ok());
        // Since Kafka 4.0, a minimum above the number of replicas counts as that number.
        let has_too_few = |known: &PartitionDescription| {
            known.in_sync_replicas.len() < minimum.unwrap_or(0).min(known.replicas.len())
        };
        if let Some((first, label)) = affected(&has_too_few) {
            let cause = format!(
                "{label} has {} in sync, and min.insync.replicas is {}, so it refuses writes with acks=all",
                count(first.in_sync_replicas.len(), "replica"),
                minimum.unwrap_or(0)
            );
            return Err(report.fail(Finding::new(
                "replicas",
                cause,
                format_args!("start broker {}, or find out why it is behind", behind(first)),
            )));
        }
        if let Err(error) = admin.list_offsets(topic.topic_partitions(), OffsetSpec::Latest).await.all() {
            return Err(report.fail(Finding::of("replicas", &error, SEE_THE_BROKERS)));
        }
        match affected(&|known| known.in_sync_replicas.len() < known.replicas.len()) {
            Some((first, label)) => {
                let fix = format!("start broker {}, or find out why it is behind", behind(first));
                report.warn(Finding::new("replicas", format_args!("{label} is under-replicated"), fix))
            }
            None => report.pass(
                "replicas",
                format_args!(
                    "{name} has {}, each with a leader and all replicas in sync",
                    count(topic.partitions.len(), "partition")
                ),
            ),
        }
    }

    async fn check_transactions(&self, topic: &TopicDescription, report: &mut Report<'_>) -> Result {
        let (admin, name) = (self.client.admin(), &topic.name);
        let looked_up = async {
            let producers = admin.describe_producers(topic.topic_partitions()).await.all()?;
            let owners = owners_of(&admin, &producers).await?;
            Result::<_>::Ok((producers, owners))
        };
        let (producers, owners) = match looked_up.await {
            Ok(both) => both,
            Err(failure) => return report.skip("transactions", failure),
        };
        let now = Timestamp::now().as_millisecond();
        for ((partition, producer_id), owner) in &owners {
            let Some(state) = producers[partition].iter().find(|state| state.producer_id == *producer_id)
            else {
                continue;
            };
            let began = owner.as_ref().map_or(state.last_timestamp, |owner| owner.start_timestamp);
            let age = now.saturating_sub(began.unwrap_or(now));
            // A coordinator hides the ids that this client may not describe, so a young transaction can seem to hang.
            if age < LONG_TRANSACTION_MILLIS {
                continue;
            }
            let (offset, age) =
                (state.transaction_start_offset.unwrap_or_default(), roughly(age as f64 / 1000.0));
            let effect = format!(
                "has been open for {age}, and readers of committed records wait at offset {offset} of {partition}"
            );
            return match owner {
                Some(owner) => report.warn(Finding::new(
                    "transactions",
                    format_args!("the transaction of {:?} {effect}", owner.id),
                    format_args!(
                        "wait for its timeout, or run `ottla transactions terminate {}`",
                        shell_word(&owner.id)
                    ),
                )),
                None => Err(report.fail(Finding::new(
                    "transactions",
                    format_args!("a transaction that no coordinator shows to this client {effect}"),
                    format_args!(
                        "have an admin run `ottla transactions abort {name}:{} --start-offset {offset}`",
                        partition.partition()
                    ),
                ))),
            };
        }
        report.pass("transactions", format_args!("none has held up the readers of {name} for a minute"))
    }
}
