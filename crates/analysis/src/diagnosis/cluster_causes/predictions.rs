//! Serving CSRs that will be held: a joined Node's next renewal, and a new host's first request.

use std::collections::{HashMap, HashSet};

use rules::{
    decision::{Code, Decision, Reason, Verdict, evaluate_csr},
    inventory::{ADDRESSES_ANNOTATION, Host},
    model::{
        csr::{Csr, CsrSpec, CsrType, MAX_SAN_COUNT, NODE_PREFIX, NODES_GROUP, ParsedCsr, SERVING_SIGNER, Status},
        name::Name,
        node::{Node, Readiness},
    },
    store::TrackingReader,
};

use super::{
    Context, NODE_STARTUP_TIMEOUT,
    cause_list::{CauseList, build_cause},
    hosts::find_installing_record,
    root_causes::describe_root_cause,
};
use crate::{
    diagnosis::{
        Cause,
        addresses::{describe_prediction, list_predicted_holds},
    },
    host_status::find_serving_csr,
    reason_text::format_message,
    remedy::list_unowned_addresses,
    remedy_text::{format_declaration, format_remedy},
    root_cause::{find_root_cause, find_unreconciled_machine},
};

/// A domain is trusted for every host, so one Node is too little evidence for it.
const MIN_NODES_PER_DOMAIN: usize = 2;

pub(super) fn add_causes(context: &Context, causes: &mut CauseList) {
    add_renewals(context, causes);
    add_first_requests(context, causes);
}

fn add_renewals(context: &Context, causes: &mut CauseList) {
    let nodes = context.list_nodes().filter(|(_, subject)| !causes.is_explained(subject));
    let csrs: Vec<(Csr, String)> =
        nodes.filter_map(|(node, subject)| Some((predict_serving_csr(context, node)?, subject))).collect();
    let holds: Vec<(Decision, &String)> = csrs
        .iter()
        .map(|(csr, subject)| (evaluate_csr(context.status.store, csr), subject))
        .filter(|(decision, _)| is_certain_hold(decision))
        .collect();
    let mut predictor = Predictor { context, node_counts: HashMap::new(), probable_hosts: HashMap::new() };
    for domain in holds.iter().filter_map(|(decision, _)| get_untrusted_domain(decision)) {
        *predictor.node_counts.entry(domain).or_default() += 1;
    }
    for progress in &context.status.hosts {
        if let Some(node) = progress.probable_node {
            predictor.probable_hosts.entry(&node.name).or_default().push(progress.host);
        }
    }
    for (decision, subject) in &holds {
        let host = decision.candidate_hosts.first().copied().or_else(|| predictor.get_probable_host(decision));
        if let Some(cause) = predictor.describe_hold(decision) {
            causes.add(
                host.filter(|_| decision.host.is_none()).map_or_else(|| (*subject).clone(), Host::to_string),
                cause,
            );
        }
    }
}

/// The CSR with which `node` would renew its serving certificate now. `None` if it has a pending
/// one, which is decided instead, or cannot send one.
fn predict_serving_csr(context: &Context, node: &Node) -> Option<Csr> {
    let previous = find_serving_csr(&TrackingReader::new(context.store), node, None);
    let is_starting = previous.is_none() && context.get_age(node.created_at) <= NODE_STARTUP_TIMEOUT;
    let cannot_request = node.readiness == Readiness::Unreachable || node.addresses.is_empty();
    if is_starting || cannot_request || previous.is_some_and(Csr::is_pending) {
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

fn get_untrusted_domain<'a>(decision: &Decision<'a>) -> Option<&'a str> {
    match decision.list_reasons().next()? {
        Reason::UntrustedDomain { name, .. } => name.get_domain(),
        _ => None,
    }
}

struct Predictor<'a> {
    context: &'a Context<'a>,
    /// The number of Nodes under each untrusted domain.
    node_counts: HashMap<&'a str, usize>,
    /// The hosts without a Node that each unmatched Node may be.
    probable_hosts: HashMap<&'a Name, Vec<&'a Host>>,
}

