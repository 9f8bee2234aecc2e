//! Sends at a fixed rate, and times each record from its send to its handler in the same process.

use std::future::poll_fn;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tokio::time::{Interval, interval, timeout};

use crate::timing::percentiles;
use crate::{Args, Meter, PATIENCE, Records, Result, checksum, fail};

/// Records a second. The warm-up always has this rate.
pub(crate) const FULL_RATE: usize = 10_000;
/// Tokio's timer ticks no faster.
const MOST_TICKS_A_SECOND: usize = 1000;
/// Records that make the whole trip before the meter starts, so that the group has been joined.
const WARM_UP: usize = 5000;

/// What the sender and the handler share. The last eight bytes of a value say when it was sent.
pub struct Steady {
    epoch: Instant,
    arrivals: Mutex<Arrivals>,
    all_came: Notify,
}

#[derive(Default)]
struct Arrivals {
    due: usize,
    times: Vec<Duration>,
    checksum: u64,
}

impl Steady {
    pub fn leak() -> &'static Self {
        Box::leak(Box::new(Self {
            epoch: Instant::now(),
            arrivals: Mutex::default(),
            all_came: Notify::new(),
        }))
    }

    /// The handler.
    pub fn handle(&self, key: Option<&[u8]>, value: Option<&[u8]>) {
        let Some(stamp) = value.and_then(<[u8]>::last_chunk) else { fail("a value is too short") };
        let time = self.epoch.elapsed().saturating_sub(Duration::from_nanos(u64::from_be_bytes(*stamp)));
        let mut arrivals = self.arrivals();
        arrivals.times.push(time);
        arrivals.checksum += checksum(key, value);
        if arrivals.times.len() == arrivals.due {
            self.all_came.notify_one();
        }
    }

    /// The records to send: first those of the warm-up, and then the measured ones.
    pub fn schedule(&'static self, args: &'static Args) -> Result<Schedule> {
        let records = Records::load(args)?;
        let pass = self.start_pass(WARM_UP, FULL_RATE);
        Ok(Schedule { steady: self, args, records, pass, meter: None, stamped: Vec::new() })
    }

    fn start_pass(&self, count: usize, rate: usize) -> Pass {
        *self.arrivals() = Arrivals { due: count, times: Vec::with_capacity(count), checksum: 0 };
        let ticks_a_second = rate.min(MOST_TICKS_A_SECOND);
        let ticks = interval(Duration::from_secs(1) / ticks_a_second as u32);
        Pass { ticks, per_tick: rate / ticks_a_second, count, due: 0, sent: 0 }
    }

    fn arrivals(&self) -> MutexGuard<'_, Arrivals> {
        self.arrivals.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// After each `tick`, a driver sends every record that `next_record` gives.
pub struct Schedule {
    steady: &'static Steady,
    args: &'static Args,
    records: Records,
    pass: Pass,
    /// It starts after the warm-up.
    meter: Option<Meter>,
    stamped: Vec<u8>,
}

struct Pass {
    ticks: Interval,
    per_tick: usize,
    count: usize,
    due: usize,
    sent: usize,
}

impl Schedule {
    /// Waits until more records are due. Once all have been handled, it prints the figures and returns false.
    pub async fn tick(&mut self) -> Result<bool> {
        if self.is_pass_sent() {
            if timeout(PATIENCE, self.steady.all_came.notified()).await.is_err() {
                let came = self.steady.arrivals().times.len();
                return Err(format!("{came} of {} records came", self.pass.count).into());
            }
            if let Some(meter) = self.meter.take() {
                let mut arrivals = self.steady.arrivals();
                println!("{} {}", meter.stop(arrivals.checksum)?, percentiles(&mut arrivals.times));
                return Ok(false);
            }
            self.pass = self.steady.start_pass(self.args.count, self.args.rate);
            self.meter = Some(Meter::start());
        }
        let Pass { ticks, per_tick, count, due, .. } = &mut self.pass;
        ticks.tick().await;
        *due += *per_tick;
        // A late sender takes all the ticks that it missed, so that the bare loop can batch them too.
        while *due < *count && poll_fn(|context| Poll::Ready(ticks.poll_tick(context).is_ready())).await {
            *due += *per_tick;
        }
        Ok(true)
    }

    /// The key and the value of the next record that is due.
    #[inline]
    pub fn next_record(&mut self) -> Option<(&[u8], &[u8])> {
        if self.pass.sent == self.pass.due || self.is_pass_sent() {
            return None;
        }
        let (key, value) = self.records.slices(self.pass.sent);
        self.pass.sent += 1;
        let stamp = (self.steady.epoch.elapsed().as_nanos() as u64).to_be_bytes();
        self.stamped.clear();
        self.stamped.extend_from_slice(&value[..value.len() - stamp.len()]);
        self.stamped.extend_from_slice(&stamp);
        Some((key, &self.stamped))
    }

    /// Whether the next `tick` waits until all records so far have been handled.
    pub fn is_pass_sent(&self) -> bool {
        self.pass.sent == self.pass.count
    }
}
