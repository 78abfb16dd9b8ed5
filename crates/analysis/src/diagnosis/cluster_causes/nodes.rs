//! Nodes that have stopped reporting, that request no serving certificate, or that are not Ready.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use rules::{
    inventory::RecordCondition,
    model::{
        name::Name,
        node::{Node, Readiness, UNINITIALIZED_TAINT},
    },
    store::{CsrCategory, TrackingReader},
    text,
};

use super::{
    Context, NODE_STARTUP_TIMEOUT, RESPONSE_TIMEOUT,
    cause_list::{CauseList, build_cause},
    csr_series::{CsrSeries, SeriesKind},
};
use crate::{
    diagnosis::Cause,
    distribution::Distribution,
    host_status::{Stage, find_serving_csr, get_joined_stage},
};

/// Long enough that neither clock skew nor the collection of a dump explains it.
const STALE_REPORT_AGE: SignedDuration = SignedDuration::from_hours(24);
/// A new Node is not Ready until it has pulled and started its network plugin.
const READINESS_TIMEOUT: SignedDuration = SignedDuration::from_mins(20);

pub(super) fn add_causes(context: &Context, causes: &mut CauseList) {
    add_unreachable_nodes(context, causes);
    let plugin_series: HashMap<&Name, &CsrSeries> = context
        .series
        .iter()
        .filter(|series| is_stalled_plugin(context, series))
        .map(|series| (&series.name, series))
        .collect();
    for (node, subject) in context
        .list_nodes()
        .filter(|(node, _)| node.readiness != Readiness::Unreachable)
    {
        if let Some(cause) = describe_stale_report(context, node) {
            causes.add(subject, cause);
            continue;
        }
        if let Some(series) = plugin_series.get(&node.name)
            && node.readiness == Readiness::NotReady
        {
            causes.add(
                subject.clone(),
                describe_waiting_plugin(context, node, series),
            );
        } else if let Some(cause) = describe_not_ready(context, node) {
            causes.add(subject.clone(), cause);
        }
        if !causes.is_explained(&subject)
            && let Some(cause) = describe_missing_serving_csr(context, node)
        {
            causes.add(subject, cause);
        }
    }
}

/// Those for which no client CSR is pending or approved.
fn add_unreachable_nodes(context: &Context, causes: &mut CauseList) {
    let hosts = context.status.hosts.iter().filter(|progress| {
        let is_under_remediation = progress
            .host
            .has_condition(&RecordCondition::UnderRemediation);
        progress.is_expected() && progress.stage == Stage::Silent && !is_under_remediation
    });
    let matched = hosts.filter_map(|progress| Some((progress.node?, progress.host.to_string())));
    let mut requested_at: HashMap<&Name, Option<Timestamp>> = HashMap::new();
    for csr in context
        .store
        .get_csrs()
        .iter()
        .filter(|csr| csr.is_first_client())
    {
        if let Some(name) = &csr.node {
            let time = requested_at.entry(name).or_default();
            *time = csr.spec.created_at.max(*time);
        }
    }
    let unmatched = context.status.unmatched_nodes.iter().filter(|node| {
        let requested_at = requested_at.get(&node.name).copied().flatten();
        node.get_unreachable_since()
            .is_some_and(|since| requested_at <= Some(since))
    });
    for (node, subject) in matched.chain(unmatched.map(|node| (*node, node.name.to_string()))) {
        if !causes.is_explained(&subject) {
            let (_, detail) = get_joined_stage(node, None);
            let title = "Nodes stopped reporting, as after a power-off";
            causes.add(
                subject,
                build_cause(
                    "NodeUnreachable",
                    title,
                    detail,
                    get_unreachable_fix(context),
                ),
            );
        }
    }
}

fn get_unreachable_fix(context: &Context) -> &'static str {
    match context.distribution {
        Distribution::OpenShift | Distribution::Talos => {
            "Power the hosts on. If their certificates have expired, they then need `approve \
             --recover --wait`."
        }
        Distribution::Other => {
            "Power the hosts on. If their certificates have expired, they then need `approve \
             --recover --wait`. A kubeadm host then sends no CSR, and its kubelet exits at start, \
             because kubeadm deleted /etc/kubernetes/bootstrap-kubelet.conf after the join. \
             Restore that file with a token from `kubeadm token create`; docs/recovery.md#kubeadm \
             has the commands."
        }
    }
}

fn describe_stale_report(context: &Context, node: &Node) -> Option<Cause> {
    let age = context.get_age(node.get_report_time());
    if age <= STALE_REPORT_AGE {
        return None;
    }
    Some(build_cause(
        "StaleHeartbeat",
        "Nodes have not reported for over a day, as after a power-off",
        format!(
            "Node {} last reported {} ago.",
            node.name,
            text::format_duration(age)
        ),
        "The control plane is about to mark them unreachable. If their certificates have expired, \
         they then need `approve --recover --wait`.",
    ))
}

