//! Runs two or three approval writers against a faulty API server, on paused time, over many random schedules.
//!
//! The seed fixes the hosts' behaviour and the fault sequence. The writers' own jitter and hash order still vary, so a
//! failing seed may need several runs to fail again.

mod server;

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashSet},
    ops::Range,
    rc::Rc,
    sync::{Arc, LazyLock},
    time::Duration,
};

use analysis::decision_text::format_summary;
use jiff::{SignedDuration, Timestamp};
use rules::{
    decision::{Code, Decision},
    model::{admission_record::format_record_name, csr::Csr, resource::Kind},
    policy::settings::Settings,
};
use serde_json::Value;
use tokio::{
    task::{JoinSet, LocalSet},
    time::{Instant, sleep, timeout},
};
use writer::{
    controller::{Controller, Observer, cache::Cache, list::ListOrder, lookup::Lookups},
    kubernetes::{ApiError, Clusters, approval::Approval},
};

use self::server::{Mutation, Server};
use crate::fixtures::*;

const SCHEDULE_COUNT: u64 = 100;
const FAULT_DURATION: Duration = Duration::from_secs(20);
/// Host 0 uses one name. Host 1 is requested under three. Host 2 becomes ineligible before its first CSR.
const VALID_NAME: &str = "worker-0.ocp.lab.example";
const CONTESTED_NAMES: [&str; 3] = ["worker-1", "worker-1.ocp.lab.example", "metal-1"];
const INELIGIBLE_NAME: &str = "worker-2";

/// Signing is slow in a debug build, so each CSR is signed once.
static CLIENT_CSRS: LazyLock<Vec<(&str, Value)>> = LazyLock::new(|| {
    CONTESTED_NAMES
        .into_iter()
        .chain([VALID_NAME, INELIGIBLE_NAME])
        .map(|name| (name, build_client_csr(name)))
        .collect()
});
static SERVING_CSR: LazyLock<Value> = LazyLock::new(|| HostFixture::new(0).build_serving_csr());

#[derive(Default)]
struct WriterLog {
    logged_csrs: HashSet<Arc<str>>,
    has_crashed: bool,
}

#[derive(Clone)]
struct Simulation {
    server: Server,
    started_at: Instant,
    log: Rc<RefCell<WriterLog>>,
}

impl Observer for Simulation {
    fn on_decision(&mut self, _: &Decision) {}

    fn on_approval(&mut self, approval: &Approval) {
        self.log.borrow_mut().logged_csrs.insert(approval.name.clone());
    }

    fn on_unknown_result(&mut self, approval: &Approval) {
        self.on_approval(approval);
    }

    fn on_override(&mut self, csr: &Csr, _: &[Code]) {
        panic!("{} was approved by a writer of the simulation", csr.name);
    }

    fn on_error(&mut self, _: &ApiError, _: Option<&Arc<str>>) {}
}

impl Simulation {
    fn generate_random_number(&self, range: Range<u64>) -> u64 {
        self.server.lock().random.u64(range)
    }

    async fn sleep_up_to(&self, milliseconds: u64) {
        sleep(Duration::from_millis(self.generate_random_number(0..milliseconds))).await;
    }

    fn get_time(&self) -> Timestamp {
        after_minutes(11) + SignedDuration::from_secs(self.started_at.elapsed().as_secs().cast_signed())
    }

    /// The CSR's name starts with `node_name` and `--`.
    fn submit_client_csr(&self, node_name: &str, index: usize) {
        let (_, csr) = CLIENT_CSRS.iter().find(|(name, _)| *name == node_name).unwrap();
        let name = format!("{node_name}--{index}");
        let csr = with_creation_time(csr.clone(), self.get_time()).with_field("metadata.name", &name);
        self.server.lock().put_object(csr.with_field("metadata.uid", name));
    }

    async fn run_valid_host(self) {
        for index in 0..2 {
            self.sleep_up_to(6000).await;
            self.submit_client_csr(VALID_NAME, index);
        }
        self.server.lock().put_object(SERVING_CSR.clone());
    }

