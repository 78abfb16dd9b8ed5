//! Paces the retries of approvals that keep failing, so that the call rate does not grow with the
//! number of hosts. Each type of failure has its own pace, and first attempts have none.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use tokio::time::{Instant, sleep_until};

use crate::kubernetes::{ApiError, error::ErrorType};

/// Between two retries after failures of one type.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// Each CSR that stops failing lets this many skip the interval, so that the rate doubles with
/// every round trip once the cause is gone.
const RETRIES_PER_RESOLVED_FAILURE: usize = 2;

struct PacedQueue {
    /// CSR names, each with the end of its own backoff.
    entries: VecDeque<(Instant, Arc<str>)>,
    next_retry_at: Instant,
    /// How many entries need not wait for `next_retry_at`.
    unpaced_count: usize,
}

impl PacedQueue {
    fn get_due_time(&self) -> Option<Instant> {
        let (backoff_end, _) = self.entries.front()?;
        Some(if self.unpaced_count > 0 {
            *backoff_end
        } else {
            self.next_retry_at.max(*backoff_end)
        })
    }

    fn pop(&mut self) -> Option<Arc<str>> {
        self.unpaced_count = self.unpaced_count.saturating_sub(1);
        self.next_retry_at = Instant::now() + RETRY_INTERVAL;
        self.entries.pop_front().map(|(_, csr_name)| csr_name)
    }
}

#[derive(Default)]
pub(super) struct RetryQueue {
    queues: BTreeMap<ErrorType, PacedQueue>,
}

impl RetryQueue {
    pub(super) fn push(&mut self, csr_name: Arc<str>, error: &ApiError, backoff: Duration) {
        let queue = self
            .queues
            .entry(error.get_type())
            .or_insert_with(|| PacedQueue {
                entries: VecDeque::new(),
                next_retry_at: Instant::now(),
                unpaced_count: 0,
            });
        queue
            .entries
            .push_back((Instant::now() + backoff, csr_name));
    }

    /// A CSR whose last failure was `error` is now approved, held or deleted.
    pub(super) fn record_resolved(&mut self, error: &ApiError) {
        if let Some(queue) = self.queues.get_mut(&error.get_type()) {
            queue.unpaced_count = queue
                .entries
                .len()
                .min(queue.unpaced_count + RETRIES_PER_RESOLVED_FAILURE);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queues.values().all(|queue| queue.entries.is_empty())
    }

    /// The next CSR to retry. Waits for ever if there is none. Safe to cancel.
    pub(super) async fn wait_for_due(&mut self) -> Arc<str> {
        let due_queues = self
            .queues
            .values_mut()
            .filter_map(|queue| Some((queue.get_due_time()?, queue)));
        let Some((due_at, queue)) = due_queues.min_by_key(|(due_at, _)| *due_at) else {
            return std::future::pending().await;
        };
        sleep_until(due_at).await;
        queue.pop().expect("a queue with a due time has an entry")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn each_type_of_failure_has_its_own_pace_until_a_csr_stops_failing() {
        let (mut queue, started_at) = (RetryQueue::default(), Instant::now());
        let [quota, outage] = [403, 500].map(|code| ApiError::from_status(code, ""));
        for name in ["a", "b", "c", "d", "e"] {
            queue.push(name.into(), &quota, Duration::ZERO);
        }
        queue.push("other".into(), &outage, Duration::ZERO);
        for (expected_name, expected_seconds) in [
            ("a", 0),
            ("other", 0),
            ("b", 1),
            ("c", 1),
            ("d", 1),
            ("e", 2),
        ] {
            let name = queue.wait_for_due().await;
            assert_eq!(
                (&*name, started_at.elapsed().as_secs()),
                (expected_name, expected_seconds)
            );
            if expected_name == "b" {
                queue.record_resolved(&quota);
            }
        }
        assert!(queue.is_empty());
    }
}
