//! One worker process: its main function, and the handle through which the harness controls it.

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

use super::BoxResult;
use super::store::SqliteStore;
use crate::history::{Actor, Entry, Event, Journal};
use crate::workload::{self, Environment, ProcessConfig};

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
        let file = File::options().create(true).append(true).open(self.history())?;
        let started = self.started;
        Ok(Journal::new(move |actor, event| {
            let millis = started.elapsed().unwrap_or_default().as_millis() as u64;
            let line = serde_json::to_string(&Entry { millis, actor, event }).expect("it is plain data");
            (&file).write_all((line + "\n").as_bytes()).expect("the history can be written");
        }))
    }

    pub(super) fn entries(&self) -> BoxResult<Vec<Entry>> {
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
pub(super) struct WorkerArguments {
    pub(super) folder: Folder,
    pub(super) bootstrap: String,
    pub(super) config: ProcessConfig,
}

/// The main function of a worker. It stops when its standard input is closed.
pub(crate) fn work(arguments: &str) -> BoxResult {
    let WorkerArguments { folder, bootstrap, config } = serde_json::from_str(arguments)?;
    let (journal, (stop, stopped)) = (folder.journal()?, oneshot::channel::<()>());
    let panic_journal = journal.of(Actor(config.process, 0));
    panic::set_hook(Box::new(move |panic| {
        panic_journal.note(Event::Unexpected(panic.to_string()));
        process::exit(1);
    }));
    thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        drop(stop);
    });
    let client = Client::builder(bootstrap);
    let store = Arc::new(SqliteStore::open(&folder)?);
    let environment = Environment {
        client,
        connector: Arc::new(TcpConnector::default()),
        store,
        journal,
        signals: Arc::default(),
    };
    // The client's tasks run beside the program, on threads of their own.
    let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    runtime.block_on(workload::run_process(config, environment, stopped));
    Ok(())
}

pub(super) struct Worker {
    pub(super) process: u16,
    child: Child,
}

impl Worker {
    pub(super) fn start(arguments: &WorkerArguments) -> BoxResult<Self> {
        let mut command = Command::new(env::current_exe()?);
        command.arg("worker").arg(serde_json::to_string(arguments)?).stdin(Stdio::piped()).kill_on_drop(true);
        Ok(Self { process: arguments.config.process, child: command.spawn()? })
    }

    pub(super) fn freeze(&self) -> BoxResult {
        Ok(kill_process(self.id()?, Signal::STOP)?)
    }

    pub(super) fn resume(&self) -> BoxResult {
        Ok(kill_process(self.id()?, Signal::CONT)?)
    }

    pub(super) async fn kill(&mut self) -> BoxResult {
        match self.child.try_wait()? {
            Some(status) => Err(format!("process {} had ended by itself: {status}", self.process).into()),
            None => Ok(self.child.kill().await?),
        }
    }

    pub(super) async fn stop(&mut self) -> BoxResult {
        // Waiting closes its standard input.
        let status = tokio::time::timeout(crate::checker::DRAIN_LIMIT, self.child.wait()).await??;
        if status.success() {
            Ok(())
        } else {
            Err(format!("process {} failed: {status}", self.process).into())
        }
    }

    pub(super) async fn resident_kib(&self) -> BoxResult<u64> {
        let id = self.id()?.as_raw_nonzero().to_string();
        let output = Command::new("ps").args(["-o", "rss=", "-p", &id]).output().await?;
        Ok(String::from_utf8(output.stdout)?.trim().parse()?)
    }

    fn id(&self) -> BoxResult<Pid> {
        Ok(self.child.id().and_then(|id| Pid::from_raw(id as i32)).ok_or("the worker has ended")?)
    }
}
