//! The producer's settings, by name.

use super::builder::SMALLEST_LIMIT;
use super::{Acks, ProducerBuilder};
use crate::batch::MAX_BATCH_BYTES;
use crate::partitioner::{self, HashMod, Partitioner, Placement, Random, RoundRobin};
use crate::properties::{Reader, Role, names};
use crate::setting::MAX_DURATION;
use crate::{Compression, Properties, Record};

const ACKS: &[(&str, Acks)] =
    &[("all", Acks::All), ("-1", Acks::All), ("1", Acks::Leader), ("0", Acks::None)];

/// Kafka 0.8 also took a codec's number.
const CODECS: &[(&str, Compression)] = &[
    ("none", Compression::None),
    ("gzip", Compression::Gzip),
    ("snappy", Compression::Snappy),
    ("lz4", Compression::Lz4),
    ("zstd", Compression::Zstd),
    ("0", Compression::None),
    ("1", Compression::Gzip),
    ("2", Compression::Snappy),
    ("3", Compression::Lz4),
];

impl ProducerBuilder {
    /// Takes the producer's settings from `properties`, over those that the client was given.
    /// Later calls override them. Other brokers, TLS or SASL than the client's are an error.
    pub fn properties(mut self, properties: &Properties) -> Self {
        let mut read = Reader::new(properties, Role::Producer);
        self.cluster.check_connections(&mut read);
        if let Some(acks) = read.choice(names::ACKS, ACKS) {
            self = self.acks(acks);
        }
        if let Some(idempotent) = read.flag(names::IDEMPOTENCE) {
            self = self.idempotent(idempotent);
        }
        if let Some(compression) = read.choice(names::COMPRESSION, CODECS) {
            self = self.compression(compression);
        }
        // librdkafka takes fractions.
        let linger =
            |value: &str| std::time::Duration::try_from_secs_f64(value.parse::<f64>().ok()? / 1e3).ok();
        if let Some(linger) = read.parse(names::LINGER, "a number of milliseconds", linger) {
            self = self.linger(linger);
        }
        if let Some(timeout) = read.millis(names::DELIVERY_TIMEOUT) {
            // librdkafka's 0 means no limit.
            self = self.delivery_timeout(if timeout.is_zero() { MAX_DURATION } else { timeout });
            (self.delivery_limit, self.has_delivery_timeout) = (self.settings.delivery_timeout, false);
        }
        // As in Java, a partitioner of one's own outranks partitioner.ignore.keys.
        match (read_partitioner(&mut read), read.flag(names::IGNORE_KEYS)) {
            (Some(partitioner), _) => self = self.partitioner(partitioner),
            (None, Some(true)) => (self.partitioner, self.ignores_keys) = (anywhere().into(), true),
            (None, Some(false)) if self.ignores_keys => self = self.partitioner(HashMod::murmur2()),
            (None, _) => {}
        }
        self = self.read_sizes(&mut read);
        if let Some(retries) = read.count(names::RETRIES) {
            let remedy = "ottla retries until the delivery timeout, and without idempotence that can repeat a \
                          record; use acks=all with idempotence, or remove it";
            self.forbids_repeats = read.refusal(names::RETRIES, remedy).filter(|_| retries == 0);
        }
        // As in Java, a producer without transactions ignores it.
        self.transaction_timeout =
            read.millis(names::TRANSACTION_TIMEOUT).unwrap_or(self.transaction_timeout);
        if read.text(names::TRANSACTIONAL_ID).is_some() {
            let remedy =
                "this producer has no transactions; end its builder with transactional(id), or remove it";
            self.needs_transactions = read.refusal(names::TRANSACTIONAL_ID, remedy);
        }
        self.fault = self.fault.or(read.into_fault());
        self
    }

    /// Other clients let these limits exceed each other, and then the lowest one binds.
    fn read_sizes(mut self, read: &mut Reader<'_>) -> Self {
        let kilobytes = read.count(names::PRODUCER_KILOBYTES).map(|count| count.saturating_mul(1024));
        let buffer =
            read.count(names::PRODUCER_BYTES).or(kilobytes).map(|bytes| bytes.min(i32::MAX as usize));
        let fit =
            |bytes: usize| bytes.min(buffer.unwrap_or(usize::MAX)).clamp(SMALLEST_LIMIT, MAX_BATCH_BYTES);
        let (batch, record) =
            (read.count(names::BATCH_BYTES).map(fit), read.count(names::MAX_RECORD_BYTES).map(fit));
        if let Some(bytes) = batch {
            self = self.batch_bytes(bytes);
        }
        if let Some(bytes) = record {
            self = self.max_record_bytes(bytes).max_request_bytes(bytes);
        }
        let larger = batch.max(record).filter(|bytes| *bytes > self.settings.buffer_bytes);
        if let Some(bytes) = buffer.or(larger) {
            self = self.buffer_bytes(bytes);
        }
        self
    }
}

