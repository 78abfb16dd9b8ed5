//! Serving CSRs that will be held: a joined Node's next renewal, and a new host's first request.

use std::collections::HashMap;

use rules::{
    decision::{Code, Decision, Reason, Verdict, evaluate_csr},
    inventory::{ADDRESSES_ANNOTATION, Host},
    model::{
        csr::{
            Csr, CsrSpec, CsrType, MAX_SAN_COUNT, NODE_PREFIX, NODES_GROUP, ParsedCsr,
            SERVING_SIGNER, Status,
        },
        name::Name,
        node::{Node, Readiness},
    },
    store::TrackingReader,
};

use super::{
    Context, NODE_STARTUP_TIMEOUT,
    cause_list::{CauseList, build_cause},
    root_causes::describe_root_cause,
};
use crate::{
    diagnosis::Cause,
    host_status::find_serving_csr,
    plan::addresses::{describe_prediction, list_predicted_holds},
    reason_text::format_message,
    remedy::{get_remedy, list_unowned_addresses},
    remedy_text::{format_declaration, format_remedy},
    root_cause::find_root_cause,
    safeguards::describe_protected_address,
};

pub(super) fn add_causes(context: &Context, causes: &mut CauseList) {
    add_renewals(context, causes);
    add_first_requests(context, causes);
}

fn add_renewals(context: &Context, causes: &mut CauseList) {
    let mut probable_hosts: HashMap<&Name, Vec<&Host>> = HashMap::new();
    for progress in &context.status.hosts {
        if let Some(node) = progress.probable_node {
            probable_hosts
                .entry(&node.name)
                .or_default()
                .push(progress.host);
        }
    }
    for (node, subject) in context.list_nodes() {
        let hosts = probable_hosts.get(&node.name).map_or_default(Vec::as_slice);
        // Inventory may still catch up with a new Node's addresses, but not with its name.
        let is_starting =
            hosts.is_empty() && context.get_age(node.created_at) <= NODE_STARTUP_TIMEOUT;
        if is_starting || causes.is_explained(&subject) {
            continue;
        }
        let Some(csr) = predict_serving_csr(context, node) else {
            continue;
        };
        let decision = evaluate_csr(context.status.store, &csr);
        // Without `serverTLSBootstrap`, a Node that is in no inventory needs nothing from us.
        let is_unknown =
            hosts.is_empty() && decision.host.is_none() && decision.candidate_hosts.is_empty();
        if !is_certain_hold(&decision) || is_unknown && !context.uses_serving_certificates {
            continue;
        }
        let probable_host = match (&decision.candidate_hosts[..], hosts) {
            (&[host], _) | ([], &[host]) => Some(host),
            _ => None,
        };
        if let Some(cause) = describe_hold(&decision, probable_host) {
            causes.add(probable_host.map_or(subject, Host::to_string), cause);
        }
    }
}

/// The CSR with which `node` would renew its serving certificate now. `None` if it has a pending
/// one, which is decided instead, or cannot send one.
fn predict_serving_csr(context: &Context, node: &Node) -> Option<Csr> {
    let previous = find_serving_csr(&TrackingReader::new(context.store), node, None);
    let cannot_request = node.readiness == Readiness::Unreachable || node.addresses.is_empty();
    if cannot_request || previous.is_some_and(Csr::is_pending) {
        return None;
    }
    let spec = CsrSpec {
        created_at: Some(context.inputs.now),
        signer: SERVING_SIGNER.into(),
        username: format!("{NODE_PREFIX}{}", node.name).into(),
        groups: [NODES_GROUP.into()].into(),
        usages: ["digital signature".into(), "server auth".into()].into(),
        ..CsrSpec::default()
    };
    let parsed = ParsedCsr {
        node: Some(node.name.clone()),
        dns_names: previous.map_or_default(|csr| csr.parsed.dns_names.clone()),
        addresses: node.addresses.iter().copied().take(MAX_SAN_COUNT).collect(),
        ..ParsedCsr::default()
    };
    Some(Csr {
        // A remedy may pass it to `explain`, which also takes a Node's name.
        name: node.name.as_str().into(),
        spec,
        status: Status::default(),
        csr_type: CsrType::Serving,
        parsed,
        node: Some(node.name.clone()),
        is_within_limits: true,
    })
}

