//! Which requests are ours, and what a kubelet's request looks like.

use data_encoding::BASE64;
use fixtures::{decision::DecisionFixture, *};
use rcgen::{Attribute, CertificateParams, CustomExtension, DnType, KeyPair, SanType};
use serde_json::{Value, json};

const EXTENSION_REQUEST: &[u64] = &[1, 2, 840, 113_549, 1, 9, 14];
/// A subjectAltName value with the DNS name `api`.
const SAN_OF_API: &[u8] = b"\x30\x05\x82\x03api";

fn decide_csr(csr: Value) -> String {
    DecisionFixture::new_with_two_hosts().decide_csr(csr)
}

fn decide_pem(pem: &str) -> String {
    decide_csr(
        build_client_csr("worker-0").with_field("spec.request", BASE64.encode(pem.as_bytes())),
    )
}

fn encode_pem(der: &[u8]) -> String {
    format!(
        "-----BEGIN CERTIFICATE REQUEST-----\n{}\n-----END CERTIFICATE REQUEST-----\n",
        BASE64.encode(der)
    )
}

fn build_valid_der() -> Vec<u8> {
    build_kubelet_params("worker-0", &[])
        .serialize_request(&*KEY)
        .unwrap()
        .der()
        .to_vec()
}

fn decide_altered(
    csr: Value,
    sans: &[&str],
    change: impl FnOnce(&mut CertificateParams),
) -> String {
    let mut params = build_kubelet_params("worker-0", sans);
    change(&mut params);
    decide_csr(csr.with_field("spec.request", encode_request(&params, &KEY)))
}

fn decide_altered_client(change: impl FnOnce(&mut CertificateParams)) -> String {
    decide_altered(build_client_csr("worker-0"), &[], change)
}

fn decide_altered_serving(change: impl FnOnce(&mut CertificateParams)) -> String {
    decide_altered(build_serving_csr("worker-0", &[]), &["worker-0"], change)
}

#[test]
fn only_a_bootstrap_identity_may_request_a_first_client_certificate() {
    let from = |username: &str, group: &str| {
        build_client_csr("worker-0")
            .with_field("spec.username", username)
            .with_field("spec.groups", [group])
    };
    assert_eq!(
        decide_csr(from(BOOTSTRAPPER, BOOTSTRAPPER_GROUP)),
        "approve"
    );
    assert_eq!(
        decide_csr(from("system:bootstrap:abcdef", "system:bootstrappers")),
        "approve"
    );
    assert_eq!(
        decide_csr(from("system:bootstrap:abcdef", "system:authenticated")),
        "UnknownRequestor"
    );
    assert_eq!(
        decide_csr(from("system:admin", "system:masters")),
        "UnknownRequestor"
    );
    assert_eq!(
        decide_csr(from("system:node:worker-0", "system:nodes")),
        "ignore ClientRenewal"
    );

    let replaced = DecisionFixture::new_with_two_hosts()
        .with_policy("bootstrapIdentities: [{username: 'installer-*'}]");
    assert_eq!(replaced.decide_csr(from("installer-7", "any")), "approve");
    assert_eq!(
        replaced.decide_csr(build_client_csr("worker-0")),
        "UnknownRequestor"
    );
}

#[test]
fn non_kubelet_csrs_are_ignored() {
    let valid = HostFixture::new(0).build_serving_csr();
    assert_eq!(decide_csr(valid.clone()), "approve");
    assert_eq!(
        decide_csr(
            valid
                .clone()
                .with_field("spec.signerName", "kubernetes.io/kube-apiserver-client")
        ),
        "ignore NotOurs"
    );
    assert_eq!(
        decide_csr(
            valid
                .clone()
                .with_field("spec.username", "system:serviceaccount:db:operator")
        ),
        "ignore NotOurs"
    );
    assert_eq!(
        decide_csr(
            valid
                .clone()
                .with_field("spec.groups", ["system:authenticated"])
        ),
        "ignore NotOurs"
    );
    for outcome in ["Approved", "Denied", "Failed"] {
        assert_eq!(
            decide_csr(with_condition(valid.clone(), outcome)),
            "ignore Settled"
        );
    }
    assert_eq!(decide_csr(with_condition(valid, "Reviewed")), "approve");
}

