//! OpenShift's Machine, Cluster API's Machine, and the Metal3Machine or AgentMachine beneath it.

use super::{
    Field,
    allow_list::path,
    record::{add_address, add_error, add_name, parse_reference, parse_reference_kind},
    tinkerbell,
};
use crate::{
    inventory::{ClusterRef, InventoryRecord, Link, NotLiveCause, Origin, RecordCondition},
    model::{
        name::Name,
        resource::{Key, Kind},
    },
};

pub(super) fn parse_openshift_machine(record: &mut InventoryRecord, object: Field) {
    add_machine_status(record, object);
    add_host_annotation(record, object);
    add_error(record, object.get(path!("status.errorMessage")));
    if let Some(name) = object
        .get(path!("metadata.labels"))
        .get(path!("machine.openshift.io/cluster-api-cluster"))
        .as_text()
    {
        record.cluster = Some(
            ClusterRef {
                name: name.into(),
                namespace: None,
            }
            .into(),
        );
    }
    if object.get(path!("spec.providerSpec.value.kind")).as_text()
        == Some("BareMetalMachineProviderSpec")
    {
        record.conditions.push(RecordCondition::NeedsHardware);
    }
}

/// v1beta1 and v1beta2 differ in the shape of their references.
pub(super) fn parse_cluster_api_machine(record: &mut InventoryRecord, object: Field) {
    add_machine_status(record, object);
    add_host_annotation(record, object);
    add_failure_message(record, object);
    if object
        .get(path!("metadata.annotations"))
        .get(path!("cluster.x-k8s.io/paused"))
        .exists()
    {
        record.conditions.push(RecordCondition::Paused);
    }
    let name = object
        .get(path!("spec.clusterName"))
        .as_text()
        .map(Into::into)
        .or(record.cluster.take().map(|label| label.name));
    record.cluster = name.map(|name| {
        ClusterRef {
            name,
            namespace: Some(record.key.namespace.clone()),
        }
        .into()
    });
    let config = object.get(path!("spec.bootstrap.configRef"));
    if let Some(kind) = parse_reference_kind(config, &[Kind::KubeadmConfig]) {
        record
            .links
            .extend(parse_reference(record, kind, config).map(Link::With));
    }
    add_infrastructure_reference(record, object.get(path!("spec.infrastructureRef")));
}

fn add_infrastructure_reference(record: &mut InventoryRecord, reference: Field) {
    let name = reference.get(path!("name")).as_text();
    // Most providers name the VM or the host after the object that they create for the Machine.
    if let Some(name) = name
        .and_then(Name::parse_node_name)
        .filter(|name| !name.is_placeholder())
    {
        record.names.push((name, Origin::InfrastructureName));
    }
    if let Some(kind) = parse_reference_kind(reference, &[Kind::Metal3Machine, Kind::AgentMachine])
    {
        record
            .links
            .extend(parse_reference(record, kind, reference).map(Link::With));
        record.conditions.push(RecordCondition::NeedsHardware);
    } else if reference.get(path!("kind")).as_text() == Some("TinkerbellMachine") {
        let namespace = reference
            .get(path!("namespace"))
            .as_text()
            .unwrap_or(&record.key.namespace);
        record
            .links
            .extend(name.map(|name| tinkerbell::build_owner_link(namespace, name)));
        record.conditions.push(RecordCondition::NeedsHardware);
    }
}

pub(super) fn parse_metal3_machine(record: &mut InventoryRecord, object: Field) {
    add_addresses(record, object);
    add_host_annotation(record, object);
    add_failure_message(record, object);
    record.conditions.push(RecordCondition::NeedsHardware);
    record.links.extend(
        object
            .get(path!("status.renderedData.name"))
            .as_text()
            .map(|data| Link::RenderedData(data.into())),
    );
}

pub(super) fn parse_agent_machine(record: &mut InventoryRecord, object: Field) {
    add_addresses(record, object);
    add_failure_message(record, object);
    record.links.extend(
        parse_reference(record, Kind::Agent, object.get(path!("status.agentRef"))).map(Link::With),
    );
}

/// v1beta2 moved the field under `status.deprecated`.
fn add_failure_message(record: &mut InventoryRecord, object: Field) {
    add_error(record, object.get(path!("status.failureMessage")));
    add_error(
        record,
        object.get(path!("status.deprecated.v1beta1.failureMessage")),
    );
}

fn add_machine_status(record: &mut InventoryRecord, object: Field) {
    add_addresses(record, object);
    record.node_ref = object
        .get(path!("status.nodeRef.name"))
        .as_text()
        .map(Into::into);
    let phase = object
        .get(path!("status.phase"))
        .as_text()
        .unwrap_or_default();
    record.state = phase.into();
    if matches!(phase, "Failed" | "Deleting" | "Deleted") {
        record.add_not_live_cause(NotLiveCause::MachinePhase(phase.into()));
    }
}

fn add_addresses(record: &mut InventoryRecord, object: Field) {
    for entry in object.get(path!("status.addresses")).list_items() {
        match entry.get(path!("type")).as_text() {
            Some("InternalIP" | "ExternalIP") => {
                add_address(
                    record,
                    entry.get(path!("address")),
                    Origin::MachineAddresses,
                );
            }
            Some("Hostname" | "InternalDNS" | "ExternalDNS") => {
                add_name(
                    record,
                    entry.get(path!("address")),
                    Origin::MachineAddresses,
                );
            }
            _ => {}
        }
    }
}

fn add_host_annotation(record: &mut InventoryRecord, object: Field) {
    if let Some(path) = object
        .get(path!("metadata.annotations"))
        .get(path!("metal3.io/BareMetalHost"))
        .as_text()
    {
        let (namespace, name) = path
            .split_once('/')
            .unwrap_or((&record.key.namespace, path));
        record
            .links
            .push(Link::Claims(Key::new(Kind::BareMetalHost, namespace, name)));
    }
}
