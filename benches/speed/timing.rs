//! Medians and ratios of durations.

use std::time::{Duration, Instant};

pub fn compute_median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

pub fn measure_time(work: impl FnOnce()) -> Duration {
    let started_at = Instant::now();
    work();
    started_at.elapsed()
}

/// Over three runs.
pub fn measure_median(mut work: impl FnMut()) -> Duration {
    compute_median((0..3).map(|_| measure_time(&mut work)).collect())
}

pub fn format_with_ratio(time: Duration, baseline: Duration) -> String {
    format!("{time:.2?} ({:.2}x)", time.div_duration_f64(baseline))
}
