//! CSRs that pass, and whose approval the API server refuses.

use rules::{
    decision::{Verdict, decide_csr},
    model::{admission_record::RECORD_NAMESPACE, csr::Csr},
    text,
};

use super::{Context, cause_list::build_cause};
use crate::diagnosis::Cause;

/// The API server limits only the newer kind of Event to this.
const MAX_MESSAGE_BYTES: usize = 1024;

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

pub(super) fn describe_failures(context: &Context) -> Option<Cause> {
    let (store, failures) = (context.store, &context.inputs.approval_failures);
    let passes = |csr: &&Csr| decide_csr(store, csr).get_verdict() == Verdict::Approve;
    let mut events = failures
        .events
        .iter()
        .filter_map(|(csr_name, message)| {
            Some((store.get_csrs().get(csr_name).filter(passes)?, message))
        })
        .peekable();
    let (code, title) = (
        ApprovalFailures::EVENT_REASON,
        "CSRs pass every check, and their approval fails",
    );
    let mut blocked_csrs: Vec<&Csr> = Vec::new();
    if failures.is_records_namespace_terminating {
        blocked_csrs.extend(
            store
                .get_csrs()
                .iter()
                .filter(|csr| csr.is_first_client())
                .filter(passes),
        );
    }
    let (evidence, fix, arguments) = if blocked_csrs.is_empty() {
        let (csr, message) = events.peek()?;
        (
            format!(
                "The controller reports on {}: {}",
                csr.name,
                text::truncate_text(message, MAX_MESSAGE_BYTES)
            ),
            "Correct what the API server names, such as a permission, a ResourceQuota or a \
             webhook. The controller keeps retrying. To list every failure:",
            format!("get events -n default --field-selector reason={code}"),
        )
    } else {
        (
            format!(
                "Namespace {RECORD_NAMESPACE} is terminating, so no admission record can be \
                 created."
            ),
            "Resolve what blocks its deletion, then create it again with its Role and \
             RoleBinding. Its status.conditions have the cause:",
            format!("get namespace {RECORD_NAMESPACE} -o yaml"),
        )
    };
    let names = blocked_csrs
        .into_iter()
        .chain(events.map(|(csr, _)| csr))
        .filter_map(|csr| csr.node.as_ref());
    Some(Cause {
        hosts: names.map(|name| context.format_subject(name)).collect(),
        commands: vec![context.format_command(&arguments)],
        ..build_cause(code, title, evidence, fix)
    })
}
