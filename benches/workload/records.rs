//! The records that a run sends, and the checksum of those that it reads.

use std::{env, fs};

use ottla::{MessageRef, Record};

use crate::support::Result;

const CORPUS_BYTES: usize = 4 << 20;
const KEYS: usize = 65_536;
const KEY_BYTES: usize = 10;

/// Keys and values that are cut from memory, so that making a record copies nothing.
pub(crate) struct Records {
    topic: String,
    keys: Vec<u8>,
    corpus: Vec<u8>,
    value_bytes: usize,
}

impl Records {
    pub(crate) fn load(topic: &str, value_bytes: usize) -> Result<Self> {
        let path = env::var("CORPUS").map_err(|_| "set CORPUS to a file of 4 MiB to cut values from")?;
        let corpus = fs::read(&path).map_err(|error| format!("cannot read the corpus {path:?}: {error}"))?;
        if corpus.len() != CORPUS_BYTES {
            return Err(format!("the corpus has {} bytes, and must have {CORPUS_BYTES}", corpus.len()).into());
        }
        if value_bytes >= CORPUS_BYTES {
            return Err(format!("VALUE_BYTES must be below {CORPUS_BYTES}").into());
        }
        let keys: String = (0..KEYS).map(|number| format!("key-{number:06}")).collect();
        Ok(Self { topic: topic.to_owned(), keys: keys.into_bytes(), corpus, value_bytes })
    }

    #[inline]
    pub(crate) fn get(&self, number: usize) -> Record<'_> {
        let key = number % KEYS * KEY_BYTES;
        let value = number * self.value_bytes % (CORPUS_BYTES - self.value_bytes);
        Record::new(&self.topic)
            .with_key(&self.keys[key..key + KEY_BYTES])
            .with_value(&self.corpus[value..value + self.value_bytes])
    }
}

/// What one message adds to the checksum of a run.
#[inline]
pub(crate) fn checksum(message: MessageRef<'_>) -> u64 {
    let (key, value) = (message.key().unwrap_or_default(), message.value().unwrap_or_default());
    (key.len() + value.len()) as u64 + u64::from(value.first().copied().unwrap_or(0))
}
