//! The advice for a reason whose specific cause the store shows.

use std::net::IpAddr;

use rules::{
    decision::{Decision, Reason},
    inventory::{Defect, Host, NotLiveCause, Requestor},
    model::{
        csr::{CsrError, CsrType, KeyError, ShapeError},
        name::Name,
        node::Readiness,
        resource::Kind,
    },
    store::{AddressEvidence, HostSet, Reservation, Store, TrackingReader},
    text,
};

use crate::{
    distribution::Distribution,
    remedy::{self, Remedy},
    root_cause::find_requestor_host,
};

/// Where OpenShift keeps the Machines that Cluster API manages.
const OPENSHIFT_CLUSTER_API_NAMESPACE: &str = "openshift-cluster-api";

pub(super) fn format_situational_advice<'a>(
    decision: &Decision<'a>,
    reason: &Reason<'a>,
    remedy: &Remedy,
) -> Option<String> {
    if let Some(advice) = get_unmatched_node_advice(decision, reason) {
        return Some(advice.into());
    }
    match reason {
        Reason::InvalidCsr(ShapeError::Pkcs10(CsrError::Key(error))) => {
            format_key_advice(decision, error)
        }
        Reason::PlaceholderName(_) => {
            let sources = Distribution::detect(decision.store).get_hostname_sources();
            Some(format!(
                "Set the machine's hostname ({sources}) and restart its kubelet."
            ))
        }
        Reason::NoMatchingHost(name) => Some(format_unmatched_name_advice(decision, name, remedy)),
        Reason::NodeExists(_)
        | Reason::JoinWindowClosed { .. }
        | Reason::HostAlreadyJoined { .. } => format_existing_node_advice(decision, reason),
        Reason::HostNotLive { host, .. } => get_not_live_advice(host).map(String::from),
        Reason::AmbiguousName { name, hosts } => format_name_conflict(decision, name, hosts),
        Reason::NameOfAnotherHost { name, owners, .. } => {
            format_name_conflict(decision, name, owners)
        }
        Reason::AddressOfAnotherHost {
            address,
            host,
            owners,
            ..
        } => {
            let owner = owners.list_hosts().find(|owner| !owner.is_same(host))?;
            let evidence =
                TrackingReader::new(decision.store).get_address_evidence(*address, owner)?;
            let AddressEvidence::Listed(evidence) = evidence else {
                return None;
            };
            Some(format!(
                "Check which machine has this address. If it has moved, remove it from {}.",
                evidence.format_source()
            ))
        }
        Reason::ReservedAddress {
            address,
            reservation,
            host,
        } => Some(format_reserved_address_advice(
            decision.store,
            *address,
            *reservation,
            *host,
        )),
        Reason::WrongRequestor { expected, .. } => {
            format_wrong_requestor_advice(decision, expected)
        }
        Reason::RequestorOfAnotherHost(owner) => format_listed_twice_advice(decision, owner),
        Reason::HostRequestorUnknown { expected, .. }
            if expected.source.kind == Kind::KubeadmConfig =>
        {
            Some(
                "Wait until that KubeadmConfig exists, or correct it. For a dump, add the output \
                 of `kubectl get kubeadmconfigs -o yaml`, which holds secrets."
                    .into(),
            )
        }
        _ => None,
    }
}

/// For a Node that is decided although it matches no host.
fn get_unmatched_node_advice(decision: &Decision, reason: &Reason) -> Option<&'static str> {
    Some(match reason {
        Reason::AddressNotInInventory { host, .. } if host.is_node() => {
            "Check on the Node's console that this address is its own. If it is, add it to the \
             policy's addressRanges."
        }
        Reason::AddressOfAnotherNode { host, .. } | Reason::AddressOfAnotherHost { host, .. }
            if host.is_node() =>
        {
            "Do not approve it: this node could impersonate the other machine. Correct the \
             kubelet's --node-ip, or delete the other object if it is stale."
        }
        Reason::NameNotInInventory { host, .. } if host.is_node() => {
            "Check on the Node's console that this name is its own. If it is, list the machine \
             with its names in the policy's hosts."
        }
        Reason::AddressOfAnotherNode { .. } | Reason::AddressOfAnotherHost { .. }
            if decision.recovered_node.is_some() =>
        {
            "Check on the Node's console that the address is its own. If it is, declare the Node's \
             name and this address on its host."
        }
        _ => return None,
    })
}

