//! The sender: it takes ready batches to their leaders, and handles responses and timeouts.
//!
//! | File | Job |
//! |---|---|
//! | `broker` | one broker's connection, and the requests in flight on it |
//! | `request` | collects ready batches into a Produce request |
//! | `pipeline` | decides how many requests a broker has in flight |
//! | `partition` | decides when one partition's batches are sent, retried, split or failed |
//! | `sequencer` | gives those batches their sequence numbers, and keeps retries in order |
//! | `outcome` | says what each error code in a Produce response means for a batch |
//! | `sealed_batch` | a batch that has left the accumulator |
//! | `leader_hints` | moves routes to the leaders that a response names |
//! | `deleted_topics` | removes the routes of deleted topics |
//!
//! This file has the event loop. The sender's state belongs to that loop alone, so it needs no locks.

mod broker;
mod context;
mod deleted_topics;
mod leader_hints;
mod outcome;
mod partition;
mod pipeline;
mod request;
mod sealed_batch;
mod sequencer;

use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use broker::{BrokerEvent, BrokerSender};
use context::SenderContext;
use deleted_topics::remove_obsolete_routes;
use futures_core::future::BoxFuture;
use futures_util::FutureExt;
use leader_hints::follow_leader_hints;
use partition::{PartitionSender, PartitionSenders};
use request::SentBatch;
use tokio::task::yield_now;
use tokio::time::Instant;

use super::accumulator::BufferId;
use super::producer_id::{ProducerIdAndEpoch, replace_producer_id};
use super::purge::{Purge, purged_error};
use super::shared::Shared;
use super::transaction::TransactionState;
use crate::client::{Broker, HintFields, LeaderHints};
use crate::collections::SortedMap;
use crate::sync::{DeadlineTimer, keep_earliest};
use crate::topic::Uuid;
use crate::wire::messages::{ProduceResponse, ProducedPartition};
use crate::{Error, ErrorKind, Result};

pub(super) struct Sender {
    context: SenderContext,
    partitions: PartitionSenders,
    brokers: BTreeMap<Broker, BrokerSender>,
    /// No batch reaches its delivery timeout before this.
    next_expiry: Option<Instant>,
    /// No partition starts to count as slow before this.
    next_backlog_check: Option<Instant>,
    /// Set while we wait for InitProducerId to give us a new id.
    producer_id_request: Option<BoxFuture<'static, ProducerIdAndEpoch>>,
    /// The latest cluster epoch that we have seen. The context's lags behind until the new producer id
    /// arrives.
    seen_cluster_epoch: u32,
}

impl Sender {
    pub(super) fn new(
        shared: Arc<Shared>,
        producer: Option<ProducerIdAndEpoch>,
        transaction: Option<Arc<TransactionState>>,
    ) -> Self {
        let context = SenderContext::new(shared, producer, transaction);
        Self {
            seen_cluster_epoch: context.cluster_epoch,
            context,
            partitions: PartitionSenders::new(),
            brokers: BTreeMap::new(),
            next_expiry: None,
            next_backlog_check: None,
            producer_id_request: None,
        }
    }

    /// Runs until it is dropped.
    pub(super) async fn run(&mut self) {
        let shared = self.context.shared.clone();
        let mut timer = DeadlineTimer::new();
        loop {
            let now = Instant::now();
            if let (None, Some(late)) = (self.context.producer, &shared.late_producer_id) {
                self.context.producer = late.get();
            }
            self.check_cluster_replaced(now);
            self.handle_signals(now);
            if self.next_backlog_check.is_some_and(|due| due <= now) {
                self.update_backlogs(now);
            }
            if self.next_expiry.is_some_and(|due| due <= now) {
                self.fail_expired_batches(now);
            }
            for (broker, sender) in &mut self.brokers {
                sender.connect_or_send(now, broker, &mut self.partitions, &mut self.context);
            }
            let due = self.next_deadline();
            tokio::select! {
                biased;
                () = poll_fn(|task| self.poll_io(task)) => {}
                // More is ready to send, but the connections' tasks and the user's tasks get to run first.
                () = yield_now(), if due.is_some_and(|due| due <= now) => {}
                () = shared.accumulator.signals.wait() => {}
                () = timer.wake_by(due) => {}
            }
        }
    }

    /// Fails every record that the producer holds. The producer must be closed already.
    pub(super) fn on_close_timeout(&mut self, limit: Duration) {
        let shared = self.context.shared.clone();
        // A send on another thread may have opened a batch that we have had no signal for yet.
        for buffer in shared.accumulator.routes.load().values().flat_map(|route| &route.buffers) {
            if buffer.oldest().is_some() && !self.partitions.contains_key(&buffer.id) {
                self.partitions.insert(buffer.id, PartitionSender::new(buffer.clone(), &self.context));
            }
        }
        for partition in self.partitions.values_mut() {
            partition.on_close_timeout(limit, &self.context);
        }
        for deferred in shared.accumulator.lookups.take_all() {
            let topic = deferred.record.topic();
            let text = format!(
                "the close timeout of {limit:?} passed while waiting for the metadata of topic {topic:?}"
            );
            shared.fail_deferred(deferred, Error::new(ErrorKind::Timeout, text));
        }
    }

