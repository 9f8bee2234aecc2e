//! Checks that the builders share.

use std::fmt::Debug;
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::{Error, Result};

/// The protocol counts milliseconds in 31 bits.
pub(crate) const MAX_DURATION: Duration = Duration::from_secs(24 * 24 * 3600);

pub(crate) fn check_range<T: PartialOrd + Debug>(
    name: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<()> {
    let (low, high) = (range.start(), range.end());
    require(range.contains(&value), || format!("{name} is {value:?}; set it between {low:?} and {high:?}"))
}

pub(crate) fn check_duration(name: &str, value: Duration) -> Result<()> {
    check_range(name, value, Duration::from_millis(1)..=MAX_DURATION)
}

/// For an id that travels as a protocol string.
pub(crate) fn check_id(name: &str, id: &str) -> Result<()> {
    check_range(&format!("the length of the {name}"), id.len(), 1..=i16::MAX as usize)
}

pub(crate) fn require(holds: bool, complaint: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::invalid(complaint())) }
}
