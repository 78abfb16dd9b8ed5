//! Other approvers that admit what we hold, and the hosts that the shared bootstrap credential can
//! still claim.

use rules::{
    inventory::Host,
    model::{csr::Csr, resource::Kind},
    store::Store,
    text,
};

use super::{Cause, list_own_hosts};
use crate::{name_order::sort_names, remedy_text::get_cli_name};

/// Whoever is bound to it has every first client CSR approved by kube-controller-manager.
const AUTO_APPROVAL_ROLE: &str = "system:certificates.k8s.io:certificatesigningrequests:nodeclient";

#[derive(Default)]
pub struct OtherApprovers {
    /// The names and subjects of the ClusterRoleBindings to [`Self::ROLE`]. `None` if bindings were
    /// not read.
    pub bindings: Option<Vec<(String, Vec<String>)>>,
    /// Whether OpenShift's approver has `nodeClientCert.disabled`. `None` if its configuration was
    /// not read.
    pub is_machine_approver_disabled: Option<bool>,
    /// Whether every node is bound to [`Self::RENEWAL_ROLE`]. `None` if bindings were not read.
    pub has_renewal_binding: Option<bool>,
    /// The flags that make kubectl reach the cluster. Empty, or starts with a space.
    pub cluster_flags: String,
}

impl OtherApprovers {
    pub const ROLE: &str = AUTO_APPROVAL_ROLE;
    /// Whoever is bound to it has the renewals of its own name approved.
    pub const RENEWAL_ROLE: &str =
        "system:certificates.k8s.io:certificatesigningrequests:selfnodeclient";
    pub const MACHINE_APPROVER_NAMESPACE: &str = "openshift-cluster-machine-approver";
    pub const MACHINE_APPROVER_CONFIG: &str = "machine-approver-config";
}

pub fn list_shared_credential_hosts(store: &Store) -> Vec<String> {
    sort_names(
        list_own_hosts(store)
            .filter(|host| host.is_live() && host.accepts_shared_credential(&store.settings.policy))
            .map(ToString::to_string),
    )
}

/// The causes, and notes on what is no fault or could not be checked.
pub fn describe_approvers(store: &Store, approvers: &OtherApprovers) -> (Vec<Cause>, Vec<String>) {
    let program = format!("{}{}", get_cli_name(store), approvers.cluster_flags);
    let (mut causes, mut notes) = (Vec::new(), Vec::new());
    if store.settings.policy.approve_client {
        if approvers.bindings.is_none() {
            notes.push(
                "ClusterRoleBindings were not read; one may approve every client CSR.".into(),
            );
        }
        match describe_auto_approval(store, approvers, &program) {
            // Deleting the binding would keep every new host out.
            Some(cause) if cause.hosts.is_empty() => notes.push(format!(
                "kube-controller-manager approves every client CSR, so whoever has a bootstrap \
                 token can register a Node. {}",
                cause.evidence
            )),
            cause => causes.extend(cause),
        }
    }
    causes.extend(describe_machine_approver(store, approvers, &program));
    (causes, notes)
}

fn describe_auto_approval(
    store: &Store,
    approvers: &OtherApprovers,
    program: &str,
) -> Option<Cause> {
    let (evidence, fix, commands) = if let Some(bindings) = &approvers.bindings {
        let (name, subjects) = bindings.first()?;
        let evidence = format!(
            "ClusterRoleBinding {} binds {} to {AUTO_APPROVAL_ROLE}.",
            text::quote_text(name),
            text::format_list(subjects.iter().map(|subject| text::quote_text(subject)))
        );
        let format_command = |(name, _): &(String, _)| {
            format!(
                "{program} delete {}",
                text::quote_shell_argument(&format!("clusterrolebinding/{name}"))
            )
        };
        let fix = "delete the binding, and check again after each upgrade, which may restore it:";
        (evidence, fix, bindings.iter().map(format_command).collect())
    } else {
        let csr = store.get_csrs().iter().find(|csr| is_auto_approved(csr))?;
        let evidence = format!(
            "The first client CSR {} has the reason AutoApproved.",
            csr.name
        );
        let command =
            format!("{program} get clusterrolebindings -o wide | grep -F {AUTO_APPROVAL_ROLE}");
        (
            evidence,
            "delete the binding that this lists:",
            vec![command],
        )
    };
    Some(Cause {
        code: "OtherApprover".into(),
        title: "kube-controller-manager approves every client CSR, so no hold has any effect"
            .into(),
        hosts: list_own_hosts(store).map(ToString::to_string).collect(),
        evidence,
        fix: format!("Check that every host that will join is in the inventory. Then {fix}"),
        commands,
        ..Cause::default()
    })
}

fn is_auto_approved(csr: &Csr) -> bool {
    let condition = csr.status.terminal_condition.as_ref();
    csr.is_first_client() && condition.is_some_and(|condition| condition.reason == "AutoApproved")
}

/// OpenShift's approver accepts the shared credential for any Machine that has no Node, whatever
/// its host's requestor.
fn describe_machine_approver(
    store: &Store,
    approvers: &OtherApprovers,
    program: &str,
) -> Option<Cause> {
    let is_bypassed = |host: &&Host| {
        host.is_live()
            && host.get_record(Kind::Machine).is_some()
            && !host.accepts_shared_credential(&store.settings.policy)
    };
    let hosts: Vec<String> = list_own_hosts(store)
        .filter(is_bypassed)
        .map(ToString::to_string)
        .collect();
    let state = match approvers.is_machine_approver_disabled {
        Some(true) => return None,
        _ if hosts.is_empty() || !store.is_openshift() => return None,
        Some(false) => "does not set",
        None => "was not read, and may not set",
    };
    let (namespace, name) = (
        OtherApprovers::MACHINE_APPROVER_NAMESPACE,
        OtherApprovers::MACHINE_APPROVER_CONFIG,
    );
    let config =
        "--from-literal=config.yaml='nodeClientCert: {disabled: true}' --dry-run=client -o yaml";
    Some(Cause {
        code: "OtherApprover".into(),
        title: "OpenShift's approver accepts the shared credential for hosts that require their \
                own"
        .into(),
        hosts,
        evidence: format!("ConfigMap {namespace}/{name} {state} nodeClientCert.disabled."),
        fix: "Check that our controller runs. Then switch off that approver's client approvals, \
              and restart it:"
            .into(),
        commands: vec![
            format!(
                "{program} create configmap {name} -n {namespace} {config} | {program} apply -f -"
            ),
            format!("{program} delete pod -n {namespace} -l app=machine-approver"),
        ],
        ..Cause::default()
    })
}
