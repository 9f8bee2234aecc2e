//! The server-side assignors, which give each member its target.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Member, Partitions, TopicShape};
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

/// A topic, and its subscribers as places in the list of members. There is at least one.
struct Demand {
    partitions: u32,
    subscribers: Vec<usize>,
}

/// The assignor that most members name. Those that name none have no say.
pub(super) fn chosen(members: &BTreeMap<String, Member>) -> Assignor {
    let votes = |assignor| members.values().filter(|member| member.assignor == Some(assignor)).count();
    if votes(Assignor::Range) > votes(Assignor::Uniform) { Assignor::Range } else { Assignor::Uniform }
}

pub(super) fn set_targets(members: &mut BTreeMap<String, Member>, topics: &BTreeMap<String, TopicShape>) {
    let assignor = chosen(members);
    let mut members: Vec<_> = members.values_mut().collect();
    // Static members go by instance id, so that a restart under a new member id shifts no range.
    members.sort_by_cached_key(|member| (member.instance_id.is_none(), member.instance_id.clone()));
    let demand = |(name, shape): (&String, &TopicShape)| {
        let subscribers = (0..members.len()).filter(|at| members[*at].subscription.contains(name)).collect();
        (shape.id, Demand { partitions: shape.partitions, subscribers })
    };
    let demands = topics.iter().map(demand).collect();
    let targets = if assignor == Assignor::Range {
        range(members.len(), &demands)
    } else {
        uniform(members.iter().map(|member| member.target.clone()).collect(), &demands)
    };
    members.into_iter().zip(targets).for_each(|(member, target)| member.target = target);
}

/// Cuts each topic into runs, so that topics of one size are cut alike.
fn range(members: usize, demands: &BTreeMap<Uuid, Demand>) -> Vec<Partitions> {
    let mut targets = vec![Partitions::new(); members];
    for (id, Demand { partitions, subscribers }) in demands {
        let mut next = 0;
        for (rank, member) in subscribers.iter().enumerate() {
            let share = (partitions - next).div_ceil((subscribers.len() - rank) as u32);
            targets[*member].extend((next..next + share).map(|index| (*id, index)));
            next += share;
        }
    }
    targets
}

/// Starts from the old targets, and moves a partition only if that evens them out.
fn uniform(mut targets: Vec<Partitions>, demands: &BTreeMap<Uuid, Demand>) -> Vec<Partitions> {
    for (member, target) in targets.iter_mut().enumerate() {
        target.retain(|(id, _)| demands.get(id).is_some_and(|demand| demand.subscribers.contains(&member)));
    }
    let kept: Partitions = targets.iter().flatten().copied().collect();
    for (id, demand) in demands {
        for partition in (0..demand.partitions).map(|index| (*id, index)).filter(|it| !kept.contains(it)) {
            if let Some(member) = least_loaded(&targets, demand) {
                targets[member].insert(partition);
            }
        }
    }
    while let Some((from, to, partition)) = next_move(&targets, demands) {
        targets[from].remove(&partition);
        targets[to].insert(partition);
    }
    targets
}

fn least_loaded(targets: &[Partitions], demand: &Demand) -> Option<usize> {
    demand.subscribers.iter().copied().min_by_key(|member| targets[*member].len())
}

/// The fullest member gives first, so that none gives up a partition only to get another.
fn next_move(
    targets: &[Partitions],
    demands: &BTreeMap<Uuid, Demand>,
) -> Option<(usize, usize, (Uuid, u32))> {
    let mut givers: Vec<_> = (0..targets.len()).collect();
    givers.sort_by_key(|member| Reverse(targets[*member].len()));
    givers.into_iter().find_map(|from| {
        let moves = demands.iter().filter_map(|(id, demand)| {
            let partition = targets[from].range((*id, 0)..=(*id, u32::MAX)).next_back()?;
            Some((from, least_loaded(targets, demand)?, *partition))
        });
        let best = moves.min_by_key(|(_, to, _)| targets[*to].len());
        best.filter(|(_, to, _)| targets[*to].len() + 1 < targets[from].len())
    })
}
