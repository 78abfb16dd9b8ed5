//! The hosts that the command line names.

use std::collections::{BTreeSet, HashSet};

use jiff::Timestamp;
use rules::model::name::Name;

use super::{
    error::ImportError,
    host_list::{ListedHost, normalize_name},
};

#[derive(Default)]
pub struct HostSelection {
    /// Empty selects every host.
    pub names: Vec<String>,
    /// For the entries that are added, and the existing ones in `names`.
    pub join_until: Option<Timestamp>,
}

pub(super) struct HostFilter<'a> {
    normalized_names: HashSet<&'a str>,
    domains: &'a BTreeSet<Name>,
}

impl HostSelection {
    /// Fails unless each selected name is one of `available_names`.
    pub(super) fn build_filter<'a>(
        &self,
        available_names: impl Iterator<Item = &'a Name>,
        domains: &'a BTreeSet<Name>,
    ) -> Result<HostFilter<'a>, ImportError> {
        let available_names: Vec<&Name> = available_names.collect();
        let available: HashSet<&str> = available_names
            .iter()
            .map(|name| normalize_name(name, domains))
            .collect();
        let find_name = |selector: &String| {
            let name = Name::parse_dns_name(selector);
            let found =
                name.and_then(|name| available.get(normalize_name(&name, domains)).copied());
            found.ok_or_else(|| ImportError::UnknownHost {
                selector: selector.clone(),
                available_names: available_names.iter().copied().cloned().collect(),
            })
        };
        let normalized_names = self.names.iter().map(find_name).collect::<Result<_, _>>()?;
        Ok(HostFilter {
            normalized_names,
            domains,
        })
    }
}

impl HostFilter<'_> {
    pub(super) fn is_named(&self, host: &ListedHost) -> bool {
        host.names.iter().any(|name| {
            self.normalized_names
                .contains(normalize_name(name, self.domains))
        })
    }

    pub(super) fn includes_host(&self, host: &ListedHost) -> bool {
        self.normalized_names.is_empty() || self.is_named(host)
    }
}
