//! Building a consumer.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_core::future::BoxFuture;

use super::settings::{AnyGuarantee, Guarantee, Settings, StartAt};
use super::task::{self, StartOptions};
use super::{Consumer, RebalanceListener, subscription};
use crate::assignor::Assignor;
use crate::client::Cluster;
use crate::setting::require;
use crate::{Client, GroupProtocol, Isolation, Result, TopicPartition};

/// Settings for a [`Consumer`]. Say what to read, and await it.
///
/// Awaiting checks the settings and the topics. Joining the group goes on in the background. If
/// the await is cancelled, no consumer has started.
#[derive(Clone)]
#[must_use = "await the builder to start the consumer"]
pub struct ConsumerBuilder<G = Guarantee> {
    guarantee: G,
    pub(super) cluster: Arc<Cluster>,
    pub(super) settings: Settings,
    topics: Vec<String>,
    pattern: Option<String>,
    partitions: BTreeSet<TopicPartition>,
    listener: Option<Arc<dyn RebalanceListener>>,
}

impl Client {
    /// Settings for a consumer that commits its offsets to `group`.
    pub fn consumer(&self, group: impl Into<String>) -> ConsumerBuilder {
        ConsumerBuilder::new(self, Some(group.into()))
    }

    /// Settings for a consumer that joins no group and commits nothing. It needs no acks.
    pub fn consumer_without_group(&self) -> ConsumerBuilder {
        ConsumerBuilder::new(self, None)
    }
}

impl ConsumerBuilder {
    fn new(client: &Client, group: Option<String>) -> Self {
        let (cluster, settings) = (client.cluster.clone(), Settings::new(group));
        let defaults = Self {
            guarantee: Guarantee::default(),
            cluster,
            settings,
            topics: Vec::new(),
            pattern: None,
            partitions: BTreeSet::new(),
            listener: None,
        };
        client.cluster.inherited.iter().fold(defaults, Self::properties)
    }
}

impl<G> ConsumerBuilder<G> {
    /// Adds topics to read. In a group the consumer gets some of their partitions. Without one it gets all.
    pub fn subscribe(mut self, topics: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.topics.extend(topics.into_iter().map(|topic| topic.as_ref().to_owned()));
        self
    }

    /// Also reads each topic, present or future, whose whole name matches this regular expression.
    /// Kafka's internal topics never match.
    pub fn subscribe_pattern(mut self, pattern: impl Into<String>) -> Self {
        self.pattern = Some(pattern.into());
        self
    }

    /// Adds partitions to read, in place of a subscription. With a group, the consumer commits to it
    /// without joining, so that group must have no members.
    pub fn assign(mut self, partitions: impl IntoIterator<Item = impl Into<TopicPartition>>) -> Self {
        self.partitions.extend(partitions.into_iter().map(Into::into));
        self
    }

    /// Waits for a subscribed topic that does not exist yet. By default such a topic is an error.
    pub fn allow_missing_topics(mut self, allow: bool) -> Self {
        self.settings.allow_missing_topics = allow;
        self
    }

    /// Where to start a partition that has no committed offset. Default: [`StartAt::Earliest`].
    ///
    /// [`StartAt::Latest`] is the end as it is when the builder is awaited. A partition that has no leader
    /// then starts at the first record stamped after that moment. A partition that appears later is
    /// always read from its first record. A group commits its start at once, unless it
    /// commits manually.
    pub fn start_at(mut self, start: StartAt) -> Self {
        self.settings.start_at = start;
        self.settings.requires_committed_offset = false;
        self
    }

    /// In place of [`start_at`](Self::start_at): a partition for which the group has no offset fails with
    /// [`ErrorKind::NoCommittedOffset`](crate::ErrorKind::NoCommittedOffset), and waits for a
    /// [`seek`](crate::Control::seek). A later call of `start_at` undoes it. It changes nothing for a consumer
    /// without a group.
    pub fn require_committed_offset(mut self) -> Self {
        self.settings.requires_committed_offset = true;
        self
    }

    /// Whether a partition fails with [`ErrorKind::OffsetOutOfRange`](crate::ErrorKind::OffsetOutOfRange)
    /// when the log does not hold its position, as after retention or a truncation. It then stays where
    /// it is, until a [`seek`](crate::Control::seek). By default it goes on from the nearest offset, with
    /// an [`Event`](crate::Event).
    pub fn fail_on_out_of_range(mut self, fail: bool) -> Self {
        self.settings.fails_on_out_of_range = fail;
        self
    }

    /// Ends, with `None` from [`recv`](Consumer::recv), once all that was there at the start has been read.
    ///
    /// A member of a group also waits until the other members have committed their partitions, in case
    /// it has to take over. Under read committed, the end is the first open transaction.
    pub fn until_end(mut self) -> Self {
        self.settings.until_end = true;
        self
    }

    /// Whether to see uncommitted and aborted records. Default: [`Isolation::ReadCommitted`].
    pub fn isolation(mut self, isolation: Isolation) -> Self {
        self.settings.isolation = isolation;
        self
    }

    /// What a crash may cost. Default: [`Guarantee::AtLeastOnce`].
    ///
    /// An exactly-once form makes a consumer of another type, which has `run` and no `recv`.
    pub fn guarantee<H: AnyGuarantee>(self, guarantee: H) -> ConsumerBuilder<H> {
        let Self { cluster, mut settings, topics, pattern, partitions, listener, guarantee: _ } = self;
        settings.guarantee = guarantee.commit_mode();
        settings.load_stored_offset = guarantee.load_stored_offset();
        ConsumerBuilder { guarantee, cluster, settings, topics, pattern, partitions, listener }
    }

