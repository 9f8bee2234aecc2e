use std::collections::BTreeSet;

use proptest::prelude::*;

use super::*;

const PRODUCER: Sequence = Sequence { producer_id: 7, epoch: 0, first: 0 };

/// Sends all that may go, and returns each attempt with its batch, epoch and first sequence.
fn send_all(sequencer: &mut Sequencer<u32>) -> Vec<(u64, u32, i16, i32)> {
    std::iter::from_fn(|| {
        sequencer.send(Some(PRODUCER)).map(|(id, seq, batch)| (id, *batch, seq.epoch, seq.first))
    })
    .collect()
}

/// Batch 0 is stored, and batches 1 to `count`, of ten records each, are waiting.
fn warmed_up(count: u32) -> Sequencer<u32> {
    let mut sequencer = Sequencer::new(Some(PRODUCER));
    (0..=count).for_each(|batch| sequencer.push(batch, 10));
    assert_eq!(send_all(&mut sequencer), [(1, 0, 0, 0)], "the first batch goes alone");
    assert_eq!(sequencer.on_answer(1, Answer::Stored), Verdict::Stored(0));
    sequencer
}

#[test]
fn five_batches_fly_once_the_leader_has_confirmed_one() {
    let sequences: Vec<_> = send_all(&mut warmed_up(9)).iter().map(|sent| sent.3).collect();
    assert_eq!(sequences, [10, 20, 30, 40, 50]);
}

#[test]
fn without_idempotence_one_batch_flies() {
    let mut sequencer = Sequencer::new(None);
    (0..3).for_each(|batch| sequencer.push(batch, 1));
    assert_eq!(send_all(&mut sequencer), [(1, 0, -1, -1)]);
    sequencer.on_answer(1, Answer::Stored);
    assert_eq!(send_all(&mut sequencer), [(2, 1, -1, -1)]);
}

#[test]
fn a_retry_waits_for_those_behind_it_and_keeps_its_sequence() {
    let mut sequencer = warmed_up(2);
    send_all(&mut sequencer);
    assert_eq!(sequencer.on_answer(2, Answer::NotWritten), Verdict::Retry);
    assert_eq!(send_all(&mut sequencer), []);
    assert_eq!(sequencer.on_answer(3, Answer::OutOfSequence), Verdict::Retry);
    assert_eq!(send_all(&mut sequencer), [(4, 1, 0, 10)]);
}

#[test]
fn a_real_gap_is_reported_and_starts_a_new_epoch() {
    let mut sequencer = warmed_up(1);
    send_all(&mut sequencer);
    assert_eq!(sequencer.on_answer(2, Answer::OutOfSequence), Verdict::RetryAfterGap);
    assert_eq!(send_all(&mut sequencer), [(3, 1, 1, 0)]);
}

/// Batches 1 and 2 went unanswered, and 1 has expired. Attempt 4 is batch 2 again, and batch 3 waits.
fn resent_behind_an_expired_batch() -> Sequencer<u32> {
    let mut sequencer = warmed_up(2);
    send_all(&mut sequencer);
    sequencer.on_answer(2, Answer::Unknown);
    sequencer.on_answer(3, Answer::Unknown);
    assert_eq!(sequencer.abandon_oldest(), Some((1, true)));
    sequencer.push(3, 10);
    assert_eq!(send_all(&mut sequencer), [(4, 2, 0, 20)]);
    sequencer
}

#[test]
fn behind_an_expired_batch_one_that_may_be_stored_keeps_its_epoch() {
    let mut sequencer = resent_behind_an_expired_batch();
    assert_eq!(sequencer.on_answer(4, Answer::Stored), Verdict::Stored(2));
    assert_eq!(send_all(&mut sequencer), [(5, 3, 1, 0)]);
}

#[test]
fn a_batch_whose_earlier_attempt_can_still_follow_an_expired_one_gets_no_new_epoch() {
    let mut sequencer = resent_behind_an_expired_batch();
    let verdict = sequencer.on_answer(4, Answer::OutOfSequence);
    assert!(matches!(verdict, Verdict::Refused(2, Origin { may_be_written: true, .. })), "{verdict:?}");
    assert_eq!(send_all(&mut sequencer), [(5, 3, 1, 0)]);
}

