//! The assisted installer's Agent. Its `status.debugInfo` holds URLs with API keys, and is never
//! read.

use super::{
    Field,
    allow_list::path,
    record::{add_address, add_error, add_mac, add_name, parse_reference},
};
use crate::{
    inventory::{ClusterRef, InventoryRecord, Link, NotLiveCause, Origin},
    model::resource::{Key, Kind},
};

pub(super) fn parse_agent(record: &mut InventoryRecord, object: Field) {
    let (spec, inventory, progress) = (
        object.get(path!("spec")),
        object.get(path!("status.inventory")),
        object.get(path!("status.progress")),
    );
    if spec.get(path!("hostname")).as_text().is_some() {
        add_name(record, spec.get(path!("hostname")), Origin::AgentHostname);
    } else {
        add_name(
            record,
            inventory.get(path!("hostname")),
            Origin::AgentInventoryHostname,
        );
    }
    for interface in inventory.get(path!("interfaces")).list_items() {
        add_mac(record, interface.get(path!("macAddress")));
        for address in interface
            .get(path!("ipV4Addresses"))
            .list_items()
            .chain(interface.get(path!("ipV6Addresses")).list_items())
        {
            add_address(record, address, Origin::AgentInterfaces);
        }
    }
    record.state = progress
        .get(path!("currentStage"))
        .as_text()
        .unwrap_or_default()
        .into();
    record.started_at = progress.get(path!("stageStartTime")).as_time();
    if &*record.state == "Failed" {
        add_error(record, progress.get(path!("progressInfo")));
    }
    if !spec.get(path!("approved")).is_true() {
        record.add_not_live_cause(NotLiveCause::AgentUnapproved);
    }
    let deployment = parse_reference(
        record,
        Kind::Agent,
        spec.get(path!("clusterDeploymentName")),
    );
    record.cluster = deployment.map(|key| {
        ClusterRef {
            name: key.name,
            namespace: Some(key.namespace),
        }
        .into()
    });
    if record.cluster.is_none() {
        record.add_not_live_cause(NotLiveCause::AgentUnbound);
    }
    if let Some(host) = object
        .get(path!("metadata.labels"))
        .get(path!("agent-install.openshift.io/bmh"))
        .as_text()
    {
        record.links.push(Link::Booted(Key::new(
            Kind::BareMetalHost,
            &record.key.namespace,
            host,
        )));
    }
}
