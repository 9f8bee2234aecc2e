use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use tokio::time::Instant;

use super::*;
use crate::batch::{BatchBuilder, BatchHeader, Compressor, record_size_bound};
use crate::consumer::settings::StartAt;
use crate::decode::{FetchedBatches, Position};
use crate::topic::{TopicId, Uuid};
use crate::{Compression, Record};

/// Stands for the whole response that a partition's batches came in.
const RESPONSE_BYTES: usize = 1 << 20;

/// A state that owns partitions 0 and 1 of topic `t`, both from offset 0.
struct Fixture {
    state: State,
    memory: MemoryMeter,
}

fn name(partition: u32) -> TopicPartition {
    TopicPartition::new("t", partition)
}

fn topic_id(uuid: u128) -> TopicId {
    TopicId { cluster_epoch: 0, uuid: Uuid(uuid) }
}

impl Fixture {
    fn new(guarantee: CommitMode) -> Self {
        let mut state = State::new(&Settings { guarantee, ..Settings::new(Some("g".to_owned())) });
        state.set_topic_id(&"t".into(), topic_id(1));
        for partition in [name(0), name(1)] {
            state.add(&partition);
            state.activate([&partition]);
        }
        for (id, ..) in state.needing_committed_offset() {
            state.on_committed_offset(id, Some((Position::at(0), "")), true);
        }
        state.take_wake();
        Self { state, memory: MemoryMeter::default() }
    }

    fn id(&self, partition: u32) -> FetchId {
        self.state.find(&name(partition)).unwrap().fetch_id()
    }

    /// Appends one batch for each offset.
    fn append(&mut self, id: FetchId, offsets: Range<i64>) {
        let mut bytes = Vec::new();
        for base_offset in offsets.clone() {
            let (mut builder, record) =
                (BatchBuilder::with_capacity(0), Record::new("t").with_value(&[0; 50_000]));
            builder.push(&record, record_size_bound(&record), 0);
            let mut batch = builder.finish(&mut Compressor::new(Compression::None));
            BatchHeader { base_offset, ..BatchHeader::parse(&batch).unwrap().unwrap() }.write(&mut batch);
            crate::batch::set_sequence_and_crc(
                &mut batch,
                crate::batch::Sequence { producer_id: -1, epoch: -1, first: -1 },
            );
            bytes.extend(batch);
        }
        let (batches, end) = FetchedBatches::scan(bytes.into(), offsets.start, Vec::new()).found.unwrap();
        self.state.append(id, batches, end, self.memory.lease(RESPONSE_BYTES), Instant::now());
    }

    /// The next message's offset and token, as `recv` would get them.
    fn recv(&mut self) -> Option<(i64, AckToken)> {
        loop {
            match self.state.next_step(1, true) {
                NextStep::Deliver(delivered) => {
                    return Some((delivered.records.entries[delivered.range.start].offset, delivered.token?));
                }
                NextStep::Decode(job) => {
                    let result = job.run(&Arc::default()).map(|decoded| (decoded, self.memory.lease(0)));
                    self.state.on_decoded(&job, result);
                }
                _ => return None,
            }
        }
    }

    fn offsets(&mut self) -> Vec<i64> {
        std::iter::from_fn(|| self.recv()).map(|(offset, _)| offset).collect()
    }

    fn commit(&mut self) -> Vec<(u32, i64)> {
        let entries = self.state.begin_commit();
        for entry in &entries {
            self.state.on_committed(entry, Instant::now());
        }
        entries.iter().map(|entry| (entry.name.partition(), entry.position.offset)).collect()
    }
}

#[test]
fn fetched_records_wake_the_reader_and_an_ordinary_ack_wakes_nobody() {
    let mut fixture = Fixture::new(CommitMode::AfterAck);
    fixture.append(fixture.id(0), 0..2);
    assert_eq!(fixture.state.take_wake(), Wake { reader: true, ..Wake::default() });
    let (_, token) = fixture.recv().unwrap();
    fixture.state.ack(token);
    assert_eq!(fixture.state.take_wake(), Wake::default());
    assert_eq!(fixture.commit(), [(0, 1)]);
}

