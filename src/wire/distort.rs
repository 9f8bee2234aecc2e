//! Makes a response that is well formed, and has values that no broker would send.

use bytes::Bytes;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::fuzz::{Sample, encode_response};
use super::{Nullable, Request, Uuid, decode_response};
use crate::ErrorCode;

pub(crate) struct Dice {
    chance: SmallRng,
    /// The values that have been passed in this response.
    passed: usize,
    /// The one to change.
    target: Option<usize>,
    /// Takes the place of every offset, time and id of 64 bits, so that their sums overflow too.
    every_long: Option<i64>,
}

impl Dice {
    pub(crate) fn new(seed: u64) -> Self {
        Self { chance: SmallRng::seed_from_u64(seed), passed: 0, target: None, every_long: None }
    }

    pub(crate) fn below(&mut self, bound: usize) -> usize {
        self.chance.next_u32() as usize % bound
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    fn strikes(&mut self) -> bool {
        self.passed += 1;
        self.target == Some(self.passed - 1)
    }
}

pub(super) fn response<R: Request<Response: Distort>>(bytes: Bytes, version: i16, dice: &mut Dice) -> Bytes {
    let mut response = decode_response::<R>(bytes, version).unwrap();
    dice.every_long = (dice.below(8) == 0).then(|| dice.pick(&[i64::MIN, i64::MAX - 1, i64::MAX]));
    for _ in 0..=dice.below(2) {
        // The first pass only counts.
        (dice.passed, dice.target) = (0, None);
        response.distort(dice);
        (dice.target, dice.passed) = (Some(dice.below(dice.passed)), 0);
        response.distort(dice);
    }
    encode_response::<R>(&response, version)
}

pub(crate) trait Distort {
    fn distort(&mut self, dice: &mut Dice);
}

macro_rules! leaves {
    ($($type:ty: |$old:pat_param, $dice:pat_param| $new:expr;)*) => {$(
        impl Distort for $type {
            fn distort(&mut self, dice: &mut Dice) {
                if dice.strikes() {
                    let ($old, $dice) = (&*self, dice);
                    *self = $new;
                }
            }
        }
    )*};
}

macro_rules! extreme {
    ($type:ty, $old:expr, $dice:expr) => {{
        let (min, max) = (<$type>::MIN, <$type>::MAX);
        $dice.pick(&[min, !0, 0, $old.wrapping_sub(1), $old.wrapping_add(1), max / 2, max - 1, max, max])
    }};
}

impl Distort for i64 {
    fn distort(&mut self, dice: &mut Dice) {
        *self = if dice.strikes() { extreme!(i64, self, dice) } else { dice.every_long.unwrap_or(*self) };
    }
}

leaves! {
    i8: |old, dice| extreme!(i8, old, dice);
    i16: |old, dice| extreme!(i16, old, dice);
    i32: |old, dice| extreme!(i32, old, dice);
    u32: |old, dice| extreme!(u32, old, dice);
    bool: |old, _| !old;
    Uuid: |old, dice| Uuid(dice.pick(&[0, old.0 ^ 1]));
    ErrorCode: |_, dice| ErrorCode::new(dice.below(140) as i16 - 2);
    String: |_, dice| dice.pick(&["", "other", "\n\u{1b}é"]).repeat(dice.pick(&[1, 1, 6000]));
    // The start of records is a base offset, which no checksum covers. That of an assignment is its counts.
    Bytes: |old, dice| {
        let mut bytes = old.to_vec();
        let anywhere = dice.below(bytes.len() + 1);
        let at = dice.pick(&[0, anywhere]);
        let value = dice.pick(&[0, -1, 1 << 40, i64::MAX - (1 << 31), i64::MAX]);
        bytes[at..].iter_mut().zip(value.to_be_bytes()).for_each(|(byte, new)| *byte = new);
        bytes.into()
    };
}

impl<T: Distort + Sample> Distort for Option<T> {
    fn distort(&mut self, dice: &mut Dice) {
        if dice.strikes() {
            *self = self.is_none().then(T::sample);
        }
        self.iter_mut().for_each(|value| value.distort(dice));
    }
}

impl<T: Distort + Sample> Distort for Nullable<T> {
    fn distort(&mut self, dice: &mut Dice) {
        self.0.distort(dice);
    }
}

impl<T: Distort + Sample + Clone> Distort for Vec<T> {
    fn distort(&mut self, dice: &mut Dice) {
        if dice.strikes() {
            match dice.below(5) {
                0 => self.clear(),
                1 => drop(self.pop()),
                2 => self.extend(self.clone()),
                3 => self.reverse(),
                _ => self.push(T::sample()),
            }
        }
        self.iter_mut().for_each(|element| element.distort(dice));
    }
}
