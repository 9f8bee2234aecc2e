//! Keeps large buffers for their next use.
//!
//! An allocator hands so much memory back to the system, and faulting it in again costs more than
//! filling it.

use std::mem;
use std::sync::{Arc, Weak};

use bytes::Bytes;

use crate::sync::Mutex;

/// An allocator keeps smaller buffers by itself.
const SMALLEST_BYTES: usize = 128 << 10;
const MAX_SPARES: usize = 2;
/// The response to a full fetch from a broker nearby just fits.
pub(crate) const NEAR_RESPONSE_BYTES: usize = 9 << 19;

/// At most two buffers, of `LARGEST_BYTES` at most.
#[derive(Default)]
pub(crate) struct BufferPool<const LARGEST_BYTES: usize>(Mutex<Vec<Vec<u8>>>);

/// For the responses on all connections of a client.
pub(crate) type ResponseBufferPool = BufferPool<NEAR_RESPONSE_BYTES>;
/// For the records that a consumer decompresses.
pub(crate) type RecordBufferPool = BufferPool<{ 2 << 20 }>;

impl<const LARGEST_BYTES: usize> BufferPool<LARGEST_BYTES> {
    fn is_worth_keeping(bytes: usize) -> bool {
        (SMALLEST_BYTES..=LARGEST_BYTES).contains(&bytes)
    }

    /// An empty buffer for `size` bytes, and at most a sixteenth more.
    pub(crate) fn take(&self, size: usize) -> Vec<u8> {
        if size < SMALLEST_BYTES {
            return Vec::with_capacity(size);
        }
        // One that does not fit is freed, so the spares follow the sizes that are asked for.
        let spare = self.take_any();
        if (size..=size + size / 16).contains(&spare.capacity()) {
            return spare;
        }
        drop(spare);
        // The next size may be a little larger.
        Vec::with_capacity(size + size / 64)
    }

    /// An empty buffer for bytes whose size is not known yet. [`trim`](Self::trim) it once it is filled.
    pub(crate) fn take_any(&self) -> Vec<u8> {
        self.0.lock().pop().unwrap_or_default()
    }

    /// The same bytes, in a buffer that is at least half full.
    pub(crate) fn trim(&self, buffer: Vec<u8>) -> Vec<u8> {
        if buffer.len() >= buffer.capacity() / 2 {
            return buffer;
        }
        let copy = buffer.clone();
        self.keep(buffer);
        copy
    }

    /// The buffer comes back when the last view of it is dropped.
    pub(crate) fn lend(self: &Arc<Self>, buffer: Vec<u8>) -> Bytes {
        if !Self::is_worth_keeping(buffer.capacity()) {
            return buffer.into();
        }
        Bytes::from_owner(Loan { buffer, lender: Arc::downgrade(self) })
    }

    fn keep(&self, mut buffer: Vec<u8>) {
        let mut spares = self.0.lock();
        if spares.len() < MAX_SPARES && Self::is_worth_keeping(buffer.capacity()) {
            buffer.clear();
            spares.push(buffer);
        }
    }
}

struct Loan<const LARGEST_BYTES: usize> {
    buffer: Vec<u8>,
    lender: Weak<BufferPool<LARGEST_BYTES>>,
}

impl<const LARGEST_BYTES: usize> AsRef<[u8]> for Loan<LARGEST_BYTES> {
    fn as_ref(&self) -> &[u8] {
        &self.buffer
    }
}

impl<const LARGEST_BYTES: usize> Drop for Loan<LARGEST_BYTES> {
    fn drop(&mut self) {
        if let Some(lender) = self.lender.upgrade() {
            lender.keep(mem::take(&mut self.buffer));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    fn frame(spares: &Arc<ResponseBufferPool>, size: usize) -> Bytes {
        let mut buffer = spares.take(size);
        assert!(buffer.is_empty() && (size..=size + size / 16).contains(&buffer.capacity()));
        buffer.resize(size, 1);
        spares.lend(buffer)
    }

    fn count(spares: &ResponseBufferPool) -> usize {
        spares.0.lock().len()
    }

    #[test]
    fn a_buffer_is_used_again_only_after_its_last_view_has_gone() {
        let spares = Arc::<ResponseBufferPool>::default();
        let view = frame(&spares, MIB).slice(..1);
        let address = view.as_ptr();
        assert_eq!(count(&spares), 0);
        drop(view);
        assert_eq!(count(&spares), 1);
        assert_eq!(frame(&spares, MIB - 100).as_ptr(), address);
    }

    #[test]
    fn few_buffers_are_kept_and_none_that_is_small_huge_or_a_bad_fit() {
        let spares = Arc::<ResponseBufferPool>::default();
        drop([100, 6 * MIB].map(|size| frame(&spares, size)));
        assert_eq!(count(&spares), 0);
        drop([2 * MIB; 4].map(|size| frame(&spares, size)));
        assert_eq!(count(&spares), MAX_SPARES);
        let _held = [MIB, 3 * MIB].map(|size| frame(&spares, size));
        assert_eq!(count(&spares), 0);
    }

    #[test]
    fn a_few_bytes_do_not_hold_on_to_a_large_buffer() {
        let spares = Arc::<ResponseBufferPool>::default();
        drop(frame(&spares, MIB));
        let mut buffer = spares.take_any();
        buffer.extend(b"few");
        assert_eq!(count(&spares), 0);
        let trimmed = spares.trim(buffer);
        assert_eq!((&*trimmed, trimmed.capacity(), count(&spares)), (&b"few"[..], 3, 1));
    }
}
