//! The share consumer (KIP-932).
//!
//! A partition's leader locks records for one member, which then accepts, releases or rejects each. These rules of
//! the broker shape the design:
//!
//! - **Each acquisition counts as a delivery,** even if the member never looks at the record, and after five the
//!   record is dropped. So we fetch only while a reader waits, and no more than `state::pace` allows.
//! - **A partition has a window** of 2,000 records from the oldest one that is unacknowledged. A member that
//!   hoards records, or is slow to acknowledge them, stops the other members too.
//! - **A share session has one request in flight,** so a fetch that waits for records delays acknowledgements. We
//!   let a broker hold a fetch for long only while we hold none of its records.
//! - **A session belongs to its connection.** When that closes, the broker releases the session's records.
//! - **A request's acknowledgements for one partition succeed or fail together.** So we never send one for a lock
//!   that is known to be lost, and send renewals by themselves, because a group can forbid them.
//! - **Locks do not depend on membership.** Records can be acknowledged after their partition has been revoked, so
//!   a rebalance waits for nothing.
//!
//! | Part | Job |
//! |---|---|
//! | `acquisition` | what has become of each acquired record. A message that the user holds points here |
//! | `state` | the assignment, the records that wait for a reader, and how many to acquire. It does no I/O |
//! | `reader` | decodes and takes messages, on the user's task |
//! | `undecoded` | in a typed consumer, the messages whose keys and values are being decoded |
//! | `delivery_limit` | reads the limit from the group's configs |
//! | `last_deliveries` | the records at that limit, for a run's dead-letter topic or for the user before a close |
//! | `fetch` | the share sessions, which carry fetches and acknowledgements |
//! | `membership` | heartbeats and metadata |
//! | `view` | what `run` sees |
//!
//! Code that needs several locks takes the state's first, then an acquisition's, and that of `signals` last.

mod acknowledgement;
mod acquisition;
mod batch;
mod builder;
mod control;
mod delivery_limit;
mod fetch;
mod handle;
mod last_deliveries;
mod membership;
mod message;
mod reader;
mod settings;
mod shared;
mod signals;
mod state;
mod task;
mod undecoded;
mod view;

pub use acknowledgement::Acknowledgement;
pub use batch::{ShareBatch, ShareBatchMessages};
pub use builder::ShareConsumerBuilder;
pub use control::ShareControl;
pub(crate) use delivery_limit::at_delivery_limit;
pub use handle::ShareConsumer;
pub(crate) use last_deliveries::LastDeliveries;
pub use message::{ShareAck, ShareMessage};
pub(crate) use reader::ShareReader;
pub(crate) use view::{HeldMessages, ShareView};