    async fn run_contested_host(self) {
        for index in 0..3 {
            self.sleep_up_to(5000).await;
            let node_name = self.server.lock().random.choice(CONTESTED_NAMES).unwrap();
            self.submit_client_csr(node_name, index);
        }
    }

    /// Whatever makes the host ineligible is stored before its CSR, so only stale evidence could approve it.
    async fn run_ineligible_host(self) {
        let host = HostFixture::new(2);
        let (variant, expired_host) =
            (self.generate_random_number(0..3), HostFixture { provision_start: after_minutes(-5000), ..host.clone() });
        let other_node = build_node("other", after_minutes(-60), &[]);
        self.server.lock().put_object(other_node.clone());
        let authorized_host = expired_host.build_host().with_annotation("recover-until", after_minutes(600));
        self.server.lock().put_object(if variant == 0 { authorized_host } else { host.build_host() });
        self.sleep_up_to(12_000).await;
        let change = match variant {
            0 => expired_host.build_host(),
            1 => host.build_host().with_field("status.provisioning.state", "deprovisioning"),
            _ => build_node(&host.fqdn, self.get_time(), &[]),
        };
        self.server.lock().put_object(change);
        // The number of Nodes may stay the same.
        self.server.lock().delete_object(other_node);
        self.sleep_up_to(500).await;
        self.submit_client_csr(INELIGIBLE_NAME, 0);
    }

    /// Deletes approved CSRs, as kube-controller-manager does after an hour.
    async fn collect_garbage(self) {
        while self.server.lock().has_faults {
            self.sleep_up_to(3000).await;
            let mut server = self.server.lock();
            let latest = server.approved.last().and_then(|csr| server.get_object(Kind::Csr, csr.get_name()));
            latest.into_iter().for_each(|csr| server.delete_object(csr));
        }
    }

    /// A controller like `run`, or with `is_one_shot` like `approve`.
    async fn start_controller(&self, is_one_shot: bool) -> Option<Controller> {
        let (client, settings) = (self.server.connect(), Settings::default());
        let (clusters, lookups) =
            (Clusters { main: client.clone(), inventory: client }, Lookups::new(&settings.policy, None).unwrap());
        if !is_one_shot {
            return Some(Controller::start(&clusters, settings, lookups, format_summary));
        }
        let cache = Cache::load(&clusters, settings, ListOrder::new_csrs_first()).await.ok()?;
        let names: Vec<_> = cache.store.get_csrs().iter().map(|csr| csr.name.clone()).collect();
        Some(Controller::from_cache(cache, &clusters, lookups, format_summary, names))
    }

    /// Starts a writer again after each exit or crash, for as long as the faults last.
    async fn run_writer(mut self, may_crash: bool) {
        while self.server.lock().has_faults {
            let (is_one_shot, lifetime) = (
                self.generate_random_number(0..3) == 0,
                Duration::from_millis(self.generate_random_number(5000..40_000)),
            );
            if is_one_shot {
                self.sleep_up_to(15_000).await;
            }
            let Some(mut controller) = self.start_controller(is_one_shot).await else { continue };
            let remaining = FAULT_DURATION.saturating_sub(self.started_at.elapsed());
            let steps = async {
                while !(is_one_shot && controller.is_idle()) {
                    controller.run_step(&mut self).await;
                }
            };
            if timeout(lifetime.min(remaining + Duration::from_millis(1)), steps).await.is_err() && may_crash {
                self.log.borrow_mut().has_crashed = true;
            } else {
                controller.stop(&mut self).await;
            }
        }
    }

    fn list_approved_names(&self) -> BTreeSet<String> {
        self.server.lock().approved.iter().map(|csr| csr.get_name().to_owned()).collect()
    }

    fn is_complete(&self) -> bool {
        let approved = self.list_approved_names();
        let rightful = [format!("{VALID_NAME}--0"), format!("{VALID_NAME}--1"), SERVING_CSR.get_name().into()];
        rightful.iter().all(|name| approved.contains(name)) && !self.list_contested_winners().is_empty()
    }

