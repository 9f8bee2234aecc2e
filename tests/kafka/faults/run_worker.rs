//! A run in a process of its own. It is the test program again, with orders in a variable.

#[path = "../../../examples/exactly_once_sqlite/store.rs"]
mod store;

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, io, thread};

use ottla::{Client, Guarantee, Message};
use rustix::process::{Pid, Signal, getpid, kill_process};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};
use tokio::sync::oneshot;

use self::store::Sqlite;
use crate::support::*;

pub(super) const VARIABLE: &str = "OTTLA_TEST_RUN";
const TEST: &str =
    "faults::processing::kills_a_freeze_and_a_dead_broker_cost_a_run_only_what_its_guarantee_allows";
const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS numbers (number INTEGER NOT NULL)";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    AtLeastOnce,
    Transactions,
    Sqlite,
}

/// What all workers of one group are told.
pub(super) struct Orders {
    pub(super) form: Form,
    pub(super) output: String,
    pub(super) folder: PathBuf,
    words: String,
}

impl Orders {
    pub(super) fn new(team: &Team<'_>, form: Form, output: String, folder: PathBuf) -> Outcome<Self> {
        fs::create_dir_all(&folder)?;
        Sqlite::open(&folder.join("output.db"), SCHEMA)?;
        let Team { kafka, topic, group, style } = team;
        let words =
            format!("{} {topic} {group} {style:?} {form:?} {output} {}", kafka.bootstrap, folder.display());
        Ok(Self { form, output, folder, words })
    }

    /// The number of each message that any handler has got, in the order of time.
    pub(super) fn calls(&self) -> Outcome<Vec<u32>> {
        Ok(fs::read(self.folder.join("calls"))?
            .as_chunks()
            .0
            .iter()
            .map(|bytes| u32::from_le_bytes(*bytes))
            .collect())
    }

    pub(super) async fn stored_numbers(&self) -> Outcome<Vec<u32>> {
        let database = Sqlite::open(&self.folder.join("output.db"), SCHEMA)?;
        let select = |connection: &mut rusqlite::Connection| {
            connection
                .prepare("SELECT number FROM numbers ORDER BY rowid")?
                .query_map([], |row| row.get(0))?
                .collect()
        };
        database.with(select).await
    }
}

pub(super) struct Worker {
    process: Child,
    /// Its replacement takes this over, and with it its transactional id.
    place: u32,
    folder: PathBuf,
}

impl Worker {
    pub(super) fn start(orders: &Orders, place: u32) -> Outcome<Self> {
        let process = Command::new(env::current_exe()?)
            .args(["--exact", TEST, "--nocapture"])
            .env(VARIABLE, format!("{place} {}", orders.words))
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .kill_on_drop(true)
            .spawn()?;
        Ok(Self { process, place, folder: orders.folder.clone() })
    }

    pub(super) async fn is_seen_at_work(&self) {
        let pulses =
            || fs::metadata(self.folder.join(format!("pulse-{}", self.place))).map_or(0, |file| file.len());
        let before = pulses();
        eventually("the worker is at work", async || pulses() > before).await;
    }

    /// SIGKILL. Returns its place.
    pub(super) async fn kill(mut self) -> Outcome<u32> {
        assert_eq!(self.process.try_wait()?, None, "the worker has ended by itself");
        self.process.kill().await?;
        Ok(self.place)
    }

    /// Returns once it has stopped itself, with a message received and nothing written for it.
    pub(super) async fn freeze_in_handler(&mut self) -> Outcome {
        self.process.stdin.as_mut().ok_or("no pipe")?.write_all(b"freeze\n").await?;
        eventually("the worker has frozen", async || self.folder.join("frozen").exists()).await;
        Ok(())
    }

    pub(super) fn signal(&self, signal: Signal) -> Outcome {
        let id = self.process.id().and_then(|id| Pid::from_raw(id as i32)).ok_or("the worker has ended")?;
        Ok(kill_process(id, signal)?)
    }

    pub(super) async fn dismiss(mut self) -> Outcome {
        drop(self.process.stdin.take());
        assert!(soon("a worker to stop", self.process.wait()).await?.success());
        Ok(())
    }
}

/// What a handler does before it writes its output.
struct Witness {
    calls: File,
    pulse: File,
    folder: PathBuf,
    must_freeze: AtomicBool,
}

impl Witness {
    fn see(&self, message: &Message) -> io::Result<u32> {
        if self.must_freeze.swap(false, Ordering::Relaxed) {
            File::create(self.folder.join("frozen"))?;
            kill_process(getpid(), Signal::STOP)?;
            // Another thread may take the signal, a moment later.
            thread::sleep(millis(1000));
        }
        let number = number_of(message.value());
        (&self.calls).write_all(&number.to_le_bytes())?;
        (&self.pulse).write_all(b".").map(|()| number)
    }
}

/// A worker's life. A line on its standard input freezes it, and the end of that stops it cleanly.
pub(super) async fn live(orders: &str) -> Outcome {
    let [place, bootstrap, topic, group, style, form, output, folder] =
        Vec::from_iter(orders.splitn(8, ' '))[..]
    else {
        return Err("malformed orders".into());
    };
    let style = Style::ALL.into_iter().find(|known| format!("{known:?}") == style).ok_or("unknown style")?;
    let (folder, output) = (PathBuf::from(folder), output.to_owned());
    let append = |name: &str| File::options().create(true).append(true).open(folder.join(name));
    let (calls, pulse) = (append("calls")?, append(&format!("pulse-{place}"))?);
    let witness =
        Arc::new(Witness { calls, pulse, folder: folder.clone(), must_freeze: AtomicBool::new(false) });
    let ((dismiss, dismissed), listener) = (oneshot::channel::<()>(), witness.clone());
    thread::spawn(move || {
        io::stdin()
            .lines()
            .map_while(Result::ok)
            .for_each(|_| listener.must_freeze.store(true, Ordering::Relaxed));
        drop(dismiss);
    });

    let settings = style.apply(Client::connect(bootstrap).await?.consumer(group).subscribe([topic]));
    let outcome = match form {
        "AtLeastOnce" => {
            let run = settings.commit_interval(millis(500)).await?.run(async move |message| {
                tokio::time::sleep(millis(message.offset() as u64 % 3)).await;
                witness.see(&message)?;
                Ok(())
            });
            run.per_key(64).until(dismissed).await
        }
        "Transactions" => {
            let consumer =
                settings.guarantee(Guarantee::exactly_once_kafka(format!("{group}-{place}"))).await?;
            let run = consumer.run(async move |message, mut out| {
                out.push(numbered(&output, witness.see(&message)?));
                Ok(out)
            });
            run.until(dismissed).await
        }
        _ => {
            let store = Sqlite::open(&folder.join("output.db"), SCHEMA)?;
            let settings =
                settings.commit_interval(millis(500)).guarantee(Guarantee::exactly_once_store(store));
            let run = settings.await?.run_batches(async move |messages, mut tx| {
                for message in &messages {
                    tx.execute("INSERT INTO numbers VALUES (?)", [witness.see(message)?.into()]);
                }
                Ok(tx)
            });
            // So that no commit holds the database's lock when a handler freezes the process.
            run.one_at_a_time().max_messages(200).until(dismissed).await
        }
    };
    Ok(outcome?)
}
