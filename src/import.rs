//! `hosts --import`: converts the host lists that a lab already has into a policy.
//!
//! install-config.yaml holds BMC passwords and the pull secret, and one wrong indent moves them into another field. So
//! errors give a line and a field, never a value or a parser's message, and only validated values are output.

mod export;
mod installer;
mod libvirt;
mod merge;

use std::{collections::HashSet, hash::Hash, net::IpAddr};

use jiff::Timestamp;
use rules::{
    model::{
        address::{self, Mac},
        name::Name,
    },
    policy::{Policy, PolicyError, value::HostName},
};
use serde_json::json;

pub use self::export::export_nodes;
use crate::policy_document::{CommentedValue, PolicyDocument};

const HEADER: &str = "\
# IMPORTED: REVIEW BEFORE USE. Each name and address below becomes evidence.
# Remove the machines that are not nodes of this cluster. A host can join only until its joinUntil.
";

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error("{file}: {cause}")]
    InvalidFile { file: String, cause: String },
    #[error(
        "{file}: hosts {first} and {second} would merge into one, because they share a MAC address or a name, \
         directly or through another file"
    )]
    ConflictingHosts { file: String, first: String, second: String },
    #[error("policy {file}: {cause}")]
    InvalidPolicy { file: String, cause: Box<PolicyError> },
    #[error("found no host with a name, no domain and no VIP to import")]
    NothingToImport,
    #[error("cannot render the policy: {0}")]
    Render(String),
}

/// One host as one file describes it.
#[derive(Clone, Default)]
struct ListedHost {
    /// The first is the policy entry's `name`.
    names: Vec<Name>,
    addresses: Vec<IpAddr>,
    macs: Vec<Mac>,
    is_imported: bool,
}

#[derive(Default)]
struct HostList {
    file: String,
    hosts: Vec<ListedHost>,
    domains: Vec<Name>,
    vips: Vec<IpAddr>,
    /// Static DNS records other than the API's and the ingress's. They are VIPs unless they describe a host.
    dns_records: Vec<(Vec<Name>, IpAddr)>,
}

#[derive(Default)]
pub struct Import {
    lists: Vec<HostList>,
    /// The base policy.
    document: PolicyDocument,
}

pub struct ImportedPolicy {
    pub yaml: String,
    pub warnings: Vec<String>,
}

impl Import {
    /// Starts from an existing policy, whose settings, hosts and comments are kept.
    pub fn from_policy(file: &str, yaml: &str) -> Result<Self, ImportError> {
        let make_error = |cause| ImportError::InvalidPolicy { file: file.into(), cause: Box::new(cause) };
        let (document, policy) = PolicyDocument::parse(yaml).map_err(make_error)?;
        let hosts = policy.hosts.into_iter().map(|host| ListedHost {
            names: [host.name].into_iter().chain(host.names).map(|name| name.0).collect(),
            addresses: host.addresses.iter().map(|address| address.0).collect(),
            macs: host.macs.iter().map(|mac| mac.0).collect(),
            is_imported: false,
        });
        let domains = policy.domains.into_iter().map(|domain| domain.0).collect();
        let list = HostList { file: file.into(), hosts: hosts.collect(), domains, ..HostList::default() };
        Ok(Self { lists: vec![list], document })
    }

    /// Adds an install-config.yaml, agent-config.yaml, nodes-config.yaml or libvirt network.
    pub fn add_file(&mut self, file: &str, text: &str) -> Result<(), ImportError> {
        let parse = if text.trim_start().starts_with('<') { libvirt::parse_network } else { installer::parse_config };
        let list = parse(text).map_err(|cause| ImportError::InvalidFile { file: file.into(), cause })?;
        self.lists.push(HostList { file: file.into(), ..list });
        Ok(())
    }

