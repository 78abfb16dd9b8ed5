//! Proposes fixes for a cluster that has no inventory objects.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use rules::{
    decision::{Code, Decision},
    model::{csr::CsrType, name::Name, resource::Kind},
    store::{Fix, Store},
    text,
};

use super::step::{MAX_GENERALIZATIONS, MIN_AGREEING_HOSTS, PlanState, Step};
use crate::{
    remedy::list_unowned_addresses, safeguards::describe_protected_address, simulation::Proposal,
};

/// How long a newly listed host may request its first client certificate: a few kubelet retries.
const JOIN_PERIOD: SignedDuration = SignedDuration::from_hours(1);

fn has_inventory_objects(store: &Store) -> bool {
    store
        .get_inventory()
        .list_keys()
        .any(|key| key.kind != Kind::PolicyHost)
}

fn describe_missing_inventory(store: &Store) -> String {
    format!(
        "Namespace {} has no inventory; --inventory-namespace selects another.",
        text::format_list(&store.settings.namespaces)
    )
}

/// `trustRegisteredNodes`, with the domains that several Nodes use. A later stage adds the range.
pub(super) fn propose_registered_nodes(state: &PlanState) -> Vec<Step> {
    let store = state.get_store();
    if has_inventory_objects(store) || store.settings.policy.trust_registered_nodes {
        return Vec::new();
    }
    let mut proposal = Proposal {
        fixes: vec![Fix::TrustRegisteredNodes],
        targets: Vec::new(),
    };
    let mut names: BTreeSet<&Name> = BTreeSet::new();
    for Decision { csr, .. } in state.list_holds(&[Code::NoMatchingHost]) {
        if let Some(name) = &csr.node
            && csr.csr_type == CsrType::Serving
            && store.get_nodes().contains_key(name)
        {
            names.insert(name);
            proposal
                .targets
                .push((csr.name.clone(), Code::NoMatchingHost));
        }
    }
    let Some(first_name) = names.first() else {
        return Vec::new();
    };
    let domains = list_shared_domains(store, &names);
    let domain_check = match &domains[..] {
        [] => String::new(),
        _ => format!(
            ", and that your DHCP or DNS assigns {}",
            text::format_list(&domains)
        ),
    };
    proposal
        .fixes
        .extend(domains.into_iter().map(Fix::TrustDomain));
    vec![Step {
        hosts: names.iter().map(ToString::to_string).collect(),
        evidence: format!(
            "Node {first_name} matches no host. {}",
            describe_missing_inventory(store)
        ),
        check: format!(
            "With trustRegisteredNodes, every Node gets a serving certificate for its own name. \
             Check that only your machines can join the cluster{domain_check}."
        ),
        ..Step::new(
            Code::NoMatchingHost,
            "Nodes request serving certificates, and there is no inventory",
            proposal,
        )
    }]
}

/// The untrusted domains that several of `names` are under.
fn list_shared_domains(store: &Store, names: &BTreeSet<&Name>) -> Vec<Name> {
    let mut name_counts: BTreeMap<&str, usize> = BTreeMap::new();
    for name in names.iter().filter(|name| {
        name.get_trusted_label(store.get_trusted_domains())
            .is_none()
    }) {
        if let Some(domain) = name.get_first_label().and(name.get_domain()) {
            *name_counts.entry(domain).or_default() += 1;
        }
    }
    name_counts.retain(|_, count| *count >= MIN_AGREEING_HOSTS);
    name_counts
        .into_keys()
        .filter_map(Name::parse_node_name)
        .take(MAX_GENERALIZATIONS)
        .collect()
}

/// An entry of the policy's `hosts` for each unknown name, from its newest CSR.
pub(super) fn propose_listed_hosts(state: &PlanState, now: Timestamp) -> Vec<Step> {
    let store = state.get_store();
    if has_inventory_objects(store) {
        return Vec::new();
    }
    let mut steps: BTreeMap<&Name, Step> = BTreeMap::new();
    for decision in state.list_holds(&[Code::NoMatchingHost]) {
        let Some(name) = &decision.csr.node else {
            continue;
        };
        let target = (decision.csr.name.clone(), Code::NoMatchingHost);
        if let Some(step) = steps.get_mut(name) {
            step.proposal.targets.push(target);
        } else if let Some(fix) = build_listing(&decision, name, now) {
            steps.insert(
                name,
                build_listing_step(
                    store,
                    name,
                    Proposal {
                        fixes: vec![fix],
                        targets: vec![target],
                    },
                ),
            );
        }
    }
    steps.into_values().collect()
}

fn build_listing(decision: &Decision, name: &Name, now: Timestamp) -> Option<Fix> {
    let (store, name) = (decision.store, name.clone());
    if decision.csr.csr_type == CsrType::Serving {
        let addresses = list_unowned_addresses(decision);
        let is_acceptable = addresses.len() <= text::MAX_LIST_ITEMS
            && addresses
                .iter()
                .all(|address| describe_protected_address(store, *address).is_none());
        return is_acceptable.then_some(Fix::ListHost {
            name,
            addresses,
            join_until: None,
        });
    }
    // The name of an existing Node needs a recovery authorization instead.
    if store.get_nodes().contains_key(&name) {
        return None;
    }
    let join_until = Timestamp::from_second(now.as_second() + JOIN_PERIOD.as_secs()).ok();
    Some(Fix::ListHost {
        name,
        addresses: Vec::new(),
        join_until,
    })
}

fn build_listing_step(store: &Store, name: &Name, proposal: Proposal) -> Step {
    let addresses = match &proposal.fixes[..] {
        [Fix::ListHost { addresses, .. }] if !addresses.is_empty() => {
            format!(" with {}", text::format_list(addresses))
        }
        _ => String::new(),
    };
    Step {
        hosts: vec![name.to_string()],
        evidence: format!(
            "{name} matches no host. {}",
            describe_missing_inventory(store)
        ),
        check: format!(
            "Check that a machine of yours is {name}{addresses}, before you list it in the \
             policy's hosts."
        ),
        group_check: "Check that each name is that of a machine of yours, before you list it in \
                      the policy's hosts.",
        unverified_value: Some(name.to_string()),
        ..Step::new(
            Code::NoMatchingHost,
            "Unknown names are requested, and there is no inventory",
            proposal,
        )
    }
}
