//! Faults of the brokers, caused through `scripts/kafka`.

use std::env;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::process::Command;
use tokio::time::{Instant, sleep};

use super::{BoxResult, PARTITIONS};
use crate::history::{Event, Journal};
use crate::rng::SeededRng;
use crate::workload::inspector::Inspector;

const BROKERS: [&str; 3] = ["1", "2", "3"];
const WITH_CONTROLLER: [&str; 4] = ["controller", "1", "2", "3"];
const MAX_PARTITIONS: u32 = 8;
/// After this long a new controller has fenced the dead brokers, whose session timeout is 6 s.
const FENCING_TIME: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Debug)]
enum BrokerFault {
    Kill,
    Freeze,
    RollingRestart,
    ClusterRestart,
}

async fn script(arguments: &[&str]) -> BoxResult<String> {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/kafka");
    let output = Command::new(path).args(arguments).output().await?;
    if !output.status.success() {
        return Err(
            format!("scripts/kafka {arguments:?}: {}", String::from_utf8_lossy(&output.stderr)).into()
        );
    }
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

async fn run_on_all(verb: &str, nodes: &[&str]) -> BoxResult {
    try_join_all(nodes.iter().map(async |node| script(&[verb, node]).await)).await.map(drop)
}

pub(super) async fn bootstrap() -> BoxResult<String> {
    let scripted = script(&["bootstrap"]).await?;
    if env::var("KAFKA_BOOTSTRAP").is_ok_and(|given| given == scripted) {
        return Ok(scripted);
    }
    Err("chaos needs a cluster of its own: export KAFKA_BOOTSTRAP=$(scripts/kafka up)".into())
}

pub(super) async fn restore() -> BoxResult {
    run_on_all("resume", &BROKERS).await?;
    run_on_all("start", &WITH_CONTROLLER).await
}

/// Causes every kind of fault once, and then random ones until `end`. The topic gains partitions meanwhile.
pub(super) async fn cause_faults(
    inspector: &Inspector,
    journal: &Journal,
    rng: &SeededRng,
    end: Instant,
) -> BoxResult {
    use BrokerFault::*;
    let seconds = |least: u64, most: u64| sleep(Duration::from_secs(least + rng.below(most - least + 1)));
    let first = [Freeze, Kill, RollingRestart, ClusterRestart];
    let later =
        std::iter::from_fn(|| (Instant::now() < end).then(|| rng.pick(rng.pick(&[&first[..], &first[..2]]))));
    for (fault, partitions) in first.into_iter().chain(later).zip(PARTITIONS + 1..) {
        seconds(5, 15).await;
        if partitions <= MAX_PARTITIONS {
            inspector.client.admin().grow_topic(&inspector.topic, partitions).await?;
        }
        let broker = rng.pick(&BROKERS);
        let description = if matches!(fault, Kill | Freeze) {
            format!("{fault:?} broker {broker}")
        } else {
            format!("{fault:?}")
        };
        println!("{description}");
        journal.note(Event::Fault(description));
        match fault {
            Kill => {
                script(&["kill", broker]).await?;
                seconds(0, 8).await;
            }
            // The pause ranges from less than a session timeout to more than a request timeout.
            Freeze => {
                script(&["pause", broker]).await?;
                seconds(3, 15).await;
            }
            RollingRestart => {
                for broker in BROKERS {
                    script(&["stop", broker]).await?;
                    script(&["start", broker]).await?;
                }
            }
            ClusterRestart => {
                run_on_all("kill", &WITH_CONTROLLER).await?;
                // A broker that starts before it is fenced can wreck its groups: see docs/groups.md.
                script(&["start", "controller"]).await?;
                sleep(FENCING_TIME).await;
            }
        }
        restore().await?;
    }
    Ok(())
}
