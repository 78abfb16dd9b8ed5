//! The remedy of each reason as advice and a shell command. Every value in a command is quoted for the shell.

use std::{
    fmt::{self, Display},
    net::IpAddr,
};

use crate::remedy;
use rules::{
    decision::{Decision, Reason},
    inventory::{ADDRESSES_ANNOTATION, Defect, Host, HostStatus, NAMES_ANNOTATION, NotLiveCause, Origin},
    model::{name::Name, node::Readiness, resource::Kind},
    store::{AddressEvidence, HostSet, Reservation, Store, TrackingReader},
    text::{self, quote_shell_argument},
};

use crate::remedy::Remedy;

/// A longer command is replaced by advice, never truncated.
const MAX_COMMAND_BYTES: usize = 1000;
const MAX_ADVICE_BYTES: usize = 700;

/// Safe to print.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct RemedyText {
    /// What to verify, and the next step.
    pub advice: String,
    pub command: Option<String>,
}

impl Display for RemedyText {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.advice)?;
        self.command.iter().try_for_each(|command| write!(f, " {command}"))
    }
}

pub fn format_remedy<'a>(decision: &Decision<'a>, reason: &Reason<'a>) -> RemedyText {
    let (store, remedy) = (decision.store, remedy::get_remedy(decision, reason));
    let step = match &remedy {
        Remedy::DeclareNames { host, names } => {
            format_declaration(store, host, names, &remedy::list_unowned_addresses(decision))
        }
        Remedy::DeclareAddresses { host, addresses } => format_declaration(store, host, &[], addresses),
        Remedy::RecoverHost(host) => {
            RemedyText { advice: "authorize its recovery:".into(), command: Some(format_recovery_command(store, host)) }
        }
        Remedy::DeleteNode { host, node, needs_recovery } => {
            let deletion = format!("{}{} delete node {node}", get_cli_name(store), store.settings.flags.inventory);
            if !store.settings.cluster_names.is_empty() {
                // `flags.inventory` may lead to another cluster, which could have a Node of the same name.
                let recovery = if *needs_recovery { ", then pass this host to approve --recover --host" } else { "" };
                RemedyText { advice: format!("delete that Node in the cluster of this CSR{recovery}."), command: None }
            } else if *needs_recovery {
                RemedyText {
                    advice: "delete the Node and, because the Machine's nodeRef still names it, authorize the host:"
                        .into(),
                    command: Some(format!("{deletion} && {}", format_recovery_command(store, host))),
                }
            } else {
                RemedyText { advice: "delete the Node:".into(), command: Some(deletion) }
            }
        }
        Remedy::RecoverNode(_) => RemedyText {
            advice: "authorize the recovery of every unreachable Node:".into(),
            command: Some(format_own_command(store, "approve --recover --wait", None)),
        },
        Remedy::ListHosts if store.get_nodes().is_empty() => RemedyText { advice: String::new(), command: None },
        Remedy::ListHosts => RemedyText {
            advice: "To draft one from the present Nodes:".into(),
            command: Some(format_own_command(store, &format!("hosts --export{}", store.settings.flags.source), None)),
        },
        Remedy::CreateCredential(host) => {
            let host_id = quote_shell_argument(&host.format_id());
            let arguments = format!("credentials create {host_id} --output-directory credentials");
            RemedyText { advice: "Create one:".into(), command: Some(format_own_command(store, &arguments, None)) }
        }
        Remedy::RecoverCsr(csr_name) => RemedyText {
            advice: "authorize this CSR:".into(),
            command: Some(format_own_command(store, "approve --recover", Some(csr_name))),
        },
        Remedy::IdentifyHost(csr_name) => {
            let arguments = format!("explain{}", store.settings.flags.source);
            RemedyText {
                advice: "To list the most similar hosts:".into(),
                command: Some(format_own_command(store, &arguments, Some(csr_name))),
            }
        }
        Remedy::Manual => RemedyText { advice: String::new(), command: None },
    };
    let advice = format_conditional_advice(decision, reason, &remedy)
        .or_else(|| format_situational_advice(decision, reason, &remedy))
        .unwrap_or_else(|| get_advice(reason).into());
    let advice = text::escape_text(format!("{advice} {}", step.advice).trim_end());
    RemedyText { advice: text::truncate_text(&advice, MAX_ADVICE_BYTES), ..step }
}

