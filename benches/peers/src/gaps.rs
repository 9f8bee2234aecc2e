//! Sends to every partition at a fixed rate, and finds the longest time in which one delivered nothing.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tokio::time::{Interval, interval};

use crate::{Args, Meter, Result, fail};

/// Each partition gets one record in this time.
const TICK: Duration = Duration::from_millis(50);
/// The driver is ready once each partition has delivered this many records, and lags by few.
const WARM_UP: u64 = 60;
const SMALL_LAG: u64 = 4;
const VALUE_BYTES: usize = 100;

/// What the sender and the handler share. The first eight bytes of a value number it within its partition.
pub struct Gaps(Mutex<Arrivals>);

struct Arrivals {
    /// For each partition: how many records have come, and when the last one did.
    partitions: Vec<(u64, Instant)>,
    longest_gap: Duration,
    duplicates: u64,
}

impl Gaps {
    pub fn leak(args: &Args) -> &'static Self {
        let partitions = vec![(0, Instant::now()); args.partitions as usize];
        let arrivals = Arrivals { partitions, longest_gap: Duration::ZERO, duplicates: 0 };
        Box::leak(Box::new(Self(Mutex::new(arrivals))))
    }

    /// The handler. A duplicate does not end a gap, and a skipped record ends the process.
    pub fn handle(&self, partition: usize, value: Option<&[u8]>) {
        let Some(number) = value.and_then(<[u8]>::first_chunk) else { fail("a value is too short") };
        let (number, now, mut arrivals) = (u64::from_be_bytes(*number), Instant::now(), self.arrivals());
        let (due, last) = arrivals.partitions[partition];
        if number > due {
            fail(format!("partition {partition} delivered record {number} before record {due}"));
        } else if number < due {
            arrivals.duplicates += 1;
        } else {
            arrivals.partitions[partition] = (due + 1, now);
            arrivals.longest_gap = arrivals.longest_gap.max(now - last);
        }
    }

    pub fn load(&'static self, args: &Args) -> Load {
        Load {
            gaps: self,
            ticks: interval(TICK),
            deadline: Instant::now() + Duration::from_secs(args.count as u64),
            input_reader: thread::spawn(|| {
                io::stdin()
                    .lines()
                    .map_while(io::Result::ok)
                    .for_each(|_| self.arrivals().longest_gap = Duration::ZERO);
            }),
            sent: 0,
            meter: None,
        }
    }

    fn arrivals(&self) -> MutexGuard<'_, Arrivals> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The values to send, until the standard input closes. A line on it discards the gaps so far.
pub struct Load {
    gaps: &'static Gaps,
    ticks: Interval,
    deadline: Instant,
    input_reader: JoinHandle<()>,
    /// To each partition.
    sent: u64,
    /// It starts after the warm-up.
    meter: Option<Meter>,
}

impl Load {
    /// The next value to send to every partition. Once all have been handled, it prints the figures.
    ///
    /// The checksum is the number of different records that came.
    pub async fn next_value(&mut self) -> Result<Option<[u8; VALUE_BYTES]>> {
        loop {
            self.ticks.tick().await;
            let mut arrivals = self.gaps.arrivals();
            let counts = arrivals.partitions.iter().map(|(count, _)| *count);
            let (fewest, total) = (counts.clone().min().unwrap_or(0), counts.sum());
            if Instant::now() > self.deadline {
                return Err(format!("time is up; a partition delivered {fewest} of {}", self.sent).into());
            }
            if self.meter.is_none() && fewest >= WARM_UP && fewest + SMALL_LAG >= self.sent {
                arrivals.longest_gap = Duration::ZERO;
                self.meter = Some(Meter::start());
                println!("ready");
            }
            if self.meter.is_none() || !self.input_reader.is_finished() {
                let mut value = [0; VALUE_BYTES];
                value[..size_of::<u64>()].copy_from_slice(&self.sent.to_be_bytes());
                self.sent += 1;
                return Ok(Some(value));
            }
            if let Some(meter) = self.meter.take_if(|_| fewest == self.sent) {
                let (gap, duplicates) = (arrivals.longest_gap.as_millis(), arrivals.duplicates);
                println!("{} gap_ms={gap} duplicates={duplicates}", meter.stop(total)?);
                return Ok(None);
            }
        }
    }
}
