//! The command line and the environment of a driver.

use std::env;
use std::time::SystemTime;

use crate::Result;
use crate::records::CORPUS_BYTES;
use crate::steady::FULL_RATE;

const USAGE: &str = "\
usage: produce BOOTSTRAP TOPIC COUNT VALUE_BYTES none|lz4|zstd
       consume|share|latency BOOTSTRAP TOPIC COUNT
       steady BOOTSTRAP TOPIC COUNT LINGER_MS
       transform BOOTSTRAP TOPIC COUNT OUTPUT_TOPIC
       idle|restart BOOTSTRAP TOPIC SECONDS
       audit BOOTSTRAP TOPIC";

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Produce,
    Consume,
    Share,
    Latency,
    Steady,
    Idle,
    Transform,
    Restart,
    Audit,
}

pub struct Args {
    pub mode: Mode,
    pub bootstrap: String,
    pub topic: String,
    /// Records, or seconds for `idle` and `restart`.
    pub count: usize,
    pub value_bytes: usize,
    pub codec: String,
    pub linger_ms: u64,
    pub output_topic: String,
    pub partitions: i32,
    /// Records a second, for `steady`.
    pub rate: usize,
    pub has_headers: bool,
    pub style: Option<String>,
    pub tls_ca: Option<String>,
}

impl Args {
    pub(crate) fn from_process() -> Result<Self> {
        let (partitions, rate) = (positive("PARTITIONS", 12)?, positive("RATE", FULL_RATE)?);
        if rate > 1000 && rate % 1000 != 0 {
            return Err("a RATE above 1000 must be a multiple of 1000".into());
        }
        let words = Vec::from_iter(env::args().skip(1));
        let words = Vec::from_iter(words.iter().map(String::as_str));
        Ok(Self::parse(&words, partitions.try_into()?, rate).ok_or(USAGE)?)
    }

    fn parse(words: &[&str], partitions: i32, rate: usize) -> Option<Self> {
        let (mode, bootstrap, topic, count, rest) = match words {
            [mode @ "audit", bootstrap, topic] => (mode, bootstrap, topic, usize::MAX, &[][..]),
            [mode, bootstrap, topic, count, rest @ ..] => (mode, bootstrap, topic, count.parse().ok()?, rest),
            _ => return None,
        };
        let (mode, value_bytes, codec, linger_ms) = match (*mode, rest) {
            ("produce", [bytes, codec @ ("none" | "lz4" | "zstd")]) => {
                (Mode::Produce, bytes.parse().ok()?, *codec, 5)
            }
            ("consume", []) => (Mode::Consume, 0, "none", 0),
            ("share", []) => (Mode::Share, 0, "none", 0),
            ("latency", []) => (Mode::Latency, 100, "none", 0),
            ("steady", [linger_ms]) => (Mode::Steady, 100, "none", linger_ms.parse().ok()?),
            ("idle", []) => (Mode::Idle, 0, "none", 0),
            ("transform", [_]) => (Mode::Transform, 0, "none", 5),
            ("restart", []) => (Mode::Restart, 0, "none", 0),
            ("audit", []) => (Mode::Audit, 0, "none", 0),
            _ => return None,
        };
        let output_topic = if mode == Mode::Transform { rest[0] } else { "" };
        (count > 0 && value_bytes < CORPUS_BYTES).then(|| Self {
            mode,
            bootstrap: bootstrap.to_string(),
            topic: topic.to_string(),
            count,
            value_bytes,
            codec: codec.to_string(),
            linger_ms,
            output_topic: output_topic.to_string(),
            partitions,
            rate,
            has_headers: env::var_os("HEADERS").is_some(),
            style: env::var("STYLE").ok(),
            tls_ca: env::var("TLS_CA").ok(),
        })
    }

    /// A group that no earlier run has used.
    pub fn new_group(&self) -> String {
        format!("{}-{}", self.topic, SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos())
    }
}

fn positive(variable: &str, default: usize) -> Result<usize> {
    let number = env::var(variable).map_or(Some(default), |text| text.parse().ok());
    Ok(number.filter(|number| *number > 0).ok_or(format!("{variable} is no positive number"))?)
}
