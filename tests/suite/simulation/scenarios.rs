//! Fixed schedules, for what random faults reach too seldom. Time is simulated, so it is exact.

use std::time::Duration;

use fixtures::*;
use rules::model::resource::Kind;
use serde_json::{Value, json};
use strum::IntoEnumIterator;
use tokio::time::sleep;

use super::{
    run_with_seed,
    server::{CLUSTER_NAME, Call, CallType, Faults, ONE_WAY_DELAY, Server},
    workload::{Change, get_client_csr, get_record_name, with_name},
    writers::{Writer, build_settings},
};

const SECOND: Duration = Duration::from_secs(1);
/// A watch with this lag delivers nothing during a scenario.
const STALLED: Duration = Duration::from_hours(1);
/// Of host 0's client CSR.
const CSR_NAME: &str = "metal-0";

/// A server with `objects`, and a controller that has read them.
async fn start_controller(objects: impl IntoIterator<Item = Value>) -> (Server, Writer) {
    let server = Server::new(Faults::default());
    server.put_objects(objects);
    let mut writer = Writer::start(&server);
    writer.run_for(SECOND).await;
    (server, writer)
}

fn build_hosts(count: u16) -> impl Iterator<Item = Value> {
    (0..count).map(|number| HostFixture::new(number).build_host())
}

fn build_client_csrs(count: u16) -> impl Iterator<Item = Value> {
    (0..count)
        .map(HostFixture::new)
        .map(|host| get_client_csr(&host.fqdn, &host.name))
}

fn stall_evidence_watches(server: &Server) {
    let kinds = Kind::list_api_kinds().filter(|kind| *kind != Kind::Csr);
    server.lock().faults.watch_lags = kinds.map(|kind| (kind, STALLED)).collect();
}

fn count_calls(server: &Server, is_counted: impl Fn(&Call) -> bool) -> usize {
    server
        .lock()
        .calls
        .iter()
        .filter(|call| is_counted(call))
        .count()
}

fn count_claims(server: &Server) -> usize {
    count_calls(server, |call| {
        (call.call_type, call.kind) == (CallType::Write, Kind::AdmissionRecord)
    })
}

fn count_confirmations(server: &Server) -> usize {
    count_calls(server, |call| call.call_type == CallType::Confirmation)
}

#[test]
fn every_change_behind_a_stalled_watch_holds_a_csr_that_passes_without_it() {
    // Confirmation lists a small collection, and reads single objects from a large one.
    for (other_host_count, is_changed) in [(0, false), (0, true), (30, true)] {
        run_with_seed(0, async {
            let changes: Vec<_> = Change::iter().zip(100..).collect();
            let objects = changes
                .iter()
                .flat_map(|(change, number)| change.build_initial_objects(*number));
            let (server, mut writer) =
                start_controller(objects.chain(build_hosts(other_host_count))).await;
            stall_evidence_watches(&server);
            for (change, number) in changes {
                if is_changed {
                    change.apply(&server, number);
                }
                let csr = change.build_csr(number);
                server.put_objects([csr.clone()]);
                writer.run_for(SECOND).await;
                assert_eq!(
                    server.lock().is_approved(csr.get_name()),
                    !is_changed,
                    "{change:?}"
                );
            }
        });
    }
}

#[test]
fn a_failed_read_confirms_nothing() {
    for kind in [Kind::BareMetalHost, Kind::Agent, Kind::Node] {
        run_with_seed(0, async {
            let (server, mut writer) = start_controller(build_hosts(30)).await;
            server
                .lock()
                .faults
                .errors
                .insert((CallType::Confirmation, kind), (500, ""));
            server.put_objects(build_client_csrs(1));
            writer.run_for(5 * SECOND).await;
            assert_eq!(
                (
                    count_claims(&server),
                    writer.controller.list_failures().count()
                ),
                (0, 1),
                "{kind}"
            );
            server.lock().faults.errors.clear();
            writer.run_for(10 * SECOND).await;
            assert!(server.lock().is_approved(CSR_NAME), "{kind}");
        });
    }
}

