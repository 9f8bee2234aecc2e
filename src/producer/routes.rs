//! The routes of all topics that a producer writes to.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::route::Route;

/// Adding a topic copies `recent`, and only now and then `older`. So a first send to each of many topics
/// does not cost time in the square of their number.
const MAX_RECENT: usize = 64;

type ByName = BTreeMap<Arc<str>, Arc<Route>>;

/// A snapshot that senders read without a lock. No name is in both maps.
#[derive(Clone, Default)]
pub(super) struct Routes {
    recent: ByName,
    older: Arc<ByName>,
}

impl Routes {
    #[inline]
    pub(super) fn get(&self, topic: &str) -> Option<&Arc<Route>> {
        self.recent.get(topic).or_else(|| self.older.get(topic))
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &Arc<Route>> {
        self.older.values().chain(self.recent.values())
    }

    pub(super) fn insert(&mut self, route: Arc<Route>) {
        let name = route.topic.name.clone();
        if self.older.contains_key(&name) {
            Arc::make_mut(&mut self.older).insert(name, route);
            return;
        }
        self.recent.insert(name, route);
        if self.recent.len() > MAX_RECENT {
            Arc::make_mut(&mut self.older).append(&mut self.recent);
        }
    }

    pub(super) fn remove(&mut self, topic: &str) {
        if self.recent.remove(topic).is_none() {
            Arc::make_mut(&mut self.older).remove(topic);
        }
    }
}
