//! The OpenShift installer's install-config.yaml, agent-config.yaml and nodes-config.yaml.

use std::sync::LazyLock;

use regex::Regex;
use rules::model::{address, name::Name};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_saphyr::{
    DuplicateKeyPolicy, Spanned,
    granit_parser::{Event, Parser},
};

use super::{
    host_list::{HostList, ListedHost},
    value_type::{DNS_NAME, HOSTNAME, IP_ADDRESS, MAC_ADDRESS, ValueType},
};

const UNKNOWN_FORMAT: &str = "expected install-config.yaml, agent-config.yaml, nodes-config.yaml \
                              or the output of `virsh net-dumpxml`; pass saved objects with \
                              --from, and a policy with --policy";

/// Whether an nmstate interface keeps its addresses.
const INTERFACE_STATE: ValueType<bool> = ValueType {
    parse: |text| match &*text.to_ascii_lowercase() {
        "up" | "ignore" | "unknown" => Some(true),
        "down" | "absent" => Some(false),
        _ => None,
    },
    expected: "up, down, absent or ignore",
};

/// nmstate takes any YAML 1.1 boolean, quoted or not.
const BOOLEAN: ValueType<bool> = ValueType {
    parse: |text| match &*text.to_ascii_lowercase() {
        "true" | "yes" | "y" | "on" | "1" => Some(true),
        "false" | "no" | "n" | "off" | "0" => Some(false),
        _ => None,
    },
    expected: "true or false",
};

type Text = Option<Spanned<String>>;

/// The three files have no conflicting keys, and agent-config.yaml may lack its `kind`, so one type
/// reads them all. Keys are in lower case: see [`convert_scalars_to_lowercase`].
#[derive(Deserialize)]
struct Config {
    #[serde(rename = "basedomain")]
    base_domain: Text,
    metadata: Option<Metadata>,
    platform: Option<Platforms>,
    hosts: Option<Vec<Spanned<AgentHost>>>,
    #[serde(rename = "rendezvousip")]
    rendezvous_ip: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Metadata {
    name: Text,
}

#[derive(Deserialize)]
struct Platforms {
    baremetal: Option<Platform<Vec<Spanned<InstallHost>>>>,
    vsphere: Option<Platform<IgnoredAny>>,
    nutanix: Option<Platform<IgnoredAny>>,
    openstack: Option<Platform<IgnoredAny>>,
}

#[derive(Deserialize)]
struct Platform<Hosts> {
    #[serde(rename = "apivip")]
    api_vip: Text,
    #[serde(rename = "apivips")]
    api_vips: Option<Vec<Text>>,
    #[serde(rename = "ingressvip")]
    ingress_vip: Text,
    #[serde(rename = "ingressvips")]
    ingress_vips: Option<Vec<Text>>,
    hosts: Option<Hosts>,
}

#[derive(Deserialize)]
struct InstallHost {
    name: Text,
    #[serde(rename = "bootmacaddress")]
    boot_mac_address: Text,
    #[serde(rename = "networkconfig")]
    network_config: Option<NetworkConfig>,
}

#[derive(Deserialize)]
struct AgentHost {
    hostname: Text,
    interfaces: Option<Vec<AgentInterface>>,
    #[serde(rename = "networkconfig")]
    network_config: Option<NetworkConfig>,
}

#[derive(Deserialize)]
struct AgentInterface {
    #[serde(rename = "macaddress")]
    mac_address: Text,
}

/// nmstate.
#[derive(Deserialize)]
struct NetworkConfig {
    interfaces: Option<Vec<Interface>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Interface {
    state: Text,
    mac_address: Text,
    ipv4: Option<IpConfig>,
    ipv6: Option<IpConfig>,
}

#[derive(Deserialize)]
struct IpConfig {
    enabled: Text,
    address: Option<Vec<AddressEntry>>,
}

#[derive(Deserialize)]
struct AddressEntry {
    ip: Text,
}

pub(super) fn parse_config(yaml: &str) -> Result<HostList, String> {
    if let Err(position) = deserialize_documents::<IgnoredAny>(yaml, DuplicateKeyPolicy::Error) {
        return Err(if resembles_config(yaml) {
            format!("{position}invalid YAML syntax or duplicate key")
        } else {
            format!("unsupported format; {UNKNOWN_FORMAT}")
        });
    }
    // Two keys that are not read, such as labels, may differ only in case.
    let configs = deserialize_documents::<Config>(
        &convert_scalars_to_lowercase(yaml),
        DuplicateKeyPolicy::PassThrough,
    )
    .map_err(|position| format!("{position}value of the wrong type; {UNKNOWN_FORMAT}"))?;
    let is_host_list = |config: &Config| {
        config.base_domain.is_some() || config.hosts.is_some() || config.rendezvous_ip.is_some()
    };
    if !configs.iter().any(is_host_list) {
        return Err(UNKNOWN_FORMAT.into());
    }
    let mut list = HostList::default();
    for config in &configs {
        list.domains.extend(config.parse_domain()?);
        for host in config.hosts.iter().flatten() {
            let interfaces = host.value.interfaces.iter().flatten();
            let macs = interfaces.map(|interface| ("macAddress", &interface.mac_address));
            let name = ("hostname", &host.value.hostname);
            list.hosts.push(parse_host(
                host.referenced.line(),
                name,
                macs,
                host.value.network_config.as_ref(),
            )?);
        }
        let Some(Platforms {
            baremetal,
            vsphere,
            nutanix,
            openstack,
        }) = &config.platform
        else {
            continue;
        };
        let other_vips = [vsphere, nutanix, openstack]
            .into_iter()
            .flatten()
            .flat_map(Platform::list_vips);
        for vip in baremetal
            .iter()
            .flat_map(Platform::list_vips)
            .chain(other_vips)
        {
            list.vips
                .extend(parse_text(&IP_ADDRESS, ("apiVIPs or ingressVIPs", vip))?);
        }
        for host in baremetal
            .iter()
            .flat_map(|platform| platform.hosts.iter().flatten())
        {
            let (name, macs) = (
                ("name", &host.value.name),
                [("bootMACAddress", &host.value.boot_mac_address)],
            );
            list.hosts.push(parse_host(
                host.referenced.line(),
                name,
                macs,
                host.value.network_config.as_ref(),
            )?);
        }
    }
    Ok(list)
}

/// Whether `text` has a top-level key of one of the files, even if it does not parse.
pub(super) fn resembles_config(text: &str) -> bool {
    static KEY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?im-u)^(?:baseDomain|rendezvousIP|hosts)[ \t]*:").expect("a constant pattern")
    });
    KEY.is_match(text)
}

