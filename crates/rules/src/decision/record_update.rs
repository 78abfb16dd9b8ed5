//! What a client approval writes to its host's admission record: the claim, and the history.

use std::collections::BTreeMap;

use compact_str::CompactString;
use data_encoding::HEXLOWER;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::Approved;
use crate::{
    model::{
        admission_record::{
            AdmissionState, Claim, FORMAT_VERSION, HistoryEntry, RecoveryEntry,
            format_admission_key, format_history_key, format_record_name,
        },
        resource::{Key, Kind},
    },
    store::{CsrCategory, TrackingReader},
};

/// A Node that joined and was deleted leaves no trace once its serving CSR is collected, an hour
/// later. A kubelet that is still waiting retries four times in that hour.
const MAX_RETRY_GAP: SignedDuration = SignedDuration::from_hours(1);

/// Whether an earlier attempt to approve the CSR put it in the history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Attempt {
    #[default]
    NotRecorded,
    Recorded,
}

/// One conditional write of one admission record.
pub struct RecordUpdate {
    key: Key,
    resource_version: Option<CompactString>,
    /// All but `entry`.
    data: BTreeMap<String, String>,
    entry: Option<HistoryEntry>,
    /// The `data` keys that get `entry`.
    entry_keys: Vec<String>,
}

impl Approved<'_> {
    /// `None` for a serving CSR. `time` and `evidence` are for the history entry.
    pub fn build_record_update(
        &self,
        attempt: Attempt,
        time: Timestamp,
        evidence: &str,
    ) -> Option<RecordUpdate> {
        let (csr, host_id) = (self.get_csr(), self.get_host().format_id());
        if !csr.is_first_client() {
            return None;
        }
        let key = Key::from_name(Kind::AdmissionRecord, &format_record_name(&host_id));
        let record = self.get_decision().store.get_admission_record(&key.name);
        let previous = record.and_then(|record| record.get_claim());
        let same_name_claim = previous.filter(|claim| claim.node == *self.get_node_name());
        let is_repeat = same_name_claim
            .is_some_and(|claim| attempt == Attempt::Recorded || claim.csr_uid == csr.spec.uid);
        let is_latest_created =
            same_name_claim.is_none_or(|claim| claim.csr_created <= self.get_creation_time());
        let claim = Claim {
            node: self.get_node_name().clone(),
            csr_created: same_name_claim
                .map_or(Timestamp::MIN, |claim| claim.csr_created)
                .max(self.get_creation_time()),
            csr: (*csr.name).into(),
            csr_uid: csr.spec.uid.clone(),
            sequence: previous.map_or(0, |claim| claim.sequence.wrapping_add((!is_repeat).into())),
        };

        let mut data = BTreeMap::new();
        let mut number = record.map_or(0, |record| record.admission_number);
        if let Some(entry) = record.and_then(|record| record.unprotected_entry.as_deref()) {
            data.insert(format_admission_key(number), entry.to_owned());
        }
        if previous.is_some_and(|previous| {
            !is_repeat && is_latest_created && self.starts_admission(previous)
        }) {
            number = number.wrapping_add(1);
        }
        let mut entry_keys = vec![format_history_key(claim.sequence)];
        if is_latest_created {
            entry_keys.push(format_admission_key(number));
        }
        data.insert("formatVersion".into(), FORMAT_VERSION.into());
        data.insert("host".into(), host_id);
        data.insert("claim".into(), json!(claim).to_string());
        data.insert(
            "admission".into(),
            json!(AdmissionState {
                number,
                csr_created: claim.csr_created
            })
            .to_string(),
        );
        Some(RecordUpdate {
            key,
            resource_version: record.map(|record| record.resource_version.clone()),
            data,
            entry: (!is_repeat).then(|| self.build_history_entry(claim.sequence, time, evidence)),
            entry_keys,
        })
    }

    /// Whether the host's Node has joined since `previous`, or may have.
    fn starts_admission(&self, previous: &Claim) -> bool {
        let (reader, name) = (
            TrackingReader::new(self.get_decision().store),
            self.get_node_name(),
        );
        if previous.node != *name
            || previous.csr_created < reader.get_join_window(self.get_host()).get_start_time()
        {
            return true;
        }
        if let Some(node) = reader.get_node(name.as_str()) {
            return node.get_unreachable_since() >= Some(previous.csr_created);
        }
        let times = previous.csr_created..=self.get_creation_time();
        reader
            .find_newest_csr(name, CsrCategory::Serving, times)
            .is_some()
            || self
                .get_creation_time()
                .duration_since(previous.csr_created)
                > MAX_RETRY_GAP
    }

    fn build_history_entry(&self, sequence: u64, time: Timestamp, evidence: &str) -> HistoryEntry {
        let (csr, recovery_source) = (self.get_csr(), self.get_decision().recovery_source);
        HistoryEntry {
            sequence,
            time: Timestamp::constant(time.as_second(), 0),
            node: self.get_node_name().clone(),
            csr: csr.name.to_string(),
            requestor: csr.spec.username.to_string(),
            public_key: format!("sha256:{}", HEXLOWER.encode(&csr.parsed.key_digest)),
            evidence: evidence.to_owned(),
            recovery: recovery_source.map(|source| RecoveryEntry {
                source: source.into(),
                user: None,
            }),
        }
    }
}

impl RecordUpdate {
    pub fn get_key(&self) -> &Key {
        &self.key
    }

    /// The precondition. `None` if the decision saw no record, so that the write must create it.
    pub fn get_resource_version(&self) -> Option<&str> {
        self.resource_version.as_deref()
    }

    /// Whether the record already has this CSR's claim and history entry.
    pub fn is_repeat(&self) -> bool {
        self.entry.is_none()
    }

    /// The recovery of the new history entry, in which the writer sets the user.
    pub fn get_recovery_mut(&mut self) -> Option<&mut RecoveryEntry> {
        self.entry.as_mut()?.recovery.as_mut()
    }

    /// The keys to set in the ConfigMap's `data`. The others must be kept.
    pub fn build_data(&self) -> BTreeMap<String, String> {
        let mut data = self.data.clone();
        if let Some(entry) = &self.entry {
            data.extend(
                self.entry_keys
                    .iter()
                    .map(|key| (key.clone(), json!(entry).to_string())),
            );
        }
        data
    }
}
