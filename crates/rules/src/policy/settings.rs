//! Everything besides cluster objects that a decision depends on.

use std::{
    collections::{BTreeSet, HashMap},
    net::IpAddr,
};

use super::{Policy, selectors::HostSelectors};

pub const DEFAULT_NAMESPACE: &str = "openshift-machine-api";

#[derive(Clone, Debug)]
pub struct Settings {
    pub policy: Policy,
    /// Where inventory is read.
    pub namespaces: BTreeSet<String>,
    /// This cluster's names in inventory, each `NAME` or `NAMESPACE/NAME`.
    pub cluster_names: Vec<String>,
    pub recovery: Option<Recovery>,
    /// The CSRs that the command line names, with or without `recovery`.
    pub named_csrs: BTreeSet<String>,
    pub flags: Flags,
}

/// A recovery authorization given on the command line. An empty list does not narrow it.
#[derive(Clone, Debug, Default)]
pub struct Recovery {
    pub hosts: HostSelectors,
    /// The hosts that it does not cover, even if `hosts` has them.
    pub excluded_hosts: HostSelectors,
    pub csr_names: BTreeSet<String>,
}

impl Recovery {
    pub fn covers_csr(&self, csr_name: &str) -> bool {
        self.csr_names.is_empty() || self.csr_names.contains(csr_name)
    }
}

/// What messages and suggested commands say about this run. No decision reads it. Each string of
/// flags is empty or starts with a space.
#[derive(Clone, Debug, Default)]
pub struct Flags {
    pub own: String,
    /// Adopted ones included, for a command with another `--policy`.
    pub cluster_and_inventory: String,
    /// For kubectl, to reach the inventory.
    pub inventory: String,
    /// `--from`, for commands that only read.
    pub source: String,
    /// Whether the policy is an adopted controller's, whose `approveClient` and `approveServing`
    /// `--recover` overrides.
    pub has_controller_policy: bool,
    /// The address in the kubeconfig's server URL, which no suggested fix may include.
    pub server_address: Option<IpAddr>,
    /// For each domain, address range and listed host that is not from a policy file, by its text.
    pub value_sources: HashMap<String, ValueSource>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueSource {
    Flag,
    /// A flag of the adopted controller.
    ControllerFlag,
    SavedFix,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            policy: Policy::default(),
            namespaces: [DEFAULT_NAMESPACE.to_owned()].into(),
            cluster_names: Vec::new(),
            recovery: None,
            named_csrs: BTreeSet::new(),
            flags: Flags::default(),
        }
    }
}
