use std::time::Duration;

use bytes::Bytes;

use super::*;
use crate::wire::messages::*;

const SESSION: Duration = Duration::from_secs(10);
const REBALANCE: Duration = Duration::from_secs(60);
const REBALANCING: Result<(), ErrorCode> = Err(ErrorCode::REBALANCE_IN_PROGRESS);
const UNKNOWN: Result<(), ErrorCode> = Err(ErrorCode::UNKNOWN_MEMBER_ID);

struct Fixture {
    group: ClassicGroup,
    now: Instant,
    last_request_id: RequestId,
    replies: BTreeMap<RequestId, Reply>,
}

fn request(member_id: &str, protocols: &[&str]) -> JoinGroupRequest {
    let offered = |name: &&str| JoinGroupProtocol { name: name.to_string(), metadata: Bytes::new() };
    JoinGroupRequest {
        session_timeout_ms: crate::wire::millis(SESSION),
        rebalance_timeout_ms: crate::wire::millis(REBALANCE),
        member_id: member_id.to_owned(),
        protocol_type: "consumer".to_owned(),
        protocols: protocols.iter().map(offered).collect(),
        ..Default::default()
    }
}

fn identity(member_id: &str) -> MemberIdentity<'_> {
    MemberIdentity { member_id, instance_id: None }
}

impl Fixture {
    fn new() -> Self {
        Self {
            group: ClassicGroup::default(),
            now: Instant::now(),
            last_request_id: 0,
            replies: BTreeMap::new(),
        }
    }

    /// Members "a", who leads, and "b" have joined generation 2.
    fn completing() -> Self {
        let mut fixture = Self::new();
        fixture.join_new("a", &["range"]);
        fixture.join_new("b", &["range"]);
        fixture.rejoin("a");
        fixture
    }

    fn stable() -> Self {
        let mut fixture = Self::completing();
        fixture.sync("a");
        fixture.sync("b");
        fixture
    }

    fn join(&mut self, request: &JoinGroupRequest, version: i16, new_member_id: &str) -> RequestId {
        self.last_request_id += 1;
        self.group.join(
            self.now,
            &Join { client_id: "test", request, version, request_id: self.last_request_id, new_member_id },
        );
        self.last_request_id
    }

    /// Joins in a version that needs no id first.
    fn join_new(&mut self, id: &str, protocols: &[&str]) -> RequestId {
        self.join(&request("", protocols), 3, id)
    }

    fn rejoin(&mut self, id: &str) -> RequestId {
        self.join(&request(id, &["range"]), 9, "")
    }

    /// Each member's assignment is its own id.
    fn sync(&mut self, id: &str) -> RequestId {
        let assignment =
            |id: &String| SyncGroupAssignment { member_id: id.clone(), assignment: id.clone().into() };
        let request = SyncGroupRequest {
            generation_id: self.group.generation,
            member_id: id.to_owned(),
            assignments: self.group.members.keys().map(assignment).collect(),
            ..Default::default()
        };
        self.last_request_id += 1;
        self.group.sync(self.now, self.last_request_id, &request);
        self.last_request_id
    }

    fn heartbeat(&mut self, id: &str) -> Result<(), ErrorCode> {
        self.group.heartbeat(self.now, identity(id), self.group.generation)
    }

    /// Lets time pass, while these members send heartbeats.
    fn advance(&mut self, time: Duration, alive: &[&str]) {
        for _ in 0..time.as_secs() {
            self.now += Duration::from_secs(1);
            for id in alive {
                let _ = self.heartbeat(id);
            }
            if self.group.deadline().is_some_and(|deadline| deadline <= self.now) {
                self.group.tick(self.now);
            }
        }
    }

    fn reply(&mut self, request_id: RequestId) -> Option<Reply> {
        self.replies.extend(std::iter::from_fn(|| self.group.poll_reply()));
        self.replies.remove(&request_id)
    }

    #[track_caller]
    fn joined(&mut self, request_id: RequestId) -> JoinGroupResponse {
        match self.reply(request_id) {
            Some(Reply::Joined(response)) => response,
            other => panic!("not joined: {other:?}"),
        }
    }

    #[track_caller]
    fn assert_assigned(&mut self, request_id: RequestId, assignment: &str) {
        let reply = self.reply(request_id);
        assert!(
            matches!(&reply, Some(Reply::Synced(synced)) if synced.assignment == assignment),
            "{reply:?}"
        );
    }

    #[track_caller]
    fn assert_refused(&mut self, request_id: RequestId, code: ErrorCode) {
        assert_eq!(self.reply(request_id), Some(Reply::Error(code)));
    }
}

#[test]
fn a_rebalance_waits_for_a_pending_member_until_its_id_expires() {
    let mut fixture = Fixture::new();
    for id in ["a", "b"] {
        let request_id = fixture.join(&request("", &["range"]), 4, id);
        let response = fixture.joined(request_id);
        assert_eq!((response.error_code, &*response.member_id), (ErrorCode::MEMBER_ID_REQUIRED, id));
    }
    let a = fixture.rejoin("a");
    assert_eq!(fixture.reply(a), None);
    fixture.advance(SESSION, &[]);
    assert_eq!(fixture.joined(a).generation_id, 1);
    let b = fixture.rejoin("b");
    fixture.assert_refused(b, ErrorCode::UNKNOWN_MEMBER_ID);
}

