//! What to verify before a remedy that trusts the requestor.

use rules::{
    decision::{Decision, Reason},
    inventory::Host,
    text,
};

use crate::{
    distribution::Distribution,
    remedy::{self, Remedy},
};

/// The remedy's step completes the last sentence.
pub(super) fn format_conditional_advice(
    decision: &Decision,
    reason: &Reason,
    remedy: &Remedy,
) -> Option<String> {
    let verify_values = |host: &Host, count, noun: &str| match count {
        1 => format!("Check on the console of {host} that this {noun} is its own. If it is,"),
        _ => format!(
            "Check on the console of {host} that each of the {count} values to be added is its \
             own {noun}. If so,"
        ),
    };
    let verify_name = |host: &Host| match &remedy::list_unowned_addresses(decision)[..] {
        [] => verify_values(host, 1, "name"),
        addresses => format!(
            "Check on the console of {host} that this name and {} are its own. If so,",
            text::format_list(addresses)
        ),
    };
    Some(match (reason, remedy) {
        (Reason::NoMatchingHost(_), Remedy::DeclareNames { host, .. }) => verify_name(host),
        (_, Remedy::DeleteNode { host, node, .. }) => {
            format!(
                "Check that {host} was reinstalled, or replaces the machine that was Node {node}. \
                 If so,"
            )
        }
        (_, Remedy::RecoverNode(node)) => {
            format!(
                "Node {node} is unreachable. Check on its console that its kubelet sent this CSR. \
                 If it did,"
            )
        }
        (_, Remedy::DeclareAddresses { host, addresses })
            if may_be_floating_address(decision, reason) =>
        {
            format!(
                "Do not declare a VIP or an address that moves between hosts: put a VIP in \
                 reservedAddresses and set {}. {}",
                Distribution::detect(decision.store).get_node_ip_setting(),
                verify_values(host, addresses.len(), "address")
            )
        }
        (Reason::UntrustedDomain { name, host }, _) => format!(
            "If all your hosts are named under {}, add it to the policy's domains or pass \
             --domain. Otherwise: {}",
            name.get_domain().unwrap_or_default(),
            verify_name(host)
        ),
        (Reason::MissingJoinUntil(host), _) => format!(
            "Check on the console of {host} that it sent this CSR. If it did, add joinUntil with \
             a timestamp in the near future to its entry, or"
        ),
        (_, Remedy::DeclareNames { host, names }) => verify_values(host, names.len(), "name"),
        (_, Remedy::DeclareAddresses { host, addresses }) => {
            verify_values(host, addresses.len(), "address")
        }
        (_, Remedy::RecoverHost(host)) => {
            format!("Check on the console of {host} that its kubelet sent this CSR. If it did,")
        }
        (_, Remedy::RecoverCsr(_)) => {
            format!(
                "One host gets one name. Check on its console that its hostname is {}. If it is,",
                text::format_list(&decision.csr.node)
            )
        }
        _ => return None,
    })
}

/// Whether the address of `reason` may be a VIP or a moving lease: another machine has had it, or
/// the CSR has several of its family.
fn may_be_floating_address(decision: &Decision, reason: &Reason) -> bool {
    match reason {
        Reason::AddressOfAnotherHost { .. } | Reason::AddressOfAnotherNode { .. } => true,
        Reason::AddressNotInInventory { address, .. } => decision
            .csr
            .parsed
            .addresses
            .iter()
            .any(|other| other != address && other.is_ipv4() == address.is_ipv4()),
        _ => false,
    }
}
