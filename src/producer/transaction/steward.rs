//! Takes each transaction to its end, and the producer from any failure to the next transaction.

use std::mem;
use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};

use super::Gate;
use super::gate::Progress;
use super::requests::{Position, Requests};
use crate::batch::Sequence;
use crate::producer::shared::Shared;
use crate::{Error, ErrorCode, ErrorKind, Event, Membership, Result};

pub(super) enum Action {
    Begin,
    SendOffsets(Membership, Vec<Position>),
    Commit,
    Abort,
    Close,
}

pub(super) struct Command {
    pub(super) action: Action,
    pub(super) reply: oneshot::Sender<Result<()>>,
    /// Held until it is done, so that cancelled calls cannot pile up.
    pub(super) _turn: Option<OwnedSemaphorePermit>,
}

/// What must succeed before another transaction can begin.
#[derive(Clone)]
enum Debt {
    None,
    /// A commit that may have happened. Only the same commit can follow it.
    Commit,
    Abort,
    NewEpoch,
    /// Nothing can.
    Fenced(Error),
}

pub(super) struct Steward {
    shared: Arc<Shared>,
    gate: Arc<Gate>,
    requests: Requests,
    debt: Debt,
    /// The cluster epoch that the producer id belongs to.
    cluster_epoch: u32,
}

impl Steward {
    /// Takes the transactional id from whoever holds it.
    pub(super) async fn start(shared: Arc<Shared>, gate: Arc<Gate>) -> Result<Self> {
        let requests = Requests::new(shared.cluster.clone(), gate.clone());
        let mut steward = Self { shared, gate, requests, debt: Debt::None, cluster_epoch: 0 };
        steward.renew_epoch().await?;
        Ok(steward)
    }

    /// Ends when the handle is gone and its last command is done.
    pub(super) async fn run(mut self, mut commands: mpsc::UnboundedReceiver<Command>) {
        loop {
            tokio::select! {
                biased;
                () = self.gate.partitions_are_wanted() => self.add_partitions().await,
                command = commands.recv() => match command {
                    Some(command) => self.obey(command).await,
                    None => return,
                },
            }
        }
    }

    async fn obey(&mut self, Command { action, reply, _turn }: Command) {
        let is_an_end = matches!(action, Action::Commit | Action::Abort);
        let outcome = match action {
            Action::Begin => self.begin().await,
            Action::SendOffsets(member, positions) => self.send_offsets(member, &positions).await,
            Action::Commit => self.commit().await,
            Action::Abort | Action::Close => self.abort().await,
        };
        let id = &self.gate.id;
        let outcome = outcome.map_err(|error| error.context(format_args!("transactional id {id:?}")));
        if let (Err(Err(error)), true) = (reply.send(outcome), is_an_end) {
            self.shared.cluster.emit(Event::TransactionFailed { error });
        }
    }

    async fn begin(&mut self) -> Result<()> {
        self.abort().await?;
        if self.cluster_epoch != self.shared.cluster.epoch() {
            // Our producer id is of the old cluster, and may be another producer's in this one.
            self.debt = Debt::NewEpoch;
            self.settle().await?;
        }
        self.gate.state().blocker = None;
        Ok(())
    }

    async fn add_partitions(&self) {
        let wanted = self.gate.state().progress.wanted.clone();
        match self.requests.add_partitions(&wanted).await {
            Ok(()) => {
                let progress = &mut self.gate.state().progress;
                progress.wanted.retain(|partition| !wanted.contains(partition));
                progress.added.extend(wanted);
            }
            Err(error) => drop(self.gate.block(&error)),
        }
        self.shared.tell_driver(|news| news.transaction_changed = true);
    }

    async fn send_offsets(&mut self, member: Membership, positions: &[Position]) -> Result<()> {
        let doing = format!("cannot send offsets to group {:?}", member.group);
        let Err(error) = self.requests.add_offsets(member, positions).await else { return Ok(()) };
        let error = error.context(doing);
        self.shared.block_commit(&error);
        // Only an abort tells a timeout from a successor.
        Err(if is_stale_epoch(&error) { self.abort_for(error).await } else { error })
    }

