//! The server-side assignors, which compute each member's target assignment.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Member, Partitions, TopicMetadata};
use crate::wire::Uuid;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Assignor {
    Uniform,
    Range,
}

impl Assignor {
    pub(super) fn named(name: &str) -> Option<Self> {
        match name {
            "uniform" => Some(Self::Uniform),
            "range" => Some(Self::Range),
            _ => None,
        }
    }
}

/// A topic's partition count, and its subscribers as indexes into the list of members. There is at least one.
struct SubscribedTopic {
    partitions: u32,
    subscribers: Vec<usize>,
}

/// The assignor that most members ask for. Members that name none are not counted.
pub(super) fn chosen(members: &BTreeMap<String, Member>) -> Assignor {
    let votes = |assignor| members.values().filter(|member| member.assignor == Some(assignor)).count();
    if votes(Assignor::Range) > votes(Assignor::Uniform) { Assignor::Range } else { Assignor::Uniform }
}

pub(super) fn set_targets(members: &mut BTreeMap<String, Member>, topics: &BTreeMap<String, TopicMetadata>) {
    let assignor = chosen(members);
    let mut members: Vec<_> = members.values_mut().collect();
    // Static members are sorted by instance id, so that a restart under a new member id moves no partition.
    members.sort_by_cached_key(|member| (member.instance_id.is_none(), member.instance_id.clone()));
    let topic = |(name, metadata): (&String, &TopicMetadata)| {
        let subscribers = (0..members.len()).filter(|at| members[*at].subscription.contains(name)).collect();
        (metadata.id, SubscribedTopic { partitions: metadata.partitions, subscribers })
    };
    let subscribed = topics.iter().map(topic).collect();
    let targets = if assignor == Assignor::Range {
        range(members.len(), &subscribed)
    } else {
        uniform(members.iter().map(|member| member.target.clone()).collect(), &subscribed)
    };
    for (member, target) in members.into_iter().zip(targets) {
        member.target = target;
    }
}

/// Gives each subscriber a range of each topic, so topics with as many partitions are divided alike.
fn range(members: usize, subscribed: &BTreeMap<Uuid, SubscribedTopic>) -> Vec<Partitions> {
    let mut targets = vec![Partitions::new(); members];
    for (id, SubscribedTopic { partitions, subscribers }) in subscribed {
        let mut next = 0;
        for (rank, member) in subscribers.iter().enumerate() {
            let count = (partitions - next).div_ceil((subscribers.len() - rank) as u32);
            targets[*member].extend((next..next + count).map(|index| (*id, index)));
            next += count;
        }
    }
    targets
}

/// Starts from the old targets, and moves a partition only if that evens them out.
fn uniform(mut targets: Vec<Partitions>, subscribed: &BTreeMap<Uuid, SubscribedTopic>) -> Vec<Partitions> {
    for (member, target) in targets.iter_mut().enumerate() {
        target.retain(|(id, _)| subscribed.get(id).is_some_and(|topic| topic.subscribers.contains(&member)));
    }
    let kept: Partitions = targets.iter().flatten().copied().collect();
    for (id, topic) in subscribed {
        for partition in (0..topic.partitions).map(|index| (*id, index)).filter(|it| !kept.contains(it)) {
            if let Some(member) = least_loaded(&targets, topic) {
                targets[member].insert(partition);
            }
        }
    }
    while let Some((from, to, partition)) = next_move(&targets, subscribed) {
        targets[from].remove(&partition);
        targets[to].insert(partition);
    }
    targets
}

fn least_loaded(targets: &[Partitions], topic: &SubscribedTopic) -> Option<usize> {
    topic.subscribers.iter().copied().min_by_key(|member| targets[*member].len())
}

/// The next partition to move, as `(from, to, partition)`. The most loaded member gives first, so that no
/// member gives up one partition only to get another.
fn next_move(
    targets: &[Partitions],
    subscribed: &BTreeMap<Uuid, SubscribedTopic>,
) -> Option<(usize, usize, (Uuid, u32))> {
    let mut by_load: Vec<_> = (0..targets.len()).collect();
    by_load.sort_by_key(|member| Reverse(targets[*member].len()));
    by_load.into_iter().find_map(|from| {
        let moves = subscribed.iter().filter_map(|(id, topic)| {
            let partition = targets[from].range((*id, 0)..=(*id, u32::MAX)).next_back()?;
            Some((from, least_loaded(targets, topic)?, *partition))
        });
        let best = moves.min_by_key(|(_, to, _)| targets[*to].len());
        best.filter(|(_, to, _)| targets[*to].len() + 1 < targets[from].len())
    })
}
