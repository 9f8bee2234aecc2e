//! Rebalances that the user's context answers in its own way.

use std::panic::{AssertUnwindSafe, catch_unwind};

use ottla::testing::{ApiKey, Fault};
use ottla_rdkafka::ClientContext;
use ottla_rdkafka::consumer::{CommitMode, Rebalance};
use ottla_rdkafka::error::{KafkaError, RDKafkaErrorCode};
use ottla_rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

use super::*;

/// Calls a function in place of the whole rebalance.
struct Replaced(fn(&BaseConsumer<Self>, bool, &mut TopicPartitionList));

impl ClientContext for Replaced {}

impl ConsumerContext for Replaced {
    fn rebalance(&self, consumer: &BaseConsumer<Self>, code: RDKafkaRespErr, list: &mut TopicPartitionList) {
        self.0(consumer, code == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS, list);
    }
}

struct BeforeRevoke(fn(&BaseConsumer<Self>));

impl ClientContext for BeforeRevoke {}

impl ConsumerContext for BeforeRevoke {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        matches!(rebalance, Rebalance::Revoke(_)).then(|| self.0(consumer));
    }
}

fn member<C: ConsumerContext>(kafka: &Kafka, settings: &[(&str, &str)], context: C) -> BaseConsumer<C> {
    let consumer: BaseConsumer<C> = kafka.config(settings).create_with_context(context).unwrap();
    consumer.subscribe(&[TOPIC]).unwrap();
    consumer
}

#[test]
fn a_context_chooses_the_offsets_and_need_not_answer_the_close() {
    let kafka = Kafka::start(1, 10);
    let consumer = member(
        &kafka,
        &[],
        Replaced(|consumer, is_assignment, list| {
            if is_assignment {
                list.set_all_offsets(Offset::Offset(7)).and_then(|()| consumer.assign(list)).unwrap();
            }
        }),
    );
    assert_eq!(next(&consumer), (0, 7));
    drop(consumer);
    assert_eq!(kafka.committed(), Offset::Offset(8));
}

#[test]
fn a_callback_may_commit_and_block() {
    for protocol in ["classic", "consumer"] {
        let kafka = Kafka::start(1, 10);
        let context = BeforeRevoke(|consumer| {
            consumer.commit_consumer_state(CommitMode::Sync).unwrap();
            assert_eq!(consumer.fetch_watermarks(TOPIC, 0, PATIENCE), Ok((0, 10)));
        });
        let consumer =
            member(&kafka, &[("enable.auto.commit", "false"), ("group.protocol", protocol)], context);
        next(&consumer);
        drop(consumer);
        assert_eq!(kafka.committed(), Offset::Offset(1));
    }
}

#[test]
fn a_revocation_whose_callback_panics_commits_nothing() {
    let kafka = Kafka::start(1, 10);
    let consumer =
        member(&kafka, &[("auto.commit.interval.ms", "0")], BeforeRevoke(|_| panic!("cannot flush")));
    next(&consumer);
    consumer.unsubscribe();
    until(|| catch_unwind(AssertUnwindSafe(|| consumer.poll(MOMENT).is_some())).is_err());
    drop(consumer);
    assert_eq!(kafka.committed(), Offset::Invalid);
}

#[test]
fn it_switches_between_subscribe_and_assign() {
    for assignor in ["range", "cooperative-sticky"] {
        let kafka = Kafka::start(1, 10);
        let consumer =
            kafka.consumer(&[("enable.auto.commit", "false"), ("partition.assignment.strategy", assignor)]);
        for _ in 0..2 {
            consumer.subscribe(&[TOPIC]).unwrap();
            assert_eq!(next(&consumer), (0, 0));
            consumer.unsubscribe();
            consumer.subscribe(&[TOPIC]).unwrap();
            assert_eq!(next(&consumer), (0, 0));
            consumer.unsubscribe();
            consumer.assign(&first_at(Offset::Offset(5))).unwrap();
            assert_eq!(next(&consumer), (0, 5));
            consumer.unassign().unwrap();
        }
    }
}

