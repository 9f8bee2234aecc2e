//! What everyone did and saw, in one order, and what was stored in the end.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// One producer or consumer, from its start to its end. A process has one at a time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Actor(pub(crate) u16, pub(crate) u16);

impl Actor {
    /// Whoever causes the faults.
    pub(crate) const DIRECTOR: Self = Self(0, 0);

    /// The director, as it fills the topic before a group starts at the latest offset.
    pub(crate) const BEFORE_THE_START: Self = Self(0, 1);

    pub(crate) fn process(self) -> u16 {
        self.0
    }

    /// The id of its record with this number.
    pub(crate) fn id(self, number: u32) -> Id {
        u64::from(self.0) << 48 | u64::from(self.1) << 32 | u64::from(number)
    }

    pub(crate) fn behind(id: Id) -> Self {
        Self((id >> 48) as u16, (id >> 32) as u16)
    }
}

/// Names a record. One sender's ids rise in the order of its sends.
pub(crate) type Id = u64;

/// A record at its place in the input topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Row {
    pub(crate) partition: u32,
    pub(crate) offset: i64,
    pub(crate) id: Id,
    pub(crate) key: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Writes {
    Idempotent,
    /// A retry may store a record again.
    Repeatable,
    Transactional,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Promise {
    AtMostOnce { max_loss: usize },
    AtLeastOnce,
    OnceToKafka,
    OnceToStore,
}

/// What must have happened to the message before, when one is delivered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Order {
    DeliveredInPartition,
    DoneInPartition,
    DoneInKey,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Conclusion {
    Committed,
    Aborted,
    InDoubt,
}

/// What must hold in a run whose faults give no reason for the opposite.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Expectation {
    /// Every member joins, and none loses a partition or gets an error.
    UndisturbedMembers,
    /// No record fails, outside transactions.
    NoFailedSend,
    /// No send finds the buffer full.
    NoBackpressure,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Fact {
    // Of senders.
    SenderStarted(Writes),
    /// It has the transactional id of this seat, and so has fenced whoever had it before.
    TookTransactionalId {
        seat: u16,
    },
    Sending(Id),
    /// The send was refused or cancelled.
    NotQueued(Id),
    Stored {
        id: Id,
        partition: u32,
        offset: Option<i64>,
    },
    Failed {
        id: Id,
        may_be_written: bool,
    },
    Flushed {
        failures: u64,
    },
    Committing,
    /// Of all sends since the last conclusion.
    Concluded(Conclusion),

    // Of members.
    /// A static member has a `seat`, which its successor takes over within the generation.
    MemberStarted {
        group: String,
        promise: Promise,
        order: Order,
        seat: Option<u16>,
    },
    Assigned(Vec<u32>),
    Revoked(Vec<u32>),
    Lost(Vec<u32>),
    Delivered(Vec<Row>),
    /// Acked, or its handler has succeeded.
    Done(Vec<Row>),
    Sought {
        partition: u32,
        to: i64,
    },

    // Seen on a member's connections.
    /// Under KIP-848, the member's epoch.
    Generation(i32),
    CommitAsked {
        ticket: u32,
        /// Older versions of the request name the topic instead.
        topic_id: Option<[u8; 16]>,
        offsets: Vec<(u32, i64)>,
    },
    CommitAccepted {
        ticket: u32,
        partitions: Vec<u32>,
    },
    ReadAsked {
        ticket: u32,
    },
    CommitsRead {
        ticket: u32,
        offsets: Vec<(u32, i64)>,
    },

    // Of both.
    /// The user was told of something, or did something, that can cost what the guarantee allows.
    Upset(String),
    /// The user was told of something that excuses no loss and no duplicate.
    Notice(String),
    /// Something that no fault explains.
    Alarm(String),
    Ended,

    // Of the director.
    Expected(Expectation),
    /// Classic and KIP-848 members share the group.
    MixedProtocols,
    /// The group starts at the latest offset, and this is it.
    StartsAt {
        partition: u32,
        offset: i64,
    },
    /// These records must have been delivered by now, although a fault lasts.
    Due(Vec<Id>),
    Fault(String),
    Killed {
        process: u16,
    },
    /// For so long that its group may drop it.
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
    /// A new one is about to take its name.
    TopicCreated,
    /// It has done so by now. Writes name their topic, so those that were on their way can have reached it.
    WritesGoByName,
    /// Long enough for offsets and producer ids to expire, nothing has been sent.
    QuietEnded,
    /// A broker's address has led to another cluster, which has taken up so many writes and reads.
    ForeignBroker {
        requests: usize,
    },
    /// Of the whole run, beside the limit that the sender was given.
    LargestRequest {
        bytes: usize,
        limit: usize,
    },
    Healed,
    /// What the drain, or a member that cannot join, still waits for.
    Waiting(String),
    Drained,
}

impl Fact {
    pub(crate) fn delivers(&self, id: Id) -> bool {
        matches!(self, Self::Delivered(rows) if rows.iter().any(|row| row.id == id))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) millis: u64,
    pub(crate) actor: Actor,
    pub(crate) fact: Fact,
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { millis, actor: Actor(process, life), fact } = self;
        write!(f, "{:4}.{:03} s  {process}.{life}  {fact:?}", millis / 1000, millis % 1000)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct History {
    pub(crate) entries: Vec<Entry>,
    /// The input topic's committed records, by partition.
    pub(crate) logs: BTreeMap<u32, Vec<Row>>,
    /// What each exactly-once group has written, in order for each partition of the input.
    pub(crate) outputs: BTreeMap<String, Vec<Row>>,
    /// How many handlers can be about to start on other threads when a partition is lost.
    pub(crate) late_starts: usize,
}

/// Where one actor writes its facts.
#[derive(Clone)]
pub(crate) struct Journal {
    pub(crate) actor: Actor,
    sink: Arc<dyn Fn(Actor, Fact) + Send + Sync>,
}

impl Journal {
    pub(crate) fn new(sink: impl Fn(Actor, Fact) + Send + Sync + 'static) -> Self {
        Self { actor: Actor::DIRECTOR, sink: Arc::new(sink) }
    }

    pub(crate) fn of(&self, actor: Actor) -> Self {
        Self { actor, sink: self.sink.clone() }
    }

    pub(crate) fn note(&self, fact: Fact) {
        (self.sink)(self.actor, fact);
    }
}
