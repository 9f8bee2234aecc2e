//! The parts of the driver that are the same for every client it is compared with.

mod meter;
mod records;

pub(crate) use meter::Meter;
pub(crate) use records::{Records, checksum};
