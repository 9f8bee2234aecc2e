//! Counts the records that a run reads.

use std::time::Instant;

use crate::{Args, Meter, PATIENCE, Result, fail};

/// What one record adds to the checksum of a run.
#[inline]
pub fn checksum(key: Option<&[u8]>, value: Option<&[u8]>) -> u64 {
    let (key, value) = (key.unwrap_or_default(), value.unwrap_or_default());
    (key.len() + value.len()) as u64 + u64::from(value.first().copied().unwrap_or(0))
}

/// What one header adds to the checksum of a run.
#[inline]
pub fn header_checksum(name: &[u8], value: Option<&[u8]>) -> u64 {
    checksum(Some(name), value)
}

/// The meter and checksum of a consume run. Start it before anything can fetch a record.
pub struct Tally {
    meter: Meter,
    left: usize,
    checksum: u64,
    left_at_last_look: usize,
    idle_since: Option<Instant>,
}

impl Tally {
    pub fn start(args: &Args) -> Self {
        Self {
            left: args.count,
            checksum: 0,
            left_at_last_look: args.count,
            idle_since: None,
            meter: Meter::start(),
        }
    }

    /// Adds a record, unless the count has been reached.
    #[inline]
    pub fn add(&mut self, key: Option<&[u8]>, value: Option<&[u8]>) {
        if self.left > 0 {
            self.checksum += checksum(key, value);
            self.left -= 1;
        }
    }

    #[inline]
    pub fn add_header(&mut self, name: &[u8], value: Option<&[u8]>) {
        self.checksum += header_checksum(name, value);
    }

    /// Whether records are still due. Ends the process when none has come for too long.
    #[inline]
    pub fn wants_more(&mut self) -> bool {
        if self.left != self.left_at_last_look {
            (self.left_at_last_look, self.idle_since) = (self.left, None);
        } else if self.idle_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            fail(format!("{} records never came", self.left));
        }
        self.left > 0
    }

    pub fn finish(self) -> Result {
        println!("{}", self.meter.stop(self.checksum)?);
        Ok(())
    }
}
