//! Membership under the classic protocol: join, sync, and heartbeat until the next rebalance.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout};

use super::heartbeat::Pulse;
use super::leader::{Offer, Roster, Share};
use super::offsets::Identity;
use super::ownership::{Exit, Ownership, Partitions};
use super::{Ending, LEAVE_TIMEOUT};
use crate::assignor::{Assignor, CooperativeSticky, Range, RoundRobin};
use crate::client::{Backoff, Coordinator, TopicFilter};
use crate::consumer::shared::Shared;
use crate::sync::Mutex;
use crate::wire::messages::{
    ConsumerHeartbeatRequest, DescribeGroupsRequest, DescribeGroupsResponse, DescribedMember,
    JoinGroupMember, JoinGroupProtocol, JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest,
    LeavingMember, SyncGroupAssignment, SyncGroupRequest,
};
use crate::{Error, ErrorCode, ErrorKind, Result, wire};

const PROTOCOL_TYPE: &str = "consumer";
/// A coordinator holds a JoinGroup for the whole rebalance timeout, so we wait a little longer.
const JOIN_MARGIN: Duration = Duration::from_secs(5);
/// A rebalance takes a few quick generations. More in a row are a loop, and each is then made to last this long.
const MAX_QUICK_GENERATIONS: u32 = 8;
const QUICK_GENERATION: Duration = Duration::from_millis(100);

pub(super) async fn run(ownership: &Ownership<'_>, coordinator: &Coordinator) -> Ending {
    let shared = &**ownership.shared;
    let mut assignors = shared.settings.assignors.clone();
    if assignors.is_empty() {
        assignors = vec![Arc::new(CooperativeSticky), Arc::new(Range), Arc::new(RoundRobin)];
    }
    let (identity, claimed) = (Identity::default(), Partitions::new());
    let mut member = Classic {
        shared,
        ownership,
        coordinator,
        assignors,
        identity,
        claimed,
        latest: None,
        last_confirmed: None,
    };
    shared.with(|state| state.forget_assigned_ids());
    let ending = member.take_part().await;
    // A static member keeps its place through a restart.
    if shared.settings.instance_id.is_none()
        || matches!(ending, Ending::Left(Exit::Stalled | Exit::Rejoin, _))
    {
        member.leave().await;
    }
    ending
}

/// Partitions, by topic.
type Counts = BTreeMap<Arc<str>, u32>;

struct Classic<'a> {
    shared: &'a Shared,
    ownership: &'a Ownership<'a>,
    coordinator: &'a Coordinator,
    assignors: Vec<Arc<dyn Assignor>>,
    identity: Identity,
    /// What we list as owned when we join.
    claimed: Partitions,
    latest: Option<Place>,
    /// When we sent the latest request that showed us to be a member.
    last_confirmed: Option<Instant>,
}

/// How we took part in a generation.
struct Place {
    member_id: String,
    /// See [`Generation::inherited`].
    was_inherited: bool,
    /// Whether it was a KIP-848 group, in which the coordinator assigns.
    was_kip848: bool,
}

/// The outcome of one rebalance.
struct Generation {
    share: Share,
    is_cooperative: bool,
    subscribed: BTreeSet<Arc<str>>,
    /// For the leader: the partition counts that the assignment was made from.
    counts: Option<Counts>,
    /// For a static member that is back under a new id, which causes no rebalance: what the standing
    /// assignment covers. Its last run may have let go of a partition and never asked for the second
    /// round. Before Kafka 3.2 it may also be the leader, and not be told.
    inherited: Option<Counts>,
}

