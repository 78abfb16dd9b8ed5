//! Evidence from outside the API server. A decision requires a lookup; the caller stores its result
//! and decides again.

use std::net::IpAddr;

use crate::model::{address::Family, name::Name};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lookup {
    /// The PTR names of every host.
    AllPtrRecords,
    /// The PTR names of one inventoried address.
    Reverse(IpAddr),
    /// The A or AAAA records of one of a host's names.
    Forward(Name, Family),
    /// The serving certificate that a Node's kubelet presents now.
    Certificate(Name),
}

/// What a lookup found. Empty without an `error` means "no such name".
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LookupResult {
    /// PTR names whose forward lookup gave the address back.
    pub ptr_records: Vec<(Name, IpAddr)>,
    /// A certificate's DNS SANs.
    pub names: Vec<Name>,
    /// A forward answer, or a certificate's IP SANs.
    pub addresses: Vec<IpAddr>,
    /// Why there was no answer, or only part of one.
    pub error: Option<String>,
}

impl LookupResult {
    pub fn from_error(error: String) -> Self {
        Self {
            error: Some(error),
            ..Self::default()
        }
    }

    /// Sorts the result, so that equal results compare equal and `ptr_records` can be searched.
    pub(crate) fn sort(&mut self) {
        self.ptr_records
            .sort_by(|a, b| (a.0.get_first_label(), a).cmp(&(b.0.get_first_label(), b)));
        self.names.sort();
        self.addresses.sort();
    }

    /// The PTR records with the same first label as `name`.
    pub(crate) fn find_ptr_records_by_label(&self, name: &Name) -> &[(Name, IpAddr)] {
        let start = self
            .ptr_records
            .partition_point(|(candidate, _)| candidate.get_first_label() < name.get_first_label());
        let end = self.ptr_records.partition_point(|(candidate, _)| {
            candidate.get_first_label() <= name.get_first_label()
        });
        &self.ptr_records[start..end]
    }
}
