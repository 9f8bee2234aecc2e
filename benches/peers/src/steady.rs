//! Sends 10,000 records a second, and times each from its send to its handler in the same process.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tokio::time::{interval, timeout};

use crate::timing::percentiles;
use crate::{Args, Meter, PATIENCE, Records, Result, checksum, fail};

/// Tokio's timer ticks no faster.
const TICK: Duration = Duration::from_millis(1);
const RECORDS_PER_TICK: usize = 10;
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

    /// Gives every key and value to `send`, waits until all are handled, and prints the figures.
    pub async fn measure(&self, args: &Args, mut send: impl AsyncFnMut(&[u8], &[u8]) -> Result) -> Result {
        let records = Records::load(args)?;
        self.pace(&records, WARM_UP, &mut send).await?;
        let meter = Meter::start();
        self.pace(&records, args.count, &mut send).await?;
        let mut arrivals = self.arrivals();
        println!("{} {}", meter.stop(arrivals.checksum)?, percentiles(&mut arrivals.times));
        Ok(())
    }

    async fn pace(
        &self,
        records: &Records,
        count: usize,
        send: &mut impl AsyncFnMut(&[u8], &[u8]) -> Result,
    ) -> Result {
        *self.arrivals() = Arrivals { due: count, times: Vec::with_capacity(count), checksum: 0 };
        let (mut ticks, mut stamped) = (interval(TICK), Vec::new());
        for i in 0..count {
            if i % RECORDS_PER_TICK == 0 {
                ticks.tick().await;
            }
            let (key, value) = records.slices(i);
            let stamp = (self.epoch.elapsed().as_nanos() as u64).to_be_bytes();
            stamped.clear();
            stamped.extend_from_slice(&value[..value.len() - stamp.len()]);
            stamped.extend_from_slice(&stamp);
            send(key, &stamped).await?;
        }
        let waited = timeout(PATIENCE, self.all_came.notified()).await;
        Ok(waited.map_err(|_| format!("{} of {count} records came", self.arrivals().times.len()))?)
    }

    fn arrivals(&self) -> MutexGuard<'_, Arrivals> {
        self.arrivals.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
