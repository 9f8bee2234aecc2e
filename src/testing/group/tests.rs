use std::time::Duration;

use bytes::Bytes;

use super::*;
use crate::wire::messages::*;

const SESSION: Duration = Duration::from_secs(10);
const REBALANCE: Duration = Duration::from_secs(60);
const REBALANCING: Result<(), ErrorCode> = Err(ErrorCode::REBALANCE_IN_PROGRESS);
const UNKNOWN: Result<(), ErrorCode> = Err(ErrorCode::UNKNOWN_MEMBER_ID);

struct Bench {
    group: ClassicGroup,
    now: Instant,
    tickets: Ticket,
    replies: BTreeMap<Ticket, Reply>,
}

fn request(member_id: &str, protocols: &[&str]) -> JoinGroupRequest {
    let offer = |name: &&str| JoinGroupProtocol { name: name.to_string(), metadata: Bytes::new() };
    JoinGroupRequest {
        session_timeout_ms: crate::wire::millis(SESSION),
        rebalance_timeout_ms: crate::wire::millis(REBALANCE),
        member_id: member_id.to_owned(),
        protocol_type: "consumer".to_owned(),
        protocols: protocols.iter().map(offer).collect(),
        ..Default::default()
    }
}

fn who(member_id: &str) -> Identity<'_> {
    Identity { member_id, instance_id: None }
}

impl Bench {
    fn new() -> Self {
        Self { group: ClassicGroup::default(), now: Instant::now(), tickets: 0, replies: BTreeMap::new() }
    }

    /// Members "a", who leads, and "b" have joined generation 2.
    fn completing() -> Self {
        let mut bench = Self::new();
        bench.enter("a", &["range"]);
        bench.enter("b", &["range"]);
        bench.rejoin("a");
        bench
    }

    fn stable() -> Self {
        let mut bench = Self::completing();
        bench.sync("a");
        bench.sync("b");
        bench
    }

    fn join(&mut self, request: &JoinGroupRequest, version: i16, fresh_id: &str) -> Ticket {
        self.tickets += 1;
        self.group
            .join(self.now, &Join { client_id: "test", request, version, ticket: self.tickets, fresh_id });
        self.tickets
    }

    /// Joins in a version that needs no id first.
    fn enter(&mut self, id: &str, protocols: &[&str]) -> Ticket {
        self.join(&request("", protocols), 3, id)
    }

    fn rejoin(&mut self, id: &str) -> Ticket {
        self.join(&request(id, &["range"]), 9, "")
    }

    /// Each member's share is its id.
    fn sync(&mut self, id: &str) -> Ticket {
        let share =
            |id: &String| SyncGroupAssignment { member_id: id.clone(), assignment: id.clone().into() };
        let request = SyncGroupRequest {
            generation_id: self.group.generation,
            member_id: id.to_owned(),
            assignments: self.group.members.keys().map(share).collect(),
            ..Default::default()
        };
        self.tickets += 1;
        self.group.sync(self.now, self.tickets, &request);
        self.tickets
    }

    fn heartbeat(&mut self, id: &str) -> Result<(), ErrorCode> {
        self.group.heartbeat(self.now, who(id), self.group.generation)
    }

