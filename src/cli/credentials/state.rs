//! Compares the accounts that exist with what the hosts declare.

use std::collections::{BTreeMap, BTreeSet};

use rules::{
    inventory::{Host, HostStatus, Requestor},
    model::{
        admission_record::{Revocation, format_record_name},
        resource::Key,
    },
    store::Store,
};

use crate::{
    cluster::host_credential::HostAccount,
    report::credentials::{CredentialEntry, CredentialState},
};

/// The object that takes the host's annotations. `None` for a host that only the policy lists.
pub(super) fn find_annotated_object(host: &Host) -> Option<&Key> {
    host.list_records()
        .map(|record| &record.key)
        .find(|key| key.kind.supports_annotations())
}

/// The host's declared requestor. A join token is none.
pub(super) fn find_declared_requestor(host: &Host) -> Option<Requestor<'_>> {
    host.get_requestor().filter(Requestor::is_declared)
}

pub(super) fn declares_account(host: &Host, account: &HostAccount) -> bool {
    let username = account.format_username();
    host.list_requestors()
        .any(|requestor| requestor.username == Ok(&username))
}

/// The account for the host's ID, and then those for its other objects. A host's ID changes when
/// it gains an object that ranks higher, such as a BareMetalHost for its Machine.
pub(super) fn list_possible_accounts(host: &Host) -> Vec<HostAccount> {
    let mut seen_ids = BTreeSet::new();
    let ids = host.list_records().map(|record| record.key.format_path());
    ids.filter(|id| seen_ids.insert(id.clone()))
        .map(|id| HostAccount::new(&id))
        .collect()
}

/// The revocation of `account` in the record of `host_id`, if no new credential has ended it.
pub(super) fn find_open_revocation<'a>(
    store: &'a Store,
    host_id: &str,
    account: &HostAccount,
) -> Option<&'a Revocation> {
    let revocation = store
        .get_admission_record(&format_record_name(host_id))?
        .revocation
        .as_ref()
        .ok()?
        .as_deref()?;
    let is_open = revocation.until.is_none() && revocation.requestor == account.format_username();
    is_open.then_some(revocation)
}

/// Every account that exists or that a host declares, sorted by host ID.
pub(super) fn list_entries(
    store: &Store,
    existing_accounts: &[HostAccount],
) -> Vec<CredentialEntry> {
    let mut states: BTreeMap<_, _> = existing_accounts
        .iter()
        .map(|account| {
            (
                (account.host_id.clone(), account.clone()),
                (CredentialState::Orphaned, None),
            )
        })
        .collect();
    let is_own = |host: &&Host| !matches!(host.status, HostStatus::Foreign(_));
    for host in store.get_inventory().list_hosts().filter(is_own) {
        let host_id = host.format_id();
        for account in list_possible_accounts(host) {
            let exists = states
                .remove(&(account.host_id.clone(), account.clone()))
                .is_some();
            let revocation = find_open_revocation(store, &host_id, &account);
            let state = match (declares_account(host, &account), exists, revocation) {
                (false, false, _) => continue,
                (false, true, _) => (CredentialState::Undeclared, None),
                (true, _, Some(_)) => (CredentialState::Revoked, revocation),
                (true, true, None) => (CredentialState::Active, None),
                (true, false, None) => (CredentialState::Missing, None),
            };
            states.insert((host_id.clone(), account), state);
        }
    }
    let build_entry = |((host_id, account), (state, revocation)): ((String, HostAccount), _)| {
        CredentialEntry::new(&host_id, &account.format_username(), state, revocation)
    };
    states.into_iter().map(build_entry).collect()
}
