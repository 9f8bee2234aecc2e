//! Measures a run.

use std::fs;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

use crate::Result;

/// Wall and processor time since its start.
#[derive(Clone, Copy)]
pub struct Meter {
    cpu: Duration,
    wall: Instant,
}

impl Meter {
    pub fn start() -> Self {
        Self { cpu: cpu_time(), wall: Instant::now() }
    }

    /// Prints the line of a run that read nothing.
    pub fn finish(self) -> Result {
        println!("{}", self.stop(0)?);
        Ok(())
    }

    /// The line of figures.
    pub fn stop(self, checksum: u64) -> Result<String> {
        let wall = self.wall.elapsed().as_secs_f64();
        let cpu = (cpu_time() - self.cpu).as_secs_f64();
        let rss = peak_rss_kib()? / 1024.0;
        Ok(format!("wall_s={wall:.4} cpu_s={cpu:.4} rss_mib={rss:.1} checksum={checksum}"))
    }
}

/// User and system time, of all threads.
fn cpu_time() -> Duration {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

fn peak_rss_kib() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let number = line.and_then(|line| line.split_whitespace().next());
    Ok(number.ok_or("no VmHWM")?.parse()?)
}
