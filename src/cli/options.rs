//! The flags that all commands share.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    fmt,
    fs::File,
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{Context, bail};
use rules::{
    model::name::Name,
    policy::{
        MAX_POLICY_BYTES, Policy, Renewal,
        settings::{DEFAULT_NAMESPACE, Flags, Settings, ValueSource},
        value::{Domain, Network, Server},
    },
    store::Fix,
    text::quote_shell_argument,
};
use writer::{
    input,
    kubernetes::{Access, ApiClient, Clusters},
};

use crate::cluster::saved_fixes::InventoryFlags;

pub(super) const POLICY_VARIABLE: &str = "METAL_CSR_APPROVER_POLICY";
pub(super) const OPT_OUT_HINT: &str = "pass --policy FILE, or --controller none for the defaults";

/// The value of `--controller`.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum ControllerChoice {
    None,
    /// `NAMESPACE/NAME`.
    Deployment(String),
}

impl FromStr for ControllerChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('/') {
            None if text == "none" => Ok(Self::None),
            Some((namespace, name)) => parse_namespace(namespace)
                .and(parse_namespace(name))
                .map(|_| Self::Deployment(text.into())),
            None => Err("expected NAMESPACE/NAME or none"),
        }
    }
}

impl fmt::Display for ControllerChoice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if let Self::Deployment(id) = self {
            id
        } else {
            "none"
        })
    }
}

#[derive(Clone, clap::Args)]
pub(super) struct Options {
    /// The cluster whose CSRs to decide [default: $KUBECONFIG, ~/.kube/config, the pod's service
    /// account]
    #[arg(long, global = true, value_name = "FILE", help_heading = "Cluster")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, global = true, value_name = "NAME", help_heading = "Cluster")]
    context: Option<String>,

    /// Where hosts and machines are; repeatable [default: the controller's, else
    /// openshift-machine-api]
    #[arg(short = 'n', long, global = true, value_name = "NAMESPACE", value_delimiter = ',', value_parser = parse_namespace)]
    #[arg(help_heading = "Inventory")]
    inventory_namespace: Vec<String>,
    /// Keep only hosts tied to this cluster; repeat it if Agents and Machines name the cluster
    /// differently
    #[arg(
        long,
        global = true,
        value_name = "[NAMESPACE/]NAME",
        help_heading = "Inventory"
    )]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    cluster_name: Vec<String>,
    /// Read inventory from another cluster
    #[arg(long, global = true, value_name = "FILE", help_heading = "Inventory")]
    inventory_kubeconfig: Option<PathBuf>,
    /// Read inventory from another context, of --inventory-kubeconfig or else of the same
    /// kubeconfig
    #[arg(long, global = true, value_name = "NAME", help_heading = "Inventory")]
    inventory_context: Option<String>,
    /// Read inventory from the cluster that this pod runs in, with its service account
    #[arg(long, global = true, conflicts_with_all = ["inventory_kubeconfig", "inventory_context"], help_heading = "Inventory")]
    inventory_in_cluster: bool,

    /// A policy file [default, except for `run`: $METAL_CSR_APPROVER_POLICY, else the installed
    /// controller's settings, else the saved fixes]
    #[arg(long, global = true, value_name = "FILE", help_heading = "Policy")]
    pub policy: Option<PathBuf>,
    /// Whether `policy` came from [`POLICY_VARIABLE`].
    #[arg(skip)]
    pub is_policy_from_variable: bool,
    /// Whether the command approves CSRs, or writes a policy that will. It then never falls back to
    /// the default settings.
    #[arg(skip)]
    pub forbids_fallback: bool,
    /// Adopt the policy and inventory flags of this controller's Deployment; `none` adopts no
    /// controller's
    #[arg(
        long,
        global = true,
        value_name = "NAMESPACE/NAME",
        conflicts_with = "policy",
        help_heading = "Policy"
    )]
    pub controller: Option<ControllerChoice>,
    /// Trust this domain, as the policy's `domains` does; repeatable
    #[arg(long, global = true, value_delimiter = ',', help_heading = "Policy")]
    domain: Vec<Domain>,
    /// Let hosts request free addresses in this CIDR or START-END range, as `addressRanges` does;
    /// repeatable
    #[arg(
        long,
        global = true,
        value_name = "RANGE",
        value_delimiter = ',',
        help_heading = "Policy"
    )]
    address_range: Vec<Network>,
    /// Take PTR, A and AAAA records from this server as evidence, as `dnsServers` does; repeatable
    #[arg(
        long,
        global = true,
        value_name = "IP[:PORT]",
        value_delimiter = ',',
        help_heading = "Policy"
    )]
    dns_server: Vec<Server>,
    /// Accept the SANs of a node's current certificate if this CA signed it, as `renewal` does
    #[arg(long, global = true, value_name = "FILE", help_heading = "Policy")]
    kubelet_ca: Option<PathBuf>,
}

