//! One program in a process of its own, seen from both sides.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{self, Stdio};
use std::sync::Arc;
use std::time::SystemTime;
use std::{env, panic, thread};

use ottla::Client;
use ottla::net::TcpConnector;
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};
use tokio::process::{Child, Command};
use tokio::runtime::Builder;
use tokio::sync::oneshot;

use super::Outcome;
use super::store::SqliteStore;
use crate::history::{Actor, Entry, Fact, Journal};
use crate::workload::{self, Orders, Surroundings};

/// What the processes of one run share.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Folder {
    pub(super) path: PathBuf,
    started: SystemTime,
}

impl Folder {
    pub(super) fn create(path: PathBuf) -> io::Result<Self> {
        fs::create_dir(&path).map(|()| Self { path, started: SystemTime::now() })
    }

    /// Each entry is one append to one file, so the file's order is that of time.
    pub(super) fn journal(&self) -> io::Result<Journal> {
        let (file, started) = (File::options().create(true).append(true).open(self.history())?, self.started);
        Ok(Journal::new(move |actor, fact| {
            let millis = started.elapsed().unwrap_or_default().as_millis() as u64;
            let line = serde_json::to_string(&Entry { millis, actor, fact }).expect("it is plain data");
            (&file).write_all((line + "\n").as_bytes()).expect("the history can be written");
        }))
    }

    pub(super) fn entries(&self) -> Outcome<Vec<Entry>> {
        BufReader::new(File::open(self.history())?)
            .lines()
            .map(|line| Ok(serde_json::from_str(&line?)?))
            .collect()
    }

    fn history(&self) -> PathBuf {
        self.path.join("history.jsonl")
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Posting {
    pub(super) folder: Folder,
    pub(super) bootstrap: String,
    pub(super) orders: Orders,
}

/// A worker's life. The end of its standard input stops it.
pub(crate) fn work(posting: &str) -> Outcome {
    let Posting { folder, bootstrap, orders } = serde_json::from_str(posting)?;
    let (journal, (stop, stopped)) = (folder.journal()?, oneshot::channel::<()>());
    let witness = journal.of(Actor(orders.process, 0));
    panic::set_hook(Box::new(move |panic| {
        witness.note(Fact::Alarm(panic.to_string()));
        process::exit(1);
    }));
    thread::spawn(move || (io::stdin().lines().count(), drop(stop)));
    let (client, store) = (Client::builder(bootstrap), Arc::new(SqliteStore::open(&folder)?));
    let around = Surroundings {
        client,
        connector: Arc::new(TcpConnector::default()),
        store,
        journal,
        signals: Arc::default(),
    };
    // The client's tasks run beside the program, on threads of their own.
    let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    runtime.block_on(workload::live(orders, around, stopped));
    Ok(())
}

pub(super) struct Worker {
    pub(super) process: u16,
    child: Child,
}

impl Worker {
    pub(super) fn start(posting: &Posting) -> Outcome<Self> {
        let mut command = Command::new(env::current_exe()?);
        command.arg("worker").arg(serde_json::to_string(posting)?).stdin(Stdio::piped()).kill_on_drop(true);
        Ok(Self { process: posting.orders.process, child: command.spawn()? })
    }

    pub(super) fn freeze(&self) -> Outcome {
        Ok(kill_process(self.id()?, Signal::STOP)?)
    }

    pub(super) fn thaw(&self) -> Outcome {
        Ok(kill_process(self.id()?, Signal::CONT)?)
    }

    pub(super) async fn kill(&mut self) -> Outcome {
        match self.child.try_wait()? {
            Some(status) => Err(format!("process {} had ended by itself: {status}", self.process).into()),
            None => Ok(self.child.kill().await?),
        }
    }

    pub(super) async fn stop(&mut self) -> Outcome {
        // Waiting closes its standard input.
        let status = tokio::time::timeout(crate::checker::DRAIN_LIMIT, self.child.wait()).await??;
        if status.success() {
            Ok(())
        } else {
            Err(format!("process {} failed: {status}", self.process).into())
        }
    }

    pub(super) async fn resident_kib(&self) -> Outcome<u64> {
        let id = self.id()?.as_raw_nonzero().to_string();
        let output = Command::new("ps").args(["-o", "rss=", "-p", &id]).output().await?;
        Ok(String::from_utf8(output.stdout)?.trim().parse()?)
    }

    fn id(&self) -> Outcome<Pid> {
        Ok(self.child.id().and_then(|id| Pid::from_raw(id as i32)).ok_or("the worker has ended")?)
    }
}
