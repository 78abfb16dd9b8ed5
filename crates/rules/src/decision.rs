//! The decision: a pure function of the store. It reads no clock, does no I/O and builds no message.

mod check;
mod client;
mod code;
mod host_match;
mod limits;
mod lookup_evidence;
mod reason;
mod serving;
mod unmatched_node;
mod validation;

use std::collections::{BTreeSet, HashMap, HashSet};

pub use self::{
    check::{Check, EvidenceSource, IgnoreReason, PassedCheck},
    client::{RECOVER_FLAG, RecoveryAuthorization},
    code::Code,
    host_match::find_host_nodes,
    reason::{AddressConflict, ClaimSource, Claimant, PtrMatch, Reason, Unhashed},
    serving::UndeclaredSans,
    unmatched_node::is_recoverable as is_recoverable_node,
};
use crate::{
    inventory::Host,
    model::{
        csr::{Csr, CsrType},
        index::{IndexKeyHash, hash_value},
        lookup::Lookup,
        name::Name,
        resource::Key,
    },
    store::{Store, TrackingReader},
};

/// Further reasons with the same code are only counted.
const MAX_REASONS_PER_CODE: usize = 8;

/// We never deny: that cannot be undone, and a denied kubelet retries every 32 seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, strum::Display, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Approve,
    Hold,
    Ignore,
}

pub struct Decision<'a> {
    /// For rendering. The checks have only a [`TrackingReader`].
    pub store: &'a Store,
    pub csr: &'a Csr,
    pub host: Option<&'a Host>,
    /// With no `host`: the Node that `--recover` covers although it matches none.
    pub recovered_node: Option<&'a Name>,
    /// With no `host`: the first few that the name matches ambiguously, or would match.
    pub candidate_hosts: Vec<&'a Host>,
    pub checks: Vec<Check<'a>>,
    /// The failed checks that are not in `checks`. Each has the code of one that is.
    pub omitted_reason_count: usize,
    pub ignore_reason: Option<IgnoreReason<'a>>,
    /// What this decision read. It is valid until one of these changes.
    pub dependencies: Vec<IndexKeyHash>,
    /// Lookups that could change a hold.
    pub required_lookups: Vec<Lookup>,
    /// For a client approval, the objects that the approval writer must confirm.
    pub evidence_keys: BTreeSet<Key>,
    /// The source of the recovery authorization that this decision relies on.
    pub recovery_source: Option<&'static str>,
    pub undeclared_sans: UndeclaredSans,
}

impl<'a> Decision<'a> {
    pub fn get_verdict(&self) -> Verdict {
        if self.ignore_reason.is_some() {
            Verdict::Ignore
        } else if (self.host.is_some() || self.recovered_node.is_some()) && self.list_reasons().next().is_none() {
            Verdict::Approve
        } else {
            Verdict::Hold
        }
    }

    /// Why the CSR is held.
    pub fn list_reasons(&self) -> impl Iterator<Item = &Reason<'a>> {
        self.checks.iter().filter(|_| self.ignore_reason.is_none()).filter_map(|check| match check {
            Check::Failed(reason) => Some(reason),
            Check::Passed(_) => None,
        })
    }

    /// The distinct codes of the reasons, in order.
    pub fn list_codes(&self) -> Vec<Code> {
        let mut seen = HashSet::new();
        self.list_reasons().map(Reason::get_code).filter(|code| seen.insert(*code)).collect()
    }

    /// Differs between two decisions on one CSR when the second is worth reporting. It omits [`Unhashed`] evidence.
    pub fn hash_reasons(&self) -> u64 {
        hash_value(&(self.list_reasons().collect::<Vec<_>>(), self.ignore_reason.map(<&str>::from)))
    }
}

/// Decides a CSR. One that is already approved, denied or failed is ignored.
pub fn decide_csr<'a>(store: &'a Store, csr: &'a Csr) -> Decision<'a> {
    let Some(condition_type) = csr.get_terminal_type() else { return evaluate_csr(store, csr) };
    let mut builder = DecisionBuilder::new(store, csr);
    builder.ignore_reason = Some(IgnoreReason::Settled(condition_type));
    builder.build_decision(store)
}