    async fn commit(&mut self) -> Result<()> {
        self.drain().await;
        if let Err(blocker) = self.gate.check() {
            return Err(self.abort_for(blocker).await);
        }
        if !self.gate.state().progress.may_be_open {
            return Ok(());
        }
        let Err(error) = self.ask_to_commit().await else {
            // It is committed whatever comes of this, and the next `begin` meets the same trouble.
            let _ = self.settle().await;
            return Ok(());
        };
        let was_aborted = error.code() == Some(ErrorCode::INVALID_TXN_STATE);
        if was_aborted || !self.gate.state().progress.may_be_ended {
            self.debt = Debt::Abort;
            return Err(self.abort_for(error).await);
        }
        let fenced = match self.debt {
            Debt::Abort => self.settle().await.err().filter(Error::is_fatal),
            _ => None,
        };
        Err(fenced.unwrap_or(error).context("the commit was not confirmed").with_unknown_commit())
    }

    /// Aborts, and returns the error to give for a transaction that `cause` has ended.
    async fn abort_for(&mut self, cause: Error) -> Error {
        let context = match self.abort().await {
            Err(error) if error.is_fatal() => return error,
            Ok(()) if is_stale_epoch(&cause) || cause.code() == Some(ErrorCode::INVALID_TXN_STATE) => {
                let timeout = self.gate.timeout;
                let text = format!(
                    "the transaction was aborted, as it was open for over {timeout:?}; commit sooner, or raise \
                     transaction_timeout"
                );
                return cause.with_known_outcome().with_kind(ErrorKind::Timeout).context(text);
            }
            Ok(()) => "the transaction was aborted",
            Err(_) => "the transaction will be aborted",
        };
        cause.with_known_outcome().context(context)
    }

    /// Ends whatever is left of the latest transaction.
    async fn abort(&mut self) -> Result<()> {
        self.shared.block_commit(&aborted());
        self.drain().await;
        if matches!(self.debt, Debt::None) && self.gate.state().progress.may_be_open {
            self.debt = Debt::Abort;
        }
        self.settle().await
    }

    /// Waits until every record is stored or has failed. A write that arrived after the
    /// transaction's marker would open one that nobody ends, and stall its readers.
    async fn drain(&self) {
        let (ledger, below) = (&self.shared.ledger, self.shared.rush());
        loop {
            tokio::select! {
                biased;
                () = ledger.settled_below(below) => break,
                () = self.gate.partitions_are_wanted() => self.add_partitions().await,
            }
        }
        self.gate.nothing_is_in_flight().await;
        // The gate has the first of these failures, and the commit reports it.
        let _ = ledger.report(&mut ledger.last_reported());
    }

    async fn settle(&mut self) -> Result<()> {
        loop {
            match self.debt.clone() {
                Debt::None => {
                    self.gate.state().progress = Progress::default();
                    return Ok(());
                }
                Debt::Fenced(error) => return Err(error),
                Debt::Commit => match self.ask_to_commit().await {
                    Err(error) if matches!(self.debt, Debt::Commit) => {
                        return Err(error.context("cannot settle the last commit"));
                    }
                    _ => {}
                },
                Debt::Abort => self.ask_to_abort().await.map_err(|error| error.context("cannot abort"))?,
                Debt::NewEpoch => {
                    self.debt = match self.renew_epoch().await {
                        Ok(()) => Debt::None,
                        Err(error) if is_stale_epoch(&error) => self.fenced(),
                        Err(error) => return Err(error.context("cannot get a new epoch")),
                    }
                }
            }
        }
    }

    async fn ask_to_commit(&mut self) -> Result<()> {
        let outcome = self.requests.end(self.gate.producer(), true).await;
        self.shared.meters.committed_transactions.add(outcome.is_ok().into());
        self.debt = match &outcome {
            Ok(next) => self.go_on_as(*next),
            Err(error) if is_stale_epoch(error) || is_unknown_transaction(error) => Debt::Abort,
            Err(error) if error.code() == Some(ErrorCode::TRANSACTION_ABORTABLE) => Debt::Abort,
            Err(_) => Debt::Commit,
        };
        outcome.map(drop)
    }

