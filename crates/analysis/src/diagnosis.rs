//! The report of `diagnose`: the root causes, each with its evidence, its hosts and one fix.

mod addresses;
mod cluster_causes;
mod declarations;
mod other_approvers;
pub mod plan;

use std::{cmp::Reverse, sync::Arc};

use jiff::Timestamp;
use rules::{
    decision::Verdict,
    inventory::{Host, HostStatus},
    store::Store,
    text,
};
use serde::Serialize;

use self::plan::Plan;
pub use self::{cluster_causes::ApprovalFailures, other_approvers::OtherApprovers};
use crate::name_order::sort_names;

/// What the caller knows about the run.
pub struct DiagnosisInputs {
    /// The API server, or the dump.
    pub cluster: String,
    pub now: Timestamp,
    /// Where the settings came from.
    pub settings_source: String,
    pub other_approvers: OtherApprovers,
    pub approval_failures: ApprovalFailures,
}

#[derive(Default, Serialize)]
pub struct Cause {
    /// A reason code, or the name of a cause that holds no CSR.
    pub code: String,
    pub title: String,
    /// Host IDs, or the requested name where it matches no host.
    pub hosts: Vec<String>,
    pub evidence: String,
    pub fix: String,
    pub commands: Vec<String>,
    /// What deciding again with the fix showed.
    pub proof: Option<String>,
    /// The held CSRs that the fix was proven on.
    #[serde(skip)]
    pub csr_names: Vec<Arc<str>>,
}

impl Cause {
    fn escape_and_sort(mut self) -> Self {
        let texts = [&mut self.title, &mut self.evidence, &mut self.fix].into_iter();
        for value in texts.chain(&mut self.commands).chain(&mut self.hosts).chain(&mut self.proof) {
            *value = text::escape_text(value);
        }
        Self { hosts: sort_names(self.hosts), ..self }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DiagnosisReport {
    pub cluster: String,
    pub time: Timestamp,
    pub version: &'static str,
    pub settings_source: String,
    pub settings: Vec<String>,
    pub host_count: usize,
    pub held_count: usize,
    /// Most hosts first.
    pub causes: Vec<Cause>,
    /// The live hosts that accept the shared bootstrap credential.
    pub shared_credential_hosts: Vec<String>,
    pub notes: Vec<String>,
    /// Drafts the policy that combines the fixes, and approves with it. Empty if no fix is a policy change.
    pub next_commands: Vec<String>,
}

impl DiagnosisReport {
    pub fn new(store: &Store, inputs: &DiagnosisInputs) -> Self {
        let mut plan = Plan::new(store);
        let held_count = plan.simulation.list_csrs(|outcome| outcome.verdict == Verdict::Hold).count();
        let unapproved = plan.describe_unapproved_csrs();
        plan.add_policy_fixes();
        plan.add_recovery();
        let next_commands = if plan.additions.is_empty() { Vec::new() } else { list_next_commands(store) };
        let (approver_causes, notes) = other_approvers::describe_approvers(store, &inputs.other_approvers);
        let cluster_causes = cluster_causes::list_causes(store, &plan.simulation.store, inputs);
        let causes = plan.into_causes().into_iter().chain(unapproved).chain(cluster_causes).chain(approver_causes);
        let mut causes: Vec<Cause> = causes.map(Cause::escape_and_sort).collect();
        causes.sort_by_key(|cause| Reverse(cause.hosts.len()));
        Self {
            cluster: text::escape_text(&inputs.cluster),
            time: Timestamp::from_second(inputs.now.as_second()).unwrap_or(inputs.now),
            version: env!("CARGO_PKG_VERSION"),
            settings_source: text::escape_text(&inputs.settings_source),
            settings: list_settings(store),
            host_count: list_own_hosts(store).count(),
            held_count,
            causes,
            shared_credential_hosts: other_approvers::list_shared_credential_hosts(store),
            notes: notes.iter().map(|note| text::escape_text(note)).collect(),
            next_commands,
        }
    }

    pub fn has_holds(&self) -> bool {
        self.held_count > 0
    }
}

fn list_own_hosts(store: &Store) -> impl Iterator<Item = &Host> {
    store.get_inventory().list_hosts().filter(|host| !matches!(host.status, HostStatus::Foreign(_)))
}

fn list_next_commands(store: &Store) -> Vec<String> {
    let flags = &store.settings.flags;
    // The draft contains the present policy, and a redirection must not truncate that file.
    let file = if flags.own.contains("draft-policy.yaml") { "draft-policy-2.yaml" } else { "draft-policy.yaml" };
    let mode = if flags.source.is_empty() { " --wait" } else { &flags.source };
    vec![
        format!("metal-csr-approver diagnose --draft-policy{}{} > {file}", flags.source, flags.own),
        format!("metal-csr-approver approve{mode}{} --policy {file}", flags.cluster_and_inventory),
    ]
}

/// The settings that are not empty or at their default.
fn list_settings(store: &Store) -> Vec<String> {
    let (settings, policy) = (&store.settings, &store.settings.policy);
    let limits = &policy.limits;
    let has_limits = limits.name_pattern.is_some() || !limits.networks.is_empty() || limits.max_lifetime.is_some();
    let values = [
        ("inventory", text::format_list(&settings.namespaces)),
        ("cluster name", text::format_list(&settings.cluster_names)),
        ("trusted domains", text::format_list(store.get_trusted_domains())),
        ("joinWindow", text::format_duration(policy.join_window.0)),
        ("addressRanges", text::format_list(policy.address_ranges.iter().map(|range| range.0))),
        ("reservedAddresses", text::format_list(policy.reserved_addresses.iter().map(|range| range.0))),
        ("dnsServers", text::format_list(policy.dns_servers.iter().map(|server| server.0))),
        ("recoverUntil", text::format_list(policy.recover_until.iter().map(|time| time.0))),
        ("listed hosts", text::format_list(Some(policy.hosts.len()).filter(|count| *count > 0))),
        ("renewal", text::format_list(policy.renewal.as_ref().map(|_| "on"))),
        ("limits", text::format_list(has_limits.then_some("set"))),
        ("requireHostCredential", text::format_list(policy.require_host_credential.then_some(true))),
        ("approveClient", text::format_list((!policy.approve_client).then_some(false))),
        ("approveServing", text::format_list((!policy.approve_serving).then_some(false))),
    ];
    let present = values.into_iter().filter(|(_, value)| value != "none");
    present.map(|(name, value)| text::escape_text(&format!("{name} {value}"))).collect()
}