#[test]
fn a_slow_claim_is_written_once_and_its_evidence_is_confirmed_again() {
    for (claim_seconds, is_changed) in [(10, false), (30, false), (10, true)] {
        run_with_seed(0, async {
            let (server, mut writer) = start_controller(build_hosts(1)).await;
            stall_evidence_watches(&server);
            server.lock().faults.claim_delay = claim_seconds * SECOND;
            server.put_objects(build_client_csrs(1));
            writer.run_for(SECOND).await;
            if is_changed {
                Change::HostDeprovisioned.apply(&server, 0);
            }
            writer.run_for(claim_seconds * SECOND).await;
            assert_eq!(count_claims(&server), 1);
            assert_eq!(server.lock().is_approved(CSR_NAME), !is_changed);
        });
    }
}

#[test]
fn a_claim_in_flight_leads_to_no_approval_under_a_stricter_policy() {
    run_with_seed(0, async {
        let (server, mut writer) = start_controller(build_hosts(1)).await;
        server.lock().faults.claim_delay = 2 * SECOND;
        server.put_objects(build_client_csrs(1));
        writer.run_for(SECOND).await;
        assert_eq!(count_claims(&server), 1);
        writer.forbid_client_approvals().await;
        writer.run_for(20 * SECOND).await;
        assert!(!server.lock().is_approved(CSR_NAME));
    });
}

#[test]
fn a_retry_reuses_its_claim_only_if_the_record_still_has_it() {
    for is_record_deleted in [false, true] {
        run_with_seed(0, async {
            let (server, mut writer) = start_controller(build_hosts(1)).await;
            stall_evidence_watches(&server);
            server
                .lock()
                .faults
                .errors
                .insert((CallType::Write, Kind::Csr), (503, ""));
            server.put_objects(build_client_csrs(1));
            writer.run_for(5 * SECOND).await;
            let record_name = get_record_name(&HostFixture::new(0));
            if is_record_deleted {
                let storage = &mut server.lock().storage;
                storage.delete_object(
                    storage
                        .get_object(Kind::AdmissionRecord, &record_name)
                        .unwrap(),
                );
            }
            server.lock().faults.errors.clear();
            writer.run_for(10 * SECOND).await;
            assert_eq!(count_claims(&server), if is_record_deleted { 2 } else { 1 });
            assert!(server.lock().is_approved(CSR_NAME));
        });
    }
}

#[test]
fn each_csr_for_a_claimed_name_gets_its_own_history_entry() {
    run_with_seed(0, async {
        let (server, mut writer) = start_controller(build_hosts(1)).await;
        for (csr_name, minute) in [
            ("first", 12),
            ("same-second", 12),
            ("older", 11),
            ("newer", 13),
        ] {
            let csr = get_client_csr(&HostFixture::new(0).fqdn, csr_name);
            server.put_objects([with_creation_time(csr, after_minutes(minute))]);
            writer.run_for(SECOND).await;
        }
        assert_eq!(count_claims(&server), 4);
        assert_eq!(server.lock().approvals.len(), 4);
    });
}

#[test]
fn an_approval_keeps_the_other_conditions() {
    run_with_seed(0, async {
        let conditions = json!([{"type": "Reviewed", "status": "True"}]);
        let csrs = build_client_csrs(1).map(|csr| csr.with_field("status.conditions", &conditions));
        let (server, _writer) = start_controller(build_hosts(1).chain(csrs)).await;
        let stored = &server.lock().approvals[0].csr["status"]["conditions"];
        assert_eq!(
            [&stored[0]["type"], &stored[1]["type"]],
            ["Reviewed", "Approved"]
        );
    });
}

#[test]
fn an_approval_of_another_name_by_another_approver_is_found() {
    run_with_seed(0, async {
        let (server, host) = (Server::new(Faults::default()), HostFixture::new(0));
        let rival = with_creation_time(get_client_csr(&host.hostname, "rival"), after_minutes(10));
        server.put_objects(
            build_hosts(1)
                .chain([rival.clone()])
                .chain(build_client_csrs(1)),
        );
        let mut writer = Writer::load(&server, build_settings()).await;
        server.put_objects([with_condition(rival, "Approved")]);
        writer.run_until_idle().await;
        assert_eq!(count_claims(&server), 0);
    });
}