/// Runs the checks as if the CSR were still pending.
pub fn evaluate_csr<'a>(store: &'a Store, csr: &'a Csr) -> Decision<'a> {
    let mut builder = DecisionBuilder::new(store, csr);
    let policy = builder.reader.get_policy();
    builder.ignore_reason = match csr.csr_type {
        CsrType::Other => Some(IgnoreReason::NotOurs),
        CsrType::Renewal => Some(IgnoreReason::ClientRenewal),
        CsrType::Serving => (!policy.approve_serving).then_some(IgnoreReason::SwitchedOff),
        CsrType::Client | CsrType::UnknownClient => (!policy.approve_client).then_some(IgnoreReason::SwitchedOff),
    };
    if builder.ignore_reason.is_none() {
        builder.run_checks();
    }
    builder.build_decision(store)
}

/// Checks only add to it, so a hold has the code of every failed check.
struct DecisionBuilder<'a> {
    reader: TrackingReader<'a>,
    csr: &'a Csr,
    host: Option<&'a Host>,
    recovered_node: Option<&'a Name>,
    candidate_hosts: Vec<&'a Host>,
    checks: Vec<Check<'a>>,
    /// The hashes of the distinct reasons of each code, including the omitted ones.
    reason_hashes: HashMap<Code, HashSet<u64>>,
    ignore_reason: Option<IgnoreReason<'a>>,
    recovery_source: Option<&'static str>,
    undeclared_sans: UndeclaredSans,
}

impl<'a> DecisionBuilder<'a> {
    fn new(store: &'a Store, csr: &'a Csr) -> Self {
        Self {
            reader: TrackingReader::new(store),
            csr,
            host: None,
            recovered_node: None,
            candidate_hosts: Vec::new(),
            checks: Vec::new(),
            reason_hashes: HashMap::new(),
            ignore_reason: None,
            recovery_source: None,
            undeclared_sans: UndeclaredSans::default(),
        }
    }

    fn run_checks(&mut self) {
        validation::check_csr(self);
        limits::check_limits(self);
        let Some(node) = &self.csr.node else { return };
        if unmatched_node::is_authorized(&self.reader, self.csr, node) {
            return unmatched_node::check_csr(self, node);
        }
        let matched = host_match::match_host(self, node);
        self.host = matched.as_ref().map(|matched| matched.host);
        if self.csr.csr_type == CsrType::Serving {
            serving::check_sans(self, node);
        } else {
            client::check_client_csr(self, node, matched.as_ref());
        }
    }

    fn add_passed_check(&mut self, check: PassedCheck<'a>) {
        self.checks.push(Check::Passed(check));
    }

    fn add_reason(&mut self, reason: Reason<'a>) {
        let hashes = self.reason_hashes.entry(reason.get_code()).or_default();
        if hashes.insert(hash_value(&reason)) && hashes.len() <= MAX_REASONS_PER_CODE {
            self.checks.push(Check::Failed(reason));
        }
    }

    fn add_reasons(&mut self, reasons: impl IntoIterator<Item = Reason<'a>>) {
        reasons.into_iter().for_each(|reason| self.add_reason(reason));
    }

    fn has_reasons(&self) -> bool {
        !self.reason_hashes.is_empty()
    }

    fn build_decision(self, store: &'a Store) -> Decision<'a> {
        let is_held = self.ignore_reason.is_none() && self.has_reasons();
        let Self {
            reader,
            csr,
            host,
            recovered_node,
            candidate_hosts,
            checks,
            reason_hashes,
            ignore_reason,
            recovery_source,
            undeclared_sans,
        } = self;
        let is_client_approval = !is_held && ignore_reason.is_none() && csr.csr_type != CsrType::Serving;
        let evidence_keys = if is_client_approval { reader.list_evidence_keys(host) } else { BTreeSet::new() };
        let (dependencies, required_lookups) = reader.finish();
        Decision {
            store,
            csr,
            host,
            recovered_node,
            candidate_hosts,
            checks,
            omitted_reason_count: reason_hashes
                .values()
                .map(|hashes| hashes.len().saturating_sub(MAX_REASONS_PER_CODE))
                .sum(),
            ignore_reason,
            dependencies,
            required_lookups: if is_held { required_lookups } else { Vec::new() },
            evidence_keys,
            recovery_source,
            undeclared_sans,
        }
    }
}
