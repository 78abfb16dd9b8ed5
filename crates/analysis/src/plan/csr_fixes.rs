//! The plans behind the remedies that `approve` and `explain` print. They change single hosts only:
//! domains and ranges are left to `diagnose`.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use rules::{
    decision::{Code, Verdict, decide_csr},
    inventory::Host,
    model::csr::Csr,
    text,
};

use super::{
    Audience, Plan, Stage,
    commands::CommandRenderer,
    declarations::{self, Declaration},
    recovery,
    step::{PlanState, Step},
};
use crate::{
    remedy_text::RemedyText, safeguards::format_unverified_advice, simulation::Simulation,
};

const UNPLANNED_ADVICE: &str = "No command is suggested: the CSR has too many undeclared values \
                                or other faults, or its host has a newer CSR that needs another \
                                fix. `explain` considers one CSR alone.";

#[derive(Clone)]
pub enum CsrFix {
    /// `remedy` is all that the CSR needs, and `result` is what its simulation showed.
    Simulated { remedy: RemedyText, result: String },
    /// Advice that replaces the CSR's remedies.
    Withheld(String),
}

/// The fix of each held CSR among `csrs`, by its name.
pub fn plan_csr_fixes<'c>(
    base: &Simulation,
    csrs: impl IntoIterator<Item = &'c Csr>,
) -> HashMap<Arc<str>, CsrFix> {
    let is_held = |name: &Arc<str>| {
        base.get_outcome(name)
            .is_some_and(|outcome| outcome.verdict == Verdict::Hold)
    };
    let csr_names: HashSet<Arc<str>> = csrs
        .into_iter()
        .map(|csr| csr.name.clone())
        .filter(is_held)
        .collect();
    let propose_names = |state: &PlanState| {
        declarations::propose_declarations(state, &[Code::NoMatchingHost, Code::UntrustedDomain])
    };
    let mut fixes = collect_fixes(
        base,
        &plan_host_fixes(base, &csr_names, &propose_names),
        &csr_names,
    );
    // One command cannot name both hosts and CSRs, so these need a plan of their own.
    let named_plan = Plan::from_stages(
        base,
        &[&recovery::propose_csr_recoveries],
        Some(&csr_names),
        HashSet::new(),
        Audience::Shell,
    );
    let named_csrs = named_plan
        .steps
        .iter()
        .flat_map(Step::list_csr_names)
        .cloned()
        .collect();
    fixes.extend(collect_fixes(base, &named_plan, &named_csrs));
    fixes
}

/// The fix that starts with declaring the unmatched name of `csr` on `host`.
pub fn plan_declaration(base: &Simulation, csr: &Csr, host: &Host) -> Option<CsrFix> {
    let decision = decide_csr(&base.store, csr);
    let step =
        Declaration::from_unmatched_name(&decision, host).into_step(&decision, String::new())?;
    if let Some(values) = step.unverified_value {
        return Some(CsrFix::Withheld(text::escape_text(
            &format_unverified_advice(host, &[values]),
        )));
    }
    let csr_names = HashSet::from([csr.name.clone()]);
    let plan = plan_host_fixes(base, &csr_names, &|_| vec![step.clone()]);
    collect_fixes(base, &plan, &csr_names).remove(&csr.name)
}

fn plan_host_fixes<'a>(
    base: &Simulation<'a>,
    csr_names: &HashSet<Arc<str>>,
    propose_names: Stage,
) -> Plan<'a> {
    let stages: [Stage; 4] = [
        propose_names,
        &|state| declarations::propose_declarations(state, &declarations::SAN_CODES),
        &recovery::propose_node_deletions,
        &recovery::propose_host_recoveries,
    ];
    Plan::from_stages(
        base,
        &stages,
        Some(csr_names),
        HashSet::new(),
        Audience::Shell,
    )
}

fn collect_fixes(
    base: &Simulation,
    plan: &Plan,
    csr_names: &HashSet<Arc<str>>,
) -> HashMap<Arc<str>, CsrFix> {
    let mut steps_by_csr: HashMap<&str, Vec<&Step>> = HashMap::new();
    for step in &plan.steps {
        for name in step.list_csr_names().collect::<HashSet<_>>() {
            steps_by_csr.entry(name).or_default().push(step);
        }
    }
    let renderer = CommandRenderer::new(&base.store, &plan.steps);
    let build_fix = |name: &Arc<str>| match (steps_by_csr.get(&**name), plan.rejections.get(name)) {
        (Some(steps), _) if plan.approves_csr(name) => CsrFix::Simulated {
            remedy: format_steps(&renderer, steps),
            result: "Tested on a copy of the objects, this approves 1 CSR.".into(),
        },
        (_, Some(rejection)) => CsrFix::Withheld(rejection.format_advice()),
        (_, None) => CsrFix::Withheld(UNPLANNED_ADVICE.into()),
    };
    csr_names
        .iter()
        .map(|name| (name.clone(), build_fix(name)))
        .collect()
}

fn format_steps(renderer: &CommandRenderer, steps: &[&Step]) -> RemedyText {
    let mut advice: Vec<String> = steps.iter().map(|step| step.check.clone()).collect();
    let mut commands = Vec::new();
    for edit in renderer.list_edits(steps.iter().copied()) {
        match edit.command {
            Some(command) => commands.push(command),
            None => advice.push(format!("If so, {}", edit.advice)),
        }
    }
    let has_manual_edit = advice.len() > steps.len();
    commands.extend(renderer.format_recovery(steps));
    if !commands.is_empty() {
        advice.push(
            if has_manual_edit {
                "Then run:"
            } else {
                "If so:"
            }
            .into(),
        );
    }
    RemedyText {
        advice: text::escape_text(&advice.join(" ")),
        command: (!commands.is_empty()).then(|| commands.join(" && ")),
    }
}
