//! What is done to the brokers, through `scripts/kafka`.

use std::env;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::process::Command;
use tokio::time::{Instant, sleep};

use super::{Outcome, PARTITIONS};
use crate::chance::Chance;
use crate::history::{Fact, Journal};
use crate::workload::survey::Survey;

const BROKERS: [&str; 3] = ["1", "2", "3"];
const WITH_CONTROLLER: [&str; 4] = ["controller", "1", "2", "3"];
const MOST_PARTITIONS: u32 = 8;
/// A new controller has fenced the dead brokers after this long. Their session is 6 s.
const FENCING: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Debug)]
enum Blow {
    Kill,
    Freeze,
    RollingRestart,
    ClusterRestart,
}

async fn script(arguments: &[&str]) -> Outcome<String> {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/kafka");
    let output = Command::new(path).args(arguments).output().await?;
    if !output.status.success() {
        return Err(
            format!("scripts/kafka {arguments:?}: {}", String::from_utf8_lossy(&output.stderr)).into()
        );
    }
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

async fn to_all(verb: &str, nodes: &[&str]) -> Outcome {
    try_join_all(nodes.iter().map(async |node| script(&[verb, node]).await)).await.map(drop)
}

pub(super) async fn bootstrap() -> Outcome<String> {
    let scripted = script(&["bootstrap"]).await?;
    if env::var("KAFKA_BOOTSTRAP").is_ok_and(|given| given == scripted) {
        return Ok(scripted);
    }
    Err("chaos needs a cluster of its own: export KAFKA_BOOTSTRAP=$(scripts/kafka up)".into())
}

pub(super) async fn heal() -> Outcome {
    to_all("resume", &BROKERS).await?;
    to_all("start", &WITH_CONTROLLER).await
}

/// Deals every kind of blow once, and goes on until `end`. The topic grows on the way.
pub(super) async fn harass(survey: &Survey, journal: &Journal, chance: &Chance, end: Instant) -> Outcome {
    use Blow::*;
    let seconds = |least: u64, most: u64| sleep(Duration::from_secs(least + chance.below(most - least + 1)));
    let first = [Freeze, Kill, RollingRestart, ClusterRestart];
    let later = std::iter::from_fn(|| {
        (Instant::now() < end).then(|| chance.pick(chance.pick(&[&first[..], &first[..2]])))
    });
    for (blow, partitions) in first.into_iter().chain(later).zip(PARTITIONS + 1..) {
        seconds(5, 15).await;
        if partitions <= MOST_PARTITIONS {
            survey.client.admin().grow_topic(&survey.topic, partitions).await?;
        }
        let broker = chance.pick(&BROKERS);
        let fault = if matches!(blow, Kill | Freeze) {
            format!("{blow:?} broker {broker}")
        } else {
            format!("{blow:?}")
        };
        println!("{fault}");
        journal.note(Fact::Fault(fault));
        match blow {
            Kill => {
                script(&["kill", broker]).await?;
                seconds(0, 8).await;
            }
            // From less than a session to more than a request's timeout.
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
                to_all("kill", &WITH_CONTROLLER).await?;
                // A broker that starts before it is fenced can wreck its groups: see docs/groups.md.
                script(&["start", "controller"]).await?;
                sleep(FENCING).await;
            }
        }
        heal().await?;
    }
    Ok(())
}
