//! Tinkerbell's Hardware. Its `spec.userData` holds a join token, and is never read.

use super::{
    Field,
    allow_list::path,
    record::{add_address, add_mac, add_name},
};
use crate::inventory::{InventoryRecord, Link, Origin, RecordCondition};

pub(super) fn parse_hardware(record: &mut InventoryRecord, object: Field) {
    let spec = object.get(path!("spec"));
    add_name(
        record,
        spec.get(path!("metadata.instance.hostname")),
        Origin::InstanceHostname,
    );
    for interface in spec.get(path!("interfaces")).list_items() {
        let dhcp = interface.get(path!("dhcp"));
        add_name(record, dhcp.get(path!("hostname")), Origin::DhcpInterfaces);
        add_address(
            record,
            dhcp.get(path!("ip.address")),
            Origin::DhcpInterfaces,
        );
        add_mac(record, dhcp.get(path!("mac")));
    }
    // The Cluster API provider sets both labels when it claims the Hardware, and removes them
    // when it releases it.
    let labels = object.get(path!("metadata.labels"));
    let namespace = labels
        .get(path!("v1alpha1.tinkerbell.org/ownerNamespace"))
        .as_text();
    let name = labels
        .get(path!("v1alpha1.tinkerbell.org/ownerName"))
        .as_text();
    match namespace.zip(name) {
        Some((namespace, name)) => record.links.push(build_owner_link(namespace, name)),
        None => record.conditions.push(RecordCondition::NeverInstalled),
    }
}

/// The link that a Hardware and a Cluster API Machine share if they name one TinkerbellMachine.
pub(super) fn build_owner_link(namespace: &str, name: &str) -> Link {
    Link::TinkerbellMachine(format!("{namespace}/{name}").into())
}