#[test]
fn a_response_to_a_fetch_from_before_a_seek_is_dropped() {
    let mut fixture = Fixture::new(CommitMode::AfterAck);
    let before = fixture.id(0);
    fixture.state.seek(&name(0), StartAt::Offset(7)).unwrap();
    assert!(fixture.state.take_wake().fetcher);
    fixture.append(before, 0..2);
    fixture.append(fixture.id(0), 7..9);
    assert_eq!(fixture.offsets(), [7, 8]);
}

#[test]
fn a_revocation_stops_delivery_and_is_woken_by_the_last_ack() {
    let mut fixture = Fixture::new(CommitMode::AfterAck);
    let revoked = BTreeSet::from([name(0)]);
    fixture.append(fixture.id(0), 0..3);
    let (_, token) = fixture.recv().unwrap();
    fixture.state.begin_revoke(&revoked);
    assert_eq!(fixture.offsets(), [0; 0]);
    fixture.state.take_wake();

    fixture.state.ack(token);
    assert!(fixture.state.take_wake().watchers);
    assert_eq!(fixture.commit(), [(0, 1)]);

    // A partition that comes straight back keeps its buffer.
    fixture.state.finish_revoke(&revoked, true);
    fixture.state.add(&name(0));
    fixture.state.activate(&revoked);
    assert_eq!(fixture.offsets(), [1, 2]);
}

#[test]
fn under_transactions_a_partition_that_comes_straight_back_starts_at_its_first_unacked_message() {
    let mut fixture = Fixture::new(CommitMode::InTransactions);
    let revoked = BTreeSet::from([name(0)]);
    fixture.append(fixture.id(0), 0..4);
    let [(_, first), (_, second)] = [fixture.recv().unwrap(), fixture.recv().unwrap()];
    fixture.state.ack(first);
    fixture.state.begin_revoke(&revoked);
    fixture.state.finish_revoke(&revoked, false);
    fixture.state.add(&name(0));
    fixture.state.activate(&revoked);
    assert!(!fixture.state.is_unacked(second));
    fixture.append(fixture.id(0), 1..4);
    assert_eq!(fixture.offsets(), [1, 2, 3]);
}

#[test]
fn an_ack_from_an_earlier_assignment_does_not_count_in_a_reused_slot() {
    let mut fixture = Fixture::new(CommitMode::AfterAck);
    fixture.append(fixture.id(0), 0..1);
    let (_, old) = fixture.recv().unwrap();
    fixture.state.lose(&BTreeSet::from([name(0)]));
    fixture.state.add(&name(0));
    fixture.state.activate([&name(0)]);
    fixture.state.on_committed_offset(fixture.id(0), Some((Position::at(0), "")), true);
    fixture.append(fixture.id(0), 0..1);
    fixture.recv().unwrap();
    fixture.state.ack(old);
    assert_eq!(fixture.commit(), []);
}

#[test]
fn a_dropped_message_is_an_error_and_is_fetched_again() {
    let mut fixture = Fixture::new(CommitMode::AfterAck);
    fixture.append(fixture.id(0), 0..3);
    let tokens = [(); 2].map(|()| fixture.recv().unwrap().1);
    fixture.state.ack(tokens[0]);
    fixture.state.on_dropped(tokens[1]);
    assert_eq!(fixture.state.take_unacked_error().unwrap().offset(), Some(1));
    let position = fixture.state.find(&name(0)).unwrap().fetch_position();
    assert!(matches!(position, FetchPosition::At(Position { offset: 1, .. })));
}

#[test]
fn at_most_once_delivers_only_what_is_committed_and_within_max_loss() {
    let mut fixture = Fixture::new(CommitMode::BeforeDelivery { max_loss: 2 });
    fixture.append(fixture.id(0), 0..3);
    assert_eq!(fixture.offsets(), [0; 0]);
    assert!(fixture.state.take_wake().committer);
    assert_eq!(fixture.commit(), [(0, 2)]);
    assert_eq!(fixture.offsets(), [0, 1]);
    assert!(matches!(fixture.state.next_step(1, true), NextStep::WaitForAck));
}

