//! The situations in which a hold's reasons are only symptoms, so that their usual remedy would be
//! wrong. For people only: no decision reads it.

use std::net::IpAddr;

use jiff::Timestamp;
use rules::{
    decision::{Decision, Reason},
    inventory::{ClusterRef, Defect, Host, InventoryRecord, RecordCondition},
    model::{
        csr::{Csr, CsrType},
        name::Name,
        node::Node,
        resource::{Key, Kind},
    },
    store::{Store, TrackingReader},
    text,
};

/// A kubelet has a few addresses, and a requestor may list hundreds.
const MAX_COMPARED_ADDRESSES: usize = 8;
/// Any number of Nodes may report one address.
const MAX_COMPARED_NODES: usize = 8;

pub enum RootCause<'a> {
    Unreconciled(Unreconciled<'a>),
    Renamed(Rename<'a>),
    /// The annotations of `node` place its Machine in a namespace from which none was read.
    MachineNotRead {
        node: &'a Name,
        namespace: &'a str,
    },
}

/// Why Cluster API does not keep a Machine's names and addresses current.
#[derive(Clone, Copy)]
pub enum Unreconciled<'a> {
    PausedCluster(&'a Key),
    PausedMachine(&'a Key),
    /// The Machine has no status, as after `clusterctl move` or a restore.
    NoStatus(&'a Key),
}

/// A name that matches no host, and that appeared with the address of a Node that had stopped.
pub struct Rename<'a> {
    pub new_name: &'a Name,
    pub old_node: &'a Node,
    pub address: IpAddr,
}

impl RootCause<'_> {
    pub(crate) fn format_evidence(&self) -> String {
        match self {
            Self::Unreconciled(
                Unreconciled::PausedCluster(key) | Unreconciled::PausedMachine(key),
            ) => {
                format!("{key} is paused, so Cluster API records no address and no Node for it.")
            }
            Self::Unreconciled(Unreconciled::NoStatus(key)) => {
                format!("{key} has no status, as after a move or a restore.")
            }
            Self::MachineNotRead { node, namespace } => format!(
                "The annotations of Node {node} place its Machine in namespace {}, from which \
                 none was read.",
                text::quote_text(namespace)
            ),
            Self::Renamed(Rename {
                new_name,
                old_node,
                address,
            }) => format!(
                "Node {} is unreachable, and {new_name} has since appeared with its address \
                 {address}.",
                old_node.name
            ),
        }
    }

    pub(crate) fn get_advice(&self) -> &'static str {
        match self {
            Self::Unreconciled(Unreconciled::NoStatus(_)) => {
                "Check that the controllers of Cluster API and of its provider run, and wait for \
                 them to fill in the status. Declare nothing meanwhile."
            }
            Self::Unreconciled(_) => {
                "If `clusterctl move` paused it, let the move finish, and point \
                 --inventory-kubeconfig at the new management cluster. Otherwise unpause it: \
                 remove spec.paused or the annotation cluster.x-k8s.io/paused. Declare nothing \
                 meanwhile."
            }
            Self::MachineNotRead { .. } => {
                "If that namespace has this cluster's Machines, pass it as --inventory-namespace. \
                 If they are in a management cluster, which `clusterctl move` may have changed, \
                 add --inventory-kubeconfig, or --inventory-from for a dump. Without access to \
                 them, list the hosts in a policy, or set trustRegisteredNodes."
            }
            Self::Renamed(_) => {
                "Check the hostname on the console of the machine with that address. If it changed \
                 by accident, change it back, restart the kubelet and delete the new Node. To keep \
                 the new name, delete the unreachable Node and run `diagnose` again."
            }
        }
    }
}

/// The planner proposes no fix for a hold that has a root cause.
pub fn find_root_cause<'a>(decision: &Decision<'a>) -> Option<RootCause<'a>> {
    let (store, csr) = (decision.store, decision.csr);
    if decision
        .list_reasons()
        .any(|reason| matches!(reason, Reason::InvalidCsr(_)))
    {
        return None;
    }
    let first_reason = decision.list_reasons().next()?;
    if csr.csr_type == CsrType::Serving
        && let Some(rename) = find_rename(
            store,
            csr.node.as_ref()?,
            &csr.parsed.addresses,
            csr.spec.created_at?,
        )
    {
        return Some(RootCause::Renamed(rename));
    }
    if let Reason::NoMatchingHost(name) = first_reason
        && let Some(root_cause) = find_unread_machine(store, name)
    {
        return Some(root_cause);
    }
    let unreconciled = match *first_reason {
        Reason::AddressNotInInventory { host, .. } | Reason::NameNotInInventory { host, .. } => {
            find_unreconciled_machine(store, host)
        }
        Reason::HostNotLive { host, .. }
            if host.status.get_cause()?.defect == Defect::NoHardware =>
        {
            find_unreconciled_machine(store, host)
        }
        Reason::NoMatchingHost(name) => match find_requestor_host(store, csr) {
            Some(host) => find_unreconciled_machine(store, host),
            None if store.get_nodes().contains_key(name) => {
                find_paused_cluster(store).map(Unreconciled::PausedCluster)
            }
            None => None,
        },
        _ => None,
    };
    unreconciled.map(RootCause::Unreconciled)
}

