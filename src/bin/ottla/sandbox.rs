//! `ottla sandbox`.

use std::time::Duration;

use clap::{Args, value_parser};
use ottla::testing::TestCluster;
use ottla::{Client, ErrorKind, NewTopic};
use serde_json::json;

use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::output::note;

const EXAMPLES: &str = "\
Examples:
  ottla sandbox                     then, elsewhere: echo hello | ottla produce logs
  ottla sandbox --port 19092 --brokers 1 --partitions 6
  ottla sandbox --port 0 --json     free ports, for a test to read";

/// Of the length and the alphabet of Kafka's own ids.
const CLUSTER_ID: &str = "ottla-sandbox-00000000";
/// Quick to rebalance, yet patient with a member that is starting its JVM or sits in a debugger.
const GROUP_HEARTBEAT: Duration = Duration::from_millis(500);
const GROUP_SESSION: Duration = Duration::from_secs(45);

/// Run a throwaway cluster on loopback, for any Kafka client, until interrupted
///
/// A topic appears when it is first used. Everything is kept in memory, and is gone at the end.
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Sandbox {
    /// The first broker's port; the others take the next ones. 0 chooses free ports
    #[arg(long, default_value_t = 9092)]
    port: u16,

    /// How many brokers to run
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u8).range(1..=100))]
    brokers: u8,

    /// How many partitions a topic gets, unless it is created with a number of its own
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=10_000))]
    partitions: u32,

    /// The memory for records, in MiB. Beyond it, the largest partition loses its oldest records
    #[arg(long, value_name = "MIB", default_value_t = 256, value_parser = value_parser!(u32).range(4..))]
    memory: u32,
}

impl Sandbox {
    pub(crate) async fn run(self, context: &mut Context) -> Result {
        let stop = context.stop_on_signal();
        let cluster = TestCluster::builder()
            .cluster_id(CLUSTER_ID)
            .port(self.port)
            .brokers(self.brokers.into())
            .auto_create_topics(true)
            .default_partitions(self.partitions)
            .max_log_bytes((self.memory as usize).saturating_mul(1 << 20))
            .consumer_group_timing(GROUP_HEARTBEAT, GROUP_SESSION)
            .await?;
        let (bootstrap, out) = (cluster.bootstrap(), &mut context.out);
        let printed =
            if out.is_json() { out.json(&json!({"bootstrap": bootstrap})) } else { out.line(&bootstrap) };
        match printed.and_then(|()| out.flush()) {
            Ok(()) | Err(Failure::ClosedPipe) => {}
            failed => return failed,
        }
        note(format_args!(
            "The sandbox is ready. Topics appear when first used, and beyond {} MiB the oldest records go. \
             Ctrl-C ends it.",
            self.memory
        ));
        stop.requested().await;
        Ok(())
    }
}

/// Creates the topics if the cluster is a sandbox. Other clients ask every broker for that as they look
/// a topic up. We never do, so that on a real cluster a typing error fails.
pub(crate) async fn create_on_first_use(client: &Client, topics: &[String]) -> Result {
    if client.cluster_id().as_deref() != Some(CLUSTER_ID) {
        return Ok(());
    }
    for topic in topics {
        match client.admin().create_topic(NewTopic::new(topic)).await {
            Ok(()) => note(format_args!("Created topic {topic} in the sandbox.")),
            Err(error) if error.kind() == ErrorKind::TopicExists => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
