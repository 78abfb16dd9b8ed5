//! The one retry schedule: exponential with jitter, and never shorter than the server's
//! `Retry-After`.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use super::error::ApiError;

pub const INITIAL_BACKOFF: Duration = Duration::from_millis(100);
/// Jitter can double it, so a replaced kubeconfig is still tried within 10 seconds.
const MAX_BACKOFF: Duration = Duration::from_secs(3);
/// A longer `Retry-After` is a misconfigured proxy rather than a busy API server.
const MAX_RETRY_AFTER: Duration = Duration::from_mins(5);
/// For commands that exit instead of retrying for ever: 6 to 12 seconds of delays in total.
pub const MAX_ONE_SHOT_RETRIES: usize = 6;

/// The delay before the next attempt, when `retry_count` retries have failed before `error`.
pub fn get_retry_delay(retry_count: usize, error: &ApiError) -> Duration {
    let schedule = ExponentialBuilder::new()
        .with_min_delay(INITIAL_BACKOFF)
        .with_max_delay(MAX_BACKOFF);
    let mut delays = schedule.with_jitter().without_max_times().build();
    let delay = delays
        .nth(retry_count.min(MAX_ONE_SHOT_RETRIES))
        .unwrap_or(MAX_BACKOFF);
    delay.max(
        error
            .get_retry_after()
            .unwrap_or_default()
            .min(MAX_RETRY_AFTER),
    )
}

/// Repeats `attempt` up to [`MAX_ONE_SHOT_RETRIES`] times while the server reports that it is busy.
pub async fn retry_with_backoff<T>(
    mut attempt: impl AsyncFnMut() -> Result<T, ApiError>,
) -> Result<T, ApiError> {
    for retry_count in 0..MAX_ONE_SHOT_RETRIES {
        match attempt().await {
            Err(error) if error.is_server_busy() => {
                tokio::time::sleep(get_retry_delay(retry_count, &error)).await;
            }
            result => return result,
        }
    }
    attempt().await
}
