//! Recovery authorizations. A host that requests a new identity is indistinguishable from an
//! impersonator, so an operator has to authorize it, unless the host has a credential of its own.

use jiff::Timestamp;

use crate::{
    inventory::{Host, RECOVER_ANNOTATION},
    model::csr::Csr,
    policy::settings::Recovery,
    store::{TrackingReader, list_possible_selectors},
};

/// The source of an authorization that is given on the command line.
pub const RECOVER_FLAG: &str = "--recover";
/// The source of the permanent authorization that a declared requestor has.
const HOST_CREDENTIAL: &str = "host credential";

#[derive(Clone, Copy)]
pub struct RecoveryAuthorization {
    /// The latest creation time of a CSR that it covers.
    pub deadline: Timestamp,
    pub source: &'static str,
    /// Whether the operator named this CSR.
    pub(super) names_csr: bool,
}

impl RecoveryAuthorization {
    fn new(deadline: Timestamp, source: &'static str) -> Self {
        Self {
            deadline,
            source,
            names_csr: false,
        }
    }
}

/// The authorization with the latest deadline for `csr` and `host`, which has `node_count` Nodes.
/// The CSR may be past that deadline.
pub(super) fn find_authorization(
    reader: &TrackingReader,
    host: &Host,
    csr: &Csr,
    node_count: usize,
) -> Option<RecoveryAuthorization> {
    if reader
        .get_recovery()
        .is_some_and(|recovery| is_excluded(reader, recovery, host))
    {
        return None;
    }
    let mut authorizations = Vec::new();
    if let Some(deadline) = &reader.get_policy().recover_until {
        authorizations.push(RecoveryAuthorization::new(
            deadline.0,
            "policy recoverUntil",
        ));
    }
    if let Some(deadline) = host.get_recovery_deadline() {
        authorizations.push(RecoveryAuthorization::new(deadline, RECOVER_ANNOTATION));
    }
    if let Some(recovery) = reader.get_recovery()
        && recovery.covers_csr(&csr.name)
        && is_included(reader, recovery, host)
    {
        let names_csr = !recovery.csr_names.is_empty();
        authorizations.push(RecoveryAuthorization {
            deadline: Timestamp::MAX,
            source: RECOVER_FLAG,
            names_csr,
        });
    }
    // Of two Nodes that match the host, one may be another machine's.
    if node_count <= 1 && is_exclusive_requestor(reader, host, &csr.spec.username) {
        authorizations.push(RecoveryAuthorization::new(Timestamp::MAX, HOST_CREDENTIAL));
    }
    authorizations
        .into_iter()
        .max_by_key(|authorization| (authorization.deadline, authorization.names_csr))
}

/// A `--host` must select `host` alone.
fn is_included(reader: &TrackingReader, recovery: &Recovery, host: &Host) -> bool {
    let selects_only_host =
        |selector| matches!(reader.list_selected_hosts(selector)[..], [only] if only.is_same(host));
    recovery.hosts.is_empty()
        || list_possible_selectors(&recovery.hosts, host).any(selects_only_host)
}

/// An `--except` need only be able to mean `host`. It withholds every authorization.
pub(super) fn is_excluded(reader: &TrackingReader, recovery: &Recovery, host: &Host) -> bool {
    list_possible_selectors(&recovery.excluded_hosts, host)
        .any(|selector| reader.may_select_host(selector, host))
}

/// Whether `host` declares `username`, and no other host has it.
fn is_exclusive_requestor(reader: &TrackingReader, host: &Host, username: &str) -> bool {
    host.get_requestor()
        .is_some_and(|own| own.is_declared() && own.username == Ok(username))
        && reader.list_requestor_hosts(username).nth(1).is_none()
}
