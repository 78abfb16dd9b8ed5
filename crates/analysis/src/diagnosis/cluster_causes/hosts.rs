//! The causes that hold no CSR: hosts that never sent one, Nodes that stopped reporting, approvals that are not signed.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use rules::{
    decision::{Code, evaluate_csr},
    inventory::RecordCondition,
    model::csr::{ConditionType, Csr, CsrType},
    text,
};

use crate::{
    diagnosis::{
        Cause,
        addresses::{describe_prediction, list_predicted_holds},
        plan::format_subject,
    },
    host_status::{ClusterStatus, HostProgress, Stage},
    remedy_text::get_cli_name,
};

/// The signer normally needs less than a second.
const SIGNING_TIMEOUT: SignedDuration = SignedDuration::from_secs(30);
/// Long enough that neither clock skew nor the collection of a dump explains it.
const STALE_REPORT_AGE: SignedDuration = SignedDuration::from_hours(24);

/// A cause's code, title and fix.
type CauseText = (&'static str, &'static str, &'static str);

const NO_CSR: CauseText = (
    "NoCsr",
    "Hosts have sent no CSR",
    "The fault is before approval. Check each host's power, boot and Ignition, and its kubelet's journal.",
);
const REMEDIATION: CauseText =
    ("UnderRemediation", "Hosts are under remediation", "Wait: they need no approval to return.");
const NOT_PROVISIONED: CauseText =
    ("NotProvisioned", "Hosts are not provisioned", "Wait for provisioning, or resolve the error that `hosts` quotes.");
const UNREACHABLE: CauseText = (
    "NodeUnreachable",
    "Nodes stopped reporting, as after a power-off",
    "Power the hosts on. If their certificates have expired, they then need `approve --recover --wait`.",
);
const STALE_REPORT: CauseText = (
    "StaleHeartbeat",
    "Nodes have not reported for over a day, as after a power-off",
    "The control plane is about to mark them unreachable. If their certificates have expired, they then need `approve --recover --wait`.",
);
const NOT_REGISTERED: CauseText =
    ("NotRegistered", "Hosts have a certificate, and their Nodes have not reported", "Check each kubelet's journal.");

pub(super) fn list_causes(cluster_status: &ClusterStatus) -> Vec<Cause> {
    let mut causes: BTreeMap<&str, Cause> = BTreeMap::new();
    for progress in cluster_status.hosts.iter().filter(|host| host.is_expected()) {
        let Some(((code, title, fix), evidence)) = classify_host(cluster_status, progress) else { continue };
        let build_cause = || Cause {
            code: code.into(),
            title: title.into(),
            evidence: format!("{}: {evidence}", progress.host),
            fix: fix.into(),
            ..Cause::default()
        };
        causes.entry(code).or_insert_with(build_cause).hosts.push(progress.host.to_string());
    }
    let predictions = list_predicted_holds(cluster_status.store).into_iter().map(|(family, hosts)| Cause {
        code: Code::AddressNotInInventory.to_string(),
        title: format!("Serving CSRs will be held for {} addresses", family.as_str()),
        hosts,
        evidence: describe_prediction(family),
        fix: "Add each host's address to its annotation metal-csr-approver/addresses, or to the policy's hosts.".into(),
        ..Cause::default()
    });
    causes.into_values().chain(predictions).chain(describe_unsigned_csrs(cluster_status)).collect()
}

fn classify_host(cluster_status: &ClusterStatus, progress: &HostProgress) -> Option<(CauseText, String)> {
    let cause_text = match progress.stage {
        Stage::Waiting | Stage::Silent if progress.host.has_condition(&RecordCondition::UnderRemediation) => {
            REMEDIATION
        }
        Stage::Waiting if progress.probable_node.is_none() => NO_CSR,
        Stage::NotProvisioned => NOT_PROVISIONED,
        Stage::Silent => UNREACHABLE,
        Stage::Admitted if progress.admitted.is_some_and(|csr| csr.status.issued) => NOT_REGISTERED,
        Stage::Joined | Stage::Serving => {
            let node = progress.node?;
            let age = cluster_status.now.duration_since(node.heartbeat_at.max(node.lease_renewed_at)?);
            let describe_age = || format!("Node {} last reported {} ago.", node.name, text::format_duration(age));
            return (age > STALE_REPORT_AGE).then(|| (STALE_REPORT, describe_age()));
        }
        _ => return None,
    };
    Some((cause_text, progress.detail.clone()))
}

fn describe_unsigned_csrs(cluster_status: &ClusterStatus) -> Option<Cause> {
    let store = cluster_status.store;
    let get_age = |csr: &Csr| csr.get_last_update_time().map_or_default(|time| cluster_status.now.duration_since(time));
    let is_unsigned = |csr: &&Csr| {
        csr.csr_type != CsrType::Other
            && csr.get_terminal_type() == Some(ConditionType::Approved)
            && !csr.status.issued
            && get_age(csr) > SIGNING_TIMEOUT
    };
    let csrs: Vec<&Csr> = store.get_csrs().iter().filter(is_unsigned).collect();
    let oldest = csrs.iter().max_by_key(|csr| get_age(csr))?;
    let namespace = if store.is_openshift() { "openshift-kube-controller-manager" } else { "kube-system" };
    Some(Cause {
        code: "NotSigned".into(),
        title: "CSRs are approved, and not signed".into(),
        hosts: csrs.iter().map(|csr| format_subject(&evaluate_csr(store, csr))).collect(),
        evidence: format!(
            "{} was approved {} ago and has no status.certificate.",
            oldest.name,
            text::format_duration(get_age(oldest))
        ),
        fix: "kube-controller-manager signs them. Check that it runs, and that its signing CA has not expired:".into(),
        commands: vec![format!("{} get pods -n {namespace}", get_cli_name(store))],
        ..Cause::default()
    })
}
