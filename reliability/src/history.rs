//! The history of a run: every event in one order, and what was stored at the end.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The default of `share.delivery.count.limit`.
pub(crate) const KAFKAS_DELIVERY_LIMIT: u16 = 5;

/// One producer or consumer, from its start to its end: the number of its process, and how often that process
/// had restarted its client. A process has one actor at a time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Actor(pub(crate) u16, pub(crate) u16);

impl Actor {
    /// The harness, which causes the faults.
    pub(crate) const HARNESS: Self = Self(0, 0);

    /// The harness, while it fills the topic before a group starts at the latest offset.
    pub(crate) const BEFORE_THE_START: Self = Self(0, 1);

    pub(crate) fn process(self) -> u16 {
        self.0
    }

    /// The id of its record with this number.
    pub(crate) fn id(self, number: u32) -> RecordId {
        u64::from(self.0) << 48 | u64::from(self.1) << 32 | u64::from(number)
    }

    /// The actor that sent a record.
    pub(crate) fn producer_of(id: RecordId) -> Self {
        Self((id >> 48) as u16, (id >> 32) as u16)
    }
}

/// Identifies a record. One producer's ids rise in the order of its sends.
pub(crate) type RecordId = u64;

/// A record of the input topic, with its partition and offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Row {
    pub(crate) partition: u32,
    pub(crate) offset: i64,
    pub(crate) id: RecordId,
    pub(crate) key: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum ProducerMode {
    Idempotent,
    /// A retry may store a duplicate.
    NonIdempotent,
    Transactional,
}

/// A group's delivery guarantee.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Semantics {
    AtMostOnce { max_loss: usize },
    AtLeastOnce,
    ExactlyOnceKafka,
    ExactlyOnceStore,
}

/// The order that a member promises: what must have happened to the previous message when one is delivered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Order {
    DeliveredInPartition,
    DoneInPartition,
    DoneInKey,
}

/// How a record fails in a group that has a dead-letter topic. Its id decides that, so the checker knows which
/// topics it must reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Poison {
    Permanent,
    /// It fails in the input topic and in the retry topics, until it has failed in this many topics.
    FailsIn(usize),
}

impl Poison {
    pub(crate) fn of(id: RecordId) -> Option<Self> {
        (id % 17 == 3).then_some(match id / 17 % 4 {
            0 => Self::Permanent,
            topics => Self::FailsIn(topics as usize),
        })
    }
}

/// A topic that a group sends failed messages to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum FailureTopic {
    Retry(usize),
    DeadLetter,
}

/// One partition in an OffsetCommit request.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct CommittedOffset {
    pub(crate) partition: u32,
    pub(crate) offset: i64,
    /// Without its padding.
    pub(crate) metadata: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum TransactionOutcome {
    Committed,
    Aborted,
    InDoubt,
}

/// A failure that must not happen, in a run that has no fault which could cause it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Expectation {
    /// Every member joins, and none loses a partition or gets an error.
    UndisturbedMembers,
    /// No record fails, outside transactions.
    NoFailedSend,
    /// No send finds the buffer full.
    NoBackpressure,
    /// A member of a share group loses no lock, unless it is killed or gives the lock up.
    LocksHold,
}

/// A partition of the input topic, and some of its offsets.
pub(crate) type Offsets = (u32, RangeInclusive<i64>);

