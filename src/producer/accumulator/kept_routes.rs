//! Each thread keeps the routes that it last sent with, because loading them anew takes two atomic operations.
//!
//! So a thread can keep the metadata of one producer that has been closed. That holds no records and no connections.

use std::cell::Cell;
use std::sync::Arc;

use arc_swap::{ArcSwap, Cache, Guard};

use super::{Route, Routes};

/// A thread that sends with several producers changes the one whose routes it keeps after this many other sends.
const MISSES_BEFORE_CHANGE: u8 = 64;

type RoutesCache = Cache<Arc<ArcSwap<Routes>>, Arc<Routes>>;

thread_local! {
    static KEPT: Cell<Option<RoutesCache>> = const { Cell::new(None) };
    static MISSES: Cell<u8> = const { Cell::new(0) };
}

/// It takes the thread's cache until it is dropped, so a partitioner that itself sends finds none.
pub(crate) struct KeptRoutes {
    cache: Option<RoutesCache>,
    /// Set if the cache is not that of this producer.
    loaded: Option<Guard<Arc<Routes>>>,
}

impl KeptRoutes {
    #[inline(always)]
    pub(crate) fn of(routes: &Arc<ArcSwap<Routes>>) -> Self {
        match KEPT.try_with(Cell::take).ok().flatten() {
            Some(cache) if std::ptr::eq(cache.arc_swap(), &**routes) => {
                Self { cache: Some(cache), loaded: None }
            }
            other => Self::on_miss(routes, other),
        }
    }

    #[inline(never)]
    fn on_miss(routes: &Arc<ArcSwap<Routes>>, cache: Option<RoutesCache>) -> Self {
        MISSES.set((MISSES.get() + 1) % MISSES_BEFORE_CHANGE);
        let cache = if MISSES.get() == 0 { Some(Cache::new(routes.clone())) } else { cache };
        Self { cache, loaded: Some(routes.load()) }
    }

    #[inline(always)]
    pub(crate) fn get(&mut self, topic: &str) -> Option<&Arc<Route>> {
        match &self.loaded {
            Some(routes) => routes.get(topic),
            None => self.cache.as_mut()?.load().get(topic),
        }
    }
}

impl Drop for KeptRoutes {
    #[inline(always)]
    fn drop(&mut self) {
        let _ = KEPT.try_with(|kept| kept.set(self.cache.take()));
    }
}