fn read_partitioner(read: &mut Reader<'_>) -> Option<Box<dyn Partitioner>> {
    let ignores_keys = read.flag(names::IGNORE_KEYS);
    match (read.text(names::PARTITIONER_CLASS), read.text(names::PARTITIONER)) {
        (Some(_), Some(_)) => {
            read.refuse(names::PARTITIONER, "partitioner.class names a partitioner too; keep one of them");
            None
        }
        (Some(class), None) => {
            java_partitioner(class).map_err(|remedy| read.refuse(names::PARTITIONER_CLASS, remedy)).ok()
        }
        (None, Some(_)) if ignores_keys == Some(true) => {
            read.refuse(names::IGNORE_KEYS, "partitioner names a partitioner too; keep one of them");
            None
        }
        (None, Some(name)) => {
            librdkafka_partitioner(name).map_err(|remedy| read.refuse(names::PARTITIONER, remedy)).ok()
        }
        (None, None) => None,
    }
}

fn java_partitioner(class: &str) -> Result<Box<dyn Partitioner>, &'static str> {
    match class {
        "org.apache.kafka.clients.producer.internals.DefaultPartitioner" => Ok(Box::new(HashMod::murmur2())),
        "org.apache.kafka.clients.producer.RoundRobinPartitioner" => Ok(Box::new(RoundRobin::new())),
        "org.apache.kafka.clients.producer.UniformStickyPartitioner" => Ok(anywhere()),
        "kafka.producer.DefaultPartitioner" => Err("its hash changed in Kafka 0.8.2; remove it, and give \
            ProducerBuilder::partitioner HashMod::java_string(), or java_string_masked() for up to 0.8.1"),
        _ => Err("ottla cannot run a Java class; remove it, and give ProducerBuilder::partitioner its equal"),
    }
}

fn librdkafka_partitioner(name: &str) -> Result<Box<dyn Partitioner>, &'static str> {
    // Without `_random`, a missing key is hashed as an empty one.
    let always = |hash: HashMod| {
        Box::new(partitioner::from_fn(move |record, partitions| {
            hash.partition(&Record::new("").with_key(record.key().unwrap_or_default()), partitions)
        }))
    };
    Ok(match name {
        "random" => Box::new(Random::new()),
        "consistent" => always(HashMod::crc32()),
        "consistent_random" => Box::new(partitioner::from_fn(|record, partitions| match record.key() {
            None | Some([]) => Placement::Any,
            Some(_) => HashMod::crc32().partition(record, partitions),
        })),
        "murmur2" => always(HashMod::murmur2()),
        "murmur2_random" => Box::new(HashMod::murmur2()),
        "fnv1a" => always(HashMod::fnv1a()),
        "fnv1a_random" => Box::new(HashMod::fnv1a()),
        _ => return Err("choose random, or consistent, murmur2 or fnv1a with or without _random"),
    })
}

fn anywhere() -> Box<dyn Partitioner> {
    Box::new(partitioner::from_fn(|_, _| Placement::Any))
}

#[cfg(test)]
impl ProducerBuilder {
    /// The settings as they take effect, and where some keys land.
    pub(crate) fn describe(&self) -> String {
        let (settings, partitions) = (&self.settings, partitioner::Partitions::new(1000));
        let sizes = (settings.batch_bytes(), settings.max_record_bytes(), settings.buffer_bytes);
        let times = (settings.linger, settings.delivery_timeout, self.transaction_timeout);
        let places =
            ["a", "b"].map(|key| self.partitioner.partition(&Record::new("t").with_key(key), &partitions));
        let safety = (settings.acks, settings.is_idempotent(), &self.fault);
        format!("{safety:?} {:?} {sizes:?} {times:?} {places:?}", settings.compression)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn librdkafkas_partitioners_differ_on_missing_and_empty_keys() {
        let place = |partitioner: &dyn Partitioner, key: Option<&str>| {
            let record = key.map_or(Record::new("t"), |key| Record::new("t").with_key(key));
            partitioner.partition(&record, &partitioner::Partitions::new(1000))
        };
        for (name, hash) in
            [("consistent", HashMod::crc32()), ("murmur2", HashMod::murmur2()), ("fnv1a", HashMod::fnv1a())]
        {
            let (keyed, empty) = (place(&hash, Some("key")), place(&hash, Some("")));
            let places = |name: &str| {
                [Some("key"), Some(""), None].map(|key| place(&librdkafka_partitioner(name).unwrap(), key))
            };
            assert_eq!(places(name), [keyed, empty, empty]);
            let empty = if name == "consistent" { Placement::Any } else { empty };
            assert_eq!(places(&format!("{name}_random")), [keyed, empty, Placement::Any]);
        }
    }
}
