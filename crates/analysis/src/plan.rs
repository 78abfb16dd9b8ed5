//! The planner: it selects the fixes that every command suggests.
//!
//! Fixes are simulated in stages, each on top of the earlier ones, because one hold can hide the
//! next: a name must match before its addresses are checked. A fix stays in the plan only if the
//! whole plan approves one of its CSRs, or if it prevents a predicted hold.

pub(crate) mod addresses;
mod commands;
mod csr_fixes;
mod declarations;
mod domains;
mod recovery;
mod step;
mod unlisted;

use std::{
    collections::{HashMap, HashSet},
    fmt,
    sync::Arc,
};

use jiff::Timestamp;
use rules::{
    decision::{Code, Verdict},
    store::{Fix, Store},
    text,
};
use serde::Serialize;

pub(crate) use self::commands::needs_policy_file;
use self::step::PlanState;
pub use self::{
    commands::CommandRenderer,
    csr_fixes::{CsrFix, plan_csr_fixes, plan_declaration},
    step::{Step, format_subject},
};
use crate::{
    name_order::group_by_key,
    simulation::{Rejection, Simulation},
};

/// Each attempt omits the fixes that approved nothing in the one before. That can only change later
/// stages, so this is more than the number of stages.
const MAX_ATTEMPTS: usize = 10;

/// Proposes fixes for the holds that remain after the earlier stages.
type Stage<'s> = &'s dyn Fn(&PlanState) -> Vec<Step>;

/// What becomes of the pending CSRs under a plan.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PlanResult {
    pub approved_count: usize,
    pub held_count: usize,
}

/// A clause that starts with a verb.
impl fmt::Display for PlanResult {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "approves {} and leaves {} held",
            text::format_count(self.approved_count, "CSR"),
            self.held_count
        )
    }
}

/// Whether a plan may have steps with an `unverified_value`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Audience {
    /// A person confirms each step.
    Operator,
    /// Its commands are printed, and may be run unread.
    Shell,
}

pub struct Plan<'a> {
    /// The state with every step applied.
    pub(crate) simulation: Simulation<'a>,
    pub steps: Vec<Step>,
    /// Why the fix for a CSR is not in the plan, by the CSR's name.
    pub(crate) rejections: HashMap<Arc<str>, Rejection>,
}

impl<'a> Plan<'a> {
    /// The fixes for the whole cluster, other than the `declined` ones.
    pub fn new(store: &'a Store, now: Timestamp, declined: &HashSet<Fix>) -> Self {
        Self::from_simulation(&Simulation::new(store), now, declined, Audience::Operator)
    }

    pub(crate) fn from_simulation(
        base: &Simulation<'a>,
        now: Timestamp,
        declined: &HashSet<Fix>,
        audience: Audience,
    ) -> Self {
        let stages: [Stage; 9] = [
            &domains::propose_domains,
            &declarations::propose_identifications,
            &|state| declarations::propose_declarations(state, &[Code::UntrustedDomain]),
            &unlisted::propose_registered_nodes,
            &|state| unlisted::propose_listed_hosts(state, now),
            &addresses::propose_ranges,
            &|state| declarations::propose_declarations(state, &declarations::SAN_CODES),
            &recovery::propose_node_deletions,
            &recovery::propose_host_recoveries,
        ];
        let mut plan = Self::from_stages(base, &stages, None, declined.clone(), audience);
        plan.merge_recoveries();
        plan
    }

