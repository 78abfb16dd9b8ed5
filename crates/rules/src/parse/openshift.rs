//! OpenShift's DNS and Infrastructure.

use super::{
    Field,
    allow_list::{FieldPath, path},
};
use crate::model::{address, name::Name, platform::Platform, resource::Key};

/// The platforms whose VIPs move between the hosts themselves.
const ON_PREMISES_PLATFORMS: [FieldPath; 5] = [
    path!("baremetal"),
    path!("vsphere"),
    path!("openstack"),
    path!("nutanix"),
    path!("ovirt"),
];

pub(super) fn parse_config(key: &Key, object: Field) -> Platform {
    let mut platform = Platform {
        base_domain: object
            .get(path!("spec.baseDomain"))
            .parse_text("DNS name", Name::parse_dns_name),
        ..Platform::default()
    };
    for section in [path!("status.platformStatus"), path!("spec.platformSpec")] {
        for settings in ON_PREMISES_PLATFORMS.map(|name| object.get(section).get(name)) {
            let lists = [path!("apiServerInternalIPs"), path!("ingressIPs")].into_iter();
            let lists = lists.flat_map(|name| {
                settings
                    .get(name)
                    .list_items()
                    .map(move |item| (item, name))
            });
            let singles = [
                path!("apiServerInternalIP"),
                path!("ingressIP"),
                path!("nodeDNSIP"),
            ]
            .map(|name| (settings.get(name), name));
            platform
                .vips
                .extend(lists.chain(singles).filter_map(|(vip, name)| {
                    Some((
                        vip.parse_text("IP address", address::parse_address)?,
                        name.as_str(),
                    ))
                }));
            let networks = settings.get(path!("machineNetworks")).list_texts();
            platform
                .machine_networks
                .extend(networks.filter_map(|network| network.parse::<ipnet::IpNet>().ok()));
        }
    }
    for field in [
        path!("status.apiServerURL"),
        path!("status.apiServerInternalURI"),
    ] {
        let url = object
            .get(field)
            .as_text()
            .and_then(|url| url.parse::<http::Uri>().ok());
        let Some(host) = url.as_ref().and_then(http::Uri::host) else {
            continue;
        };
        match address::parse_address(host.trim_matches(['[', ']'])) {
            Some(address) => platform.vips.push((address, field.as_str())),
            None => platform.api_names.extend(Name::parse_dns_name(host)),
        }
    }
    platform.parse_error = object.get_error().map(|error| format!("{key}: {error}"));
    platform
}
