//! Rule 5: declared requestors, and those derived from a Machine's join token.

use fixtures::{
    decision::{DecisionFixture, build_client_csr_at, parse_json_object},
    *,
};
use metal_csr_approver_rules::model::resource::{Key, Kind};
use serde_json::{Value, json};

const HOST_REQUESTOR: &str = "system:serviceaccount:hosts:metal-0";
const TOKEN_USERS: [&str; 3] = [
    "system:bootstrap:token0",
    "system:bootstrap:token1",
    "system:bootstrap:shared",
];
const TOKEN_PATH: &str = "spec.joinConfiguration.discovery.bootstrapToken.token";
const AFTER_JOIN_WINDOW_MINUTES: i64 = 50_000;

fn build_csr_from(username: &str, node: &str, minute: i64) -> Value {
    with_requestor(build_client_csr_at(node, minute), username)
}

fn declare_requestor(value: impl serde::Serialize) -> DecisionFixture {
    DecisionFixture::new_with_two_hosts().edit_object("BareMetalHost", |host| {
        host.with_annotation("requestor", value)
    })
}

fn build_kubeadm_fixture(version: &str) -> DecisionFixture {
    let build_objects = |number| {
        HostFixture::new(number)
            .build_kubeadm_objects(version, &format!("token{number}.secretsecretsecr"))
    };
    DecisionFixture::default().with_objects([0, 1].into_iter().flat_map(build_objects))
}

fn build_unreachable_node() -> Value {
    mark_unreachable(
        build_node("worker-0", after_minutes(12), &[]),
        after_minutes(1000),
    )
}

#[test]
fn a_declared_requestor_and_its_host_accept_only_each_other() {
    let listed = DecisionFixture::new_with_two_hosts().with_policy(&format!(
        "hosts: [{{name: metal-0, requestor: '{HOST_REQUESTOR}'}}]"
    ));
    for fixture in [declare_requestor(HOST_REQUESTOR), listed] {
        assert_eq!(
            fixture.decide_csr(build_csr_from(HOST_REQUESTOR, "worker-0", 11)),
            "approve"
        );
        assert_eq!(
            fixture.decide_csr(build_client_csr("worker-0")),
            "WrongRequestor"
        );
        assert_eq!(
            fixture.decide_csr(build_csr_from(HOST_REQUESTOR, "worker-1", 11)),
            "RequestorOfAnotherHost"
        );
        assert_eq!(fixture.decide_csr(build_client_csr("worker-1")), "approve");
        assert_eq!(
            fixture.decide_csr(build_csr_from("other", "worker-1", 11)),
            "UnknownRequestor"
        );
    }
}

#[test]
fn an_invalid_or_conflicting_declaration_closes_the_host() {
    let invalid = [
        "",
        " ",
        "a,b",
        "a b",
        "system:bootstrap:*",
        "system:node:worker-0",
        BOOTSTRAPPER,
    ]
    .map(declare_requestor);
    let conflicting = declare_requestor(HOST_REQUESTOR).edit_object("Machine", |machine| {
        machine.with_annotation("requestor", "other")
    });
    for fixture in invalid.into_iter().chain([conflicting.clone()]) {
        let csr = build_client_csr("worker-0");
        assert_eq!(
            fixture.with_recovery(&[], &[&csr]).decide_csr(csr),
            "HostRequestorUnknown"
        );
        assert_eq!(
            fixture.decide_csr(HostFixture::new(0).build_serving_csr()),
            "approve"
        );
    }
    assert_eq!(
        conflicting.decide_csr(build_csr_from(HOST_REQUESTOR, "worker-0", 11)),
        "HostRequestorUnknown"
    );
    assert!(
        declare_requestor(7)
            .decide_csr(build_client_csr("worker-0"))
            .contains("HostRequestorUnknown")
    );
}

#[test]
fn a_csr_from_the_wrong_requestor_claims_nothing_and_starts_no_retries() {
    let newer = declare_requestor(HOST_REQUESTOR).with_objects([
        build_client_csr_at("metal-0", 20),
        build_csr_from(HOST_REQUESTOR, "metal-1", 20),
    ]);
    assert_eq!(
        newer.decide_csr(build_csr_from(HOST_REQUESTOR, "worker-0", 11)),
        "approve"
    );
    assert_eq!(newer.decide_csr(build_client_csr("worker-1")), "approve");
    assert!(
        newer
            .decide_csr(build_client_csr_at("metal-1", AFTER_JOIN_WINDOW_MINUTES))
            .starts_with("JoinWindowClosed")
    );
    let own_rival = declare_requestor(HOST_REQUESTOR).with_objects([build_csr_from(
        HOST_REQUESTOR,
        "metal-0",
        20,
    )]);
    assert_eq!(
        own_rival.decide_csr(build_csr_from(HOST_REQUESTOR, "worker-0", 11)),
        "HostAlreadyClaimed"
    );
    let approved = declare_requestor(HOST_REQUESTOR)
        .with_objects([with_condition(build_client_csr("metal-0"), "Approved")]);
    assert_eq!(
        approved.decide_csr(build_csr_from(HOST_REQUESTOR, "worker-0", 11)),
        "HostAlreadyClaimed"
    );

    for (first_user, expected) in [
        (0, "approve"),
        (1, "JoinWindowClosed"),
        (2, "JoinWindowClosed"),
    ] {
        let fixture = build_kubeadm_fixture("v1beta2").with_objects([build_csr_from(
            TOKEN_USERS[first_user],
            "worker-0",
            11,
        )]);
        assert_eq!(
            fixture.decide_csr(build_csr_from(
                TOKEN_USERS[0],
                "worker-0",
                AFTER_JOIN_WINDOW_MINUTES
            )),
            expected
        );
    }
}

