//! Paused clusters and renamed hosts, with or without a held CSR.

use rules::{decision::decide_csr, model::node::Readiness};

use super::{
    Context,
    cause_list::{CauseList, build_cause},
};
use crate::{
    diagnosis::Cause,
    host_status::Stage,
    root_cause::{
        Rename, RootCause, Unreconciled, find_rename, find_requestor_host, find_root_cause,
        find_unreconciled_machine,
    },
};

pub(super) fn add_causes(context: &Context, causes: &mut CauseList) {
    let store = context.store;
    for csr in store.get_csrs().iter().filter(|csr| csr.is_pending()) {
        match (find_root_cause(&decide_csr(store, csr)), &csr.node) {
            (Some(RootCause::Renamed(rename)), _) => add_rename(context, rename, causes),
            (Some(root_cause), Some(name)) => {
                let requestor_host = find_requestor_host(store, csr).map(ToString::to_string);
                let subject = requestor_host.unwrap_or_else(|| context.format_subject(name));
                causes.add_explanation(subject, describe_root_cause(&root_cause));
            }
            _ => {}
        }
    }
    for node in context
        .status
        .unmatched_nodes
        .iter()
        .filter(|node| node.readiness != Readiness::Unreachable)
    {
        if let Some(rename) = node
            .created_at
            .and_then(|time| find_rename(store, &node.name, &node.addresses, time))
        {
            add_rename(context, rename, causes);
        }
    }
    for progress in context
        .status
        .hosts
        .iter()
        .filter(|progress| progress.is_expected())
    {
        // A new Machine has no status either, so only a pause explains why its host is waiting.
        if matches!(progress.stage, Stage::NotProvisioned | Stage::Waiting)
            && let Some(pause @ (Unreconciled::PausedCluster(_) | Unreconciled::PausedMachine(_))) =
                find_unreconciled_machine(store, progress.host)
        {
            causes.add_explanation(
                progress.host.to_string(),
                describe_root_cause(&RootCause::Unreconciled(pause)),
            );
        }
    }
}

fn add_rename(context: &Context, rename: Rename, causes: &mut CauseList) {
    causes.mark_explained(rename.new_name.to_string());
    let subject = context.format_subject(&rename.old_node.name);
    causes.add_explanation(subject, describe_root_cause(&RootCause::Renamed(rename)));
}

pub(super) fn describe_root_cause(root_cause: &RootCause) -> Cause {
    let (code, title) = match root_cause {
        RootCause::MachineNotRead { .. } => {
            ("MachineNotRead", "The cluster's Machines were not read")
        }
        RootCause::Renamed(_) => ("HostRenamed", "Hosts returned under another name"),
        RootCause::Unreconciled(Unreconciled::NoStatus(_)) => (
            "MachineNotReconciled",
            "Cluster API has not filled in these Machines",
        ),
        RootCause::Unreconciled(_) => (
            "ClusterPaused",
            "Cluster API is paused, so its inventory is incomplete",
        ),
    };
    build_cause(
        code,
        title,
        root_cause.format_evidence(),
        root_cause.get_advice(),
    )
}
