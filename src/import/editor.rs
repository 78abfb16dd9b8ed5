//! Adds values to a policy, keeps all that it has, and describes each addition.

use std::{collections::HashSet, hash::Hash};

use jiff::Timestamp;
use rules::{model::address::Mac, policy::Policy};
use serde_json::json;

use super::{
    error::ImportError,
    host_list::{HostList, ListedHost},
};
use crate::policy_document::{CommentedValue, PolicyDocument};

#[derive(Default)]
pub struct PolicyEditor {
    /// The hosts and domains of the base policy.
    pub(super) base: HostList,
    document: PolicyDocument,
    changes: Vec<String>,
}

pub struct EditedPolicy {
    pub yaml: String,
    /// One sentence for each addition to the base policy.
    pub changes: Vec<String>,
    pub warnings: Vec<String>,
}

impl PolicyEditor {
    /// Starts from an existing policy, whose settings, hosts and comments are kept.
    pub fn from_policy(file: &str, yaml: &str) -> Result<Self, ImportError> {
        let make_error = |cause| ImportError::InvalidPolicy {
            file: file.into(),
            cause: Box::new(cause),
        };
        let (document, policy) = PolicyDocument::parse(yaml).map_err(make_error)?;
        Ok(Self {
            base: HostList::from_policy(file, policy),
            document,
            changes: Vec::new(),
        })
    }

    /// Appends to the list under `key` the `values` that none of its items parses to.
    pub(super) fn add_missing_items<T: Eq + Hash + ToString>(
        &mut self,
        key: &str,
        values: &[T],
        parse: fn(&str) -> Option<T>,
    ) {
        let items = self.document.get_or_insert_list(key);
        let present: HashSet<T> = items
            .iter()
            .filter_map(|item| parse(item.value.as_ref()?.as_str()?))
            .collect();
        for value in values
            .iter()
            .filter(|value| !present.contains(value))
            .map(T::to_string)
        {
            self.changes.push(format!("added {value} to {key}"));
            items.push(CommentedValue::new(value));
        }
    }

    /// Appends an item without a value to `hosts`.
    pub(super) fn add_entry(&mut self) -> &mut CommentedValue {
        self.document
            .get_or_insert_list("hosts")
            .push_mut(CommentedValue::default())
    }

    pub(super) fn add_host(
        &mut self,
        host: &ListedHost,
        join_until: Option<Timestamp>,
    ) -> &mut CommentedValue {
        let deadline = join_until.map_or_default(|time| format!(", with joinUntil {time}"));
        self.changes
            .push(format!("added host {}{deadline}", host.describe()));
        let entry = self.add_entry();
        write_entry(entry, host, join_until);
        entry
    }

    /// Adds the values of `host` to the base policy's entry at `index`.
    pub(super) fn update_host(
        &mut self,
        index: usize,
        host: &ListedHost,
        join_until: Option<Timestamp>,
    ) -> &mut CommentedValue {
        let previous = &self.base.hosts[index];
        let (combined, name) = (ListedHost::combine(&[previous, host]), previous.describe());
        let added_values = [
            format_new_values(&combined.names, &previous.names),
            format_new_values(&combined.addresses, &previous.addresses),
            format_new_values(&combined.macs, &previous.macs),
        ]
        .concat();
        if !added_values.is_empty() {
            self.changes
                .push(format!("added {} to host {name}", added_values.join(", ")));
        }
        self.changes
            .extend(join_until.map(|time| format!("set joinUntil of host {name} to {time}")));
        let entry = &mut self.document.get_or_insert_list("hosts")[index];
        write_entry(entry, &combined, join_until);
        entry
    }

    /// Returns the result's meaning too. `header` is comment lines.
    pub(super) fn render_policy(self, header: &str) -> Result<(EditedPolicy, Policy), ImportError> {
        let yaml = self.document.render_yaml(header);
        let policy =
            Policy::parse(&yaml).map_err(|error| ImportError::Render(error.to_string()))?;
        Ok((
            EditedPolicy {
                yaml,
                changes: self.changes,
                warnings: Vec::new(),
            },
            policy,
        ))
    }
}

fn format_new_values<T: Eq + Hash + ToString>(values: &[T], previous_values: &[T]) -> Vec<String> {
    let previous_values: HashSet<&T> = previous_values.iter().collect();
    values
        .iter()
        .filter(|value| !previous_values.contains(value))
        .map(T::to_string)
        .collect()
}

/// Writes `host` into its item of the policy's `hosts`, and keeps that item's other fields.
fn write_entry(entry: &mut CommentedValue, host: &ListedHost, join_until: Option<Timestamp>) {
    let Some((name, other_names)) = host.names.split_first() else {
        return;
    };
    let fields = entry.value.get_or_insert_default();
    fields["name"] = json!(name);
    let macs = host.macs.iter().map(Mac::to_string).collect();
    for (key, values) in [
        ("names", json!(other_names)),
        ("addresses", json!(host.addresses)),
        ("macs", macs),
    ] {
        if values.get(0).is_some() {
            fields[key] = values;
        }
    }
    if let Some(time) = join_until {
        fields["joinUntil"] = json!(time);
    }
}
