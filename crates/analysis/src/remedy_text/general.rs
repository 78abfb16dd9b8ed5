//! The advice for each reason, where nothing more specific is known.

use rules::{decision::Reason, inventory::HostStatus};

#[expect(clippy::too_many_lines, reason = "one arm for each reason")]
pub(super) fn get_advice(reason: &Reason) -> &'static str {
    match reason {
        Reason::UnknownRequestor => {
            "Check the bootstrap kubeconfig on your hosts. If they use this identity, add it to \
             the policy's bootstrapIdentities."
        }
        Reason::InvalidCsr(_) => {
            "No kubelet creates such a CSR. Do not approve it. Find out who holds the requestor's \
             credential."
        }
        Reason::InvalidDnsSan(_) | Reason::WildcardSan(_) => {
            "Correct the machine's hostname, or find out who holds this node's credential."
        }
        Reason::ClusterNameRequired(_) => {
            "Restart with --cluster-name NAME or --cluster-name NAMESPACE/NAME."
        }
        Reason::ClusterConfigMissing(_) => {
            "During an installation, wait until the object is created. For a dump, add the output \
             of `oc get dns.config,infrastructure cluster -o yaml`."
        }
        Reason::ApiServiceMissing => {
            "Wait: the API server creates that Service again within seconds."
        }
        Reason::CredentialRevoked { .. } => {
            "If the machine was stolen, leave the CSR pending. Otherwise run credentials create \
             for the host, install the new credential and restart its kubelet."
        }
        Reason::UnknownNode { .. } => {
            "One host gets one name. If that Node is this host, declare the Node's name on the \
             host and find out who sent the CSR. If it is a removed machine's, delete it. To \
             approve the CSR anyway, pass its name to approve --recover."
        }
        Reason::SecondIdentity { .. } => {
            "One host gets one name. Check the hostname on its console. If the other Node is \
             stale, delete it. Otherwise find out who holds this node's credential."
        }
        Reason::InvalidPlatformObject(_) => "Correct that field.",
        Reason::ReservedName { .. } => {
            "Do not approve it: the holder could impersonate that service. If a machine has this \
             name, rename it."
        }
        Reason::AmbiguousName { .. } | Reason::AmbiguousPtrName { .. } => {
            "Give each machine a unique name, or delete the objects of a removed machine. If \
             inspection recorded a wrong name, set the annotation metal-csr-approver/names on the \
             right host."
        }
        Reason::HostNotLive { host, .. } => match host.status {
            HostStatus::Foreign(_) => {
                "Check which cluster the machine was installed for. If that is another name of \
                 this cluster, repeat --cluster-name with it."
            }
            HostStatus::Unreadable(_) => "Correct or delete that object.",
            _ => {
                "Only a host that is installed or being installed may join. If this one should, \
                 correct that field. Otherwise find out who sent the CSR."
            }
        },
        Reason::NodeExists(_) => {
            "Do not approve it: the requestor may be impersonating the Node. If its kubelet has \
             lost its certificate, the Node becomes Ready=Unknown within about a minute."
        }
        Reason::NodeReportedAfterCsr { .. } => {
            "A recovery authorization cannot cover this CSR. If the host needs a certificate, \
             restart its kubelet so that it creates a new CSR."
        }
        Reason::NodeUnreachable { .. } | Reason::JoinWindowClosed { .. } => {
            "This host needs a recovery authorization. Resolve the other reasons first."
        }
        Reason::HostAlreadyJoined { .. } => {
            "One host gets one name. If its hostname changed by accident, change it back. To \
             rename it, delete its Node, then pass this CSR's name to approve --recover."
        }
        Reason::RequestTooEarly { .. } => {
            "A waiting kubelet creates a new CSR within 15 minutes, or at once when restarted."
        }
        Reason::MissingCreationTime(_) => {
            "Save the objects again with their metadata.creationTimestamp."
        }
        Reason::WrongRequestor { .. } => {
            "Find out who sent the CSR. If the host did, install its own credential on it and \
             restart its kubelet, or pass this CSR's name to approve --recover."
        }
        Reason::RequestorOfAnotherHost(_) => {
            "Do not approve it. Either that host's credential has leaked and must be revoked, or \
             it was installed on the wrong machine."
        }
        Reason::HostRequestorUnknown { .. } => {
            "Declare one and the same username in each of the host's metal-csr-approver/requestor \
             annotations and in its policy entry."
        }
        Reason::HostCredentialRequired(_) => {
            "The host needs a credential of its own, installed on it."
        }
        Reason::NameNotRecoverable(_) | Reason::AddressNotRecoverable(_) => {
            "Check on the Node's console that the value is its own. If it is, list the machine \
             with its names and addresses in the policy's hosts."
        }
        Reason::EgressAddress { .. } => {
            "Do not declare it: an egress IP moves between Nodes. The kubelet creates a new CSR \
             when its addresses change."
        }
        Reason::InvalidAdmissionRecord { .. } => {
            "If a later release wrote it, upgrade this program. Otherwise correct or delete that \
             ConfigMap."
        }
        Reason::HostAlreadyClaimed { .. } => "One host gets one name, and this host has a Node.",
        Reason::NameOfAnotherHost { .. } | Reason::NameOfAnotherNode(_) => {
            "Do not approve it: this node could impersonate the other. Correct its hostname, or \
             the name in inventory if that is stale."
        }
        Reason::AddressOfAnotherHost { .. } => {
            "Check which machine has this address. If it has moved, remove it from the other \
             host's declaration."
        }
        Reason::LookupPending => "Wait: the CSR is decided again when the lookup finishes.",
        Reason::DnsNoAnswer(_) => {
            "Check that each of the policy's dnsServers is reachable and answers for your hosts. \
             The lookup is retried."
        }
        Reason::NoPtrRecord(_)
        | Reason::PtrNameOfAnotherHost { .. }
        | Reason::NoAddressRecord { .. } => {
            "If DNS should have that record, add it. The lookup is retried."
        }
        Reason::NoCurrentCertificate { .. } => {
            "That is normal for a first CSR. For a renewal, check the policy's renewal CA and that \
             port 10250 of the node is reachable."
        }
        Reason::NameOutsidePattern(_) => {
            "Correct the machine's hostname. If it is right, widen limits.namePattern."
        }
        Reason::AddressOutsideNetworks(_) => {
            "Correct the kubelet's addresses. If they are right, widen limits.networks."
        }
        Reason::LifetimeTooLong { .. } => {
            "Correct the requestor. If it is right, raise limits.maxLifetime."
        }
        // These always have more specific advice.
        Reason::NoMatchingHost(_)
        | Reason::PlaceholderName(_)
        | Reason::ReservedAddress { .. }
        | Reason::UntrustedDomain { .. }
        | Reason::DanglingNodeRef { .. }
        | Reason::MissingJoinUntil(_)
        | Reason::NameNotInInventory { .. }
        | Reason::AddressNotInInventory { .. }
        | Reason::AddressOfAnotherNode { .. } => "",
    }
}
