//! What the benches that need a cluster share.

use std::process::ExitCode;
use std::{env, fs};

pub(crate) type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Passes the command line to `bench`, if it starts with one of `modes`.
///
/// `cargo bench` runs every target, with at most a filter. That must not fail, so it gets the usage.
pub(crate) fn main(usage: &str, modes: &[&str], bench: impl FnOnce(&[&str]) -> Result) -> ExitCode {
    let arguments = Vec::from_iter(env::args().skip(1));
    let words = Vec::from_iter(arguments.iter().map(String::as_str).filter(|word| *word != "--bench"));
    if !words.first().is_some_and(|mode| modes.contains(mode)) {
        eprintln!("{usage}");
        let is_from_cargo = words.is_empty() || words.len() < arguments.len();
        return if is_from_cargo { ExitCode::SUCCESS } else { ExitCode::from(2) };
    }
    match bench(&words) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

/// The most resident memory that this process has had.
pub(crate) fn peak_rss_mib() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")
        .map_err(|error| format!("peak memory comes from Linux's /proc/self/status: {error}"))?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kib: f64 = line.and_then(|line| line.split_whitespace().next()).ok_or("no VmHWM")?.parse()?;
    Ok(kib / 1024.0)
}

/// A name for a topic or a group that no earlier run has used.
pub(crate) fn unique(prefix: &str) -> String {
    format!("{prefix}-{:016x}", rand::random::<u64>())
}
