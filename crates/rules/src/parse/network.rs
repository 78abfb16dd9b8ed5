//! OVN-Kubernetes' EgressIP, and the API server's Service.

use std::{collections::BTreeSet, net::IpAddr};

use super::{Field, allow_list::path};
use crate::model::{address::parse_address, egress_ip::EgressIp, name::Name, resource::Key};

pub(super) fn parse_egress_ip(key: &Key, object: Field) -> EgressIp {
    let parse_item = |item: Field| {
        let address = parse_address(item.get(path!("egressIP")).as_text()?)?;
        Some((
            address,
            item.get(path!("node"))
                .as_text()
                .and_then(Name::parse_node_name),
        ))
    };
    let mut assignments: BTreeSet<_> = object
        .get(path!("status.items"))
        .list_items()
        .filter_map(parse_item)
        .collect();
    let requested = object
        .get(path!("spec.egressIPs"))
        .list_texts()
        .filter_map(parse_address);
    assignments.extend(requested.map(|address| (address, None)));
    let mut egress = EgressIp {
        name: key.name.clone(),
        assignments,
    };
    if object.get_error().is_some() {
        egress.clear_nodes();
    }
    egress
}

pub(super) fn parse_service_addresses(object: Field) -> Vec<IpAddr> {
    let addresses = object.get(path!("spec.clusterIPs")).list_texts();
    addresses
        .chain(object.get(path!("spec.clusterIP")).as_text())
        .filter_map(parse_address)
        .collect()
}