#[test]
fn a_follower_waits_for_the_leaders_assignment_without_expiring() {
    let mut fixture = Fixture::completing();
    let b = fixture.sync("b");
    fixture.advance(SESSION * 2, &["a"]);
    assert_eq!(fixture.reply(b), None);
    fixture.sync("a");
    fixture.assert_assigned(b, "b");
}

#[test]
fn a_leader_that_never_syncs_is_removed() {
    let mut fixture = Fixture::completing();
    let b = fixture.sync("b");
    fixture.advance(REBALANCE, &["a"]);
    fixture.assert_refused(b, ErrorCode::REBALANCE_IN_PROGRESS);
    assert_eq!(fixture.heartbeat("a"), UNKNOWN);
}

#[test]
fn only_the_leader_or_a_changed_follower_starts_a_rebalance() {
    let mut fixture = Fixture::stable();
    let b = fixture.rejoin("b");
    assert_eq!((fixture.joined(b).generation_id, fixture.heartbeat("a")), (2, Ok(())));
    fixture.join(&request("b", &["range", "sticky"]), 9, "");
    assert_eq!(fixture.heartbeat("a"), REBALANCING);

    let mut fixture = Fixture::stable();
    fixture.rejoin("a");
    assert_eq!(fixture.heartbeat("b"), REBALANCING);
}

#[test]
fn a_silent_member_is_removed_when_its_session_ends() {
    let mut fixture = Fixture::stable();
    fixture.advance(SESSION, &["b"]);
    assert_eq!((fixture.heartbeat("a"), fixture.heartbeat("b")), (UNKNOWN, REBALANCING));
}

#[test]
fn a_member_that_does_not_rejoin_is_removed_at_the_rebalance_timeout() {
    let mut fixture = Fixture::stable();
    let c = fixture.join_new("c", &["range"]);
    fixture.rejoin("b");
    fixture.advance(REBALANCE - Duration::from_secs(1), &["a"]);
    assert_eq!(fixture.reply(c), None);
    fixture.advance(Duration::from_secs(1), &["a"]);
    let response = fixture.joined(c);
    assert_eq!((response.generation_id, &*response.leader, response.members.len()), (3, "b", 0));
    assert_eq!(fixture.heartbeat("a"), UNKNOWN);
}

#[test]
fn the_majority_chooses_among_the_protocols_that_all_offer() {
    let mut fixture = Fixture::new();
    fixture.join_new("a", &["sticky", "range"]);
    fixture.join_new("b", &["own", "range", "sticky"]);
    let c = fixture.join_new("c", &["range", "sticky"]);
    let d = fixture.join_new("d", &["own"]);
    fixture.assert_refused(d, ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
    fixture.join(&request("a", &["sticky", "range"]), 9, "");
    assert_eq!(fixture.joined(c).protocol_name.as_deref(), Some("range"));
}

#[test]
fn a_waiting_join_ends_when_its_member_leaves_or_the_coordinator_moves() {
    let mut fixture = Fixture::stable();
    let c = fixture.join_new("c", &["range"]);
    let d = fixture.join_new("d", &["range"]);
    assert_eq!(fixture.group.leave(fixture.now, identity("c")), Ok(()));
    fixture.assert_refused(c, ErrorCode::UNKNOWN_MEMBER_ID);
    fixture.group.change_coordinator(fixture.now);
    fixture.assert_refused(d, ErrorCode::NOT_COORDINATOR);
}

#[test]
fn a_restarted_static_leader_takes_over_without_a_rebalance() {
    let mut fixture = Fixture::new();
    let request = JoinGroupRequest { group_instance_id: Some("host".to_owned()), ..request("", &["range"]) };
    fixture.join(&request, 9, "old");
    fixture.sync("old");

    let request_id = fixture.join(&request, 9, "new");
    let response = fixture.joined(request_id);
    assert_eq!((response.generation_id, &*response.leader, response.skip_assignment), (1, "new", true));
    let request_id = fixture.sync("new");
    fixture.assert_assigned(request_id, "old");
    let old = MemberIdentity::new("old", &request.group_instance_id);
    assert_eq!(fixture.group.heartbeat(fixture.now, old, 1), Err(ErrorCode::FENCED_INSTANCE_ID));

    let request_id = fixture.join(&request, 8, "newer");
    assert_eq!(fixture.joined(request_id).leader, "new");
}

#[test]
fn commits_need_the_current_generation_unless_the_group_is_empty() {
    let commit = |fixture: &mut Fixture, id, generation| {
        fixture.group.validate_offset_commit(fixture.now, identity(id), generation)
    };
    assert_eq!(commit(&mut Fixture::completing(), "a", 2), REBALANCING);

    let mut fixture = Fixture::stable();
    assert_eq!(commit(&mut fixture, "a", 1), Err(ErrorCode::ILLEGAL_GENERATION));
    assert_eq!(commit(&mut fixture, "", -1), UNKNOWN);
    assert_eq!(fixture.group.leave(fixture.now, identity("b")), Ok(()));
    assert_eq!(commit(&mut fixture, "a", 2), Ok(()));
    assert_eq!(fixture.group.leave(fixture.now, identity("a")), Ok(()));
    assert_eq!(commit(&mut fixture, "a", 2), UNKNOWN);
    assert_eq!(commit(&mut fixture, "", -1), Ok(()));
}
