//! The policy file. Doc comments on fields become the descriptions in its JSON Schema.

pub mod selectors;
pub mod settings;
pub mod value;

use std::{collections::HashSet, net::IpAddr, path::PathBuf};

use compact_str::CompactString;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de::IgnoredAny};
use serde_saphyr::Spanned;

use self::value::{
    Address, Domain, HostName, MacAddress, Network, ObjectPath, Pattern, Period, Server, Time,
    Username,
};
use crate::model::{
    csr::{
        CLIENT_SIGNER, CsrSpec, CsrType, NODE_PREFIX, NODES_GROUP, OPENSHIFT_BOOTSTRAPPER,
        SERVING_SIGNER,
    },
    name::Name,
};

/// Enough for some 50,000 listed hosts. A ConfigMap holds 1 MiB.
pub const MAX_POLICY_BYTES: u64 = 16 << 20;

/// Policy of metal-csr-approver. Every field is optional.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[expect(
    clippy::struct_excessive_bools,
    reason = "each is a key of the policy file"
)]
pub struct Policy {
    /// Domains under which a host may request its first label, besides OpenShift's base domain. Not
    /// their subdomains.
    #[serde(deserialize_with = "deserialize_null_as_default")]
    pub domains: Vec<Domain>,
    /// How long after a host's latest installation step its first client request may be created.
    /// Default: 2h.
    pub join_window: Period,
    /// A host may request any address in these that is not reserved, another host's, or reported by
    /// another Node.
    #[serde(deserialize_with = "deserialize_null_as_default")]
    pub address_ranges: Vec<Network>,
    /// Addresses or networks that are never approved, besides OpenShift's VIPs.
    #[serde(deserialize_with = "deserialize_null_as_default")]
    pub reserved_addresses: Vec<Network>,
    /// Who may request a first client certificate. Replaces the default: OpenShift's
    /// node-bootstrapper and bootstrap tokens.
    pub bootstrap_identities: Vec<Identity>,
    /// True holds first client requests for every host that has no requestor of its own.
    #[serde(deserialize_with = "deserialize_non_null_bool")]
    pub require_host_credential: bool,
    /// A recovery authorization for every live host, for requests created up to this time.
    pub recover_until: Option<Time>,
    /// Hosts that no inventory object describes, or more evidence for those that one does.
    #[serde(deserialize_with = "deserialize_null_as_default")]
    pub hosts: Vec<HostEntry>,
    /// True makes a Node that matches no host a host of its own, for serving requests only. Each of
    /// its addresses needs addressRanges, dnsServers or renewal.
    pub trust_registered_nodes: bool,
    /// DNS servers whose PTR, A and AAAA records count as evidence.
    #[serde(deserialize_with = "deserialize_null_as_default")]
    pub dns_servers: Vec<Server>,
    /// Accept the SANs of a node's current serving certificate again.
    pub renewal: Option<Renewal>,
    /// Further conditions on every request. They only narrow.
    #[serde(deserialize_with = "deserialize_null_as_default")]
    pub limits: Limits,
    /// False leaves client requests to others.
    pub approve_client: bool,
    /// False leaves serving requests to others.
    pub approve_serving: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Identity {
    /// The requestor. A final `*` matches any ending.
    pub username: String,
    /// A group that the requestor must also be in.
    #[serde(default, deserialize_with = "deserialize_non_null")]
    pub group: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct HostEntry {
    /// The hostname, or the name of the BareMetalHost, Machine or Agent that this entry adds to.
    pub name: HostName,
    /// Other names of the host.
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub names: Vec<HostName>,
    /// Addresses of the host.
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub addresses: Vec<Address>,
    /// MAC addresses, whose EUI-64 addresses are accepted.
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub macs: Vec<MacAddress>,
    /// The deadline for a first client request from a host known only from this entry. Without it,
    /// the host needs a recovery authorization to join.
    #[serde(default, deserialize_with = "deserialize_non_null")]
    pub join_until: Option<Time>,
    /// The only user that may request this host's first client certificate. It can claim no other
    /// host.
    #[serde(default, deserialize_with = "deserialize_non_null")]
    pub requestor: Option<Username>,
}

/// Where the kubelet CA bundle is. It is read again for every lookup, because it rotates.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub enum Renewal {
    /// A PEM file.
    CaFile(PathBuf),
    /// NAMESPACE/NAME of a ConfigMap with the key `ca-bundle.crt` or `ca.crt`.
    CaConfigMap(ObjectPath),
}

impl Renewal {
    /// The keys of `CaConfigMap`. The first that it has is read.
    pub const CA_KEYS: [&str; 2] = ["ca-bundle.crt", "ca.crt"];
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Limits {
    /// A regular expression that the whole of every Node name and DNS SAN must match.
    #[serde(default, deserialize_with = "deserialize_non_null")]
    pub name_pattern: Option<Pattern>,
    /// Networks that every IP SAN must lie in.
    #[serde(default, deserialize_with = "deserialize_networks")]
    pub networks: Vec<Network>,
    /// The longest `expirationSeconds` that a request may have.
    #[serde(default, deserialize_with = "deserialize_non_null")]
    pub max_lifetime: Option<Period>,
}

/// A key whose entries are all commented out is null.
fn deserialize_null_as_default<'de, T: Default + Deserialize<'de>, D: Deserializer<'de>>(
    value: D,
) -> Result<T, D::Error> {
    Option::deserialize(value).map(Option::unwrap_or_default)
}

/// For a condition whose absence admits more: a template's unset variable must not lift it.
fn deserialize_non_null<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    value: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(value).map(Some)
}

