//! Gives each partition that is taken on its committed offset to start from.

use tokio::time::Instant;

use super::offsets::{CommittedOffset, Offsets};
use crate::client::{Backoff, Coordinator};
use crate::consumer::shared::Shared;
use crate::consumer::state::{Cursor, Partition, Phase, Slot, State};
use crate::consumer::{Keeping, StartAt};
use crate::topic::TopicId;
use crate::{Event, Result, TopicPartition};

struct Waiting {
    slot: Slot,
    generation: u64,
}

/// Runs until it is dropped.
pub(super) async fn load_offsets(shared: &Shared, offsets: &Offsets) {
    if matches!(shared.settings.keeping, Keeping::InStore(_)) {
        // Each partition's lane asks the store.
        return std::future::pending().await;
    }
    // A connection of its own, so that a slow answer holds up no commit.
    let coordinator = Coordinator::for_consumer(offsets.cluster.clone(), &offsets.group);
    let mut backoff = Backoff::default();
    loop {
        let (partitions, waiting) = shared.wait_for(|state| without_position(state)).await;
        let answers = match offsets.fetch(&coordinator, &partitions).await {
            Ok(answers) => answers,
            Err(error) => vec![Err(error); partitions.len()],
        };
        let has_failures = answers.iter().any(Result::is_err);
        let events: Vec<_> = shared.with(|state| {
            state.wake_all();
            let answers = waiting.iter().zip(answers);
            answers.filter_map(|(waiting, answer)| on_answer(shared, state, waiting, answer)).collect()
        });
        events.into_iter().for_each(|event| shared.cluster.emit(event));
        if has_failures { backoff.pause(&shared.cluster).await } else { backoff.reset() }
    }
}

type Partitions = Vec<(TopicPartition, TopicId)>;

/// An offset belongs to a topic id, so a partition waits until its topic's metadata is known.
fn without_position(state: &State) -> Option<(Partitions, Vec<Waiting>)> {
    let waiting = state.partitions().filter(|(_, p)| {
        p.cursor == Cursor::Committed && p.phase != Phase::Released && p.exists() && !p.halted
    });
    let waiting = waiting.filter_map(|(slot, Partition { name, generation, .. })| {
        Some(((name.clone(), state.topic_id(name.topic())?), Waiting { slot, generation: *generation }))
    });
    let (partitions, waiting): (Vec<_>, _) = waiting.unzip();
    (!partitions.is_empty()).then_some((partitions, waiting))
}

fn on_answer(
    shared: &Shared,
    state: &mut State,
    &Waiting { slot, generation }: &Waiting,
    answer: Result<Option<CommittedOffset>>,
) -> Option<Event> {
    let partition = state.get(slot).filter(|partition| partition.generation == generation)?;
    let (start, was_recreated) = (state.bounds.start(&partition.name), partition.was_recreated);
    let committed = match answer {
        // Where offsets go by the topic's name, this one may be left over from the deleted topic.
        Ok(committed) => committed.filter(|committed| committed.is_by_topic_id || !was_recreated),
        Err(error) if error.is_retriable() => {
            if error.code().is_some_and(|code| code.outdates_leader()) {
                shared.refresher.request();
            }
            let patience = shared.cluster.request_timeout;
            return state.update(slot, |partition| partition.on_failure(Instant::now(), patience, error))?;
        }
        Err(error) => {
            state.report(error);
            return None;
        }
    };
    state.update(slot, |partition| {
        partition.was_recreated = false;
        partition.fetching.on_success();
        match &committed {
            Some(committed) => partition.resume(committed.position),
            None if shared.settings.requires_committed_offset => partition.halt_without_offset(),
            None => partition.start(start),
        }
    });
    // A restart must find this start, or it would start later and skip what came in between.
    state.wake.committer |= committed.is_none() && start != StartAt::Earliest;
    None
}
