//! When `approve --wait` is done, with no server and no clock.

use analysis::{
    host_status::ClusterStatus,
    selection::find_subjects,
    wait_condition::{MachineOwner, Selector, WaitCondition, WaitInputs, WaitScope, WaitStatus},
};
use fixtures::{
    decision::{DecisionFixture, build_client_csr_at},
    *,
};
use metal_csr_approver::report::{
    Format, Report,
    hosts::HostsReport,
    wait::{WaitEnd, WaitReport, format_status_line},
};
use rules::model::resource::{Key, Kind};
use serde_json::{Value, json};

/// The minute of most evaluations. The join windows are open, and the grace periods are over.
const NOW: i64 = 20;
const NOTHING: [&str; 0] = [];

fn with_heartbeat(node: Value, minute: i64) -> Value {
    node.with_field(
        "status.conditions.0.lastHeartbeatTime",
        after_minutes(minute),
    )
}

fn mark_issued(csr: Value) -> Value {
    with_condition(csr, "Approved").with_field("status.certificate", "Y2VydGlmaWNhdGU=")
}

fn build_joined_objects(host: &HostFixture) -> Vec<Value> {
    [
        host.build_ipi_objects(),
        vec![with_heartbeat(host.build_node(), NOW)],
    ]
    .concat()
}

fn build_joined_fixture(host_count: u16) -> DecisionFixture {
    DecisionFixture::new_openshift(
        (0..host_count).flat_map(|number| build_joined_objects(&HostFixture::new(number))),
    )
}

/// A MachineDeployment with the Machines of the first `machine_count` hosts, all up to date.
fn build_owner(desired_count: usize, machine_count: usize) -> MachineOwner {
    let build_key = |number| Key::new(Kind::Machine, NAMESPACE, &format!("ocp-metal-{number}"));
    MachineOwner {
        kind: "MachineDeployment",
        name: "workers".into(),
        desired_count,
        machine_keys: (0..machine_count).map(build_key).collect(),
        is_status_stale: false,
        up_to_date_count: Some(desired_count),
        is_remediating: false,
        pending_topology_reason: None,
    }
}

fn build_inputs(machine_owners: impl Into<Vec<MachineOwner>>) -> WaitInputs {
    WaitInputs {
        machine_owners: machine_owners.into(),
        ..WaitInputs::default()
    }
}

struct Wait(WaitCondition);

impl Wait {
    fn new() -> Self {
        Self(WaitCondition::new(1))
    }

    /// With `--host` and `--except`, resolved in `fixture`.
    fn new_scoped(fixture: &DecisionFixture, included: &[&str], excluded: &[&str]) -> Self {
        let store = fixture.build_store();
        let [included, excluded] = [included, excluded].map(|texts| {
            let subjects = find_subjects(&store, texts.iter().copied())
                .into_iter()
                .map(Option::unwrap);
            texts
                .iter()
                .zip(subjects)
                .map(|(text, subject)| Selector {
                    text: (*text).into(),
                    subject,
                })
                .collect()
        });
        Self(WaitCondition::new(1).with_scope(WaitScope { included, excluded }))
    }

    fn evaluate_inputs(
        &mut self,
        fixture: &DecisionFixture,
        minute: i64,
        inputs: WaitInputs,
    ) -> WaitStatus {
        self.0.set_inputs(inputs);
        self.0.evaluate_status(&ClusterStatus::new(
            &fixture.build_store(),
            after_minutes(minute),
        ))
    }

    fn evaluate_at(&mut self, fixture: &DecisionFixture, minute: i64) -> WaitStatus {
        self.evaluate_inputs(fixture, minute, WaitInputs::default())
    }

    fn format_line(&mut self, fixture: &DecisionFixture, minute: i64) -> String {
        format_status_line(&self.evaluate_at(fixture, minute))
    }
}

fn list_messages(status: &WaitStatus) -> Vec<&str> {
    assert_eq!(status.is_done, status.missing.is_empty());
    status
        .missing
        .iter()
        .map(|missing| &*missing.message)
        .collect()
}