#[test]
fn a_declared_requestor_of_one_host_is_a_permanent_authorization() {
    let (fixture, csr) = (
        declare_requestor(HOST_REQUESTOR).with_objects([build_unreachable_node()]),
        build_csr_from(HOST_REQUESTOR, "worker-0", AFTER_JOIN_WINDOW_MINUTES),
    );
    for fixture in [fixture.clone(), fixture.with_recovery(&[], &[])] {
        assert_eq!(fixture.decide_csr(csr.clone()), "approve");
        assert_eq!(
            fixture.inspect_decision(csr.clone(), |decision| decision.recovery_source),
            Some("host credential")
        );
    }
    let running = fixture.set_field("Node", "status.conditions.0.status", "True");
    assert_eq!(
        running.decide_csr(csr.clone()),
        "NodeExists,JoinWindowClosed"
    );
    assert_eq!(
        running.decide_csr(build_csr_from(HOST_REQUESTOR, "worker-0", 11)),
        "ignore Leftover"
    );
    let shared = fixture.with_policy(&format!(
        "hosts: [{{name: other, requestor: '{HOST_REQUESTOR}'}}]"
    ));
    assert_eq!(shared.decide_csr(csr), "NodeSilent,JoinWindowClosed");
}

#[test]
fn only_naming_the_csr_waives_a_declared_requestor() {
    for fixture in [
        declare_requestor(HOST_REQUESTOR),
        declare_requestor(HOST_REQUESTOR).with_objects([build_unreachable_node()]),
    ] {
        let csr = build_client_csr_at("worker-0", AFTER_JOIN_WINDOW_MINUTES);
        assert_eq!(
            fixture
                .with_recovery(&["metal-0"], &[])
                .decide_csr(csr.clone()),
            "WrongRequestor"
        );
        assert_eq!(
            fixture
                .with_policy("recoverUntil: 2099-01-01T00:00:00Z")
                .decide_csr(csr.clone()),
            "WrongRequestor"
        );
        assert_eq!(
            fixture.with_recovery(&[], &[&csr]).decide_csr(csr),
            "approve"
        );
        let foreign = build_csr_from(HOST_REQUESTOR, "worker-1", AFTER_JOIN_WINDOW_MINUTES);
        assert_eq!(
            fixture.with_recovery(&[], &[&foreign]).decide_csr(foreign),
            "RequestorOfAnotherHost"
        );
    }
}

#[test]
fn the_policy_can_require_a_host_credential() {
    let (fixture, csr) = (
        declare_requestor(HOST_REQUESTOR).with_policy("requireHostCredential: true"),
        build_client_csr("worker-1"),
    );
    assert_eq!(
        fixture.decide_csr(build_csr_from(HOST_REQUESTOR, "worker-0", 11)),
        "approve"
    );
    assert_eq!(
        fixture.with_recovery(&[], &[&csr]).decide_csr(csr.clone()),
        "HostCredentialRequired"
    );
    assert!(
        fixture
            .format_remedies(csr)
            .contains("credentials create openshift-machine-api/metal-1")
    );
    for yaml in [
        "requireHostCredential:",
        "hosts: [{name: a, requestor: }]",
        "hosts: [{name: a, requestor: 'a*'}]",
    ] {
        assert!(
            metal_csr_approver_rules::policy::Policy::parse(yaml).is_err(),
            "{yaml}"
        );
    }
}

#[test]
fn a_join_token_admits_only_its_machine() {
    for fixture in ["v1beta1", "v1beta2"].map(build_kubeadm_fixture) {
        let decide_all = |fixture: &DecisionFixture| {
            TOKEN_USERS.map(|user| fixture.decide_csr(build_csr_from(user, "worker-0", 11)))
        };
        assert_eq!(
            decide_all(&fixture),
            [
                "approve",
                "WrongRequestor,RequestorOfAnotherHost",
                "WrongRequestor"
            ]
        );
        let tls_path = "spec.joinConfiguration.discovery.tlsBootstrapToken";
        let overridden = fixture.set_field("KubeadmConfig", tls_path, "shared.secretsecretsecr");
        assert_eq!(
            decide_all(&overridden),
            [
                "WrongRequestor",
                "WrongRequestor,RequestorOfAnotherHost",
                "approve"
            ]
        );
        let unbound = fixture.set_field("KubeadmConfig", "spec", json!({}));
        assert_eq!(
            decide_all(&unbound),
            ["approve", "RequestorOfAnotherHost", "approve"]
        );

        let csr = build_csr_from(TOKEN_USERS[0], "worker-0", 11);
        assert_eq!(
            fixture.decide_after_deleting("KubeadmConfig", &csr),
            "HostRequestorUnknown"
        );
        assert_eq!(
            fixture
                .set_field("KubeadmConfig", TOKEN_PATH, "invalid")
                .decide_csr(csr.clone()),
            "HostRequestorUnknown"
        );
        let config_key = Key::new(Kind::KubeadmConfig, NAMESPACE, "kc-metal-0");
        assert!(
            fixture.inspect_decision(csr, |decision| decision.evidence_keys.contains(&config_key))
        );
    }
}

