//! The records that a run sends.

use std::{env, fs};

use bytes::Bytes;

use crate::{Args, Result};

pub(crate) const CORPUS_BYTES: usize = 4 << 20;
const KEYS: usize = 65_536;
const KEY_BYTES: usize = 10;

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
