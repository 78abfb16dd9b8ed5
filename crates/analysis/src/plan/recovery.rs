//! Proposes Node deletions and recovery authorizations.

use std::collections::{BTreeMap, HashSet};

use rules::{
    decision::{Code, Decision, Reason},
    inventory::Host,
    model::name::Name,
    store::{Fix, Store, TrackingReader},
};

use super::step::{PlanState, Step, format_subject};
use crate::{
    reason_text::format_message,
    remedy::{Remedy, get_remedy},
    simulation::Proposal,
};

/// Adds the CSR of `decision` to the step for `fix`, which `complete_step` describes if it is new.
fn add_target<'a, K: Ord>(
    steps: &mut BTreeMap<K, Step>,
    (key, fix): (K, Fix),
    (decision, reason): (&Decision<'a>, &Reason<'a>),
    complete_step: impl FnOnce(Step) -> Step,
) {
    let step = steps.entry(key).or_insert_with(|| {
        complete_step(Step {
            hosts: vec![format_subject(decision)],
            evidence: format_message(decision, reason),
            ..Step::new(
                reason.get_code(),
                "",
                Proposal {
                    fixes: vec![fix],
                    targets: Vec::new(),
                },
            )
        })
    });
    step.proposal
        .targets
        .push((decision.csr.name.clone(), reason.get_code()));
}

/// Deletes the Nodes that earlier installations left behind.
pub(super) fn propose_node_deletions(state: &PlanState) -> Vec<Step> {
    let mut steps = BTreeMap::new();
    for decision in state.list_holds(&[Code::NodeExists, Code::NodeSilent, Code::HostAlreadyJoined])
    {
        for reason in decision.list_reasons() {
            let Remedy::DeleteNode {
                host,
                node,
                needs_recovery,
            } = get_remedy(&decision, reason)
            else {
                continue;
            };
            add_target(
                &mut steps,
                (node, Fix::DeleteNode(node.clone())),
                (&decision, reason),
                |mut step| {
                    if needs_recovery {
                        step.proposal.fixes.push(Fix::RecoverHost(host.format_id()));
                    }
                    Step {
                        title: "Nodes of an earlier installation still exist".into(),
                        check: format!(
                            "Check that {host} was reinstalled, or replaces the machine that was \
                             Node {node}."
                        ),
                        group_check: "Check that each host was reinstalled, or replaces the \
                                      machine of the Node that is deleted below.",
                        ..step
                    }
                },
            );
        }
    }
    steps.into_values().collect()
}

/// `--recover --host`, for each host or unmatched Node whose CSR it would cover.
pub(super) fn propose_host_recoveries(state: &PlanState) -> Vec<Step> {
    let nodes = state.get_store().get_nodes();
    let mut steps = BTreeMap::new();
    let mut unreachable_nodes: HashSet<&Name> = HashSet::new();
    let codes = [
        Code::NodeSilent,
        Code::JoinWindowClosed,
        Code::HostAlreadyJoined,
        Code::NoMatchingHost,
    ];
    for decision in state.list_holds(&codes) {
        for reason in decision.list_reasons() {
            let selector = match get_remedy(&decision, reason) {
                Remedy::RecoverHost(host) => host.format_id(),
                Remedy::RecoverNode(name) => name.to_string(),
                _ => continue,
            };
            unreachable_nodes.extend(
                decision
                    .csr
                    .node
                    .iter()
                    .filter(|name| nodes.contains_key(*name)),
            );
            let check =
                format!("Check on the console of {selector} that its kubelet sent this CSR.");
            let group_check = "Check that these hosts are on, and that they sent these CSRs.";
            let keyed_fix = (selector.clone(), Fix::RecoverHost(selector));
            add_target(&mut steps, keyed_fix, (&decision, reason), |step| Step {
                check,
                group_check,
                ..step
            });
        }
    }
    let title = match unreachable_nodes.len() {
        0 => "Hosts missed their join window, or their Nodes were deleted",
        count if 2 * count > nodes.len() => "The cluster was off, and its certificates expired",
        _ => "Hosts request a new certificate, as after a long power-off",
    };
    steps
        .into_values()
        .map(|step| Step {
            title: title.into(),
            ..step
        })
        .collect()
}

/// `--recover CSR`, for the newest CSR of each host that another name has claimed.
pub(super) fn propose_csr_recoveries(state: &PlanState) -> Vec<Step> {
    let mut steps = BTreeMap::new();
    for decision in state.list_holds(&[Code::HostAlreadyClaimed]) {
        let subject = format_subject(&decision);
        for reason in decision.list_reasons() {
            if let Remedy::RecoverCsr(csr_name) = get_remedy(&decision, reason)
                && !steps.contains_key(&subject)
            {
                let keyed_fix = (subject.clone(), Fix::RecoverCsr(csr_name.into()));
                let check =
                    format!("Check on the console of {subject} that its kubelet sent this CSR.");
                add_target(&mut steps, keyed_fix, (&decision, reason), |step| Step {
                    check,
                    ..step
                });
            }
        }
    }
    steps.into_values().collect()
}

/// Whether `steps` authorize the recovery of every live host, and of every Node that matches none.
pub(super) fn covers_every_host(store: &Store, steps: &[Step]) -> bool {
    let selectors: HashSet<&str> = (steps.iter().flat_map(Step::get_fixes))
        .filter_map(|fix| {
            if let Fix::RecoverHost(selector) = fix {
                Some(selector.as_str())
            } else {
                None
            }
        })
        .collect();
    let is_host_covered =
        |host: &Host| !host.is_live() || selectors.contains(host.format_id().as_str());
    let is_node_covered = |name: &Name| {
        selectors.contains(name.as_str())
            || !TrackingReader::new(store)
                .find_hosts_by_name(name)
                .is_empty()
    };
    !selectors.is_empty()
        && store.get_inventory().list_hosts().all(is_host_covered)
        && store.get_nodes().keys().all(is_node_covered)
}