#[test]
fn recovery_waives_a_join_token_only_once_it_has_expired() {
    let fixture = build_kubeadm_fixture("v1beta2").with_recovery(&[], &[]);
    assert_eq!(
        fixture.decide_csr(build_csr_from(TOKEN_USERS[2], "worker-0", 11)),
        "WrongRequestor"
    );
    assert_eq!(
        fixture.decide_csr(build_csr_from(
            TOKEN_USERS[2],
            "worker-0",
            AFTER_JOIN_WINDOW_MINUTES
        )),
        "approve"
    );
    assert_eq!(
        fixture.decide_csr(build_csr_from(
            TOKEN_USERS[1],
            "worker-0",
            AFTER_JOIN_WINDOW_MINUTES
        )),
        "WrongRequestor,RequestorOfAnotherHost"
    );
    let joined = fixture.with_objects([mark_unreachable(
        build_node("worker-0", after_minutes(12), &[]),
        after_minutes(20),
    )]);
    assert_eq!(
        joined.decide_csr(build_csr_from(TOKEN_USERS[2], "worker-0", 30)),
        "approve"
    );
    let unauthorized = build_kubeadm_fixture("v1beta2");
    assert_eq!(
        unauthorized.decide_csr(build_csr_from(
            TOKEN_USERS[2],
            "worker-0",
            AFTER_JOIN_WINDOW_MINUTES
        )),
        "WrongRequestor,JoinWindowClosed"
    );
}

#[test]
fn no_secret_of_a_kubeadm_config_outlives_the_parse() {
    let config = HostFixture::new(0)
        .build_kubeadm_objects("v1beta2", "")
        .pop()
        .unwrap();
    for token in [
        json!("token0.SECRET"),
        json!("SECRET"),
        json!("SECRET.x"),
        json!(["SECRET"]),
        json!({"name": "SECRET"}),
    ] {
        let config = config.clone().with_field(TOKEN_PATH, token);
        let pruned: metal_csr_approver_rules::parse::PrunedValue =
            serde_json::from_value(config.clone()).unwrap();
        assert!(!format!("{pruned:?} {:?}", parse_json_object(&config)).contains("SECRET"));
    }
}

#[test]
fn a_node_ref_to_another_hosts_node_does_not_waive_a_join_token() {
    let fixture =
        build_kubeadm_fixture("v1beta2").with_policy("recoverUntil: 2099-01-01T00:00:00Z");
    let referenced = fixture.set_field("Machine", "status.nodeRef.name", "worker-1");
    let csr = build_csr_from(TOKEN_USERS[2], "worker-0", 20);
    assert_eq!(
        referenced.decide_csr(csr.clone()),
        "approve",
        "its own Node was deleted"
    );
    assert_eq!(
        referenced
            .with_objects([build_node("worker-1", after_minutes(12), &[])])
            .decide_csr(csr),
        "WrongRequestor"
    );
}

#[test]
fn a_host_credential_does_not_recover_a_node_that_may_be_another_machines() {
    let fixture = declare_requestor(HOST_REQUESTOR).with_objects([build_unreachable_node()]);
    let csr = build_csr_from(HOST_REQUESTOR, "worker-0", AFTER_JOIN_WINDOW_MINUTES);
    assert_eq!(fixture.decide_csr(csr.clone()), "approve");
    let other_machine = HostFixture::new(2)
        .build_machine()
        .with_field("status.nodeRef.name", "worker-0");
    let second_node = build_unreachable_node().with_field("metadata.name", "metal-0");
    for object in [other_machine, second_node] {
        assert!(
            fixture
                .with_objects([object])
                .decide_csr(csr.clone())
                .contains("NodeSilent")
        );
    }
}

#[test]
fn another_domain_does_not_bypass_the_requestor_of_a_retired_or_ambiguous_host() {
    let name = "worker-0.other.example";
    let node = build_unreachable_node().with_field("metadata.name", name);
    let fixture = declare_requestor(HOST_REQUESTOR)
        .with_objects([node])
        .with_recovery(&[], &[]);
    let retired = fixture.set_field(
        "BareMetalHost",
        "status.provisioning.state",
        "deprovisioning",
    );
    for fixture in [
        retired,
        fixture.with_objects([HostFixture::new(2).with_hostname("worker-0").build_host()]),
    ] {
        assert_eq!(
            fixture.decide_csr(build_client_csr_at(name, AFTER_JOIN_WINDOW_MINUTES)),
            "NoMatchingHost"
        );
    }
}
