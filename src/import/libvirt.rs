//! A libvirt network, as `virsh net-dumpxml` prints it.

use roxmltree::{Document, Node};
use rules::model::{
    address::{self, Mac},
    name::Name,
};

use super::{
    host_list::{DnsRecord, HostList, ListedHost},
    value_type::{DNS_NAME, HOSTNAME, IP_ADDRESS, MAC_ADDRESS, ValueType},
};

pub(super) fn parse_network(xml: &str) -> Result<HostList, String> {
    let document = Document::parse(xml).map_err(|error| match error {
        roxmltree::Error::UnexpectedEndOfStream | roxmltree::Error::UnclosedRootNode => {
            "invalid XML: the file is truncated".to_owned()
        }
        _ => format!(
            "line {}, column {}: invalid XML",
            error.pos().row,
            error.pos().col
        ),
    })?;
    let network = document.root_element();
    if !network.has_tag_name("network") {
        return Err(
            "the root element is not <network>; expected the output of `virsh net-dumpxml`".into(),
        );
    }
    let mut list = HostList::default();
    for domain in find_elements(network, &["domain"]) {
        list.domains
            .extend(parse_attribute(&DNS_NAME, domain, "name")?);
    }
    for entry in find_elements(network, &["ip", "dhcp", "host"]) {
        list.hosts.push(parse_dhcp_host(entry)?);
    }
    for record in find_elements(network, &["dns", "host"]) {
        let Some(address) = parse_attribute(&IP_ADDRESS, record, "ip")? else {
            continue;
        };
        let hostnames = find_elements(record, &["hostname"])
            .into_iter()
            .filter_map(|hostname| hostname.text());
        let names =
            hostnames.filter_map(|name| Name::parse_dns_name(name.trim().trim_start_matches("*.")));
        list.dns_records.push(DnsRecord {
            names: names.collect(),
            address,
        });
    }
    // libvirt has no wildcard records, so labs give the ingress VIP as the dnsmasq option
    // `address=/DOMAIN/IP`.
    for option in find_elements(network, &["options", "option"]) {
        let value = option
            .attribute("value")
            .and_then(|value| value.strip_prefix("address=/")?.rsplit_once('/'));
        let Some((domains, Some(address))) =
            value.map(|(domains, ip)| (domains, address::parse_address(ip)))
        else {
            continue;
        };
        let names = domains
            .split('/')
            .filter_map(|name| Name::parse_dns_name(name.trim_start_matches(['*', '.'])));
        list.dns_records.push(DnsRecord {
            names: names.collect(),
            address,
        });
    }
    Ok(list)
}

/// The descendants of `parent` at a path of tag names, in any XML namespace.
fn find_elements<'a, 'input>(parent: Node<'a, 'input>, path: &[&str]) -> Vec<Node<'a, 'input>> {
    path.iter().fold(vec![parent], |parents, name| {
        parents
            .iter()
            .flat_map(Node::children)
            .filter(|child| child.tag_name().name() == *name)
            .collect()
    })
}

fn parse_attribute<T>(
    value_type: &ValueType<T>,
    element: Node,
    name: &str,
) -> Result<Option<T>, String> {
    let get_line = || {
        element
            .document()
            .text_pos_at(element.range().start)
            .row
            .into()
    };
    let field = format!("{}/@{name}", element.tag_name().name());
    value_type.parse_field(
        &field,
        element.attribute(name).unwrap_or_default(),
        get_line,
    )
}

fn parse_dhcp_host(entry: Node) -> Result<ListedHost, String> {
    let mac = parse_attribute(&MAC_ADDRESS, entry, "mac")?;
    Ok(ListedHost {
        names: parse_attribute(&HOSTNAME, entry, "name")?
            .into_iter()
            .collect(),
        addresses: parse_attribute(&IP_ADDRESS, entry, "ip")?
            .filter(|ip| address::is_usable(*ip))
            .into_iter()
            .collect(),
        macs: mac
            .or_else(|| parse_client_id(entry.attribute("id")?))
            .into_iter()
            .collect(),
        is_imported: true,
    })
}

/// The MAC address inside a DHCP client identifier. libvirt allows bytes without a leading zero.
fn parse_client_id(id: &str) -> Option<Mac> {
    let bytes: Vec<u8> = id
        .trim()
        .split(':')
        .map(|byte| u8::from_str_radix(byte, 16).ok())
        .collect::<Option<_>>()?;
    // DUID-LL and DUID-LLT (RFC 8415, section 11), and hardware type 1 (RFC 2132, section 9.14).
    let ([0, 3, 0, 1, mac @ ..] | [0, 1, 0, 1, _, _, _, _, mac @ ..] | [1, mac @ ..]) = &bytes[..]
    else {
        return None;
    };
    Mac::parse(
        &mac.iter()
            .map(|byte| format!("{byte:02x}"))
            .collect::<Vec<_>>()
            .join(":"),
    )
}
