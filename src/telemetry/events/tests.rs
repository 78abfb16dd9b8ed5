use std::{sync::Mutex, time::Duration};

use serde_json::Value;
use writer::{
    controller::test_fixtures::{CREATED_AT, build_store},
    kubernetes::mock::{MockResponse, build_mock_client},
};

use super::*;

struct RecorderFixture {
    recorder: EventRecorder,
    store: Store,
    sent: Arc<Mutex<Vec<Value>>>,
}

impl RecorderFixture {
    /// The server answers the first Event with `first_code`.
    fn new(first_code: u16) -> Self {
        let sent = Arc::<Mutex<Vec<Value>>>::default();
        let server = sent.clone();
        let client = build_mock_client(move |_, event| {
            let mut sent = server.lock().unwrap();
            sent.push(event.clone());
            MockResponse::new(if sent.len() == 1 { first_code } else { 201 }, event)
        });
        let store = build_store(&[("a", "user"), ("b", "user"), ("c", "user")]);
        Self {
            recorder: EventRecorder::new(client, "instance"),
            store,
            sent,
        }
    }

    /// Sends one batch at `now`. Returns the CSR of every Event so far, and the number of new
    /// errors.
    async fn send_batch(&mut self, now: Timestamp) -> (String, usize) {
        self.recorder.send_batch(&self.store, now);
        tokio::time::sleep(Duration::from_millis(1)).await;
        let sent = self.sent.lock().unwrap();
        (
            sent.iter()
                .map(|event| event["regarding"]["name"].as_str().unwrap())
                .collect(),
            self.recorder.collect_errors().len(),
        )
    }
}

fn after_minutes(minutes: i64) -> Timestamp {
    CREATED_AT.parse::<Timestamp>().unwrap() + SignedDuration::from_mins(minutes)
}

#[tokio::test(start_paused = true)]
async fn events_are_batched_deduplicated_and_sent_for_known_hosts_first() {
    let mut fixture = RecorderFixture::new(201);
    for (name, priority) in [
        ("deleted", Priority::High),
        ("a", Priority::Low),
        ("a", Priority::Low),
        ("b", Priority::Low),
        ("c", Priority::High),
    ] {
        fixture.recorder.enqueue_hold(&name.into(), priority);
    }
    assert_eq!(fixture.send_batch(after_minutes(0)).await, ("ca".into(), 0));
    assert_eq!(
        fixture.send_batch(after_minutes(0)).await,
        ("cab".into(), 0)
    );
    let event = &fixture.sent.lock().unwrap()[0];
    assert!(
        event["type"] == "Warning" && event["note"].as_str().unwrap().len() <= MAX_NOTE_BYTES,
        "{event}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_failed_event_is_retried_after_a_backoff_but_a_duplicate_or_invalid_one_is_not() {
    for (code, error_count, expected) in [(500, 1, "aa"), (409, 0, "a"), (422, 1, "a")] {
        let mut fixture = RecorderFixture::new(code);
        fixture.recorder.enqueue_hold(&"a".into(), Priority::High);
        assert_eq!(
            fixture.send_batch(after_minutes(0)).await,
            ("a".into(), error_count)
        );
        assert_eq!(fixture.send_batch(after_minutes(0)).await.0, "a");
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert_eq!(fixture.send_batch(after_minutes(0)).await.0, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_hold_gets_a_new_event_before_its_last_one_expires() {
    let mut fixture = RecorderFixture::new(201);
    let name = "a".into();
    fixture.recorder.scanned_at = after_minutes(0);
    fixture.recorder.enqueue_hold(&name, Priority::High);
    for (minutes, expected) in [(0, "a"), (44, "a"), (46, "aa"), (48, "aa"), (91, "aaa")] {
        fixture.recorder.renew_events(
            &fixture.store,
            std::iter::once(&name),
            std::iter::empty(),
            after_minutes(minutes),
        );
        assert_eq!(fixture.send_batch(after_minutes(minutes)).await.0, expected);
    }
    let sent = fixture.sent.lock().unwrap();
    assert_ne!(sent[0]["metadata"]["name"], sent[1]["metadata"]["name"]);
}

#[tokio::test(start_paused = true)]
async fn a_failing_approval_gets_an_event_with_its_cause_that_is_renewed() {
    let mut fixture = RecorderFixture::new(201);
    let (name, error) = ("a".into(), ApiError::from_status(403, "exceeded quota"));
    fixture.recorder.scanned_at = after_minutes(0);
    fixture.recorder.enqueue_failure(&name, &error);
    for (minutes, expected) in [(0, "a"), (44, "a"), (46, "aa")] {
        let failures = std::iter::once((&name, &error));
        fixture.recorder.renew_events(
            &fixture.store,
            std::iter::empty(),
            failures,
            after_minutes(minutes),
        );
        assert_eq!(fixture.send_batch(after_minutes(minutes)).await.0, expected);
    }
    for event in &*fixture.sent.lock().unwrap() {
        assert!(
            event["reason"] == "ApprovalFailed" && event["note"] == error.to_string(),
            "{event}"
        );
    }
}