    /// Commits nothing but what you name, in [`Control::commit_offsets`](crate::Control::commit_offsets)
    /// or [`Transaction::send_offsets`](crate::Transaction::send_offsets). Messages need no ack.
    pub fn commit_manually(mut self) -> Self {
        self.settings.commits_manually = true;
        self
    }

    /// At most once: the most messages, over all partitions, that are committed but not yet acked or
    /// dropped. It takes one commit to deliver this many. Default: 1,000.
    pub fn max_loss(mut self, messages: usize) -> Self {
        self.settings.max_loss = Some(messages);
        self
    }

    /// How often acked offsets are committed. Default: 5 s, or 100 ms for transactions.
    pub fn commit_interval(mut self, interval: Duration) -> Self {
        self.settings.commit_interval = Some(interval);
        self
    }

    /// How long a close or a revocation waits for outstanding acks, and how long `recv` waits for one
    /// at [`max_loss`](Self::max_loss). Default: 15 s, or half of `max_poll_interval` if that is less.
    pub fn ack_timeout(mut self, timeout: Duration) -> Self {
        self.settings.ack_timeout = Some(timeout);
        self
    }

    /// A member with work to do that takes and acks nothing for this long leaves its group. It is
    /// also the time that the group gives this member to finish a rebalance. Default: 5 minutes.
    pub fn max_poll_interval(mut self, interval: Duration) -> Self {
        self.settings.max_poll_interval = interval;
        self
    }

    /// The memory for records that are fetched and not yet delivered. Default: 32 MiB.
    ///
    /// A single batch that is larger still gets through.
    pub fn buffer_bytes(mut self, bytes: usize) -> Self {
        self.settings.memory.total = bytes;
        self
    }

    /// Where this consumer runs. Brokers with a `replica.selector.class` then send it to a nearby replica.
    pub fn rack(mut self, rack: impl Into<String>) -> Self {
        self.settings.rack = Some(rack.into());
        self
    }

    /// The group protocol. By default a group with classic members is joined on those terms, and any
    /// other with [`GroupProtocol::Consumer`] where the broker has it.
    pub fn protocol(mut self, protocol: GroupProtocol) -> Self {
        self.settings.member.protocol = Some(protocol);
        self
    }

    /// Offers an assignor, and so selects the classic protocol. Offer several in order of preference.
    /// Default: cooperative-sticky, range and round-robin.
    pub fn assignor(mut self, assignor: impl Assignor) -> Self {
        self.settings.member.assignors.push(Arc::new(assignor));
        self
    }

    /// Names one of the broker's assignors, such as `uniform` or `range`, and so selects KIP-848.
    pub fn server_assignor(mut self, name: impl Into<String>) -> Self {
        self.settings.member.server_assignor = Some(name.into());
        self
    }

    /// How long the group waits for a silent member. Selects the classic protocol. Default: 45 s.
    pub fn session_timeout(mut self, timeout: Duration) -> Self {
        self.settings.member.session_timeout = Some(timeout);
        self
    }

    /// How often to tell the group that this member lives, and to hear of rebalances. Selects the
    /// classic protocol. Default: 3 s, or a third of the session timeout if that is less.
    pub fn heartbeat_interval(mut self, interval: Duration) -> Self {
        self.settings.member.heartbeat_interval = Some(interval);
        self
    }

    /// Whether a member's heartbeats, commits and transactions run on a thread of their own, so that it
    /// stays in its group while your code blocks the runtime's threads. Default: yes, unless tokio's clock
    /// is paused or the cluster is in memory.
    pub fn heartbeat_thread(mut self, has_thread: bool) -> Self {
        self.settings.has_heartbeat_thread = has_thread;
        self
    }

    /// Makes this a static member: it keeps its partitions through a restart within the session
    /// timeout, with no rebalance. Each running consumer needs an id of its own.
    pub fn instance_id(mut self, id: impl Into<String>) -> Self {
        self.settings.member.instance_id = Some(id.into());
        self
    }

    /// Hears when partitions come and go.
    #[doc(alias = "rebalance_listener")]
    pub fn listener(mut self, listener: impl RebalanceListener) -> Self {
        self.settings.has_listener = true;
        self.listener = Some(Arc::new(listener));
        self
    }

    async fn start(mut self) -> Result<Consumer<G>> {
        let subscribes = !self.topics.is_empty() || self.pattern.is_some();
        let assigns = !self.partitions.is_empty();
        require(subscribes || assigns, || {
            "the consumer has nothing to read; call subscribe or assign".to_owned()
        })?;
        require(!(subscribes && assigns), || {
            "subscribe and assign exclude each other; drop one of the two".to_owned()
        })?;
        let joins = subscribes && self.settings.group.is_some();
        self.settings.apply_properties(joins)?;
        self.settings.check(joins)?;
        let mut names = self.topics;
        names.extend(self.partitions.iter().map(|partition| partition.topic().to_owned()));
        let started = task::start(StartOptions {
            cluster: self.cluster,
            settings: self.settings,
            subscription: subscription::parse(&names, self.pattern.as_deref())?,
            manual_assignment: assigns.then_some(self.partitions),
            listener: self.listener,
        });
        Ok(Consumer::new(started.await?, self.guarantee))
    }
}

impl<G: AnyGuarantee> IntoFuture for ConsumerBuilder<G> {
    type Output = Result<Consumer<G>>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let runtime = self.cluster.runtime.clone();
        Box::pin(async move { runtime.lend_to(self.start()).await })
    }
}

impl<G> fmt::Debug for ConsumerBuilder<G> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConsumerBuilder")
            .field("group", &self.settings.group)
            .field("topics", &self.topics)
            .field("pattern", &self.pattern)
            .field("partitions", &self.partitions)
            .finish_non_exhaustive()
    }
}
