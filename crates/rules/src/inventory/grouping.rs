//! Sorts API objects into groups that each describe one machine.
//!
//! ```text
//! HardwareData ── BareMetalHost ──consumerRef── Machine
//!                  │         └────consumerRef── Metal3Machine ── Cluster API Machine ── KubeadmConfig
//!          label or boot MAC                          └── IPClaim or IPAddressClaim ── IPAddress
//!                Agent ── AgentMachine ── Cluster API Machine
//!
//! Hardware ──owner labels── (TinkerbellMachine) ──infrastructureRef── Cluster API Machine
//! ```

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use super::{InventoryRecord, Link, RecordCondition};
use crate::model::{
    address::Mac,
    resource::{Key, Kind},
};

type RecordsByKey<'a> = HashMap<&'a Key, &'a InventoryRecord>;

/// The groups, each sorted by key, and the Agents whose host has a newer one, with that one. Every
/// object that one of `records` links to must be among them, if it exists.
pub(super) fn group_records(
    records: &[Arc<InventoryRecord>],
) -> (Vec<Vec<Arc<InventoryRecord>>>, HashMap<&Key, &Key>) {
    let by_key: RecordsByKey = records
        .iter()
        .map(|record| (&record.key, &**record))
        .collect();
    let mut sets = DisjointSets::default();
    for record in records {
        for link in &record.links {
            if let Link::With(other) | Link::Needs(other) = link {
                sets.union(&record.key, other);
            }
        }
    }
    let (mut agents, mut superseded) = (Vec::new(), HashMap::new());
    for (host, host_agents) in group_agents_by_host(&by_key) {
        agents.push((host, &host_agents[0].key));
        superseded.extend(
            host_agents[1..]
                .iter()
                .map(|old| (&old.key, &host_agents[0].key)),
        );
    }
    let pairs = [
        pair_annotated_machines(&by_key),
        agents,
        pair_ip_allocations(&by_key),
        pair_tinkerbell_objects(&by_key),
    ];
    for (a, b) in pairs.into_iter().flatten() {
        sets.union(a, b);
    }
    let mut groups: HashMap<&Key, Vec<Arc<InventoryRecord>>> = HashMap::new();
    for record in records {
        groups
            .entry(sets.find_root(&record.key))
            .or_default()
            .push(record.clone());
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    for group in &mut groups {
        group.sort_by(|a, b| a.key.cmp(&b.key));
    }
    // An allocation or a KubeadmConfig that belongs to no machine is not a host.
    groups.retain(|group| group[0].get_kind().describes_machine());
    (groups, superseded)
}

fn list_links<'a>(
    records: &RecordsByKey<'a>,
) -> impl Iterator<Item = (&'a InventoryRecord, &'a Link)> {
    records
        .values()
        .flat_map(|record| record.links.iter().map(move |link| (*record, link)))
}

/// Machines whose annotation names a host with no consumer. A live one takes precedence over one
/// that is not.
fn pair_annotated_machines<'a>(records: &RecordsByKey<'a>) -> Vec<(&'a Key, &'a Key)> {
    let mut claims: HashMap<&Key, Vec<&InventoryRecord>> = HashMap::new();
    for (machine, link) in list_links(records) {
        if let Link::Claims(host) = link
            && records
                .get(host)
                .is_none_or(|host| !host.has_condition(&RecordCondition::Consumed))
        {
            claims.entry(host).or_default().push(machine);
        }
    }
    let mut pairs = Vec::new();
    for (host, mut machines) in claims {
        if machines
            .iter()
            .any(|machine| machine.get_not_live_cause().is_none())
        {
            machines.retain(|machine| machine.get_not_live_cause().is_none());
        }
        pairs.extend(machines.into_iter().map(|machine| (host, &machine.key)));
    }
    pairs
}

/// The Hardware and Machines that name one TinkerbellMachine.
fn pair_tinkerbell_objects<'a>(records: &RecordsByKey<'a>) -> Vec<(&'a Key, &'a Key)> {
    let mut first_keys: HashMap<&str, &Key> = HashMap::new();
    let mut pairs = Vec::new();
    for (record, link) in list_links(records) {
        if let Link::TinkerbellMachine(path) = link {
            pairs.push((*first_keys.entry(path).or_insert(&record.key), &record.key));
        }
    }
    pairs
}