/// The parameter set of an ML-DSA key (FIPS 204), as a kubelet's configuration spells it.
pub(crate) fn get_ml_dsa_name(oid: &str) -> Option<&'static str> {
    match oid {
        "2.16.840.1.101.3.4.3.17" => Some("ML-DSA-44"),
        "2.16.840.1.101.3.4.3.18" => Some("ML-DSA-65"),
        "2.16.840.1.101.3.4.3.19" => Some("ML-DSA-87"),
        _ => None,
    }
}

fn format_key_advice(decision: &Decision, error: &KeyError) -> Option<String> {
    let KeyError::KeyType { oid } = error else {
        return None;
    };
    let algorithm = get_ml_dsa_name(oid)?;
    let setting = match decision.csr.csr_type {
        CsrType::Serving => "serverCertificateKeyAlgorithm",
        _ => "clientCertificateKeyAlgorithm",
    };
    Some(format!(
        "This release cannot verify an {algorithm} signature. Set {setting} to ECDSA-P256 in the \
         KubeletConfiguration, and restart the kubelet."
    ))
}

fn format_unmatched_name_advice(decision: &Decision, name: &Name, remedy: &Remedy) -> String {
    let store = decision.store;
    if let Some(host) = find_requestor_host(store, decision.csr) {
        return format!(
            "It was sent with the credential of host {host}. If that machine's hostname is \
             {name}, declare the name on that host."
        );
    }
    let advice = match &remedy::list_unowned_addresses(decision)[..] {
        _ if *remedy == Remedy::ListHosts => get_no_inventory_advice(store).into(),
        [] => "Find out which machine sent the CSR. If it is yours, add this name to its host's \
               metal-csr-approver/names annotation or to the policy's hosts."
            .into(),
        addresses => format!(
            "Find out which machine sent the CSR. If it is yours, declare both the name {name} \
             and the addresses {} in its host's annotations or in the policy's hosts.",
            text::format_list(addresses)
        ),
    };
    let namespace = OPENSHIFT_CLUSTER_API_NAMESPACE;
    if Distribution::detect(store) == Distribution::OpenShift
        && !store.settings.namespaces.contains(namespace)
    {
        format!("{advice} If Cluster API manages it, also pass --inventory-namespace {namespace}.")
    } else {
        advice
    }
}

fn get_no_inventory_advice(store: &Store) -> &'static str {
    match Distribution::detect(store) {
        Distribution::OpenShift => {
            "There is no inventory. Check --inventory-namespace, or list your hosts in a policy: \
             `hosts --import FILE` converts install-config.yaml, agent-config.yaml or a libvirt \
             network."
        }
        Distribution::Talos | Distribution::Other => {
            "There is no inventory. For serving CSRs, set trustRegisteredNodes and addressRanges \
             in a policy. Otherwise check --inventory-namespace, or list your hosts in a policy."
        }
    }
}

fn format_existing_node_advice<'a>(decision: &Decision<'a>, reason: &Reason<'a>) -> Option<String> {
    let is_running = |name: &Name| {
        decision
            .store
            .get_nodes()
            .get(name)
            .is_some_and(|node| node.readiness != Readiness::Unreachable)
            && remedy::get_stale_heartbeat_age(decision, name).is_none()
    };
    let has_running_node = || {
        decision.list_reasons().any(|other| {
            matches!(*other, Reason::NodeExists(node) | Reason::HostAlreadyJoined { node, .. } if is_running(node))
        })
    };
    let has_previous_node = || {
        decision
            .list_reasons()
            .any(|other| remedy::find_previous_node(decision, other).is_some())
    };
    Some(match reason {
        Reason::NodeExists(node) if !is_running(node) => {
            "The control plane is about to mark this Node unreachable, as it does within a minute \
             or so of starting. It can then be recovered."
                .into()
        }
        Reason::JoinWindowClosed { .. } if has_running_node() && !has_previous_node() => {
            "The host's Node is running, so it needs no new certificate.".into()
        }
        Reason::HostAlreadyJoined { node, .. } if is_running(node) => format!(
            "One host gets one name, and Node {node} is running. Find out which machine sent the \
             CSR. If this host's name changed by accident, change it back."
        ),
        _ => return None,
    })
}