    /// With `csr_names`, the stages see only those CSRs. A fix must still cause no regression in
    /// another.
    fn from_stages(
        base: &Simulation<'a>,
        stages: &[Stage],
        csr_names: Option<&HashSet<Arc<str>>>,
        mut excluded: HashSet<Fix>,
        audience: Audience,
    ) -> Self {
        let mut rejections = HashMap::new();
        for _ in 0..MAX_ATTEMPTS {
            let mut plan = Self {
                simulation: base.clone(),
                steps: Vec::new(),
                rejections,
            };
            for stage in stages {
                let mut steps = stage(&PlanState {
                    simulation: &plan.simulation,
                    csr_names,
                });
                steps.retain(|step| !step.proposal.fixes.iter().any(|fix| excluded.contains(fix)));
                steps.retain(|step| {
                    audience == Audience::Operator || step.unverified_value.is_none()
                });
                plan.add_steps(steps);
            }
            let ineffective_fixes = plan.reject_ineffective_steps();
            if ineffective_fixes.is_empty() {
                return plan;
            }
            excluded.extend(ineffective_fixes);
            rejections = plan.rejections;
        }
        Self {
            simulation: base.clone(),
            steps: Vec::new(),
            rejections,
        }
    }

    fn add_steps(&mut self, steps: Vec<Step>) {
        let proposals: Vec<_> = steps.iter().map(|step| &step.proposal).collect();
        let (trial, rejections) = self.simulation.simulate_proposals(&proposals);
        for (step, rejection) in steps.into_iter().zip(rejections) {
            match rejection {
                Some(rejection) => {
                    self.rejections.extend(
                        step.list_csr_names()
                            .map(|name| (name.clone(), rejection.clone())),
                    );
                }
                None => self.steps.push(step),
            }
        }
        if let Some(trial) = trial {
            self.simulation = trial;
        }
    }

    /// Returns the fixes of the steps that achieve nothing, or that approve a contested CSR.
    fn reject_ineffective_steps(&mut self) -> Vec<Fix> {
        let mut fixes = Vec::new();
        for step in &self.steps {
            if step
                .contested_csrs
                .iter()
                .any(|name| self.approves_csr(name))
            {
                fixes.extend_from_slice(&step.proposal.fixes);
                continue;
            }
            if step.is_prediction || step.list_csr_names().any(|name| self.approves_csr(name)) {
                continue;
            }
            fixes.extend_from_slice(&step.proposal.fixes);
            for name in step.list_csr_names() {
                let codes = self
                    .simulation
                    .get_outcome(name)
                    .map_or_default(super::simulation::Outcome::list_codes);
                self.rejections
                    .insert(name.clone(), Rejection::Ineffective(codes));
            }
        }
        fixes
    }

    pub fn get_result(&self) -> PlanResult {
        let count_verdict = |verdict| {
            self.simulation
                .list_csrs(move |outcome| outcome.verdict == verdict)
                .count()
        };
        PlanResult {
            approved_count: count_verdict(Verdict::Approve),
            held_count: count_verdict(Verdict::Hold),
        }
    }

    pub(crate) fn has_unverified_step(&self) -> bool {
        self.steps
            .iter()
            .any(|step| step.unverified_value.is_some())
    }

    /// The steps of each cause.
    pub(crate) fn group_steps(&self) -> Vec<Vec<&Step>> {
        group_by_key(self.steps.iter(), |step| step.title.clone())
    }

    /// Each cause, with what to verify.
    pub fn list_checks(&self) -> Vec<String> {
        let describe =
            |steps: &Vec<&Step>| format!("{}. {}", steps[0].title, Step::format_group_check(steps));
        self.group_steps().iter().map(describe).collect()
    }

    pub(crate) fn approves_csr(&self, csr_name: &str) -> bool {
        self.simulation
            .get_outcome(csr_name)
            .is_some_and(|outcome| outcome.verdict == Verdict::Approve)
    }

    /// If every host needs a recovery authorization, the command need not name them.
    fn merge_recoveries(&mut self) {
        if !recovery::covers_every_host(&self.simulation.store, &self.steps) {
            return;
        }
        self.simulation = self.simulation.apply_fixes(&[&Fix::RecoverAll]);
        for fix in self
            .steps
            .iter_mut()
            .flat_map(|step| &mut step.proposal.fixes)
        {
            if matches!(fix, Fix::RecoverHost(_)) {
                *fix = Fix::RecoverAll;
            }
        }
    }
}