/// For a remedy that trusts the requester: what to verify first. The remedy's step completes the last sentence.
fn format_conditional_advice(decision: &Decision, reason: &Reason, remedy: &Remedy) -> Option<String> {
    let verify_values = |host: &Host, count, noun: &str| match count {
        1 => format!("Check on the console of {host} that this {noun} is its own. If it is,"),
        _ => format!(
            "Check on the console of {host} that each of the {count} values to be added is its own {noun}. If so,"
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
            format!("Check that {host} was reinstalled, or replaces the machine that was Node {node}. If so,")
        }
        (_, Remedy::RecoverNode(node)) => {
            format!("Node {node} is unreachable. Check on its console that its kubelet sent this CSR. If it did,")
        }
        (_, Remedy::DeclareAddresses { host, addresses }) if may_be_floating_address(decision, reason) => format!(
            "Do not declare a VIP or an address that moves between hosts: put a VIP in reservedAddresses and set the kubelet's --node-ip. {}",
            verify_values(host, addresses.len(), "address")
        ),
        (Reason::UntrustedDomain { name, host }, _) => format!(
            "If all your hosts are named under {}, add it to the policy's domains or pass --domain. Otherwise: {}",
            name.get_domain().unwrap_or_default(),
            verify_name(host)
        ),
        (
            Reason::ReservedName { .. } | Reason::ReservedAddress { .. },
            Remedy::DeclareNames { host, .. } | Remedy::DeclareAddresses { host, .. },
        ) => {
            format!(
                "Never approve a VIP or a load balancer. Check that the endpoint belongs to {host} alone. If it does,"
            )
        }
        (Reason::MissingJoinUntil(host), _) => format!(
            "Check on the console of {host} that it sent this CSR. If it did, add joinUntil with a timestamp in the near future to its entry, or"
        ),
        (_, Remedy::DeclareNames { host, names }) => verify_values(host, names.len(), "name"),
        (_, Remedy::DeclareAddresses { host, addresses }) => verify_values(host, addresses.len(), "address"),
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

/// Whether the address of `reason` may be a VIP or a moving lease: another machine has had it, or the CSR has several
/// of its family.
fn may_be_floating_address(decision: &Decision, reason: &Reason) -> bool {
    match reason {
        Reason::AddressOfAnotherHost { .. } | Reason::AddressOfAnotherNode { .. } => true,
        Reason::AddressNotInInventory { address, .. } => {
            decision.csr.parsed.addresses.iter().any(|other| other != address && other.is_ipv4() == address.is_ipv4())
        }
        _ => false,
    }
}

/// Advice that replaces [`get_advice`] where the store shows a more specific cause.
fn format_situational_advice<'a>(decision: &Decision<'a>, reason: &Reason<'a>, remedy: &Remedy) -> Option<String> {
    let reader = TrackingReader::new(decision.store);
    let is_running = |name: &Name| {
        reader.get_node(name.as_str()).is_some_and(|node| node.readiness != Readiness::Unreachable)
            && remedy::get_stale_heartbeat_age(decision, name).is_none()
    };
    let has_running_node = || {
        decision.list_reasons().any(|other| {
            matches!(*other, Reason::NodeExists(node) | Reason::HostAlreadyJoined { node, .. } if is_running(node))
        })
    };
    let has_previous_node =
        || decision.list_reasons().any(|other| remedy::find_previous_node(decision, other).is_some());
    Some(match reason {
        Reason::AddressNotInInventory { host, .. } if host.is_node() => {
            "Check on the Node's console that this address is its own. If it is, add it to the policy's addressRanges.".into()
        }
        Reason::AddressOfAnotherNode { host, .. } | Reason::AddressOfAnotherHost { host, .. } if host.is_node() => {
            "Do not approve it: this node could impersonate the other machine. Correct the kubelet's --node-ip, or delete the other object if it is stale.".into()
        }
        Reason::NameNotInInventory { host, .. } if host.is_node() => {
            "Check on the Node's console that this name is its own. If it is, list the machine with its names in the policy's hosts.".into()
        }
        Reason::AddressOfAnotherNode { .. } | Reason::AddressOfAnotherHost { .. } if decision.recovered_node.is_some() => {
            "Check on the Node's console that the address is its own. If it is, declare the Node's name and this address on its host.".into()
        }
        Reason::NoMatchingHost(_) if *remedy == Remedy::ListHosts => {
            "There is no inventory. Check --inventory-namespace, or list your hosts in a policy: `hosts --import FILE` converts install-config.yaml, agent-config.yaml or a libvirt network.".into()
        }
        Reason::NoMatchingHost(name) if let addresses @ [_, ..] = &remedy::list_unowned_addresses(decision, )[..] => format!(
            "Find out which machine sent the CSR. If it is yours, declare both the name {name} and the addresses {} in its host's annotations or in the policy's hosts.",
            text::format_list(addresses)
        ),
        Reason::NodeExists(node) if !is_running(node) => {
            "The control plane is about to mark this Node unreachable, as it does within a minute or so of starting. It can then be recovered.".into()
        }
        Reason::JoinWindowClosed { .. } if has_running_node() && !has_previous_node() => {
            "The host's Node is running, so it needs no new certificate.".into()
        }
        Reason::HostAlreadyJoined { node, .. } if is_running(node) => format!(
            "One host gets one name, and Node {node} is running. Find out which machine sent the CSR. If this host's name changed by accident, change it back."
        ),
        Reason::HostNotLive { host, .. } => match &host.status.get_cause()?.defect {
            Defect::NotLive(NotLiveCause::MachinePhase(phase)) if &**phase == "Failed" => {
                "A Failed Machine cannot be corrected. If the host should join, delete the Machine so that a new one provisions it again.".into()
            }
            Defect::NotLive(NotLiveCause::Paused) => "If the host should join, remove that annotation.".into(),
            _ => return None,
        },
        Reason::AmbiguousName { name, hosts } => format_name_conflict(decision, name, hosts)?,
        Reason::NameOfAnotherHost { name, owners, .. } => format_name_conflict(decision, name, owners)?,
        Reason::AddressOfAnotherHost { address, host, owners, .. } => {
            let owner = owners.list_hosts().find(|owner| !owner.is_same(host))?;
            let AddressEvidence::Listed(evidence) = reader.get_address_evidence(*address, owner)? else { return None };
            format!("Check which machine has this address. If it has moved, remove it from {}.", evidence.format_source())
        }
        Reason::WrongRequestor { expected, .. } if !expected.is_declared() => {
            "Find out who sent the CSR: a Machine joins with its own token. Once it has joined or its window has closed, a recovery authorization waives that token.".into()
        }
        Reason::HostRequestorUnknown { expected, .. } if expected.source.kind == Kind::KubeadmConfig => {
            "Wait until that KubeadmConfig exists, or correct it. For a dump, add the output of `kubectl get kubeadmconfigs -o yaml`, which holds secrets.".into()
        }
        _ => return None,
    })
}

/// Names the declaration by which another of `owners` has `name`, if it is declared.
fn format_name_conflict<'a>(decision: &Decision<'a>, name: &Name, owners: &HostSet<'a>) -> Option<String> {
    let owner = owners.list_hosts().find(|owner| decision.host.is_none_or(|host| !host.is_same(owner)))?;
    let evidence = TrackingReader::new(decision.store).get_name_evidence(name, owner)?;
    let source = evidence.origin.is_declared().then(|| evidence.format_source())?;
    Some(format!("Check which machine is {name}. {source} declares that name: remove it there if it is wrong."))
}