    /// `join_until` is set on every host that an imported file lists.
    pub fn build_policy(
        mut self,
        extra_domains: Vec<Name>,
        join_until: Option<Timestamp>,
    ) -> Result<ImportedPolicy, ImportError> {
        let domains = list_unique(self.lists.iter().flat_map(|list| list.domains.clone()).chain(extra_domains));
        let (hosts, unnamed_hosts): (Vec<_>, Vec<_>) =
            merge::merge_hosts(&self.lists, &domains)?.into_iter().partition(|host| !host.names.is_empty());
        let vips = merge::list_vips(&self.lists, &hosts, &unnamed_hosts);
        if hosts.is_empty() && domains.is_empty() && vips.is_empty() {
            return Err(ImportError::NothingToImport);
        }
        let unnamed_warnings = unnamed_hosts.iter().map(|host| {
            format!(
                "host {} is left out: no file gives its hostname; add a file that does, or list it",
                host.describe()
            )
        });
        let warnings = unnamed_warnings.chain(merge::list_address_conflicts(&hosts, &vips)).collect();

        add_missing_items(self.document.get_or_insert_list("domains"), &domains, Name::parse_dns_name);
        add_missing_items(self.document.get_or_insert_list("reservedAddresses"), &vips, address::parse_address);
        // The base policy's hosts come first, in their order.
        let entries = self.document.get_or_insert_list("hosts");
        entries.resize_with(hosts.len(), CommentedValue::default);
        for (host, entry) in hosts.iter().zip(entries) {
            host.update_entry(entry, join_until.filter(|_| host.is_imported));
        }
        let yaml = self.document.render_yaml(HEADER);
        Policy::parse(&yaml).map_err(|error| ImportError::Render(error.to_string()))?;
        Ok(ImportedPolicy { yaml, warnings })
    }
}

impl ListedHost {
    /// Writes this host into its entry of the policy's `hosts`, and keeps that entry's other fields.
    fn update_entry(&self, entry: &mut CommentedValue, join_until: Option<Timestamp>) {
        let Some((name, other_names)) = self.names.split_first() else { return };
        let fields = entry.value.get_or_insert_default();
        fields["name"] = json!(name);
        let macs = self.macs.iter().map(Mac::to_string).collect();
        for (key, values) in [("names", json!(other_names)), ("addresses", json!(self.addresses)), ("macs", macs)] {
            if values.get(0).is_some() {
                fields[key] = values;
            }
        }
        if let Some(time) = join_until {
            fields["joinUntil"] = json!(time);
        }
    }

    fn describe(&self) -> String {
        let name = self.names.first().map(Name::to_string);
        let mac = || self.macs.first().map(|mac| format!("with MAC address {mac}"));
        let address = || self.addresses.first().map(|address| format!("with address {address}"));
        name.or_else(mac).or_else(address).unwrap_or_default()
    }
}

/// Removes duplicates, keeping the order.
fn list_unique<T: Clone + Eq + Hash>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = HashSet::new();
    items.into_iter().filter(|item| seen.insert(item.clone())).collect()
}

/// Appends the `values` that `items` has in no spelling.
fn add_missing_items<T: Eq + Hash + ToString>(
    items: &mut Vec<CommentedValue>,
    values: &[T],
    parse: fn(&str) -> Option<T>,
) {
    let present: HashSet<T> = items.iter().filter_map(|item| parse(item.value.as_ref()?.as_str()?)).collect();
    let missing = values.iter().filter(|value| !present.contains(value));
    items.extend(missing.map(|value| CommentedValue::new(value.to_string())));
}

/// The type of a field's value: its parser, and its expected form for the error.
struct ValueType<T> {
    parse: fn(&str) -> Option<T>,
    expected: &'static str,
}

const HOSTNAME: ValueType<Name> = ValueType {
    parse: |text| text.parse().ok().map(|HostName(name)| name),
    expected: "a DNS name that is not a placeholder such as localhost",
};
const DNS_NAME: ValueType<Name> = ValueType { parse: Name::parse_dns_name, expected: "a DNS name" };
const MAC_ADDRESS: ValueType<Mac> =
    ValueType { parse: Mac::parse, expected: "a MAC address such as 52:54:00:12:34:56" };
const IP_ADDRESS: ValueType<IpAddr> = ValueType { parse: address::parse_address, expected: "an IP address" };

impl<T> ValueType<T> {
    /// A blank value is absent.
    fn parse_field(&self, field: &str, text: &str, get_line: impl FnOnce() -> u64) -> Result<Option<T>, String> {
        let make_error = || format!("line {}: invalid field {field}: expected {}", get_line(), self.expected);
        let text = Some(text.trim()).filter(|text| !text.is_empty());
        text.map(|text| (self.parse)(text).ok_or_else(make_error)).transpose()
    }
}
