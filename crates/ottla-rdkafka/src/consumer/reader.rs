//! Reads the assigned partitions, with one of ottla's consumers that has no group.
//!
//! Each partition has a *pump*, which moves batches from its stream to its queue. Only the pump seeks in ottla, and
//! it does that between two reads. So it knows of each batch whether it is from before or after a seek.

use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::join_all;
use ottla::admin::MetadataTopics;
use ottla::{
    Admin, Control, ErrorKind, Message, MessageRef, PartitionStream, PartitionStreams, TopicPartition,
};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::shared::Shared;
use super::state::{Item, Slot, SlotId, Start, State};
use crate::client::inbox::Problem;
use crate::error::{RDKafkaErrorCode, reason_of};

/// The partitions take turns in a queue, with up to this many messages each.
const MAX_BATCH_MESSAGES: usize = 1000;
const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// A partition that is missing for this long is reported. Its topic may have been created only just now.
const NEW_TOPIC_GRACE: Duration = Duration::from_secs(3);

pub(super) async fn run(
    shared: Arc<Shared>,
    consumer: ottla::Consumer,
    admin: Admin,
    may_create_topics: bool,
) {
    let follower = Follower { shared: &shared, control: consumer.control(), admin, may_create_topics };
    tokio::join!(start_pumps(&shared, consumer.split()), look_up_committed(&shared), follower.run());
}

async fn look_up_committed(shared: &Shared) {
    let Some(outsider) = &shared.outsider else { return };
    let waiting = |state: &mut State| {
        let slots =
            state.slots.iter().enumerate().filter(|(_, slot)| matches!(slot.start, Some(Start::Stored)));
        Vec::from_iter(slots.map(|(id, slot)| (id, slot.version, slot.name.clone())))
    };
    loop {
        let waiting = shared.wait_for(|state| Some(waiting(state)).filter(|all| !all.is_empty())).await;
        // A partition that comes straight back must start from our own last commit.
        shared.wait_for_commits().await;
        let names = Vec::from_iter(waiting.iter().map(|(_, _, name)| name.clone()));
        // One topic that we may not read must not hold up the others.
        let lookups =
            Vec::from_iter(names.chunk_by(|one, next| one.topic() == next.topic()).map(<[_]>::to_vec));
        let mut found = match outsider.committed_offsets(names).await {
            Err(error) if !error.is_transient() && lookups.len() > 1 => {
                let results =
                    join_all(lookups.iter().map(|names| outsider.committed_offsets(names.clone()))).await;
                Vec::from_iter(lookups.into_iter().zip(results))
            }
            result => vec![(lookups.concat(), result)],
        };
        let mut committed = BTreeMap::new();
        for (names, offsets) in &mut found {
            match offsets {
                Ok(offsets) => {
                    committed.extend(names.iter().map(|name| (name.clone(), offsets.remove(name))))
                }
                Err(error) if !error.is_transient() => shared.inbox.report(Problem::of(error)),
                Err(_) => {}
            }
        }
        let has_failed = committed.len() < waiting.len();
        shared.with(|state| {
            for (id, version, name) in waiting {
                if let Some(committed) =
                    committed.remove(&name).filter(|_| state.slots[id].version == version)
                {
                    state.start_at_committed(id, committed);
                }
            }
        });
        if has_failed {
            sleep(RETRY_PAUSE).await;
        }
    }
}

/// Keeps ottla's assignment in step with ours.
struct Follower<'a> {
    shared: &'a Shared,
    control: Control,
    admin: Admin,
    may_create_topics: bool,
}

fn is_unwanted(slot: &Slot) -> bool {
    slot.is_read && !slot.is_assigned()
}

fn is_ready_to_read(slot: &Slot) -> bool {
    !slot.is_read && matches!(slot.start, Some(Start::At(_) | Start::Committed(_)))
}

fn names_where(state: &State, condition: impl Fn(&Slot) -> bool) -> BTreeSet<TopicPartition> {
    state.slots.iter().filter(|slot| condition(slot)).map(|slot| slot.name.clone()).collect()
}

