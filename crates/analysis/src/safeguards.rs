//! The names and addresses that no suggested fix includes, because a requestor could use the
//! suggestion to impersonate a host, the gateway or the API server.

use std::net::IpAddr;

use ipnet::IpNet;
use rules::{
    decision::Decision,
    inventory::Host,
    model::{csr::CsrType, name::Name},
    store::{Store, TrackingReader},
    text,
};

use crate::root_cause::find_requestor_host;

/// Keeps advice that lists requested values within the size limit of a remedy.
const MAX_LISTED_BYTES: usize = 300;
pub(crate) const ENDPOINT_ADVICE: &str = "Never approve a VIP or a load balancer: set the kubelet's --node-ip to the machine's own \
     address. If the endpoint belongs to the cluster's only control-plane host, add it to that \
     host's annotation metal-csr-approver/addresses or metal-csr-approver/names.";

pub(crate) fn list_machine_networks(store: &Store) -> impl Iterator<Item = IpNet> {
    store
        .list_platform_objects()
        .flat_map(|platform| platform.machine_networks.iter().map(IpNet::trunc))
}

/// The machine network that contains `address`, else its /24 or /64.
pub(crate) fn get_network(store: &Store, address: IpAddr) -> IpNet {
    let configured = list_machine_networks(store).find(|network| network.contains(&address));
    configured.unwrap_or_else(|| {
        IpNet::new_assert(address, if address.is_ipv4() { 24 } else { 64 }).trunc()
    })
}

/// The first usable address of `network`, which is usually its gateway.
pub(crate) fn get_gateway_address(network: IpNet) -> Option<IpAddr> {
    network
        .hosts()
        .find(|address| *address != network.network())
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

/// False if the cluster's machine networks are unknown.
pub(crate) fn is_outside_machine_networks(store: &Store, address: IpAddr) -> bool {
    let mut networks = list_machine_networks(store).peekable();
    networks.peek().is_some() && !networks.any(|network| network.contains(&address))
}

/// Those of `names` and `addresses` that nothing but the requestor's word supports. No printed
/// command includes one: an operator must type it.
pub(crate) fn list_unverified_values(
    decision: &Decision,
    names: &[Name],
    addresses: &[IpAddr],
) -> Vec<String> {
    let (store, csr) = (decision.store, decision.csr);
    let is_in_use = |node: &&Name| {
        csr.csr_type == CsrType::Serving
            || store.get_nodes().contains_key(*node)
            || find_requestor_host(store, csr).is_some()
    };
    let own_name = csr.node.as_ref().filter(is_in_use);
    let own_names: Vec<Name> = own_name
        .iter()
        .flat_map(|node| node.list_variants(store.get_trusted_domains()))
        .collect();
    let names = names.iter().filter(|name| !own_names.contains(name));
    let addresses = addresses
        .iter()
        .filter(|address| is_outside_machine_networks(store, **address));
    names
        .map(Name::to_string)
        .chain(addresses.map(IpAddr::to_string))
        .collect()
}

/// The advice that replaces a command for `values`, from [`list_unverified_values`].
pub(crate) fn format_unverified_advice(host: &Host, values: &[String]) -> String {
    format!(
        "No command is suggested, because only the requestor says that {host} has {}. If its \
         console shows that, declare it in the host's annotations or policy entry, or with \
         `diagnose --apply`.",
        text::truncate_text(&text::format_list(values), MAX_LISTED_BYTES)
    )
}

/// The advice that replaces a declaration of `names` and `addresses` on `host` for the CSR of
/// `decision`, if that must never be suggested.
pub(crate) fn find_declaration_objection(
    decision: &Decision,
    host: &Host,
    names: &[Name],
    addresses: &[IpAddr],
) -> Option<String> {
    let store = decision.store;
    let is_unverified = |name: &&Name| {
        name.get_trusted_label(store.get_trusted_domains())
            .is_none()
            && !store.get_nodes().contains_key(*name)
    };
    let has_own_credential = decision.csr.csr_type == CsrType::Serving
        || find_requestor_host(store, decision.csr).is_some();
    if !has_own_credential
        && let Some(domain) = names
            .iter()
            .filter(is_unverified)
            .find_map(Name::get_domain)
    {
        return Some(format!(
            "Only a bootstrap credential requests this name. If your DHCP or DNS assigns {domain} \
             to your hosts, add it to the policy's domains or pass --domain. Otherwise find out \
             who sent the CSR."
        ));
    }
    for name in names {
        let Some(label) = name.get_first_label().and_then(Name::parse_node_name) else {
            continue;
        };
        let owners = TrackingReader::new(store).find_hosts_by_name(&label);
        if let Some(owner) = owners.list_hosts().find(|owner| !owner.is_same(host)) {
            return Some(format!(
                "Do not declare {name}: its first label matches host {owner}, which this node \
                 could impersonate."
            ));
        }
    }
    addresses.iter().find_map(|address| {
        let description = describe_protected_address(store, *address)?;
        Some(format!(
            "No command is suggested: {address} is {description}, and the node could impersonate \
             it. Correct the kubelet's --node-ip. Only if the host's console shows that address \
             as its own, add it to the host's annotation metal-csr-approver/addresses or to its \
             policy entry."
        ))
    })
}