#[test]
fn an_owner_that_is_going_to_create_a_machine_keeps_the_wait_running() {
    let fixture = build_joined_fixture(2);
    for (owner, expected) in [
        (build_owner(3, 2), "has created 2 of its 3 Machines"),
        // The watch has not delivered the third Machine.
        (build_owner(3, 3), "has created 2 of its 3 Machines"),
        (
            MachineOwner {
                is_status_stale: true,
                ..build_owner(2, 2)
            },
            "has changed, and its controller has not reconciled it yet",
        ),
        (
            MachineOwner {
                up_to_date_count: Some(1),
                ..build_owner(2, 2)
            },
            "is rolling out, with 1 of its 2 Machines up to date",
        ),
        (
            MachineOwner {
                is_remediating: true,
                ..build_owner(2, 2)
            },
            "is replacing an unhealthy Machine",
        ),
        (
            MachineOwner {
                pending_topology_reason: Some("ClusterUpgrading"),
                ..build_owner(0, 0)
            },
            "has yet to apply its topology (ClusterUpgrading)",
        ),
    ] {
        let status = Wait::new().evaluate_inputs(&fixture, NOW, build_inputs([owner]));
        assert_eq!(
            list_messages(&status),
            [format!("MachineDeployment workers {expected}.")]
        );
        assert!(status.needs_inputs);
    }
    for owner in [
        build_owner(2, 2),
        build_owner(1, 2),
        MachineOwner {
            is_status_stale: true,
            ..build_owner(0, 0)
        },
    ] {
        assert!(
            Wait::new()
                .evaluate_inputs(&fixture, NOW, build_inputs([owner]))
                .is_done
        );
    }
}

#[test]
fn a_machine_that_is_being_deleted_awaits_its_replacement_unless_hosts_are_named() {
    let fixture = build_joined_fixture(2).set_field(
        "Machine",
        "metadata.deletionTimestamp",
        after_minutes(NOW),
    );
    let evaluate =
        |mut wait: Wait| wait.evaluate_inputs(&fixture, NOW, build_inputs([build_owner(2, 2)]));
    assert_eq!(
        list_messages(&evaluate(Wait::new())),
        ["MachineDeployment workers has created 1 of its 2 Machines."]
    );
    assert!(evaluate(Wait::new_scoped(&fixture, &["worker-1"], &[])).is_done);
}

#[test]
fn inputs_from_before_the_last_host_joined_do_not_end_the_wait() {
    let serving_csrs =
        [0, 1].map(|number| mark_issued(HostFixture::new(number).build_serving_csr()));
    let (mut wait, joined) = (
        Wait::new(),
        build_joined_fixture(2).with_objects(serving_csrs),
    );
    assert!(
        !wait
            .evaluate_at(&DecisionFixture::new_with_two_hosts(), NOW)
            .needs_inputs
    );
    let status = wait.0.evaluate_status(&ClusterStatus::new(
        &joined.build_store(),
        after_minutes(NOW),
    ));
    assert!(status.missing.is_empty() && status.needs_inputs && !status.is_done);
    assert!(wait.evaluate_at(&joined, NOW).is_done);
}

#[test]
fn the_status_line_names_what_will_create_hosts() {
    let owners = ["a", "b"].map(|name| MachineOwner {
        name: name.into(),
        ..build_owner(2, 1)
    });
    let status = Wait(WaitCondition::new(4)).evaluate_inputs(
        &build_joined_fixture(1),
        NOW,
        build_inputs(owners),
    );
    assert_eq!(
        format_status_line(&status),
        "1 of 4 hosts done; waiting for 3 more hosts, MachineDeployment a, MachineDeployment b"
    );
}

#[test]
fn a_named_machine_stays_in_scope_when_it_gains_its_host() {
    let (before, host) = (build_joined_fixture(1), HostFixture::new(1));
    let unbound = before.with_objects([host
        .build_machine()
        .with_field("status.addresses", json!([]))]);
    let bound = before.with_objects(host.build_ipi_objects());

    let mut wait = Wait::new_scoped(&unbound, &["metal-0", "ocp-metal-1"], &[]);
    assert_eq!(
        wait.format_line(&unbound, NOW),
        "1 of 2 hosts done; waiting for ocp-metal-1 (NotProvisioned)"
    );
    assert_eq!(
        wait.format_line(&bound, NOW),
        "1 of 2 hosts done; waiting for metal-1 (Waiting)"
    );
    assert_eq!(
        wait.format_line(&before, NOW),
        "1 of 2 hosts done; waiting for ocp-metal-1 (NotProvisioned)"
    );
    assert_eq!(
        wait.format_line(&build_joined_fixture(2), NOW + 2),
        "1 of 2 hosts done; waiting for metal-1 (Joined)"
    );
    assert!(wait.evaluate_at(&build_joined_fixture(2), NOW + 4).is_done);

    assert!(
        Wait::new_scoped(&unbound, &[], &["ocp-metal-1"])
            .evaluate_at(&bound, NOW)
            .is_done
    );
}

