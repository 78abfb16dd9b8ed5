use rules::{decision::decide_csr, store::Store};

use super::*;
use crate::controller::test_fixtures::build_store;

fn build_queue(store: &Store) -> WorkQueue {
    let mut queue = WorkQueue::default();
    store
        .get_csrs()
        .iter()
        .for_each(|csr| queue.add(csr, Epoch::default()));
    queue
}

/// Decides every queued CSR. Returns the names in order, each with whether its decision is
/// reported.
fn drain_queue(queue: &mut WorkQueue, store: &Store) -> Vec<(String, bool)> {
    let decide_next = || {
        let name = queue.pop()?;
        let decision = decide_csr(store, store.get_csrs().get(&name)?);
        queue.record_decision(&decision);
        Some((name.to_string(), queue.mark_reported(&decision)))
    };
    std::iter::from_fn(decide_next).collect()
}

fn change_everything(queue: &mut WorkQueue) {
    queue.enqueue_dependents(&[IndexKey::Everything.to_hash()].into());
}

#[tokio::test(start_paused = true)]
async fn requestors_take_turns() {
    let store = build_store(&[
        ("a1", "flood"),
        ("a2", "flood"),
        ("a3", "flood"),
        ("b", "other"),
    ]);
    let names: Vec<_> = drain_queue(&mut build_queue(&store), &store)
        .into_iter()
        .map(|(name, _)| name)
        .collect();
    assert_eq!(names, ["a1", "b", "a2", "a3"]);
}

#[tokio::test(start_paused = true)]
async fn a_new_csr_does_not_wait_for_its_requestors_held_ones() {
    let mut queue = build_queue(&build_store(&[
        ("a1", "shared"),
        ("a2", "shared"),
        ("a3", "shared"),
    ]));
    let store = build_store(&[
        ("a1", "shared"),
        ("a2", "shared"),
        ("a3", "shared"),
        ("new", "shared"),
    ]);
    drain_queue(&mut queue, &store);
    change_everything(&mut queue);
    queue.add(store.get_csrs().get("new").unwrap(), Epoch::default());
    assert_eq!(drain_queue(&mut queue, &store)[1], ("new".into(), true));
}

#[tokio::test(start_paused = true)]
async fn a_hold_is_decided_again_only_for_its_dependencies_and_reported_once() {
    let store = build_store(&[("a", "user")]);
    let mut queue = build_queue(&store);
    assert_eq!(drain_queue(&mut queue, &store), [("a".into(), true)]);
    queue.enqueue_dependents(&[IndexKey::Node("unrelated").to_hash()].into());
    assert!(queue.is_idle());
    change_everything(&mut queue);
    assert_eq!(drain_queue(&mut queue, &store), [("a".into(), false)]);
    assert!(queue.remove("a").is_some() && !queue.has_dependents(IndexKey::Everything.to_hash()));
}

#[tokio::test(start_paused = true)]
async fn repeated_decisions_are_throttled_and_the_last_change_is_not_lost() {
    let store = build_store(&[("a", "user")]);
    let (mut queue, mut decision_count, started_at) = (build_queue(&store), 0, Instant::now());
    let mut decision = decide_csr(&store, store.get_csrs().get("a").unwrap());
    decision.dependencies = vec![IndexKey::Node("busy").to_hash()];
    for _ in 0..100 {
        queue.enqueue_dependents(&decision.dependencies.iter().copied().collect());
        if queue.pop().is_some() {
            queue.record_decision(&decision);
            queue.mark_reported(&decision);
            decision_count += 1;
        }
    }
    assert_eq!(
        (decision_count, queue.is_idle()),
        (usize::from(MAX_UNTHROTTLED_REPEATS) + 1, false)
    );
    assert_eq!(
        (&*queue.wait_for_due_retry().await, started_at.elapsed()),
        ("a", MIN_THROTTLE_INTERVAL)
    );
}

#[tokio::test(start_paused = true)]
async fn a_failed_write_waits_for_its_delay_whatever_changes() {
    let store = build_store(&[("a", "user")]);
    let (mut queue, started_at, delay) =
        (build_queue(&store), Instant::now(), Duration::from_secs(7));
    drain_queue(&mut queue, &store);
    queue.record_failure(
        &"a".into(),
        &ApiError::from_status(500, ""),
        Retry::After(delay),
        Epoch::default(),
    );
    change_everything(&mut queue);
    assert_eq!((queue.pop(), queue.get_retry_count("a")), (None, 1));
    assert_eq!(
        (&*queue.wait_for_due_retry().await, started_at.elapsed()),
        ("a", delay)
    );
}

#[tokio::test(start_paused = true)]
async fn churn_without_decisions_does_not_grow_the_queue() {
    let store = build_store(&[("churn", "user"), ("stays", "user")]);
    let mut queue = build_queue(&store);
    for _ in 0..10 * MAX_STALE_ENTRIES {
        queue.remove("churn");
        queue.add(store.get_csrs().get("churn").unwrap(), Epoch::default());
    }
    assert!(queue.queue_length < 2 * MAX_STALE_ENTRIES);
    assert_eq!(drain_queue(&mut queue, &store).len(), 2);
}
