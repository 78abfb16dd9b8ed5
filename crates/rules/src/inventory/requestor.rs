//! A host's own requestor: the user whose bootstrap credential only that host holds.

use std::fmt;

use super::{Host, Link, REQUESTOR_ANNOTATION};
use crate::{
    model::resource::{Key, Kind},
    policy::Policy,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Requestor<'a> {
    /// The username, or why it is unknown. With an error, no CSR is from the host's requestor.
    pub username: Result<&'a str, &'a str>,
    /// The annotated object, the policy entry or the KubeadmConfig.
    pub source: &'a Key,
}

impl Requestor<'_> {
    /// False if it is derived from a join token.
    pub fn is_declared(&self) -> bool {
        self.source.kind != Kind::KubeadmConfig
    }

    /// The object and the field.
    pub fn format_source(&self) -> String {
        match self.source.kind {
            Kind::KubeadmConfig => format!("{} join token", self.source),
            Kind::PolicyHost => format!("{} requestor", self.source),
            _ => format!("{} {REQUESTOR_ANNOTATION}", self.source),
        }
    }
}

impl fmt::Display for Requestor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.username {
            Ok(username) => write!(f, "{username} ({})", self.format_source()),
            Err(error) => write!(f, "unknown ({}: {error})", self.format_source()),
        }
    }
}

impl Host {
    /// The requestor of each record that has one.
    pub fn list_requestors(&self) -> impl Iterator<Item = Requestor<'_>> {
        self.list_records().filter_map(|record| {
            let username = record
                .authorization
                .as_ref()?
                .requestor
                .as_ref()?
                .as_deref()
                .map_err(|error| &**error);
            Some(Requestor {
                username,
                source: &record.key,
            })
        })
    }

    /// A declaration outranks a join token. `None` if the host has neither.
    pub fn get_requestor(&self) -> Option<Requestor<'_>> {
        let declared = self
            .list_requestors()
            .filter(Requestor::is_declared)
            .reduce(|first, other| match (first.username, other.username) {
                (Ok(expected), Ok(found)) if expected != found => Requestor {
                    username: Err("another of the host's objects declares a different requestor"),
                    ..other
                },
                (Ok(_), Err(_)) => other,
                _ => first,
            });
        declared
            .or_else(|| self.list_requestors().next())
            .or_else(|| {
                let mut targets = self
                    .list_records()
                    .flat_map(|record| &record.links)
                    .filter_map(Link::get_target);
                let source = targets.find(|key| key.kind == Kind::KubeadmConfig)?;
                let is_missing = self.get_record(Kind::KubeadmConfig).is_none();
                is_missing.then_some(Requestor {
                    username: Err("the object does not exist"),
                    source,
                })
            })
    }

    pub fn has_declared_requestor(&self) -> bool {
        self.list_requestors()
            .any(|requestor| requestor.is_declared())
    }

    /// Whether a bootstrap identity that is no host's own may request this host's first client
    /// certificate, without a recovery authorization that waives the requestor.
    pub fn accepts_shared_credential(&self, policy: &Policy) -> bool {
        !policy.require_host_credential && self.get_requestor().is_none()
    }
}
