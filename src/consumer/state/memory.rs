//! Counts the memory that a consumer holds.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

#[derive(Clone, Default)]
pub(crate) struct MemoryMeter(Arc<AtomicUsize>);

/// Counts a buffer in the [`MemoryMeter`], until the last user of that buffer drops it.
pub(crate) struct MemoryLease {
    meter: MemoryMeter,
    bytes: usize,
}

impl MemoryMeter {
    pub(crate) fn lease(&self, bytes: usize) -> Arc<MemoryLease> {
        self.0.fetch_add(bytes, Ordering::Relaxed);
        Arc::new(MemoryLease { meter: self.clone(), bytes })
    }

    pub(crate) fn bytes(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}

impl MemoryLease {
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for MemoryLease {
    fn drop(&mut self) {
        self.meter.0.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}