#[test]
fn objects_that_change_faster_than_a_read_delay_no_approval() {
    for watch_lag in [Duration::ZERO, SECOND] {
        run_with_seed(0, async {
            let (host, agent) = (
                HostFixture::new(0).build_host(),
                HostFixture::new(99).build_agent(CLUSTER_NAME),
            );
            let (server, mut writer) =
                start_controller(build_hosts(20).chain([agent.clone()])).await;
            server.lock().faults.watch_lags =
                [(Kind::BareMetalHost, watch_lag), (Kind::Agent, watch_lag)].into();
            let (changing_server, mut other_csrs) = (server.clone(), build_client_csrs(20).skip(1));
            tokio::task::spawn_local(async move {
                for index in 0..100 {
                    let hostname = format!("inspected-{index}");
                    changing_server.put_objects([
                        host.clone().with_annotation("names", &hostname),
                        agent
                            .clone()
                            .with_field("status.inventory.hostname", format!("other-{hostname}")),
                    ]);
                    // Their confirmations keep listing the Agents.
                    if index % 4 == 3 {
                        changing_server.put_objects(other_csrs.next());
                    }
                    sleep(ONE_WAY_DELAY / 2).await;
                }
            });
            server.put_objects(build_client_csrs(1));
            // The CSR's event, a list, a read, the claim and the approval: 9 one-way delays.
            writer.run_for(12 * ONE_WAY_DELAY).await;
            assert!(server.lock().is_approved(CSR_NAME), "{watch_lag:?}");
        });
    }
}

#[test]
fn a_burst_shares_its_reads_and_a_backlog_needs_none() {
    const HOST_COUNT: u16 = 40;
    run_with_seed(0, async {
        let (server, mut writer) = start_controller(build_hosts(HOST_COUNT)).await;
        server.put_objects(build_client_csrs(HOST_COUNT));
        writer.run_for(3 * SECOND).await;
        assert_eq!(server.lock().approvals.len(), usize::from(HOST_COUNT));
        assert!((1..usize::from(HOST_COUNT) / 2).contains(&count_confirmations(&server)));

        let (server, mut writer) =
            start_controller(build_hosts(HOST_COUNT).chain(build_client_csrs(HOST_COUNT))).await;
        writer.run_for(3 * SECOND).await;
        assert_eq!(count_confirmations(&server), 0);
        assert_eq!(server.lock().approvals.len(), usize::from(HOST_COUNT));
    });
}

#[test]
fn hosts_that_fail_alike_are_reported_and_make_few_calls_until_the_cause_is_gone() {
    const HOST_COUNT: u16 = 50;
    const CAUSE: &str = "exceeded quota";
    run_with_seed(0, async {
        let (server, mut writer) = start_controller(build_hosts(HOST_COUNT)).await;
        server
            .lock()
            .faults
            .errors
            .insert((CallType::Write, Kind::AdmissionRecord), (403, CAUSE));
        server.put_objects(build_client_csrs(HOST_COUNT));
        writer.run_for(5 * SECOND).await;
        server.lock().calls.clear();
        writer.run_for(20 * SECOND).await;
        let call_count = count_calls(&server, |call| call.call_type != CallType::Watch);
        assert!(
            (20..=10 * 20).contains(&call_count),
            "{call_count} calls in 20 s"
        );
        assert_eq!(
            writer.controller.list_failures().count(),
            usize::from(HOST_COUNT)
        );
        let failures = server.lock().clients[0].repeated_failures.clone();
        assert!(
            failures.len() == usize::from(HOST_COUNT)
                && failures.iter().all(|error| error.ends_with(CAUSE))
        );

        server.put_objects([HostFixture::new(0).build_serving_csr()]);
        writer.run_for(4 * ONE_WAY_DELAY).await;
        assert_eq!(
            server.lock().approvals.len(),
            1,
            "a first attempt is not paced"
        );

        server.lock().faults.errors.clear();
        writer.run_for(5 * SECOND).await;
        assert_eq!(server.lock().approvals.len(), usize::from(HOST_COUNT) + 1);
        assert_eq!(writer.controller.list_failures().count(), 0);
    });
}