    fn purge(&mut self, now: Instant, which: Purge) {
        for partition in self.partitions.values_mut() {
            partition.purge(which, &self.context);
        }
        for deferred in self.context.shared.accumulator.lookups.take_deferred() {
            self.context.shared.fail_deferred(deferred, purged_error());
        }
        self.reschedule_all(now);
    }

    fn next_deadline(&self) -> Option<Instant> {
        let brokers = self.brokers.values().filter_map(|broker| broker.next_check);
        brokers.chain(self.next_expiry).chain(self.next_backlog_check).min()
    }

    /// If another cluster has replaced ours, our producer id may belong to another producer there. So no
    /// batch is sent until we have an id and routes from the new cluster.
    fn check_cluster_replaced(&mut self, now: Instant) {
        let cluster_epoch = self.context.shared.cluster.epoch();
        if cluster_epoch == self.seen_cluster_epoch {
            return;
        }
        self.seen_cluster_epoch = cluster_epoch;
        if let Some(transaction) = &self.context.transaction {
            // The transaction manager gets the new id, before the next transaction begins.
            transaction.on_cluster_replaced();
            self.context.cluster_epoch = cluster_epoch;
        } else if self.context.producer.is_some() {
            self.producer_id_request = Some(replace_producer_id(self.context.shared.cluster.clone()).boxed());
        } else {
            self.context.cluster_epoch = cluster_epoch;
        }
        self.apply_routes();
        self.reschedule_all(now);
    }

    fn handle_signals(&mut self, now: Instant) {
        let signals = self.context.shared.accumulator.signals.take();
        let has_cut_a_linger = signals.skip_linger_below != self.context.skip_linger_below;
        self.context.skip_linger_below = signals.skip_linger_below;

        if signals.transaction_changed {
            self.on_transaction_changed(now);
        }
        for buffer in signals.changed_buffers {
            let id = buffer.id;
            if !self.partitions.contains_key(&id) && !buffer.is_removed() {
                self.partitions.insert(id, PartitionSender::new(buffer, &self.context));
            }
            self.schedule(now, id);
        }
        if signals.metadata_changed {
            self.apply_routes();
            remove_obsolete_routes(now, &mut self.partitions, &mut self.context);
            self.reschedule_all(now);
        }
        for (which, _done) in signals.purges {
            self.purge(now, which);
        }
        if has_cut_a_linger {
            for broker in self.brokers.values_mut() {
                broker.next_check = Some(now);
            }
        }
    }

    fn on_transaction_changed(&mut self, now: Instant) {
        let Some(transaction) = &self.context.transaction else { return };
        let producer = Some(transaction.producer());
        if producer != self.context.producer {
            self.context.producer = producer;
            for partition in self.partitions.values_mut() {
                partition.reset_sequences(&self.context);
            }
        }
        self.reschedule_all(now);
    }

    fn apply_routes(&mut self) {
        for partition in self.partitions.values_mut() {
            partition.apply_route(&self.context);
        }
    }

    fn update_backlogs(&mut self, now: Instant) {
        self.next_backlog_check = None;
        for partition in self.partitions.values() {
            if let Some(slow_at) = partition.update_backlog(now, &self.context.shared) {
                keep_earliest(&mut self.next_backlog_check, slow_at);
            }
        }
    }

    fn fail_expired_batches(&mut self, now: Instant) {
        for partition in self.partitions.values_mut() {
            partition.fail_expired_batches(now, &self.context);
        }
        self.reschedule_all(now);
    }

    /// Call this whenever a partition has changed. If the partition has batches, this sets their deadlines
    /// and lists the partition with its leader.
    fn schedule(&mut self, now: Instant, id: BufferId) {
        let Some(partition) = self.partitions.get_mut(&id) else { return };
        let context = &self.context;
        let shared = &*context.shared;
        partition.handle_replaced_topic(context);
        partition.join_transaction_or_fail(context);
        if let Some(slow_at) = partition.update_backlog(now, shared) {
            keep_earliest(&mut self.next_backlog_check, slow_at);
        }
        let Some(opened_at) = partition.oldest_opened_at() else { return };
        keep_earliest(&mut self.next_expiry, opened_at + shared.settings.delivery_timeout);
        if partition.needs_new_producer_id(context) && self.producer_id_request.is_none() {
            self.producer_id_request = Some(replace_producer_id(shared.cluster.clone()).boxed());
        }
        let Some(leader) = partition.leader() else {
            shared.refresher.request();
            return;
        };
        // `entry` alone would clone the broker's address on every call.
        let broker = match self.brokers.get_mut(leader) {
            Some(broker) => broker,
            None => self.brokers.entry(leader.clone()).or_insert_with(|| BrokerSender::new(shared)),
        };
        broker.partition_ids.insert(id);
        if let Some(ready_at) = partition.ready_at(now, broker.linger(context), context) {
            keep_earliest(&mut broker.next_check, ready_at);
        }
    }

