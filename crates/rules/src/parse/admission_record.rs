//! The ConfigMap that holds an admission record.

use super::Field;
use super::allow_list::path;
use crate::{
    model::{
        admission_record::{AdmissionRecord, FORMAT_VERSION, RECORD_NAME_PREFIX},
        resource::Key,
    },
    text,
};

/// `None` for another ConfigMap in the namespace, such as `kube-root-ca.crt`.
pub(super) fn parse_admission_record(key: &Key, object: Field) -> Option<AdmissionRecord> {
    key.name.strip_prefix(RECORD_NAME_PREFIX)?;
    let claim = match object.get(path!("data.formatVersion")).as_text().unwrap_or_default() {
        FORMAT_VERSION => serde_json::from_str(object.get(path!("data.claim")).as_text().unwrap_or_default())
            .map_err(|error| format!("invalid field data.claim: {}", text::truncate_text(&error.to_string(), 200))),
        other => Err(format!("data.formatVersion is {}, expected {FORMAT_VERSION}", text::quote_text(other))),
    };
    Some(AdmissionRecord {
        name: key.name.clone(),
        resource_version: object.get(path!("metadata.resourceVersion")).as_text().unwrap_or_default().into(),
        claim: claim.map_err(Into::into),
    })
}
