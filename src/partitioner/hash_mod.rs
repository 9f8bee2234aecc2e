//! Placement by the key's hash.

use std::fmt;
use std::sync::Arc;

use super::{Partitioner, Partitions, Placement, hashes};
use crate::Record;

/// Puts a record on `hash(key) % partitions`, so that one key always lands on one partition.
///
/// An empty key is hashed like any other. A record with no key gets [`Placement::Any`].
/// All producers of a topic must use the same hash, or they disagree on where a key belongs.
#[derive(Clone, Default)]
pub struct HashMod(Hash);

type HashFn = dyn Fn(&[u8]) -> u64 + Send + Sync;

#[derive(Clone, Default)]
enum Hash {
    #[default]
    Murmur2,
    Crc32,
    Fnv1a,
    JavaString,
    JavaStringMasked,
    Custom(Arc<HashFn>),
}

impl HashMod {
    /// The default. Matches the Java client, franz-go and librdkafka's `murmur2`.
    pub fn murmur2() -> Self {
        Self(Hash::Murmur2)
    }

    /// Matches librdkafka's `consistent`, and its default for every key that is not empty.
    pub fn crc32() -> Self {
        Self(Hash::Crc32)
    }

    /// Matches Sarama's default and librdkafka's `fnv1a`.
    pub fn fnv1a() -> Self {
        Self(Hash::Fnv1a)
    }

    /// Java's `Math.abs(key.hashCode()) % n` on the key as UTF-8 text, as in Kafka 0.8.2's old
    /// producer. The lowest `int` gives 0.
    pub fn java_string() -> Self {
        Self(Hash::JavaString)
    }

    /// Java's `(key.hashCode() & 0x7fffffff) % n` on the key as UTF-8 text, as in Kafka up to 0.8.1.
    pub fn java_string_masked() -> Self {
        Self(Hash::JavaStringMasked)
    }

    /// Your own hash. It must give the same answer in every process and every version of your program.
    pub fn custom(hash: impl Fn(&[u8]) -> u64 + Send + Sync + 'static) -> Self {
        Self(Hash::Custom(Arc::new(hash)))
    }
}

impl Partitioner for HashMod {
    #[inline]
    fn partition(&self, record: &Record<'_>, partitions: &Partitions<'_>) -> Placement {
        const SIGN_OFF: u32 = 0x7fff_ffff;
        let Some(key) = record.key() else { return Placement::Any };
        let count = partitions.count();
        Placement::Partition(match &self.0 {
            Hash::Murmur2 => (hashes::murmur2(key) & SIGN_OFF) % count,
            Hash::Crc32 => crc32fast::hash(key) % count,
            Hash::Fnv1a => hashes::fnv1a(key).unsigned_abs() % count,
            Hash::JavaString => hashes::java_string(key).checked_abs().unwrap_or(0) as u32 % count,
            Hash::JavaStringMasked => (hashes::java_string(key) as u32 & SIGN_OFF) % count,
            Hash::Custom(hash) => (hash(key) % u64::from(count)) as u32,
        })
    }
}

impl fmt::Debug for HashMod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            Hash::Murmur2 => "HashMod::murmur2",
            Hash::Crc32 => "HashMod::crc32",
            Hash::Fnv1a => "HashMod::fnv1a",
            Hash::JavaString => "HashMod::java_string",
            Hash::JavaStringMasked => "HashMod::java_string_masked",
            Hash::Custom(_) => "HashMod::custom",
        })
    }
}
