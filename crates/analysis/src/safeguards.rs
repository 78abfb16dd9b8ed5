//! The names and addresses that no suggested fix includes, because a requestor could use the
//! suggestion to impersonate a host, the gateway or the API server.

use std::net::IpAddr;

use ipnet::IpNet;
use rules::{
    decision::Decision,
    model::{csr::CsrType, name::Name},
    store::Store,
};

use crate::root_cause::find_requestor_host;

pub(crate) const ENDPOINT_ADVICE: &str = "Never approve a VIP or a load balancer: set the kubelet's --node-ip to the machine's own address. If the endpoint belongs to the cluster's only control-plane host, add it to that host's annotation metal-csr-approver/addresses or metal-csr-approver/names.";

pub(crate) fn list_machine_networks(store: &Store) -> impl Iterator<Item = IpNet> {
    store.list_platform_objects().flat_map(|platform| platform.machine_networks.iter().map(IpNet::trunc))
}

/// The machine network that contains `address`, else its /24 or /64.
pub(crate) fn get_network(store: &Store, address: IpAddr) -> IpNet {
    let configured = list_machine_networks(store).find(|network| network.contains(&address));
    configured.unwrap_or_else(|| IpNet::new_assert(address, if address.is_ipv4() { 24 } else { 64 }).trunc())
}

/// The first usable address of `network`, which is usually its gateway.
pub(crate) fn get_gateway_address(network: IpNet) -> Option<IpAddr> {
    network.hosts().find(|address| *address != network.network())
}

/// Why `address` is unlikely to be a host's own. It completes "ADDRESS is ...".
pub(crate) fn describe_protected_address(store: &Store, address: IpAddr) -> Option<&'static str> {
    if store.settings.flags.server_address == Some(address) {
        Some("the API server's address in the kubeconfig")
    } else if get_gateway_address(get_network(store, address)) == Some(address) {
        Some("the first address of its network, which is usually the gateway")
    } else {
        None
    }
}

/// The advice that replaces a declaration of `names` and `addresses` for the CSR of `decision`, if
/// that must not be suggested.
pub(crate) fn find_declaration_objection(decision: &Decision, names: &[Name], addresses: &[IpAddr]) -> Option<String> {
    let store = decision.store;
    let is_unverified = |name: &&Name| {
        name.get_trusted_label(store.get_trusted_domains()).is_none() && !store.get_nodes().contains_key(*name)
    };
    let has_own_credential =
        decision.csr.csr_type == CsrType::Serving || find_requestor_host(store, decision.csr).is_some();
    if !has_own_credential && let Some(domain) = names.iter().filter(is_unverified).find_map(Name::get_domain) {
        return Some(format!(
            "Only a bootstrap credential requests this name. If your DHCP or DNS assigns {domain} to your hosts, add it to the policy's domains or pass --domain. Otherwise find out who sent the CSR."
        ));
    }
    addresses.iter().find_map(|address| {
        let description = describe_protected_address(store, *address)?;
        Some(format!(
            "No command is suggested: {address} is {description}, and the node could impersonate it. Correct the kubelet's --node-ip. Only if the host's console shows that address as its own, add it to the host's annotation metal-csr-approver/addresses or to its policy entry."
        ))
    })
}