fn describe_missing_serving_csr(context: &Context, node: &Node) -> Option<Cause> {
    let reader = TrackingReader::new(context.store);
    let is_starting =
        node.created_at.is_some() && context.get_age(node.created_at) <= NODE_STARTUP_TIMEOUT;
    if is_starting || find_serving_csr(&reader, node, None).is_some() {
        return None;
    }
    if node.details.is_uninitialized {
        return Some(describe_uninitialized(node));
    }
    if node.addresses.is_empty() {
        let evidence = format!(
            "Node {} has no IP address in status.addresses, so its kubelet requests no serving \
             certificate.",
            node.name
        );
        let fix = format!(
            "Check that each host has an address and a default route, or set {}.",
            context.distribution.get_node_ip_setting()
        );
        return Some(build_cause(
            "NodeWithoutAddress",
            "Nodes have no address",
            evidence,
            &fix,
        ));
    }
    // CSRs are collected in order, so a serving CSR would outlast the client CSR of the same join.
    let (_, client_csr) = reader.find_newest_csr(
        &node.name,
        CsrCategory::Claim,
        Timestamp::MIN..=node.created_at?,
    )?;
    if !context.uses_serving_certificates || !client_csr.status.issued {
        return None;
    }
    let evidence = format!(
        "Node {} joined {} ago with {}, and has sent no serving CSR.",
        node.name,
        text::format_duration(context.get_age(node.created_at)),
        client_csr.name
    );
    let fix = format!(
        "Check that each kubelet has serverTLSBootstrap: true like this cluster's others, and \
         read `{}`.",
        context.distribution.get_log_command()
    );
    Some(build_cause(
        "NoServingCsr",
        "New Nodes request no serving certificate",
        evidence,
        &fix,
    ))
}

fn describe_uninitialized(node: &Node) -> Cause {
    let consequence = if node.addresses.is_empty() {
        "and no IP address, so its kubelet requests no serving certificate"
    } else {
        "and no serving CSR"
    };
    build_cause(
        "NodeUninitialized",
        "No cloud provider has initialized these Nodes",
        format!(
            "Node {} has the taint {UNINITIALIZED_TAINT} {consequence}.",
            node.name
        ),
        "Their kubelets have --cloud-provider=external. Check that the cloud controller manager \
         runs and knows these hosts. If the cluster has none, remove that flag and the taint.",
    )
}

fn is_stalled_plugin(context: &Context, series: &CsrSeries) -> bool {
    let oldest = series.list_pending().first();
    matches!(series.kind, SeriesKind::Plugin(_))
        && oldest.is_some_and(|csr| context.get_age(csr.spec.created_at) > RESPONSE_TIMEOUT)
}

fn describe_waiting_plugin(context: &Context, node: &Node, series: &CsrSeries) -> Cause {
    let prefix = if let SeriesKind::Plugin(prefix) = series.kind {
        prefix
    } else {
        ""
    };
    let evidence = format!(
        "{} Its network plugin's CSR {} for {prefix}{} is pending.",
        describe_readiness(node),
        series.get_newest().name,
        node.name
    );
    let (fix, commands) = if context.distribution == Distribution::OpenShift {
        let command = context.format_command("get pods -n openshift-network-node-identity");
        (
            "The plugin's own approver decides that CSR, and we never do. Check that it runs:",
            vec![command],
        )
    } else {
        (
            "The plugin's own approver decides that CSR, and we never do. Check that it runs.",
            Vec::new(),
        )
    };
    let title = "Nodes are not Ready, and their network plugin has no certificate";
    Cause {
        commands,
        ..build_cause("NetworkPluginCsrPending", title, evidence, fix)
    }
}

fn describe_not_ready(context: &Context, node: &Node) -> Option<Cause> {
    // An uninitialized Node has a cause of its own.
    let is_stalled = node.readiness == Readiness::NotReady
        && !node.details.is_uninitialized
        && context.get_age(node.transitioned_at) > READINESS_TIMEOUT;
    is_stalled.then(|| {
        let fix = format!(
            "Each kubelet reports, so it has its client certificate. Check the container runtime \
             and the network plugin, and read `{}`.",
            context.distribution.get_log_command()
        );
        build_cause(
            "NodeNotReady",
            "Nodes stay not Ready",
            describe_readiness(node),
            &fix,
        )
    })
}

fn describe_readiness(node: &Node) -> String {
    let message = node
        .details
        .not_ready_message
        .as_deref()
        .map(|message| format!(": {}", text::quote_text(message)));
    format!(
        "Node {} is not Ready{}.",
        node.name,
        message.unwrap_or_default()
    )
}