#[test]
fn eviction_copies_outside_the_state_and_allows_delivery_meanwhile() {
    let mut fixture = Fixture::new(CommitMode::AfterAck);
    for partition in [0, 1] {
        fixture.append(fixture.id(partition), 0..6);
        fixture.state.set_paused(&name(partition), true).unwrap();
    }
    // Partition 0 fits the allowance, and partition 1 must be fetched again.
    let mut copies = fixture.state.evict(400_000, Instant::now());
    assert_eq!((copies.len(), fixture.memory.bytes()), (1, RESPONSE_BYTES));
    assert_eq!(fixture.state.find(&name(1)).unwrap().buffered_bytes(), 0);

    fixture.state.set_paused(&name(0), false).unwrap();
    assert_eq!([(); 4].map(|()| fixture.recv().unwrap().0), [0, 1, 2, 3]);
    copies[0].run(&fixture.memory);
    fixture.state.apply_copies(copies);
    assert!(fixture.memory.bytes() < 400_000);
    assert_eq!(fixture.offsets(), [4, 5]);
}

#[test]
fn a_commit_for_a_deleted_topic_confirms_nothing_in_its_successor() {
    let mut fixture = Fixture::new(CommitMode::AfterAck);
    fixture.append(fixture.id(0), 0..1);
    let (_, token) = fixture.recv().unwrap();
    fixture.state.ack(token);
    let old = fixture.state.begin_commit();

    assert_eq!(fixture.state.set_topic_id(&"t".into(), topic_id(2)).len(), 2);
    fixture.state.on_committed_offset(fixture.id(0), Some((Position::at(0), "")), true);
    fixture.append(fixture.id(0), 0..1);
    let (_, token) = fixture.recv().unwrap();
    fixture.state.ack(token);
    fixture.state.on_committed(&old[0], Instant::now());
    assert_eq!(fixture.commit(), [(0, 1)]);
}

#[test]
fn truncation_discards_the_buffer_and_goes_back_only_if_it_must() {
    for (delivered, resumed_at) in [(1, 1), (4, 2)] {
        let mut fixture = Fixture::new(CommitMode::AfterAck);
        fixture.append(fixture.id(0), 0..5);
        for _ in 0..delivered {
            fixture.recv().unwrap();
        }
        assert!(fixture.state.on_truncation(fixture.id(0), Position::at(2), 5).is_some());
        let partition = fixture.state.find(&name(0)).unwrap();
        assert_eq!((partition.position(), partition.buffered_bytes()), (Some(resumed_at), 0));
    }
}

#[test]
fn the_users_metadata_is_committed_as_it_is_unless_there_is_a_gap() {
    let mut fixture = Fixture::new(CommitMode::AfterAck);
    fixture.append(fixture.id(0), 0..2);
    let [(_, first), (_, second)] = [(); 2].map(|()| fixture.recv().unwrap());
    let state = &mut fixture.state;
    state.set_commit_metadata(&name(0), "my text".to_owned()).unwrap();
    assert_eq!(state.begin_commit()[0].metadata, "my text");

    state.ack(second);
    let both = state.begin_commit().remove(0).metadata;
    state.set_commit_metadata(&name(0), String::new()).unwrap();
    let gaps = state.begin_commit().remove(0).metadata;
    assert!(gaps.starts_with("ottla:1:"), "{gaps}");
    assert_eq!(both, format!("{gaps} my text"));

    state.set_commit_metadata(&name(0), "my text".to_owned()).unwrap();
    state.ack(first);
    assert_eq!(state.begin_commit()[0].metadata, "my text");
}

#[test]
fn precommitted_messages_are_delivered_while_another_partition_waits_for_their_memory() {
    let mut fixture = Fixture::new(CommitMode::BeforeDelivery { max_loss: 1000 });
    fixture.append(fixture.id(0), 0..1);
    fixture.append(fixture.id(1), 0..10);
    assert!(fixture.recv().is_none());
    let precommitted: i64 = fixture.commit().iter().map(|(_, offset)| offset).sum();
    fixture.state.max_decoded_bytes = 0;
    assert_eq!(fixture.offsets().len() as i64, precommitted);
}

#[test]
fn a_transaction_keeps_its_committed_gaps_when_longer_metadata_is_refused() {
    let mut fixture = Fixture::new(CommitMode::InTransactions);
    fixture.append(fixture.id(0), 0..3);
    let [first, _, third] = [(); 3].map(|()| fixture.recv().unwrap().1);
    fixture.state.ack(third);
    assert_eq!(fixture.commit(), [(0, 0)]);

    fixture.state.on_metadata_too_large(30);
    fixture.state.ack(first);
    let entry = fixture.state.begin_commit().remove(0);
    assert_eq!((entry.position.offset, entry.omits_done_offsets), (1, false));
    assert!((1..30).contains(&entry.metadata.len()));
}
