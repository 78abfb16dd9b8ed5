//! Converts API objects to model types, for both dumps and watches. Performs no I/O.

mod admission_record;
mod agent;
mod allow_list;
mod cluster;
mod csr;
mod field;
mod kubeadm_config;
mod machine;
mod metal3;
mod network;
mod node;
mod openshift;
mod pruned_value;
mod record;
mod tinkerbell;

pub use self::pruned_value::PrunedValue;
use self::{
    allow_list::path,
    field::{Document, Field},
};
use crate::{
    model::{
        index::hash_value,
        name::MAX_NAME_BYTES,
        resource::{Key, Kind},
    },
    store::object::Object,
};

/// The kind that an object declares, if it is one of ours. Items of a typed list take it from the
/// list.
pub fn parse_kind(object: &PrunedValue) -> Option<Kind> {
    let document = Document::new(object);
    let kind = document.get_root().get(path!("kind")).as_text()?;
    Kind::from_kind_and_group(
        kind.strip_suffix("List").unwrap_or(kind),
        parse_group(document.get_root().get(path!("apiVersion")).as_text()?),
    )
}

fn parse_group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// An object's key, if it has a name.
pub fn parse_key(kind: Kind, object: &PrunedValue) -> Option<Key> {
    let document = Document::new(object);
    let metadata = document.get_root().get(path!("metadata"));
    let is_namespaced = kind.is_inventory() || kind.get_fixed_namespace().is_some();
    let namespace = if is_namespaced {
        metadata
            .get(path!("namespace"))
            .as_text()
            .unwrap_or_default()
    } else {
        ""
    };
    let name = metadata.get(path!("name")).as_text()?;
    if name.len() > MAX_NAME_BYTES {
        // The API server does not limit a CSR's name. The result is over the limit too, so it
        // equals no valid name.
        let prefix = &name[..name.ceil_char_boundary(MAX_NAME_BYTES)];
        return Some(Key::new(
            kind,
            namespace,
            &format!("{prefix}...{:016x}", hash_value(&name)),
        ));
    }
    Some(Key::new(kind, namespace, name))
}

/// Reduces an object to the fields in use. A field of the wrong type is recorded in the result, not
/// returned as an error. `None` for an object that no rule could refer to.
pub fn parse_object(kind: Kind, value: &PrunedValue) -> Option<Object> {
    let key = parse_key(kind, value)?;
    if kind
        .get_fixed_namespace()
        .is_some_and(|namespace| namespace != &*key.namespace)
    {
        return None;
    }
    let document = Document::new(value);
    let object = document.get_root();
    let parse_record = |parser| {
        Some(Object::InventoryRecord(Box::new(record::parse_record(
            key.clone(),
            object,
            parser,
        ))))
    };
    match kind {
        Kind::Csr => Some(Object::Csr(Box::new(csr::parse_csr(&key, object)))),
        Kind::Node => node::parse_node(&key, object).map(Object::Node),
        Kind::Dns | Kind::Infrastructure => (&*key.name == "cluster").then(|| {
            Object::Platform(key.clone(), Box::new(openshift::parse_config(&key, object)))
        }),
        Kind::ClusterApiCluster => Some(Object::Platform(
            key.clone(),
            Box::new(cluster::parse_cluster(&key, object)),
        )),
        Kind::NodeLease => node::parse_lease(&key, object).map(Object::NodeLease),
        Kind::AdmissionRecord => admission_record::parse_admission_record(&key, object)
            .map(|record| Object::AdmissionRecord(Box::new(record))),
        Kind::BareMetalHost => parse_record(metal3::parse_host as record::KindParser),
        Kind::HardwareData => parse_record(metal3::parse_hardware_data),
        Kind::IpClaim => parse_record(metal3::parse_ip_claim),
        Kind::IpAddress => parse_record(metal3::parse_ip_address),
        Kind::ClusterApiIpClaim => parse_record(metal3::parse_cluster_api_ip_claim),
        Kind::ClusterApiIpAddress => parse_record(metal3::parse_cluster_api_ip_address),
        Kind::KubeadmConfig => Some(Object::InventoryRecord(Box::new(
            kubeadm_config::parse_kubeadm_config(key, object),
        ))),
        Kind::EgressIp => Some(Object::EgressIp(network::parse_egress_ip(&key, object))),
        Kind::Service => (key == Key::new_api_service())
            .then(|| Object::ApiService(network::parse_service_addresses(object))),
        Kind::Machine => parse_record(machine::parse_openshift_machine),
        Kind::ClusterApiMachine => parse_record(machine::parse_cluster_api_machine),
        Kind::Metal3Machine => parse_record(machine::parse_metal3_machine),
        Kind::AgentMachine => parse_record(machine::parse_agent_machine),
        Kind::Agent => parse_record(agent::parse_agent),
        Kind::TinkerbellHardware => parse_record(tinkerbell::parse_hardware),
        Kind::PolicyHost => None,
    }
}
