//! CSRs that pass, and whose approval the API server refuses.

use rules::{
    decision::{Verdict, decide_csr},
    model::{admission_record::RECORD_NAMESPACE, csr::Csr},
    store::Store,
    text,
};

use crate::{
    diagnosis::{Cause, DiagnosisInputs, plan::format_subject},
    remedy_text::get_cli_name,
};

/// The evidence of failed writes. It is empty if it may not be read, and for a dump.
#[derive(Default)]
pub struct ApprovalFailures {
    /// The CSR's name and the message of each Event with [`Self::EVENT_REASON`], newest first.
    pub events: Vec<(String, String)>,
    pub is_records_namespace_terminating: bool,
}

impl ApprovalFailures {
    pub const EVENT_REASON: &str = "ApprovalFailed";
}

pub(super) fn describe_failures(store: &Store, inputs: &DiagnosisInputs) -> Option<Cause> {
    let failures = &inputs.approval_failures;
    let program = format!("{}{}", get_cli_name(store), inputs.other_approvers.cluster_flags);
    let get_passing_host = |csr: &Csr| {
        let decision = decide_csr(store, csr);
        (decision.get_verdict() == Verdict::Approve).then(|| format_subject(&decision))
    };
    let mut cause = Cause {
        code: ApprovalFailures::EVENT_REASON.into(),
        title: "CSRs pass every check, and their approval fails".into(),
        ..Cause::default()
    };
    for (csr_name, message) in &failures.events {
        let Some(host) = store.get_csrs().get(csr_name).and_then(get_passing_host) else { continue };
        if cause.hosts.is_empty() {
            cause.evidence = format!("The Event on {csr_name} says: {}", text::truncate_text(message, 1024));
        }
        cause.hosts.push(host);
    }
    if failures.is_records_namespace_terminating {
        let client_csrs = store.get_csrs().iter().filter(|csr| csr.is_first_client());
        cause.hosts.extend(client_csrs.filter_map(get_passing_host));
        cause.evidence = format!("Namespace {RECORD_NAMESPACE} is terminating, so no admission record can be created.");
        cause.fix = "Resolve what blocks its deletion, then create it again with its Role and \
                     RoleBinding. Its status.conditions have the cause:"
            .into();
        cause.commands = vec![format!("{program} get namespace {RECORD_NAMESPACE} -o yaml")];
    } else {
        cause.fix = "Correct what the API server names, such as a permission, a ResourceQuota or a \
                     webhook. The controller keeps retrying. To list every failure:"
            .into();
        let selector = format!("--field-selector reason={}", ApprovalFailures::EVENT_REASON);
        cause.commands = vec![format!("{program} get events -n default {selector}")];
    }
    (!cause.hosts.is_empty()).then_some(cause)
}