pub(super) fn parse_namespace(text: &str) -> Result<String, &'static str> {
    Name::parse_node_name(text)
        .map(|_| text.to_owned())
        .ok_or("expected lower-case letters, digits and dashes")
}

pub(super) fn read_policy_text(path: &Path) -> anyhow::Result<String> {
    let result = File::open(path).and_then(|file| input::read_text(file, MAX_POLICY_BYTES));
    result.map_err(|error| anyhow::anyhow!("policy {}: {error}", path.display()))
}

pub(super) fn parse_policy(path: &Path, text: &str) -> anyhow::Result<Policy> {
    Policy::parse(text).map_err(|error| anyhow::anyhow!("policy {}: {error}", path.display()))
}

pub(super) fn read_policy(path: &Path) -> anyhow::Result<Policy> {
    parse_policy(path, &read_policy_text(path)?)
}

/// The domains, ranges and listed hosts of `policy`, as keys of `Flags::value_sources`.
pub(super) fn list_policy_values(policy: &Policy) -> impl Iterator<Item = String> {
    let domains = policy.domains.iter().map(|domain| domain.0.to_string());
    let ranges = policy
        .address_ranges
        .iter()
        .map(|range| range.0.to_string());
    domains
        .chain(ranges)
        .chain(policy.hosts.iter().map(|entry| entry.name.0.to_string()))
}

/// Where the commands that a remedy suggests will be run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CommandTarget {
    /// On this process's machine, so the commands can use its file paths.
    Local,
    /// On another machine, where the pod's file paths do not exist.
    Workstation,
}

/// ` --flag value` for each value.
pub(super) fn format_flag<T: ToString>(name: &str, values: impl IntoIterator<Item = T>) -> String {
    values
        .into_iter()
        .flat_map(|value| {
            [
                format!(" --{name} "),
                quote_shell_argument(&value.to_string()),
            ]
        })
        .collect()
}

fn format_path_flag(name: &str, path: Option<&PathBuf>) -> String {
    format_flag(name, path.map(|path| path.display()))
}

impl Options {
    /// `--policy` and `--controller` take precedence over the environment.
    pub(super) fn apply_policy_variable(&mut self) {
        if self.policy.is_none() && self.controller.is_none() {
            self.policy = std::env::var_os(POLICY_VARIABLE)
                .filter(|path| !path.is_empty())
                .map(PathBuf::from);
            self.is_policy_from_variable = self.policy.is_some();
        }
    }

    /// The namespace and name in `--controller`.
    pub(super) fn get_named_controller(&self) -> Option<(&str, &str)> {
        let ControllerChoice::Deployment(id) = self.controller.as_ref()? else {
            return None;
        };
        id.split_once('/')
    }

    /// Whether these are the flags of a controller that decides the CSRs of the hosted cluster
    /// `cluster_names`.
    pub(super) fn is_hosted_controller_of(&self, cluster_names: &[String]) -> bool {
        self.has_cluster_flag()
            && self.inventory_in_cluster
            && cluster_names
                .iter()
                .all(|name| self.cluster_name.contains(name))
    }

