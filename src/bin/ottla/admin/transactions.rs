//! `ottla transactions`.

use std::collections::BTreeMap;
use std::time::Duration;

use clap::{Args, Subcommand};
use ottla::admin::{ProducerState, TransactionDescription, TransactionFilter, TransactionState};
use ottla::{Admin, TopicPartition};
use serde_json::{Value, json};

use super::plan::Plan;
use super::scope::{PARTITION, Scope, TOPIC, about};
use super::text::count;
use super::{Failures, TopicList};
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::output::Column::{self, Span, Text, Time};
use crate::output::Output;
use crate::time::parse_duration;

const EXAMPLES: &str = "\
Examples:
  ottla transactions list --open --older-than 15m
  ottla transactions producers orders --open             what holds up its readers
  ottla transactions terminate billing-1 --execute
  ottla transactions abort orders:3 --start-offset 1200 --execute";

const ID: Column = Text("TRANSACTIONAL-ID", "transactional_id");
const COLUMNS: [Column; 8] = [
    ID,
    Text("STATE", "state"),
    Text("PRODUCER", "producer_id"),
    Text("EPOCH", "producer_epoch"),
    Text("COORDINATOR", "coordinator"),
    Time("STARTED", "start_timestamp"),
    Span("TIMEOUT", "timeout_ms"),
    Text("PARTITIONS", "partitions"),
];
const PRODUCER_COLUMNS: [Column; 8] = [
    TOPIC,
    PARTITION,
    Text("PRODUCER", "producer_id"),
    Text("EPOCH", "producer_epoch"),
    Time("LAST-WRITE", "last_timestamp"),
    Text("OPEN-FROM", "transaction_start_offset"),
    ID,
    Text("HANGING", "hanging"),
];

/// List transactions, find those that hold up readers, and abort them
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Transactions {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, Subcommand)]
enum Action {
    List(List),
    /// Show these transactional ids
    #[command(after_help = EXAMPLES)]
    Describe {
        /// The transactional ids
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// List the producers that partitions remember, with their open transactions
    ///
    /// A transaction is hanging if no coordinator that you may ask knows of it, so that nothing will end it.
    #[command(after_help = EXAMPLES)]
    Producers {
        /// The topics, or with TOPIC:0,2 some of their partitions [default: all]
        #[arg(value_name = "TOPIC")]
        topics: Vec<Scope>,
        /// Only those with an open transaction
        #[arg(long)]
        open: bool,
    },
    /// Fence the producers of transactional ids, and abort their open transactions. It shows the plan, and acts
    /// only with --execute
    #[command(after_help = EXAMPLES, visible_alias = "fence")]
    Terminate {
        /// The transactional ids
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
        #[command(flatten)]
        plan: Plan,
    },
    /// Abort a hanging transaction in one partition. It shows the plan, and acts only with --execute
    #[command(after_help = EXAMPLES)]
    Abort {
        /// The partition
        #[arg(value_name = "TOPIC:PARTITION")]
        partition: Scope,
        /// The transaction's first offset, which `transactions producers` shows as OPEN-FROM
        #[arg(long, value_name = "N")]
        start_offset: i64,
        #[command(flatten)]
        plan: Plan,
    },
}

/// List the transactional ids
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
struct List {
    /// Only those with a transaction that has not ended
    #[arg(long)]
    open: bool,

    /// Only those whose latest transaction began more than this long ago, such as 15m (Kafka 3.8)
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    older_than: Option<Duration>,

    /// Only the one with this producer id; repeat it for more
    #[arg(long, value_name = "N")]
    producer_id: Vec<i64>,