/// Like [`deserialize_non_null`], for a list: the YAML parser would read null as an empty one.
fn deserialize_networks<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    value: D,
) -> Result<Vec<T>, D::Error> {
    Option::deserialize(value)?.ok_or_else(|| {
        serde::de::Error::custom(
            "limits.networks is null: list the networks, or write [] for no limit",
        )
    })
}

/// Like [`deserialize_non_null`], for `requireHostCredential`.
fn deserialize_non_null_bool<'de, D: Deserializer<'de>>(value: D) -> Result<bool, D::Error> {
    Option::deserialize(value)?.ok_or_else(|| {
        serde::de::Error::custom("requireHostCredential is null: expected true or false")
    })
}

impl Limits {
    pub fn allows_name(&self, name: &Name) -> bool {
        self.name_pattern
            .as_ref()
            .is_none_or(|pattern| pattern.0.is_match(name.as_str()))
    }

    pub fn allows_address(&self, address: IpAddr) -> bool {
        self.networks.is_empty()
            || self
                .networks
                .iter()
                .any(|network| network.0.contains(&address))
    }

    pub fn allows_lifetime(&self, seconds: Option<i64>) -> bool {
        self.max_lifetime
            .as_ref()
            .zip(seconds)
            .is_none_or(|(max, seconds)| seconds <= max.0.as_secs())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum PolicyError {
    #[error("{}", .0.render_with_formatter(&serde_saphyr::UserMessageFormatter))]
    Yaml(#[from] serde_saphyr::Error),
    #[error("the policy is empty: expected a YAML mapping, or {{}} for the defaults")]
    Empty,
    #[error("host {name} is listed a second time at line {line}")]
    RepeatedHost { name: String, line: u64 },
}

impl Default for Policy {
    fn default() -> Self {
        let identity = |username: &str, group: &str| Identity {
            username: username.into(),
            group: Some(group.into()),
        };
        Self {
            domains: Vec::new(),
            join_window: Period(jiff::SignedDuration::from_hours(2)),
            address_ranges: Vec::new(),
            reserved_addresses: Vec::new(),
            bootstrap_identities: vec![
                identity(
                    OPENSHIFT_BOOTSTRAPPER,
                    "system:serviceaccounts:openshift-machine-config-operator",
                ),
                identity("system:bootstrap:*", "system:bootstrappers"),
            ],
            require_host_credential: false,
            recover_until: None,
            hosts: Vec::new(),
            trust_registered_nodes: false,
            dns_servers: Vec::new(),
            renewal: None,
            limits: Limits::default(),
            approve_client: true,
            approve_serving: true,
        }
    }
}

pub fn build_yaml_options() -> serde_saphyr::Options {
    serde_saphyr::options! {
        with_snippet: false,
        budget: serde_saphyr::budget! { max_nodes: 2_000_000, max_events: 4_000_000 },
    }
}

impl Policy {
    pub fn parse(yaml: &str) -> Result<Self, PolicyError> {
        #[derive(Deserialize)]
        struct HostLocations {
            hosts: Vec<Spanned<IgnoredAny>>,
        }
        // A failed command's redirection leaves an empty file, and the defaults may admit more.
        let policy: Self =
            serde_saphyr::from_str_with_options::<Option<_>>(yaml, build_yaml_options())?
                .ok_or(PolicyError::Empty)?;
        let mut seen = HashSet::new();
        if let Some(index) = policy
            .hosts
            .iter()
            .position(|host| !seen.insert(&host.name.0))
        {
            let line =
                serde_saphyr::from_str_with_options::<HostLocations>(yaml, build_yaml_options())?
                    .hosts[index]
                    .referenced
                    .line();
            return Err(PolicyError::RepeatedHost {
                name: policy.hosts[index].name.0.to_string(),
                line,
            });
        }
        Ok(policy)
    }

    pub fn classify_csr(&self, spec: &CsrSpec) -> CsrType {
        let is_from_node = spec.username.starts_with(NODE_PREFIX);
        match &*spec.signer {
            CLIENT_SIGNER if is_from_node => CsrType::Renewal,
            CLIENT_SIGNER if self.is_bootstrap_identity(&spec.username, &spec.groups) => {
                CsrType::Client
            }
            CLIENT_SIGNER => CsrType::UnknownClient,
            SERVING_SIGNER
                if is_from_node && spec.groups.iter().any(|group| &**group == NODES_GROUP) =>
            {
                CsrType::Serving
            }
            _ => CsrType::Other,
        }
    }

    fn is_bootstrap_identity(&self, username: &str, groups: &[CompactString]) -> bool {
        self.bootstrap_identities.iter().any(|identity| {
            let prefix = identity.username.strip_suffix('*');
            prefix.map_or(identity.username == username, |prefix| {
                username.starts_with(prefix)
            }) && identity
                .group
                .as_deref()
                .is_none_or(|required| groups.iter().any(|group| &**group == required))
        })
    }
}
