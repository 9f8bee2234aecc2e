//! The worker processes, and what is done to them.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::sleep;

use super::Outcome;
use super::worker::{Folder, Posting, Worker};
use crate::chance::Chance;
use crate::history::{Fact, Journal, Promise, Writes};
use crate::workload::{Member, Orders, Role, Sender, Shape, Style};

/// That of KIP-848 groups in `scripts/kafka`.
const SESSION: Duration = Duration::from_secs(6);

struct Seat {
    role: Role,
    /// It is only ever frozen, so that its memory can be watched for the whole run.
    is_elder: bool,
    worker: Option<Worker>,
}

pub(super) struct Cast {
    folder: Folder,
    bootstrap: String,
    topic: String,
    chance: Chance,
    journal: Journal,
    seats: Vec<Seat>,
    processes: u16,
    /// Each elder's samples, in KiB.
    pub(super) memory: BTreeMap<String, Vec<u64>>,
}

impl Cast {
    pub(super) fn new(folder: Folder, bootstrap: &str, topic: &str, chance: Chance) -> Outcome<Self> {
        let pair =
            |role: Role| [true, false].map(|is_elder| Seat { role: role.clone(), is_elder, worker: None });
        let seats = roles(topic, &chance).into_iter().flat_map(pair).collect();
        let (journal, bootstrap, topic) = (folder.journal()?, bootstrap.to_owned(), topic.to_owned());
        Ok(Self { folder, bootstrap, topic, chance, journal, seats, processes: 0, memory: BTreeMap::new() })
    }

    pub(super) fn groups(&self) -> Vec<Member> {
        let member_of = |seat: &Seat| match &seat.role {
            Role::Member(member) if seat.is_elder => Some(member.clone()),
            _ => None,
        };
        self.seats.iter().filter_map(member_of).collect()
    }

    /// Fills every empty seat.
    pub(super) fn start(&mut self) -> Outcome {
        for (number, seat) in (0..).zip(&mut self.seats).filter(|(_, seat)| seat.worker.is_none()) {
            self.processes += 1;
            let orders = Orders {
                role: seat.role.clone(),
                topic: self.topic.clone(),
                process: self.processes,
                seat: number,
                seed: self.chance.seed(),
                request_timeout: Duration::from_secs(8),
                metadata_max_age: Duration::from_secs(5),
                cancel_odds: 20,
                may_lose_topic: false,
            };
            let (folder, bootstrap) = (self.folder.clone(), self.bootstrap.clone());
            seat.worker = Some(Worker::start(&Posting { folder, bootstrap, orders })?);
        }
        Ok(())
    }

    pub(super) async fn strike(&mut self) -> Outcome {
        self.sample_memory().await?;
        let number = self.chance.below(self.seats.len() as u64) as usize;
        let Seat { is_elder, worker: place, .. } = &mut self.seats[number];
        let worker = place.as_mut().ok_or("a seat is empty")?;
        let process = worker.process;
        let note = |blow: &str| self.journal.note(Fact::Fault(format!("{blow} process {process}")));
        match self.chance.below(if *is_elder { 1 } else { 6 }) {
            0 => {
                note("freeze");
                self.journal.note(Fact::Frozen { process });
                worker.freeze()?;
                sleep(SESSION * self.chance.pick(&[1, 3, 4]) / 2).await;
                return worker.thaw();
            }
            1 => {
                note("stop");
                worker.stop().await?;
            }
            _ => {
                note("kill");
                worker.kill().await?;
                self.journal.note(Fact::Killed { process });
            }
        }
        *place = None;
        self.start()
    }

    async fn sample_memory(&mut self) -> Outcome {
        for Seat { role, worker, .. } in self.seats.iter().filter(|seat| seat.is_elder) {
            let name = match role {
                Role::Sender(sender) => format!("{:?}", sender.writes),
                Role::Member(member) => {
                    format!("{:?}, {:?}, {:?}", member.promise, member.shape, member.style)
                }
            };
            let resident = worker.as_ref().ok_or("an elder is gone")?.resident_kib().await?;
            self.memory.entry(name).or_default().push(resident);
        }
        Ok(())
    }

    pub(super) fn heal(&self) -> Outcome {
        self.seats.iter().flat_map(|seat| &seat.worker).try_for_each(Worker::thaw)
    }

    pub(super) async fn dismiss_senders(&mut self) -> Outcome {
        self.dismiss(|role| matches!(role, Role::Sender(_))).await
    }

    pub(super) async fn dismiss_members(&mut self) -> Outcome {
        self.dismiss(|role| matches!(role, Role::Member(_))).await
    }

    async fn dismiss(&mut self, wanted: fn(&Role) -> bool) -> Outcome {
        let workers =
            self.seats.iter_mut().filter(|seat| wanted(&seat.role)).flat_map(|seat| &mut seat.worker);
        futures_util::future::try_join_all(workers.map(Worker::stop)).await.map(drop)
    }
}

/// Two kinds of producer, and a group for each guarantee. Chance deals out the protocols.
fn roles(topic: &str, chance: &Chance) -> Vec<Role> {
    use {Promise::*, Shape::*, Style::*};
    let sender = |writes| Sender {
        writes,
        batch_bytes: 1024,
        buffer_bytes: Some(1 << 20),
        linger: None,
        timeout: Duration::from_secs(15),
        burst: 6,
        pause: 600,
        large_records: 0,
        is_steady: false,
        max_request_bytes: None,
    };
    let mut styles = [Kip848, Cooperative, Kip848, Range, Voted];
    styles.rotate_left(chance.below(5) as usize);
    let groups = [
        (AtLeastOnce, Loop),
        (AtLeastOnce, PerKey),
        (AtMostOnce { max_loss: 100 }, chance.pick(&[Loop, PerPartition])),
        (OnceToKafka, chance.pick(&[PerKey, Batches])),
        (OnceToStore, Batches),
    ];
    let members = groups.into_iter().zip(styles).zip(1..).map(|(((promise, shape), style), number)| Member {
        group: format!("{topic}-{number}"),
        promise,
        shape,
        style,
        is_static: false,
        rack: (number == 1).then(|| "rack-2".to_owned()),
        buffer_bytes: 1 << 20,
        session: SESSION,
        commit_interval: Duration::from_millis(500),
        max_poll_interval: Duration::from_secs(60),
        work: 4,
        failure_odds: if matches!(promise, AtMostOnce { .. }) { 0 } else { 5000 },
        seeks: false,
        starts_at_latest: false,
    });
    let senders = [Writes::Idempotent, Writes::Transactional].map(sender).map(Role::Sender);
    senders.into_iter().chain(members.map(Role::Member)).collect()
}
