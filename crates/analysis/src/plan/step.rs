//! What a stage of the planner reads, and what it proposes.

use std::{cmp::Reverse, collections::HashSet, sync::Arc};

use rules::{
    decision::{Code, Decision, Reason, decide_csr},
    store::{Fix, Store},
};

use crate::{
    root_cause::find_root_cause,
    simulation::{Proposal, Simulation},
};

/// A requested domain or network is generalized only if this many hosts agree on it.
pub(super) const MIN_AGREEING_HOSTS: usize = 2;
/// Requestors choose the domains and networks, so only those with the most hosts are proposed.
pub(super) const MAX_GENERALIZATIONS: usize = 4;

/// Fixes that an operator confirms together. Its text is not escaped yet.
#[derive(Clone)]
pub struct Step {
    pub(crate) proposal: Proposal,
    pub(crate) code: Code,
    /// Steps with the same title are reported as one cause.
    pub title: String,
    /// Host IDs, or the requested name where it matches no host.
    pub hosts: Vec<String>,
    pub evidence: String,
    /// What to verify first, as a sentence.
    pub check: String,
    /// Replaces `check` for a cause with several steps.
    pub(super) group_check: &'static str,
    /// A value that nothing but its requestor supports. The operator confirms it by typing it, and
    /// no printed command includes the step.
    pub unverified_value: Option<String>,
    /// It is rejected if it approves one of these, whose host another name competes for.
    pub(super) contested_csrs: Vec<Arc<str>>,
    /// Whether it prevents the hold of a CSR that does not exist yet.
    pub(crate) is_prediction: bool,
}

impl Step {
    pub(super) fn new(code: Code, title: impl Into<String>, proposal: Proposal) -> Self {
        Self {
            proposal,
            code,
            title: title.into(),
            hosts: Vec::new(),
            evidence: String::new(),
            check: String::new(),
            group_check: "",
            unverified_value: None,
            contested_csrs: Vec::new(),
            is_prediction: false,
        }
    }

    pub fn get_fixes(&self) -> &[Fix] {
        &self.proposal.fixes
    }

    /// Whether it adds evidence, as opposed to deleting a Node or authorizing a recovery.
    pub fn adds_evidence(&self) -> bool {
        let is_action = |fix: &Fix| {
            matches!(
                fix,
                Fix::DeleteNode(_) | Fix::RecoverHost(_) | Fix::RecoverCsr(_) | Fix::RecoverAll
            )
        };
        !self.get_fixes().iter().any(is_action)
    }

    /// What to verify for `steps`, which are those of one cause.
    pub(crate) fn format_group_check(steps: &[&Self]) -> String {
        match steps {
            [only] => only.check.clone(),
            _ => steps.first().map_or_default(|step| step.group_check.into()),
        }
    }

    /// The held CSRs that it is for. A name can occur more than once.
    pub(crate) fn list_csr_names(&self) -> impl Iterator<Item = &Arc<str>> {
        self.proposal.targets.iter().map(|(name, _)| name)
    }
}

/// The cluster with the fixes of the earlier stages.
pub(super) struct PlanState<'s, 'a> {
    pub simulation: &'s Simulation<'a>,
    /// The CSRs to propose fixes for. `None` for all.
    pub csr_names: Option<&'s HashSet<Arc<str>>>,
}

impl<'s> PlanState<'s, '_> {
    pub(super) fn get_store(&self) -> &'s Store {
        &self.simulation.store
    }

    /// The holds that have one of `codes` and may support a fix, newest CSR first.
    pub(super) fn list_holds(&self, codes: &[Code]) -> impl Iterator<Item = Decision<'s>> {
        let held = self
            .simulation
            .list_csrs(|outcome| codes.iter().any(|code| outcome.has_code(*code)));
        let mut csrs: Vec<_> = held
            .filter(|csr| self.csr_names.is_none_or(|names| names.contains(&csr.name)))
            .collect();
        csrs.sort_by_key(|csr| Reverse(csr.spec.created_at));
        let store = self.get_store();
        let decisions = csrs.into_iter().map(move |csr| decide_csr(store, csr));
        decisions
            .filter(|decision| is_from_kubelet(decision) && find_root_cause(decision).is_none())
    }
}

/// Whether a kubelet could have sent the CSR.
fn is_from_kubelet(decision: &Decision) -> bool {
    !decision
        .list_reasons()
        .any(|reason| matches!(reason, Reason::InvalidCsr(_) | Reason::UnknownRequestor))
}

/// The host's ID, or else the requested name.
pub fn format_subject(decision: &Decision) -> String {
    match (
        decision.host,
        &decision.candidate_hosts[..],
        &decision.csr.node,
    ) {
        (Some(host), ..) | (None, &[host], _) => host.to_string(),
        (None, _, Some(name)) => name.to_string(),
        (None, _, None) => "(no valid name)".into(),
    }
}
