use super::heartbeat::{by_topic, flatten};
use super::*;
use crate::wire::messages::*;

const SECOND: Duration = Duration::from_secs(1);
const TIMING: Timing = Timing { heartbeat: SECOND, session: Duration::from_secs(10) };

/// The member's epoch, and its partition numbers if the response has them.
type Answer = Result<(i32, Option<Vec<u32>>), ErrorCode>;

struct Coordinator {
    group: ConsumerGroup,
    now: Instant,
    topics: BTreeMap<&'static str, TopicShape>,
}

fn shape(id: u128, partitions: u32) -> TopicShape {
    TopicShape { id: Uuid(id), partitions }
}

fn beat(id: &str, member_epoch: i32) -> ConsumerHeartbeatRequest {
    ConsumerHeartbeatRequest {
        group_id: "g".into(),
        member_id: id.into(),
        member_epoch,
        ..Default::default()
    }
}

fn owning(id: &str, epoch: i32, owned: &[u32]) -> ConsumerHeartbeatRequest {
    let owned = by_topic(&owned.iter().map(|index| (Uuid(1), *index)).collect());
    ConsumerHeartbeatRequest { topic_partitions: Some(owned.topic_partitions), ..beat(id, epoch) }
}

fn join(id: &str) -> ConsumerHeartbeatRequest {
    let subscribed_topic_names = Some(vec!["logs".into()]);
    ConsumerHeartbeatRequest { rebalance_timeout_ms: 5000, subscribed_topic_names, ..owning(id, 0, &[]) }
}

fn told(epoch: i32, partitions: &[u32]) -> Answer {
    Ok((epoch, Some(partitions.to_vec())))
}

impl Coordinator {
    fn new(partitions: u32) -> Self {
        let topics = [("logs", shape(1, partitions))].into();
        Self { group: ConsumerGroup::default(), now: Instant::now(), topics }
    }

    fn send(&mut self, request: ConsumerHeartbeatRequest) -> Answer {
        validate_heartbeat(&request, 1).map_err(|refusal| refusal.code)?;
        let find_topic = &|name: &str| self.topics.get(name).copied();
        let heartbeat = Heartbeat {
            request: &request,
            member_id: &request.member_id,
            client_id: "test",
            timing: TIMING,
            find_topic,
        };
        let response = self.group.heartbeat(self.now, &heartbeat)?;
        let numbers = |it: TargetAssignment| flatten(&it.topic_partitions).iter().map(|it| it.1).collect();
        Ok((response.member_epoch, response.assignment.0.map(numbers)))
    }

    fn wait(&mut self, time: Duration) {
        self.now += time;
        self.group.tick(self.now);
    }

    /// "a" is in epoch 1, and has been told to give partition 1 up for "b".
    fn mid_handover() -> Self {
        let mut it = Self::new(2);
        assert_eq!(it.send(join("a")), told(1, &[0, 1]));
        assert_eq!(it.send(join("b")), told(2, &[]));
        assert_eq!(it.send(beat("a", 1)), told(1, &[0]));
        it
    }

    fn targets(&self) -> Vec<Partitions> {
        self.group.members.values().map(|member| member.target.clone()).collect()
    }
}

#[test]
fn a_partition_moves_only_once_its_owner_stops_listing_it() {
    let mut it = Coordinator::mid_handover();
    for request in [beat("a", 1), owning("a", 1, &[0, 1])] {
        assert_eq!(it.send(request), Ok((1, None)));
        assert_eq!(it.send(beat("b", 2)), Ok((2, None)));
    }
    assert_eq!(it.send(owning("a", 1, &[0])), Ok((2, None)));
    assert_eq!(it.send(beat("b", 2)), told(2, &[1]));
    assert_eq!(it.send(beat("a", LEAVE_EPOCH)), Ok((LEAVE_EPOCH, None)));
    assert_eq!(it.send(beat("b", 2)), told(3, &[0, 1]));
}

#[test]
fn the_previous_epoch_passes_only_with_proof_that_nothing_else_is_held() {
    let mut it = Coordinator::mid_handover();
    it.send(owning("a", 1, &[0])).unwrap();
    for request in [beat("a", 1), owning("a", 1, &[0, 1]), owning("a", 3, &[0])] {
        assert_eq!(it.send(request), Err(ErrorCode::FENCED_MEMBER_EPOCH));
    }
    assert_eq!(it.send(owning("a", 1, &[0])), Ok((2, None)));
    assert_eq!(it.send(join("a")), told(2, &[0]));
}

#[test]
fn slow_and_silent_members_are_removed() {
    let mut it = Coordinator::mid_handover();
    it.wait(SECOND * 4);
    assert_eq!(it.send(beat("a", 1)), Ok((1, None)));
    assert_eq!(it.group.deadline(), Some(it.now + SECOND));
    it.wait(SECOND);
    assert_eq!(it.send(beat("a", 1)), Err(ErrorCode::UNKNOWN_MEMBER_ID));
    assert_eq!(it.send(beat("b", 2)), told(3, &[0, 1]));
    it.wait(TIMING.session);
    assert!(it.group.is_empty());
}

#[test]
fn a_static_member_is_replaced_only_after_it_leaves_and_without_a_rebalance() {
    let fixed = |request| ConsumerHeartbeatRequest { instance_id: Some("host".into()), ..request };
    let mut it = Coordinator::new(1);
    assert_eq!(it.send(fixed(join("old"))), told(1, &[0]));
    assert_eq!(it.send(join("other")), told(2, &[]));
    assert_eq!(it.send(fixed(join("new"))), Err(ErrorCode::UNRELEASED_INSTANCE_ID));
    assert_eq!(it.send(fixed(beat("old", -2))), Ok((-2, None)));
    assert_eq!(it.send(fixed(join("new"))), told(2, &[0]));
    assert_eq!(it.send(beat("other", 2)), Ok((2, None)));
    assert_eq!(it.send(fixed(beat("old", 1))), Err(ErrorCode::FENCED_INSTANCE_ID));
}

