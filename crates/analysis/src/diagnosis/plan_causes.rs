//! The causes that a plan fixes, the holds that remain after it, and the CSRs that already pass.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use rules::{
    decision::{Decision, Reason, Verdict, decide_csr},
    inventory::Host,
    store::Fix,
    text,
};

use super::Cause;
use crate::{
    plan::{CommandRenderer, Plan, Step, format_subject},
    reason_text::format_message,
    remedy::get_remedy,
    remedy_text::format_remedy,
    root_cause::find_root_cause,
    simulation::{Outcome, Rejection, Simulation},
};

/// One cause for each title among the plan's steps. `approval` is the plan's last command.
pub(super) fn list_fixed_causes(
    plan: &Plan,
    renderer: &CommandRenderer,
    approval: &str,
) -> Vec<Cause> {
    plan.group_steps()
        .iter()
        .map(|steps| describe_steps(plan, renderer, steps, approval))
        .collect()
}

fn describe_steps(
    plan: &Plan,
    renderer: &CommandRenderer,
    steps: &[&Step],
    approval: &str,
) -> Cause {
    let first = steps[0];
    let mut commands = renderer.list_edit_commands(steps.iter().copied());
    let is_edit = |fix: &Fix| match fix {
        Fix::Declare { record, .. } => record.kind.supports_annotations(),
        _ => matches!(fix, Fix::DeleteNode(_)),
    };
    if !steps.iter().flat_map(|step| step.get_fixes()).all(is_edit) {
        commands.push(approval.into());
    }
    let csr_names: HashSet<&Arc<str>> = steps
        .iter()
        .flat_map(|step| step.list_csr_names())
        .collect();
    let simulation_result = if csr_names.is_empty() {
        "A prediction, with no CSR to test yet. It blocks no CSR that passes.".into()
    } else {
        let outcomes = plan
            .simulation
            .describe_outcomes(csr_names.into_iter().map(|name| &**name));
        format!("For these hosts, the fix below {outcomes}.")
    };
    Cause {
        code: first.code.to_string(),
        title: first.title.clone(),
        hosts: steps.iter().flat_map(|step| step.hosts.clone()).collect(),
        evidence: first.evidence.clone(),
        fix: Step::format_group_check(steps),
        commands,
        simulation_result: Some(simulation_result),
        is_planned: true,
    }
}

/// The steps of `plan` that `printed_plan` lacks, because they or an earlier one must be typed.
pub(super) fn list_confirmable_causes(plan: &Plan, printed_plan: &Plan) -> Vec<Cause> {
    let printed: HashSet<(&str, &[String])> = printed_plan
        .steps
        .iter()
        .map(|step| (&*step.title, &*step.hosts))
        .collect();
    let describe = |mut steps: Vec<&Step>| {
        steps.retain(|step| !printed.contains(&(&*step.title, &*step.hosts)));
        let first = steps.first()?;
        let csr_names = steps
            .iter()
            .flat_map(|step| step.list_csr_names())
            .map(|name| &**name);
        let check = if steps.len() == 1 {
            &first.check
        } else {
            "Check each of these hosts on its console."
        };
        Some(Cause {
            code: first.code.to_string(),
            title: first.title.clone(),
            hosts: steps.iter().flat_map(|step| step.hosts.clone()).collect(),
            evidence: first.evidence.clone(),
            fix: format!(
                "{check} No command is printed, because the fixes rest on a requestor's word: \
                 confirm them with `diagnose --apply` on the cluster."
            ),
            simulation_result: (!first.is_prediction).then(|| {
                format!(
                    "Once confirmed, that {}.",
                    plan.simulation.describe_outcomes(csr_names)
                )
            }),
            ..Cause::default()
        })
    };
    plan.group_steps()
        .into_iter()
        .filter_map(describe)
        .collect()
}

/// The CSRs that pass and are still pending.
pub(super) fn describe_unapproved_csrs(simulation: &Simulation) -> Option<Cause> {
    let is_approved = |outcome: Outcome| outcome.verdict == Verdict::Approve;
    let csrs: Vec<_> = simulation.list_csrs(is_approved).collect();
    let flags = &simulation.store.settings.flags;
    Some(Cause {
        code: "NotApproved".into(),
        title: "CSRs pass every check, and nobody has approved them".into(),
        evidence: format!("{} is pending and passes.", csrs.first()?.name),
        simulation_result: Some(format!(
            "Approves {}.",
            text::format_count(csrs.len(), "CSR")
        )),
        hosts: simulation
            .list_matched_hosts(is_approved)
            .map(Host::to_string)
            .collect(),
        fix: "Approve them. If the controller is installed, its /readyz says why it has not."
            .into(),
        commands: vec![format!(
            "metal-csr-approver approve{}{}",
            flags.source, flags.own
        )],
        ..Cause::default()
    })
}

/// The holds that remain after the plan, by their first reason code. One with a root cause is
/// reported under that.
pub(super) fn list_remaining_causes(plan: &Plan) -> Vec<Cause> {
    let mut csrs: Vec<_> = plan
        .simulation
        .list_csrs(|outcome| outcome.verdict == Verdict::Hold)
        .collect();
    csrs.sort_by_key(|csr| Reverse(csr.spec.created_at));
    let mut causes: BTreeMap<(&str, bool), Cause> = BTreeMap::new();
    for csr in csrs {
        let decision = decide_csr(&plan.simulation.store, csr);
        let Some(reason) = decision.list_reasons().next() else {
            continue;
        };
        if find_root_cause(&decision).is_some() {
            continue;
        }
        let rejection = plan.rejections.get(&csr.name);
        let cause = causes.entry((reason.get_code().into(), rejection.is_some()));
        cause
            .or_insert_with(|| describe_hold(&decision, reason, rejection))
            .hosts
            .push(format_subject(&decision));
    }
    causes.into_values().collect()
}

fn describe_hold<'a>(
    decision: &Decision<'a>,
    reason: &Reason<'a>,
    rejection: Option<&Rejection>,
) -> Cause {
    let (fix, commands) = if !get_remedy(decision, reason).can_be_simulated() {
        let remedy = format_remedy(decision, reason);
        (remedy.advice, Vec::from_iter(remedy.command))
    } else if let Some(rejection) = rejection {
        (rejection.format_advice(), Vec::new())
    } else {
        let flags = &decision.store.settings.flags;
        let csr_name = text::quote_shell_argument(&decision.csr.name);
        let command = format!(
            "metal-csr-approver explain{}{} -- {csr_name}",
            flags.source, flags.own
        );
        (
            "Check which machine sent each CSR. For the tested fix of the newest:".into(),
            vec![command],
        )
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
