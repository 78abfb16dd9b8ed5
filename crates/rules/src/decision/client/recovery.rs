//! Recovery authorizations. A host that requests a new identity is indistinguishable from an impersonator, so an
//! operator has to authorize it, unless the host has a credential of its own.

use jiff::Timestamp;

use super::{ClientContext, requestor};
use crate::{
    inventory::{Host, RECOVER_ANNOTATION},
    model::{csr::Csr, name::Name},
    store::TrackingReader,
};

/// The source of an authorization that is given on the command line.
pub const RECOVER_FLAG: &str = "--recover";
/// The source of the standing authorization that a declared requestor has.
const HOST_CREDENTIAL: &str = "host credential";

#[derive(Clone, Copy)]
pub struct RecoveryAuthorization {
    /// The latest creation time of a CSR that it covers.
    pub deadline: Timestamp,
    pub source: &'static str,
    /// Whether the operator named this CSR.
    pub(super) names_csr: bool,
}

/// The authorization with the latest deadline for `csr` and `host`. The CSR may be past that deadline.
pub(super) fn find_authorization(
    reader: &TrackingReader,
    host: &Host,
    csr: &Csr,
    node_count: usize,
) -> Option<RecoveryAuthorization> {
    let selects_host =
        |selector: &String| matches!(reader.list_selected_hosts(selector)[..], [only] if only.is_same(host));
    let flag = reader.get_recovery().filter(|recovery| {
        (recovery.hosts.is_empty() || recovery.hosts.iter().any(selects_host)) && recovery.covers_csr(&csr.name)
    });
    let username = &*csr.spec.username;
    let is_standing = host.get_requestor().is_some_and(|own| own.is_declared() && own.username == Ok(username))
        && reader.list_requestor_hosts(username).nth(1).is_none()
        // Of two Nodes that match the host, one may be another machine's.
        && node_count <= 1;
    let authorize = |deadline: Option<Timestamp>, source, names_csr| {
        deadline.map(|deadline| RecoveryAuthorization { deadline, source, names_csr })
    };
    let authorizations = [
        authorize(reader.get_policy().recover_until.as_ref().map(|time| time.0), "policy recoverUntil", false),
        authorize(host.get_recovery_deadline(), RECOVER_ANNOTATION, false),
        flag.and_then(|recovery| authorize(Some(Timestamp::MAX), RECOVER_FLAG, !recovery.csr_names.is_empty())),
        authorize(is_standing.then_some(Timestamp::MAX), HOST_CREDENTIAL, false),
    ];
    authorizations.into_iter().flatten().max_by_key(|authorization| (authorization.deadline, authorization.names_csr))
}

/// The newest valid CSR that the operator named, among those for one of `names`.
pub(super) fn find_newest_named_csr<'a>(
    reader: &TrackingReader<'a>,
    context: &ClientContext,
    names: &[Name],
) -> Option<&'a Csr> {
    let is_eligible = |node: &Name| names.contains(node) && reader.find_hosts_by_name(node).len() <= 1;
    let csr_names = reader.get_recovery().into_iter().flat_map(|recovery| &recovery.csr_names);
    csr_names
        .filter_map(|name| reader.get_csr(name))
        .filter(|csr| csr.is_valid_for_requestor() && csr.node.as_ref().is_some_and(is_eligible))
        .filter(|csr| requestor::accepts_named_csr(reader, context, csr))
        .max_by_key(|csr| (csr.spec.created_at, &csr.node))
}
