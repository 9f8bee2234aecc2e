//! Each target on its samples, and on seeded mutations of them.

use std::panic::catch_unwind;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::*;

const EXTREMES: [&[u8]; 8] = [
    &[0],
    &[0x80],
    &[0xff; 2],
    &[0xff; 4],
    &i32::MAX.to_be_bytes(),
    &i64::MAX.to_be_bytes(),
    &i64::MIN.to_be_bytes(),
    &[0xff, 0xff, 0xff, 0xff, 0x0f],
];

fn mutate(input: &mut Vec<u8>, chance: &mut SmallRng) {
    let mut below = |bound: usize| chance.next_u32() as usize % bound.max(1);
    let at = below(input.len());
    let span = at..input.len().min(at + 1 + below(8));
    let (span, bytes) = match below(6) {
        0 => (span, Vec::new()),
        1 => (at..at, input[below(at)..at].to_vec()),
        2 => (at..input.len(), Vec::new()),
        3 => {
            let extreme = EXTREMES[below(EXTREMES.len())];
            (at..input.len().min(at + extreme.len()), extreme.to_vec())
        }
        4 => (span.clone(), input[span].iter().map(|_| below(256) as u8).collect()),
        _ => (at..input.len().min(at + 1), Vec::from_iter(input.get(at).map(|byte| byte ^ 1 << below(8)))),
    };
    input.splice(span, bytes);
}

fn holds<T: Target>(cases: usize) {
    let samples = T::samples();
    for sample in &samples {
        assert!(T::check(sample), "a sample is refused: {}", sample.escape_ascii());
    }
    let (mut chance, mut valid) = (SmallRng::seed_from_u64(9), 0);
    for mut input in samples.into_iter().cycle().take(cases) {
        (0..=chance.next_u32() % 3).for_each(|_| mutate(&mut input, &mut chance));
        let is_valid = catch_unwind(|| T::check(&input));
        valid += usize::from(is_valid.unwrap_or_else(|_| panic!("the input was {}", input.escape_ascii())));
    }
    // Mutations that are nearly all refused, or all taken, would show little.
    assert!((cases / 50..cases - cases / 50).contains(&valid), "{valid} of {cases} were valid");
}

#[test]
fn responses() {
    holds::<Responses>(20_000);
}

#[test]
fn batches() {
    holds::<Batches>(2000);
}

#[test]
fn codecs() {
    holds::<Codecs>(2000);
}

#[test]
fn groups() {
    holds::<Groups>(3000);
}

#[test]
fn scram_messages() {
    holds::<ScramMessages>(2000);
}

#[test]
fn settings() {
    holds::<Settings>(500);
}

#[test]
fn segments() {
    holds::<Segments>(3000);
}
