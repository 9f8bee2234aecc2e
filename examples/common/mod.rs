//! What the examples share: a cluster, topics that are deleted again, a deadline and a way to crash.

#![allow(dead_code, reason = "no example uses all of it")]

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{env, thread};

use ottla::testing::TestCluster;
use ottla::{Client, Isolation, NewTopic};
use tokio::sync::{Notify, oneshot};
use tokio::time::timeout;

pub(crate) type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// How long an example may take. Connecting and cleaning up have the client's own timeouts.
const DEADLINE: Duration = Duration::from_secs(60);

/// The cluster that an example runs on.
pub(crate) struct Demo {
    pub(crate) bootstrap: String,
    pub(crate) client: Client,
    /// The shortest that the cluster allows, so that a group soon notices a crash.
    pub(crate) session_timeout: Duration,
    topics: Vec<String>,
    _embedded: Option<TestCluster>,
}

impl Demo {
    async fn connect() -> Result<Self> {
        let named = env::var_os("KAFKA_BOOTSTRAP").filter(|address| !address.is_empty());
        let (bootstrap, session_timeout, embedded) = match named {
            // A stock broker refuses a session timeout below 6 s.
            Some(address) => (address.to_string_lossy().into_owned(), Duration::from_secs(6), None),
            None => {
                eprintln!("KAFKA_BOOTSTRAP is not set, so three brokers run inside this process.");
                let cluster = TestCluster::start(3).await?;
                (cluster.bootstrap(), Duration::from_secs(1), Some(cluster))
            }
        };
        let client = Client::connect(&bootstrap).await?;
        Ok(Self { bootstrap, client, session_timeout, topics: Vec::new(), _embedded: embedded })
    }

    /// Creates a topic and returns its name. Without `replicas`, the broker's default applies.
    pub(crate) async fn topic(
        &mut self,
        prefix: &str,
        partitions: u32,
        replicas: Option<u16>,
    ) -> Result<String> {
        let name = unique(prefix);
        let mut topic = NewTopic::new(&name).partitions(partitions);
        if let Some(replicas) = replicas {
            topic = topic.replication_factor(replicas);
        }
        self.client.admin().create_topic(topic).await?;
        self.topics.push(name.clone());
        Ok(name)
    }

    async fn delete_topics(&self) -> Result {
        for topic in &self.topics {
            self.client.admin().delete_topic(topic).await?;
        }
        Ok(())
    }
}

/// Runs an example under the deadline, and deletes its topics however it ends.
pub(crate) async fn run(example: impl AsyncFnOnce(&mut Demo) -> Result) -> ExitCode {
    let outcome = async {
        let mut demo = Demo::connect().await?;
        eprintln!("This ends by itself, and gives up after {DEADLINE:?}.\n");
        let outcome = timeout(DEADLINE, example(&mut demo)).await;
        let outcome = outcome.unwrap_or_else(|_| Err(format!("not done after {DEADLINE:?}").into()));
        outcome.and(demo.delete_topics().await)
    };
    match outcome.await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => fail(&error.to_string()),
    }
}

/// Runs `body` on its own runtime, as if in another process. That process is killed when `body` returns.
///
/// A consumer that is simply dropped commits and leaves its group. To crash one, return it from `body`. Its
/// runtime is then dropped first, so its sockets close and it sends nothing more.
pub(crate) fn spawn_process<T: Send + 'static, F: Future<Output = Result<T>>>(
    bootstrap: String,
    body: impl FnOnce(Client) -> F + Send + 'static,
) -> oneshot::Receiver<Result<T>> {
    let (report, outcome) = oneshot::channel();
    let process = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let result = runtime.block_on(async { body(Client::connect(bootstrap).await?).await });
        drop(runtime);
        result
    };
    thread::spawn(move || {
        let _ = report.send(process());
    });
    outcome
}

/// Ends a process in the middle of a handler.
pub(crate) struct Crash {
    calls: AtomicUsize,
    limit: usize,
    limit_reached: Notify,
}

impl Crash {
    pub(crate) fn after(limit: usize) -> Arc<Self> {
        Arc::new(Self { calls: AtomicUsize::new(0), limit, limit_reached: Notify::new() })
    }

    pub(crate) fn never() -> Arc<Self> {
        Self::after(usize::MAX)
    }

    /// A handler calls this for each message. Past the limit it never returns.
    pub(crate) async fn count_one(&self) {
        if self.calls.fetch_add(1, Ordering::Relaxed) >= self.limit {
            self.limit_reached.notify_one();
            std::future::pending().await
        }
    }

    /// Runs `work` until the limit is reached. Use it as the body of [`spawn_process`].
    pub(crate) async fn run_until_crash(
        self: Arc<Self>,
        work: impl Future<Output = Result> + Send + 'static,
    ) -> Result {
        // The work is spawned, so that it is dropped with its runtime and cannot close cleanly.
        tokio::select! {
            () = self.limit_reached.notified() => Ok(()),
            ended = tokio::spawn(work) => ended?.and(Err("it ended before the crash".into())),
        }
    }
}

/// Reads a topic's keys, and retries until there are `at_least` that many. A commit takes a moment to reach
/// every partition.
pub(crate) async fn read_keys(
    client: &Client,
    topic: &str,
    isolation: Isolation,
    at_least: usize,
) -> Result<Vec<String>> {
    loop {
        let mut consumer =
            client.consumer_without_group().subscribe([topic]).isolation(isolation).until_end().await?;
        let mut keys = Vec::new();
        while let Some(message) = consumer.recv().await? {
            keys.push(String::from_utf8_lossy(message.key().unwrap_or_default()).into_owned());
        }
        if keys.len() >= at_least {
            return Ok(keys);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// A name for a topic or a group that no earlier run has used.
pub(crate) fn unique(prefix: &str) -> String {
    format!("{prefix}-{:012x}", rand::random::<u64>() >> 16)
}

/// Fails the example unless its claim holds.
pub(crate) fn check(holds: bool, claim: &str) -> Result {
    if holds { Ok(()) } else { Err(format!("expected that {claim}").into()) }
}

pub(crate) fn fail(message: &str) -> ExitCode {
    eprintln!("error: {}", printable(message.as_bytes()));
    ExitCode::FAILURE
}

/// Escapes control characters and bytes that are not UTF-8, so that data cannot steer the terminal.
pub(crate) fn printable(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '"' | '\'' | '\\' => text.push(character),
                _ => text.extend(character.escape_debug()),
            }
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}
