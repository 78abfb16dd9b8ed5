//! The additions to a policy that an operator can confirm. Each only adds evidence.

use std::{collections::HashMap, net::IpAddr};

use jiff::Timestamp;
use rules::{model::name::Name, policy::Policy, store::Fix};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::policy_document::{CommentedValue, PolicyDocument};

/// Its serialization is part of the stored format of saved fixes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub enum PolicyAddition {
    Domain { domain: Name },
    AddressRange { range: String },
    Host(HostAddition),
    TrustRegisteredNodes,
}

/// Creates or extends an entry of the policy's `hosts`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HostAddition {
    pub name: Name,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<Name>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<IpAddr>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub join_until: Option<Timestamp>,
}

impl PolicyAddition {
    /// `None` for a fix that is an annotation, a deletion or a recovery authorization.
    pub fn from_fix(fix: &Fix) -> Option<Self> {
        match fix {
            Fix::TrustDomain(domain) => Some(Self::Domain {
                domain: domain.clone(),
            }),
            Fix::AddAddressRange(range) => Some(Self::AddressRange {
                range: range.to_string(),
            }),
            Fix::Declare {
                record,
                names,
                addresses,
            } if !record.kind.supports_annotations() => Some(Self::Host(HostAddition {
                name: Name::parse_node_name(&record.name)?,
                names: names.clone(),
                addresses: addresses.clone(),
                join_until: None,
            })),
            Fix::ListHost {
                name,
                addresses,
                join_until,
            } => Some(Self::Host(HostAddition {
                name: name.clone(),
                names: Vec::new(),
                addresses: addresses.clone(),
                join_until: *join_until,
            })),
            Fix::TrustRegisteredNodes => Some(Self::TrustRegisteredNodes),
            _ => None,
        }
    }
}

impl HostAddition {
    /// The values to append to each list of the entry.
    pub fn list_values(&self) -> [(&'static str, Vec<Value>); 2] {
        [
            ("names", self.names.iter().map(|name| json!(name)).collect()),
            (
                "addresses",
                self.addresses
                    .iter()
                    .map(|address| json!(address))
                    .collect(),
            ),
        ]
    }

    fn extend_entry(&self, entry: &mut Value) {
        for (key, added) in self.list_values() {
            let mut values = entry[key].as_array().cloned().unwrap_or_default();
            for value in added {
                if !values.contains(&value) {
                    values.push(value);
                }
            }
            if !values.is_empty() {
                entry[key] = values.into();
            }
        }
        if let Some(join_until) = self.join_until {
            entry["joinUntil"] = json!(join_until);
        }
    }
}

/// The index of each entry of `hosts` by its normalized name, which is also its index in the
/// policy's document.
pub fn index_host_entries(policy: &Policy) -> HashMap<Name, usize> {
    policy
        .hosts
        .iter()
        .enumerate()
        .map(|(index, entry)| (entry.name.0.clone(), index))
        .collect()
}

/// Adds each addition to `document` under its comment. `policy` is the meaning of `document`.
pub fn add_to_document<'a>(
    document: &mut PolicyDocument,
    policy: &Policy,
    additions: impl IntoIterator<Item = (&'a PolicyAddition, String)>,
) {
    let mut host_indexes = index_host_entries(policy);
    for (addition, comment) in additions {
        let item = match addition {
            PolicyAddition::Domain { domain } => document
                .get_or_insert_list("domains")
                .push_mut(CommentedValue::new(domain.as_str())),
            PolicyAddition::AddressRange { range } => document
                .get_or_insert_list("addressRanges")
                .push_mut(CommentedValue::new(range.as_str())),
            PolicyAddition::TrustRegisteredNodes => {
                let content = document.get_or_insert_value("trustRegisteredNodes");
                content.value = Some(true.into());
                content
            }
            PolicyAddition::Host(host) => {
                let entries = document.get_or_insert_list("hosts");
                let index = *host_indexes.entry(host.name.clone()).or_insert_with(|| {
                    entries.push(CommentedValue::new(json!({"name": host.name})));
                    entries.len() - 1
                });
                host.extend_entry(entries[index].value.get_or_insert_default());
                &mut entries[index]
            }
        };
        item.add_comment(&comment);
    }
}
