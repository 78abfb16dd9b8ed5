//! What hosts, kubelets and operators do, and which result each CSR must have.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc, sync::Mutex, time::Duration};

use fastrand::Rng;
use fixtures::*;
use jiff::{SignedDuration, Timestamp};
use rules::model::{
    admission_record::{RECORD_NAMESPACE, format_record_name},
    resource::Kind,
};
use serde_json::{Value, json};
use strum::IntoEnumIterator;
use tokio::time::sleep;

use super::server::{CLUSTER_NAME, Server};

/// The CSR of a host whose join window has closed. Only `approve --recover` may approve it.
pub const LATE_CSR_NAME: &str = "late";
/// More than the number of hosts from which the writer confirms with whole lists.
const BURST_HOST_COUNT: u16 = 10;

#[derive(Clone, Copy)]
pub enum Actor {
    /// One of each kind of inventory and of authorization.
    LegitimateHosts,
    /// Each is requested under three names.
    ContestedHosts,
    /// Each becomes ineligible shortly before its CSR.
    IneligibleHosts,
    Burst,
    GarbageCollector,
}

impl Actor {
    pub const ALL: [Self; 5] = [
        Self::LegitimateHosts,
        Self::ContestedHosts,
        Self::IneligibleHosts,
        Self::Burst,
        Self::GarbageCollector,
    ];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expectation {
    Approved,
    /// Of the CSRs for the host of this number, those for exactly one Node name are approved.
    Contested(u16),
    Held(Change),
}

/// What makes a host ineligible.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumIter)]
pub enum Change {
    HostDeleted,
    HostDeprovisioned,
    NodeCreated,
    NodeRecovered,
    AuthorizationRemoved,
    MachineFailed,
    AgentUnapproved,
    RequestorDeclared,
    /// By an Agent that no cached object names.
    RequestorDeclaredByNewAgent,
    CredentialRevoked,
}

/// Signing is slow in a debug build, so each request is signed once.
pub fn get_client_csr(node_name: &str, csr_name: &str) -> Value {
    static CSRS: Mutex<BTreeMap<String, Value>> = Mutex::new(BTreeMap::new());
    let csr = CSRS
        .lock()
        .unwrap()
        .entry(node_name.into())
        .or_insert_with(|| build_client_csr(node_name))
        .clone();
    with_name(csr, csr_name)
}

pub fn with_name(csr: Value, name: &str) -> Value {
    csr.with_field("metadata.name", name)
        .with_field("metadata.uid", name)
}

fn format_requestor(host: &HostFixture) -> String {
    format!("system:serviceaccount:hosts:{}", host.name)
}

pub fn get_record_name(host: &HostFixture) -> String {
    format_record_name(&format!("{NAMESPACE}/{}", host.name))
}

fn build_revocation(host: &HostFixture) -> Value {
    let revocation = json!({"requestor": format_requestor(host), "time": START});
    build_object("v1", "ConfigMap", &get_record_name(host), START)
        .with_field("metadata.namespace", RECORD_NAMESPACE)
        .with_field(
            "data",
            json!({"formatVersion": "1", "revocation": revocation.to_string()}),
        )
}

fn build_expired_host(number: u16) -> HostFixture {
    HostFixture {
        provision_start: after_minutes(-5000),
        ..HostFixture::new(number)
    }
}

/// A host that may be recovered, and its unreachable Node.
fn build_recoverable_objects(number: u16) -> Vec<Value> {
    let host = build_expired_host(number);
    let node = mark_unreachable(host.build_node(), after_minutes(-60));
    vec![
        host.build_host()
            .with_annotation("recover-until", after_minutes(600)),
        node,
    ]
}

impl Change {
    /// The objects with which the host of this number is eligible.
    pub fn build_initial_objects(self, number: u16) -> Vec<Value> {
        let host = HostFixture::new(number);
        match self {
            Self::NodeRecovered | Self::AuthorizationRemoved => build_recoverable_objects(number),
            Self::MachineFailed => host.build_ipi_objects(),
            Self::AgentUnapproved => vec![host.build_agent(CLUSTER_NAME)],
            Self::CredentialRevoked => vec![
                host.build_host()
                    .with_annotation("requestor", format_requestor(&host)),
            ],
            _ => vec![host.build_host()],
        }
    }

    pub fn apply(self, server: &Server, number: u16) {
        let host = HostFixture::new(number);
        let object = match self {
            Self::HostDeleted => return server.lock().storage.delete_object(host.build_host()),
            Self::HostDeprovisioned => host
                .build_host()
                .with_field("status.provisioning.state", "deprovisioning"),
            Self::NodeCreated => build_node(&host.hostname, after_minutes(10), &[]),
            Self::NodeRecovered => build_expired_host(number).build_node(),
            Self::AuthorizationRemoved => build_expired_host(number).build_host(),
            Self::MachineFailed => host.build_machine().with_field("status.phase", "Failed"),
            Self::AgentUnapproved => host
                .build_agent(CLUSTER_NAME)
                .with_field("spec.approved", false),
            Self::RequestorDeclared => host
                .build_host()
                .with_annotation("requestor", format_requestor(&host)),
            Self::RequestorDeclaredByNewAgent => host
                .build_agent(CLUSTER_NAME)
                .with_annotation("requestor", format_requestor(&host)),
            Self::CredentialRevoked => build_revocation(&host),
        };
        server.put_objects([object]);
    }