#[test]
fn a_name_that_is_declared_during_the_wait_selects_its_host() {
    let unknown = DecisionFixture::new_with_two_hosts().with_objects([build_client_csr("alias")]);
    let mut wait = Wait::new_scoped(&unknown, &["alias", "node/alias"], &[]);
    assert_eq!(
        wait.format_line(&unknown, NOW),
        "0 of 1 host done; waiting for alias (Waiting)"
    );
    let declared = unknown.edit_object("BareMetalHost", |host| {
        host.with_annotation("names", "alias")
    });
    assert_eq!(
        wait.format_line(&declared, NOW),
        "0 of 1 host done; waiting for metal-0 (Asking)"
    );
    let node = with_heartbeat(build_node("alias", after_minutes(12), &[]), NOW);
    let serving =
        declared.with_objects([node, mark_issued(build_serving_csr("alias", &["alias"]))]);
    assert!(wait.evaluate_at(&serving, NOW).is_done);
}

#[test]
fn recovery_waits_for_an_unmatched_node_that_is_ready_with_a_stale_report() {
    let node = build_node("single", after_minutes(-600), &[]);
    let stale = build_joined_fixture(1).with_objects([node.clone()]);
    assert!(
        Wait::new().evaluate_at(&stale, NOW).is_done,
        "it is expected only with --recover"
    );
    let status = Wait::new().evaluate_at(&stale.with_recovery(&[], &[]), NOW);
    assert_eq!(
        list_messages(&status),
        ["Node single last reported at 2026-06-01T02:00:00Z."]
    );

    // It needs no recovery, so its serving CSR stays held and is not awaited.
    let running = build_joined_fixture(1).with_objects([
        with_heartbeat(node, NOW),
        build_serving_csr("single", &["single"]),
    ]);
    assert_eq!(
        Wait::new().format_line(&running.with_recovery(&[], &[]), NOW),
        "2 of 2 hosts done"
    );
}

#[test]
fn recovery_with_a_forgotten_domain_counts_each_machine_once() {
    let (host, name) = (HostFixture::new(0), "worker-0.forgotten.example");
    let node = build_node(name, after_minutes(12), &[&host.v4]);
    let fixture = DecisionFixture::new_openshift(host.build_ipi_objects()).with_recovery(&[], &[]);
    let client_csr = build_client_csr_at(name, 2000);
    let unreachable = fixture.with_objects([
        mark_unreachable(node.clone(), after_minutes(1000)),
        client_csr.clone(),
    ]);
    let serving_csr = with_creation_time(build_serving_csr(name, &[&host.v4]), after_minutes(2001));
    let running = fixture.with_objects([
        with_heartbeat(node, 2001),
        with_condition(client_csr, "Approved"),
    ]);
    for included in [&[][..], &[name], &["metal-0"]] {
        let mut wait = Wait::new_scoped(&unreachable, included, &[]);
        assert_eq!(
            wait.format_line(&unreachable, 2000),
            "0 of 1 host done; waiting for metal-0 (Asking)"
        );
        assert_eq!(
            wait.format_line(&running, 2001),
            "0 of 1 host done; waiting for metal-0 (Joined)"
        );
        let serving = running.with_objects([mark_issued(serving_csr.clone())]);
        assert_eq!(wait.format_line(&serving, 2001), "1 of 1 host done");
    }
    let with_other_host = unreachable.with_objects(build_joined_objects(&HostFixture::new(1)));
    for excluded in [name, "metal-0"] {
        assert_eq!(
            Wait::new_scoped(&unreachable, &[], &[excluded]).format_line(&with_other_host, NOW),
            "1 of 1 host done"
        );
    }
}

/// A kubeadm cluster in which `worker-0` has just joined, and has sent no serving CSR.
fn build_kubeadm_fixture() -> DecisionFixture {
    let node = with_heartbeat(build_node("worker-0", after_minutes(12), &[]), NOW);
    let client_csr = with_condition(build_client_csr("worker-0"), "Approved");
    DecisionFixture::default().with_objects([HostFixture::new(0).build_host(), node, client_csr])
}

