//! The ConfigMap that holds an admission record.

use serde::de::DeserializeOwned;

use super::{
    Field,
    allow_list::{FieldPath, path},
};
use crate::{
    model::{
        admission_record::{
            AdmissionRecord, AdmissionState, Claim, FORMAT_VERSION, RECORD_NAME_PREFIX,
            format_history_key,
        },
        resource::Key,
    },
    text,
};

/// `None` for another ConfigMap in the namespace, such as `kube-root-ca.crt`.
pub(super) fn parse_admission_record(key: &Key, object: Field) -> Option<AdmissionRecord> {
    key.name.strip_prefix(RECORD_NAME_PREFIX)?;
    let data = object.get(path!("data"));
    let has_revocation = data.get(path!("revocation")).exists();
    let revocation = has_revocation
        .then(|| parse_json(data, path!("revocation")))
        .transpose();
    let claim = match data
        .get(path!("formatVersion"))
        .as_text()
        .unwrap_or_default()
    {
        FORMAT_VERSION if has_revocation && !data.get(path!("claim")).exists() => Ok(None),
        FORMAT_VERSION => parse_json::<Claim>(data, path!("claim")).map(Some),
        other => Err(format!(
            "data.formatVersion is {}, expected {FORMAT_VERSION}",
            text::quote_text(other)
        )
        .into()),
    };
    let state: Option<AdmissionState> = parse_json(data, path!("admission")).ok();
    let (admission_number, unprotected_entry) = match (&claim, state) {
        (Ok(Some(claim)), Some(state)) if state.csr_created == claim.csr_created => {
            (state.number, None)
        }
        (Ok(Some(claim)), _) => {
            let entry = data
                .get_map_value(&format_history_key(claim.sequence))
                .as_text();
            (
                state.map_or(0, |state| state.number.wrapping_add(1)),
                entry.map(Into::into),
            )
        }
        _ => (0, None),
    };
    Some(AdmissionRecord {
        name: key.name.clone(),
        resource_version: object
            .get(path!("metadata.resourceVersion"))
            .as_text()
            .unwrap_or_default()
            .into(),
        claim,
        revocation,
        admission_number,
        unprotected_entry,
    })
}

fn parse_json<T: DeserializeOwned>(data: Field, key: FieldPath) -> Result<T, Box<str>> {
    serde_json::from_str(data.get(key).as_text().unwrap_or_default()).map_err(|error| {
        let cause = text::truncate_text(&error.to_string(), 200);
        format!("invalid field data.{}: {cause}", key.as_str()).into()
    })
}
