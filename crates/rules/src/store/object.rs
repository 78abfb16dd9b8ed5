//! Any object that we read, reduced to the fields in use.

use std::net::IpAddr;

use crate::{
    inventory::InventoryRecord,
    model::{
        admission_record::AdmissionRecord,
        csr::RawCsr,
        egress_ip::EgressIp,
        node::{Node, NodeLease},
        platform::Platform,
        resource::{Key, Kind},
    },
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Object {
    Csr(Box<RawCsr>),
    Node(Node),
    InventoryRecord(Box<InventoryRecord>),
    /// The DNS or the Infrastructure named `cluster`, or a Cluster API Cluster.
    Platform(Key, Box<Platform>),
    NodeLease(NodeLease),
    EgressIp(EgressIp),
    /// The addresses of the Service `default/kubernetes`.
    ApiService(Vec<IpAddr>),
    AdmissionRecord(Box<AdmissionRecord>),
}

impl Object {
    pub fn get_key(&self) -> Key {
        match self {
            Self::Csr(csr) => Key::new(Kind::Csr, "", &csr.name),
            Self::Node(node) => Key::new(Kind::Node, "", node.name.as_str()),
            Self::InventoryRecord(record) => record.key.clone(),
            Self::Platform(key, _) => key.clone(),
            Self::EgressIp(egress) => Key::from_name(Kind::EgressIp, &egress.name),
            Self::ApiService(_) => Key::new_api_service(),
            Self::NodeLease(lease) => Key::from_name(Kind::NodeLease, lease.name.as_str()),
            Self::AdmissionRecord(record) => Key::from_name(Kind::AdmissionRecord, &record.name),
        }
    }
}
