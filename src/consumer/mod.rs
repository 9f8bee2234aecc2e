//! Reading records.
//!
//! All parts meet in `state`, which is pure and lies behind one lock. The user's task takes
//! messages from it, and checks and decompresses them itself. One background task runs the rest
//! side by side: `fetch` fills the buffers, `topics` follows the metadata, and `group` holds the
//! membership and commits. A run takes messages through `supply`.

mod builder;
mod control;
mod end;
mod fetch;
mod group;
mod guarantee;
mod handle;
mod listener;
mod monitor;
mod properties;
mod reader;
mod received;
mod settings;
mod shared;
mod state;
mod subscribe;
pub(crate) mod supply;
mod task;
mod topics;

pub use builder::ConsumerBuilder;
pub use control::Control;
pub(crate) use guarantee::sealed::{Keeping, Sealed};
pub use guarantee::{AnyGuarantee, Guarantee};
pub use handle::Consumer;
pub use listener::RebalanceListener;
pub use received::{Ack, Batch, BatchIter, Received};
pub use settings::StartAt;
