//! How far one partition has been handed over, acked and committed. Pure.

use tokio::time::Instant;

use super::Cut;
use super::outstanding::{Outstanding, Unacked};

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
    /// When we last committed it, or saw that there is no offset to keep from expiring.
    pub(crate) committed_at: Option<Instant>,
    outstanding: Unacked,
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
        self.outstanding.void_from(to.offset);
        (self.position, self.claim) = (Some(to), None);
    }

    #[inline]
    pub(crate) fn hand_over(&mut self, handed: Outstanding) {
        self.outstanding.insert(handed);
        if let Some(claim) = &mut self.claim {
            claim.left -= handed.count;
            self.claim.take_if(|claim| claim.left == 0);
        }
    }

    /// Ends a hand-over. `None` if a seek or a rewind has voided it.
    #[inline]
    pub(crate) fn settle(&mut self, offset_before: i64, serial: u64) -> Option<Outstanding> {
        self.outstanding.remove(offset_before, serial)
    }

    /// Ends the part of a hand-over before `cut`, and returns it. The rest keeps its serial.
    #[inline]
    pub(crate) fn settle_before(&mut self, offset_before: i64, serial: u64, cut: Cut) -> Option<Outstanding> {
        let (front, rest) = self.outstanding.remove(offset_before, serial)?.split(cut, serial);
        if let Some(rest) = rest {
            self.outstanding.insert(rest);
        }
        Some(front)
    }

    #[inline]
    pub(crate) fn holds(&self, offset_before: i64, serial: u64) -> bool {
        self.outstanding.holds(offset_before, serial)
    }

    /// Makes a hand-over of its own, numbered `rest_serial`, of what comes after `cut`.
    pub(crate) fn divide(&mut self, offset_before: i64, serial: u64, cut: Cut, rest_serial: u64) {
        let Some(whole) = self.outstanding.remove(offset_before, serial) else { return };
        let (front, rest) = whole.split(cut, rest_serial);
        [front].into_iter().chain(rest).for_each(|part| self.outstanding.insert(part));
    }

    pub(crate) fn first_outstanding(&self) -> Option<&Outstanding> {
        self.outstanding.first()
    }

    pub(crate) fn outstanding_messages(&self) -> usize {
        self.outstanding.messages()
    }

    /// At most once: the messages that a crash would lose.
    #[inline]
    pub(crate) fn exposure(&self) -> usize {
        self.outstanding.messages() + self.claim.map_or(0, |claim| claim.left)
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

    /// Has the next commit send the position even if it has not moved.
    pub(crate) fn forget_commit(&mut self) {
        self.committed_point = None;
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
    fn acking_the_front_of_a_hand_over_moves_the_commit_up_to_a_rewind() {
        let mut progress = Progress::default();
        progress.hand_over(Outstanding::new(1, Position::at(0), 0, 10));
        progress.rewind(Position::at(4));
        let cut = |count, offset| Cut { count, at: Position::at(offset), next_offset: offset };
        assert_eq!(progress.settle_before(0, 1, cut(3, 3)).map(|front| front.count), Some(3));
        assert_eq!((commit(&mut progress, false), progress.holds(0, 1)), (Some(3), false));
        assert!(progress.settle_before(3, 1, cut(1, 4)).is_some());
        assert_eq!((commit(&mut progress, false), progress.outstanding_messages()), (Some(4), 0));
        assert!(progress.settle_before(4, 1, cut(1, 5)).is_none());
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