#[test]
fn a_member_that_stalls_hands_its_partitions_on_without_a_commit() {
    let kafka = Kafka::start(1, 10);
    let limits =
        [("session.timeout.ms", "3000"), ("max.poll.interval.ms", "3000"), ("auto.commit.interval.ms", "0")];
    let (stalled, other) = (kafka.consumer(&limits), kafka.consumer(&[("enable.auto.commit", "false")]));
    stalled.subscribe(&[TOPIC]).unwrap();
    next(&stalled);
    until(|| {
        std::thread::sleep(MOMENT);
        stalled.assignment_lost()
    });
    other.subscribe(&[TOPIC]).unwrap();
    assert_eq!(next(&other), (0, 0));
    drop(other);
    until(|| {
        stalled.poll(MOMENT).is_some_and(|result| {
            result.unwrap_err().rdkafka_error_code() == Some(RDKafkaErrorCode::PollExceeded)
        })
    });
    assert_eq!(next(&stalled), (0, 0));
}

#[test]
fn a_member_starts_while_its_broker_is_down() {
    let kafka = Kafka::start(1, 1);
    kafka.0.broker_down(1).unwrap();
    let consumer = kafka.consumer(&[]);
    consumer.subscribe(&[TOPIC]).unwrap();
    let code = || consumer.poll(MOMENT)?.unwrap_err().rdkafka_error_code();
    until(|| code() == Some(RDKafkaErrorCode::AllBrokersDown));
    kafka.0.broker_up(1).unwrap();
    assert_eq!(next(&consumer), (0, 0));
}

/// A member that has read one message, and commits only when it is told to.
fn manual_member(kafka: &Kafka) -> BaseConsumer {
    let consumer = kafka.consumer(&[("enable.auto.commit", "false")]);
    consumer.subscribe(&[TOPIC]).unwrap();
    next(&consumer);
    consumer
}

fn expel(kafka: &Kafka) {
    kafka.0.request_errors(RDKafkaApiKey::Heartbeat, &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_ILLEGAL_GENERATION]);
}

#[test]
fn commits_from_before_a_loss_are_not_sent_after_the_next_join() {
    let kafka = Kafka::start(1, 10);
    let (consumer, cluster) = (manual_member(&kafka), kafka.0.ottla());
    let loading = Fault::error(ApiKey::OffsetCommit, ottla::ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
    cluster.inject(loading.times(usize::MAX));
    std::thread::scope(|scope| {
        let in_flight = scope.spawn(|| consumer.commit(&first_at(Offset::Offset(2)), CommitMode::Sync));
        until(|| cluster.request_count(ApiKey::OffsetCommit) > 0);
        consumer.commit(&first_at(Offset::Offset(3)), CommitMode::Async).unwrap();
        let syncs = cluster.request_count(ApiKey::SyncGroup);
        expel(&kafka);
        until(|| {
            consumer.poll(MOMENT);
            cluster.request_count(ApiKey::SyncGroup) > syncs
        });
        cluster.clear_faults();
        assert_eq!(
            in_flight.join().unwrap(),
            Err(KafkaError::ConsumerCommit(RDKafkaErrorCode::AssignmentLost))
        );
    });
    until(|| consumer.poll(MOMENT).is_some() || consumer.assignment().unwrap().count() == 1);
    // This waits for the queued commit.
    assert_eq!(consumer.committed(PATIENCE).unwrap().elements()[0].offset(), Offset::Invalid);
    consumer.commit(&first_at(Offset::Offset(4)), CommitMode::Sync).unwrap();
    assert_eq!(kafka.committed(), Offset::Offset(4));
}

#[test]
fn a_commit_between_a_loss_and_the_next_assignment_is_refused() {
    let kafka = Kafka::start(1, 10);
    let (consumer, cluster) = (manual_member(&kafka), kafka.0.ottla());
    let joins = cluster.request_count(ApiKey::JoinGroup);
    cluster.inject(Fault::delay(ApiKey::JoinGroup, Duration::from_secs(3)));
    expel(&kafka);
    until(|| {
        consumer.poll(MOMENT);
        cluster.request_count(ApiKey::JoinGroup) > joins
    });
    let outcome = consumer.commit(&first_at(Offset::Offset(2)), CommitMode::Sync);
    assert_eq!(outcome, Err(KafkaError::ConsumerCommit(RDKafkaErrorCode::UnknownMemberId)));
    assert_eq!(kafka.committed(), Offset::Invalid);
}
