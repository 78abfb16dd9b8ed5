//! Holds every CSR of a host whose credential was revoked. The API server accepts a deleted token
//! until its cache expires, and a stolen machine also has the node's client certificate.

use super::{DecisionBuilder, Reason, RuleResult};
use crate::{inventory::Host, model::admission_record::Revocation, store::TrackingReader};

pub(super) struct NotRevoked(());

/// The revocation of a requestor that `host` still declares.
pub fn find_revocation<'a>(reader: &TrackingReader<'a>, host: &Host) -> Option<&'a Revocation> {
    if !host.has_declared_requestor() {
        return None;
    }
    let revocation = reader.get_admission_record(host)?.revocation.as_ref().ok()?.as_deref()?;
    // An invalid declaration may still mean the revoked account.
    let is_declared =
        host.list_requestors().any(|own| own.username.ok().is_none_or(|name| name == revocation.requestor));
    is_declared.then_some(revocation)
}

/// Without a `host` there is no credential to check.
pub(super) fn check_not_revoked<'a>(
    builder: &mut DecisionBuilder<'a>,
    host: Option<&'a Host>,
) -> RuleResult<NotRevoked> {
    let Some(host) = host.filter(|host| host.has_declared_requestor()) else {
        return Ok(NotRevoked(()));
    };
    if let Some(record) = builder.reader.get_admission_record(host)
        && let Err(error) = &record.revocation
    {
        return builder.hold(Reason::InvalidAdmissionRecord { host, record_name: &record.name, error });
    }
    match find_revocation(&builder.reader, host) {
        Some(revocation) if revocation.covers(builder.csr.spec.created_at) => {
            builder.hold(Reason::CredentialRevoked { host, revocation })
        }
        _ => Ok(NotRevoked(())),
    }
}
