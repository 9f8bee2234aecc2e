//! The assignor that moves as little as it can.

use std::collections::{BTreeMap, BTreeSet};

use super::{Assignment, Assignor, Group};
use crate::TopicPartition;

/// Kafka's `cooperative-sticky`: members keep what they own, as far as an even load allows, and go
/// on reading it during a rebalance.
#[derive(Clone, Copy, Debug, Default)]
pub struct CooperativeSticky;

/// The partitions of topics that have the same subscribers, and so can stand in for each other.
struct Pool {
    /// What each subscriber holds, with what it owned before coming first.
    held: BTreeMap<usize, Vec<TopicPartition>>,
    unowned: Vec<TopicPartition>,
}

impl Assignor for CooperativeSticky {
    fn name(&self) -> &str {
        "cooperative-sticky"
    }

    fn is_cooperative(&self) -> bool {
        true
    }

    fn assign(&self, group: &Group) -> Assignment {
        let mut pools = pools_of(group);
        let mut loads = vec![0; group.members().len()];
        for (member, held) in pools.iter().flat_map(|pool| &pool.held) {
            loads[*member] += held.len();
        }
        // Pools with few subscribers have the least choice, so they choose first.
        pools.sort_by_key(|pool| pool.held.len());
        pools.iter_mut().for_each(|pool| pool.deal(&mut loads));
        // Every move lowers the sum of the squared loads, so this ends.
        while pools.iter_mut().map(|pool| pool.level(&mut loads)).sum::<usize>() > 0 {}

        let mut assignment = Assignment::new();
        for (member, held) in pools.into_iter().flat_map(|pool| pool.held) {
            held.into_iter().for_each(|partition| assignment.give(partition, &group.members()[member]));
        }
        assignment
    }
}

fn pools_of(group: &Group) -> Vec<Pool> {
    let members = group.members().iter().enumerate();
    let owners: BTreeMap<_, _> =
        members.flat_map(|(index, member)| member.owned().map(move |p| (p, index))).collect();
    let mut pools = BTreeMap::new();
    for (partitions, subscribers) in group.by_topic() {
        let pool = pools.entry(subscribers).or_insert_with_key(|subscribers: &Vec<usize>| Pool {
            held: subscribers.iter().map(|member| (*member, Vec::new())).collect(),
            unowned: Vec::new(),
        });
        for partition in partitions {
            let owner = owners.get(&partition).and_then(|owner| pool.held.get_mut(owner));
            owner.unwrap_or(&mut pool.unowned).push(partition);
        }
    }
    pools.into_values().collect()
}

impl Pool {
    fn by_load(&self, loads: &[usize]) -> BTreeSet<(usize, usize)> {
        self.held.keys().map(|member| (loads[*member], *member)).collect()
    }

    /// Gives each unowned partition to the subscriber with the least.
    fn deal(&mut self, loads: &mut [usize]) {
        let mut by_load = self.by_load(loads);
        for partition in self.unowned.drain(..) {
            let Some((_, member)) = by_load.pop_first() else { return };
            self.held.entry(member).or_default().push(partition);
            loads[member] += 1;
            by_load.insert((loads[member], member));
        }
    }

    /// Moves partitions from the busiest to the idlest while that helps, and counts the moves.
    fn level(&mut self, loads: &mut [usize]) -> usize {
        let (mut by_load, mut moves) = (self.by_load(loads), 0);
        while let Some((most, giver)) = by_load.pop_last()
            && by_load.first().is_some_and(|(least, _)| least + 1 < most)
        {
            // A member whose load is all in other pools has nothing to give here.
            let Some(partition) = self.held.entry(giver).or_default().pop() else { continue };
            let Some((_, taker)) = by_load.pop_first() else { break };
            self.held.entry(taker).or_default().push(partition);
            loads[giver] -= 1;
            loads[taker] += 1;
            by_load.extend([(loads[giver], giver), (loads[taker], taker)]);
            moves += 1;
        }
        moves
    }
}