/// What a member of a share group tells the broker about an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Acknowledged {
    Gap,
    /// Accepted or rejected.
    Finished,
    Released,
    Renewed,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Event {
    // Events of producers.
    ProducerStarted(ProducerMode),
    /// It has initialized the transactional id of this slot, and so has fenced the previous producer.
    TookTransactionalId {
        slot: u16,
    },
    Sending(RecordId),
    /// The send was refused or cancelled.
    NotQueued(RecordId),
    Stored {
        id: RecordId,
        partition: u32,
        offset: Option<i64>,
    },
    Failed {
        id: RecordId,
        may_be_written: bool,
    },
    Flushed {
        failures: u64,
    },
    Committing,
    /// The outcome of all sends since the previous transaction ended.
    TransactionEnded(TransactionOutcome),

    // Events of group members.
    /// A static member has a `slot`. Its replacement takes that over without a new generation.
    MemberStarted {
        group: String,
        semantics: Semantics,
        order: Order,
        slot: Option<u16>,
        /// Whether only the outputs of one key keep their order.
        has_output_in_key_order: bool,
        /// How many retry topics come before its dead-letter topic. `None` if it has neither.
        retry_topics: Option<usize>,
    },
    Assigned(Vec<u32>),
    Revoked(Vec<u32>),
    Lost(Vec<u32>),
    /// From the input topic, and not from a retry topic.
    Delivered(Vec<Row>),
    /// Acked, or its handler has succeeded, or it has been sent to a retry topic or the dead-letter topic.
    Done(Vec<Row>),
    /// The handler has only buffered its work, which is safe once `BufferWritten` follows.
    Buffered(Vec<Row>),
    BufferWritten(Vec<Row>),
    /// This attempt has failed, and the next may not start for so long.
    AttemptFailed {
        id: RecordId,
        attempt: u32,
        delay_millis: u64,
    },
    /// An attempt after the first has started, in place or from a retry topic.
    Retried {
        id: RecordId,
        attempt: u32,
    },
    DoneInRetryTopic(Row),
    /// `pause_all` has returned. This many calls of the handler may have been about to start.
    Paused {
        late_calls: usize,
    },
    Resuming,
    PartitionPaused(u32),
    /// Its run has been told to stop, and has this `close_timeout`.
    Stopping {
        timeout_millis: u64,
    },
    Seeked {
        partition: u32,
        to: i64,
    },

    // Events that only the members of a share group have.
    ShareMemberStarted,
    /// The program has released these messages, or dropped them.
    Released(Vec<Row>),
    /// The client has reported that the broker stored the accept or the reject of these messages.
    AcknowledgementStored(Vec<Row>),
    /// The client has reported that an acknowledgement failed.
    LockLost(String),

    // Events that are read from a member's connections.
    /// Under KIP-848, the member's epoch.
    Generation(i32),
    CommitSent {
        request_id: u32,
        /// Older versions of the request name the topic instead.
        topic_id: Option<[u8; 16]>,
        offsets: Vec<CommittedOffset>,
    },
    /// A commit was refused with OFFSET_METADATA_TOO_LARGE.
    MetadataRefused,
    CommitAccepted {
        request_id: u32,
        partitions: Vec<u32>,
    },
    OffsetFetchSent {
        request_id: u32,
    },
    OffsetsFetched {
        request_id: u32,
        offsets: Vec<(u32, i64)>,
    },
    /// A ShareFetch or a ShareAcknowledge.
    ShareRequestSent {
        request_id: u32,
        acknowledged: Vec<(Acknowledged, Offsets)>,
    },
    Acquired {
        request_id: u32,
        offsets: Vec<Offsets>,
    },

    // Events of both producers and members.
    /// An error or an action of the user after which the guarantee allows duplicates or losses.
    Disruption(String),
    /// An event of the client that allows no loss and no duplicate.
    Notice(String),
    /// An error or a panic that no injected fault explains.
    Unexpected(String),
    Ended,

    // Events of the harness.
    Expected(Expectation),
    /// Classic and KIP-848 members share the group.
    MixedProtocols,
    /// The group starts at the latest offset, and this is it.
    StartsAt {
        partition: u32,
        offset: i64,
    },
    /// The brokers accept so little commit metadata that it cannot list any gap.
    NoRoomForGaps,
    /// An operator has moved the offset of a group that has no members.
    OffsetReset {
        group: String,
        to: CommittedOffset,
    },
    /// These records must have been delivered by now, although a fault lasts.
    DeliveryDue(Vec<RecordId>),
    Fault(String),
    Killed {
        process: u16,
    },
    /// The process was frozen for long enough that its group may remove it.
    Frozen {
        process: u16,
    },
    /// The log now ends here.
    Truncated {
        partition: u32,
        end: i64,
    },
    /// The input topic is gone.
    TopicDeleted,
    /// A new topic with the same name is about to be created.
    TopicCreated,
    /// The new topic now exists. Produce requests identify it by name, so those in flight may have reached
    /// it.
    WritesGoByName,
    /// Nothing has been sent for long enough that offsets and producer ids can expire.
    QuietEnded,
    /// A broker's address has led to another cluster, which received this many requests that it should not
    /// have.
    ForeignBroker {
        requests: usize,
    },
    /// The largest request of the whole run, and the limit that the producer was given.
    LargestRequest {
        bytes: usize,
        limit: usize,
    },
    /// All faults have ended.
    FaultsEnded,
    /// What the drain, or a member that cannot join, still waits for.
    Waiting(String),
    /// Everything has been sent, handled and committed, and all processes have stopped.
    Drained,
}

impl Event {
    pub(crate) fn delivers(&self, id: RecordId) -> bool {
        matches!(self, Self::Delivered(rows) if rows.iter().any(|row| row.id == id))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) millis: u64,
    pub(crate) actor: Actor,
    pub(crate) event: Event,
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { millis, actor: Actor(process, restarts), event } = self;
        write!(f, "{:4}.{:03} s  {process}.{restarts}  {event:?}", millis / 1000, millis % 1000)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct History {
    pub(crate) entries: Vec<Entry>,
    /// The input topic's committed records, by partition.
    pub(crate) logs: BTreeMap<u32, Vec<Row>>,
    /// What each exactly-once group has written, in order for each partition of the input.
    pub(crate) outputs: BTreeMap<String, Vec<Row>>,
    /// The input records that each group's retry topics and dead-letter topic hold.
    pub(crate) failed: BTreeMap<String, BTreeMap<FailureTopic, Vec<Row>>>,
    /// How many handlers can be about to start on other threads when a partition is lost.
    pub(crate) late_starts: usize,
}

/// Adds one actor's events to the history.
#[derive(Clone)]
pub(crate) struct Journal {
    pub(crate) actor: Actor,
    sink: Arc<dyn Fn(Actor, Event) + Send + Sync>,
}

impl Journal {
    pub(crate) fn new(sink: impl Fn(Actor, Event) + Send + Sync + 'static) -> Self {
        Self { actor: Actor::HARNESS, sink: Arc::new(sink) }
    }

    pub(crate) fn of(&self, actor: Actor) -> Self {
        Self { actor, sink: self.sink.clone() }
    }

    pub(crate) fn note(&self, event: Event) {
        (self.sink)(self.actor, event);
    }
}
