//! The checks that `fuzz/` and the seeded tests both run. An ordinary build has none of this.
//!
//! A target that needs its parser's private parts is implemented beside it, in a module named `fuzz`.

mod codecs;
pub(crate) mod samples;
#[cfg(test)]
mod tests;

/// A parser, with what must hold for any bytes that it is given.
pub trait Target {
    /// Valid inputs, for mutations to start from.
    fn samples() -> Vec<Vec<u8>>;

    /// Panics if a property fails. Returns whether the parser took the input as valid.
    fn check(input: &[u8]) -> bool;
}

/// Frames, and the response of each API in each version.
#[derive(Debug)]
pub struct Responses;

/// Fetched batches, down to the messages that a consumer hands over.
#[derive(Debug)]
pub struct Batches;

/// The framing of each codec.
#[derive(Debug)]
pub struct Codecs;

/// Subscriptions and assignments, and what a group's leader makes of them.
#[derive(Debug)]
pub struct Groups;

/// A broker's side of SCRAM.
#[derive(Debug)]
pub struct ScramMessages;

/// Properties files, JAAS and bootstrap addresses.
#[derive(Debug)]
pub struct Settings;

/// A broker's `.log`, `.index` and `.timeindex` files.
#[derive(Debug)]
pub struct Segments;
