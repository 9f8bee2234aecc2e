//! The consumer.
//!
//! All parts meet in `state`, which has no I/O and lies behind one lock. The user's task takes messages
//! from it, and checks and decompresses them. The rest runs in the background (`task`):
//!
//! - `subscription` follows the topics' metadata,
//! - `fetch` fills the partitions' buffers,
//! - `group` holds the membership, and assigns and revokes partitions,
//! - `commit` reads and commits the group's offsets.
//!
//! A *reader* is whatever takes messages from the state: `recv`, or code outside this module, which goes
//! through `dispatch`.
//!
//! `group::rebalance` explains how a revocation commits. `share` is the share consumer, which has a state and
//! a task of its own.

mod assign;
mod builder;
mod commit;
mod committed;
mod control;
mod decoder;
pub(crate) mod dispatch;
mod fetch;
mod group;
mod handle;
mod health;
mod item;
mod lag;
mod lazy;
mod listener;
mod lookahead;
mod message_type;
mod properties;
mod received;
mod settings;
mod share;
mod shared;
mod state;
mod streams;
mod subscription;
mod task;
mod until_end;

pub use builder::ConsumerBuilder;
pub use control::Control;
pub use handle::Consumer;
pub use item::Item;
pub use listener::RebalanceListener;
pub use message_type::{DecodedBatch, MessageType};
pub use received::{Ack, Batch, BatchIter, BatchMessages, Received};
pub use settings::{AnyGuarantee, Guarantee, StartAt};
pub(crate) use settings::{CommitMode, LoadStoredOffset, Sealed};
pub use share::{
    Acknowledgement, ShareAck, ShareBatch, ShareBatchMessages, ShareConsumer, ShareConsumerBuilder,
    ShareControl, ShareMessage,
};
pub(crate) use share::{HeldMessages, LastDeliveries, ShareReader, ShareView, at_delivery_limit};
pub use streams::{PartitionStream, PartitionStreams};
