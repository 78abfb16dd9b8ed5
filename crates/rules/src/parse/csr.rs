//! CertificateSigningRequest.

use super::{Field, allow_list::path};
use crate::{
    model::{
        csr::{CsrRequest, CsrSpec, MAX_REQUEST_BYTES, RawCsr, Status, TerminalCondition},
        name::MAX_NAME_BYTES,
        resource::Key,
    },
    text::truncate_text,
};

const MAX_CONDITION_FIELD_BYTES: usize = 200;

pub(super) fn parse_csr(key: &Key, object: Field) -> RawCsr {
    let truncate_field = |field: Field| {
        truncate_text(
            field.as_text().unwrap_or_default(),
            MAX_CONDITION_FIELD_BYTES,
        )
    };

    let conditions = object.get(path!("status.conditions"));
    let approval_entry = object
        .get(path!("metadata.managedFields"))
        .list_items()
        .find(|entry| entry.get(path!("subresource")).as_text() == Some("approval"));
    let manager = approval_entry.and_then(|entry| entry.get(path!("manager")).as_text());
    let parse_condition = |condition: Field| {
        Some(TerminalCondition {
            condition_type: condition.get(path!("type")).as_text()?.parse().ok()?,
            reason: truncate_field(condition.get(path!("reason")))
                .as_str()
                .into(),
            message: truncate_field(condition.get(path!("message"))).into(),
            manager: manager.map(|name| {
                truncate_text(name, MAX_CONDITION_FIELD_BYTES)
                    .as_str()
                    .into()
            }),
            updated_at: condition.get(path!("lastUpdateTime")).as_time(),
        })
    };
    let status = Status {
        resource_version: object
            .get(path!("metadata.resourceVersion"))
            .as_text()
            .unwrap_or_default()
            .into(),
        has_conditions: conditions.list_items().next().is_some(),
        // The signer adds Failed after Approved.
        terminal_condition: conditions
            .list_items()
            .filter_map(parse_condition)
            .max_by_key(|condition| condition.condition_type)
            .map(Box::new),
        issued: object.get(path!("status.certificate")).as_text().is_some(),
    };
    let (spec, created) = (
        object.get(path!("spec")),
        object.get(path!("metadata.creationTimestamp")),
    );
    if created.as_time().is_none() {
        object.set_error(|| "missing field metadata.creationTimestamp".into());
    }
    if key.name.len() > MAX_NAME_BYTES {
        object.set_error(|| {
            format!("invalid field metadata.name: expected at most {MAX_NAME_BYTES} bytes")
        });
    }
    // Enough to recognize a value that is over the limit.
    let encoded = truncate_text(
        spec.get(path!("request")).as_text().unwrap_or_default(),
        2 * MAX_REQUEST_BYTES,
    );
    let spec = CsrSpec {
        uid: object
            .get(path!("metadata.uid"))
            .as_text()
            .unwrap_or_default()
            .into(),
        created_at: created.as_time(),
        signer: spec
            .get(path!("signerName"))
            .as_text()
            .unwrap_or_default()
            .into(),
        username: spec
            .get(path!("username"))
            .as_text()
            .unwrap_or_default()
            .into(),
        groups: spec
            .get(path!("groups"))
            .list_texts()
            .map(Into::into)
            .collect(),
        usages: spec
            .get(path!("usages"))
            .list_texts()
            .map(Into::into)
            .collect(),
        lifetime_seconds: spec.get(path!("expirationSeconds")).as_number(),
        parse_error: object.get_error().map(Into::into),
    };
    RawCsr {
        name: (&*key.name).into(),
        spec,
        status,
        request: CsrRequest::Encoded(encoded),
    }
}