impl Follower<'_> {
    async fn run(&self) {
        // The partitions that could not be added, and since when.
        let mut missing = BTreeMap::<TopicPartition, Instant>::new();
        loop {
            let is_due = |slot: &Slot| {
                is_unwanted(slot) || is_ready_to_read(slot) && !missing.contains_key(&slot.name)
            };
            tokio::select! {
                () = self.shared.wait_until(|state| state.slots.iter().any(is_due)) => {}
                () = sleep(RETRY_PAUSE), if !missing.is_empty() => {}
            }
            let unwanted = self.shared.with(|state| names_where(state, is_unwanted));
            if !unwanted.is_empty() {
                // Taking partitions away makes no request, and fails only if ottla's consumer has stopped.
                let _ = self.control.assign(self.mark_read(&unwanted, false)).await;
            }
            let wanted = self.shared.with(|state| names_where(state, is_ready_to_read));
            let failures = self.add(&wanted).await;
            missing.retain(|name, _| failures.contains_key(name));
            for (name, problem) in failures {
                let since = *missing.entry(name.clone()).or_insert_with(Instant::now);
                if let Some(problem) = problem.filter(|_| since.elapsed() >= NEW_TOPIC_GRACE) {
                    self.report_missing(&name, problem);
                }
            }
        }
    }

    /// Returns all the partitions that ottla is to read now.
    fn mark_read(&self, names: &BTreeSet<TopicPartition>, is_read: bool) -> BTreeSet<TopicPartition> {
        self.shared.with(|state| {
            for id in Vec::from_iter(names.iter().filter_map(|name| state.slot_of(name))) {
                state.slots[id].is_read = is_read;
                state.slots[id].is_missing = false;
                state.wake_pump(id);
            }
            names_where(state, |slot| slot.is_read)
        })
    }

    fn report_missing(&self, name: &TopicPartition, problem: Problem) {
        self.shared.with(|state| {
            let Some(id) = state.slot_of(name).filter(|id| state.slots[*id].is_assigned()) else { return };
            if !std::mem::replace(&mut state.slots[id].is_missing, true) {
                state.push(id, Item::Failed(problem));
            }
        });
    }

    /// ottla refuses a whole assignment for one missing partition, so we give it only those that exist. Returns the
    /// others, with what to tell the user.
    async fn add(&self, wanted: &BTreeSet<TopicPartition>) -> BTreeMap<TopicPartition, Option<Problem>> {
        let topics = BTreeSet::from_iter(wanted.iter().map(TopicPartition::topic));
        let counts = join_all(Vec::from_iter(topics.iter().map(|topic| self.count_partitions(topic)))).await;
        let counts = BTreeMap::from_iter(topics.into_iter().zip(counts));
        let (mut found, mut failures) = (BTreeSet::new(), BTreeMap::new());
        for name in wanted {
            let problem = match &counts[name.topic()] {
                Ok(count) if (name.partition() as usize) < *count => {
                    found.insert(name.clone());
                    continue;
                }
                Ok(_) => Some(Problem::new(
                    RDKafkaErrorCode::UnknownPartition,
                    format!("the cluster has no partition {name}"),
                )),
                Err(error) => Some(Problem::of(error)).filter(|_| !error.is_transient()),
            };
            failures.insert(name.clone(), problem);
        }
        if !found.is_empty() && self.control.assign(self.mark_read(&found, true)).await.is_err() {
            self.mark_read(&found, false);
            failures.extend(found.into_iter().map(|name| (name, None)));
        }
        failures
    }

    async fn count_partitions(&self, topic: &str) -> ottla::Result<usize> {
        let names = vec![topic.to_owned()];
        let wanted = if self.may_create_topics {
            MetadataTopics::NamedOrCreated(names)
        } else {
            MetadataTopics::Named(names)
        };
        Ok(self
            .admin
            .metadata(wanted)
            .await?
            .topics
            .all()?
            .values()
            .map(|topic| topic.partitions.len())
            .sum())
    }
}

async fn start_pumps(shared: &Arc<Shared>, mut streams: PartitionStreams) {
    let mut pumps = JoinSet::new();
    loop {
        match streams.next().await {
            Ok(Some(stream)) => {
                while pumps.try_join_next().is_some() {}
                let Some(id) = shared.with(|state| state.slot_of(stream.partition())) else { continue };
                let (name, control) = (stream.partition().clone(), streams.control());
                pumps.spawn(Pump { shared: shared.clone(), control, name, id, is_paused: false }.run(stream));
            }
            Ok(None) => return,
            Err(error) if error.is_fatal() => return shared.inbox.report_fatal(Problem::of(&error)),
            Err(error) => shared.inbox.report(Problem::of(&error)),
        }
    }
}

