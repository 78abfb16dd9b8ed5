//! Proves fixes in stages, each on top of the earlier ones, because one hold can hide the next: a name must match
//! before its addresses are checked.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use crate::remedy;
use rules::{
    decision::{Code, Decision, Reason, Verdict, decide_csr},
    inventory::Host,
    model::{csr::Csr, name::Name},
    store::{Fix, Store, TrackingReader},
    text,
};

use super::Cause;
use crate::{
    name_order::sort_names,
    proof::{Outcome, Proposal, Simulation, convert_remedy},
    reason_text::format_message,
    remedy::Remedy,
    remedy_proofs::format_rejection,
    remedy_text::format_remedy,
};

/// A requested domain or network is generalized only if this many hosts of the inventory agree on it.
pub const MIN_AGREEING_HOSTS: usize = 2;
/// Requesters choose the domains and networks, so only those with the most hosts are proposed.
pub const MAX_GENERALIZATIONS: usize = 4;
/// A recovery of more hosts than this is not narrowed with `--host`.
const MAX_HOST_FLAGS: usize = 4;
const RECOVERY_CODES: [Code; 3] = [Code::NodeSilent, Code::JoinWindowClosed, Code::HostAlreadyJoined];

/// A line of the draft policy.
pub struct Addition {
    pub fix: Fix,
    /// What to verify.
    pub comment: String,
    /// Otherwise the draft has it commented out.
    pub is_enabled: bool,
}

pub struct Step {
    pub proposal: Proposal,
    /// Steps whose causes have the same title are merged.
    pub cause: Cause,
    pub addition: Option<Addition>,
}

pub struct Plan<'a> {
    pub simulation: Simulation<'a>,
    pub additions: Vec<Addition>,
    causes: Vec<Cause>,
    /// Why the fix for a CSR was rejected.
    rejections: HashMap<Arc<str>, String>,
}

/// The host's ID, or else the requested name.
pub fn format_subject(decision: &Decision) -> String {
    let only_candidate = decision.candidate_hosts.first().filter(|_| decision.candidate_hosts.len() == 1);
    match (decision.host.or(only_candidate.copied()), &decision.csr.node) {
        (Some(host), _) => host.to_string(),
        (None, Some(name)) => name.to_string(),
        (None, None) => "(no valid name)".into(),
    }
}

impl<'a> Plan<'a> {
    pub fn new(store: &'a Store) -> Self {
        let (additions, causes, rejections) = Default::default();
        Self { simulation: Simulation::new(store), additions, causes, rejections }
    }

    pub fn add_policy_fixes(&mut self) {
        self.add_steps(self.propose_domains());
        self.add_steps(self.propose_identifications());
        self.add_steps(self.propose_declarations(&[Code::UntrustedDomain]));
        self.add_steps(self.propose_ranges());
        self.add_steps(self.propose_declarations(&super::declarations::SAN_CODES));
    }