/// The installer decodes with Go's `encoding/json`, which ignores the case of keys. No value that
/// is read depends on its case, and every position stays the same.
fn convert_scalars_to_lowercase(yaml: &str) -> String {
    let mut converted = yaml.to_owned();
    for (event, span) in Parser::new_from_str(yaml).flatten() {
        // Escape sequences depend on their case.
        if let Event::Scalar { .. } = event
            && let Some(scalar) = span.byte_range().and_then(|range| converted.get_mut(range))
            && !scalar.contains('\\')
        {
            scalar.make_ascii_lowercase();
        }
    }
    converted
}

/// The error is only the position, as a prefix. The parser's own message can quote the input.
fn deserialize_documents<T: DeserializeOwned>(
    yaml: &str,
    duplicate_keys: DuplicateKeyPolicy,
) -> Result<Vec<T>, String> {
    serde_saphyr::from_multiple_with_options(yaml, build_schemaless_options(yaml, duplicate_keys))
        .map_err(|error| {
            error.location().map_or_default(|location| {
                format!("line {}, column {}: ", location.line(), location.column())
            })
        })
}

/// A field's name and value.
type Field<'a> = (&'static str, &'a Text);

fn parse_text<T>(value_type: &ValueType<T>, (field, text): Field) -> Result<Option<T>, String> {
    text.as_ref().map_or(Ok(None), |text| {
        value_type.parse_field(field, &text.value, || text.referenced.line())
    })
}

impl Config {
    fn parse_domain(&self) -> Result<Option<Name>, String> {
        let Some(base_domain) = parse_text(&DNS_NAME, ("baseDomain", &self.base_domain))? else {
            return Ok(None);
        };
        let name = self
            .metadata
            .as_ref()
            .map_or(&None, |metadata| &metadata.name);
        let name = parse_text(&DNS_NAME, ("metadata.name", name))?
            .ok_or("baseDomain is set but metadata.name is not")?;
        let domain = Name::parse_dns_name(&format!("{name}.{base_domain}"));
        domain
            .map(Some)
            .ok_or_else(|| "metadata.name and baseDomain exceed the length of a DNS name".into())
    }
}

impl<Hosts> Platform<Hosts> {
    fn list_vips(&self) -> impl Iterator<Item = &Text> {
        let lists = [
            (&self.api_vip, &self.api_vips),
            (&self.ingress_vip, &self.ingress_vips),
        ];
        lists
            .into_iter()
            .flat_map(|(single, list)| [single].into_iter().chain(list.iter().flatten()))
    }
}

impl Interface {
    fn add_to_host(&self, host: &mut ListedHost) -> Result<(), String> {
        if parse_text(&INTERFACE_STATE, ("state", &self.state))? == Some(false) {
            return Ok(());
        }
        host.macs.extend(parse_text(
            &MAC_ADDRESS,
            ("mac-address", &self.mac_address),
        )?);
        for family in [&self.ipv4, &self.ipv6].into_iter().flatten() {
            if parse_text(&BOOLEAN, ("enabled", &family.enabled))? == Some(false) {
                continue;
            }
            for entry in family.address.iter().flatten() {
                host.addresses.extend(
                    parse_text(&IP_ADDRESS, ("ip", &entry.ip))?
                        .filter(|ip| address::is_usable(*ip)),
                );
            }
        }
        Ok(())
    }
}

fn parse_host<'a>(
    line: u64,
    name: Field,
    macs: impl IntoIterator<Item = Field<'a>>,
    network_config: Option<&NetworkConfig>,
) -> Result<ListedHost, String> {
    let mut host = ListedHost {
        is_imported: true,
        ..ListedHost::default()
    };
    host.names.extend(parse_text(&HOSTNAME, name)?);
    for mac in macs {
        host.macs.extend(parse_text(&MAC_ADDRESS, mac)?);
    }
    for interface in network_config
        .iter()
        .flat_map(|config| config.interfaces.iter().flatten())
    {
        interface.add_to_host(&mut host)?;
    }
    if host.names.is_empty() && host.macs.is_empty() {
        return Err(format!(
            "line {line}: the host has no {} and no MAC address; {UNKNOWN_FORMAT}",
            name.0
        ));
    }
    Ok(host)
}

/// For reading YAML without a schema: a value that only looks like a boolean or an octal number
/// stays text.
fn build_schemaless_options(
    yaml: &str,
    duplicate_keys: DuplicateKeyPolicy,
) -> serde_saphyr::Options {
    // The default limits, raised by what the text itself can hold.
    let length = yaml.len();
    serde_saphyr::options! {
        with_snippet: false,
        duplicate_keys: duplicate_keys,
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        budget: serde_saphyr::budget! {
            max_nodes: 250_000 + length,
            max_events: 1_000_000 + 2 * length,
            enforce_alias_anchor_ratio: false,
        },
    }
}
