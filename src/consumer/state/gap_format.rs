//! Writes done offsets into a commit's metadata, and reads them back. Users' groups store this format, so it
//! never changes. `docs/formats.md` specifies it.

use std::iter::Peekable;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::done::{DoneRange, gamma_bits};
use crate::TopicPartition;
use crate::topic::Uuid;

pub(crate) const PREFIX: &str = "ottla:1:";
/// It separates the record of gaps from the user's metadata, in a commit that has both.
pub(super) const SEPARATOR: char = ' ';
/// It may follow the base64 text, any number of times.
pub(super) const PADDING: char = '.';
const CHECKSUM_BYTES: usize = 4;

/// What the metadata belongs to. The checksum covers it, so a copy that is stored anywhere else is ignored.
pub(super) struct CommitKey<'a> {
    pub(super) group: &'a str,
    pub(super) partition: &'a TopicPartition,
    pub(super) topic_id: Uuid,
    pub(super) offset: i64,
}

impl CommitKey<'_> {
    fn checksum(&self, payload: &[u8]) -> [u8; CHECKSUM_BYTES] {
        let parts = [
            self.group.as_bytes(),
            &[0],
            self.partition.topic().as_bytes(),
            &[0],
            &self.partition.partition().to_be_bytes(),
            &self.topic_id.0.to_be_bytes(),
            &self.offset.to_be_bytes(),
            payload,
        ];
        crc_fast::crc32_iscsi(&parts.concat()).to_be_bytes()
    }
}

/// Splits a commit's metadata into the record of gaps and the user's part. Either may be empty.
pub(crate) fn split(metadata: &str) -> (&str, &str) {
    if metadata.starts_with(PREFIX) {
        metadata.split_once(SEPARATOR).unwrap_or((metadata, ""))
    } else {
        ("", metadata)
    }
}

/// How many bits of ranges fit into metadata of this length.
pub(super) fn capacity_bits(max_chars: usize) -> usize {
    (max_chars.saturating_sub(PREFIX.len()) * 6 / 8).saturating_sub(CHECKSUM_BYTES) * 8
}

/// Writes the lowest ranges, as many as fit, and leaves the others in `ranges`. Without any, the metadata is empty.
pub(super) fn encode(
    key: &CommitKey<'_>,
    ranges: &mut Peekable<impl Iterator<Item = DoneRange>>,
    max_chars: usize,
) -> String {
    // A segment holds consecutive ranges of one epoch. Each range is two numbers: the gap before it, and its
    // length.
    let mut segments: Vec<(i32, Vec<u64>)> = Vec::new();
    let mut bits_left = capacity_bits(max_chars);
    let mut position = key.offset;
    while let Some(&range) = ranges.peek() {
        let gap = range.start.abs_diff(position);
        let length = range.end.abs_diff(range.start);
        let is_new_segment = segments.last().is_none_or(|(epoch, _)| *epoch != range.epoch);
        // Gamma code cannot write zero. Only a segment's first gap can be zero, so we add one to it.
        let gap = gap + u64::from(is_new_segment);
        let header_bits = gamma_bits(epoch_number(range.epoch)) + gamma_bits(bits_left as u64);
        let bits = gamma_bits(gap) + gamma_bits(length) + if is_new_segment { header_bits } else { 0 };
        let Some(left) = bits_left.checked_sub(bits) else { break };
        bits_left = left;
        ranges.next();
        match segments.last_mut() {
            Some((_, numbers)) if !is_new_segment => numbers.extend([gap, length]),
            _ => segments.push((range.epoch, vec![gap, length])),
        }
        position = range.end;
    }
    if segments.is_empty() {
        return String::new();
    }

    let mut writer = BitWriter::default();
    for (epoch, numbers) in segments {
        for number in [epoch_number(epoch), numbers.len() as u64 / 2].into_iter().chain(numbers) {
            writer.write_gamma(number);
        }
    }
    let bytes = [&key.checksum(&writer.bytes)[..], &writer.bytes].concat();
    format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode(bytes))
}

/// `None` if the metadata is not ours, is damaged, or was written for another commit.
pub(super) fn decode(key: &CommitKey<'_>, metadata: &str) -> Option<Vec<DoneRange>> {
    let bytes = URL_SAFE_NO_PAD.decode(metadata.strip_prefix(PREFIX)?.trim_end_matches(PADDING)).ok()?;
    let (checksum, payload) = bytes.split_first_chunk()?;
    if key.checksum(payload) != *checksum {
        return None;
    }
    let mut reader = BitReader { bytes: payload, position: 0 };
    let mut ranges = Vec::new();
    let mut end = key.offset;
    while !reader.has_only_zeros_left() {
        let epoch = i32::try_from(reader.read_gamma()? - 2).ok()?;
        for index in 0..reader.read_gamma()? {
            let start = end.checked_add(reader.read_gamma()? - i64::from(index == 0))?;
            end = start.checked_add(reader.read_gamma()?)?;
            ranges.push(DoneRange { start, end, epoch });
        }
    }
    Some(ranges)
}