#[test]
fn a_piece_cannot_pass_for_a_repeat_of_a_sibling_that_may_be_stored() {
    let mut sequencer = warmed_up(1);
    send_all(&mut sequencer);
    sequencer.on_answer(2, Answer::Unknown);
    send_all(&mut sequencer);
    let Verdict::Refused(_, origin) = sequencer.on_answer(3, Answer::Refused) else { panic!("it is kept") };
    [12, 11].into_iter().for_each(|piece| sequencer.put_back(origin, piece, 5));
    assert_eq!(send_all(&mut sequencer), [(4, 11, 0, 10)]);
    sequencer.on_answer(4, Answer::Botched);
    assert_eq!(send_all(&mut sequencer), [(5, 12, 0, 10 + (1 << 20))]);
}

#[test]
fn the_last_epoch_asks_for_a_new_producer_id() {
    let worn = Sequence { epoch: i16::MAX - 1, ..PRODUCER };
    let mut sequencer = Sequencer::new(Some(worn));
    (0..2).for_each(|batch| sequencer.push(batch, 1));
    sequencer.send(Some(PRODUCER));
    sequencer.on_answer(1, Answer::Refused);
    assert!(sequencer.has_outgrown(PRODUCER));
    let fresh = Sequence { producer_id: 8, ..PRODUCER };
    assert!(!sequencer.has_outgrown(fresh));
    assert_eq!(sequencer.send(Some(fresh)).map(|sent| sent.1), Some(fresh));
}

/// A partition's log, with Kafka's rules for one producer's batches of one record.
#[derive(Default)]
struct Log {
    batches: Vec<u32>,
    recent: VecDeque<(i16, i32)>,
}

impl Log {
    fn append(&mut self, batch: u32, epoch: i16, sequence: i32) -> Answer {
        if self.recent.contains(&(epoch, sequence)) {
            return Answer::Stored;
        }
        match self.recent.back() {
            Some(&(last_epoch, last)) if epoch == last_epoch && sequence == last + 1 => {}
            Some(&(last_epoch, _)) if epoch > last_epoch && sequence == 0 => self.recent.clear(),
            Some(_) => return Answer::OutOfSequence,
            None => {}
        }
        self.recent.push_back((epoch, sequence));
        if self.recent.len() > 5 {
            self.recent.pop_front();
        }
        self.batches.push(batch);
        Answer::Stored
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn no_run_of_faults_repeats_reorders_or_misreports_a_batch(faults in prop::collection::vec(0..14u8, 0..150)) {
        let (mut sequencer, mut log) = (Sequencer::new(Some(PRODUCER)), Log::default());
        (0..40).for_each(|batch| sequencer.push(batch, 1));
        let (mut stored, mut not_written, mut flying) = (BTreeSet::new(), BTreeSet::new(), VecDeque::new());
        let (mut faults, mut late) = (faults.into_iter(), Vec::new());
        loop {
            flying.extend(send_all(&mut sequencer));
            let Some((attempt, batch, epoch, sequence)) = flying.pop_front() else { break };
            let fault = faults.next();
            if fault == Some(0) && let Some((expired, false)) = sequencer.abandon_oldest() {
                not_written.insert(expired);
            }
            if fault == Some(6) {
                late.drain(..).for_each(|(batch, epoch, sequence)| _ = log.append(batch, epoch, sequence));
            }
            let answer = match fault {
                Some(1) => Answer::NotWritten,
                Some(2 | 7 | 8) => (late.push((batch, epoch, sequence)), Answer::Unknown).1,
                Some(3) => Answer::Refused,
                Some(9) => (log.append(batch, epoch, sequence), Answer::Botched).1,
                Some(4 | 5) => (log.append(batch, epoch, sequence), Answer::Unknown).1,
                _ => log.append(batch, epoch, sequence),
            };
            match sequencer.on_answer(attempt, answer) {
                Verdict::Stored(batch) => drop(stored.insert(batch)),
                Verdict::Refused(batch, Origin { may_be_written: false, .. }) => drop(not_written.insert(batch)),
                verdict => prop_assert_ne!(verdict, Verdict::RetryAfterGap),
            }
        }
        prop_assert!(sequencer.oldest().is_none());
        prop_assert!(log.batches.is_sorted_by(|a, b| a < b), "{:?}", log.batches);
        let written: BTreeSet<_> = log.batches.into_iter().collect();
        prop_assert!(stored.is_subset(&written) && not_written.is_disjoint(&written));
    }
}
