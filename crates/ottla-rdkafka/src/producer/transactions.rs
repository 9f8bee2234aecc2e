//! librdkafka's transactional calls, on ottla's [`TransactionalProducer`].
//!
//! Initialising, committing and aborting run in the background, so a call that times out can be made again to go on
//! waiting. Each of them ends by beginning ottla's next transaction. That settles the one before, and lets
//! `begin_transaction` return at once.

use std::sync::{Arc, MutexGuard, PoisonError, RwLock};
use std::time::{Duration, Instant};

use futures_channel::oneshot;
use ottla::stats::ProducerStats;
use ottla::{ErrorKind, Membership, ProducerBuilder, Purge, Record, Transaction, TransactionalProducer};

use super::reports::delivery_code;
use crate::client::inbox::{Inbox, Problem};
use crate::client::{Client, ClientContext, Core};
use crate::error::{RDKafkaError, RDKafkaErrorCode, Severity};
use crate::statistics::ExactlyOnceSemantics;
use crate::sync::Mutex;
use crate::topic_partition_list::TopicPartitionList;

const RETRY_PAUSE: Duration = Duration::from_millis(500);

type Outcome<T = ()> = Result<T, RDKafkaError>;
type SharedProducer = Arc<tokio::sync::Mutex<Option<TransactionalProducer>>>;

/// Why the open transaction cannot commit.
#[derive(Default)]
pub(super) struct FirstFailure(Mutex<Option<Problem>>);

impl FirstFailure {
    pub(super) fn note(&self, problem: impl FnOnce() -> Problem) {
        self.0.lock().get_or_insert_with(problem);
    }

    fn get(&self) -> Option<Problem> {
        self.0.lock().clone()
    }
}

/// The names are librdkafka's, and show in errors and statistics.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Init,
    WaitPID,
    Ready,
    InTransaction,
    CommittingTransaction,
    AbortingTransaction,
    AbortableError,
}

/// How a step in the background has ended. The error is fatal.
type StepResult = Result<Settled, Problem>;

struct Settled {
    next: Transaction<'static>,
    /// Why a commit has turned into an abort.
    failure: Option<Problem>,
}

/// Each of the user's calls holds this.
#[derive(Default)]
struct Steps {
    running: Option<oneshot::Receiver<StepResult>>,
    next: Option<Transaction<'static>>,
}

pub(super) struct Transactions {
    builder: ProducerBuilder,
    id: String,
    inbox: Arc<Inbox>,
    producer: SharedProducer,
    /// They stand in while a step has the producer.
    last_stats: Mutex<ProducerStats>,
    open: RwLock<Option<Transaction<'static>>>,
    phase: Mutex<Phase>,
    steps: Mutex<Steps>,
    pub(super) first_failure: Arc<FirstFailure>,
}

fn error_of(problem: &Problem, severity: Severity) -> RDKafkaError {
    RDKafkaError::new(problem.code, severity, &problem.reason)
}

fn timed_out() -> RDKafkaError {
    let text = "Timed out waiting for operation to finish, retry call to resume";
    RDKafkaError::new(RDKafkaErrorCode::OperationTimedOut, Severity::Retriable, text)
}

fn conflict() -> RDKafkaError {
    RDKafkaError::new(RDKafkaErrorCode::Conflict, Severity::Plain, "another transactional call has not ended")
}

impl Transactions {
    pub(super) fn new(
        core: &Core,
        builder: ProducerBuilder,
        id: &str,
        first_failure: Arc<FirstFailure>,
    ) -> Self {
        Self {
            builder,
            id: id.to_owned(),
            inbox: core.inbox.clone(),
            producer: Arc::default(),
            last_stats: Mutex::default(),
            open: RwLock::default(),
            phase: Mutex::new(Phase::Init),
            steps: Mutex::default(),
            first_failure,
        }
    }

