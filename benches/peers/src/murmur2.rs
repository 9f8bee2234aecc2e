//! The hash that the Java client places keys by.

/// `murmur2(key) & 0x7fffffff`.
#[inline]
pub fn murmur2(key: &[u8]) -> u32 {
    const M: u32 = 0x5bd1_e995;
    let (words, tail) = key.as_chunks();
    let mut hash = words.iter().fold(0x9747_b28c ^ key.len() as u32, |hash, &word| {
        let word = u32::from_le_bytes(word).wrapping_mul(M);
        hash.wrapping_mul(M) ^ (word ^ word >> 24).wrapping_mul(M)
    });
    if !tail.is_empty() {
        hash = (hash ^ tail.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte))).wrapping_mul(M);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(M);
    (hash ^ hash >> 15) & 0x7fff_ffff
}
