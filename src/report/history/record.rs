//! One admission record's history, parsed and escaped.

use std::{collections::BTreeMap, ops::RangeInclusive};

use jiff::Timestamp;
use rules::{
    model::admission_record::{
        Claim, FORMAT_VERSION, HistoryEntry, MAX_ADMISSION_ENTRIES, MAX_HISTORY_ENTRIES,
        RECORD_NAME_PREFIX, Revocation, format_admission_key, format_history_key,
        format_record_name,
    },
    text,
};
use serde::{Serialize, de::DeserializeOwned};

type RecordData = BTreeMap<String, String>;

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HostHistory {
    /// `None` if the record has no valid `data.host`.
    pub host: Option<String>,
    /// The ConfigMap's name.
    pub record: String,
    /// Oldest first.
    pub entries: Vec<HistoryEntry>,
    /// The latest revocation of the host's credential.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) revocation: Option<Revocation>,
    /// Entries that newer ones have replaced, if they could be in the selected period.
    pub(super) overwritten_count: u64,
    pub(super) errors: Vec<String>,
    /// An entry with a lower `sequence` survives only as an admission's copy.
    #[serde(skip)]
    first_ring_sequence: u64,
}

fn escape_values<'a>(values: impl IntoIterator<Item = &'a mut String>) {
    values
        .into_iter()
        .for_each(|value| *value = text::escape_text(value));
}

impl HostHistory {
    /// Keeps the valid entries of an invalid record. `None` for a ConfigMap that is no admission
    /// record.
    pub fn parse(record_name: &str, data: &RecordData) -> Option<Self> {
        record_name.strip_prefix(RECORD_NAME_PREFIX)?;
        let get_value = |key: &str| data.get(key).map_or("", String::as_str);
        let (host, version) = (get_value("host"), get_value("formatVersion"));
        let mut history = Self {
            host: (format_record_name(host) == record_name).then(|| text::escape_text(host)),
            record: record_name.into(),
            entries: Vec::new(),
            revocation: None,
            overwritten_count: 0,
            errors: Vec::new(),
            first_ring_sequence: 0,
        };
        if version != FORMAT_VERSION {
            let error = format!(
                "data.formatVersion is {}, expected {FORMAT_VERSION}",
                text::quote_text(version)
            );
            history.errors.push(error);
            return Some(history);
        }
        if history.host.is_none() {
            history.errors.push(format!(
                "data.host {} does not match the record's name",
                text::quote_text(host)
            ));
        }
        history.revocation = history.parse_field(data, "revocation");
        if let Some(revocation) = &mut history.revocation {
            escape_values(
                revocation
                    .user
                    .iter_mut()
                    .chain([&mut revocation.requestor]),
            );
        }
        history.parse_entries(data);
        history.overwritten_count = history.count_overwritten(&(Timestamp::MIN..=Timestamp::MAX));
        Some(history)
    }

    /// `None` if `data` lacks `key`, or after adding an error if its value is invalid.
    fn parse_field<T: DeserializeOwned>(&mut self, data: &RecordData, key: &str) -> Option<T> {
        let add_error = |error: &serde_json::Error| {
            let cause = text::escape_text(&text::truncate_text(&error.to_string(), 200));
            self.errors
                .push(format!("invalid field data.{key}: {cause}"));
        };
        serde_json::from_str(data.get(key)?)
            .inspect_err(add_error)
            .ok()
    }

    fn parse_entries(&mut self, data: &RecordData) {
        if !data.contains_key("claim") && !data.contains_key("revocation") {
            self.errors.push("missing field data.claim".into());
        }
        let last_sequence = self
            .parse_field::<Claim>(data, "claim")
            .map(|claim| claim.sequence);
        self.first_ring_sequence = last_sequence
            .unwrap_or_default()
            .saturating_sub(MAX_HISTORY_ENTRIES - 1);
        let written_indexes =
            (0..MAX_HISTORY_ENTRIES).take_while(|index| Some(*index) <= last_sequence);
        let missing_keys = written_indexes
            .map(format_history_key)
            .filter(|key| !data.contains_key(key));
        self.errors
            .extend(missing_keys.map(|key| format!("missing field data.{key}")));

        let ring_keys = (0..MAX_HISTORY_ENTRIES).map(format_history_key);
        let keys = ring_keys.chain((0..MAX_ADMISSION_ENTRIES).map(format_admission_key));
        let mut entries: Vec<HistoryEntry> = keys
            .filter_map(|key| self.parse_field(data, &key))
            .collect();
        entries.sort_by_key(|entry| entry.sequence);
        // An admission's copy of an entry that the ring still has.
        entries.dedup();
        for entry in &mut entries {
            escape_values([
                &mut entry.csr,
                &mut entry.requestor,
                &mut entry.public_key,
                &mut entry.evidence,
            ]);
            if let Some(recovery) = &mut entry.recovery {
                escape_values(recovery.user.iter_mut().chain([&mut recovery.source]));
            }
        }
        self.entries = entries;
    }

    /// An overwritten entry has no time, but lies between the entries on either side of it.
    fn count_overwritten(&self, period: &RangeInclusive<Timestamp>) -> u64 {
        let kept = self
            .entries
            .iter()
            .map(|entry| (entry.sequence, entry.time));
        let (mut count, mut gap_start, mut gap_start_time) = (0, 0, Timestamp::MIN);
        for (sequence, time) in kept.chain([(u64::MAX, Timestamp::MAX)]) {
            if gap_start_time <= *period.end() && *period.start() <= time {
                count += sequence
                    .min(self.first_ring_sequence)
                    .saturating_sub(gap_start);
            }
            (gap_start, gap_start_time) = (sequence.saturating_add(1), time);
        }
        count
    }

    pub fn get_latest_time(&self) -> Option<Timestamp> {
        let revoked_at = self.revocation.as_ref().map(|revocation| revocation.time);
        self.entries
            .iter()
            .map(|entry| entry.time)
            .max()
            .max(revoked_at)
    }

    pub fn retain_period(&mut self, period: &RangeInclusive<Timestamp>) {
        self.overwritten_count = self.count_overwritten(period);
        self.entries.retain(|entry| period.contains(&entry.time));
        self.revocation
            .take_if(|revocation| !period.contains(&revocation.time));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
            && self.revocation.is_none()
            && self.errors.is_empty()
            && self.overwritten_count == 0
    }

    /// The host's ID, or else the record's name.
    pub(super) fn get_title(&self) -> &str {
        self.host.as_ref().unwrap_or(&self.record)
    }
}
