//! Times single records.

use std::time::{Duration, Instant};

use crate::{Args, Meter, Result};

/// Round trips before the meter starts.
const WARM_UP: usize = 1000;

/// Times `round_trip(i)`, which sends record `i` and waits for its acknowledgement.
pub async fn latency(args: &Args, mut round_trip: impl AsyncFnMut(usize) -> Result) -> Result {
    for i in 0..WARM_UP {
        round_trip(i).await?;
    }
    let mut times = Vec::with_capacity(args.count);
    let meter = Meter::start();
    for i in 0..args.count {
        let start = Instant::now();
        round_trip(i).await?;
        times.push(start.elapsed());
    }
    println!("{} {}", meter.stop(0)?, percentiles(&mut times));
    Ok(())
}

pub(crate) fn percentiles(times: &mut [Duration]) -> String {
    times.sort_unstable();
    let [p50, p99] = [50, 99].map(|percent| times[times.len() * percent / 100].as_micros());
    format!("p50_us={p50} p99_us={p99}")
}
