//! Builds the API objects that tests and the benchmark use.

#[path = "fixtures/csr.rs"]
mod csr;
#[path = "fixtures/host.rs"]
mod host;
#[path = "fixtures/lab.rs"]
pub mod lab;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

pub use self::{csr::*, host::*};

pub const NAMESPACE: &str = "openshift-machine-api";
pub const DOMAIN: &str = "ocp.lab.example";
pub const API_VIP: &str = "192.0.2.5";
/// 2026-06-01T12:00:00Z, when hosts begin provisioning unless a test runs live.
pub const START: Timestamp = Timestamp::constant(1_780_315_200, 0);

/// Minutes after [`START`].
pub fn after_minutes(minutes: i64) -> Timestamp {
    START + SignedDuration::from_mins(minutes)
}

/// Minutes before now, in whole seconds as Kubernetes writes them.
pub fn minutes_ago(minutes: i64) -> Timestamp {
    Timestamp::constant(Timestamp::now().as_second() - 60 * minutes, 0)
}

pub trait Edit {
    /// Sets the field at a dotted path. A number indexes a list.
    fn with_field(self, path: &str, value: impl serde::Serialize) -> Self;
    fn with_annotation(self, key: &str, value: impl serde::Serialize) -> Self;
    fn get_name(&self) -> &str;
}

impl Edit for Value {
    fn with_field(mut self, path: &str, value: impl serde::Serialize) -> Self {
        let field = path.split('.').fold(&mut self, |parent, key| match key.parse::<usize>() {
            Ok(index) => &mut parent[index],
            Err(_) => &mut parent[key],
        });
        *field = json!(value);
        self
    }

    fn with_annotation(mut self, key: &str, value: impl serde::Serialize) -> Self {
        self["metadata"]["annotations"][format!("metal-csr-approver/{key}")] = json!(value);
        self
    }

    fn get_name(&self) -> &str {
        self["metadata"]["name"].as_str().unwrap()
    }
}

pub fn build_object(api_version: &str, kind: &str, name: &str, created: Timestamp) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "creationTimestamp": created}})
}

pub fn build_list(items: &[Value]) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": items})
}

/// The DNS and Infrastructure of a dual-stack bare-metal cluster.
pub fn build_openshift_config() -> Vec<Value> {
    let config = |kind| build_object("config.openshift.io/v1", kind, "cluster", after_minutes(-60));
    let baremetal = json!({
        "apiServerInternalIPs": [API_VIP, "2001:db8:1::5"],
        "ingressIPs": ["192.0.2.10", "2001:db8:1::a"],
        "machineNetworks": ["192.0.2.0/24", "2001:db8:1::/64"],
    });
    vec![
        config("DNS").with_field("spec.baseDomain", DOMAIN),
        config("Infrastructure")
            .with_field("spec.platformSpec.type", "BareMetal")
            .with_field("status.apiServerURL", format!("https://api.{DOMAIN}:6443"))
            .with_field("status.platformStatus", json!({"type": "BareMetal", "baremetal": baremetal})),
    ]
}

/// A Node that has been Ready since it was created.
pub fn build_node(name: &str, created: Timestamp, addresses: &[&str]) -> Value {
    let addresses: Vec<_> = addresses.iter().map(|address| json!({"type": "InternalIP", "address": address})).collect();
    let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": created, "lastTransitionTime": created});
    build_object("v1", "Node", name, created)
        .with_field("status", json!({"addresses": addresses, "conditions": [ready]}))
}

pub fn mark_unreachable(node: Value, since: Timestamp) -> Value {
    node.with_field("status.conditions.0.status", "Unknown")
        .with_field("status.conditions.0.lastTransitionTime", since + SignedDuration::from_mins(6))
        .with_field("status.conditions.0.lastHeartbeatTime", since)
}
