//! Node, and its Lease.

use jiff::Timestamp;

use super::{Field, allow_list::path};
use crate::{
    model::{
        address,
        name::Name,
        node::{Node, NodeDetails, NodeLease, Readiness, UNINITIALIZED_TAINT},
        resource::{Key, Kind},
    },
    text,
};

const MAX_MESSAGE_BYTES: usize = 250;

pub(super) fn parse_node(key: &Key, object: Field) -> Option<Node> {
    let ready = object
        .get(path!("status.conditions"))
        .list_items()
        .find(|condition| condition.get(path!("type")).as_text() == Some("Ready"));
    let addresses = object
        .get(path!("status.addresses"))
        .list_items()
        .filter_map(|entry| address::parse_address(entry.get(path!("address")).as_text()?));
    let find_primary_address = |is_ipv4: bool| {
        let entries = object.get(path!("status.addresses")).list_items();
        entries
            .filter(|entry| entry.get(path!("type")).as_text() == Some("InternalIP"))
            .filter_map(|entry| address::parse_address(entry.get(path!("address")).as_text()?))
            .find(|address| address.is_ipv4() == is_ipv4)
    };
    let annotations = object.get(path!("metadata.annotations"));
    let machine_locations = [
        (Kind::Machine, path!("machine.openshift.io/machine")),
        (
            Kind::ClusterApiMachine,
            path!("cluster.x-k8s.io/cluster-namespace"),
        ),
    ]
    .into_iter()
    .filter_map(|(kind, key)| {
        Some((
            kind,
            annotations.get(key).as_text()?.split('/').next()?.into(),
        ))
    });
    let mut node = Node {
        name: Name::parse_dns_name(&key.name)?,
        created_at: object.get(path!("metadata.creationTimestamp")).as_time(),
        addresses: addresses.collect(),
        primary_addresses: [true, false]
            .into_iter()
            .filter_map(find_primary_address)
            .collect(),
        machine_locations: machine_locations.collect(),
        readiness: match ready.and_then(|ready| ready.get(path!("status")).as_condition_status()) {
            Some("True") => Readiness::Ready,
            Some("Unknown") => Readiness::Unreachable,
            _ => Readiness::NotReady,
        },
        heartbeat_at: ready.and_then(|ready| ready.get(path!("lastHeartbeatTime")).as_time()),
        transitioned_at: ready.and_then(|ready| ready.get(path!("lastTransitionTime")).as_time()),
        lease_renewed_at: None,
        details: NodeDetails::default(),
    };
    // Only an unreachable Node can be recovered, so an invalid Node must not count as one.
    if object.get_error().is_some() {
        node.readiness = Readiness::NotReady;
    }
    // After that check, so that an invalid detail changes no verdict.
    node.details = parse_details(object, ready);
    Some(node)
}

fn parse_details(object: Field, ready: Option<Field>) -> NodeDetails {
    let mut taints = object.get(path!("spec.taints")).list_items();
    let os_image = object.get(path!("status.nodeInfo.osImage")).as_text();
    let not_ready =
        ready.filter(|ready| ready.get(path!("status")).as_condition_status() == Some("False"));
    let message = not_ready.and_then(|ready| ready.get(path!("message")).as_text());
    NodeDetails {
        is_uninitialized: taints
            .any(|taint| taint.get(path!("key")).as_text() == Some(UNINITIALIZED_TAINT)),
        is_talos: os_image.is_some_and(|image| image.starts_with("Talos")),
        not_ready_message: message.map(|message| {
            text::truncate_text(&text::redact_urls(message), MAX_MESSAGE_BYTES).into()
        }),
    }
}

pub(super) fn parse_lease(key: &Key, object: Field) -> Option<NodeLease> {
    let renewed_at = object.get(path!("spec.renewTime")).as_time();
    Some(NodeLease {
        name: Name::parse_dns_name(&key.name)?,
        renewed_at: object.get_error().map(|_| Timestamp::MAX).or(renewed_at),
    })
}