#[test]
fn either_kind_can_be_left_to_others() {
    let (host, fixture) = (HostFixture::new(0), DecisionFixture::new_with_two_hosts());
    for (policy, expected) in [
        ("approveClient: false", ["ignore SwitchedOff", "approve"]),
        ("approveServing: false", ["approve", "ignore SwitchedOff"]),
    ] {
        assert_eq!(
            [host.build_client_csr(), host.build_serving_csr()]
                .map(|csr| fixture.with_policy(policy).decide_csr(csr)),
            expected
        );
    }
}

#[test]
fn the_csr_is_exactly_one_pem_block() {
    let pem = encode_pem(&build_valid_der());
    assert_eq!(decide_pem(&pem), "approve");
    assert_eq!(decide_pem(&pem.replace('\n', "\r\n")), "approve");
    let trailing = encode_pem(&[build_valid_der(), vec![0]].concat());
    for bad in [
        "",
        "text",
        &pem.repeat(2),
        &pem.replace(" REQUEST", ""),
        &trailing,
        &encode_pem(&vec![48; 70_000]),
    ] {
        assert_eq!(decide_pem(bad), "MalformedRequest");
    }
    assert_eq!(
        decide_csr(build_client_csr("worker-0").with_field("spec.request", "!")),
        "MalformedRequest"
    );
    assert_eq!(
        decide_csr(
            build_client_csr("worker-0").with_field("metadata.creationTimestamp", json!(null))
        ),
        "MalformedRequest"
    );
}

#[test]
fn a_csr_is_signed_by_its_own_key() {
    let mut der = build_valid_der();
    *der.last_mut().unwrap() ^= 1;
    assert_eq!(decide_pem(&encode_pem(&der)), "BadSignature");
}

#[test]
fn only_supported_keys_pass() {
    for algorithm in [&rcgen::PKCS_ECDSA_P384_SHA384, &rcgen::PKCS_ED25519] {
        let csr = encode_request(
            &build_kubelet_params("worker-0", &[]),
            &KeyPair::generate_for(algorithm).unwrap(),
        );
        assert_eq!(
            decide_csr(build_client_csr("worker-0").with_field("spec.request", csr)),
            "approve"
        );
    }
    // rcgen cannot make these; OpenSSL did.
    assert_eq!(decide_pem(include_str!("samples/rsa-2048.csr")), "approve");
    assert_eq!(
        decide_pem(include_str!("samples/rsa-1024.csr")),
        "UnsupportedKey"
    );
    assert_eq!(
        decide_pem(include_str!("samples/rsa-sha1.csr")),
        "UnsupportedKey"
    );
    assert_eq!(
        decide_pem(include_str!("samples/p-521.csr")),
        "UnsupportedKey"
    );
}

#[test]
fn the_subject_is_one_node_in_one_group() {
    let second = |last| DnType::CustomDnType(vec![2, 5, 4, last]);
    for (attribute, value) in [
        (DnType::CommonName, "admin"),
        (DnType::CommonName, "system:node:"),
        (DnType::CommonName, "system:node:Worker-0"),
        (DnType::CommonName, "system:node:worker-0."),
        (DnType::OrganizationName, "system:masters"),
        (DnType::OrganizationalUnitName, "lab"),
        (second(3), "system:node:worker-1"),
        (second(10), "system:masters"),
    ] {
        assert_eq!(
            decide_altered_client(|params| params.distinguished_name.push(attribute, value)),
            "WrongSubject",
            "{value}"
        );
    }
    assert_eq!(
        decide_altered_client(
            |params| _ = params.distinguished_name.remove(DnType::OrganizationName)
        ),
        "WrongSubject"
    );
}

#[test]
fn a_name_may_be_longer_than_a_common_name_usually_is() {
    let long = format!("{}.{}.example", "a".repeat(60), "b".repeat(60));
    assert_eq!(
        DecisionFixture::new_openshift(
            HostFixture::new(0).with_hostname(&long).build_ipi_objects()
        )
        .decide_csr(build_client_csr(&long)),
        "approve"
    );
}

#[test]
fn usages_are_a_kubelets_in_any_order() {
    let decide_usages = |usages: &[&str]| {
        decide_csr(build_client_csr("worker-0").with_field("spec.usages", usages))
    };
    assert_eq!(
        decide_usages(&["client auth", "key encipherment", "digital signature"]),
        "approve"
    );
    assert_eq!(decide_usages(&["client auth"]), "WrongUsages");
    assert_eq!(
        decide_usages(&["digital signature", "server auth"]),
        "WrongUsages"
    );
    assert_eq!(
        decide_usages(&["digital signature", "client auth", "server auth"]),
        "WrongUsages"
    );
    assert_eq!(
        decide_csr(
            HostFixture::new(0)
                .build_serving_csr()
                .with_field("spec.usages.1", "client auth")
        ),
        "WrongUsages"
    );
}

