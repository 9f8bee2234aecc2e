//! The records that a run sends.

use std::ops::Range;
use std::{env, fs};

use bytes::Bytes;

use crate::{Args, Result};

pub(crate) const CORPUS_BYTES: usize = 4 << 20;
const KEYS: usize = 65_536;
const KEY_BYTES: usize = 10;
/// Where the corpus of JSON documents has the trace id of each.
const TRACE_ID: Range<usize> = 10..42;
/// How much shorter `transformed` makes a value.
const DROPPED_BYTES: usize = 10;

/// Keys and values, cut from static memory so that making one neither copies nor counts references.
#[derive(Clone, Copy)]
pub struct Records {
    keys: &'static [u8],
    corpus: &'static [u8],
    value_bytes: usize,
}

impl Records {
    pub fn load(args: &Args) -> Result<Self> {
        let path = env::var("CORPUS").map_err(|_| "CORPUS is not set")?;
        let corpus = fs::read(&path).map_err(|error| format!("cannot read {path}: {error}"))?;
        if corpus.len() != CORPUS_BYTES {
            return Err("the corpus is not 4 MiB long".into());
        }
        if args.has_headers && args.value_bytes < TRACE_ID.end {
            return Err(format!("HEADERS needs values of at least {} bytes", TRACE_ID.end).into());
        }
        let keys: String = (0..KEYS).map(|i| format!("key-{i:06}")).collect();
        Ok(Self { keys: keys.into_bytes().leak(), corpus: corpus.leak(), value_bytes: args.value_bytes })
    }

    #[inline]
    pub fn slices(&self, i: usize) -> (&'static [u8], &'static [u8]) {
        let key = i % KEYS * KEY_BYTES;
        let value = i * self.value_bytes % (CORPUS_BYTES - self.value_bytes);
        (&self.keys[key..key + KEY_BYTES], &self.corpus[value..value + self.value_bytes])
    }

    #[inline]
    pub fn bytes(&self, i: usize) -> (Bytes, Bytes) {
        let (key, value) = self.slices(i);
        (Bytes::from_static(key), Bytes::from_static(value))
    }
}

/// The headers of the record that has this value.
#[inline]
pub fn headers(value: &[u8]) -> [(&'static str, &[u8]); 3] {
    [("content-type", b"application/json"), ("source", b"checkout-service"), ("trace-id", &value[TRACE_ID])]
}

/// What `transform` makes of a value. It costs nothing, so that only the clients are compared.
#[inline]
pub fn transformed(value: Option<&[u8]>) -> &[u8] {
    let value = value.unwrap_or_default();
    &value[..value.len().saturating_sub(DROPPED_BYTES)]
}
