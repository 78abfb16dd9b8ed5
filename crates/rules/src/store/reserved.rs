//! Reserved names and addresses, such as the API and ingress VIPs. They take precedence over
//! inventory.

use std::{collections::BTreeSet, fmt, net::IpAddr};

use super::{Store, TrackingReader};
use crate::model::{address, index::IndexKey, name::Name, platform::Platform, resource::Key};

const CLUSTER_LABELS: [&str; 3] = ["api", "api-int", "apps"];

/// Why a name or an address is reserved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reservation<'a> {
    ApiOrIngressName,
    ServiceName,
    /// Loopback, link-local or not unicast.
    UnusableAddress,
    /// The field of the Infrastructure that lists it.
    Vip(&'static str),
    Policy,
    /// An address of the Service `default/kubernetes`. Pods would trust its holder as the API
    /// server.
    ApiService,
    /// The `controlPlaneEndpoint` of this Cluster. It may be a single control-plane host's own, so
    /// a declaration lifts the reservation. That makes the declaring host the owner, and every
    /// other host's CSR for it is still held.
    ControlPlaneEndpoint(&'a Key),
}

/// Whether `name` lies under `apps.DOMAIN`, for one of `domains`.
fn is_application_name(name: &str, domains: &BTreeSet<Name>) -> bool {
    name.match_indices(".apps").any(|(index, label)| {
        name[index + label.len()..]
            .strip_prefix('.')
            .is_some_and(|domain| domains.contains(domain))
    })
}

impl Store {
    /// `None` marks the Service `default/kubernetes` as unread, which holds every serving CSR.
    pub fn set_service_addresses(&mut self, addresses: Option<Vec<IpAddr>>) {
        if self.service_addresses != addresses {
            self.service_addresses = addresses;
            self.match_cache.clear();
            self.changes.insert(IndexKey::Everything.to_hash());
        }
    }
}

impl<'a> TrackingReader<'a> {
    pub fn get_service_addresses(&self) -> Option<&'a [IpAddr]> {
        self.store.service_addresses.as_deref()
    }

    pub fn get_name_reservation(&self, name: &Name) -> Option<Reservation<'a>> {
        let (text, domains) = (name.as_str(), self.get_trusted_domains());
        let is_under = |parent: &str| {
            text.strip_suffix(parent)
                .is_some_and(|rest| rest.ends_with('.'))
        };
        let starts_with_labels = |labels: &str| {
            text.strip_prefix(labels)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        let is_declared = || {
            let evidence = self
                .find_hosts_by_name(name)
                .list_hosts()
                .next()
                .and_then(|host| host.find_name(name));
            evidence.is_some_and(|evidence| evidence.origin.is_declared())
        };
        if name
            .get_trusted_label(domains)
            .is_some_and(|label| CLUSTER_LABELS.contains(&label))
            || is_application_name(text, domains)
            || self
                .list_platform_objects()
                .any(|(_, platform)| platform.api_names.contains(name))
        {
            Some(Reservation::ApiOrIngressName)
        } else if text == "kubernetes"
            || ["kubernetes.default", "openshift.default"]
                .into_iter()
                .any(starts_with_labels)
            || ["svc", "svc.cluster.local"].into_iter().any(is_under)
        {
            Some(Reservation::ServiceName)
        } else {
            match self.find_endpoint(|cluster| cluster.endpoint_name.as_ref() == Some(name)) {
                Some(endpoint) if !is_declared() => Some(endpoint),
                // Some clients match an address against DNS SANs.
                _ => self.get_address_reservation(address::parse_address(text)?),
            }
        }
    }

    pub fn get_address_reservation(&self, address: IpAddr) -> Option<Reservation<'a>> {
        let mut vips = self
            .list_platform_objects()
            .flat_map(|(_, platform)| &platform.vips);
        let is_declared = || {
            let evidence = self
                .find_address_owners(address)
                .list_hosts()
                .next()
                .and_then(|host| host.find_address(address));
            evidence.is_some_and(|evidence| evidence.origin.is_declared())
        };
        if !address::is_usable(address) {
            Some(Reservation::UnusableAddress)
        } else if let Some((_, field)) = vips.find(|(vip, _)| *vip == address) {
            Some(Reservation::Vip(field))
        } else if self
            .get_service_addresses()
            .is_some_and(|addresses| addresses.contains(&address))
        {
            Some(Reservation::ApiService)
        } else if self
            .get_policy()
            .reserved_addresses
            .iter()
            .any(|network| network.0.contains(&address))
        {
            Some(Reservation::Policy)
        } else {
            let endpoint =
                self.find_endpoint(|cluster| cluster.endpoint_address == Some(address))?;
            if is_declared() { None } else { Some(endpoint) }
        }
    }

    fn find_endpoint(&self, predicate: impl Fn(&Platform) -> bool) -> Option<Reservation<'a>> {
        let (key, _) = self
            .list_platform_objects()
            .find(|(_, cluster)| predicate(cluster))?;
        Some(Reservation::ControlPlaneEndpoint(key))
    }
}

/// Completes "NAME is ...".
impl fmt::Display for Reservation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::ApiOrIngressName => f.write_str("reserved for the cluster's API or ingress"),
            Self::ServiceName => f.write_str("reserved for a Service of the cluster"),
            Self::UnusableAddress => f.write_str("loopback, link-local or not unicast"),
            Self::Vip(field) => write!(f, "reserved by Infrastructure cluster {field}"),
            Self::ApiService => f.write_str("reserved by Service default/kubernetes"),
            Self::Policy => f.write_str("reserved by policy reservedAddresses"),
            Self::ControlPlaneEndpoint(cluster) => {
                write!(f, "reserved by {cluster} spec.controlPlaneEndpoint")
            }
        }
    }
}
