//! Keeps a task going for each lane, until the run ends.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_core::future::BoxFuture;
use tokio::sync::{Notify, OwnedMutexGuard};
use tokio::task::{AbortHandle, JoinError, JoinSet};
use tokio::time::{Instant, timeout};

use super::job::Job;
use super::run::Concurrency;
use super::sink::Sink;
use super::{keyed, ordered};
use crate::consumer::supply::{Feed, Roster, Scope, Supply};
use crate::sync::DeadlineTimer;
use crate::{Error, ErrorKind, Result, TopicPartition};

/// A handler that does not end when it is cancelled is blocking its thread.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(1);

/// Held by a lane and by its handlers, so that a partition's next lane starts only after them.
pub(super) type Baton = Arc<OwnedMutexGuard<()>>;

struct Lanes<S: Sink> {
    job: Arc<Job<S>>,
    tasks: JoinSet<()>,
    by_scope: BTreeMap<Scope, (AbortHandle, Arc<Notify>)>,
    batons: BTreeMap<Option<TopicPartition>, Arc<tokio::sync::Mutex<()>>>,
}

/// Runs until `until` ends, the end is reached or something fails. Then closes the consumer.
pub(super) async fn run<S: Sink>(
    mut supply: Supply,
    job: Job<S>,
    until: BoxFuture<'static, ()>,
) -> Result<()> {
    let mut lanes = Lanes {
        job: Arc::new(job),
        tasks: JoinSet::new(),
        by_scope: BTreeMap::new(),
        batons: BTreeMap::new(),
    };
    let outcome = lanes.supervise(&mut supply, until).await;
    let _ = timeout(CANCEL_TIMEOUT, lanes.tasks.shutdown()).await;
    // A lane that fails lets go of its messages, and that may have been seen first.
    let outcome = outcome.and(supply.look().error.map_or(Ok(()), Err));
    outcome.and(supply.close().await).map_err(Error::fatal)
}

impl<S: Sink> Lanes<S> {
    async fn supervise(&mut self, supply: &mut Supply, mut until: BoxFuture<'static, ()>) -> Result<()> {
        let (mut failure, mut deadline, mut timer) = (None, None, DeadlineTimer::new());
        let mut must_stop = false;
        loop {
            let news = supply.look();
            failure = failure.or(news.error);
            if deadline.is_none() && (must_stop || failure.is_some()) {
                deadline = Some(Instant::now() + supply.source().ack_timeout());
                supply.begin_stop();
                continue;
            }
            if news.is_over && deadline.is_some() {
                return failure.map_or(Ok(()), Err);
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return failure.or_else(|| supply.unfinished()).map_or(Ok(()), Err);
            }
            if let Some(roster) = news.roster {
                self.follow(roster);
            }
            self.ring(news.ready);
            tokio::select! {
                biased;
                () = &mut until, if !must_stop => must_stop = true,
                Some(ended) = self.tasks.join_next() => {
                    failure = failure.or(ended.err().filter(JoinError::is_panic).map(crashed));
                }
                is_safe = supply.confirm_end(), if news.is_over => {
                    if is_safe {
                        return Ok(());
                    }
                }
                () = supply.changed() => {}
                () = timer.wake_by(deadline) => {}
            }
        }
    }

    fn follow(&mut self, roster: Roster) {
        self.by_scope.retain(|scope, (task, _)| {
            let stays = roster.contains_key(scope);
            if !stays {
                task.abort();
            }
            stays
        });
        self.batons.retain(|_, baton| Arc::strong_count(baton) > 1);
        for (scope, (partition, is_due)) in roster {
            if is_due && !self.by_scope.contains_key(&scope) {
                self.start(scope, partition);
            }
        }
    }

    fn start(&mut self, scope: Scope, partition: Option<TopicPartition>) {
        let (job, bell) = (self.job.clone(), Arc::new(Notify::new()));
        let feed = Feed::new(&job.source, scope, bell.clone());
        let baton = self.batons.entry(partition.clone()).or_default().clone();
        let task = self.tasks.spawn(async move {
            let baton = Arc::new(baton.lock_owned().await);
            match job.plan.concurrency {
                Concurrency::PerKey(_) => keyed::run(job, feed, partition, baton.clone()).await,
                _ => ordered::run(job, feed, partition).await,
            }
        });
        self.by_scope.insert(scope, (task, bell));
    }

    fn ring(&self, ready: Option<Vec<Scope>>) {
        match ready {
            Some(scopes) => {
                scopes
                    .iter()
                    .filter_map(|scope| self.by_scope.get(scope))
                    .for_each(|(_, bell)| bell.notify_one());
            }
            None => self.by_scope.values().for_each(|(_, bell)| bell.notify_one()),
        }
    }
}

/// For a panic outside the handler's call, as in the `Clone` or `Drop` of what it captures.
pub(super) fn crashed(error: JoinError) -> Error {
    Error::new(ErrorKind::Handler, format!("a lane has ended: {error}"))
}