    /// With the default namespace, if none was given.
    pub(super) fn get_inventory_flags(&self) -> InventoryFlags {
        InventoryFlags {
            namespaces: self.list_namespaces(),
            cluster_names: self.cluster_name.clone(),
            remote: self.has_remote_inventory(),
        }
    }

    /// Takes each inventory flag that was not given from `flags`.
    pub(super) fn inherit_inventory_flags(&mut self, flags: &InventoryFlags) {
        if self.inventory_namespace.is_empty() {
            self.inventory_namespace.clone_from(&flags.namespaces);
        }
        if !self.has_cluster_name() {
            self.cluster_name.clone_from(&flags.cluster_names);
        }
    }

    /// `--inventory-namespace` and `--cluster-name`, as they were given.
    pub(super) fn format_inventory_flags(&self) -> String {
        format_flag("inventory-namespace", &self.inventory_namespace)
            + &format_flag("cluster-name", &self.cluster_name)
    }

    fn list_namespaces(&self) -> Vec<String> {
        if self.inventory_namespace.is_empty() {
            vec![DEFAULT_NAMESPACE.into()]
        } else {
            self.inventory_namespace.clone()
        }
    }

    /// Adds the flags that extend a policy to `policy`. Returns `source` for each new domain and
    /// range.
    pub(super) fn extend_policy(
        &self,
        policy: &mut Policy,
        source: ValueSource,
    ) -> HashMap<String, ValueSource> {
        let present: HashSet<String> = list_policy_values(policy).collect();
        policy.domains.extend_from_slice(&self.domain);
        policy.address_ranges.extend_from_slice(&self.address_range);
        policy.dns_servers.extend_from_slice(&self.dns_server);
        policy.renewal = self
            .kubelet_ca
            .clone()
            .map(Renewal::CaFile)
            .or(policy.renewal.take());
        list_policy_values(policy)
            .filter(|value| !present.contains(value))
            .map(|value| (value, source))
            .collect()
    }

    pub(super) fn has_cluster_name(&self) -> bool {
        !self.cluster_name.is_empty()
    }

    pub(super) fn has_cluster_flag(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }

    pub(super) fn build_settings(&self) -> anyhow::Result<Settings> {
        Ok(self.build_settings_with_text()?.0)
    }

    /// Also returns the text of `--policy`, which may be a pipe and so is read only once.
    pub(super) fn build_settings_with_text(&self) -> anyhow::Result<(Settings, Option<String>)> {
        let Some(path) = &self.policy else {
            return Ok((
                self.merge_settings(Policy::default(), CommandTarget::Local)?,
                None,
            ));
        };
        let text = read_policy_text(path)?;
        Ok((
            self.merge_settings(parse_policy(path, &text)?, CommandTarget::Local)?,
            Some(text),
        ))
    }

    /// Each `--domain` and `--address-range` that adds to the other `settings`, with its fix.
    pub(super) fn list_flag_fixes(&self, settings: &Settings) -> Vec<(String, Fix)> {
        let domains = self.domain.iter().map(|domain| {
            (
                "domain",
                domain.0.to_string(),
                Fix::TrustDomain(domain.0.clone()),
            )
        });
        let ranges = self.address_range.iter().map(|range| {
            (
                "address-range",
                range.0.to_string(),
                Fix::AddAddressRange(range.0),
            )
        });
        domains
            .chain(ranges)
            .filter(|(_, value, _)| {
                settings.flags.value_sources.get(value) == Some(&ValueSource::Flag)
            })
            .map(|(flag, value, fix)| (format!("--{flag} {value}"), fix))
            .collect()
    }

    /// Adds the flags to `policy`.
    pub(super) fn merge_settings(
        &self,
        mut policy: Policy,
        target: CommandTarget,
    ) -> anyhow::Result<Settings> {
        let value_sources = self.extend_policy(&mut policy, ValueSource::Flag);
        if let Some(Renewal::CaFile(path)) = &policy.renewal {
            File::open(path).with_context(|| format!("kubelet CA {}", path.display()))?;
        }
        if self.has_remote_inventory() && !self.has_cluster_name() {
            bail!(
                "--cluster-name is required with inventory in another cluster, which may hold \
                 other clusters' hosts"
            );
        }
        Ok(Settings {
            named_csrs: BTreeSet::new(),
            flags: Flags {
                value_sources,
                ..self.build_flags(&policy, target)
            },
            policy,
            namespaces: self.list_namespaces().into_iter().collect(),
            cluster_names: self.cluster_name.clone(),
            recovery: None,
        })
    }

