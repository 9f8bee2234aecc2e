//! An offset store in memory, which can be made to fail.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use ottla::{BoxError, Checkpoint, Commit, OffsetStore, TopicPartition, async_trait};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StoreFault {
    Load,
    Begin,
    BeforeCommit,
    /// The commit takes effect, but the call fails.
    AfterCommit,
    Panic,
}

#[derive(Default)]
pub(crate) struct Contents {
    pub(crate) offsets: BTreeMap<TopicPartition, i64>,
    /// Only [`StoreWithTopicIds`] keeps any.
    pub(crate) topic_ids: BTreeMap<TopicPartition, Option<String>>,
    pub(crate) numbers: Vec<u32>,
    pub(crate) stale_commits: usize,
    /// The most partitions that one transaction has covered.
    pub(crate) widest_commit: usize,
    /// Each fault happens once, when it is first in the queue and its call is made.
    pub(crate) faults: VecDeque<StoreFault>,
}

#[derive(Clone, Default)]
pub(crate) struct MemoryStore(Arc<Mutex<Contents>>);

impl MemoryStore {
    pub(crate) fn with<T>(&self, work: impl FnOnce(&mut Contents) -> T) -> T {
        work(&mut self.0.lock().unwrap())
    }

    pub(crate) fn sorted_numbers(&self) -> Vec<u32> {
        super::sorted(self.with(|contents| contents.numbers.clone()))
    }

    fn fail_if_next(&self, fault: StoreFault) -> Result<(), BoxError> {
        let is_next = self.with(|contents| {
            contents.faults.front() == Some(&fault) && contents.faults.pop_front().is_some()
        });
        if is_next { Err(format!("{fault:?} went wrong").into()) } else { Ok(()) }
    }
}

#[async_trait]
impl OffsetStore for MemoryStore {
    type Tx = Vec<u32>;

    async fn load(&self, partition: &TopicPartition) -> Result<Option<i64>, BoxError> {
        self.fail_if_next(StoreFault::Load)?;
        Ok(self.with(|contents| contents.offsets.get(partition).copied()))
    }

    async fn begin(&self) -> Result<Vec<u32>, BoxError> {
        self.fail_if_next(StoreFault::Begin).map(|()| Vec::new())
    }

    async fn commit(&self, numbers: Vec<u32>, at: &Checkpoint) -> Result<Commit, BoxError> {
        self.commit_all(numbers, std::slice::from_ref(at)).await
    }

    async fn commit_all(&self, numbers: Vec<u32>, at: &[Checkpoint]) -> Result<Commit, BoxError> {
        self.fail_if_next(StoreFault::BeforeCommit)?;
        self.fail_if_next(StoreFault::Panic).unwrap();
        let commit = self.with(|contents| {
            let is_stale = |at: &Checkpoint| {
                contents.offsets.get(&at.partition).copied() != at.expected
                    || contents.topic_ids.get(&at.partition).cloned().flatten() != at.expected_topic_id
            };
            if at.iter().any(is_stale) {
                contents.stale_commits += 1;
                return Commit::Stale;
            }
            contents.offsets.extend(at.iter().map(|at| (at.partition.clone(), at.next)));
            contents.topic_ids.extend(at.iter().map(|at| (at.partition.clone(), at.topic_id.clone())));
            contents.widest_commit = contents.widest_commit.max(at.len());
            contents.numbers.extend(numbers);
            Commit::Done
        });
        self.fail_if_next(StoreFault::AfterCommit).map(|()| commit)
    }
}

pub(crate) struct StoreWithTopicIds(pub(crate) MemoryStore);

#[async_trait]
impl OffsetStore for StoreWithTopicIds {
    type Tx = Vec<u32>;

    async fn load(&self, partition: &TopicPartition) -> Result<Option<i64>, BoxError> {
        self.0.load(partition).await
    }

    async fn load_topic_id(&self, partition: &TopicPartition) -> Result<Option<String>, BoxError> {
        Ok(self.0.with(|contents| contents.topic_ids.get(partition).cloned().flatten()))
    }

    async fn begin(&self) -> Result<Vec<u32>, BoxError> {
        self.0.begin().await
    }

    async fn commit(&self, numbers: Vec<u32>, at: &Checkpoint) -> Result<Commit, BoxError> {
        self.0.commit(numbers, at).await
    }
}
