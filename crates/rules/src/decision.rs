//! The decision: a pure function of the store. It reads no clock, does no I/O and builds no
//! message.
//!
//! Each rule returns a value of a type that only its own module can construct. [`run_rules`]
//! collects them into an [`Evidence`], and without one no verdict is `approve`. A rule that returns
//! early therefore holds the CSR.

mod abandoned;
mod approved;
mod authorization;
mod builder;
mod check;
mod client;
mod code;
mod forbidden_name;
mod host_match;
mod host_nodes;
mod limits;
mod lookup_evidence;
mod reason;
mod record_update;
mod recovered_node;
mod registered_node;
mod revocation;
mod serving;
mod validation;

use std::collections::{BTreeSet, HashSet};

use self::builder::{DecisionBuilder, RuleResult};
pub use self::{
    approved::{ApprovalResult, Approved, RequiredEvidence},
    authorization::{RECOVER_FLAG, RecoveryAuthorization},
    builder::UndeclaredSans,
    check::{Check, EvidenceSource, IgnoreReason, PassedCheck},
    code::Code,
    host_nodes::find_host_nodes,
    reason::{ClaimSource, Claimant, NodeLink, PtrMatch, Reason, Unhashed},
    record_update::{Attempt, RecordUpdate},
    recovered_node::{
        find_own_host as find_host_of_unmatched_node, is_recoverable as is_recoverable_node,
    },
    registered_node::is_covered as is_trusted_registered_node,
    revocation::find_revocation,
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
    store::Store,
};

/// We never deny: that cannot be undone, and a denied kubelet retries every 32 seconds.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, strum::Display, strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Approve,
    Hold,
    Ignore,
}

/// The result of every rule that applies to one CSR.
#[expect(dead_code, reason = "the fields exist to be required")]
struct Evidence<'a> {
    valid_request: validation::ValidRequest,
    within_limits: limits::WithinLimits,
    matched_host: host_match::MatchedHost<'a>,
    not_revoked: revocation::NotRevoked,
    certificate: CertificateEvidence,
}

#[expect(dead_code, reason = "the fields exist to be required")]
enum CertificateEvidence {
    Client(client::ClientEvidence),
    Serving(serving::ServingEvidence),
}

/// A verdict and its explanation, for reports. The approval writer accepts only an [`Approved`].
pub struct Decision<'a> {
    /// For rendering. The rules have only a `TrackingReader`.
    pub store: &'a Store,
    pub csr: &'a Csr,
    /// It may be a Node that stands for itself: see [`Host::is_node`].
    pub host: Option<&'a Host>,
    /// The Node that `--recover` covers although its name matches no host.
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
    /// For a client approval, the objects that it rests on.
    pub evidence_keys: BTreeSet<Key>,
    /// The source of the recovery authorization that this decision relies on.
    pub recovery_source: Option<&'static str>,
    pub undeclared_sans: UndeclaredSans,
    evidence: Option<Evidence<'a>>,
}

impl<'a> Decision<'a> {
    pub fn get_verdict(&self) -> Verdict {
        match (&self.evidence, self.ignore_reason) {
            (Some(_), None) => Verdict::Approve,
            (None, None) => Verdict::Hold,
            (_, Some(_)) => Verdict::Ignore,
        }
    }

    /// The host, if the inventory or the policy describes it.
    pub fn get_inventory_host(&self) -> Option<&'a Host> {
        self.host.filter(|host| !host.is_node())
    }

    /// Why the CSR is held.
    pub fn list_reasons(&self) -> impl Iterator<Item = &Reason<'a>> {
        let checks = if self.ignore_reason.is_some() {
            &[]
        } else {
            &self.checks[..]
        };
        checks.iter().filter_map(|check| match check {
            Check::Failed(reason) => Some(reason),
            Check::Passed(_) => None,
        })
    }

    /// The distinct codes of the reasons, in order.
    pub fn list_codes(&self) -> Vec<Code> {
        let mut seen = HashSet::new();
        self.list_reasons()
            .map(Reason::get_code)
            .filter(|code| seen.insert(*code))
            .collect()
    }

    /// Differs between two decisions on one CSR when the second is worth reporting. It omits
    /// [`Unhashed`] evidence.
    pub fn hash_reasons(&self) -> u64 {
        hash_value(&(
            self.list_reasons().collect::<Vec<_>>(),
            self.ignore_reason.map(<&str>::from),
        ))
    }
}

/// Decides a CSR. One that is already approved, denied or failed is ignored.
pub fn decide_csr<'a>(store: &'a Store, csr: &'a Csr) -> Decision<'a> {
    let Some(condition_type) = csr.get_terminal_type() else {
        return evaluate_csr(store, csr);
    };
    let mut builder = DecisionBuilder::new(store, csr);
    let result = builder.ignore(IgnoreReason::Settled(condition_type));
    builder.build_decision(store, result)
}

/// Runs the rules as if the CSR were still pending.
pub fn evaluate_csr<'a>(store: &'a Store, csr: &'a Csr) -> Decision<'a> {
    let mut builder = DecisionBuilder::new(store, csr);
    let result = run_rules(&mut builder);
    builder.build_decision(store, result)
}

/// Every rule runs before the first `?` on its result, so that a hold has all of its reasons.
fn run_rules<'a>(builder: &mut DecisionBuilder<'a>) -> RuleResult<Evidence<'a>> {
    check_in_scope(builder)?;
    let valid_request = validation::check_csr(builder);
    let within_limits = limits::check_limits(builder);
    let name = validation::get_requested_name(builder)?;
    let matched_host = host_match::match_host(builder, name);
    let matched = matched_host.as_ref().ok();
    let not_revoked = revocation::check_not_revoked(builder, matched.map(|matched| matched.host));
    let certificate = if builder.csr.csr_type == CsrType::Serving {
        serving::check_serving_csr(builder, name, matched).map(CertificateEvidence::Serving)
    } else {
        client::check_client_csr(builder, name, matched).map(CertificateEvidence::Client)
    };
    Ok(Evidence {
        valid_request: valid_request?,
        within_limits: within_limits?,
        matched_host: matched_host?,
        not_revoked: not_revoked?,
        certificate: certificate?,
    })
}

/// Ignores a CSR that is left to others.
fn check_in_scope(builder: &mut DecisionBuilder) -> RuleResult<()> {
    let policy = builder.reader.get_policy();
    let is_enabled = match builder.csr.csr_type {
        CsrType::Other => return builder.ignore(IgnoreReason::NotOurs),
        CsrType::Renewal => return builder.ignore(IgnoreReason::ClientRenewal),
        CsrType::Serving => policy.approve_serving,
        CsrType::Client | CsrType::UnknownClient => policy.approve_client,
    };
    if is_enabled {
        Ok(())
    } else {
        builder.ignore(IgnoreReason::SwitchedOff)
    }
}