    /// Schedules every partition again, and drops the idle brokers that lead none of them.
    fn reschedule_all(&mut self, now: Instant) {
        for broker in self.brokers.values_mut() {
            broker.partition_ids.clear();
        }
        self.next_expiry = None;
        for id in Vec::from_iter(self.partitions.keys().copied()) {
            self.schedule(now, id);
        }
        let leaders: BTreeSet<_> = self.partitions.values().filter_map(PartitionSender::leader).collect();
        self.brokers.retain(|broker, sender| !sender.is_idle() || leaders.contains(broker));
    }

    /// Handles the connection attempts and the requests that have finished. It is pending if none has.
    fn poll_io(&mut self, task: &mut Context<'_>) -> Poll<()> {
        if let Some(request) = &mut self.producer_id_request
            && let Poll::Ready(producer) = request.poll_unpin(task)
        {
            self.producer_id_request = None;
            self.context.producer = Some(producer);
            self.context.cluster_epoch = self.seen_cluster_epoch;
            self.reschedule_all(Instant::now());
            return Poll::Ready(());
        }
        let mut events = Vec::new();
        for (broker, sender) in &mut self.brokers {
            while let Poll::Ready(event) = sender.poll(task, &self.context.shared) {
                events.push((broker.clone(), event));
            }
        }
        if events.is_empty() {
            return Poll::Pending;
        }
        let now = Instant::now();
        for (broker, event) in events {
            self.on_broker_event(now, &broker, event);
        }
        Poll::Ready(())
    }

    fn on_broker_event(&mut self, now: Instant, broker: &Broker, event: BrokerEvent) {
        if let Some(sender) = self.brokers.get_mut(broker) {
            sender.next_check = Some(now);
        }
        match event {
            BrokerEvent::Ready => {}
            BrokerEvent::ConnectFailed(error) => {
                self.context.shared.refresher.request();
                for partition in self.partitions.values_mut() {
                    if partition.leader() == Some(broker) {
                        partition.on_connect_failed(&error, &self.context);
                    }
                }
            }
            BrokerEvent::Response { batches, response } => self.on_response(now, batches, &response),
        }
    }

    /// Gives each batch of a Produce request its part of the response.
    fn on_response(
        &mut self,
        now: Instant,
        batches: Vec<SentBatch>,
        response: &Result<Option<ProduceResponse>>,
    ) {
        if let Some(transaction) = &self.context.transaction {
            transaction.on_produce_finished();
        }
        // A response names each topic either by id or by name, and leaves the other field empty.
        let mut by_partition = Vec::with_capacity(batches.len());
        let (mut hints, mut node_endpoints) = (LeaderHints::default(), None);
        if let Ok(Some(response)) = response {
            node_endpoints = response.node_endpoints.as_deref();
            for topic in &response.topics {
                // Comparing empty strings is slow on some processors.
                let name = Some(&*topic.name).filter(|name| !name.is_empty());
                for partition in &topic.partitions {
                    by_partition.push(((partition.index, topic.topic_id, name), partition));
                }
            }
        }
        let by_partition = SortedMap::from(by_partition);
        // With `acks=0` there is no response, and a batch counts as stored at an unknown offset.
        let stored_without_ack = ProducedPartition::default();
        for SentBatch { buffer_id, topic_id, attempt } in batches {
            let Some(partition) = self.partitions.get_mut(&buffer_id) else { continue };
            let name = partition.name();
            let result = match response {
                Ok(None) => Ok(&stored_without_ack),
                Ok(Some(_)) => {
                    let by_id = by_partition.get(&(name.partition(), topic_id, None));
                    let by_name = || by_partition.get(&(name.partition(), Uuid::NONE, Some(name.topic())));
                    by_id.or_else(by_name).copied().ok_or_else(|| {
                        Error::new(ErrorKind::Protocol, "the broker's response leaves this partition out")
                    })
                }
                Err(error) => Err(error.clone()),
            };
            if let Ok(ProducedPartition { error_code, current_leader, .. }) = result {
                let current_leader = current_leader.as_ref();
                hints.add(
                    name,
                    topic_id,
                    HintFields { error_code: *error_code, current_leader, node_endpoints },
                );
            }
            partition.on_response(now, attempt, result, &mut self.context);
            self.schedule(now, buffer_id);
        }
        if !hints.is_empty() {
            follow_leader_hints(&hints, &self.context.shared);
        }
    }
}

impl Drop for Sender {
    /// If the runtime shuts down first, the remaining records must fail, or their deliveries would hang.
    fn drop(&mut self) {
        self.context.shared.accumulator.close_and_fail_all();
        drop(self.context.shared.accumulator.signals.take().purges);
    }
}
