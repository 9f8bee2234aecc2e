//! Measures a run.

use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

use crate::support::{Result, peak_rss_mib};

/// Wall and processor time since its start.
pub(crate) struct Meter {
    cpu: Duration,
    wall: Instant,
}

impl Meter {
    pub(crate) fn start() -> Self {
        Self { cpu: cpu_time(), wall: Instant::now() }
    }

    /// The line of figures.
    pub(crate) fn stop(self, checksum: u64) -> Result<String> {
        let (wall, cpu) = (self.wall.elapsed().as_secs_f64(), (cpu_time() - self.cpu).as_secs_f64());
        Ok(format!("wall_s={wall:.3} cpu_s={cpu:.3} rss_mib={:.1} checksum={checksum}", peak_rss_mib()?))
    }
}

/// User and system time, of all threads.
fn cpu_time() -> Duration {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
