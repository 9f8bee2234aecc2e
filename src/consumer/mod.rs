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
//! Code outside this module takes messages through `dispatch`.

mod builder;
mod commit;
mod control;
pub(crate) mod dispatch;
mod fetch;
mod group;
mod handle;
mod listener;
mod properties;
mod reader;
mod received;
mod settings;
mod shared;
mod state;
mod subscription;
mod task;
mod until_end;

pub use builder::ConsumerBuilder;
pub use control::Control;
pub use handle::Consumer;
pub use listener::RebalanceListener;
pub use received::{Ack, Batch, BatchIter, Received};
pub use settings::{AnyGuarantee, Guarantee, StartAt};
pub(crate) use settings::{CommitMode, LoadStoredOffset, Sealed};