/// Adds two, because an unknown epoch is -1 and gamma code starts at 1.
fn epoch_number(epoch: i32) -> u64 {
    (i64::from(epoch.max(-1)) + 2) as u64
}

#[derive(Default)]
struct BitWriter {
    bytes: Vec<u8>,
    position: usize,
}

impl BitWriter {
    /// Writes one zero for each bit of the number after its first, and then the number.
    fn write_gamma(&mut self, number: u64) {
        let bits = number.ilog2() as usize + 1;
        self.position += bits - 1;
        self.bytes.resize((self.position + bits).div_ceil(8), 0);
        for shift in (0..bits).rev() {
            self.bytes[self.position / 8] |= ((number >> shift & 1) as u8) << (7 - self.position % 8);
            self.position += 1;
        }
    }
}

struct BitReader<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl BitReader<'_> {
    fn bit_at(&self, position: usize) -> Option<bool> {
        Some(self.bytes.get(position / 8)? >> (7 - position % 8) & 1 == 1)
    }

    fn has_only_zeros_left(&self) -> bool {
        (self.position..).map_while(|position| self.bit_at(position)).all(|bit| !bit)
    }

    fn read_gamma(&mut self) -> Option<i64> {
        let zeros = (0..63).find(|zeros| self.bit_at(self.position + zeros) == Some(true))?;
        let first = self.position + zeros;
        self.position = first + zeros + 1;
        (first..self.position)
            .try_fold(0, |number, position| Some(number << 1 | i64::from(self.bit_at(position)?)))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use proptest::prelude::*;

    use super::*;

    static PARTITION: LazyLock<TopicPartition> = LazyLock::new(|| TopicPartition::new("orders", 3));

    fn key() -> CommitKey<'static> {
        CommitKey { group: "billing", partition: &PARTITION, topic_id: Uuid(7), offset: 10 }
    }

    fn encode(key: &CommitKey<'_>, ranges: impl Iterator<Item = DoneRange>, max_chars: usize) -> String {
        super::encode(key, &mut ranges.peekable(), max_chars)
    }

    fn ranges(list: &[(i64, i64, i32)]) -> Vec<DoneRange> {
        list.iter().map(|&(start, end, epoch)| DoneRange { start, end, epoch }).collect()
    }

    #[test]
    fn version_1_is_pinned() {
        let example = ranges(&[(11, 14, 5), (16, 17, 5), (17, 20_000, 6)]);
        assert_eq!(encode(&key(), example.iter().copied(), 4096), "ottla:1:u9wtwTpNRGAATg8");
        assert_eq!(decode(&key(), "ottla:1:u9wtwTpNRGAATg8..."), Some(example));
        assert_eq!(encode(&key(), [].into_iter(), 4096), "");
    }

    #[test]
    fn metadata_that_is_foreign_damaged_or_of_another_commit_is_ignored() {
        let text = encode(&key(), ranges(&[(11, 14, 5)]).into_iter(), 4096);
        let other_partition = TopicPartition::new("orders", 4);
        for key in [
            CommitKey { offset: 9, ..key() },
            CommitKey { group: "shipping", ..key() },
            CommitKey { topic_id: Uuid(8), ..key() },
            CommitKey { partition: &other_partition, ..key() },
        ] {
            assert_eq!(decode(&key, &text), None);
        }
        for foreign in
            ["", "host-7", "ottla:1:", "ottla:1:é", &text.replace(":1:", ":2:"), &text[..text.len() - 1]]
        {
            assert_eq!(decode(&key(), foreign), None, "{foreign}");
        }
        for index in PREFIX.len()..text.len() {
            let other = if &text[index..=index] == "A" { "B" } else { "A" };
            assert_eq!(decode(&key(), &[&text[..index], other, &text[index + 1..]].concat()), None);
        }
    }

    proptest! {
        #[test]
        fn the_lowest_ranges_that_fit_come_back(
            steps in prop::collection::vec((1..40_i64, 1..100_000_i64, prop::bool::weighted(0.1)), 0..300),
            max_chars in 0..1000_usize,
        ) {
            let (mut all, mut end, mut epoch) = (Vec::new(), 9, -1);
            for (gap, length, has_new_epoch) in steps {
                epoch += i32::from(has_new_epoch);
                all.push(DoneRange { start: end + gap, end: end + gap + length, epoch });
                end += gap + length;
            }
            let text = encode(&key(), all.iter().copied(), max_chars);
            let decoded = decode(&key(), &text).unwrap_or_default();
            prop_assert!(text.len() <= max_chars && all.starts_with(&decoded));
            prop_assert!(decoded.len() == all.len() || text.len() + 60 + decoded.len() > max_chars);
        }

        #[test]
        fn any_bits_under_a_right_checksum_give_rising_ranges_or_nothing(payload in prop::collection::vec(any::<u8>(), 0..40)) {
            let text = format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode([&key().checksum(&payload)[..], &payload].concat()));
            let ranges = decode(&key(), &text).unwrap_or_default();
            prop_assert!(ranges.iter().all(|range| 10 <= range.start && range.start < range.end));
            prop_assert!(ranges.is_sorted_by(|one, next| one.end <= next.start));
        }
    }
}
