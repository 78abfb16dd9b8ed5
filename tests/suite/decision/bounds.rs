//! The memory, text and dependencies of one CSR have fixed bounds, whatever it contains and however
//! many hosts match.

use std::collections::HashMap;

use analysis::{
    decision_text::{format_reason_labels, format_summary, list_remedies},
    host_status::{ClusterStatus, Stage},
};
use fixtures::{
    decision::{DecisionFixture, build_admission_record, build_client_csr_at, parse_json_object},
    *,
};
use metal_csr_approver::report::{Format, Report, hosts::HostsReport, requests::ApproveReport};
use rules::decision::{Decision, decide_csr};
use serde_json::{Value, json};

fn build_csr_with_sans(count: u16, format_san: impl Fn(u16) -> String) -> Value {
    let sans: Vec<String> = (0..count).map(format_san).collect();
    build_serving_csr(
        "worker-0",
        &sans.iter().map(String::as_str).collect::<Vec<_>>(),
    )
}

/// `count` copies of `csr`, one minute apart, named in that order.
fn build_retries(csr: &Value, count: i64) -> Vec<Value> {
    let build_retry = |index| {
        with_creation_time(csr.clone(), after_minutes(20 + index))
            .with_field("metadata.name", format!("retry-{index:03}"))
    };
    (0..count).map(build_retry).collect()
}

fn count_log_bytes(decision: &Decision) -> usize {
    json!([
        format_summary(decision),
        list_remedies(decision).join(" "),
        format_reason_labels(decision)
    ])
    .to_string()
    .len()
}

#[test]
fn the_text_of_a_decision_is_under_3_kb_and_counts_what_it_omits() {
    let oversized = "\u{202e}\"\\".repeat(5000);
    let fixture = DecisionFixture::new_with_two_hosts()
        .with_policy("limits: {namePattern: 'w.*', networks: [192.0.2.0/24]}");
    for csr in [
        build_csr_with_sans(256, |index| format!("2001:db8:2::{index:x}")),
        build_csr_with_sans(128, |index| format!("{index:0253}")),
        build_csr_with_sans(256, |index| format!("{index}{}", "\x01\"".repeat(50))),
        build_client_csr(&oversized[..500])
            .with_field("spec.username", &oversized)
            .with_field("spec.groups", [&oversized; 3])
            .with_field("spec.usages", [&oversized]),
        build_client_csr("a")
            .with_field("spec.username", &oversized)
            .with_field("spec.signerName", &oversized),
    ] {
        fixture.inspect_decision(csr, |decision| {
            assert!(
                count_log_bytes(decision) < 3000,
                "{}",
                format_summary(decision)
            );
            assert!(
                format!("{:?}", decision.csr.spec).len() < 3000
                    && decision.list_reasons().count() <= 16
            );
        });
    }
    let many = build_csr_with_sans(256, |index| format!("198.51.100.{index}"));
    DecisionFixture::new_with_two_hosts().inspect_decision(many, |decision| {
        let summary = format_summary(decision);
        assert!(
            summary.ends_with(&format!(
                "{} more reasons omitted.",
                256 - summary.matches(" requests ").count()
            )),
            "{summary}"
        );
    });
}

#[test]
fn a_command_is_whole_or_absent() {
    let format_remedies = |count| {
        DecisionFixture::new_with_two_hosts().format_remedies(build_csr_with_sans(count, |index| {
            format!("2001:db8:1::1:{index}")
        }))
    };
    assert!(format_remedies(40).ends_with(",2001:db8:1::1:38,2001:db8:1::1:39"));
    let remedy = format_remedies(256);
    assert!(
        !remedy.contains("oc annotate")
            && remedy.contains("edit the annotation metal-csr-approver/addresses"),
        "{remedy}"
    );
}