    pub(super) fn with_open<T>(&self, work: impl FnOnce(&Transaction<'static>) -> T) -> Option<T> {
        self.open.read().unwrap_or_else(PoisonError::into_inner).as_ref().map(work)
    }

    fn replace_open(&self, open: Option<Transaction<'static>>) -> Option<Transaction<'static>> {
        std::mem::replace(&mut self.open.write().unwrap_or_else(PoisonError::into_inner), open)
    }

    pub(super) fn write(&self, record: &Record<'_>) -> Result<(), RDKafkaErrorCode> {
        use ErrorKind::{BufferFull, InvalidInput, InvalidTopic, RecordTooLarge, UnknownPartition};
        let queued = self.with_open(|open| open.try_send(record)).ok_or(RDKafkaErrorCode::State)?;
        let Err(error) = queued else { return Ok(()) };
        let is_about_record = matches!(
            error.kind(),
            BufferFull | RecordTooLarge | UnknownPartition | InvalidTopic | InvalidInput
        );
        Err(if is_about_record && self.first_failure.get().is_none() {
            delivery_code(&error)
        } else {
            RDKafkaErrorCode::State
        })
    }

    /// Starts one of the user's calls, which is valid only in these phases.
    fn enter(&self, valid: &[Phase]) -> Outcome<(MutexGuard<'_, Steps>, Phase)> {
        let steps = self.steps.try_lock().ok_or_else(conflict)?;
        let phase = *self.phase.lock();
        if let Some(fatal) = self.inbox.fatal() {
            return Err(error_of(fatal, Severity::Fatal));
        }
        match (phase, self.first_failure.get()) {
            _ if valid.contains(&phase) => Ok((steps, phase)),
            _ if steps.running.is_some() => Err(conflict()),
            (Phase::AbortableError, Some(failure)) => Err(error_of(&failure, Severity::Abortable)),
            _ => {
                let text = format!("Operation not valid in state {phase:?}");
                Err(RDKafkaError::new(RDKafkaErrorCode::State, Severity::Plain, text))
            }
        }
    }

    /// Waits for the step that is running.
    fn finish<C: ClientContext>(
        &self,
        client: &Client<C>,
        steps: &mut Steps,
        deadline: Option<Instant>,
    ) -> Outcome {
        let mut failure = None;
        if let Some(running) = &mut steps.running {
            let result = client.wait(deadline, running).ok_or_else(timed_out)?;
            steps.running = None;
            let cancelled = |_| Err(Problem::new(RDKafkaErrorCode::Fail, "the client's thread has panicked"));
            let settled = result.unwrap_or_else(cancelled).map_err(|problem| self.on_fatal(problem))?;
            (steps.next, failure) = (Some(settled.next), settled.failure);
        }
        *self.phase.lock() = Phase::Ready;
        failure.map_or(Ok(()), |failure| Err(self.on_abortable(failure)))
    }

    fn on_fatal(&self, problem: Problem) -> RDKafkaError {
        self.inbox.report_fatal(problem.clone());
        error_of(&problem, Severity::Fatal)
    }

    fn on_abortable(&self, problem: Problem) -> RDKafkaError {
        *self.phase.lock() = Phase::AbortableError;
        self.first_failure.note(|| problem.clone());
        error_of(&problem, Severity::Abortable)
    }

    pub(super) fn init<C: ClientContext>(&self, client: &Client<C>, deadline: Option<Instant>) -> Outcome {
        let (mut steps, phase) = self.enter(&[Phase::Init, Phase::WaitPID])?;
        if phase == Phase::Init {
            steps.running = Some(client.core.tasks.start(take_id(
                self.builder.clone(),
                self.id.clone(),
                self.producer.clone(),
            )));
            *self.phase.lock() = Phase::WaitPID;
        }
        self.finish(client, &mut steps, deadline)
    }

    pub(super) fn begin(&self) -> Outcome {
        let (mut steps, _) = self.enter(&[Phase::Ready])?;
        *self.first_failure.0.lock() = None;
        self.replace_open(steps.next.take());
        *self.phase.lock() = Phase::InTransaction;
        Ok(())
    }

    pub(super) fn send_offsets<C: ClientContext>(
        &self,
        client: &Client<C>,
        offsets: &TopicPartitionList,
        member: &Membership,
        deadline: Option<Instant>,
    ) -> Outcome {
        let _call = self.enter(&[Phase::InTransaction])?;
        let offsets = Vec::from_iter(offsets.iter().filter_map(|element| element.to_commit()));
        let sent =
            self.with_open(|open| client.wait(deadline, open.send_offsets_with_metadata(member, offsets)));
        sent.flatten().ok_or_else(timed_out)?.map_err(|error| match Problem::of(&error) {
            problem if error.is_fatal() => self.on_fatal(problem),
            problem => self.on_abortable(problem),
        })
    }

    pub(super) fn commit<C: ClientContext>(&self, client: &Client<C>, deadline: Option<Instant>) -> Outcome {
        let (mut steps, _) = self.enter(&[Phase::InTransaction, Phase::CommittingTransaction])?;
        if let Some(open) = self.replace_open(None) {
            let ending =
                self.first_failure.get().map_or(Ending::Commit, |failure| Ending::Abort(Some(failure)));
            steps.running = Some(client.core.tasks.start(end(open, ending, self.producer.clone())));
            *self.phase.lock() = Phase::CommittingTransaction;
        }
        self.finish(client, &mut steps, deadline)
    }

    /// `purge_held` runs once no more records are accepted.
    pub(super) fn abort<C: ClientContext>(
        &self,
        client: &Client<C>,
        deadline: Option<Instant>,
        purge_held: impl FnOnce(),
    ) -> Outcome {
        let (mut steps, _) =
            self.enter(&[Phase::InTransaction, Phase::AbortableError, Phase::AbortingTransaction])?;
        if let Some(open) = self.replace_open(None) {
            purge_held();
            steps.running =
                Some(client.core.tasks.start(end(open, Ending::Abort(None), self.producer.clone())));
            *self.phase.lock() = Phase::AbortingTransaction;
        }
        self.finish(client, &mut steps, deadline)
    }

    pub(super) fn statistics(&self, eos: &mut ExactlyOnceSemantics) -> ProducerStats {
        let phase = *self.phase.lock();
        eos.txn_state = format!("{phase:?}");
        eos.txn_may_enq = phase == Phase::InTransaction;
        if self.inbox.fatal().is_some() {
            (eos.idemp_state, eos.txn_state) = ("FatalError".to_owned(), "FatalError".to_owned());
        } else if matches!(phase, Phase::Init | Phase::WaitPID) {
            eos.idemp_state = "Init".to_owned();
        }
        let mut stats = self.last_stats.lock();
        if let Ok(Some(producer)) = self.producer.try_lock().as_deref() {
            *stats = producer.stats();
        }
        stats.clone()
    }
}

async fn take_id(builder: ProducerBuilder, id: String, shared: SharedProducer) -> StepResult {
    let producer = loop {
        match builder.clone().transactional(&id).await {
            Ok(producer) => break producer,
            Err(error) if error.is_transient() => tokio::time::sleep(RETRY_PAUSE).await,
            Err(error) => return Err(Problem::of(&error)),
        }
    };
    Ok(Settled { next: begin_next(shared.lock().await.insert(producer)).await?, failure: None })
}

enum Ending {
    Commit,
    /// With the failure that the user's commit is to return.
    Abort(Option<Problem>),
}

async fn end(open: Transaction<'static>, ending: Ending, shared: SharedProducer) -> StepResult {
    let mut producer = shared.lock().await;
    let producer = producer.as_mut().expect("a transaction comes from the producer");
    let commits_before = producer.stats().committed_transactions;
    let (error, failure) = match ending {
        Ending::Commit => {
            let error = open.commit().await.err();
            let failure = error.as_ref().map(Problem::of);
            (error, failure)
        }
        Ending::Abort(failure) => {
            open.purge(Purge::Queued).await;
            (open.abort().await.err().filter(ottla::Error::is_fatal), failure)
        }
    };
    if let Some(error) = error.as_ref().filter(|error| error.is_fatal()) {
        return Err(Problem::of(error));
    }
    let next = begin_next(producer).await?;
    match error.filter(ottla::Error::may_be_written) {
        None => Ok(Settled { next, failure }),
        Some(_) if producer.stats().committed_transactions > commits_before => {
            Ok(Settled { next, failure: None })
        }
        // To call it aborted would have the user write its records again, and it may have been committed.
        Some(error) => Err(Problem::of(&error)),
    }
}

async fn begin_next(producer: &mut TransactionalProducer) -> Result<Transaction<'static>, Problem> {
    loop {
        match producer.begin_owned().await {
            Ok(next) => return Ok(next),
            Err(error) if error.is_transient() => tokio::time::sleep(RETRY_PAUSE).await,
            Err(error) => return Err(Problem::of(&error)),
        }
    }
}
