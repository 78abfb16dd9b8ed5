//! Applies a suggested fix to a copy of the store, so that a report can decide again before it
//! suggests the fix.

use std::{net::IpAddr, sync::Arc};

use jiff::Timestamp;

use super::Store;
use crate::{
    inventory::{Host, InventoryRecord, Origin},
    model::{address::AddressRange, name::Name, resource::Key},
    policy::{
        HostEntry,
        settings::Recovery,
        value::{Address, Domain, HostName, Network, Time},
    },
};

/// Each `record` comes from [`Fix::select_record`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Fix {
    TrustDomain(Name),
    AddAddressRange(AddressRange),
    Declare {
        record: Key,
        names: Vec<Name>,
        addresses: Vec<IpAddr>,
    },
    /// Adds an entry to the policy's `hosts`, in a cluster without inventory objects.
    ListHost {
        name: Name,
        addresses: Vec<IpAddr>,
        join_until: Option<Timestamp>,
    },
    TrustRegisteredNodes,
    /// `--recover --host SELECTOR`.
    RecoverHost(String),
    /// `--recover CSR`.
    RecoverCsr(Arc<str>),
    /// `--recover`.
    RecoverAll,
    DeleteNode(Name),
}

impl Fix {
    /// The record of `host` that an operator edits: the first that supports annotations, else its
    /// policy entry.
    pub fn select_record(host: &Host) -> Key {
        let annotated = host
            .list_records()
            .find(|record| record.get_kind().supports_annotations());
        annotated.unwrap_or(host.get_primary_record()).key.clone()
    }
}

impl Store {
    /// Call [`Self::apply_pending_changes`] before deciding. Never call it on a store that
    /// approvals are written from.
    pub fn apply_fix(&mut self, fix: &Fix) {
        let is_recovery = matches!(
            fix,
            Fix::RecoverHost(_) | Fix::RecoverCsr(_) | Fix::RecoverAll
        );
        if is_recovery && self.settings.flags.has_controller_policy {
            self.settings.policy.approve_client = true;
            self.settings.policy.approve_serving = true;
        }
        match fix {
            Fix::TrustDomain(domain) => {
                self.settings.policy.domains.push(Domain(domain.clone()));
                self.mark_platform_changed();
            }
            Fix::AddAddressRange(range) => {
                self.settings.policy.address_ranges.push(Network(*range));
            }
            Fix::Declare {
                record,
                names,
                addresses,
            } => self.inventory.amend_record(record, |record| {
                record.names.extend(
                    names
                        .iter()
                        .map(|name| (name.clone(), Origin::NamesAnnotation)),
                );
                let origin = Origin::AddressesAnnotation;
                record
                    .addresses
                    .extend(addresses.iter().map(|address| (*address, origin)));
            }),
            Fix::ListHost {
                name,
                addresses,
                join_until,
            } => {
                let entry = HostEntry {
                    name: HostName(name.clone()),
                    names: Vec::new(),
                    addresses: addresses.iter().copied().map(Address).collect(),
                    macs: Vec::new(),
                    join_until: join_until.map(Time),
                    requestor: None,
                };
                self.inventory
                    .upsert_record(InventoryRecord::from_policy(&entry));
                self.settings.policy.hosts.push(entry);
            }
            Fix::TrustRegisteredNodes => self.settings.policy.trust_registered_nodes = true,
            Fix::RecoverHost(selector) => self
                .settings
                .recovery
                .get_or_insert_default()
                .hosts
                .insert(selector.clone()),
            Fix::RecoverCsr(csr_name) => {
                self.settings
                    .recovery
                    .get_or_insert_default()
                    .csr_names
                    .insert(csr_name.to_string());
                self.settings.named_csrs.insert(csr_name.to_string());
            }
            Fix::DeleteNode(name) => self.replace_node(name, None),
            Fix::RecoverAll => self.settings.recovery = Some(Recovery::default()),
        }
    }
}