#[test]
fn the_target_follows_the_topic() {
    let mut it = Coordinator::new(1);
    it.topics.clear();
    assert_eq!(it.send(join("a")), told(1, &[]));
    it.topics.insert("logs", shape(1, 1));
    assert_eq!(it.send(beat("a", 1)), told(2, &[0]));
    it.topics.insert("logs", shape(1, 2));
    assert_eq!(it.send(beat("a", 2)), told(3, &[0, 1]));
    it.topics.insert("logs", shape(2, 1));
    assert_eq!(it.send(beat("a", 3)), told(3, &[]));
    assert_eq!(it.send(owning("a", 3, &[])), told(4, &[0]));
    it.topics.clear();
    assert_eq!(it.send(beat("a", 4)), told(4, &[]));
}

#[test]
fn incomplete_requests_are_refused() {
    let mut it = Coordinator::new(1);
    for request in [
        join(""),
        beat("a", -2),
        beat("a", -3),
        ConsumerHeartbeatRequest { rebalance_timeout_ms: -1, ..join("a") },
        ConsumerHeartbeatRequest { subscribed_topic_names: None, ..join("a") },
        ConsumerHeartbeatRequest { topic_partitions: None, ..join("a") },
        ConsumerHeartbeatRequest { topic_partitions: owning("a", 0, &[0]).topic_partitions, ..join("a") },
        ConsumerHeartbeatRequest { rack_id: Some(String::new()), ..join("a") },
        ConsumerHeartbeatRequest { subscribed_topic_regex: Some("l.*".into()), ..join("a") },
    ] {
        assert_eq!(it.send(request.clone()), Err(ErrorCode::INVALID_REQUEST), "{request:?}");
    }
    let request = ConsumerHeartbeatRequest { server_assignor: Some("sticky".into()), ..join("a") };
    assert_eq!(it.send(request), Err(ErrorCode::UNSUPPORTED_ASSIGNOR));
}

#[test]
fn an_earlier_epoch_can_commit_only_what_the_member_has_held_since() {
    let mut it = Coordinator::mid_handover();
    it.send(owning("a", 1, &[0])).unwrap();
    let commit =
        |it: &Coordinator, epoch, index| it.group.admit_commit("a", epoch, 9, &[(Uuid(1), index)].into());
    let stale = Err(ErrorCode::STALE_MEMBER_EPOCH);
    assert_eq!([commit(&it, 1, 0), commit(&it, 1, 1), commit(&it, 3, 0)], [Ok(()), stale, stale]);

    it.send(beat("b", LEAVE_EPOCH)).unwrap();
    assert_eq!(it.send(beat("a", 2)), told(3, &[0, 1]));
    assert_eq!([commit(&it, 1, 0), commit(&it, 2, 1), commit(&it, 3, 1)], [Ok(()), stale, Ok(())]);
}

#[test]
fn offsets_need_a_member_and_its_epoch() {
    let (group, first) = (Coordinator::mid_handover().group, [(Uuid(1), 0)].into());
    assert_eq!(group.admit_commit("a", 1, 9, &first), Ok(()));
    assert_eq!(group.admit_commit("a", 1, 8, &first), Err(ErrorCode::UNSUPPORTED_VERSION));
    assert_eq!(group.admit_commit("b", 1, 9, &first), Err(ErrorCode::STALE_MEMBER_EPOCH));
    assert_eq!(group.admit_commit("", -1, 9, &first), Err(ErrorCode::UNKNOWN_MEMBER_ID));
    assert_eq!(group.admit_offset_fetch(None, -1), Ok(()));
    assert_eq!(group.admit_offset_fetch(Some(""), -1), Err(ErrorCode::UNKNOWN_MEMBER_ID));
    assert_eq!(group.admit_offset_fetch(Some("a"), 2), Err(ErrorCode::STALE_MEMBER_EPOCH));
}

#[test]
fn uniform_stays_balanced_and_moves_partitions_only_to_the_newcomer() {
    let mut it = Coordinator::new(1000);
    for id in 'a'..='k' {
        let before = it.targets();
        it.send(join(&id.to_string())).unwrap();
        let after = it.targets();
        assert!(before.iter().zip(&after).all(|(before, after)| after.is_subset(before)));
        assert!(after.iter().all(|target| matches!(target.len() - 1000 / after.len(), 0 | 1)));
        assert_eq!(after.iter().flatten().collect::<BTreeSet<_>>().len(), 1000);
    }
}

#[test]
fn range_cuts_each_topic_among_its_subscribers() {
    let mut it = Coordinator::new(3);
    it.topics.insert("more", shape(2, 1));
    it.send(ConsumerHeartbeatRequest { server_assignor: Some("range".into()), ..join("b") }).unwrap();
    let subscribed_topic_names = Some(vec!["logs".into(), "more".into()]);
    it.send(ConsumerHeartbeatRequest { subscribed_topic_names, ..join("a") }).unwrap();
    let (logs, more) = (Uuid(1), Uuid(2));
    assert_eq!(it.targets(), [[(logs, 0), (logs, 1), (more, 0)].into(), [(logs, 2)].into()]);
}
