//! Placements that ignore the key.

use std::collections::BTreeMap;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::{Partitioner, Partitions, Placement};
use crate::Record;
use crate::sync::Mutex;

/// Puts each record on an available partition drawn at random, whatever its key.
#[derive(Debug, Default)]
pub struct Random(Option<Mutex<SmallRng>>);

impl Random {
    /// Draws from the thread's generator.
    pub fn new() -> Self {
        Self(None)
    }

    /// Draws the same partitions in every run of one build, for tests.
    pub fn seeded(seed: u64) -> Self {
        Self(Some(Mutex::new(SmallRng::seed_from_u64(seed))))
    }
}

impl Partitioner for Random {
    fn partition(&self, _: &Record<'_>, partitions: &Partitions<'_>) -> Placement {
        let draw = self.0.as_ref().map_or_else(rand::random, |seeded| seeded.lock().next_u64());
        Placement::Partition(partitions.in_turn(draw))
    }
}

/// Gives the available partitions one record each in turn, whatever its key. Each topic has its own turn.
#[derive(Debug, Default)]
pub struct RoundRobin(Mutex<BTreeMap<String, u64>>);

impl RoundRobin {
    /// Starts every topic at its first partition.
    pub fn new() -> Self {
        Self::default()
    }
}

impl Partitioner for RoundRobin {
    fn partition(&self, record: &Record<'_>, partitions: &Partitions<'_>) -> Placement {
        let mut turns = self.0.lock();
        let turn = match turns.get_mut(record.topic()) {
            Some(turn) => {
                *turn += 1;
                *turn
            }
            None => *turns.entry(record.topic().to_owned()).or_default(),
        };
        Placement::Partition(partitions.in_turn(turn))
    }
}
