//! The Kubernetes distribution, which selects the tools and the files that advice names.

use rules::{
    model::{csr::OPENSHIFT_BOOTSTRAPPER, node::Node, resource::Kind},
    store::Store,
};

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
        if store.is_openshift() {
            return Self::OpenShift;
        }
        // A dump may lack OpenShift's configuration.
        let mut hosts = store.get_inventory().list_hosts().take(MAX_SAMPLE_COUNT);
        let list_nodes = || {
            store
                .get_nodes()
                .values()
                .map(AsRef::<Node>::as_ref)
                .take(MAX_SAMPLE_COUNT)
        };
        let list_specs = || {
            store
                .get_csrs()
                .iter()
                .map(|csr| &csr.spec)
                .take(MAX_SAMPLE_COUNT)
        };
        if hosts.any(|host| host.get_record(Kind::Machine).is_some())
            || list_nodes()
                .flat_map(|node| &node.machine_locations)
                .any(|(kind, _)| *kind == Kind::Machine)
            || list_specs().any(|spec| &*spec.username == OPENSHIFT_BOOTSTRAPPER)
        {
            Self::OpenShift
        } else if list_nodes().any(|node| node.details.is_talos)
            || list_specs()
                .flat_map(|spec| spec.groups.iter())
                .any(|group| group == TALOS_BOOTSTRAP_GROUP)
        {
            Self::Talos
        } else {
            Self::Other
        }
    }

    pub fn get_cli_name(self) -> &'static str {
        match self {
            Self::OpenShift => "oc",
            Self::Talos | Self::Other => "kubectl",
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
            Self::OpenShift => "the kubelet's --node-ip (NODEIP_HINT)",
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
