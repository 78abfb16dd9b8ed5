//! Resolves the values of `--host` and `--except`.

use super::TrackingReader;
use crate::{
    inventory::Host,
    model::{index::IndexKey, name::Name},
    policy::selectors::HostSelectors,
};

fn has_object_name(host: &Host, selector: &str) -> bool {
    host.list_records()
        .any(|record| *record.key.name == *selector || record.key.format_path() == selector)
}

impl<'a> TrackingReader<'a> {
    /// The hosts that `--host SELECTOR` could mean. It authorizes one only if there is no other.
    pub fn list_selected_hosts(&self, selector: &str) -> Vec<&'a Host> {
        let index_key = IndexKey::HostObjectName(selector.rsplit('/').next().unwrap_or(selector));
        let candidates = self.find_indexed_hosts(index_key).map(|(_, host)| host);
        let mut hosts: Vec<_> = candidates
            .filter(|host| has_object_name(host, selector))
            .collect();
        if hosts.is_empty() {
            hosts.extend(
                Name::parse_dns_name(selector)
                    .and_then(|name| self.find_hosts_by_name(&name).get_only_host()),
            );
        }
        hosts
    }

    /// Whether `selector` names an object of `host` or matches it, even ambiguously.
    pub(crate) fn may_select_host(&self, selector: &str, host: &Host) -> bool {
        let matches_host = |name: Name| self.find_hosts_by_name(&name).contains(host);
        has_object_name(host, selector) || Name::parse_dns_name(selector).is_some_and(matches_host)
    }
}

/// Those of `selectors` that have the first label of one of the host's names or objects.
pub(crate) fn list_possible_selectors<'a>(
    selectors: &'a HostSelectors,
    host: &Host,
) -> impl Iterator<Item = &'a str> {
    let object_names = host.list_records().map(|record| &*record.key.name);
    let names = object_names.chain(host.list_all_names().map(|name| name.value.as_str()));
    names.flat_map(|name| selectors.list_similar(name))
}
