//! The admission records, by ConfigMap name, by claimed Node name and by revoked requestor.

use std::collections::{BTreeMap, BTreeSet};

use compact_str::CompactString;

use crate::model::{
    admission_record::{AdmissionRecord, Revocation},
    name::Name,
};

#[derive(Clone, Default)]
pub(super) struct AdmissionRecords {
    by_name: BTreeMap<CompactString, Box<AdmissionRecord>>,
    by_node: BTreeSet<(Name, CompactString)>,
    by_revoked_requestor: BTreeSet<(String, CompactString)>,
}

impl AdmissionRecords {
    pub(super) fn get(&self, record_name: &str) -> Option<&AdmissionRecord> {
        self.by_name.get(record_name).map(Box::as_ref)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &AdmissionRecord> {
        self.by_name.values().map(Box::as_ref)
    }

    /// The records whose claim is for the Node name `node`.
    pub(super) fn find_by_node<'a>(
        &'a self,
        node: &Name,
    ) -> impl Iterator<Item = &'a AdmissionRecord> + use<'a> {
        let node = node.clone();
        let entries = self
            .by_node
            .range((node.clone(), CompactString::default())..);
        entries
            .take_while(move |(claimed, _)| *claimed == node)
            .filter_map(|(_, record_name)| self.get(record_name))
    }

    pub(super) fn find_revocations<'a>(
        &'a self,
        username: &'a str,
    ) -> impl Iterator<Item = &'a Revocation> {
        let entries = self
            .by_revoked_requestor
            .range((username.to_owned(), CompactString::default())..);
        let entries = entries.take_while(move |(revoked, _)| revoked == username);
        entries.filter_map(|(_, record_name)| self.get(record_name)?.get_revocation())
    }

    pub(super) fn remove(&mut self, record_name: &str) -> Option<AdmissionRecord> {
        let record = self.by_name.remove(record_name)?;
        if let Some(claim) = record.get_claim() {
            self.by_node
                .remove(&(claim.node.clone(), record.name.clone()));
        }
        if let Some(revocation) = record.get_revocation() {
            self.by_revoked_requestor
                .remove(&(revocation.requestor.clone(), record.name.clone()));
        }
        Some(*record)
    }

    /// No record of this name may be present.
    pub(super) fn insert(&mut self, record: AdmissionRecord) {
        self.by_node.extend(
            record
                .get_claim()
                .map(|claim| (claim.node.clone(), record.name.clone())),
        );
        if let Some(revocation) = record.get_revocation() {
            self.by_revoked_requestor
                .insert((revocation.requestor.clone(), record.name.clone()));
        }
        self.by_name.insert(record.name.clone(), Box::new(record));
    }
}
