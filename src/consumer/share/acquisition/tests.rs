use super::*;
use crate::ErrorKind;
use crate::batch::{BatchBuilder, Compressor, RawBatch, record_size_bound};
use crate::monitoring::{ClientMeters, ShareMeters};
use crate::wire::messages::acknowledge_type::{ACCEPT, GAP, RELEASE, RENEW};

const LOCK: Duration = Duration::from_secs(30);

/// Offsets 0 to 5, of which the first `delivered` have been delivered.
fn acquire(now: Instant, delivered: usize) -> Acquisition {
    let signals = Arc::new(Signals::new(ShareMeters::new(&ClientMeters::new("c"), "g")));
    let partition = TopicPartition::new("t", 0);
    let origin = Origin { session: 0, id: (Uuid(1), 0), partition, time: now, lock_duration: LOCK };
    let acquisition = Acquisition::new(origin, 0..6, 1, None, signals);
    assert_eq!(acquisition.deliver(&entries(), delivered), 0..delivered);
    acquisition
}

fn entries() -> Vec<RecordEntry> {
    let (mut builder, record) = (BatchBuilder::with_capacity(0), crate::Record::new("t"));
    for _ in 0..6 {
        builder.push(&record, record_size_bound(&record), 0);
    }
    RawBatch::decode_whole(&builder.finish(&mut Compressor::new(crate::Compression::None))).unwrap().1
}

fn send(acquisition: &Acquisition, is_renewal: bool) -> Vec<(i64, i64, i8)> {
    let mut batches = Vec::new();
    acquisition.send(is_renewal, &mut batches);
    batches.iter().map(|batch| (batch.first_offset, batch.last_offset, batch.acknowledge_types[0])).collect()
}

#[test]
fn neighbours_of_one_type_are_sent_as_one_range_and_only_once() {
    let now = Instant::now();
    let acquisition = acquire(now, 4);
    acquisition.acknowledge_queued(5..6, AckType::Gap);
    acquisition.acknowledge(&(2..3), AckType::Release);
    acquisition.acknowledge(&(0..6), AckType::Accept);
    assert_eq!(send(&acquisition, false), [(0, 1, ACCEPT), (2, 2, RELEASE), (3, 3, ACCEPT), (5, 5, GAP)]);
    assert_eq!(send(&acquisition, false), []);
    assert!(acquisition.outcome(&(0..1), false).is_none());
    acquisition.on_stored(now);
    assert!(acquisition.outcome(&(0..4), false).unwrap().is_ok());
    assert_eq!(acquisition.progress(now, Renewing::Queued).unacknowledged, 1);
}

#[test]
fn an_expired_lock_is_left_out_so_that_it_cannot_fail_a_renewed_one() {
    let start = Instant::now();
    let acquisition = acquire(start, 6);
    acquisition.renew(&(1..2));
    assert_eq!(send(&acquisition, true), [(1, 1, RENEW)]);
    acquisition.on_stored(start + LOCK / 2);
    assert_eq!(acquisition.progress(start + LOCK, Renewing::Queued).check_at, Some(start + LOCK * 3 / 2));
    acquisition.acknowledge(&(0..2), AckType::Accept);
    assert_eq!(send(&acquisition, false), [(1, 1, ACCEPT)]);
    assert_eq!(acquisition.outcome(&(0..1), false).unwrap().unwrap_err().kind(), ErrorKind::LockLost);
    assert_eq!(acquisition.signals.take_unannounced().unwrap().0, 1);
}

#[test]
fn locks_are_renewed_after_a_third_of_their_time_and_delivered_ones_only_under_run() {
    let start = Instant::now();
    for (renewing, first) in [(Renewing::Queued, 2), (Renewing::QueuedAndDelivered, 0)] {
        let acquisition = acquire(start, 2);
        let progress = acquisition.progress(start, renewing);
        assert_eq!((progress.has_pending_renewal, progress.check_at), (false, Some(start + LOCK / 3)));
        assert!(acquisition.progress(start + LOCK / 3, renewing).has_pending_renewal);
        assert_eq!(send(&acquisition, true), [(first, 5, RENEW)]);
    }
}

#[test]
fn a_record_that_was_released_or_lost_while_it_waited_is_not_delivered() {
    let acquisition = acquire(Instant::now(), 1);
    acquisition.acknowledge_queued(1..2, AckType::Release);
    acquisition.lose(&(4..5), &Error::new(ErrorKind::LockLost, "gone"));
    assert_eq!(acquisition.deliver(&entries()[1..], 9), 1..3);
    assert_eq!(acquisition.deliver(&entries()[4..], 9), 1..2);
}
