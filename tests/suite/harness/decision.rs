//! Decides CSRs through the library, with no I/O.

use std::collections::BTreeMap;

use analysis::decision_text;
use rules::{
    decision::{self, Decision, Verdict},
    model::{
        admission_record::{RECORD_NAMESPACE, format_record_name},
        lookup::{Lookup, LookupResult},
        resource::Kind,
    },
    parse::{self, PrunedValue},
    policy::{
        Policy,
        settings::{Recovery, Settings},
    },
    store::{Store, object::Object},
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::fixtures::{
    Edit, HostFixture, NAMESPACE, after_minutes, build_client_csr, build_object, build_openshift_config,
    with_creation_time,
};

#[derive(Clone, Debug, Default)]
pub struct DecisionFixture {
    pub objects: Vec<Value>,
    /// Whether OpenShift's config API is served.
    pub is_openshift: bool,
    pub settings: Settings,
    pub lookup_results: Vec<(Lookup, LookupResult)>,
}

pub fn parse_json_object(object: &Value) -> Object {
    let value = PrunedValue::deserialize(object).unwrap();
    parse::parse_object(parse::parse_kind(&value).unwrap(), &value).unwrap()
}

/// A client CSR created `minute` minutes after provisioning began.
pub fn build_client_csr_at(node: &str, minute: i64) -> Value {
    with_creation_time(build_client_csr(node), after_minutes(minute))
}

/// The admission record of the BareMetalHost `host_name`, claimed for `node` by a CSR created at `minute`.
pub fn build_admission_record(host_name: &str, node: &str, minute: i64) -> Value {
    let claim =
        json!({"node": node, "csrCreated": after_minutes(minute), "csr": "csr-deleted", "csrUid": "1", "sequence": 0});
    build_object("v1", "ConfigMap", &format_record_name(&format!("{NAMESPACE}/{host_name}")), after_minutes(minute))
        .with_field("metadata.namespace", RECORD_NAMESPACE)
        .with_field("data", json!({"formatVersion": "1", "claim": claim.to_string()}))
}

pub fn build_node_lease(node: &str, renewed_minute: i64) -> Value {
    build_object("coordination.k8s.io/v1", "Lease", node, after_minutes(0))
        .with_field("metadata.namespace", "kube-node-lease")
        .with_field("spec.renewTime", after_minutes(renewed_minute))
}

/// A Cluster API Cluster whose control-plane endpoint is `endpoint`.
pub fn build_cluster_with_endpoint(endpoint: &str) -> Value {
    build_object("cluster.x-k8s.io/v1beta2", "Cluster", "lab", after_minutes(-60))
        .with_field("metadata.namespace", NAMESPACE)
        .with_field("spec.controlPlaneEndpoint", json!({"host": endpoint, "port": 6443}))
}

/// `approve`, the codes of a hold, or `ignore` and why.
pub fn format_outcome(decision: &Decision) -> String {
    match (decision.get_verdict(), &decision.ignore_reason) {
        (Verdict::Approve, _) => "approve".into(),
        (_, Some(reason)) => format!("ignore {}", <&str>::from(reason)),
        _ => decision.list_codes().iter().map(ToString::to_string).collect::<Vec<_>>().join(","),
    }
}

impl DecisionFixture {
    /// An OpenShift cluster with these objects.
    pub fn new_openshift(objects: impl IntoIterator<Item = Value>) -> Self {
        Self { is_openshift: true, ..Self::default() }.with_objects(build_openshift_config()).with_objects(objects)
    }

    /// With `worker-0` and `worker-1` provisioned, and neither joined.
    pub fn new_with_two_hosts() -> Self {
        Self::new_openshift([0, 1].into_iter().flat_map(|number| HostFixture::new(number).build_ipi_objects()))
    }

    pub fn with_objects(&self, objects: impl IntoIterator<Item = Value>) -> Self {
        let mut fixture = self.clone();
        fixture.objects.extend(objects);
        fixture
    }

    /// Changes the first object of a kind.
    pub fn edit_object(&self, kind: &str, change: impl FnOnce(Value) -> Value) -> Self {
        let mut fixture = self.clone();
        let object = fixture.objects.iter_mut().find(|object| object["kind"] == kind).unwrap();
        *object = change(object.take());
        fixture
    }

    pub fn set_field(&self, kind: &str, path: &str, value: impl serde::Serialize) -> Self {
        self.edit_object(kind, |object| object.with_field(path, value))
    }

    /// The store after the first object of `kind` is deleted from it, which must decide like a store that never had it.
    pub fn decide_after_deleting(&self, kind: &str, csr: &Value) -> String {
        let (mut store, mut remaining) = (self.with_objects([csr.clone()]).build_store(), self.clone());
        let object = remaining.objects.remove(self.objects.iter().position(|object| object["kind"] == kind).unwrap());
        store.remove_object(&parse_json_object(&object).get_key());
        store.apply_pending_changes();
        let outcome = format_outcome(&decision::decide_csr(&store, store.get_csrs().get(csr.get_name()).unwrap()));
        assert_eq!(outcome, remaining.decide_csr(csr.clone()), "deleted and absent {kind} differ");
        outcome
    }

    /// The remedies of one more CSR, as the log has them.
    pub fn format_remedies(&self, csr: Value) -> String {
        self.inspect_decision(csr, |decision| decision_text::list_remedies(decision).join(" "))
    }

    pub fn with_settings(&self, change: impl FnOnce(&mut Settings)) -> Self {
        let mut fixture = self.clone();
        change(&mut fixture.settings);
        fixture
    }

    pub fn with_policy(&self, yaml: &str) -> Self {
        self.with_settings(|settings| settings.policy = Policy::parse(yaml).unwrap())
    }

    pub fn with_cluster_name(&self, name: &str) -> Self {
        self.with_settings(|settings| settings.cluster_names.push(name.into()))
    }

    /// As with `--recover`.
    pub fn with_recovery(&self, hosts: &[&str], csrs: &[&Value]) -> Self {
        let hosts = hosts.iter().map(ToString::to_string).collect();
        let csrs = csrs.iter().map(|csr| csr.get_name().to_owned()).collect();
        self.with_settings(|settings| {
            settings.recovery = Some(Recovery { hosts, csr_names: csrs, ..Recovery::default() })
        })
    }

    pub fn with_lookup_result(&self, lookup: Lookup, lookup_result: LookupResult) -> Self {
        let mut fixture = self.clone();
        fixture.lookup_results.push((lookup, lookup_result));
        fixture
    }

    /// As a live cluster with every CRD would give it.
    pub fn build_store(&self) -> Store {
        let mut store = Store::new(self.settings.clone());
        Kind::list_api_kinds()
            .filter(|kind| self.is_openshift || kind.get_resource().group != "config.openshift.io")
            .for_each(|kind| store.set_kind_served(kind, true));
        self.objects.iter().for_each(|object| store.upsert_object(parse_json_object(object)));
        self.lookup_results
            .iter()
            .for_each(|(lookup, lookup_result)| store.set_lookup_result(lookup, Some(lookup_result.clone())));
        store.apply_pending_changes();
        store
    }

    pub fn inspect_decision<T>(&self, csr: Value, inspect: impl FnOnce(&Decision) -> T) -> T {
        let name = csr.get_name().to_owned();
        let store = self.with_objects([csr]).build_store();
        inspect(&decision::decide_csr(&store, store.get_csrs().get(&name).unwrap()))
    }

    /// The outcome of one more CSR, as [`format_outcome`] gives it.
    pub fn decide_csr(&self, csr: Value) -> String {
        self.inspect_decision(csr, format_outcome)
    }

    pub fn decide_all(&self) -> BTreeMap<String, String> {
        let store = self.build_store();
        store
            .get_csrs()
            .iter()
            .map(|csr| (csr.name.to_string(), format_outcome(&decision::decide_csr(&store, csr))))
            .collect()
    }
}
