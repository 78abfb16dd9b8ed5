//! The kinds of object we read, and how each is addressed.

use std::fmt;

use compact_str::CompactString;
use strum::{EnumIter, IntoEnumIterator};

use crate::text;

/// The inventory kinds are in the order in which a host takes its name from them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, EnumIter)]
pub enum Kind {
    BareMetalHost,
    Agent,
    TinkerbellHardware,
    Machine,
    ClusterApiMachine,
    Metal3Machine,
    AgentMachine,
    HardwareData,
    IpClaim,
    IpAddress,
    ClusterApiIpClaim,
    ClusterApiIpAddress,
    /// Read only for the ID of its join token.
    KubeadmConfig,
    /// Read only for its control-plane endpoint. It is part of no host.
    ClusterApiCluster,
    /// An entry of the policy's `hosts`: inventory, but not an API object.
    PolicyHost,
    Dns,
    Infrastructure,
    EgressIp,
    /// Only `default/kubernetes`, whose addresses are reserved.
    Service,
    Node,
    NodeLease,
    AdmissionRecord,
    Csr,
}

/// Where the API server has a kind.
pub struct Resource {
    pub kind: &'static str,
    pub group: &'static str,
    pub plural: &'static str,
    /// The versions we understand, best first.
    pub versions: &'static [&'static str],
}

impl Kind {
    pub fn get_resource(self) -> Resource {
        const BETAS: &[&str] = &["v1beta2", "v1beta1"];
        // v1beta1 omits a BareMetalHost's `status.hardware`.
        const METAL3: &[&str] = &["v1alpha1", "v1beta1"];
        let (kind, group, plural, versions): (_, _, _, &[&str]) = match self {
            Self::BareMetalHost => ("BareMetalHost", "metal3.io", "baremetalhosts", METAL3),
            Self::Agent => (
                "Agent",
                "agent-install.openshift.io",
                "agents",
                &["v1beta1"],
            ),
            Self::TinkerbellHardware => ("Hardware", "tinkerbell.org", "hardware", &["v1alpha1"]),
            Self::Machine => ("Machine", "machine.openshift.io", "machines", &["v1beta1"]),
            Self::ClusterApiMachine => ("Machine", "cluster.x-k8s.io", "machines", BETAS),
            Self::Metal3Machine => (
                "Metal3Machine",
                "infrastructure.cluster.x-k8s.io",
                "metal3machines",
                BETAS,
            ),
            Self::AgentMachine => (
                "AgentMachine",
                "capi-provider.agent-install.openshift.io",
                "agentmachines",
                &["v1beta1"],
            ),
            Self::HardwareData => ("HardwareData", "metal3.io", "hardwaredata", METAL3),
            Self::IpClaim => ("IPClaim", "ipam.metal3.io", "ipclaims", &["v1alpha1"]),
            Self::IpAddress => ("IPAddress", "ipam.metal3.io", "ipaddresses", &["v1alpha1"]),
            Self::ClusterApiIpClaim => (
                "IPAddressClaim",
                "ipam.cluster.x-k8s.io",
                "ipaddressclaims",
                BETAS,
            ),
            Self::ClusterApiIpAddress => {
                ("IPAddress", "ipam.cluster.x-k8s.io", "ipaddresses", BETAS)
            }
            Self::KubeadmConfig => (
                "KubeadmConfig",
                "bootstrap.cluster.x-k8s.io",
                "kubeadmconfigs",
                BETAS,
            ),
            Self::EgressIp => ("EgressIP", "k8s.ovn.org", "egressips", &["v1"]),
            Self::Service => ("Service", "", "services", &["v1"]),
            Self::ClusterApiCluster => ("Cluster", "cluster.x-k8s.io", "clusters", BETAS),
            Self::NodeLease => ("Lease", "coordination.k8s.io", "leases", &["v1"]),
            Self::AdmissionRecord => ("ConfigMap", "", "configmaps", &["v1"]),
            Self::PolicyHost => ("policy host", "", "", &[]),
            Self::Dns => ("DNS", "config.openshift.io", "dnses", &["v1"]),
            Self::Infrastructure => (
                "Infrastructure",
                "config.openshift.io",
                "infrastructures",
                &["v1"],
            ),
            Self::Node => ("Node", "", "nodes", &["v1"]),
            Self::Csr => (
                "CertificateSigningRequest",
                "certificates.k8s.io",
                "certificatesigningrequests",
                &["v1"],
            ),
        };
        Resource {
            kind,
            group,
            plural,
            versions,
        }
    }

    /// Every kind that an API server can have.
    pub fn list_api_kinds() -> impl Iterator<Item = Self> {
        Self::iter().filter(|kind| *kind != Self::PolicyHost)
    }

    /// The kind named by an object's or a reference's `kind` and API group.
    pub fn from_kind_and_group(kind: &str, group: &str) -> Option<Self> {
        Self::list_api_kinds().find(|candidate| {
            (
                candidate.get_resource().kind,
                candidate.get_resource().group,
            ) == (kind, group)
        })
    }

    /// Whether this kind is read from the inventory namespaces.
    pub fn is_inventory(self) -> bool {
        self <= Self::PolicyHost
    }

    /// Whether every cluster serves this kind.
    pub fn is_built_in(self) -> bool {
        matches!(
            self,
            Self::Service | Self::Node | Self::NodeLease | Self::AdmissionRecord | Self::Csr
        )
    }

    /// The only namespace in which this kind is read, for the namespaced kinds outside the
    /// inventory.
    pub fn get_fixed_namespace(self) -> Option<&'static str> {
        match self {
            Self::Service => Some("default"),
            Self::NodeLease => Some("kube-node-lease"),
            Self::AdmissionRecord => Some(super::admission_record::RECORD_NAMESPACE),
            _ => None,
        }
    }

    /// Whether an object of this kind is a host even when nothing is linked to it.
    pub fn describes_machine(self) -> bool {
        self < Self::IpClaim
    }

    pub fn is_machine(self) -> bool {
        matches!(self, Self::Machine | Self::ClusterApiMachine)
    }

    /// Whether our annotations are read on this kind.
    pub fn supports_annotations(self) -> bool {
        self.is_machine()
            || matches!(
                self,
                Self::BareMetalHost | Self::Agent | Self::TinkerbellHardware
            )
    }

    /// The name that kubectl and RBAC know, such as `baremetalhosts.metal3.io`.
    pub fn get_qualified_name(self) -> String {
        let Resource { group, plural, .. } = self.get_resource();
        if group.is_empty() {
            plural.to_owned()
        } else {
            format!("{plural}.{group}")
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.get_resource().kind)
    }
}

/// One object's address. The namespace is empty for cluster-scoped kinds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub kind: Kind,
    pub namespace: CompactString,
    pub name: CompactString,
}

impl Key {
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self {
            kind,
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// The key of a cluster-scoped object, or of one whose kind has a fixed namespace.
    pub fn from_name(kind: Kind, name: &str) -> Self {
        Self::new(kind, kind.get_fixed_namespace().unwrap_or_default(), name)
    }

    /// The Service through which pods reach the API server.
    pub fn new_api_service() -> Self {
        Self::from_name(Kind::Service, "kubernetes")
    }

    /// `namespace/name`, or the name alone.
    pub fn format_path(&self) -> String {
        if self.namespace.is_empty() {
            self.name.to_string()
        } else {
            format!("{}/{}", self.namespace, self.name)
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.kind, text::escape_text(&self.name))
    }
}