struct Pump {
    shared: Arc<Shared>,
    control: Control,
    name: TopicPartition,
    id: SlotId,
    /// What we have last told ottla.
    is_paused: bool,
}

impl Pump {
    async fn run(mut self, mut stream: PartitionStream) {
        while let Some((version, item)) = self.next(&mut stream).await {
            let (item, failure) = match item {
                Ok(ottla::Item::Message(first)) => with_rest_of_batch(first.into_parts().0, &mut stream),
                Ok(ottla::Item::PartitionEnd { offset, .. }) => (Item::End(offset), None),
                Ok(_) => continue,
                Err(error) => (failed(&error), None),
            };
            self.shared.with(|state| {
                // The user has sought or unassigned meanwhile, so the next read starts anew.
                if state.slots[self.id].version == version {
                    [item].into_iter().chain(failure).for_each(|item| state.push(self.id, item));
                }
            });
            tokio::task::yield_now().await;
        }
    }

    /// The next item, with the version that it belongs to. `None` when ottla no longer reads the partition.
    async fn next(&mut self, stream: &mut PartitionStream) -> Option<(u64, ottla::Result<ottla::Item>)> {
        let mut next = pin!(stream.recv_item());
        poll_fn(|task| {
            let Some(version) = std::task::ready!(self.poll_turn(task)) else { return Poll::Ready(None) };
            next.as_mut().poll(task).map(|item| Some((version, item.transpose()?)))
        })
        .await
    }

    /// Passes seeks and pauses on, and is ready if we may read now.
    fn poll_turn(&mut self, task: &Context<'_>) -> Poll<Option<u64>> {
        let turn = self.shared.with(|state| {
            let has_room = state.has_room_for(self.id);
            let slot = Some(&mut state.slots[self.id]).filter(|slot| slot.is_read)?;
            slot.pump = Some(task.waker().clone());
            let start = slot.start.take_if(|start| matches!(start, Start::At(_) | Start::Committed(_)));
            let is_paused = slot.is_paused || slot.start.is_some() || !slot.is_assigned();
            Some((slot.version, start, is_paused, has_room))
        });
        let Some((version, start, is_paused, has_room)) = turn else { return Poll::Ready(None) };
        let sought = match start {
            Some(Start::At(start)) => self.control.seek(&self.name, start),
            Some(Start::Committed(committed)) => {
                self.control.seek_with_leader_epoch(&self.name, committed.offset, committed.leader_epoch)
            }
            _ => Ok(()),
        };
        if let Err(error) = sought {
            self.shared.with(|state| {
                (state.slots[self.id].version == version).then(|| state.halt(self.id, Problem::of(&error)))
            });
            return Poll::Pending;
        }
        if std::mem::replace(&mut self.is_paused, is_paused) != is_paused {
            let _ = if is_paused { self.control.pause(&self.name) } else { self.control.resume(&self.name) };
        }
        if is_paused || !has_room { Poll::Pending } else { Poll::Ready(Some(version)) }
    }
}

/// Adds what is fetched already. An error may come in its place.
fn with_rest_of_batch(first: Message, stream: &mut PartitionStream) -> (Item, Option<Item>) {
    let size = |message: MessageRef<'_>| {
        message.key().map_or(0, <[u8]>::len) + message.value().map_or(0, <[u8]>::len)
    };
    let (mut bytes, mut last_offset) = (size(first.view()), first.offset());
    let (rest, failure) = match stream.recv_batch(MAX_BATCH_MESSAGES - 1).now_or_never() {
        Some(Ok(Some(batch))) => {
            batch.iter().for_each(|message| (bytes, last_offset) = (bytes + size(message), message.offset()));
            (Some(batch.messages()), None)
        }
        Some(Err(error)) => (None, Some(failed(&error))),
        _ => (None, None),
    };
    (Item::Messages { first: Some(first), rest, bytes, next_offset: last_offset + 1 }, failure)
}

fn failed(error: &ottla::Error) -> Item {
    Item::Failed(match error.kind() {
        ErrorKind::Unsupported => Problem::new(RDKafkaErrorCode::NotImplemented, reason_of(error)),
        _ => Problem::of(error),
    })
}
