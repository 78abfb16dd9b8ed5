//! The Kubernetes distribution, which selects the tools and the files that advice names.

use rules::{model::resource::Kind, store::Store};

/// The extra group of Talos's bootstrap token.
const TALOS_BOOTSTRAP_GROUP: &str = "system:bootstrappers:nodes";
/// Detection runs for each remedy, so it reads only this many objects of a kind.
const MAX_SAMPLE_COUNT: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    OpenShift,
    Talos,
    /// kubeadm, the installers that are built on it, and any that is not recognized.
    Other,
}

impl Distribution {
    pub fn detect(store: &Store) -> Self {
        let mut hosts = store.get_inventory().list_hosts().take(MAX_SAMPLE_COUNT);
        let mut nodes = store.get_nodes().values().take(MAX_SAMPLE_COUNT);
        let mut groups = store.get_csrs().iter().take(MAX_SAMPLE_COUNT).flat_map(|csr| csr.spec.groups.iter());
        if store.is_openshift() || hosts.any(|host| host.get_record(Kind::Machine).is_some()) {
            Self::OpenShift
        } else if nodes.any(|node| node.details.is_talos) || groups.any(|group| group == TALOS_BOOTSTRAP_GROUP) {
            Self::Talos
        } else {
            Self::Other
        }
    }

    /// The command that prints a kubelet's log.
    pub(crate) fn get_log_command(self) -> &'static str {
        match self {
            Self::Talos => "talosctl logs kubelet",
            Self::OpenShift | Self::Other => "journalctl -u kubelet",
        }
    }

    /// The setting that selects a kubelet's addresses.
    pub(crate) fn get_node_ip_setting(self) -> &'static str {
        match self {
            Self::OpenShift => "NODEIP_HINT",
            Self::Talos => "machine.kubelet.nodeIP.validSubnets",
            Self::Other => "the kubelet's --node-ip",
        }
    }

    /// Where a machine's hostname comes from.
    pub(crate) fn get_hostname_sources(self) -> &'static str {
        match self {
            Self::Talos => "DHCP or its machine configuration",
            Self::OpenShift | Self::Other => "DHCP, reverse DNS or /etc/hostname",
        }
    }
}
