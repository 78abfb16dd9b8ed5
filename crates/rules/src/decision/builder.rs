//! Collects the explanation of one decision while the rules run.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    net::IpAddr,
};

use super::{Check, Code, Decision, Evidence, IgnoreReason, PassedCheck, Reason};
use crate::{
    inventory::Host,
    model::{csr::Csr, index::hash_value, name::Name},
    store::{Store, TrackingReader},
};

/// Further reasons with the same code are only counted.
const MAX_REASONS_PER_CODE: usize = 8;

/// A rule did not pass. The builder has the reason.
#[derive(Clone, Copy)]
pub(super) struct NotPassed;

pub(super) type RuleResult<T> = Result<T, NotPassed>;

/// The SANs that a declaration would make valid. One remedy declares all of a type, because each
/// command replaces the whole annotation.
#[derive(Default)]
pub struct UndeclaredSans {
    pub names: Vec<Name>,
    pub addresses: Vec<IpAddr>,
}

pub(super) struct DecisionBuilder<'a> {
    pub reader: TrackingReader<'a>,
    pub csr: &'a Csr,
    pub host: Option<&'a Host>,
    pub recovered_node: Option<&'a Name>,
    pub candidate_hosts: Vec<&'a Host>,
    pub recovery_source: Option<&'static str>,
    pub undeclared_sans: UndeclaredSans,
    checks: Vec<Check<'a>>,
    /// The hashes of the distinct reasons of each code, including the omitted ones.
    reason_hashes: HashMap<Code, HashSet<u64>>,
    ignore_reason: Option<IgnoreReason<'a>>,
}

impl<'a> DecisionBuilder<'a> {
    pub(super) fn new(store: &'a Store, csr: &'a Csr) -> Self {
        Self {
            reader: TrackingReader::new(store),
            csr,
            host: None,
            recovered_node: None,
            candidate_hosts: Vec::new(),
            recovery_source: None,
            undeclared_sans: UndeclaredSans::default(),
            checks: Vec::new(),
            reason_hashes: HashMap::new(),
            ignore_reason: None,
        }
    }

    pub(super) fn add_passed_check(&mut self, check: PassedCheck<'a>) {
        self.checks.push(Check::Passed(check));
    }

    pub(super) fn hold<T>(&mut self, reason: Reason<'a>) -> RuleResult<T> {
        self.add_reason(reason);
        Err(NotPassed)
    }

    /// Passes only if `reasons` is empty.
    pub(super) fn hold_if_any(
        &mut self,
        reasons: impl IntoIterator<Item = Reason<'a>>,
    ) -> RuleResult<()> {
        let mut result = Ok(());
        for reason in reasons {
            result = self.hold(reason);
        }
        result
    }

    /// Never passes, even if `reasons` is empty.
    pub(super) fn hold_for_all<T>(
        &mut self,
        reasons: impl IntoIterator<Item = Reason<'a>>,
    ) -> RuleResult<T> {
        self.hold_if_any(reasons).and(Err(NotPassed))
    }

    pub(super) fn ignore<T>(&mut self, reason: IgnoreReason<'a>) -> RuleResult<T> {
        self.ignore_reason = Some(reason);
        Err(NotPassed)
    }

    pub(super) fn has_reasons(&self) -> bool {
        !self.reason_hashes.is_empty()
    }

    fn add_reason(&mut self, reason: Reason<'a>) {
        let hashes = self.reason_hashes.entry(reason.get_code()).or_default();
        if hashes.insert(hash_value(&reason)) && hashes.len() <= MAX_REASONS_PER_CODE {
            self.checks.push(Check::Failed(reason));
        }
    }

    pub(super) fn build_decision(
        self,
        store: &'a Store,
        result: RuleResult<Evidence<'a>>,
    ) -> Decision<'a> {
        let is_held = result.is_err() && self.ignore_reason.is_none();
        debug_assert!(self.ignore_reason.is_some() || is_held == self.has_reasons());
        let evidence_keys = match &result {
            Ok(evidence) if self.csr.is_first_client() => {
                self.reader.list_evidence_keys(evidence.matched_host.host)
            }
            _ => BTreeSet::new(),
        };
        let (dependencies, required_lookups) = self.reader.finish();
        let count_omitted =
            |hashes: &HashSet<u64>| hashes.len().saturating_sub(MAX_REASONS_PER_CODE);
        Decision {
            store,
            csr: self.csr,
            host: self.host,
            recovered_node: self.recovered_node,
            candidate_hosts: self.candidate_hosts,
            checks: self.checks,
            omitted_reason_count: self.reason_hashes.values().map(count_omitted).sum(),
            ignore_reason: self.ignore_reason,
            dependencies,
            required_lookups: if is_held {
                required_lookups
            } else {
                Vec::new()
            },
            evidence_keys,
            recovery_source: self.recovery_source,
            undeclared_sans: self.undeclared_sans,
            evidence: result.ok(),
        }
    }
}