fn get_not_live_advice(host: &Host) -> Option<&'static str> {
    match &host.status.get_cause()?.defect {
        Defect::NotLive(NotLiveCause::MachinePhase(phase)) if &**phase == "Failed" => Some(
            "A Failed Machine cannot be corrected. If the host should join, delete the Machine so \
             that a new one provisions it again.",
        ),
        Defect::NoMachine => Some(
            "It is a spare, which may join only once a Machine owns it. Find out who sent the CSR.",
        ),
        Defect::NotLive(NotLiveCause::Paused) => {
            Some("If the host should join, remove that annotation.")
        }
        _ => None,
    }
}

fn format_reserved_address_advice(
    store: &Store,
    address: IpAddr,
    reservation: Reservation,
    host: Option<&Host>,
) -> String {
    let setting = Distribution::detect(store).get_node_ip_setting();
    let evidence =
        host.and_then(|host| TrackingReader::new(store).get_address_evidence(address, host));
    match (reservation, evidence) {
        (Reservation::Policy, Some(evidence)) if evidence.is_declared() => format!(
            "{address} is both listed, in {evidence}, and reserved, and reservedAddresses takes \
             precedence. If it belongs to this host alone, remove it from reservedAddresses. If \
             it is a VIP, remove it from the host, and set {setting} to the machine's own address."
        ),
        _ => format!("Do not approve it. Set {setting} to the machine's own address."),
    }
}

fn format_wrong_requestor_advice(decision: &Decision, expected: &Requestor) -> Option<String> {
    if expected.is_declared() {
        return None;
    }
    let has_joined = decision.host?.get_node_ref().is_some();
    Some(if has_joined {
        "Find out who sent the CSR. This Machine has joined before, so a recovery authorization \
         waives its join token."
            .into()
    } else {
        format!(
            "Find out who sent the CSR: a Machine joins with its own token, which is in \
             spec.joinConfiguration.discovery of {}. If that token has expired, pass the same \
             value to `kubeadm token create`, and join with it again.",
            expected.source
        )
    })
}

/// A machine whose hostname was listed as a host of its own, instead of being declared on `owner`.
fn format_listed_twice_advice(decision: &Decision, owner: &Host) -> Option<String> {
    let listed = decision
        .host
        .filter(|host| host.is_policy_only() && host.get_requestor().is_none())?;
    let has_no_node = TrackingReader::new(decision.store)
        .find_nodes_of_host(owner)
        .is_empty();
    (has_no_node && !owner.is_policy_only()).then(|| {
        format!(
            "The policy's host {listed} and host {owner} may be one machine. Check its hostname \
             on the console of {owner}. If they are, remove that entry, and add the name to the \
             annotation metal-csr-approver/names of {}.",
            owner
                .get_machine()
                .unwrap_or(owner.get_primary_record())
                .key
        )
    })
}

/// Names the declaration by which another of `owners` has `name`, if it is declared.
fn format_name_conflict<'a>(
    decision: &Decision<'a>,
    name: &Name,
    owners: &HostSet<'a>,
) -> Option<String> {
    let owner = owners
        .list_hosts()
        .find(|owner| decision.host.is_none_or(|host| !host.is_same(owner)))?;
    let evidence = TrackingReader::new(decision.store).get_name_evidence(name, owner)?;
    let source = evidence
        .origin
        .is_declared()
        .then(|| evidence.format_source())?;
    Some(format!(
        "Check which machine is {name}. {source} declares that name: remove it there if it is \
         wrong."
    ))
}
