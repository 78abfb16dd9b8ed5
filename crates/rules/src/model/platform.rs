//! Cluster-wide settings, from OpenShift's DNS and Infrastructure and from Cluster API's Cluster.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::model::name::Name;

/// The contents of one such object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Platform {
    pub base_domain: Option<Name>,
    /// The API, ingress and DNS VIPs, each with the field that lists it.
    pub vips: Vec<(IpAddr, &'static str)>,
    pub api_names: Vec<Name>,
    pub machine_networks: Vec<IpNet>,
    /// A Cluster's `spec.controlPlaneEndpoint.host`, if that is an address.
    pub endpoint_address: Option<IpAddr>,
    /// The same field, if it is a name.
    pub endpoint_name: Option<Name>,
    /// Whether Cluster API does not reconcile this Cluster. No decision reads it.
    pub is_paused: bool,
    /// The first invalid field of the object.
    pub parse_error: Option<String>,
}
