//! What it costs to place one record.

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion};
use ottla::Record;
use ottla::partitioner::{HashMod, Partitioner, Partitions, Random, RoundRobin};

/// Enough keys that the processor cannot learn their branches.
const KEYS: usize = 4096;

fn records(key_bytes: usize) -> Vec<Record<'static>> {
    (0..KEYS).map(|number| Record::new("orders").with_key(format!("{number:0key_bytes$}"))).collect()
}

/// Calls through `dyn`, as a producer does.
fn place(
    bencher: &mut criterion::Bencher<'_>,
    partitioner: &dyn Partitioner,
    records: &[Record<'_>],
    partitions: Partitions<'_>,
) {
    let partitioner = black_box(partitioner);
    let mut records = records.iter().cycle();
    bencher.iter(|| records.next().map(|record| partitioner.partition(record, black_box(&partitions))));
}

fn by_key(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("by_key");
    for (name, hash) in [
        ("murmur2", HashMod::murmur2()),
        ("crc32", HashMod::crc32()),
        ("fnv1a", HashMod::fnv1a()),
        ("java_string", HashMod::java_string()),
        ("java_string_masked", HashMod::java_string_masked()),
    ] {
        for key_bytes in [10, 100] {
            let records = records(key_bytes);
            group.bench_function(BenchmarkId::new(name, key_bytes), |bencher| {
                place(bencher, &hash, &records, Partitions::new(12));
            });
        }
    }
}

fn spread(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("spread");
    let records = records(10);
    let a_third = Vec::from_iter((0..1000).step_by(3));
    for (name, partitioner) in
        [("random", &Random::new() as &dyn Partitioner), ("round_robin", &RoundRobin::new())]
    {
        for (state, partitions) in [
            ("all_available", Partitions::new(1000)),
            ("a_third_unavailable", Partitions::new(1000).with_unavailable(&a_third)),
        ] {
            group.bench_function(BenchmarkId::new(name, state), |bencher| {
                place(bencher, partitioner, &records, partitions);
            });
        }
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    by_key(&mut criterion);
    spread(&mut criterion);
    criterion.final_summary();
}