#[test]
fn a_client_csr_has_no_extension() {
    assert_eq!(
        decide_altered(build_client_csr("worker-0"), &["worker-0"], |_| {}),
        "UnexpectedExtension"
    );
    assert_eq!(
        decide_altered_client(|params| params.key_usages.push(rcgen::KeyUsagePurpose::KeyCertSign)),
        "UnexpectedExtension"
    );
}

#[test]
fn a_serving_csr_has_dns_and_ip_sans_and_nothing_else() {
    assert_eq!(decide_altered_serving(|_| {}), "approve");
    assert_eq!(
        decide_altered_serving(|params| params.subject_alt_names.clear()),
        "MissingSans"
    );
    for san in [
        SanType::URI("spiffe://a".try_into().unwrap()),
        SanType::Rfc822Name("a@b.example".try_into().unwrap()),
    ] {
        assert_eq!(
            decide_altered_serving(|params| params.subject_alt_names.push(san)),
            "UnexpectedExtension"
        );
    }
    for oid in [&[2, 5, 29, 17][..], &[1, 2, 3, 4]] {
        let extension = CustomExtension::from_oid_content(oid, SAN_OF_API.into());
        assert_eq!(
            decide_altered_serving(|params| params.custom_extensions.push(extension)),
            "UnexpectedExtension"
        );
    }
    assert_eq!(
        decide_csr(build_serving_csr("worker-0", &["worker-0", "two words"])),
        "MalformedRequest"
    );
    assert_eq!(
        decide_csr(build_serving_csr("worker-0", &["worker-0"; 257])),
        "UnexpectedExtension,MissingSans"
    );
}

/// The signer reads them all, and x509-parser only the first.
#[test]
fn sans_cannot_hide_in_a_second_extension_csr() {
    let extensions = [b"\x30\x10\x30\x0e\x06\x03\x55\x1d\x11\x04\x07", SAN_OF_API].concat();
    let with = |sans: &[&str], values: Vec<u8>| {
        let attribute = Attribute {
            oid: EXTENSION_REQUEST,
            values,
        };
        let csr = build_kubelet_params("worker-0", sans)
            .serialize_request_with_attributes(&*KEY, vec![attribute]);
        decide_csr(build_serving_csr("worker-0", &[]).with_field(
            "spec.request",
            BASE64.encode(csr.unwrap().pem().unwrap().as_bytes()),
        ))
    };
    assert_eq!(
        with(&[], [b"\x31\x12", &extensions[..]].concat()),
        "ReservedName"
    );
    assert_eq!(
        with(&["worker-0"], [b"\x31\x12", &extensions[..]].concat()),
        "UnexpectedExtension,MissingSans"
    );
    assert_eq!(
        with(&[], [b"\x31\x24", &extensions[..], &extensions].concat()),
        "UnexpectedExtension,MissingSans"
    );
}

#[test]
fn a_node_requests_only_its_own_certificate() {
    let csr = build_serving_csr("worker-1", &["worker-0"])
        .with_field("spec.username", "system:node:worker-0");
    assert_eq!(decide_csr(csr), "RequestorMismatch");
}

#[test]
fn a_hold_carries_every_reason_with_its_remedy() {
    let csr = build_serving_csr("worker-0", &["api", "198.51.100.1", API_VIP])
        .with_field("spec.usages", ["server auth"]);
    assert_eq!(
        decide_csr(csr.clone()),
        "WrongUsages,ReservedName,ReservedAddress,AddressNotInInventory"
    );
    DecisionFixture::new_with_two_hosts().inspect_decision(csr, |decision| {
        assert_eq!(analysis::decision_text::list_remedies(decision).len(), 4);
    });
}

#[test]
fn the_hash_of_a_hold_changes_with_its_reasons() {
    let fixture = DecisionFixture::new_with_two_hosts();
    let [first, same, other] = ["a", "a", "b"].map(|name| {
        let store = fixture.with_objects([build_client_csr(name)]).build_store();
        let csr = store.get_csrs().iter().next().unwrap();
        metal_csr_approver_rules::decision::decide_csr(&store, csr).hash_reasons()
    });
    assert!(first == same && first != other);
}