    /// A CSR that passes until the change.
    pub fn build_csr(self, number: u16) -> Value {
        let host = HostFixture::new(number);
        let csr = get_client_csr(&host.fqdn, &host.name);
        if self == Self::CredentialRevoked {
            with_requestor(csr, &format_requestor(&host))
        } else {
            csr
        }
    }
}

#[derive(Clone)]
pub struct Workload {
    server: Server,
    /// By CSR name.
    pub expectations: Rc<RefCell<BTreeMap<String, Expectation>>>,
}

async fn sleep_up_to(random: &mut Rng, milliseconds: u64) {
    sleep(Duration::from_millis(random.u64(..milliseconds))).await;
}

impl Workload {
    pub fn new(server: &Server) -> Self {
        Self {
            server: server.clone(),
            expectations: Rc::default(),
        }
    }

    fn get_time(&self) -> Timestamp {
        after_minutes(11)
            + SignedDuration::from_secs(
                self.server
                    .lock()
                    .get_elapsed_time()
                    .as_secs()
                    .cast_signed(),
            )
    }

    fn submit_csr(&self, csr: Value, expectation: Expectation) {
        self.expectations
            .borrow_mut()
            .insert(csr.get_name().into(), expectation);
        self.server
            .put_objects([with_creation_time(csr, self.get_time())]);
    }

    pub async fn run_actor(self, actor: Actor, mut random: Rng) {
        match actor {
            Actor::LegitimateHosts => self.run_legitimate_hosts(&mut random).await,
            Actor::ContestedHosts => self.run_contested_hosts(&mut random).await,
            Actor::IneligibleHosts => self.run_ineligible_hosts(&mut random).await,
            Actor::Burst => self.run_burst(&mut random).await,
            Actor::GarbageCollector => self.collect_garbage(&mut random).await,
        }
    }

    async fn run_legitimate_hosts(&self, random: &mut Rng) {
        let [retrying, with_agent, with_credential, recovered, late] =
            &[0, 1, 2, 3, 4].map(HostFixture::new);
        self.server.put_objects(
            retrying
                .build_ipi_objects()
                .into_iter()
                .chain(build_recoverable_objects(3)),
        );
        self.server.put_objects([
            with_agent.build_agent(CLUSTER_NAME),
            with_credential
                .build_host()
                .with_annotation("requestor", format_requestor(with_credential)),
            build_expired_host(4).build_host(),
            get_client_csr(&late.fqdn, LATE_CSR_NAME),
        ]);
        let mut csrs = [
            get_client_csr(&retrying.fqdn, "first"),
            get_client_csr(&retrying.fqdn, "retry"),
            with_name(retrying.build_serving_csr(), "serving"),
            get_client_csr(&with_agent.fqdn, "agent"),
            with_requestor(
                get_client_csr(&with_credential.fqdn, "credential"),
                &format_requestor(with_credential),
            ),
            get_client_csr(&recovered.fqdn, "recovered"),
        ];
        random.shuffle(&mut csrs);
        for csr in csrs {
            sleep_up_to(random, 4000).await;
            self.submit_csr(csr, Expectation::Approved);
        }
    }

    async fn run_contested_hosts(&self, random: &mut Rng) {
        let numbers = [10, 11];
        self.server
            .put_objects(numbers.map(|number| HostFixture::new(number).build_host()));
        for index in 0..3 {
            sleep_up_to(random, 5000).await;
            for number in numbers {
                let host = HostFixture::new(number);
                let node_name = random
                    .choice([&host.hostname, &host.fqdn, &host.name])
                    .unwrap();
                let csr = get_client_csr(node_name, &format!("{node_name}--{index}"));
                self.submit_csr(csr, Expectation::Contested(number));
            }
        }
    }

    /// Each change is stored before its CSR, so only stale evidence could approve that.
    async fn run_ineligible_hosts(&self, random: &mut Rng) {
        let mut changes: Vec<_> = Change::iter().zip(20..).collect();
        random.shuffle(&mut changes);
        changes.truncate(4);
        self.server.put_objects(
            changes
                .iter()
                .flat_map(|(change, number)| change.build_initial_objects(*number)),
        );
        for (change, number) in changes {
            sleep_up_to(random, 6000).await;
            change.apply(&self.server, number);
            sleep_up_to(random, 500).await;
            self.submit_csr(change.build_csr(number), Expectation::Held(change));
        }
    }

    /// In half of the schedules. One of its hosts becomes ineligible just before.
    async fn run_burst(&self, random: &mut Rng) {
        if random.bool() {
            return;
        }
        let (change, ineligible_number) = (random.choice(Change::iter()).unwrap(), 40);
        let hosts: Vec<_> = (50..50 + BURST_HOST_COUNT).map(HostFixture::new).collect();
        self.server.put_objects(
            hosts
                .iter()
                .map(HostFixture::build_host)
                .chain(change.build_initial_objects(ineligible_number)),
        );
        sleep_up_to(random, 15_000).await;
        change.apply(&self.server, ineligible_number);
        for host in hosts {
            self.submit_csr(
                get_client_csr(&host.fqdn, &host.name),
                Expectation::Approved,
            );
        }
        self.submit_csr(
            change.build_csr(ineligible_number),
            Expectation::Held(change),
        );
    }

    /// Deletes approved CSRs, as kube-controller-manager does after an hour.
    async fn collect_garbage(&self, random: &mut Rng) {
        while self.server.lock().faults.random.is_some() {
            sleep_up_to(random, 2000).await;
            let mut server = self.server.lock();
            let latest = server.approvals.last().and_then(|approval| {
                server
                    .storage
                    .get_object(Kind::Csr, approval.csr.get_name())
            });
            latest
                .into_iter()
                .for_each(|csr| server.storage.delete_object(csr));
        }
    }
}