impl Classic<'_> {
    async fn take_part(&mut self) -> Ending {
        let (ownership, mut quick_generations) = (self.ownership, 0_u32);
        loop {
            let soonest_end = Instant::now() + QUICK_GENERATION;
            let (joined, exit) = self.join_unless_leaving().await;
            let generation = match (joined, exit) {
                (Some(Ok(generation)), _) => generation,
                (Some(Err(error)), _) => return Ending::Refused(error),
                (None, exit) => {
                    let exit = exit.unwrap_or(Exit::Closed);
                    return Ending::Left(exit, ownership.revoke_all(exit).await);
                }
            };
            let rebalancing = Notify::new();
            let last_heard = Mutex::new(Instant::now());
            let pulse = Pulse::new(self.shared, ownership.offsets, &self.identity, &last_heard);
            let may_be_downgraded = self.latest.as_ref().is_some_and(|latest| latest.was_kip848);
            let served = tokio::select! {
                biased;
                error = pulse.keep_alive(self.coordinator, &rebalancing, may_be_downgraded) => Err(error),
                ending = self.serve(&generation, exit, &rebalancing) => Ok(ending),
            };
            self.last_confirmed = Some(*last_heard.lock());
            match served {
                Ok(Some(ending)) => return ending,
                Ok(None) if generation.is_cooperative => self.claimed = generation.share.partitions,
                Ok(None) => self.claimed.clear(),
                Err(error) if self.is_setback(&error) => {
                    let had_partitions = !ownership.held().is_empty();
                    self.lose_all(&error).await;
                    if self.shared.with(|state| state.closing) {
                        return Ending::closed_after(error, had_partitions);
                    }
                }
                Err(error) => return Ending::Refused(error),
            }
            quick_generations =
                if Instant::now() < soonest_end { quick_generations.saturating_add(1) } else { 0 };
            if quick_generations > MAX_QUICK_GENERATIONS {
                sleep_until(soonest_end).await;
            }
        }
    }

    /// A member that holds partitions sees its join through before it leaves, since its last commit
    /// needs the new generation.
    async fn join_unless_leaving(&mut self) -> (Option<Result<Generation>>, Option<Exit>) {
        let (ownership, patience) = (self.ownership, self.shared.settings.ack_timeout());
        let mut join = pin!(self.join());
        let exit = tokio::select! {
            biased;
            exit = ownership.exit_wanted() => exit,
            joined = &mut join => return (Some(joined), None),
        };
        (if ownership.held().is_empty() { None } else { timeout(patience, join).await.ok() }, Some(exit))
    }

    /// Whether we are only out of the group, and can join again.
    fn is_setback(&mut self, error: &Error) -> bool {
        if error.code() == Some(ErrorCode::UNKNOWN_MEMBER_ID) {
            self.identity = Identity::default();
        }
        error.is_unanswered()
            || matches!(error.code(), Some(ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::ILLEGAL_GENERATION))
    }

    async fn lose_all(&mut self, error: &Error) {
        self.claimed.clear();
        self.ownership.lose_all(error).await;
    }

    async fn join(&mut self) -> Result<Generation> {
        let (offsets, session) = (self.ownership.offsets, self.shared.settings.session_timeout());
        let (mut backoff, last_heard) = (Backoff::default(), Mutex::new(Instant::now()));
        self.confirm_membership().await?;
        loop {
            let gate = offsets.gate.lock().await;
            let (coordinator, generation) = (self.coordinator, self.identity.generation);
            let pulse = Pulse::new(self.shared, offsets, &self.identity, &last_heard);
            let attempt = tokio::select! {
                biased;
                attempt = self.join_once(backoff.is_clear()) => attempt,
                error = pulse.watch_join(coordinator) => Err(error),
            };
            drop(gate);
            let error = match attempt {
                Ok(generation) => return Ok(generation),
                Err(error) => error,
            };
            if self.identity.generation != generation {
                // Others may have got their share of that generation, and what we had let go with it.
                self.ownership.forget_released(&Partitions::new());
            }
            if !error.is_retriable() {
                *last_heard.lock() = Instant::now();
            }
            match error.code() {
                Some(ErrorCode::MEMBER_ID_REQUIRED) if backoff.is_clear() => {
                    backoff.fail(Instant::now(), 0);
                    continue;
                }
                Some(ErrorCode::MEMBER_ID_REQUIRED | ErrorCode::REBALANCE_IN_PROGRESS) => {}
                _ if error.is_retriable() && last_heard.lock().elapsed() < session => {}
                _ if error.is_retriable() => {
                    self.lose_all(&error).await;
                    *last_heard.lock() = Instant::now();
                }
                _ if self.is_setback(&error) => self.lose_all(&error).await,
                _ => return Err(error),
            }
            backoff.pause(&self.shared.cluster).await;
        }
    }

    /// A KIP-848 group takes back a member that it has expelled as if nothing had happened. So before we
    /// join with partitions, a heartbeat must show that they are still ours.
    async fn confirm_membership(&mut self) -> Result<()> {
        let keeps_something = self.shared.with(|state| state.partition_count() > 0);
        let Some(last_confirmed) = self.last_confirmed.filter(|_| keeps_something) else { return Ok(()) };
        if self
            .coordinator
            .supports(&ConsumerHeartbeatRequest::default())
            .await
            .is_ok_and(|has_kip848| !has_kip848)
        {
            return Ok(());
        }
        let last_heard = Mutex::new(last_confirmed);
        let pulse = Pulse::new(self.shared, self.ownership.offsets, &self.identity, &last_heard);
        let error = match pulse.beat(self.coordinator).await {
            Ok(ErrorCode::NONE | ErrorCode::REBALANCE_IN_PROGRESS | ErrorCode::ILLEGAL_GENERATION) => {
                self.last_confirmed = Some(*last_heard.lock());
                return Ok(());
            }
            Ok(code) => Error::broker(code, None),
            Err(error) => error,
        };
        if !self.is_setback(&error) {
            return Err(error);
        }
        self.lose_all(&error).await;
        Ok(())
    }

    /// What we kept is good only if nobody else can have owned it since the generation `previous`.
    fn check_continuity(&self, previous: i32, joined: &JoinGroupResponse, is_first_try: bool) -> Result<()> {
        let is_kip848 =
            joined.leader.is_empty() || self.latest.as_ref().is_some_and(|latest| latest.was_kip848);
        let is_unbroken = if is_kip848 {
            // There the generation is the member epoch, which skips numbers. But a partition leaves us
            // only when we join without it, or when our session ends.
            if !is_first_try {
                self.ownership.forget_released(&Partitions::new());
            }
            self.last_confirmed.is_some_and(|at| at.elapsed() < self.shared.settings.session_timeout())
                || !joined.leader.is_empty()
        } else {
            matches!(joined.generation_id.checked_sub(previous), Some(0 | 1))
        };
        if is_unbroken || self.shared.with(|state| state.partition_count() == 0) {
            return Ok(());
        }
        Err(Error::broker(ErrorCode::ILLEGAL_GENERATION, None))
    }

    async fn join_once(&mut self, is_first_try: bool) -> Result<Generation> {
        let asked = Instant::now();
        let subscribed = self.shared.topics.lock().subscribed();
        let joined = self.send_join(&subscribed).await?;
        if matches!(joined.error_code, ErrorCode::NONE | ErrorCode::MEMBER_ID_REQUIRED) {
            self.identity.member_id.clone_from(&joined.member_id);
        }
        Error::check(joined.error_code)?;
        let chosen =
            self.assignors.iter().find(|assignor| Some(assignor.name()) == joined.protocol_name.as_deref());
        let assignor = chosen.cloned().ok_or_else(|| {
            Error::new(
                ErrorKind::Protocol,
                format!("the group chose {:?}, which we did not offer", joined.protocol_name),
            )
        })?;

        let previous = std::mem::replace(&mut self.identity.generation, joined.generation_id);
        self.check_continuity(previous, &joined, is_first_try)?;
        self.last_confirmed = Some(asked);
        let is_kip848 = joined.leader.is_empty();
        *self.ownership.offsets.identity.lock() = self.identity.clone();
        self.shared.with(|state| state.is_between_generations = true);
        let (mut share, counts) = self.sync(&*assignor, joined).await?;
        // Such a coordinator gives away nothing that a member lists as owned.
        share.leader_is_careful |= is_kip848;

        let member_id = self.identity.member_id.clone();
        let is_back = self.shared.settings.instance_id.is_some()
            && self.latest.as_ref().is_none_or(|latest| latest.member_id != member_id);
        let inherited = if is_back && counts.is_none() && !is_kip848 {
            self.counts_in_force(&*assignor).await?
        } else {
            None
        };
        self.latest = Some(Place { member_id, was_inherited: inherited.is_some(), was_kip848: is_kip848 });
        Ok(Generation { share, is_cooperative: assignor.is_cooperative(), subscribed, counts, inherited })
    }

    async fn send_join(&self, topics: &BTreeSet<Arc<str>>) -> Result<JoinGroupResponse> {
        let settings = &self.shared.settings;
        let offer = Offer {
            topics,
            owned: &self.claimed,
            generation: self.identity.generation,
            insists: self.latest.as_ref().is_some_and(|latest| latest.was_inherited),
            rack: settings.rack.as_deref(),
        };
        let protocols = self.assignors.iter().map(|assignor| {
            Ok(JoinGroupProtocol { name: assignor.name().to_owned(), metadata: offer.encode(&**assignor)? })
        });
        let request = JoinGroupRequest {
            group_id: self.ownership.offsets.group.clone(),
            session_timeout_ms: wire::millis(settings.session_timeout()),
            rebalance_timeout_ms: wire::millis(settings.max_poll_interval),
            member_id: self.identity.member_id.clone(),
            group_instance_id: settings.instance_id.clone(),
            protocol_type: PROTOCOL_TYPE.to_owned(),
            protocols: protocols.collect::<Result<_>>()?,
            reason: None,
        };
        if request.group_instance_id.is_some() && !self.coordinator.supports(&request).await? {
            let text = "instance_id needs a broker with static membership (JoinGroup 5, Kafka 2.3); upgrade, or drop it";
            return Err(Error::new(ErrorKind::Unsupported, text));
        }
        let limit = settings.max_poll_interval + JOIN_MARGIN;
        self.coordinator.send_with_full_timeout(&request, limit, |response| response.error_code).await
    }

    async fn sync(
        &self,
        assignor: &dyn Assignor,
        joined: JoinGroupResponse,
    ) -> Result<(Share, Option<Counts>)> {
        let settings = &self.shared.settings;
        let is_leader = joined.leader == joined.member_id;
        let roster = Roster::read(joined.members);
        self.shared.topics.lock().of_the_group = roster.topics();
        let counts = if is_leader { Some(self.count_partitions(&roster).await?) } else { None };
        // A static leader that has restarted is still the leader, but the old assignment stands.
        let assignments: Vec<SyncGroupAssignment> = match counts.as_ref().filter(|_| !joined.skip_assignment)
        {
            Some(counts) => roster.assign(assignor, counts)?,
            None => Vec::new(),
        };
        let request = SyncGroupRequest {
            group_id: self.ownership.offsets.group.clone(),
            generation_id: joined.generation_id,
            member_id: joined.member_id,
            group_instance_id: settings.instance_id.clone(),
            protocol_type: Some(PROTOCOL_TYPE.to_owned()),
            protocol_name: joined.protocol_name,
            assignments,
        };
        let limit = settings.max_poll_interval + JOIN_MARGIN;
        let synced = self.coordinator.send_with_full_timeout(&request, limit, |response| response.error_code).await?;
        Error::check(synced.error_code)?;
        let counts =
            if joined.skip_assignment { self.counts_in_force(assignor).await?.or(counts) } else { counts };
        Ok((Share::decode(synced.assignment)?, counts))
    }

    /// What the standing assignment covers, if we may see it. A topic can grow while its leader is away.
    async fn counts_in_force(&self, assignor: &dyn Assignor) -> Result<Option<Counts>> {
        let request = DescribeGroupsRequest::of_group(&self.ownership.offsets.group);
        let code_of = DescribeGroupsResponse::group_code;
        let response = self.coordinator.send(&request, self.shared.cluster.request_timeout, code_of).await?;
        let Some(group) = response.groups.into_iter().find(|group| !group.error_code.is_error()) else {
            return Ok(None);
        };
        let take_apart = |member: DescribedMember| {
            let DescribedMember { member_id, group_instance_id, member_metadata: metadata, .. } = member;
            (JoinGroupMember { member_id, group_instance_id, metadata }, member.member_assignment)
        };
        let (members, shares) = group.members.into_iter().map(take_apart).unzip();
        let roster = Roster::read(members);
        self.shared.topics.lock().of_the_group.extend(roster.topics());
        let counts = self.count_partitions(&roster).await?;
        Ok(Some(roster.count_covered(shares, assignor.is_cooperative(), &counts)))
    }

    async fn count_partitions(&self, roster: &Roster) -> Result<Counts> {
        let survey =
            self.coordinator.cluster().fetch_metadata(TopicFilter { names: roster.topics(), pattern: None }).await?;
        self.shared.learn(survey);
        Ok(self.shared.topics.lock().counts_for_the_group())
    }

    /// Acts on an assignment, and returns when it is time to join again, or with the ending.
    async fn serve(
        &self,
        generation: &Generation,
        exit: Option<Exit>,
        rebalancing: &Notify,
    ) -> Option<Ending> {
        let (ownership, share) = (self.ownership, &generation.share);
        ownership.forget_released(&share.partitions);
        let held = ownership.held();
        let (going, coming) = (&held - &share.partitions, &share.partitions - &held);
        if generation.is_cooperative || share.leader_is_careful {
            ownership.act_as(self.identity.clone());
            ownership.revoke(&going).await;
            ownership.forget_released(&share.partitions);
        } else {
            ownership
                .lose(&going, &Error::new(ErrorKind::Broker, "the group has changed to an eager assignor"))
                .await;
            ownership.act_as(self.identity.clone());
        }
        let exit = match exit {
            Some(exit) => Some(exit),
            None => {
                ownership.assign(&coming).await;
                ownership.set_member(true);
                // What we listed and did not get is withheld from its new owner until the next round.
                let is_withheld = !self.claimed.is_subset(&share.partitions);
                tokio::select! {
                    biased;
                    exit = ownership.exit_wanted() => Some(exit),
                    () = std::future::ready(()), if is_withheld => None,
                    () = rebalancing.notified() => None,
                    () = self.shared.wait_until(|_| self.is_outdated(generation)) => None,
                }
            }
        };
        if let Some(exit) = exit {
            return Some(Ending::Left(exit, ownership.revoke_all(exit).await));
        }
        // If the next vote can go to an eager assignor, another client's leader would give away what we hold.
        let only_cooperative = self.assignors.iter().all(|assignor| assignor.is_cooperative());
        if !(generation.is_cooperative && (only_cooperative || share.leader_is_careful)) {
            ownership.revoke(&ownership.held()).await;
        }
        None
    }

    fn is_outdated(&self, generation: &Generation) -> bool {
        let topics = self.shared.topics.lock();
        let leaves_some_out = |covered: &Counts| {
            let names = generation.subscribed.iter().chain(&topics.of_the_group);
            let mut known = names.filter_map(|name| topics.known.get(name));
            known.any(|topic| topic.partition_count() > covered.get(&topic.name).copied().unwrap_or(0))
        };
        topics.subscribed() != generation.subscribed
            || generation.inherited.as_ref().is_some_and(leaves_some_out)
            || generation.counts.as_ref().is_some_and(|counts| *counts != topics.counts_for_the_group())
    }

    async fn leave(&self) {
        let member_id = self.identity.member_id.clone();
        if member_id.is_empty() {
            return;
        }
        let group_instance_id = self.shared.settings.instance_id.clone();
        let members = vec![LeavingMember { member_id: member_id.clone(), group_instance_id, reason: None }];
        let request =
            LeaveGroupRequest { group_id: self.ownership.offsets.group.clone(), member_id, members };
        let attempt = || self.coordinator.send(&request, LEAVE_TIMEOUT, |response| response.error_code);
        if let Err(error) = self.shared.cluster.retry(LEAVE_TIMEOUT, attempt).await {
            tracing::debug!(%error, "cannot leave the group");
        }
    }
}