#[test]
fn a_serving_csr_is_awaited_where_kubelets_are_known_to_request_one() {
    let (fixture, message) = (
        build_kubeadm_fixture(),
        "Node worker-0 has not requested its serving certificate yet.",
    );
    let inputs = WaitInputs {
        has_server_tls_bootstrap: true,
        ..WaitInputs::default()
    };
    assert_eq!(
        list_messages(&Wait::new().evaluate_inputs(&fixture, NOW, inputs)),
        [format!(
            "{message} ConfigMap kube-system/kubelet-config has serverTLSBootstrap: true."
        )]
    );

    let (mut wait, other_node) = (Wait::new(), build_node("other", START, &[]));
    let with_other = fixture.with_objects([
        other_node,
        mark_issued(build_serving_csr("other", &["other"])),
    ]);
    let expected = format!("{message} Node other requested one.");
    assert!(list_messages(&wait.evaluate_at(&with_other, NOW))[0].starts_with(&expected));
    let mut without_csrs = fixture.edit_object("Node", |node| with_heartbeat(node, 90));
    without_csrs.objects.pop();
    assert!(
        list_messages(&wait.evaluate_at(&without_csrs, 90))[0].starts_with(&expected),
        "the CSRs were collected"
    );
    let serving =
        without_csrs.with_objects([mark_issued(build_serving_csr("worker-0", &["worker-0"]))]);
    assert!(wait.evaluate_at(&serving, 90).is_done);
    assert!(
        wait.evaluate_at(&without_csrs, 160).is_done,
        "the serving CSR was collected"
    );
}

#[test]
fn a_recent_node_that_sent_no_serving_csr_is_named() {
    let status = Wait::new().evaluate_at(&build_kubeadm_fixture(), NOW);
    assert!(status.is_done);
    let report = WaitReport::new(WaitEnd::Done, status, None, 0);
    assert!(
        report
            .render(Format::Table, None)
            .unwrap()
            .contains("No serving CSR came from worker-0.")
    );
    assert_eq!(
        json!(report)["nodesWithoutServingRequest"],
        json!(["worker-0"])
    );

    let mut old = build_kubeadm_fixture().edit_object("Node", |node| with_heartbeat(node, 500));
    old.objects.pop();
    let status = Wait::new().evaluate_at(&old, 500);
    assert!(status.is_done && status.nodes_without_serving_csr.is_empty());
}

#[test]
fn a_node_that_registers_again_keeps_its_serving_certificate() {
    let host = HostFixture::new(0);
    let csrs = [
        with_condition(host.build_client_csr(), "Approved"),
        mark_issued(host.build_serving_csr()),
    ];
    let fixture =
        build_joined_fixture(1).set_field("Node", "metadata.creationTimestamp", after_minutes(15));
    assert_eq!(
        list_messages(&Wait::new().evaluate_at(&fixture.with_objects(csrs), NOW)),
        NOTHING
    );
}

#[test]
fn registered_nodes_are_the_hosts_of_a_cluster_without_a_list() {
    let build_own_node =
        |name, address| with_heartbeat(build_node(name, after_minutes(12), &[address]), NOW);
    let fixture = DecisionFixture::default()
        .with_policy("{trustRegisteredNodes: true, addressRanges: [192.0.2.0/24]}")
        .with_objects([
            build_own_node("a", "192.0.2.21"),
            mark_issued(build_serving_csr("a", &["192.0.2.21"])),
            build_own_node("b", "192.0.2.22"),
            build_serving_csr("b", &["192.0.2.22"]),
            build_own_node("c", "192.0.2.23"),
            build_serving_csr("c", &["198.51.100.1"]),
            build_own_node("d.untrusted.example", "192.0.2.24"),
        ]);
    assert_eq!(
        Wait::new().format_line(&fixture, NOW),
        "1 of 3 hosts done; waiting for c (Held), b (Asking)"
    );
    assert!(
        Wait::new_scoped(&fixture, &[], &["b", "c"])
            .evaluate_at(&fixture, NOW)
            .is_done
    );

    let report = json!(HostsReport::new(&ClusterStatus::new(
        &fixture.build_store(),
        after_minutes(NOW)
    )));
    let list_field = |key| {
        report["hosts"]
            .as_array()
            .unwrap()
            .iter()
            .map(|host| &host[key])
            .collect::<Vec<_>>()
    };
    assert_eq!(list_field("host"), ["a", "b", "c"]);
    assert_eq!(list_field("progress"), ["Serving", "Asking", "Held"]);
    assert_eq!(report["nodesWithoutHost"], json!(["d.untrusted.example"]));
    assert_eq!(report["heldRequestsWithoutHost"], json!([]));
}
