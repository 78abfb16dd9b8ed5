//! Holds every CSR of a host whose credential was revoked. The API server accepts a deleted token
//! until its cache expires, and a stolen machine also has the node's client certificate.

use jiff::Timestamp;

use super::{DecisionBuilder, Reason, RuleResult};
use crate::{
    inventory::{Host, Requestor},
    model::admission_record::{AdmissionRecord, Revocation},
    store::TrackingReader,
};

pub(super) struct NotRevoked(());

/// The longest-lasting revocation of a requestor that `host` still declares. It may be in another
/// record: two hosts can declare one account, and a host's ID changes with its primary object.
pub fn find_revocation<'a>(reader: &TrackingReader<'a>, host: &'a Host) -> Option<&'a Revocation> {
    let mut revocations = Vec::new();
    for requestor in host.list_requestors().filter(Requestor::is_declared) {
        match requestor.username {
            Ok(username) => revocations.extend(reader.find_revocations(username)),
            // An invalid declaration may still mean the revoked account.
            Err(_) => revocations.extend(
                reader
                    .get_admission_record(host)
                    .and_then(AdmissionRecord::get_revocation),
            ),
        }
    }
    revocations
        .into_iter()
        .max_by_key(|revocation| revocation.until.unwrap_or(Timestamp::MAX))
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
        return builder.hold(Reason::InvalidAdmissionRecord {
            host,
            record_name: &record.name,
            error,
        });
    }
    match find_revocation(&builder.reader, host) {
        Some(revocation) if revocation.covers(builder.csr.spec.created_at) => {
            builder.hold(Reason::CredentialRevoked { host, revocation })
        }
        _ => Ok(NotRevoked(())),
    }
}