/// The only host whose own credential sent the first client CSR `csr`, whatever name it requests.
pub fn find_requestor_host<'a>(store: &'a Store, csr: &Csr) -> Option<&'a Host> {
    let reader = TrackingReader::new(store);
    let hosts: Vec<&Host> = reader
        .list_requestor_hosts(&csr.spec.username)
        .take(2)
        .collect();
    match hosts[..] {
        [host] if csr.is_first_client() => Some(host),
        _ => None,
    }
}

/// `seen_at` is the creation time of the CSR or the Node that has `new_name` and `addresses`.
pub(crate) fn find_rename<'a>(
    store: &'a Store,
    new_name: &'a Name,
    addresses: &[IpAddr],
    seen_at: Timestamp,
) -> Option<Rename<'a>> {
    let reader = TrackingReader::new(store);
    if !reader.find_hosts_by_name(new_name).is_empty() {
        return None;
    }
    // A Node that already ran beside the other one has taken over a VIP or a lease instead.
    let appeared_at = reader
        .get_node(new_name.as_str())
        .and_then(|node| node.created_at)
        .unwrap_or(seen_at);
    let had_stopped = |node: &&Node| {
        node.get_unreachable_since()
            .is_some_and(|since| since <= appeared_at)
    };
    let addresses = addresses.iter().copied().take(MAX_COMPARED_ADDRESSES);
    addresses
        .filter(|address| reader.get_address_reservation(*address).is_none())
        .find_map(|address| {
            let reporting_names = reader
                .list_nodes_by_address(address)
                .filter(|name| *name != new_name);
            let reporting_nodes = reporting_names
                .take(MAX_COMPARED_NODES)
                .filter_map(|name| reader.get_node(name.as_str()));
            let owner_nodes = reader
                .find_sole_owner(address)
                .map_or_default(|host| reader.find_nodes_of_host(host));
            let old_node = reporting_nodes.chain(owner_nodes).find(had_stopped)?;
            Some(Rename {
                new_name,
                old_node,
                address,
            })
        })
}

/// With no inventory at all, any Node shows where the Machines are, also for a new name.
fn find_unread_machine<'a>(store: &'a Store, name: &Name) -> Option<RootCause<'a>> {
    let has_no_inventory = store.get_inventory().list_hosts().next().is_none();
    let node = match store.get_nodes().get(name) {
        Some(node) => node,
        None if has_no_inventory => store.get_nodes().values().next()?,
        None => return None,
    };
    let mut namespaces = node
        .machine_locations
        .iter()
        .map(|(_, namespace)| &**namespace);
    let namespace = namespaces
        .find(|namespace| has_no_inventory || !store.settings.namespaces.contains(*namespace))?;
    Some(RootCause::MachineNotRead {
        node: &node.name,
        namespace,
    })
}

pub(crate) fn find_unreconciled_machine<'a>(
    store: &'a Store,
    host: &'a Host,
) -> Option<Unreconciled<'a>> {
    let machine = host.get_record(Kind::ClusterApiMachine)?;
    if let Some(cluster) =
        list_paused_clusters(store).find(|cluster| is_in_cluster(machine, cluster))
    {
        Some(Unreconciled::PausedCluster(cluster))
    } else if machine.has_condition(&RecordCondition::Paused) {
        Some(Unreconciled::PausedMachine(&machine.key))
    } else if machine.state.is_empty() && host.list_addresses().next().is_none() {
        Some(Unreconciled::NoStatus(&machine.key))
    } else {
        None
    }
}

fn is_in_cluster(machine: &InventoryRecord, cluster: &Key) -> bool {
    machine.key.namespace == cluster.namespace
        && machine
            .cluster
            .as_ref()
            .is_some_and(|own| own.name == cluster.name)
}

/// Our own Cluster, if it is paused.
fn find_paused_cluster(store: &Store) -> Option<&Key> {
    let scope = store.get_inventory().get_scope();
    list_paused_clusters(store).find(|key| {
        let cluster = ClusterRef {
            name: key.name.clone(),
            namespace: Some(key.namespace.clone()),
        };
        scope.cluster_names.is_empty() || scope.includes_cluster(&cluster)
    })
}

fn list_paused_clusters(store: &Store) -> impl Iterator<Item = &Key> {
    let platforms = TrackingReader::new(store).list_platform_objects();
    platforms
        .filter(|(_, platform)| platform.is_paused)
        .map(|(key, _)| key)
}