    /// Only those whose whole id matches (Kafka 4.1)
    #[arg(long, value_name = "REGEX")]
    pattern: Option<String>,
}

impl Transactions {
    pub(crate) async fn run(self, context: &mut Context) -> Result {
        let (admin, out, mut failures) =
            (&context.connect().await?.admin(), &mut context.out, Failures::default());
        let printed = match self.action {
            Action::List(list) => {
                let ids = admin.list_transactions(list.filter()).await?.into_iter().map(|listing| listing.id);
                let found = failures.successes(admin.describe_transactions(ids).await);
                out.list_or(
                    &COLUMNS,
                    &Vec::from_iter(found.values().map(to_json)),
                    "No transactional id matches.",
                )
            }
            Action::Describe { ids } => {
                let found = failures.successes(admin.describe_transactions(ids).await);
                out.list(&COLUMNS, &Vec::from_iter(found.values().map(to_json)))
            }
            Action::Producers { topics, open } => {
                let all_topics = TopicList::fetch(admin).await?;
                let mut partitions = all_topics.partitions(&topics)?;
                if topics.is_empty() {
                    partitions.extend(all_topics.0.iter().flat_map(|topic| topic.topic_partitions()));
                }
                let mut producers = failures.successes(admin.describe_producers(partitions).await);
                for states in producers.values_mut() {
                    states.retain(|state| !open || state.transaction_start_offset.is_some());
                }
                let if_none =
                    if open { "No transaction is open there." } else { "No producer is remembered there." };
                return failures.finish_listing(
                    out,
                    &PRODUCER_COLUMNS,
                    &producer_rows(admin, &producers).await?,
                    if_none,
                );
            }
            Action::Terminate { ids, plan } => {
                // Fencing would create an id that does not exist, so only those that are described are fenced.
                let mut found = failures.successes(admin.describe_transactions(ids).await);
                if plan.execute {
                    let fenced = failures.successes(admin.fence_producers(found.keys()).await);
                    found.retain(|id, _| fenced.contains_key(id));
                }
                let done = format!("Fenced {}, and aborted what was open.", count(found.len(), "producer"));
                plan.report(out, &COLUMNS, found.values().map(to_json).collect(), done)
            }
            Action::Abort { partition, start_offset, plan } => {
                abort_hanging(admin, partition, start_offset, plan, out).await
            }
        };
        failures.record(printed);
        failures.finish()
    }
}

impl List {
    fn filter(self) -> TransactionFilter {
        use TransactionState::*;
        let states =
            [Ongoing, PrepareCommit, PrepareAbort, PrepareEpochFence].into_iter().filter(|_| self.open);
        let filter = states.fold(TransactionFilter::all(), TransactionFilter::state);
        let filter = self.producer_id.into_iter().fold(filter, TransactionFilter::producer_id);
        let filter = self.older_than.into_iter().fold(filter, TransactionFilter::older_than);
        self.pattern.into_iter().fold(filter, TransactionFilter::id_pattern)
    }
}

async fn abort_hanging(
    admin: &Admin,
    scope: Scope,
    start_offset: i64,
    plan: Plan,
    out: &mut Output,
) -> Result {
    let [number] = scope.partitions[..] else {
        return Err(Failure::usage("name one partition, such as orders:3"));
    };
    let partition = TopicPartition::new(&scope.topic, number);
    let mut producers = admin.describe_producers([&partition]).await.all()?;
    for states in producers.values_mut() {
        states.retain(|state| state.transaction_start_offset == Some(start_offset));
    }
    let steps = producer_rows(admin, &producers).await?;
    match steps.first().map(|step| step["transactional_id"].as_str()) {
        None => Err(Failure::new(format_args!(
            "no open transaction starts at offset {start_offset} of {partition}; `ottla transactions producers \
             --open` shows those that do"
        ))),
        Some(Some(id)) => Err(Failure::new(format_args!(
            "that transaction is not hanging, but belongs to {id:?}; let it end, or use `ottla transactions terminate`"
        ))),
        Some(None) => {
            if plan.execute {
                admin.abort_transaction(&partition, start_offset).await?;
            }
            plan.report(
                out,
                &PRODUCER_COLUMNS,
                steps,
                format_args!("Aborted the transaction in {partition}."),
            )
        }
    }
}

type Producers = BTreeMap<TopicPartition, Vec<ProducerState>>;

/// For each open transaction, by its partition and its producer id, what its coordinator says of it. A hanging
/// transaction has `None`, and one that has ended meanwhile has no entry.
pub(crate) async fn owners_of(
    admin: &Admin,
    producers: &Producers,
) -> Result<BTreeMap<(TopicPartition, i64), Option<TransactionDescription>>> {
    let all =
        producers.iter().flat_map(|(partition, states)| states.iter().map(move |state| (partition, state)));
    let open = Vec::from_iter(all.filter(|(_, state)| state.transaction_start_offset.is_some()));
    if open.is_empty() {
        return Ok(BTreeMap::new());
    }
    let filter = open
        .iter()
        .map(|(_, state)| state.producer_id)
        .fold(TransactionFilter::all(), TransactionFilter::producer_id);
    let ids = admin.list_transactions(filter).await?.into_iter().map(|listing| listing.id);
    let known = admin.describe_transactions(ids).await.all()?;
    // The coordinator may lack a transaction only because it has just ended it, so the leaders are asked again.
    let later = admin.describe_producers(open.iter().map(|(partition, _)| *partition)).await.all()?;
    let owners = open.into_iter().filter_map(|(partition, state)| {
        let owner = known
            .values()
            .find(|it| it.producer_id == state.producer_id && it.partitions.contains(partition));
        let is_still_open =
            later[partition].iter().any(|it| it.transaction_start_offset == state.transaction_start_offset);
        (owner.is_some() || is_still_open).then(|| ((partition.clone(), state.producer_id), owner.cloned()))
    });
    Ok(owners.collect())
}

async fn producer_rows(admin: &Admin, producers: &Producers) -> Result<Vec<Value>> {
    let (owners, mut rows) = (owners_of(admin, producers).await?, Vec::new());
    for (partition, states) in producers {
        for state in states {
            let owner = owners.get(&(partition.clone(), state.producer_id));
            let fields = json!({
                "producer_id": state.producer_id,
                "producer_epoch": state.producer_epoch,
                "last_sequence": state.last_sequence,
                "last_timestamp": state.last_timestamp,
                "transaction_start_offset": state.transaction_start_offset,
                "transactional_id": owner.and_then(Option::as_ref).map(|owner| &owner.id),
                "hanging": matches!(owner, Some(None)),
            });
            rows.push(about(partition, fields));
        }
    }
    Ok(rows)
}

fn to_json(transaction: &TransactionDescription) -> Value {
    json!({
        "transactional_id": transaction.id,
        "state": transaction.state.to_string(),
        "producer_id": transaction.producer_id,
        "producer_epoch": transaction.producer_epoch,
        "coordinator": transaction.coordinator,
        "start_timestamp": transaction.start_timestamp,
        "timeout_ms": transaction.timeout.as_millis() as u64,
        "partitions": Vec::from_iter(transaction.partitions.iter().map(|it| format!("{}:{}", it.topic(), it.partition()))),
    })
}