    fn list_contested_winners(&self) -> Vec<&'static str> {
        let approved = self.list_approved_names();
        let is_approved = |node_name: &&str| approved.iter().any(|name| name.starts_with(&format!("{node_name}--")));
        CONTESTED_NAMES.into_iter().filter(is_approved).collect()
    }

    fn check_invariants(&self) -> Result<(), String> {
        let (approved, winners, log) = (self.list_approved_names(), self.list_contested_winners(), self.log.borrow());
        if winners.len() > 1 {
            return Err(format!("two names: {winners:?}"));
        }
        if approved.contains(&format!("{INELIGIBLE_NAME}--0")) {
            return Err("approved on stale evidence".into());
        }
        if !self.is_complete() {
            return Err(format!("a rightful CSR is still pending; approved: {approved:?}"));
        }
        let get_record = |index| {
            self.server
                .lock()
                .get_object(Kind::AdmissionRecord, &format_record_name(&format!("{NAMESPACE}/metal-{index}")))
        };
        let records = serde_json::json!([get_record(0), get_record(1)]).to_string();
        for name in &approved {
            // A crash can lose a log line, but never the record of a client approval.
            if !log.has_crashed && !log.logged_csrs.contains(&**name) {
                return Err(format!("{name} was not logged"));
            }
            if name != SERVING_CSR.get_name() && !records.contains(name) {
                return Err(format!("{name} was not recorded"));
            }
        }
        Ok(())
    }
}

async fn simulate(seed: u64, mutation: Option<Mutation>) -> Result<(), String> {
    let mut simulation =
        Simulation { server: Server::new(seed, mutation), started_at: Instant::now(), log: Rc::default() };
    for object in build_openshift_config().into_iter().chain([0, 1].map(|index| HostFixture::new(index).build_host())) {
        simulation.server.lock().put_object(object);
    }
    let mut tasks = JoinSet::new();
    tasks.spawn_local(simulation.clone().run_valid_host());
    tasks.spawn_local(simulation.clone().run_contested_host());
    tasks.spawn_local(simulation.clone().run_ineligible_host());
    tasks.spawn_local(simulation.clone().collect_garbage());
    for index in 0..simulation.generate_random_number(1..3) {
        tasks.spawn_local(simulation.clone().run_writer(seed % 2 == index));
    }
    // This writer never crashes, and must complete all approvals without a restart.
    let mut controller = simulation.start_controller(false).await.unwrap();
    let server = simulation.server.clone();
    tasks.spawn_local(async move {
        sleep(FAULT_DURATION).await;
        server.lock().has_faults = false;
    });
    while simulation.started_at.elapsed() < 6 * FAULT_DURATION && !(tasks.is_empty() && simulation.is_complete()) {
        tokio::select! {
            () = controller.run_step(&mut simulation) => {}
            Some(joined) = tasks.join_next() => joined.unwrap(),
            () = sleep(Duration::from_secs(5)) => {}
        }
    }
    controller.stop(&mut simulation).await;
    // Delayed writes still arrive.
    sleep(Duration::from_secs(10)).await;
    simulation.check_invariants()
}

/// The violations among `seeds`, each with its seed.
fn list_violations(seeds: Range<u64>, mutation: Option<Mutation>) -> impl Iterator<Item = String> {
    seeds.filter_map(move |seed| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        LocalSet::new()
            .block_on(&runtime, simulate(seed, mutation))
            .err()
            .map(|violation| format!("seed {seed}: {violation}"))
    })
}

#[test]
fn no_schedule_gives_a_host_two_names_hides_an_approval_or_leaves_a_rightful_csr_pending() {
    std::thread::scope(|scope| {
        for seeds in [0..SCHEDULE_COUNT / 2, SCHEDULE_COUNT / 2..SCHEDULE_COUNT] {
            scope.spawn(|| assert_eq!(list_violations(seeds, None).next(), None));
        }
    });
}

#[test]
fn without_the_claim_a_host_gets_two_names() {
    assert!(list_violations(0..500, Some(Mutation::NoClaim)).any(|violation| violation.contains("two names")));
}

#[test]
fn without_the_confirmation_stale_evidence_approves() {
    assert!(list_violations(0..500, Some(Mutation::NoConfirmation)).any(|violation| violation.contains("stale")));
}