/// Each host's Agents, its own first: the newest with its label or, with none, the newest
/// unlabelled one with its boot MAC.
fn group_agents_by_host<'a>(
    records: &RecordsByKey<'a>,
) -> BTreeMap<&'a Key, Vec<&'a InventoryRecord>> {
    let mut by_host: BTreeMap<&Key, Vec<&InventoryRecord>> = BTreeMap::new();
    let mut by_mac: HashMap<(&str, Mac), Vec<&InventoryRecord>> = HashMap::new();
    for agent in records
        .values()
        .filter(|record| record.get_kind() == Kind::Agent)
    {
        match agent.links.first() {
            Some(Link::Booted(host)) => by_host.entry(host).or_default().push(agent),
            _ => agent.macs.iter().for_each(|mac| {
                by_mac
                    .entry((&agent.key.namespace, *mac))
                    .or_default()
                    .push(agent);
            }),
        }
    }
    for (host, link) in list_links(records) {
        if let Link::BootMac(mac) = link
            && let Some(agents) = by_mac.get(&(&*host.key.namespace, *mac))
        {
            by_host.entry(&host.key).or_default().extend(agents);
        }
    }
    for agents in by_host.values_mut() {
        agents
            .sort_by_key(|agent| Reverse((!agent.links.is_empty(), agent.created_at, &agent.key)));
    }
    by_host
}

/// Metal3's and Cluster API's IPAM: addresses to their claims, and claims to the machine or host
/// they were made for.
fn pair_ip_allocations<'a>(records: &RecordsByKey<'a>) -> Vec<(&'a Key, &'a Key)> {
    let mut owners: HashMap<(&str, &str), Vec<&Key>> = HashMap::new();
    for (machine, link) in
        list_links(records).filter(|(record, _)| record.get_kind() == Kind::Metal3Machine)
    {
        if let Link::RenderedData(data) = link {
            owners
                .entry((&machine.key.namespace, data))
                .or_default()
                .push(&machine.key);
        }
    }
    for host in records.keys().filter(|key| key.kind == Kind::BareMetalHost) {
        owners
            .entry((&host.namespace, &host.name))
            .or_insert_with(|| vec![host]);
    }
    let find_pair = |(record, link): (&'a InventoryRecord, &'a Link)| match link {
        Link::RenderedData(data) | Link::ClaimPrefix(data)
            if matches!(record.get_kind(), Kind::IpClaim | Kind::ClusterApiIpClaim) =>
        {
            match owners.get(&(&*record.key.namespace, &**data))?[..] {
                // A Metal3Data that owns the claim is not the BareMetalHost of the same name.
                [owner]
                    if owner.kind == Kind::Metal3Machine
                        || matches!(link, Link::ClaimPrefix(_)) =>
                {
                    Some((&record.key, owner))
                }
                _ => None,
            }
        }
        Link::Answers(claim) => {
            let is_other_address =
                |link: &Link| matches!(link, Link::Allocated(address) if *address != record.key);
            (!records.get(claim)?.links.iter().any(is_other_address))
                .then_some((&record.key, claim))
        }
        _ => None,
    };
    list_links(records).filter_map(find_pair).collect()
}

/// Union-find over keys, so that two objects are also joined through a third that is missing.
#[derive(Default)]
struct DisjointSets<'a>(HashMap<&'a Key, &'a Key>);

impl<'a> DisjointSets<'a> {
    fn find_root(&mut self, mut key: &'a Key) -> &'a Key {
        while let Some(&parent) = self.0.get(key) {
            if let Some(&grandparent) = self.0.get(parent) {
                self.0.insert(key, grandparent);
            }
            key = parent;
        }
        key
    }

    fn union(&mut self, a: &'a Key, b: &'a Key) {
        let (a, b) = (self.find_root(a), self.find_root(b));
        if a != b {
            self.0.insert(a, b);
        }
    }
}
