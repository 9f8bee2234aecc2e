//! The items of one call. Only those that may yet succeed are tried again.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::results::no_result;
use super::{Admin, Results};
use crate::client::NEW_TOPIC_GRACE;
use crate::sync::Mutex;
use crate::{Error, ErrorKind, Result};

/// Items by key `K`, each with its input `I`, on their way to a value `V`.
pub(super) struct Work<'a, K, I, V> {
    admin: &'a Admin,
    items: Mutex<Items<K, I, V>>,
    patient_until: Instant,
}

struct Items<K, I, V> {
    open: BTreeMap<K, Open<I>>,
    done: BTreeMap<K, Result<V>>,
}

struct Open<I> {
    input: I,
    last_cause: Option<Error>,
    /// Whether the attempt under way has said anything of it.
    is_answered: bool,
}

impl<'a, K: Ord + Clone, I: Clone + PartialEq, V> Work<'a, K, I, V> {
    /// An item whose input is not valid has failed already. A mere repeat counts once.
    pub(super) fn new(admin: &'a Admin, items: impl IntoIterator<Item = (K, Result<I>)>) -> Self {
        let (mut open, mut done) = (BTreeMap::<K, Open<I>>::new(), BTreeMap::new());
        for (key, input) in items {
            let input = match (input, open.remove(&key)) {
                (Ok(input), Some(earlier)) if input != earlier.input => {
                    Err(Error::invalid("the call names it twice, with different wishes; name it once"))
                }
                (input, _) => input,
            };
            match input {
                Ok(_) if done.contains_key(&key) => {}
                Ok(input) => drop(open.insert(key, Open { input, last_cause: None, is_answered: false })),
                Err(error) => drop(done.insert(key, Err(error))),
            }
        }
        let patient_until = Instant::now() + NEW_TOPIC_GRACE.min(admin.timeout / 2);
        Self { admin, items: Mutex::new(Items { open, done }), patient_until }
    }

    /// The items that have no final result, in the order of their keys.
    pub(super) fn open(&self) -> Vec<(K, I)> {
        self.items.lock().open.iter().map(|(key, open)| (key.clone(), open.input.clone())).collect()
    }

    /// Takes an item's result at once, so that it stands even if the rest run out of time.
    pub(super) fn record(&self, key: &K, result: Result<V>) {
        let items = &mut *self.items.lock();
        let Some(open) = items.open.get_mut(key) else { return };
        match result {
            Err(error) if error.is_retriable() => (open.last_cause, open.is_answered) = (Some(error), true),
            result => {
                items.open.remove(key);
                items.done.insert(key.clone(), result);
            }
        }
    }

    pub(super) fn fail(&self, keys: &[K], error: &Error) {
        keys.iter().for_each(|key| self.record(key, Err(error.clone())));
    }

    /// A broker may not have heard of a new topic or partition. After a while, the name is wrong.
    pub(super) fn unless_new(&self, error: Error) -> Error {
        let is_unknown = matches!(error.kind(), ErrorKind::UnknownTopic | ErrorKind::UnknownPartition);
        if is_unknown && Instant::now() >= self.patient_until { error.non_retriable() } else { error }
    }

    /// Repeats `attempt` while items are open. It records what it learns; its error counts for the rest.
    pub(super) async fn run<F: Future<Output = Result<()>>>(&self, attempt: impl Fn() -> F) -> Results<K, V> {
        let limit = self.admin.timeout;
        let round = || async {
            if self.items.lock().open.is_empty() {
                return Ok(());
            }
            self.end_round(&attempt().await.err().unwrap_or_else(no_result))
        };
        // If it runs out of time, each open item has a cause of its own.
        let stopped = self.admin.cluster.retry(limit, round).await.err().filter(Error::is_fatal);
        let items = &mut *self.items.lock();
        for (key, open) in std::mem::take(&mut items.open) {
            items
                .done
                .insert(key, Err(stopped.clone().unwrap_or_else(|| Error::gave_up(limit, open.last_cause))));
        }
        Results(std::mem::take(&mut items.done))
    }

    /// Fails the items that the attempt passed over, and returns a reason to go on if there is one.
    fn end_round(&self, error: &Error) -> Result<()> {
        let passed_over: Vec<_> = self
            .items
            .lock()
            .open
            .iter()
            .filter(|(_, open)| !open.is_answered)
            .map(|(key, _)| key.clone())
            .collect();
        self.fail(&passed_over, error);
        let open = &mut self.items.lock().open;
        open.values_mut().for_each(|open| open.is_answered = false);
        open.values().find_map(|open| open.last_cause.clone()).map_or(Ok(()), Err)
    }
}

pub(super) fn keys_of<K: Clone, I>(items: &[(K, I)]) -> Vec<K> {
    items.iter().map(|(key, _)| key.clone()).collect()
}
