//! How far one partition has been handed over, acked and committed. Pure.

use std::collections::BTreeMap;

use super::Cut;

/// The next offset to read, with the leader epoch of the record before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    pub(crate) offset: i64,
    pub(crate) epoch: i32,
}

impl Position {
    pub(crate) fn at(offset: i64) -> Self {
        Self { offset, epoch: -1 }
    }
}

/// Messages that were handed over together, and are not yet acked.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Outstanding {
    /// Tells this hand-over from an earlier one of the same offsets.
    pub(crate) serial: u64,
    pub(crate) before: Position,
    pub(crate) first_offset: i64,
    pub(crate) count: usize,
    /// A rewind has voided what lies from this offset on.
    void_from: i64,
}

impl Outstanding {
    #[inline]
    pub(crate) fn new(serial: u64, before: Position, first_offset: i64, count: usize) -> Self {
        Self { serial, before, first_offset, count, void_from: i64::MAX }
    }
}

/// At most once: messages that are committed, or about to be, before they are handed over.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Claim {
    pub(crate) until: Position,
    pub(crate) left: usize,
    pub(crate) is_committed: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Progress {
    /// `None` while it is being looked up.
    pub(crate) position: Option<Position>,
    pub(crate) claim: Option<Claim>,
    /// By the offset before each. It grows with what the user holds, not with how long one is held.
    outstanding: BTreeMap<i64, Outstanding>,
    outstanding_messages: usize,
    /// The point that the coordinator is known to have, or that the user has overruled.
    committed_point: Option<i64>,
    /// An offset that the user committed. We do not commit below it.
    floor: Option<i64>,
}

impl Progress {
    pub(crate) fn resume_from_commit(&mut self, committed: Position) {
        self.position = Some(committed);
        self.committed_point = Some(committed.offset);
    }

    /// Jumps, and forgets all that is outstanding.
    pub(crate) fn jump(&mut self, position: Option<Position>) {
        *self = Self { position, committed_point: self.committed_point, ..Self::default() };
    }

    /// Goes back. What is outstanding from before `to` still counts.
    pub(crate) fn rewind(&mut self, to: Position) {
        let forgotten = self.outstanding.split_off(&to.offset);
        self.outstanding_messages -= forgotten.values().map(|handed| handed.count).sum::<usize>();
        if let Some(last) = self.outstanding.values_mut().next_back() {
            last.void_from = last.void_from.min(to.offset);
        }
        (self.position, self.claim) = (Some(to), None);
    }

    #[inline]
    pub(crate) fn hand_over(&mut self, handed: Outstanding) {
        self.outstanding.insert(handed.before.offset, handed);
        self.outstanding_messages += handed.count;
        if let Some(claim) = &mut self.claim {
            claim.left -= handed.count;
            self.claim.take_if(|claim| claim.left == 0);
        }
    }

    /// Ends a hand-over. `None` if a seek or a rewind has voided it.
    #[inline]
    pub(crate) fn settle(&mut self, offset_before: i64, serial: u64) -> Option<Outstanding> {
        let std::collections::btree_map::Entry::Occupied(entry) = self.outstanding.entry(offset_before)
        else {
            return None;
        };
        let handed = (entry.get().serial == serial).then(|| entry.remove())?;
        self.outstanding_messages -= handed.count;
        Some(handed)
    }

    #[inline]
    pub(crate) fn holds(&self, offset_before: i64, serial: u64) -> bool {
        self.outstanding.get(&offset_before).is_some_and(|handed| handed.serial == serial)
    }

    /// Makes a hand-over of its own, numbered `rest_serial`, of what comes after `cut`.
    #[inline]
    pub(crate) fn divide(&mut self, offset_before: i64, serial: u64, cut: Cut, rest_serial: u64) {
        let Some(front) = self.outstanding.get_mut(&offset_before).filter(|front| front.serial == serial)
        else {
            return;
        };
        let count = std::mem::replace(&mut front.count, cut.count) - cut.count;
        let rest = Outstanding {
            serial: rest_serial,
            before: cut.at,
            first_offset: cut.next_offset,
            count,
            ..*front
        };
        if cut.at.offset < rest.void_from {
            self.outstanding.insert(cut.at.offset, rest);
        } else {
            self.outstanding_messages -= count;
        }
    }

    pub(crate) fn first_outstanding(&self) -> Option<&Outstanding> {
        self.outstanding.values().next()
    }

    pub(crate) fn outstanding_messages(&self) -> usize {
        self.outstanding_messages
    }

    /// At most once: the messages that a crash would lose.
    #[inline]
    pub(crate) fn exposure(&self) -> usize {
        self.outstanding_messages + self.claim.map_or(0, |claim| claim.left)
    }

    /// Where the next owner should start.
    fn commit_point(&self, at_most_once: bool) -> Option<Position> {
        let held_back = if at_most_once {
            self.claim.map(|claim| claim.until)
        } else {
            self.first_outstanding().map(|handed| handed.before)
        };
        held_back.or(self.position)
    }