impl<'a> Predictor<'a> {
    fn get_probable_host(&self, decision: &Decision) -> Option<&'a Host> {
        match self.probable_hosts.get(decision.csr.node.as_ref()?)?[..] {
            [host] => Some(host),
            _ => None,
        }
    }

    fn describe_hold(&self, decision: &Decision) -> Option<Cause> {
        if let Some(root_cause) = find_root_cause(decision) {
            return Some(describe_root_cause(&root_cause));
        }
        let (name, reason) = (decision.csr.node.as_ref()?, decision.list_reasons().next()?);
        let is_unknown = matches!(reason, Reason::NoMatchingHost(_)) && !self.probable_hosts.contains_key(name);
        if is_unknown && !self.context.uses_serving_certificates {
            return None;
        }
        let code = reason.get_code().to_string();
        let evidence =
            format!("The next serving CSR of Node {name} will be held: {}", format_message(decision, reason));
        if let Some(domain) = get_untrusted_domain(decision)
            && self.node_counts[domain] >= MIN_NODES_PER_DOMAIN
        {
            let title = format!("Serving renewals will be held, because the domain {domain} is not trusted");
            let fix = format!(
                "Check that your DHCP or DNS assigns {domain}. If it does, add it to the policy's \
                 domains: --domain {domain} lasts for one command only."
            );
            return Some(build_cause(&code, &title, evidence, &fix));
        }
        if let Some(command) = self.format_declaration_command(decision, name) {
            let title = format!("Serving renewals will be held for {code}, unless the values are declared");
            let fix = "On each host, check that the values below are its own and not a VIP. If so:";
            return Some(Cause { commands: vec![command], ..build_cause(&code, &title, evidence, fix) });
        }
        let remedy = format_remedy(decision, reason);
        // No other fix with a command is safe without a CSR to test it on.
        let fix = match (remedy.command, reason) {
            (None, _) => remedy.advice,
            (Some(_), Reason::NoMatchingHost(_)) => "If these Nodes are yours, add them to the \
                                                     inventory or to the policy's hosts."
                .into(),
            (Some(_), _) => "Check which machine has that value, and correct the Node or the inventory.".into(),
        };
        Some(build_cause(&code, &format!("Serving renewals will be held for {code}"), evidence, &fix))
    }

    /// The declaration that resolves every reason, if it takes nothing from another host or Node.
    fn format_declaration_command(&self, decision: &Decision, name: &Name) -> Option<String> {
        let sans = &decision.undeclared_sans;
        let (host, names, addresses) = match decision.list_codes()[..] {
            [Code::UntrustedDomain] => {
                (*decision.candidate_hosts.first()?, vec![name.clone()], list_unowned_addresses(decision))
            }
            [Code::NoMatchingHost] => {
                (self.get_probable_host(decision)?, vec![name.clone()], list_unowned_addresses(decision))
            }
            [Code::AddressNotInInventory | Code::NameNotInInventory]
            | [Code::NameNotInInventory, Code::AddressNotInInventory] => {
                (decision.host?, sans.names.clone(), sans.addresses.clone())
            }
            _ => return None,
        };
        let step = format_declaration(decision.store, host, &names, &addresses);
        Some(step.command.unwrap_or_else(|| format!("# {}", step.advice)))
    }
}

fn add_first_requests(context: &Context, causes: &mut CauseList) {
    let store = context.status.store;
    let gets_addresses_later = |host: &&Host| {
        find_unreconciled_machine(store, host).is_some()
            || find_installing_record(host).is_some_and(|record| record.get_kind().is_machine())
    };
    let hosts = context.status.hosts.iter().map(|progress| progress.host);
    let incomplete_hosts: HashSet<String> = hosts.filter(gets_addresses_later).map(Host::to_string).collect();
    let fix = format!(
        "Add each host's address to its annotation {ADDRESSES_ANNOTATION}, or to the policy's \
         hosts."
    );
    for (family, hosts) in list_predicted_holds(store) {
        let title = format!("Serving CSRs will be held for {} addresses", family.as_str());
        for host in hosts.into_iter().filter(|host| !incomplete_hosts.contains(host)) {
            let code = Code::AddressNotInInventory.to_string();
            causes.add(host, build_cause(&code, &title, describe_prediction(family), &fix));
        }
    }
}