    fn build_flags(&self, policy: &Policy, target: CommandTarget) -> Flags {
        // An explicit default must be repeated where a controller's namespaces could otherwise
        // replace it.
        let is_redundant =
            self.inventory_namespace == [DEFAULT_NAMESPACE] && target == CommandTarget::Workstation;
        let scope = if is_redundant {
            format_flag("cluster-name", &self.cluster_name)
        } else {
            self.format_inventory_flags()
        };
        let evidence = |domains: &[Domain], ranges: &[Network], servers: &[Server]| {
            format_flag("domain", domains.iter().map(|domain| &domain.0))
                + &format_flag("address-range", ranges.iter().map(|range| range.0))
                + &format_flag("dns-server", servers.iter().map(|server| server.0))
        };
        if target == CommandTarget::Workstation {
            return Flags {
                own: scope
                    + &evidence(&policy.domains, &policy.address_ranges, &policy.dns_servers),
                ..Flags::default()
            };
        }
        let cluster = self.format_cluster_flags();
        let cluster_and_inventory = [
            cluster.clone(),
            format_path_flag("inventory-kubeconfig", self.inventory_kubeconfig.as_ref()),
            format_flag("inventory-context", &self.inventory_context),
            scope,
        ]
        .concat();
        let own = [
            cluster_and_inventory.clone(),
            format_path_flag("policy", self.policy.as_ref()),
            format_flag("controller", &self.controller),
            evidence(&self.domain, &self.address_range, &self.dns_server),
            format_path_flag("kubelet-ca", self.kubelet_ca.as_ref()),
        ];
        let inventory = match self.get_inventory_access() {
            Some(Access::Kubeconfig { path, context }) => {
                format_path_flag("kubeconfig", path.as_ref()) + &format_flag("context", context)
            }
            Some(Access::ServiceAccount) => String::new(),
            None => cluster,
        };
        Flags {
            own: own.concat(),
            cluster_and_inventory,
            inventory,
            ..Flags::default()
        }
    }

    pub(super) fn has_remote_inventory(&self) -> bool {
        self.get_inventory_access().is_some()
    }

    /// The flags that make this program or kubectl reach the cluster that holds the CSRs.
    pub(super) fn format_cluster_flags(&self) -> String {
        format_path_flag("kubeconfig", self.kubeconfig.as_ref())
            + &format_flag("context", &self.context)
    }

    fn get_access(&self) -> Access {
        Access::Kubeconfig {
            path: self.kubeconfig.clone(),
            context: self.context.clone(),
        }
    }

    fn get_inventory_access(&self) -> Option<Access> {
        if self.inventory_in_cluster {
            return Some(Access::ServiceAccount);
        }
        let path = self
            .inventory_kubeconfig
            .clone()
            .or_else(|| self.kubeconfig.clone());
        let is_remote = self.inventory_kubeconfig.is_some() || self.inventory_context.is_some();
        is_remote.then(|| Access::Kubeconfig {
            path,
            context: self.inventory_context.clone(),
        })
    }

    /// Access to the Lease's cluster: the pod's own with `--inventory-in-cluster`, otherwise the
    /// CSRs' cluster.
    pub(super) fn get_lease_access(&self) -> Access {
        if self.inventory_in_cluster {
            Access::ServiceAccount
        } else {
            self.get_access()
        }
    }

    pub(super) fn connect(&self) -> anyhow::Result<Clusters> {
        let main = ApiClient::from_access(&self.get_access())?;
        let inventory = match self.get_inventory_access() {
            Some(access) => ApiClient::from_access(&access)?,
            None => main.clone(),
        };
        Ok(Clusters { main, inventory })
    }
}
