//! The time that the leader of a large group takes to assign the partitions.

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion};
use ottla::assignor::{Assignor, CooperativeSticky, Group, Member, Range, RoundRobin};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

const MEMBERS: usize = 1000;
const PARTITIONS: u32 = 10_000;

/// A group in which no member owns anything. `subscribes` is asked once for each member and topic.
fn new_group(topic_count: u32, mut subscribes: impl FnMut() -> bool) -> Group {
    let topics = Vec::from_iter((0..topic_count).map(|number| format!("topic-{number:03}")));
    let member = |number| Member::new(format!("member-{number:04}"), topics.iter().filter(|_| subscribes()));
    Group::new(topics.iter().map(|topic| (topic, PARTITIONS / topic_count)), (0..MEMBERS).map(member))
}

fn after_one_leaves(group: &Group) -> Group {
    let before = CooperativeSticky.assign(group);
    let with_assignment =
        |member: &Member| member.clone().with_owned(before.partitions_of(member.id()).cloned());
    Group::new(group.topics(), group.members().iter().skip(1).map(with_assignment))
}

fn main() {
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    let mut rng = SmallRng::seed_from_u64(1);
    let equal = new_group(1, || true);
    let unequal = new_group(100, || rng.random_ratio(1, 2));
    let cases = [
        ("one_leaves", after_one_leaves(&equal)),
        ("fresh", equal),
        ("unequal_one_leaves", after_one_leaves(&unequal)),
        ("unequal_fresh", unequal),
    ];
    for (case, group) in &cases {
        let mut benches = criterion.benchmark_group("assign");
        for assignor in [&Range as &dyn Assignor, &RoundRobin, &CooperativeSticky] {
            benches.bench_function(BenchmarkId::new(assignor.name(), case), |bencher| {
                bencher.iter(|| assignor.assign(black_box(group)));
            });
        }
    }
    criterion.final_summary();
}
