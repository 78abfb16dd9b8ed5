//! Runs approval writers against an in-memory API server, on paused time.
//!
//! A seed fixes the hosts' behaviour, the faults and the writers' own jitter, so a failing seed
//! fails again. `METAL_CSR_APPROVER_SEEDS=1000..3000` selects other seeds than the default.

mod invariants;
mod scenarios;
mod server;
mod storage;
mod workload;
mod writers;

use std::{ops::Range, time::Duration};

use fastrand::Rng;
use tokio::{
    task::{JoinSet, LocalSet},
    time::{Instant, sleep},
};

use self::{
    invariants::{is_complete, list_violations},
    server::{Faults, Mutation, Server},
    workload::{Actor, Workload},
    writers::{Writer, run_unreliable_writers},
};

const DEFAULT_SEEDS: Range<u64> = 0..30;
const FAULT_DURATION: Duration = Duration::from_secs(20);
/// For the reliable writer to finish, once the faults have ended.
const RECOVERY_TIMEOUT: Duration = Duration::from_secs(100);

/// Runs `test` on paused time. The writers' jitter comes from this thread's generator.
fn run_with_seed<T>(seed: u64, test: impl Future<Output = T>) -> T {
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    LocalSet::new().block_on(&runtime, test)
}

struct Outcome {
    violations: Vec<String>,
    /// Every call, with its time and its writer.
    trace: Vec<String>,
}

async fn simulate(seed: u64, actors: &[Actor], mutation: Option<Mutation>) -> Outcome {
    let mut random = Rng::with_seed(seed);
    let server = Server::new(Faults {
        random: Some(random.fork()),
        mutation,
        ..Faults::default()
    });
    let workload = Workload::new(&server);
    let mut tasks = JoinSet::new();
    for actor in actors {
        tasks.spawn_local(workload.clone().run_actor(*actor, random.fork()));
    }
    let faults_end_at = Instant::now() + FAULT_DURATION;
    for _ in 0..random.u8(1..3) {
        tasks.spawn_local(run_unreliable_writers(
            server.clone(),
            random.fork(),
            faults_end_at,
        ));
    }
    // This writer never crashes, and must complete all approvals without a restart.
    let mut writer = Writer::start(&server);
    writer.run_for(FAULT_DURATION).await;
    server.lock().faults.random = None;
    while Instant::now() < faults_end_at + RECOVERY_TIMEOUT
        && !(tasks.is_empty() && is_complete(&server, &workload))
    {
        writer.run_for(Duration::from_secs(1)).await;
        std::iter::from_fn(|| tasks.try_join_next()).for_each(Result::unwrap);
    }
    writer.stop().await;
    // Delayed writes still arrive.
    sleep(Duration::from_secs(15)).await;
    let trace = server
        .lock()
        .calls
        .iter()
        .map(|call| format!("{call:?}"))
        .collect();
    Outcome {
        violations: list_violations(&server, &workload),
        trace,
    }
}

fn read_seeds() -> Range<u64> {
    let Ok(text) = std::env::var("METAL_CSR_APPROVER_SEEDS") else {
        return DEFAULT_SEEDS;
    };
    let (start, end) = text
        .split_once("..")
        .expect("METAL_CSR_APPROVER_SEEDS is START..END");
    start.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn no_schedule_violates_an_invariant() {
    for seed in read_seeds() {
        let violations = run_with_seed(seed, simulate(seed, &Actor::ALL, None)).violations;
        assert!(violations.is_empty(), "seed {seed}: {violations:#?}");
    }
}

#[test]
fn a_seed_always_gives_the_same_calls_at_the_same_times() {
    let record_trace = |seed| run_with_seed(seed, simulate(seed, &Actor::ALL, None)).trace;
    let seeds = read_seeds();
    let traces = seeds.step_by(15).map(|seed| {
        let (first, second) = (record_trace(seed), record_trace(seed));
        assert_eq!(
            first
                .iter()
                .zip(&second)
                .find(|(left, right)| left != right),
            None,
            "seed {seed}"
        );
        assert_eq!(first.len(), second.len(), "seed {seed}");
        first
    });
    assert!(
        traces
            .collect::<Vec<_>>()
            .array_windows()
            .all(|[left, right]| left != right)
    );
}

#[track_caller]
fn assert_mutation_is_detected(mutation: Mutation, actor: Actor, expected: &str) {
    let mut violations = (0..200)
        .flat_map(|seed| run_with_seed(seed, simulate(seed, &[actor], Some(mutation))).violations);
    assert!(violations.any(|violation| violation.contains(expected)));
}

#[test]
fn without_the_claim_a_host_gets_two_names() {
    assert_mutation_is_detected(Mutation::NoClaim, Actor::ContestedHosts, "two names");
}

#[test]
fn without_the_confirmation_stale_evidence_approves() {
    assert_mutation_is_detected(
        Mutation::NoConfirmation,
        Actor::IneligibleHosts,
        "stale evidence",
    );
}