#[test]
fn the_reasons_hash_ignores_rival_csrs_and_times() {
    fn hash_reasons(decision: &Decision) -> u64 {
        decision.hash_reasons()
    }
    let hash = |objects: Vec<Value>, minute| {
        DecisionFixture::new_with_two_hosts()
            .with_objects(objects)
            .inspect_decision(build_client_csr_at("metal-0", minute), hash_reasons)
    };
    let rival = |minute| with_condition(build_client_csr_at("worker-0", minute), "Approved");
    let claimed = hash(vec![rival(11)], 20);
    assert_eq!(claimed, hash(vec![rival(11), rival(30)], 21));
    assert_eq!(
        claimed,
        hash(vec![build_admission_record("metal-0", "worker-0", 11)], 20)
    );
    assert_eq!(hash(vec![], 500), hash(vec![], 600));
    assert_ne!(claimed, hash(vec![rival(11)], 500));
}

#[test]
fn only_a_requestors_newest_large_csrs_keep_their_sans() {
    let fixture =
        DecisionFixture::new_with_two_hosts().with_policy("addressRanges: [198.51.100.0/24]");
    let mut csrs = build_retries(
        &build_csr_with_sans(256, |index| format!("198.51.100.{index}")),
        10,
    );
    csrs.push(HostFixture::new(0).build_serving_csr());
    csrs.push(
        build_serving_csr("worker-1", &["192.0.2.21"; 20])
            .with_field("metadata.name", "other-node"),
    );
    let outcomes = fixture.with_objects(csrs.clone()).decide_all();
    assert_eq!(
        outcomes.values().collect::<Vec<_>>(),
        [
            &["approve"; 2][..],
            &["ignore Superseded"; 2],
            &["approve"; 8]
        ]
        .concat()
    );
    assert_eq!(
        fixture
            .with_objects(csrs.iter().rev().cloned())
            .decide_all(),
        outcomes
    );

    // The oldest is decided again when it loses its SANs, and then depends on little.
    let mut store = fixture.with_objects(csrs[..8].to_vec()).build_store();
    let previous_dependencies =
        decide_csr(&store, store.get_csrs().get("retry-000").unwrap()).dependencies;
    store.upsert_object(parse_json_object(&csrs[8]));
    let changes = store.apply_pending_changes();
    assert!(
        previous_dependencies
            .iter()
            .any(|key_hash| changes.contains(key_hash))
    );
    let decision = decide_csr(&store, store.get_csrs().get("retry-000").unwrap());
    assert_eq!(
        (
            decision.csr.parsed.addresses.len(),
            decision.csr.parsed.dropped_san_count
        ),
        (4, 252)
    );
    // Those of the four SANs and of the host, and none of a dropped SAN.
    assert!(decision.dependencies.len() < 40);

    let held = DecisionFixture::new_with_two_hosts()
        .with_objects(csrs)
        .decide_all();
    assert_eq!(held["retry-000"], "AddressNotInInventory");
}

#[test]
fn a_csr_keeps_its_reason_when_all_its_sans_are_dropped() {
    let long_name = "a".repeat(1000);
    let client = build_client_csr("worker-0").with_field(
        "spec.request",
        encode_request(&build_kubelet_params("worker-0", &[&long_name]), &KEY),
    );
    assert_eq!(
        DecisionFixture::new_with_two_hosts().decide_csr(client),
        "UnexpectedExtension"
    );
    let outcomes = DecisionFixture::new_with_two_hosts()
        .with_objects(build_retries(
            &build_serving_csr("worker-0", &[&long_name]),
            9,
        ))
        .decide_all();
    assert_eq!(
        [&outcomes["retry-000"], &outcomes["retry-001"]],
        ["ignore Superseded", "MalformedRequest"]
    );
}

/// `count` hosts named `shared`, each with libvirt's bridge address.
fn build_fleet(count: u16, state: &str) -> DecisionFixture {
    let build_host = |number| {
        let mut host = HostFixture::new(number).with_hostname("shared");
        host.inventory_addresses.push("192.168.122.1".into());
        host.build_host()
            .with_field("status.provisioning.state", state)
    };
    DecisionFixture::new_openshift((0..count).map(build_host))
}