#[expect(clippy::too_many_lines, reason = "one arm for each reason")]
fn get_advice(reason: &Reason) -> &'static str {
    match reason {
        Reason::UnknownRequestor => {
            "Check the bootstrap kubeconfig on your hosts. If they use this identity, add it to the policy's bootstrapIdentities."
        }
        Reason::InvalidCsr(_) => {
            "No kubelet creates such a CSR. Do not approve it. Find out who holds the requestor's credential."
        }
        Reason::InvalidDnsSan(_) | Reason::WildcardSan(_) => {
            "Correct the machine's hostname, or find out who holds this node's credential."
        }
        Reason::ClusterNameRequired(_) => "Restart with --cluster-name NAME or --cluster-name NAMESPACE/NAME.",
        Reason::ClusterConfigMissing(_) => {
            "During an installation, wait until the object is created. For a dump, add the output of `oc get dns.config,infrastructure cluster -o yaml`."
        }
        Reason::ApiServiceMissing => "Wait: the API server creates that Service again within seconds.",
        Reason::CredentialRevoked { .. } => {
            "If the machine was stolen, leave the CSR pending. Otherwise run credentials create for the host, install the new credential and restart its kubelet."
        }
        Reason::UnknownNode { .. } => {
            "One host gets one name. If that Node is this host, declare the Node's name on the host and find out who sent the CSR. If it is a removed machine's, delete it. To approve the CSR anyway, pass its name to approve --recover."
        }
        Reason::SecondIdentity { .. } => {
            "One host gets one name. Check the hostname on its console. If the other Node is stale, delete it. Otherwise find out who holds this node's credential."
        }
        Reason::InvalidPlatformObject(_) => "Correct that field.",
        Reason::PlaceholderName(_) => {
            "Set the machine's hostname (DHCP, reverse DNS or /etc/hostname) and restart its kubelet."
        }
        Reason::ReservedName { reservation: Reservation::ControlPlaneEndpoint(_), .. } => {
            "Never approve the name of a VIP or a load balancer. If the endpoint is one host's own name, add it to that host's metal-csr-approver/names annotation."
        }
        Reason::ReservedName { .. } => {
            "Do not approve it: the holder could impersonate that service. If a machine has this name, rename it."
        }
        Reason::NoMatchingHost(_) => {
            "Find out which machine sent the CSR. If it is yours, add this name to its host's metal-csr-approver/names annotation or to the policy's hosts."
        }
        Reason::AmbiguousName { .. } | Reason::AmbiguousPtrName { .. } => {
            "Give each machine a unique name, or delete the objects of a removed machine. If inspection recorded a wrong name, set the annotation metal-csr-approver/names on the right host."
        }
        Reason::HostNotLive { host, .. } => match host.status {
            HostStatus::Foreign(_) => {
                "Check which cluster the machine was installed for. If that is another name of this cluster, repeat --cluster-name with it."
            }
            HostStatus::Unreadable(_) => "Correct or delete that object.",
            _ => {
                "Only a host that is installed or being installed may join. If this one should, correct that field. Otherwise find out who sent the CSR."
            }
        },
        Reason::NodeExists(_) => {
            "Do not approve it: the requester may be impersonating the Node. If its kubelet has lost its certificate, the Node becomes Ready=Unknown within about a minute."
        }
        Reason::NodeReportedAfterCsr { .. } => {
            "A recovery authorization cannot cover this CSR. If the host needs a certificate, restart its kubelet so that it creates a new CSR."
        }
        Reason::NodeUnreachable { .. } | Reason::JoinWindowClosed { .. } => {
            "This host needs a recovery authorization. Resolve the other reasons first."
        }
        Reason::HostAlreadyJoined { .. } => {
            "One host gets one name. If its hostname changed by accident, change it back. To rename it, delete its Node, then pass this CSR's name to approve --recover."
        }
        Reason::RequestTooEarly { .. } => {
            "A waiting kubelet creates a new CSR within 15 minutes, or at once when restarted."
        }
        Reason::MissingCreationTime(_) => "Save the objects again with their metadata.creationTimestamp.",
        Reason::WrongRequestor { .. } => {
            "Find out who sent the CSR. If the host did, install its own credential on it and restart its kubelet, or pass this CSR's name to approve --recover."
        }
        Reason::RequestorOfAnotherHost(_) => {
            "Do not approve it. Either that host's credential has leaked and must be revoked, or it was installed on the wrong machine."
        }
        Reason::HostRequestorUnknown { .. } => {
            "Declare one and the same username in each of the host's metal-csr-approver/requestor annotations and in its policy entry."
        }
        Reason::HostCredentialRequired(_) => "The host needs a credential of its own, installed on it.",
        Reason::NameNotRecoverable(_) | Reason::AddressNotRecoverable(_) => {
            "Check on the Node's console that the value is its own. If it is, list the machine with its names and addresses in the policy's hosts."
        }
        Reason::EgressAddress { .. } => {
            "Do not declare it: an egress IP moves between Nodes. The kubelet creates a new CSR when its addresses change."
        }
        Reason::InvalidAdmissionRecord { .. } => {
            "If a later release wrote it, upgrade this program. Otherwise correct or delete that ConfigMap."
        }
        Reason::HostAlreadyClaimed { .. } => "One host gets one name, and this host has a Node.",
        Reason::NameOfAnotherHost { .. } | Reason::NameOfAnotherNode(_) => {
            "Do not approve it: this node could impersonate the other. Correct its hostname, or the name in inventory if that is stale."
        }
        Reason::AddressOfAnotherHost { .. } => {
            "Check which machine has this address. If it has moved, remove it from the other host's declaration."
        }
        Reason::ReservedAddress { .. } => {
            "Do not approve it. Set the kubelet's --node-ip (NODEIP_HINT on OpenShift) to the machine's own address."
        }
        Reason::LookupPending => "Wait: the CSR is decided again when the lookup finishes.",
        Reason::DnsNoAnswer(_) => {
            "Check that each of the policy's dnsServers is reachable and answers for your hosts. The lookup is retried."
        }
        Reason::NoPtrRecord(_) | Reason::PtrNameOfAnotherHost { .. } | Reason::NoAddressRecord { .. } => {
            "If DNS should have that record, add it. The lookup is retried."
        }
        Reason::NoCurrentCertificate { .. } => {
            "That is normal for a first CSR. For a renewal, check the policy's renewal CA and that port 10250 of the node is reachable."
        }
        Reason::NameOutsidePattern(_) => "Correct the machine's hostname. If it is right, widen limits.namePattern.",
        Reason::AddressOutsideNetworks(_) => {
            "Correct the kubelet's addresses. If they are right, widen limits.networks."
        }
        Reason::LifetimeTooLong { .. } => "Correct the requester. If it is right, raise limits.maxLifetime.",
        // These always have conditional advice.
        Reason::UntrustedDomain { .. }
        | Reason::DanglingNodeRef { .. }
        | Reason::MissingJoinUntil(_)
        | Reason::NameNotInInventory { .. }
        | Reason::AddressNotInInventory { .. }
        | Reason::AddressOfAnotherNode { .. } => "",
    }
}