    /// Lets time pass, while these members send heartbeats.
    fn pass(&mut self, time: Duration, alive: &[&str]) {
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

    fn reply(&mut self, ticket: Ticket) -> Option<Reply> {
        self.replies.extend(std::iter::from_fn(|| self.group.poll_reply()));
        self.replies.remove(&ticket)
    }

    #[track_caller]
    fn joined(&mut self, ticket: Ticket) -> JoinGroupResponse {
        match self.reply(ticket) {
            Some(Reply::Joined(response)) => response,
            other => panic!("not joined: {other:?}"),
        }
    }

    #[track_caller]
    fn assert_assigned(&mut self, ticket: Ticket, share: &str) {
        let reply = self.reply(ticket);
        assert!(matches!(&reply, Some(Reply::Synced(synced)) if synced.assignment == share), "{reply:?}");
    }

    #[track_caller]
    fn assert_refused(&mut self, ticket: Ticket, code: ErrorCode) {
        assert_eq!(self.reply(ticket), Some(Reply::Refused(code)));
    }
}

#[test]
fn a_rebalance_waits_for_a_pending_member_until_its_id_lapses() {
    let mut bench = Bench::new();
    for id in ["a", "b"] {
        let ticket = bench.join(&request("", &["range"]), 4, id);
        let response = bench.joined(ticket);
        assert_eq!((response.error_code, &*response.member_id), (ErrorCode::MEMBER_ID_REQUIRED, id));
    }
    let a = bench.rejoin("a");
    assert_eq!(bench.reply(a), None);
    bench.pass(SESSION, &[]);
    assert_eq!(bench.joined(a).generation_id, 1);
    let b = bench.rejoin("b");
    bench.assert_refused(b, ErrorCode::UNKNOWN_MEMBER_ID);
}

#[test]
fn a_follower_waits_for_the_leaders_assignment_without_expiring() {
    let mut bench = Bench::completing();
    let b = bench.sync("b");
    bench.pass(SESSION * 2, &["a"]);
    assert_eq!(bench.reply(b), None);
    bench.sync("a");
    bench.assert_assigned(b, "b");
}

#[test]
fn a_leader_that_never_syncs_is_removed() {
    let mut bench = Bench::completing();
    let b = bench.sync("b");
    bench.pass(REBALANCE, &["a"]);
    bench.assert_refused(b, ErrorCode::REBALANCE_IN_PROGRESS);
    assert_eq!(bench.heartbeat("a"), UNKNOWN);
}

#[test]
fn only_the_leader_or_a_changed_follower_starts_a_rebalance() {
    let mut bench = Bench::stable();
    let b = bench.rejoin("b");
    assert_eq!((bench.joined(b).generation_id, bench.heartbeat("a")), (2, Ok(())));
    bench.join(&request("b", &["range", "sticky"]), 9, "");
    assert_eq!(bench.heartbeat("a"), REBALANCING);

    let mut bench = Bench::stable();
    bench.rejoin("a");
    assert_eq!(bench.heartbeat("b"), REBALANCING);
}

#[test]
fn a_silent_member_is_removed_when_its_session_ends() {
    let mut bench = Bench::stable();
    bench.pass(SESSION, &["b"]);
    assert_eq!((bench.heartbeat("a"), bench.heartbeat("b")), (UNKNOWN, REBALANCING));
}

#[test]
fn a_member_that_does_not_rejoin_is_removed_at_the_rebalance_timeout() {
    let mut bench = Bench::stable();
    let c = bench.enter("c", &["range"]);
    bench.rejoin("b");
    bench.pass(REBALANCE - Duration::from_secs(1), &["a"]);
    assert_eq!(bench.reply(c), None);
    bench.pass(Duration::from_secs(1), &["a"]);
    let response = bench.joined(c);
    assert_eq!((response.generation_id, &*response.leader, response.members.len()), (3, "b", 0));
    assert_eq!(bench.heartbeat("a"), UNKNOWN);
}

#[test]
fn the_majority_chooses_among_the_protocols_that_all_offer() {
    let mut bench = Bench::new();
    bench.enter("a", &["sticky", "range"]);
    bench.enter("b", &["own", "range", "sticky"]);
    let c = bench.enter("c", &["range", "sticky"]);
    let d = bench.enter("d", &["own"]);
    bench.assert_refused(d, ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
    bench.join(&request("a", &["sticky", "range"]), 9, "");
    assert_eq!(bench.joined(c).protocol_name.as_deref(), Some("range"));
}

#[test]
fn a_parked_join_ends_when_its_member_leaves_or_the_coordinator_moves() {
    let mut bench = Bench::stable();
    let (c, d) = (bench.enter("c", &["range"]), bench.enter("d", &["range"]));
    assert_eq!(bench.group.leave(bench.now, who("c")), Ok(()));
    bench.assert_refused(c, ErrorCode::UNKNOWN_MEMBER_ID);
    bench.group.change_coordinator(bench.now);
    bench.assert_refused(d, ErrorCode::NOT_COORDINATOR);
}

#[test]
fn a_restarted_static_leader_takes_over_without_a_rebalance() {
    let mut bench = Bench::new();
    let request = JoinGroupRequest { group_instance_id: Some("host".to_owned()), ..request("", &["range"]) };
    bench.join(&request, 9, "old");
    bench.sync("old");

    let ticket = bench.join(&request, 9, "new");
    let response = bench.joined(ticket);
    assert_eq!((response.generation_id, &*response.leader, response.skip_assignment), (1, "new", true));
    let ticket = bench.sync("new");
    bench.assert_assigned(ticket, "old");
    let old = Identity::new("old", &request.group_instance_id);
    assert_eq!(bench.group.heartbeat(bench.now, old, 1), Err(ErrorCode::FENCED_INSTANCE_ID));

    let ticket = bench.join(&request, 8, "newer");
    assert_eq!(bench.joined(ticket).leader, "new");
}

#[test]
fn commits_need_the_current_generation_unless_the_group_is_empty() {
    let commit = |bench: &mut Bench, id, generation| bench.group.admit_commit(bench.now, who(id), generation);
    assert_eq!(commit(&mut Bench::completing(), "a", 2), REBALANCING);

    let mut bench = Bench::stable();
    assert_eq!(commit(&mut bench, "a", 1), Err(ErrorCode::ILLEGAL_GENERATION));
    assert_eq!(commit(&mut bench, "", -1), UNKNOWN);
    assert_eq!(bench.group.leave(bench.now, who("b")), Ok(()));
    assert_eq!(commit(&mut bench, "a", 2), Ok(()));
    assert_eq!(bench.group.leave(bench.now, who("a")), Ok(()));
    assert_eq!(commit(&mut bench, "a", 2), UNKNOWN);
    assert_eq!(commit(&mut bench, "", -1), Ok(()));
}
