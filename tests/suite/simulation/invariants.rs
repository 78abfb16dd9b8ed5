//! What must be true at the end of every schedule.

use std::collections::{BTreeMap, BTreeSet};

use fixtures::Edit;
use rules::model::{csr::CLIENT_SIGNER, resource::Kind};

use super::{
    server::{Server, ServerState, StoredApproval},
    workload::{Expectation, LATE_CSR_NAME, Workload},
};

/// The approved Node names of each contested host.
fn list_contested_winners(
    state: &ServerState,
    workload: &Workload,
) -> BTreeMap<u16, BTreeSet<String>> {
    let mut winners: BTreeMap<u16, BTreeSet<String>> = BTreeMap::new();
    for (csr_name, expectation) in &*workload.expectations.borrow() {
        let Expectation::Contested(number) = expectation else {
            continue;
        };
        let (node_name, _) = csr_name.split_once("--").unwrap();
        winners
            .entry(*number)
            .or_default()
            .extend(state.is_approved(csr_name).then(|| node_name.into()));
    }
    winners
}

fn list_missing_approvals(state: &ServerState, workload: &Workload) -> Vec<String> {
    let mut violations = Vec::new();
    for (csr_name, expectation) in &*workload.expectations.borrow() {
        if *expectation == Expectation::Approved && !state.is_approved(csr_name) {
            violations.push(format!("the legitimate CSR {csr_name} is still pending"));
        }
    }
    let unnamed_hosts = list_contested_winners(state, workload)
        .into_iter()
        .filter(|(_, names)| names.is_empty());
    violations.extend(unnamed_hosts.map(|(number, _)| format!("host {number} got no name")));
    violations
}

pub fn is_complete(server: &Server, workload: &Workload) -> bool {
    list_missing_approvals(&server.lock(), workload).is_empty()
}

/// `records` is the text of all admission records.
fn check_approval(
    state: &ServerState,
    workload: &Workload,
    records: &str,
    approval: &StoredApproval,
) -> Result<(), String> {
    let (name, client) = (
        approval.csr.get_name(),
        &state.clients[approval.call.client_index],
    );
    if let Some(Expectation::Held(change)) = workload.expectations.borrow().get(name) {
        return Err(format!("on stale evidence, after {change:?}"));
    }
    if name == LATE_CSR_NAME && !client.may_recover {
        return Err("without a recovery authorization".into());
    }
    // A crash excuses only the approvals whose result its own writer had not received.
    let is_lost_in_crash = client.crashed_at.is_some_and(|crashed_at| {
        approval
            .acknowledged_at
            .is_none_or(|time| time >= crashed_at)
    });
    let is_logged =
        client.logged_approvals.contains(name) || client.logged_unknown_results.contains(name);
    if !is_logged && !is_lost_in_crash {
        return Err("and not logged by its writer".into());
    }
    if approval.csr["spec"]["signerName"] != CLIENT_SIGNER {
        return Ok(());
    }
    if client
        .strict_periods
        .iter()
        .any(|period| period.contains(&approval.call.sent_at))
    {
        return Err("under a policy that forbids it".into());
    }
    if !records.contains(&format!(r#"\"csr\":\"{name}\""#)) {
        return Err("and not recorded".into());
    }
    Ok(())
}

pub fn list_violations(server: &Server, workload: &Workload) -> Vec<String> {
    let state = server.lock();
    let mut violations = list_missing_approvals(&state, workload);
    let renamed_hosts = list_contested_winners(&state, workload)
        .into_values()
        .filter(|names| names.len() > 1);
    violations.extend(renamed_hosts.map(|names| format!("a host got two names: {names:?}")));
    let records = serde_json::to_string(
        &state
            .storage
            .list_objects(Kind::AdmissionRecord, usize::MAX),
    )
    .unwrap();
    for approval in &state.approvals {
        if let Err(violation) = check_approval(&state, workload, &records, approval) {
            violations.push(format!(
                "{} was approved {violation}",
                approval.csr.get_name()
            ));
        }
    }
    let logged_names = state
        .clients
        .iter()
        .flat_map(|client| &client.logged_approvals);
    let unapproved_names = logged_names.filter(|name| !state.is_approved(name));
    violations.extend(unapproved_names.map(|name| format!("{name} was logged and not approved")));
    violations
}
