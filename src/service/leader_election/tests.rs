use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio::time::sleep;
use writer::kubernetes::mock::{MockResponse, build_mock_client};

use super::*;

#[derive(Default)]
struct LeaseServer {
    lease: Option<Value>,
    version: u64,
    /// The identity whose calls all fail.
    partitioned: Option<&'static str>,
}

type SharedServer = Arc<Mutex<LeaseServer>>;

struct Candidate {
    deadline: watch::Receiver<LeaderDeadline>,
    stop: oneshot::Sender<()>,
}

impl Candidate {
    fn start(server: &SharedServer, identity: &'static str, round_trip: Duration) -> Self {
        let server = server.clone();
        let client = build_mock_client(move |call, mut body| {
            let mut server = server.lock().unwrap();
            let stored_version = server
                .lease
                .as_ref()
                .map(|lease| lease["metadata"]["resourceVersion"].clone());
            let (code, body) = if server.partitioned == Some(identity) {
                (503, Value::Null)
            } else if call.starts_with("GET") {
                server
                    .lease
                    .clone()
                    .map_or((404, Value::Null), |lease| (200, lease))
            } else if stored_version.unwrap_or_default() != body["metadata"]["resourceVersion"] {
                (409, Value::Null)
            } else {
                server.version += 1;
                body["metadata"]["resourceVersion"] = json!(server.version.to_string());
                (200, server.lease.insert(body).clone())
            };
            MockResponse {
                delay: round_trip,
                ..MockResponse::new(code, body)
            }
        });
        let (elector, (stop, stop_receiver)) = (
            LeaderElector::new(client, "lease".into(), identity.into()),
            oneshot::channel(),
        );
        let deadline = elector.subscribe();
        tokio::spawn(elector.run(stop_receiver, |_| {}));
        Self { deadline, stop }
    }

    fn is_leader(&self) -> bool {
        self.deadline
            .borrow()
            .is_some_and(|time| Instant::now() < time)
    }
}

async fn start_pair(round_trip: Duration) -> (SharedServer, Candidate, Candidate) {
    let server = SharedServer::default();
    let leader = Candidate::start(&server, "first", round_trip);
    sleep(Duration::from_secs(4)).await;
    let standby = Candidate::start(&server, "second", round_trip);
    (server, leader, standby)
}

/// Whether each of `candidates` leads, every 100 ms for `seconds`, without consecutive repeats.
async fn sample_leadership(candidates: [&Candidate; 2], seconds: u32) -> Vec<[bool; 2]> {
    let mut samples = Vec::new();
    for _ in 0..10 * seconds {
        samples.push(candidates.map(Candidate::is_leader));
        sleep(Duration::from_millis(100)).await;
    }
    samples.dedup();
    samples
}

#[tokio::test(start_paused = true)]
async fn the_leader_keeps_the_lease_without_a_gap_over_a_slow_link() {
    let (_server, leader, standby) = start_pair(Duration::from_millis(1200)).await;
    assert_eq!(
        sample_leadership([&leader, &standby], 120).await,
        [[true, false]]
    );
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_cannot_renew_stops_before_the_standby_starts() {
    let (server, leader, standby) = start_pair(Duration::from_millis(10)).await;
    server.lock().unwrap().partitioned = Some("first");
    assert_eq!(
        sample_leadership([&leader, &standby], 13).await,
        [[true, false], [false, false], [false, true]]
    );
    server.lock().unwrap().partitioned = None;
    assert_eq!(
        sample_leadership([&leader, &standby], 30).await,
        [[false, true]]
    );
}

#[tokio::test(start_paused = true)]
async fn a_released_lease_is_taken_without_waiting_for_its_expiry() {
    let (_server, leader, standby) = start_pair(Duration::from_millis(10)).await;
    drop(leader.stop);
    sleep(2 * RETRY_PERIOD).await;
    assert!(standby.is_leader() && leader.deadline.borrow().is_none());
}

#[tokio::test(start_paused = true)]
async fn a_deleted_lease_never_makes_two_leaders() {
    let (server, leader, standby) = start_pair(Duration::from_millis(10)).await;
    sleep(RETRY_PERIOD).await;
    server.lock().unwrap().lease = None;
    assert_eq!(
        sample_leadership([&leader, &standby], 30).await,
        [[true, false]]
    );
}