    /// The decisions that have one of `codes` after the fixes so far, newest CSR first.
    pub fn list_holds(&self, codes: &[Code]) -> impl Iterator<Item = Decision<'_>> {
        let csrs = self.simulation.list_csrs(|outcome| codes.iter().any(|code| outcome.has_code(*code)));
        self.decide_newest_first(csrs.collect())
    }

    fn decide_newest_first(&self, mut csrs: Vec<&'a Csr>) -> impl Iterator<Item = Decision<'_>> {
        csrs.sort_by_key(|csr| Reverse(csr.spec.created_at));
        csrs.into_iter().map(|csr| decide_csr(&self.simulation.store, csr))
    }

    pub fn format_approve_command(&self, arguments: &str) -> String {
        let flags = &self.simulation.store.settings.flags;
        format!("metal-csr-approver approve{arguments}{}{}", flags.source, flags.own)
    }

    fn add_steps(&mut self, steps: Vec<Step>) {
        let (trial, rejections) =
            self.simulation.prove_proposals(&steps.iter().map(|step| &step.proposal).collect::<Vec<_>>());
        for (Step { proposal, mut cause, addition }, rejection) in steps.into_iter().zip(rejections) {
            let csr_names = proposal.targets.into_iter().map(|(name, _)| name);
            if let Some(rejection) = rejection {
                self.rejections.extend(csr_names.map(|name| (name, rejection.clone())));
                continue;
            }
            cause.csr_names.extend(csr_names);
            self.additions.extend(addition);
            match self.causes.iter_mut().find(|other| other.title == cause.title) {
                Some(other) => {
                    other.hosts.extend(cause.hosts);
                    other.commands.extend(cause.commands);
                    other.csr_names.extend(cause.csr_names);
                }
                None => self.causes.push(cause),
            }
        }
        if let Some(trial) = trial {
            self.simulation = trial;
        }
    }

    fn propose_domains(&self) -> Vec<Step> {
        let reader = TrackingReader::new(&self.simulation.store);
        let has_own_label = |name: &Name, host: &Host| {
            let label = name.get_first_label().and_then(Name::parse_node_name);
            label.is_some_and(|label| reader.find_hosts_by_name(&label).is_only(host))
        };
        let mut by_domain: BTreeMap<Name, (BTreeSet<String>, Proposal, String)> = BTreeMap::new();
        for decision in self.list_holds(&[Code::UntrustedDomain, Code::NameNotInInventory]).filter(is_well_formed) {
            for reason in decision.list_reasons() {
                let (name, host) = match reason {
                    Reason::UntrustedDomain { name, host, .. } => (*name, *host),
                    Reason::NameNotInInventory { name, host, .. } if has_own_label(name, host) => (name, *host),
                    _ => continue,
                };
                let Some(domain) = name.get_domain().and_then(Name::parse_node_name) else { continue };
                let (hosts, proposal, evidence) = by_domain.entry(domain).or_default();
                hosts.insert(host.to_string());
                proposal.targets.push((decision.csr.name.clone(), reason.get_code()));
                if evidence.is_empty() {
                    *evidence = format!("{name} is requested; its first label alone matches host {host}.");
                }
            }
        }
        let mut agreed: Vec<_> =
            by_domain.into_iter().filter(|(_, group)| group.0.len() >= MIN_AGREEING_HOSTS).collect();
        agreed.sort_by_key(|(_, (hosts, ..))| Reverse(hosts.len()));
        let build_step = |(domain, (hosts, proposal, evidence)): (Name, (BTreeSet<String>, Proposal, String))| {
            let (fix, check) =
                (Fix::TrustDomain(domain.clone()), format!("Check that your DHCP or DNS assigns {domain}"));
            let comment = format!("{check}: {} hosts request a name under it.", hosts.len());
            Step {
                proposal: Proposal { fixes: vec![fix.clone()], ..proposal },
                cause: Cause {
                    code: Code::UntrustedDomain.to_string(),
                    title: format!("The domain {domain} is not trusted"),
                    hosts: hosts.into_iter().collect(),
                    evidence,
                    fix: format!("{check}. If it does, add it to the policy's domains, or:"),
                    commands: vec![self.format_approve_command(&format!(" --domain {domain}"))],
                    ..Cause::default()
                },
                addition: Some(Addition { fix, comment, is_enabled: true }),
            }
        };
        agreed.into_iter().take(MAX_GENERALIZATIONS).map(build_step).collect()
    }

    /// Deletes the Nodes that earlier installations left behind.
    fn propose_node_deletions(&self) -> Vec<Step> {
        let mut steps: BTreeMap<&Name, Step> = BTreeMap::new();
        for decision in self.list_holds(&[Code::NodeExists, Code::NodeSilent, Code::HostAlreadyJoined]) {
            for reason in decision.list_reasons() {
                let Remedy::DeleteNode { host, node, .. } = remedy::get_remedy(&decision, reason) else { continue };
                let step = steps.entry(node).or_insert_with(|| {
                    let remedy = format_remedy(&decision, reason);
                    let cause = Cause {
                        code: reason.get_code().to_string(),
                        title: "Nodes of an earlier installation still exist".into(),
                        hosts: vec![host.to_string()],
                        evidence: format_message(&decision, reason),
                        fix: remedy.advice,
                        commands: Vec::from_iter(remedy.command),
                        ..Cause::default()
                    };
                    let proposal = Proposal { fixes: convert_remedy(&decision, reason), targets: Vec::new() };
                    Step { proposal, cause, addition: None }
                });
                step.proposal.targets.push((decision.csr.name.clone(), reason.get_code()));
            }
        }
        steps.into_values().collect()
    }

    /// The deletion of old Nodes, then one recovery authorization for the CSRs that it would approve.
    pub fn add_recovery(&mut self) {
        self.add_steps(self.propose_node_deletions());
        let is_candidate = |decision: &Decision| {
            let has_code = |code| decision.list_reasons().any(|reason| reason.get_code() == code);
            RECOVERY_CODES.into_iter().any(has_code)
                || decision.csr.node.as_ref().is_some_and(|name| {
                    decision.store.get_nodes().get(name).is_some_and(|node| node.get_unreachable_since().is_some())
                })
        };
        let codes = [&RECOVERY_CODES[..], &[Code::NoMatchingHost]].concat();
        let candidates: Vec<Arc<str>> =
            self.list_holds(&codes).filter(is_candidate).map(|decision| decision.csr.name.clone()).collect();
        let proposal = Proposal { fixes: vec![Fix::RecoverAll], targets: Vec::new() };
        if candidates.is_empty() {
            return;
        }
        let (Some(trial), _) = self.simulation.prove_proposals(&[&proposal]) else { return };
        let mut cause = Cause::default();
        let (mut unreachable_hosts, store) = (BTreeSet::new(), &*self.simulation.store);
        let is_approved = |name: &&Arc<str>| trial.get_outcome(name).is_some_and(|it| it.verdict == Verdict::Approve);
        for csr in candidates.iter().filter(is_approved).filter_map(|name| store.get_csrs().get(name)) {
            let decision = decide_csr(store, csr);
            if let Some(reason) = decision.list_reasons().next().filter(|_| cause.hosts.is_empty()) {
                (cause.code, cause.evidence) = (reason.get_code().to_string(), format_message(&decision, reason));
            }
            unreachable_hosts.extend(csr.node.as_ref().filter(|name| store.get_nodes().contains_key(*name)));
            cause.hosts.push(format_subject(&decision));
            cause.csr_names.push(csr.name.clone());
        }
        if cause.hosts.is_empty() {
            return;
        }
        cause.title = match unreachable_hosts.len() {
            0 => "Hosts missed their join window, or their Nodes were deleted",
            count if 2 * count > store.get_nodes().len() => "The cluster was off, and its certificates expired",
            _ => "Hosts request a new certificate, as after a long power-off",
        }
        .into();
        cause.fix = "Check that these hosts are on and sent these CSRs. If so, authorize their recovery:".into();
        let wait_flag = if store.settings.flags.source.is_empty() { " --wait" } else { "" };
        cause.hosts = sort_names(cause.hosts);
        let selected = cause.hosts.iter().filter(|_| cause.hosts.len() <= MAX_HOST_FLAGS);
        let host_flags: String =
            selected.flat_map(|host| [" --host ".into(), text::quote_shell_argument(host)]).collect();
        cause.commands = vec![self.format_approve_command(&format!(" --recover{wait_flag}{host_flags}"))];
        self.causes.push(cause);
        self.simulation = trial;
    }

    /// The CSRs that pass and are still pending.
    pub fn describe_unapproved_csrs(&self) -> Option<Cause> {
        let is_approved = |outcome: Outcome| outcome.verdict == Verdict::Approve;
        let csrs: Vec<_> = self.simulation.list_csrs(is_approved).collect();
        Some(Cause {
            code: "NotApproved".into(),
            title: "CSRs pass every check, and nobody has approved them".into(),
            evidence: format!("{} is pending and passes.", csrs.first()?.name),
            proof: Some(format!("Approves {}.", text::format_count(csrs.len(), "CSR"))),
            hosts: self.simulation.list_matched_hosts(is_approved).map(Host::to_string).collect(),
            fix: "Approve them. If the controller is installed, its /readyz says why it has not.".into(),
            commands: vec![self.format_approve_command("")],
            ..Cause::default()
        })
    }

    /// The proven causes, then the holds that remain, by their first reason code.
    pub fn into_causes(mut self) -> Vec<Cause> {
        let mut causes = std::mem::take(&mut self.causes);
        let scope = if causes.len() > 1 { "with the other fixes, it" } else { "it" };
        for cause in causes.iter_mut().filter(|cause| !cause.csr_names.is_empty()) {
            let outcomes = self.simulation.describe_outcomes(cause.csr_names.iter().map(|name| &**name));
            cause.proof = Some(format!("Tested on a copy: {scope} {outcomes}."));
        }
        let mut remaining: BTreeMap<(&str, bool), Cause> = BTreeMap::new();
        let held = self.simulation.list_csrs(|outcome| outcome.verdict == Verdict::Hold);
        for decision in self.decide_newest_first(held.collect()) {
            let Some(reason) = decision.list_reasons().next() else { continue };
            let rejection = self.rejections.get(&decision.csr.name);
            let cause = remaining.entry((reason.get_code().into(), rejection.is_some()));
            cause.or_insert_with(|| describe_hold(&decision, reason, rejection)).hosts.push(format_subject(&decision));
        }
        causes.into_iter().chain(remaining.into_values()).collect()
    }
}

/// A CSR that no kubelet could have sent is no evidence for a fix.
pub fn is_well_formed(decision: &Decision) -> bool {
    !decision.list_reasons().any(|reason| matches!(reason, Reason::InvalidCsr(_) | Reason::UnknownRequestor))
}

fn describe_hold<'a>(decision: &Decision<'a>, reason: &Reason<'a>, rejection: Option<&String>) -> Cause {
    let (remedy, flags) = (format_remedy(decision, reason), &decision.store.settings.flags);
    let (fix, commands) = match (convert_remedy(decision, reason).first(), rejection) {
        (Some(_), Some(rejection)) => (format_rejection(rejection), Vec::new()),
        (Some(_), None) => {
            let csr_name = text::quote_shell_argument(&decision.csr.name);
            let command = format!("metal-csr-approver explain{}{} -- {csr_name}", flags.source, flags.own);
            ("Check which machine sent each CSR. For the tested fix of the newest:".into(), vec![command])
        }
        (None, _) => (remedy.advice, Vec::from_iter(remedy.command)),
    };
    Cause {
        code: reason.get_code().to_string(),
        title: format!("CSRs are held for {}", reason.get_code()),
        evidence: format_message(decision, reason),
        fix,
        commands,
        ..Cause::default()
    }
}