/// A lookup may still verify a SAN, and missing configuration is a gap in a dump.
fn is_certain_hold(decision: &Decision) -> bool {
    decision.get_verdict() == Verdict::Hold
        && decision.required_lookups.is_empty()
        && !decision.list_codes().contains(&Code::ClusterConfigMissing)
}

/// `probable_host` is the host that a Node may be, although its name does not match.
fn describe_hold(decision: &Decision, probable_host: Option<&Host>) -> Option<Cause> {
    if let Some(root_cause) = find_root_cause(decision) {
        return Some(describe_root_cause(&root_cause));
    }
    let (name, reason) = (decision.csr.node.as_ref()?, decision.list_reasons().next()?);
    let code = reason.get_code().to_string();
    let evidence = format!(
        "The next serving CSR of Node {name} will be held: {}",
        format_message(decision, reason)
    );
    if let Some(command) = format_declaration_command(decision, name, probable_host) {
        let title =
            format!("Serving renewals will be held for {code}, unless the values are declared");
        let fix = "On each host, check that the values below are its own and not a VIP. If so:";
        return Some(Cause {
            commands: vec![command],
            ..build_cause(&code, &title, evidence, fix)
        });
    }
    let fix = if get_remedy(decision, reason).can_be_simulated() {
        "Check which machine has that value, and correct the Node or the inventory.".into()
    } else if let Reason::NoMatchingHost(_) = reason {
        "If these Nodes are yours, add them to the inventory or to the policy's hosts. In a \
         cluster with no inventory, set trustRegisteredNodes and addressRanges instead."
            .into()
    } else {
        format_remedy(decision, reason).advice
    };
    Some(build_cause(
        &code,
        &format!("Serving renewals will be held for {code}"),
        evidence,
        &fix,
    ))
}

/// The declaration that resolves every reason, if it takes nothing from another host or Node.
fn format_declaration_command(
    decision: &Decision,
    name: &Name,
    probable_host: Option<&Host>,
) -> Option<String> {
    let sans = &decision.undeclared_sans;
    let (host, names, addresses) = match decision.list_codes()[..] {
        [Code::UntrustedDomain | Code::NoMatchingHost] => (
            probable_host?,
            vec![name.clone()],
            list_unowned_addresses(decision),
        ),
        [Code::AddressNotInInventory | Code::NameNotInInventory]
        | [Code::NameNotInInventory, Code::AddressNotInInventory] => (
            decision.get_inventory_host()?,
            sans.names.clone(),
            sans.addresses.clone(),
        ),
        _ => return None,
    };
    if addresses
        .iter()
        .any(|address| describe_protected_address(decision.store, *address).is_some())
    {
        return None;
    }
    let step = format_declaration(decision.store, host, &names, &addresses);
    Some(step.command.unwrap_or_else(|| format!("# {}", step.advice)))
}

fn add_first_requests(context: &Context, causes: &mut CauseList) {
    let code = Code::AddressNotInInventory.to_string();
    let fix = format!(
        "Add each host's address to its annotation {ADDRESSES_ANNOTATION}, or to the policy's \
         hosts. Or run `diagnose --apply` once these hosts have joined and requested it."
    );
    for (family, hosts) in list_predicted_holds(context.status.store) {
        let title = format!(
            "Serving CSRs will be held for {} addresses",
            family.as_str()
        );
        for host in hosts {
            causes.add(
                host,
                build_cause(&code, &title, describe_prediction(family), &fix),
            );
        }
    }
}
