//! Host and Node names, parsed once.

use std::{borrow::Borrow, collections::BTreeSet, fmt, sync::Arc};

/// RFC 1123, and Kubernetes' limit for a Node name.
pub const MAX_NAME_BYTES: usize = 253;

/// What operating systems call a machine that was given no name, besides `localhost*`.
const PLACEHOLDERS: [&str; 9] = [
    "fedora",
    "rhcos",
    "coreos",
    "rhel",
    "centos",
    "ubuntu",
    "debian",
    "localdomain",
    "unknown",
];

/// A lower-case DNS name without a final dot.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Name(Arc<str>);

impl Name {
    /// A name exactly as Kubernetes accepts it for a Node.
    pub fn parse_node_name(text: &str) -> Option<Self> {
        let is_valid_label = |label: &str| {
            !label.is_empty()
                && !label.starts_with('-')
                && !label.ends_with('-')
                && label
                    .bytes()
                    .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        };
        (text.len() <= MAX_NAME_BYTES && text.split('.').all(is_valid_label))
            .then(|| Self(text.into()))
    }

    /// A name as DHCP or DNS may write it: any letter case, perhaps with a final dot.
    pub fn parse_dns_name(text: &str) -> Option<Self> {
        Self::parse_node_name(&text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The first label. A name that starts with an IPv4 address is never truncated, so it has none.
    pub fn get_first_label(&self) -> Option<&str> {
        let mut labels = self.0.split('.');
        let is_numeric = |label: &&str| label.bytes().all(|byte| byte.is_ascii_digit());
        if labels.clone().take(4).filter(is_numeric).count() == 4 {
            None
        } else {
            labels.next()
        }
    }

    /// All but the first label.
    pub fn get_domain(&self) -> Option<&str> {
        self.0.split_once('.').map(|(_, domain)| domain)
    }

    /// Every qualified name with the first label `label` sorts from the first bound up to, but not
    /// including, the second: `/` is the character after `.`.
    pub(crate) fn get_qualified_bounds(label: &str) -> (String, String) {
        (format!("{label}."), format!("{label}/"))
    }

    pub fn is_placeholder(&self) -> bool {
        self.get_first_label()
            .is_some_and(|label| label.starts_with("localhost") || PLACEHOLDERS.contains(&label))
    }

    /// The first label, if this name is nothing more or lies directly under one of `domains`.
    pub fn get_trusted_label(&self, domains: &BTreeSet<Name>) -> Option<&str> {
        let is_trusted = self
            .get_domain()
            .is_none_or(|domain| domains.contains(domain));
        if is_trusted {
            self.get_first_label()
        } else {
            None
        }
    }

    /// Every requested name that would match this one: itself, its label, and its label under each
    /// domain.
    pub fn list_variants<'a>(
        &'a self,
        domains: &'a BTreeSet<Name>,
    ) -> impl Iterator<Item = Name> + 'a {
        let variants = self.get_first_label().into_iter().flat_map(move |label| {
            let qualified = domains
                .iter()
                .map(move |domain| format!("{label}.{domain}"));
            std::iter::once(label.to_owned()).chain(qualified)
        });
        std::iter::once(self.clone())
            .chain(variants.filter_map(|text| Self::parse_node_name(&text)))
    }
}

impl TryFrom<String> for Name {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse_node_name(&text).ok_or("expected a lower-case Node name")
    }
}

impl serde::Serialize for Name {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0)
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}
