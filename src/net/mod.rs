//! Connections to brokers: opening them, agreeing on versions, and matching answers to requests.

mod address;
mod connection;
mod connector;
mod frame;
mod socket_task;

pub(crate) use address::Address;
pub(crate) use connection::{Connection, ConnectionSettings};
pub(crate) use connector::{Connector, Stream, TcpConnector, first_to_succeed};
#[cfg(feature = "testing")]
pub(crate) use frame::{FrameReader, FrameWriter};