    async fn ask_to_abort(&mut self) -> Result<()> {
        let current = self.gate.producer();
        let mut outcome = self.requests.end(current, false).await;
        let may_have_timed_out =
            outcome.as_ref().is_err_and(is_stale_epoch) && self.only_the_coordinator_can_have_ended_it();
        if may_have_timed_out && self.requests.is_apache_kafka() {
            // When Apache Kafka ends a transaction, it raises the epoch by one and gives that epoch to
            // nobody: a successor gets the one after. So if it stands there, this was a timeout. Other
            // brokers give that very epoch to the successor, and using it would take the id back.
            // InitProducerId is no way to ask, as it would abort a successor's open transaction.
            let fence = Sequence { epoch: current.epoch.saturating_add(1), ..current };
            outcome = self.requests.end(fence, false).await;
            self.gate.spoil_epoch();
        }
        self.shared.meters.aborted_transactions.add(outcome.is_ok().into());
        self.debt = match outcome {
            Ok(next) => self.go_on_as(next),
            Err(error) if is_stale_epoch(&error) => self.fenced(),
            Err(error) if is_unknown_transaction(&error) => Debt::NewEpoch,
            Err(error) => return Err(error),
        };
        Ok(())
    }

    fn only_the_coordinator_can_have_ended_it(&self) -> bool {
        let progress = &self.gate.state().progress;
        progress.was_opened && !progress.may_be_ended
    }

    /// After an EndTxn. Under version 2 that has given a new epoch already.
    fn go_on_as(&self, next: Sequence) -> Debt {
        let mut state = self.gate.state();
        state.producer = next;
        let is_spoiled = mem::take(&mut state.epoch_is_spoiled) && !state.v2;
        let changes_version = state.v2 != self.requests.offers_v2();
        drop(state);
        self.shared.tell_driver(|news| news.transaction_changed = true);
        if is_spoiled || changes_version { Debt::NewEpoch } else { Debt::None }
    }

    async fn renew_epoch(&mut self) -> Result<()> {
        let producer = self.requests.new_epoch(self.gate.producer()).await?;
        self.cluster_epoch = self.shared.cluster.epoch();
        let mut state = self.gate.state();
        (state.producer, state.v2, state.epoch_is_spoiled) = (producer, self.requests.offers_v2(), false);
        drop(state);
        self.shared.tell_driver(|news| news.transaction_changed = true);
        Ok(())
    }

    fn fenced(&self) -> Debt {
        let mut state = self.gate.state();
        let Progress { was_opened, may_be_ended, .. } = state.progress;
        let doubt = if state.epoch_is_spoiled && !state.v2 && (may_be_ended || !was_opened) {
            ", or a transaction timed out while its coordinator was out of reach"
        } else if !self.requests.is_apache_kafka() {
            ", or its transaction timed out, which this broker reports in the same way"
        } else {
            ""
        };
        let text = format!(
            "this producer is fenced: a newer one has taken its id{doubt}; close this one, and give each \
             running instance its own id"
        );
        let error = Error::new(ErrorKind::Fenced, text).with_code(ErrorCode::PRODUCER_FENCED).fatal();
        state.blocker = Some(error.clone());
        Debt::Fenced(error)
    }
}

pub(super) fn aborted() -> Error {
    Error::new(ErrorKind::Aborted, "its transaction was aborted; send it again in a new one")
}

fn is_stale_epoch(error: &Error) -> bool {
    matches!(error.code(), Some(ErrorCode::PRODUCER_FENCED | ErrorCode::INVALID_PRODUCER_EPOCH))
}

/// The coordinator has no such transaction open, or has forgotten an id that was idle for days.
fn is_unknown_transaction(error: &Error) -> bool {
    matches!(error.code(), Some(ErrorCode::INVALID_TXN_STATE | ErrorCode::INVALID_PRODUCER_ID_MAPPING))
}