/// The argument of `annotate` that adds `added` to `annotation`. `None` if `added` is empty.
fn format_assignment<T: Display>(annotation: Origin, values: &[(T, Origin)], added: &[T]) -> Option<String> {
    // The command replaces the whole annotation, so it must repeat the present values.
    let present = values.iter().filter(|(_, origin)| *origin == annotation).map(|(value, _)| value);
    // More values than this cannot fit in a command.
    let values: Vec<String> = present.chain(added).take(MAX_COMMAND_BYTES).map(T::to_string).collect();
    (!added.is_empty()).then(|| format!(" {}", quote_shell_argument(&format!("{annotation}={}", values.join(",")))))
}

/// The step that declares `names` and `addresses` on `host`. Its advice completes "If it is, ...".
pub fn format_declaration(store: &Store, host: &Host, names: &[Name], addresses: &[IpAddr]) -> RemedyText {
    let Some(record) = host.list_records().find(|record| record.get_kind().supports_annotations()) else {
        let (field, values) = if names.is_empty() {
            ("addresses", text::format_list(addresses))
        } else {
            ("names", text::format_list(names))
        };
        let rest = (!names.is_empty() && !addresses.is_empty())
            .then(|| format!("; and to `addresses`: {}", text::format_list(addresses)));
        let advice = format!(
            "add to `{field}` of the policy's host {}: {values}{}.",
            host.get_key().name,
            rest.unwrap_or_default()
        );
        return RemedyText { advice, command: None };
    };
    let command = format!(
        "{}{} annotate --overwrite -n {} {}{}{}",
        get_cli_name(store),
        store.settings.flags.inventory,
        quote_shell_argument(&record.key.namespace),
        quote_shell_argument(&format!("{}/{}", record.get_kind().get_qualified_name(), record.key.name)),
        format_assignment(Origin::NamesAnnotation, &record.names, names).unwrap_or_default(),
        format_assignment(Origin::AddressesAnnotation, &record.addresses, addresses).unwrap_or_default(),
    );
    if command.len() > MAX_COMMAND_BYTES {
        let annotation = if names.is_empty() { ADDRESSES_ANNOTATION } else { NAMES_ANNOTATION };
        let advice = format!(
            "edit the annotation {annotation} of {}. The command is too long to show; `explain` lists the SANs.",
            record.key
        );
        return RemedyText { advice, command: None };
    }
    let advice = if names.len() + addresses.len() == 1 { "declare it:" } else { "declare them:" };
    RemedyText { advice: advice.into(), command: Some(command) }
}

pub fn get_cli_name(store: &Store) -> &'static str {
    if store.is_openshift() { "oc" } else { "kubectl" }
}

fn format_recovery_command(store: &Store, host: &Host) -> String {
    format_own_command(store, &format!("approve --recover --host {}", quote_shell_argument(&host.format_id())), None)
}

fn format_own_command(store: &Store, arguments: &str, csr_name: Option<&str>) -> String {
    // `--` keeps a CSR's name from being parsed as a flag.
    let operand = csr_name.map_or_default(|name| {
        format!("{} {}", if name.starts_with('-') { " --" } else { "" }, quote_shell_argument(name))
    });
    format!("metal-csr-approver {arguments}{}{operand}", store.settings.flags.own)
}
