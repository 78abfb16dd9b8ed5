//! The values of `--host` or `--except`, indexed so that a decision need not test each one.

use std::collections::BTreeMap;

use crate::model::name::Name;

/// Each is an object's name, its `NAMESPACE/NAME`, a hostname or a Node name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HostSelectors {
    by_label: BTreeMap<String, Vec<String>>,
}

/// The first label of the name, which every selector of that name shares.
fn get_index_key(selector: &str) -> String {
    let name = selector.rsplit('/').next().unwrap_or(selector);
    name.split('.').next().unwrap_or(name).to_ascii_lowercase()
}

impl HostSelectors {
    pub fn insert(&mut self, selector: String) {
        self.by_label
            .entry(get_index_key(&selector))
            .or_default()
            .push(selector);
    }

    pub fn is_empty(&self) -> bool {
        self.by_label.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.by_label.values().flatten().map(String::as_str)
    }

    /// The selectors with the same first label as `name`.
    pub(crate) fn list_similar<'a>(
        &'a self,
        name: &str,
    ) -> impl Iterator<Item = &'a str> + use<'a> {
        self.by_label
            .get(&get_index_key(name))
            .into_iter()
            .flatten()
            .map(String::as_str)
    }

    /// The selectors that are `name`, in any letter case.
    pub(crate) fn list_for_name(&self, name: &Name) -> impl Iterator<Item = &str> {
        self.list_similar(name.as_str())
            .filter(move |selector| Name::parse_dns_name(selector).as_ref() == Some(name))
    }
}

impl FromIterator<String> for HostSelectors {
    fn from_iter<I: IntoIterator<Item = String>>(values: I) -> Self {
        let mut selectors = Self::default();
        for value in values {
            selectors.insert(value);
        }
        selectors
    }
}
