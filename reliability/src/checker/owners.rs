//! Each partition has one owner.

use std::collections::{BTreeMap, BTreeSet};

use super::group::Group;
use super::{Verdict, demand};
use crate::history::{Actor, Fact};

pub(super) fn check(group: &Group<'_>) -> Verdict {
    let mut generations = BTreeMap::<Actor, i32>::new();
    // By partition and generation.
    let mut claims = BTreeMap::<(u32, i32), Actor>::new();
    // Who believes that it owns each partition, and since when.
    let mut holders = BTreeMap::<u32, BTreeMap<Actor, usize>>::new();
    // How many more handlers may start on a partition that is lost.
    let mut late_starts = BTreeMap::<(Actor, u32), usize>::new();
    let last_generations = BTreeMap::from_iter(group.entries.iter().filter_map(|entry| match entry.fact {
        Fact::Generation(generation) => Some((entry.actor, generation)),
        _ => None,
    }));
    for (moment, entry) in group.entries.iter().enumerate() {
        let actor = entry.actor;
        let used = match &entry.fact {
            Fact::Generation(generation) => {
                generations.insert(actor, *generation);
                continue;
            }
            Fact::Revoked(partitions) | Fact::Lost(partitions) => {
                let allowed = if matches!(entry.fact, Fact::Lost(_)) { group.late_starts } else { 0 };
                for partition in partitions {
                    holders.entry(*partition).or_default().remove(&actor);
                    late_starts.insert((actor, *partition), allowed);
                }
                continue;
            }
            Fact::Assigned(partitions) => {
                for partition in partitions {
                    let holders = holders.entry(*partition).or_default();
                    for (other, since) in &*holders {
                        // One that is cut off can end before it learns that the group has moved on.
                        let is_never_told = last_generations.get(other) == generations.get(other);
                        let is_old_news = generations.get(&actor) < generations.get(other);
                        // One that wakes to a call for a rebalance lets go as if it were still a member.
                        let frozen = Fact::Frozen { process: other.process() };
                        let has_slept =
                            group.entries[*since..moment].iter().any(|entry| entry.fact == frozen);
                        let is_excused = group.is_upset_after(*other, *since)
                            || is_never_told
                            || is_old_news
                            || has_slept
                            || group.has_two_topics;
                        demand!(
                            *other != actor && is_excused,
                            OneOwner,
                            "{other:?} still has {partition} at {entry}"
                        );
                    }
                    holders.insert(actor, moment);
                }
                partitions.clone()
            }
            Fact::Delivered(rows) => {
                Vec::from_iter(BTreeSet::from_iter(rows.iter().map(|row| row.partition)))
            }
            _ => continue,
        };
        for partition in used {
            let is_held = holders.get(&partition).is_some_and(|holders| holders.contains_key(&actor));
            if !is_held && let Some(left @ 1..) = late_starts.get_mut(&(actor, partition)) {
                *left -= 1;
                continue;
            }
            demand!(is_held && generations.contains_key(&actor), OneOwner, "not its own: {entry}");
            let generation = generations[&actor];
            let first = *claims.entry((partition, generation)).or_insert(actor);
            let is_reused = group.may_reuse_generations
                && holders[&partition].get(&first).is_none_or(|since| group.is_upset_after(first, *since));
            demand!(
                group.share_a_seat(first, actor) || is_reused,
                OneOwner,
                "{first:?} too has {partition} in generation {generation}: {entry}"
            );
        }
    }
    Ok(())
}