#[test]
fn a_decision_does_not_grow_with_the_hosts_that_share_a_name_or_an_address() {
    let node = build_node("shared", after_minutes(5), &[]);
    for count in [3, 200] {
        let retired = build_fleet(count, "deprovisioning").with_objects([node.clone()]);
        for (fixture, csr, expected) in [
            (
                &build_fleet(count, "provisioned"),
                build_client_csr("shared"),
                "AmbiguousName",
            ),
            (
                &build_fleet(count, "provisioned"),
                build_serving_csr("metal-1", &["192.168.122.1"]),
                "AddressOfAnotherHost",
            ),
            (
                &build_fleet(count, "provisioned"),
                build_client_csr("metal-1"),
                "approve",
            ),
            (
                &retired,
                build_serving_csr("shared", &["shared"]),
                "AmbiguousName",
            ),
        ] {
            assert_eq!(fixture.decide_csr(csr.clone()), expected);
            fixture.inspect_decision(csr, |decision| {
                assert!(
                    decision.dependencies.len() < 30
                        && decision.candidate_hosts.len() <= 8
                        && count_log_bytes(decision) < 3000
                );
            });
        }
    }
}

#[test]
fn a_cached_search_follows_changes_to_hosts_and_nodes() {
    let csr = build_serving_csr("shared", &["shared"]);
    let fixture = build_fleet(20, "deprovisioning").with_objects([csr.clone()]);
    let mut store = fixture.build_store();
    let declaring_host = HostFixture::new(50)
        .build_host()
        .with_annotation("names", "shared");
    for (object, expected) in [
        (build_node("shared", after_minutes(5), &[]), "AmbiguousName"),
        (declaring_host, ""),
    ] {
        let dependencies =
            decide_csr(&store, store.get_csrs().get(csr.get_name()).unwrap()).dependencies;
        store.upsert_object(parse_json_object(&object));
        let changes = store.apply_pending_changes();
        assert!(
            dependencies
                .iter()
                .any(|key_hash| changes.contains(key_hash))
        );
        assert_eq!(
            format_reason_labels(&decide_csr(
                &store,
                store.get_csrs().get(csr.get_name()).unwrap()
            )),
            expected
        );
    }
}

#[test]
fn reports_cover_every_host_of_an_ambiguous_name() {
    let store = build_fleet(100, "provisioned")
        .with_objects(build_retries(&build_client_csr("shared"), 100))
        .build_store();
    let status = ClusterStatus::new(&store, START);
    assert_eq!(
        status
            .hosts
            .iter()
            .filter(|progress| progress.stage == Stage::Held)
            .count(),
        100
    );
    let report = ApproveReport::new(&store, store.get_csrs().iter(), HashMap::new(), true, START);
    let table = report.render(Format::Table, None).unwrap();
    assert!(
        table.contains("retry-099 and 14 earlier") && table.contains("matches 100 hosts"),
        "{table}"
    );
}

#[test]
fn a_long_names_annotation_fits_the_table() {
    let names: Vec<String> = (0..8000).map(|index| format!("alias-{index}")).collect();
    let fixture = DecisionFixture::new_with_two_hosts().edit_object("BareMetalHost", |host| {
        host.with_annotation("names", names.join(","))
    });
    assert_eq!(
        fixture.decide_csr(build_serving_csr(
            "worker-0",
            &["alias-7999.ocp.lab.example"]
        )),
        "approve"
    );
    let table = HostsReport::new(&ClusterStatus::new(&fixture.build_store(), START))
        .render(Format::Table, None)
        .unwrap();
    assert!(
        table.contains("alias-0,alias-1,") && table.len() < 3000,
        "{table}"
    );
}
