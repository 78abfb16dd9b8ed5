//! Proposes the domains under which several hosts are requested.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
};

use rules::{
    decision::{Code, Reason},
    inventory::Host,
    model::{
        csr::{ConditionType, Csr, CsrType},
        name::Name,
        resource::Key,
    },
    store::{Fix, Store, TrackingReader},
};

use super::step::{MAX_GENERALIZATIONS, MIN_AGREEING_HOSTS, PlanState, Step};
use crate::simulation::Proposal;

/// The held requests and the Nodes with names under one domain.
#[derive(Default)]
struct DomainGroup<'a> {
    /// Each host with one of its requested names.
    hosts: BTreeMap<&'a Key, (&'a Host, Name)>,
    proposal: Proposal,
    /// The host of each of the proposal's targets.
    target_hosts: Vec<&'a Key>,
}

pub(super) fn propose_domains(state: &PlanState) -> Vec<Step> {
    let store = state.get_store();
    let mut groups: BTreeMap<Name, DomainGroup> = BTreeMap::new();
    for decision in state.list_holds(&[Code::UntrustedDomain, Code::NameNotInInventory]) {
        for reason in decision.list_reasons() {
            let (name, host) = match reason {
                Reason::UntrustedDomain { name, host } => (*name, *host),
                Reason::NameNotInInventory { name, host }
                    if has_label_of_host(store, name, host) =>
                {
                    (name, *host)
                }
                _ => continue,
            };
            let Some(domain) = name.get_domain().and_then(Name::parse_node_name) else {
                continue;
            };
            let group = groups.entry(domain).or_default();
            group
                .hosts
                .entry(host.get_key())
                .or_insert_with(|| (host, name.clone()));
            group.target_hosts.push(host.get_key());
            group
                .proposal
                .targets
                .push((decision.csr.name.clone(), reason.get_code()));
        }
    }
    if state.csr_names.is_none() {
        add_joined_hosts(store, &mut groups);
    }
    if groups.is_empty() {
        return Vec::new();
    }
    let node_domains: HashSet<&str> = store
        .get_nodes()
        .keys()
        .filter_map(Name::get_domain)
        .collect();
    let contested_hosts = collect_contested_hosts(store, &groups);
    let mut steps = Vec::new();
    for (domain, mut group) in groups {
        let is_used_by_node = node_domains.contains(domain.as_str());
        let mut contested_csrs = Vec::new();
        if !is_used_by_node {
            let targets = group.proposal.targets.iter().zip(&group.target_hosts);
            let contested_targets = targets.filter(|(_, key)| contested_hosts.contains(*key));
            contested_csrs.extend(contested_targets.map(|((csr_name, _), _)| csr_name.clone()));
            group.hosts.retain(|key, _| !contested_hosts.contains(key));
        }
        if group.hosts.len() >= MIN_AGREEING_HOSTS {
            let unverified_value = (!is_used_by_node).then(|| domain.to_string());
            steps.push(Step {
                unverified_value,
                contested_csrs,
                ..build_step(domain, group)
            });
        }
    }
    steps.sort_by_key(|step| (step.unverified_value.is_some(), Reverse(step.hosts.len())));
    steps.truncate(MAX_GENERALIZATIONS);
    steps
}

/// The hosts whose Node is under an untrusted domain, as after `approve --domain`.
fn add_joined_hosts<'a>(store: &'a Store, groups: &mut BTreeMap<Name, DomainGroup<'a>>) {
    for name in store.get_nodes().keys() {
        let reader = TrackingReader::new(store);
        if let Some(domain) = name.get_domain().and_then(Name::parse_node_name)
            && reader.find_hosts_by_name(name).is_empty()
            && let Some(host) = find_host_by_label(store, name)
            && reader.find_nodes_of_host(host).is_empty()
        {
            let group = groups.entry(domain).or_default();
            group
                .hosts
                .entry(host.get_key())
                .or_insert_with(|| (host, name.clone()));
        }
    }
}

fn build_step(domain: Name, group: DomainGroup) -> Step {
    let is_prediction = group.proposal.targets.is_empty();
    let evidence = group.hosts.values().next().map_or_default(|(host, name)| {
        let fact = if is_prediction {
            format!("The next serving CSR of Node {name} will be held")
        } else {
            format!("{name} is requested")
        };
        format!("{fact}; its first label alone matches host {host}.")
    });
    let title = format!("The domain {domain} is not trusted");
    Step {
        hosts: group
            .hosts
            .values()
            .map(|(host, _)| host.to_string())
            .collect(),
        evidence,
        is_prediction,
        check: format!("Check that your DHCP or DNS assigns {domain}."),
        ..Step::new(
            Code::UntrustedDomain,
            title,
            Proposal {
                fixes: vec![Fix::TrustDomain(domain)],
                ..group.proposal
            },
        )
    }
}

fn find_host_by_label<'a>(store: &'a Store, name: &Name) -> Option<&'a Host> {
    let label = Name::parse_node_name(name.get_first_label()?)?;
    TrackingReader::new(store)
        .find_hosts_by_name(&label)
        .get_only_host()
}

fn has_label_of_host(store: &Store, name: &Name, host: &Host) -> bool {
    find_host_by_label(store, name).is_some_and(|owner| owner.is_same(host))
}

/// The hosts that are requested or have joined under two domains, so that one requestor may be an
/// impostor. A bare name counts as a domain of its own.
fn collect_contested_hosts<'a>(
    store: &'a Store,
    groups: &BTreeMap<Name, DomainGroup<'a>>,
) -> HashSet<&'a Key> {
    let is_kubelet_request = |csr: &&Csr| {
        (csr.csr_type == CsrType::Serving || csr.is_valid_client())
            && csr
                .get_terminal_type()
                .is_none_or(|condition| condition == ConditionType::Approved)
    };
    let requested_names = store
        .get_csrs()
        .iter()
        .filter(is_kubelet_request)
        .filter_map(|csr| csr.node.as_ref());
    let node_names: BTreeSet<&Name> = requested_names.chain(store.get_nodes().keys()).collect();
    let mut contested_hosts = HashSet::new();
    let mut first_domains: HashMap<&Key, Option<&str>> = HashMap::new();
    for name in node_names {
        let matched_host = TrackingReader::new(store)
            .find_hosts_by_name(name)
            .get_only_host();
        let Some(host) = matched_host.or_else(|| find_host_by_label(store, name)) else {
            continue;
        };
        if *first_domains
            .entry(host.get_key())
            .or_insert(name.get_domain())
            != name.get_domain()
        {
            contested_hosts.insert(host.get_key());
        }
    }
    // A Node can also request several untrusted domains in its DNS SANs.
    let mut grouped_hosts = HashSet::new();
    let host_keys = groups
        .values()
        .flat_map(|group| group.hosts.keys().copied());
    contested_hosts.extend(host_keys.filter(|key| !grouped_hosts.insert(*key)));
    contested_hosts
}