#[test]
fn older_serving_csrs_are_approved_after_every_hosts_newest() {
    let (host_count, retry_count) = (4, 10);
    run_with_seed(0, async {
        let server = Server::new(Faults::default());
        server.put_objects(build_hosts(host_count));
        for host in (0..host_count).map(HostFixture::new) {
            let csr = host.build_serving_csr();
            for index in 0..retry_count {
                let csr = with_name(csr.clone(), &format!("{}-{index}", host.name));
                server.put_objects([with_creation_time(csr, after_minutes(15 * (index + 1)))]);
            }
        }
        Writer::load(&server, build_settings())
            .await
            .run_until_idle()
            .await;
        let approvals = &server.lock().approvals;
        let is_newest: Vec<_> = approvals
            .iter()
            .map(|approval| approval.csr.get_name().ends_with("-9"))
            .collect();
        assert_eq!(is_newest, [vec![true; 4], vec![false; 36]].concat());
    });
}

#[test]
fn objects_from_before_a_restore_of_etcd_confirm_nothing() {
    // Confirmation lists a small collection, and reads single objects from a large one.
    for host_count in [2, 30] {
        run_with_seed(0, async {
            let (server, mut writer) = start_controller(build_hosts(host_count)).await;
            Change::HostDeprovisioned.apply(&server, 0);
            let backup_version = server.lock().storage.version;
            server.put_objects(build_hosts(host_count).chain(build_hosts(host_count)));
            writer.run_for(SECOND).await;
            server.lock().storage.restore_backup(backup_version);
            server.put_objects(build_client_csrs(2));
            writer.run_for(5 * SECOND).await;
            assert_eq!(
                ["metal-0", "metal-1"].map(|name| server.lock().is_approved(name)),
                [false, true]
            );
        });
    }
}

#[test]
fn a_revocation_behind_a_stalled_watch_holds_a_serving_csr() {
    run_with_seed(0, async {
        let change = Change::CredentialRevoked;
        let (server, mut writer) =
            start_controller((0..2).flat_map(|number| change.build_initial_objects(number))).await;
        stall_evidence_watches(&server);
        change.apply(&server, 0);
        let csrs = [0, 1].map(|number| HostFixture::new(number).build_serving_csr());
        server.put_objects(csrs.clone());
        writer.run_for(SECOND).await;
        assert_eq!(
            csrs.map(|csr| server.lock().is_approved(csr.get_name())),
            [false, true]
        );
    });
}

#[test]
fn reads_that_take_longer_than_they_stay_valid_still_confirm() {
    run_with_seed(0, async {
        let (server, mut writer) = start_controller(build_hosts(1)).await;
        server.lock().faults = Faults {
            claim_delay: 12 * SECOND,
            read_delay: 12 * SECOND,
            ..Faults::default()
        };
        server.put_objects(build_client_csrs(1));
        // Reads, the claim, and the reads again.
        writer.run_for(38 * SECOND).await;
        assert!(server.lock().is_approved(CSR_NAME));
        assert_eq!(count_claims(&server), 1);
    });
}

#[test]
fn a_confirmation_that_keeps_expiring_is_reported() {
    run_with_seed(0, async {
        let (server, mut writer) = start_controller(build_hosts(1)).await;
        stall_evidence_watches(&server);
        server.lock().faults.read_delay = 12 * SECOND;
        server.put_objects(build_client_csrs(1));
        // Each list has an Agent that must be fetched, and has expired by then.
        for number in 100..124 {
            server.put_objects([HostFixture::new(number).build_agent(CLUSTER_NAME)]);
            writer.run_for(5 * SECOND).await;
        }
        let failures = &server.lock().clients[0].repeated_failures;
        assert!(
            failures[0].contains("keeps taking over 10 s"),
            "{failures:?}"
        );
    });
}
