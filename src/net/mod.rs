//! How the client reaches brokers: [`Tls`], [`Sasl`], and a [`Connector`] of your own.

mod address;
mod connection;
mod connector;
mod frame;
mod probe;
mod progress;
mod sasl;
mod session;
mod socket_task;
mod tls;
mod usage;
mod versions;

pub(crate) use address::Address;
pub(crate) use connection::{Connection, ConnectionSettings, Destination};
pub(crate) use connector::first_to_succeed;
pub use connector::{Connector, Stream, TcpConnector};
#[cfg(any(feature = "testing", fuzzing))]
pub(crate) use frame::FrameReader;
#[cfg(feature = "testing")]
pub(crate) use frame::FrameWriter;
pub(crate) use probe::find_missing_sasl;
pub use sasl::{Sasl, Token, TokenProvider};
pub(crate) use tls::Source;
pub use tls::Tls;

/// Text that `Debug` does not show.
#[derive(Clone, Default)]
struct Secret(String);

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}