    pub(crate) fn has_news(&self, at_most_once: bool) -> bool {
        self.commit_point(at_most_once).is_some_and(|Position { offset, .. }| {
            Some(offset) != self.committed_point && self.floor.is_none_or(|floor| offset > floor)
        })
    }

    /// What to commit, if anything. Until it is confirmed, the coordinator may have either offset.
    pub(crate) fn begin_commit(&mut self, at_most_once: bool) -> Option<Position> {
        let point = self.commit_point(at_most_once)?;
        let is_due = self.has_news(at_most_once) || self.claim.is_some_and(|claim| !claim.is_committed);
        is_due.then(|| {
            self.committed_point = None;
            point
        })
    }

    pub(crate) fn confirm_commit(&mut self, offset: i64) {
        self.committed_point = Some(offset);
        if let Some(claim) = self.claim.as_mut().filter(|claim| claim.until.offset == offset) {
            claim.is_committed = true;
        }
    }

    /// The user's offset stands until acks move past it.
    pub(crate) fn overrule_commit(&mut self, offset: i64) {
        self.committed_point = self.commit_point(false).map(|point| point.offset);
        self.floor = Some(offset);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn hand_over(progress: &mut Progress, offsets: std::ops::Range<i64>) {
        for offset in offsets {
            let before = Position::at(offset);
            progress.hand_over(Outstanding::new(offset as u64, before, offset, 1));
            progress.position = Some(Position::at(offset + 1));
        }
    }

    fn commit(progress: &mut Progress, at_most_once: bool) -> Option<i64> {
        let offset = progress.begin_commit(at_most_once)?.offset;
        progress.confirm_commit(offset);
        Some(offset)
    }

    proptest! {
        #[test]
        fn a_commit_never_passes_an_unacked_message(order in Just(Vec::from_iter(0..20_i64)).prop_shuffle()) {
            let mut progress = Progress::default();
            hand_over(&mut progress, 0..20);
            for (done, offset) in order.iter().enumerate() {
                prop_assert!(progress.settle(*offset, *offset as u64).is_some());
                let lowest_unacked = order[done + 1..].iter().min().copied().unwrap_or(20);
                prop_assert_eq!(progress.commit_point(false).map(|point| point.offset), Some(lowest_unacked));
            }
        }
    }

    #[test]
    fn an_ack_from_before_a_rewind_does_not_count_for_the_second_delivery() {
        let mut progress = Progress::default();
        hand_over(&mut progress, 0..2);
        progress.rewind(Position::at(1));
        progress.hand_over(Outstanding::new(9, Position::at(1), 1, 1));
        assert!(progress.settle(1, 1).is_none());
        assert!(progress.settle(0, 0).is_some());
        assert_eq!(progress.outstanding_messages(), 1);
    }

    #[test]
    fn dividing_a_hand_over_does_not_revive_the_part_that_a_rewind_voided() {
        let mut progress = Progress::default();
        progress.hand_over(Outstanding::new(1, Position::at(0), 0, 10));
        progress.rewind(Position::at(4));
        let cut = |count, offset| Cut { count, at: Position::at(offset), next_offset: offset };
        progress.divide(0, 1, cut(3, 3), 2);
        progress.divide(3, 2, cut(1, 4), 3);
        assert_eq!([progress.holds(0, 1), progress.holds(3, 2), progress.holds(4, 3)], [true, true, false]);
        assert_eq!(progress.outstanding_messages(), 4);
    }

    #[test]
    fn the_unused_part_of_a_claim_is_given_back() {
        let mut progress = Progress::default();
        progress.resume_from_commit(Position::at(0));
        progress.claim = Some(Claim { until: Position::at(10), left: 10, is_committed: false });
        assert_eq!(commit(&mut progress, true), Some(10));
        hand_over(&mut progress, 0..3);
        assert_eq!((commit(&mut progress, true), progress.exposure()), (None, 10));
        progress.claim = None;
        assert_eq!(commit(&mut progress, true), Some(3));
    }

    #[test]
    fn a_commit_that_was_not_confirmed_is_due_again() {
        let mut progress = Progress::default();
        progress.resume_from_commit(Position::at(0));
        progress.jump(Some(Position::at(5)));
        assert!(progress.begin_commit(false).is_some());
        progress.jump(Some(Position::at(0)));
        assert_eq!(commit(&mut progress, false), Some(0));
    }

    #[test]
    fn acks_do_not_undo_an_offset_that_the_user_committed() {
        let mut progress = Progress::default();
        hand_over(&mut progress, 0..5);
        progress.overrule_commit(3);
        let commits = [0, 1, 2, 3]
            .map(|offset| (progress.settle(offset, offset as u64), commit(&mut progress, false)).1);
        assert_eq!(commits, [None, None, None, Some(4)]);
    }
}
