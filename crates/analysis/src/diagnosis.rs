//! The report of `diagnose`: the root causes, each with its evidence, its hosts and one fix.

mod cluster_causes;
mod other_approvers;
mod plan_causes;

use std::{cmp::Reverse, collections::HashSet};

use jiff::Timestamp;
use rules::{
    decision::Verdict,
    inventory::{Host, HostStatus},
    store::Store,
    text,
};
use serde::Serialize;

pub use self::{cluster_causes::ApprovalFailures, other_approvers::OtherApprovers};
use crate::{
    name_order::sort_names,
    plan::{Audience, CommandRenderer, Plan, PlanResult, Step, needs_policy_file},
    simulation::Simulation,
};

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
    #[serde(rename = "proof")]
    pub simulation_result: Option<String>,
    /// Whether `commands` are part of the report's `next_commands`.
    #[serde(skip)]
    pub is_planned: bool,
}

impl Cause {
    fn escape_and_sort(mut self) -> Self {
        let texts = [&mut self.title, &mut self.evidence, &mut self.fix].into_iter();
        for value in texts
            .chain(&mut self.commands)
            .chain(&mut self.hosts)
            .chain(&mut self.simulation_result)
        {
            *value = text::escape_text(value);
        }
        Self {
            hosts: sort_names(self.hosts),
            ..self
        }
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
    /// Confirms and saves the planned fixes. `None` for a dump, or if no fix needs that.
    pub apply_command: Option<String>,
    /// Apply the fixes that need no typed confirmation, without saving them, and approve.
    pub next_commands: Vec<String>,
    /// What `next_commands` achieved on a copy of the store.
    pub next_result: Option<PlanResult>,
}

impl DiagnosisReport {
    pub fn new(store: &Store, inputs: &DiagnosisInputs) -> Self {
        let base = Simulation::new(store);
        let held_count = base
            .list_csrs(|outcome| outcome.verdict == Verdict::Hold)
            .count();
        let plan = Plan::from_simulation(&base, inputs.now, &HashSet::new(), Audience::Operator);
        let verified_plan = plan
            .has_unverified_step()
            .then(|| plan_verified_fixes(&base, inputs.now));
        let printed_plan = verified_plan.as_ref().unwrap_or(&plan);
        let renderer = CommandRenderer::new(store, &printed_plan.steps);
        let has_script = !printed_plan.steps.is_empty();
        let next_commands = if has_script {
            renderer.list_script(&printed_plan.steps)
        } else {
            Vec::new()
        };
        let approval = next_commands.last().map_or("", String::as_str);
        let mut causes = plan_causes::list_fixed_causes(printed_plan, &renderer, approval);
        causes.extend(plan_causes::list_confirmable_causes(&plan, printed_plan));
        causes.extend(plan_causes::list_remaining_causes(&plan));
        causes.extend(plan_causes::describe_unapproved_csrs(&base));
        let (approver_causes, notes) =
            other_approvers::describe_approvers(store, &inputs.other_approvers);
        let cluster_causes = cluster_causes::list_causes(store, &plan.simulation.store, inputs);
        let causes = causes
            .into_iter()
            .chain(cluster_causes)
            .chain(approver_causes);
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
            apply_command: format_apply_command(store, &plan),
            next_result: has_script.then(|| printed_plan.get_result()),
            next_commands: next_commands
                .iter()
                .map(|command| text::escape_text(command))
                .collect(),
        }
    }

    pub fn has_holds(&self) -> bool {
        self.held_count > 0
    }
}

fn list_own_hosts(store: &Store) -> impl Iterator<Item = &Host> {
    store
        .get_inventory()
        .list_hosts()
        .filter(|host| !matches!(host.status, HostStatus::Foreign(_)))
}

/// The fixes that may be printed as commands, when others must be confirmed by typing.
fn plan_verified_fixes<'a>(base: &Simulation<'a>, now: Timestamp) -> Plan<'a> {
    let mut plan = Plan::from_simulation(base, now, &HashSet::new(), Audience::Shell);
    // Its script would enable a draft policy, which has the unverified additions too.
    if plan
        .steps
        .iter()
        .flat_map(Step::get_fixes)
        .any(needs_policy_file)
    {
        plan.steps.clear();
    }
    plan
}

fn format_apply_command(store: &Store, plan: &Plan) -> Option<String> {
    let flags = &store.settings.flags;
    let is_applicable = flags.source.is_empty() && plan.steps.iter().any(Step::adds_evidence);
    is_applicable.then(|| format!("metal-csr-approver diagnose --apply{}", flags.own))
}

/// The settings that are not empty or at their default.
fn list_settings(store: &Store) -> Vec<String> {
    let (settings, policy) = (&store.settings, &store.settings.policy);
    let limits = &policy.limits;
    let has_limits = limits.name_pattern.is_some()
        || !limits.networks.is_empty()
        || limits.max_lifetime.is_some();
    let values = [
        ("inventory", text::format_list(&settings.namespaces)),
        ("cluster name", text::format_list(&settings.cluster_names)),
        (
            "trusted domains",
            text::format_list(store.get_trusted_domains()),
        ),
        ("joinWindow", text::format_duration(policy.join_window.0)),
        (
            "addressRanges",
            text::format_list(policy.address_ranges.iter().map(|range| range.0)),
        ),
        (
            "reservedAddresses",
            text::format_list(policy.reserved_addresses.iter().map(|range| range.0)),
        ),
        (
            "dnsServers",
            text::format_list(policy.dns_servers.iter().map(|server| server.0)),
        ),
        (
            "recoverUntil",
            text::format_list(policy.recover_until.iter().map(|time| time.0)),
        ),
        (
            "listed hosts",
            text::format_list(Some(policy.hosts.len()).filter(|count| *count > 0)),
        ),
        (
            "trustRegisteredNodes",
            text::format_list(policy.trust_registered_nodes.then_some(true)),
        ),
        (
            "renewal",
            text::format_list(policy.renewal.as_ref().map(|_| "on")),
        ),
        ("limits", text::format_list(has_limits.then_some("set"))),
        (
            "requireHostCredential",
            text::format_list(policy.require_host_credential.then_some(true)),
        ),
        (
            "approveClient",
            text::format_list((!policy.approve_client).then_some(false)),
        ),
        (
            "approveServing",
            text::format_list((!policy.approve_serving).then_some(false)),
        ),
    ];
    let present = values.into_iter().filter(|(_, value)| value != "none");
    present
        .map(|(name, value)| text::escape_text(&format!("{name} {value}")))
        .collect()
}
