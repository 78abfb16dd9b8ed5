//! What holds in any cluster. Names and addresses come from small pools, so that they collide
//! often.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use fixtures::{
    decision::{
        DecisionFixture, build_admission_record, build_cluster_with_endpoint, build_node_lease,
        format_outcome, parse_json_object,
    },
    *,
};
use metal_csr_approver_rules::{
    decision::{self, Verdict},
    model::{
        csr::CsrType,
        lookup::{Lookup, LookupResult},
        name::Name,
    },
    policy::{Policy, value::Domain},
    store::Store,
};
use proptest::{
    prelude::*,
    sample::{Index, select},
    strategy::ValueTree,
    test_runner::{Config, RngSeed, TestRunner},
};
use serde_json::{Value, json};

const NAMES: &[&str] = &[
    "a",
    "a.ocp.lab.example",
    "a.dhcp.example",
    "b",
    "b.ocp.lab.example",
    "c",
    "metal-0",
    "metal-1",
    "capi-metal-2",
    PTR_NAME,
    "api",
    "localhost",
];
/// The object names and the PTR name in `NAMES`, which are the likeliest to match exactly one host.
const UNAMBIGUOUS_NAME_INDEXES: std::ops::Range<usize> = 6..10;
const PTR_NAME: &str = "ptr.dhcp.example";
const IPAM_ADDRESSES: &[&str] = &["198.51.100.10", "198.51.100.11", "198.51.100.12"];
const CASE_COUNT: u32 = 128;
const ADDRESSES: &[&str] = &[
    "192.0.2.20",
    "192.0.2.21",
    "192.0.2.22",
    "2001:db8:1::20",
    "2001:db8:1::21",
    API_VIP,
];
const MINUTES: &[i64] = &[-30, 11, 12, 20, 40, 300, 900];
const POLICIES: &[&str] = &[
    "{}",
    "domains: [dhcp.example]",
    "domains: [dhcp.example, d1, d2, d3, d4, d5, d6, d7, d8]",
    "recoverUntil: 2026-06-02T20:00:00Z",
    "{recoverUntil: 2026-06-01T20:00:00Z, dnsServers: [192.0.2.1]}",
    "hosts: [{name: c}]",
    "dnsServers: [192.0.2.1]",
];

/// Signing is slow in a debug build, so each client request is signed once.
static CLIENT_CSRS: LazyLock<Vec<Value>> =
    LazyLock::new(|| NAMES.iter().map(|name| build_client_csr(name)).collect());

fn build_config() -> Config {
    Config {
        cases: CASE_COUNT,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    }
}

/// The kinds of inventory that describe a host.
#[derive(Clone, Copy, Debug)]
enum Topology {
    Ipi,
    Unconsumed,
    ClusterApiWithIpam,
    Agent,
}

prop_compose! {
    fn generate_host(number: u16)(
        hostname in select(NAMES),
        inspected in prop::sample::subsequence(ADDRESSES, 0..3),
        declared in prop::option::weighted(0.2, (select(NAMES), select(ADDRESSES))),
        state in select(&["provisioned", "provisioned", "provisioned", "available"][..]),
        start_minute in select(&[0, 0, 290][..]),
        topology in select(&[Topology::Ipi, Topology::Unconsumed, Topology::ClusterApiWithIpam, Topology::Agent][..]),
        claim in prop::option::weighted(0.15, (select(NAMES), select(MINUTES))),
    ) -> Vec<Value> {
        let inventory_addresses = inspected.into_iter().map(Into::into).collect();
        let host = HostFixture { inventory_addresses, provision_start: after_minutes(start_minute), ..HostFixture::new(number).with_hostname(hostname) };
        let mut objects = match topology {
            Topology::Ipi => host.build_ipi_objects(),
            Topology::Unconsumed => vec![host.build_host(), host.build_hardware_data()],
            Topology::ClusterApiWithIpam => [host.build_cluster_api_objects("v1beta2", "lab"), host.build_ipam_objects(IPAM_ADDRESSES[usize::from(number)])].concat(),
            Topology::Agent => vec![host.build_host(), host.build_agent("lab")],
        };
        objects[0] = objects[0].take().with_field("status.provisioning.state", state);
        objects[0]["metadata"]["labels"] = json!({"cluster.x-k8s.io/cluster-name": "lab"});
        if let Some((name, address)) = declared {
            objects[0] = objects[0].take().with_annotation("names", name).with_annotation("addresses", address);
        }
        objects.extend(claim.map(|(node, minute)| build_admission_record(&host.name, node, minute)));
        objects
    }
}

/// Every PTR lookup's result, in a DNS where `PTR_NAME` is the name of `address` alone.
fn build_ptr_results(address: &str) -> Vec<(Lookup, LookupResult)> {
    let record = (
        Name::parse_node_name(PTR_NAME).unwrap(),
        address.parse().unwrap(),
    );
    let result = LookupResult {
        ptr_records: vec![record],
        ..LookupResult::default()
    };
    let reverse_results = ADDRESSES.iter().chain(IPAM_ADDRESSES).map(|other| {
        (
            Lookup::Reverse(other.parse().unwrap()),
            if *other == address {
                result.clone()
            } else {
                LookupResult::default()
            },
        )
    });
    reverse_results
        .chain([(Lookup::AllPtrRecords, result.clone())])
        .collect()
}

fn generate_csr() -> impl Strategy<Value = Value> {
    let client = (
        prop_oneof![0..NAMES.len(), UNAMBIGUOUS_NAME_INDEXES],
        select(MINUTES),
    )
        .prop_map(|(name, minute)| {
            with_creation_time(CLIENT_CSRS[name].clone(), after_minutes(minute))
        });
    let sans = prop::collection::vec(
        prop_oneof![1 => select(NAMES), 2 => select(ADDRESSES), 2 => select(IPAM_ADDRESSES)],
        1..3,
    );
    prop_oneof![5 => client, 1 => Just(build_serving_csr(PTR_NAME, &[PTR_NAME])), 1 => select(&[0_usize, 1, 2][..]).prop_map(|number| build_serving_csr(&format!("metal-{number}"), &[IPAM_ADDRESSES[number]])), 1 => select(ADDRESSES).prop_map(|address| build_serving_csr("metal-0", &[address])), 1 => (select(NAMES), sans).prop_map(|(name, sans)| build_serving_csr(name, &sans))]
}

prop_compose! {
    fn generate_fixture()(
        hosts in (generate_host(0), generate_host(1), generate_host(2)),
        nodes in prop::collection::btree_map(select(NAMES), (select(MINUTES), any::<bool>(), select(ADDRESSES), 0..12_i64), 0..2),
        csrs in prop::collection::vec(generate_csr(), 2..9),
        policy in select(POLICIES),
        ptr_address in select(ADDRESSES),
        endpoint in prop::option::weighted(0.2, select(&["192.0.2.22", "b"][..])),
    ) -> DecisionFixture {
        let nodes = nodes.into_iter().flat_map(|(name, (minute, is_running, address, lease_delay))| {
            let node = build_node(name, after_minutes(minute), &[address]);
            [if is_running { node } else { mark_unreachable(node, after_minutes(minute + 5)) }, build_node_lease(name, minute + lease_delay)]
        });
        let csrs = csrs.into_iter().enumerate().map(|(number, csr)| csr.with_field("metadata.name", format!("csr-{number}")));
        let objects = [hosts.0, hosts.1, hosts.2].into_iter().flatten().chain(nodes).chain(csrs).chain(endpoint.map(build_cluster_with_endpoint));
        let fixture = DecisionFixture::new_openshift(objects).with_policy(policy).with_cluster_name("lab");
        DecisionFixture { lookup_results: build_ptr_results(ptr_address), ..fixture }
    }
}

/// The safety properties hold trivially if nothing is approved, so this checks what their generator
/// reaches.
#[test]
fn the_generated_clusters_have_approvals_from_every_kind_of_evidence() {
    let (mut runner, mut evidence) = (TestRunner::new(build_config()), String::new());
    let strategy = generate_fixture();
    for _ in 0..CASE_COUNT {
        let store = strategy
            .new_tree(&mut runner)
            .unwrap()
            .current()
            .build_store();
        evidence.extend(
            collect_summaries(&store)
                .into_values()
                .filter(|(outcome, _)| outcome == "approve")
                .map(|(_, summary)| summary),
        );
    }
    // An IPAddress belongs to a host only through its Cluster API objects.
    for source in [
        "join window",
        "recovery authorized",
        "status.hardware.nics",
        "(Agent ",
        "(IPAddress ",
        "PTR of",
    ] {
        assert!(evidence.contains(source), "no approval relies on {source}");
    }
}

fn collect_summaries(store: &Store) -> BTreeMap<String, (String, String)> {
    let decisions = store
        .get_csrs()
        .iter()
        .map(|csr| decision::decide_csr(store, csr));
    decisions
        .map(|decision| {
            (
                decision.csr.name.to_string(),
                (
                    format_outcome(&decision),
                    analysis::decision_text::format_summary(&decision),
                ),
            )
        })
        .collect()
}

/// The CSRs of one type that pass, each with its host's object name and the Node name.
fn list_approvals(store: &Store, csr_type: CsrType) -> Vec<(String, String, String)> {
    let decisions = store
        .get_csrs()
        .iter()
        .filter(|csr| csr.csr_type == csr_type)
        .map(|r| decision::decide_csr(store, r));
    let passing = decisions.filter(|decision| decision.get_verdict() == Verdict::Approve);
    passing
        .map(|d| {
            (
                d.csr.name.to_string(),
                d.host.unwrap().get_primary_record().key.name.to_string(),
                d.csr.node.as_ref().unwrap().to_string(),
            )
        })
        .collect()
}

proptest! {
    #![proptest_config(build_config())]

    /// CSRs arrive one by one, and each that passes is approved at once, as the controller would.
    #[test]
    fn no_host_yields_two_names(whole in generate_fixture(), batch in 1..9_usize) {
        let is_csr = |object: &Value| object["kind"] == "CertificateSigningRequest";
        let (csrs, objects): (Vec<_>, _) = whole.objects.iter().cloned().partition(is_csr);
        let mut fixture = DecisionFixture { objects, ..whole };
        let mut names: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for arrived in csrs.chunks(batch) {
            fixture = fixture.with_objects(arrived.to_vec());
            for (csr, host, name) in list_approvals(&fixture.build_store(), CsrType::Client) {
                names.entry(host).or_default().insert(name);
                let object = fixture.objects.iter_mut().find(|object| object.get_name() == csr).unwrap();
                *object = with_condition(object.take(), "Approved");
            }
        }
        // An unreachable Node's name is an identity that the host already has.
        let is_node = |name: &&String| fixture.objects.iter().any(|object| object["kind"] == "Node" && object.get_name() == *name);
        prop_assert!(names.values().all(|names| names.len() == 1 || names.iter().all(|name| is_node(&name))), "{names:?}");
    }

    #[test]
    fn no_san_outside_the_hosts_own_objects_is_approved(fixture in generate_fixture()) {
        let store = fixture.build_store();
        for (csr, host, _) in list_approvals(&store, CsrType::Serving) {
            let own = fixture.objects.iter().filter(|object| object["kind"] != "ConfigMap" && object.to_string().contains(&format!("{host}\"")) || object["spec"]["claim"]["name"] == format!("data-{host}-pool"));
            let own = own.filter(|object| !["CertificateSigningRequest", "Node", "Lease"].iter().any(|kind| object["kind"] == *kind));
            let own = json!([own.collect::<Vec<_>>(), host]).to_string();
            let parsed = &store.get_csrs().get(&csr).unwrap().parsed;
            for address in parsed.addresses.iter().map(ToString::to_string) {
                prop_assert!(address != API_VIP && own.contains(&format!("\"{address}\"")), "{address} for {host}");
            }
            for label in parsed.dns_names.iter().map(|name| name.split('.').next().unwrap()) {
                let known = own.contains(&format!("\"{label}\"")) || own.contains(&format!("\"{label}."));
                prop_assert!(label != "api" && (known || label == "c" || label == "ptr" && store.uses_dns()), "{label} for {host}");
            }
        }
    }

    #[test]
    fn the_order_of_objects_never_matters(
        (fixture, objects) in generate_fixture().prop_flat_map(|fixture| (Just(fixture.clone()), Just(fixture.objects).prop_shuffle()))
    ) {
        prop_assert_eq!(collect_summaries(&fixture.build_store()), collect_summaries(&DecisionFixture { objects, ..fixture }.build_store()));
    }

    /// With many domains a decision visits only the names in use.
    #[test]
    fn unused_domains_change_no_outcome(fixture in generate_fixture()) {
        let unused = (0..9).map(|index| format!("unused-{index}.example").parse::<Domain>().unwrap());
        let widened = fixture.with_settings(|settings| settings.policy.domains.extend(unused));
        prop_assert_eq!(fixture.decide_all(), widened.decide_all());
    }

    #[test]
    fn a_limit_only_narrows_and_switches_off_no_other_check(fixture in generate_fixture(), limit in select(&[
        "limits: {namePattern: 'a.*'}", "limits: {namePattern: '.*'}", "limits: {networks: [192.0.2.0/24]}",
        "limits: {networks: ['::/0', 0.0.0.0/0]}", "limits: {maxLifetime: 1h}", "approveClient: false", "approveServing: false",
    ][..])) {
        let Policy { limits, approve_client, approve_serving, .. } = Policy::parse(limit).unwrap();
        let policy = Policy { limits, approve_client, approve_serving, ..fixture.settings.policy.clone() };
        let narrowed = fixture.with_settings(|settings| settings.policy = policy).decide_all();
        for (csr, before) in fixture.decide_all() {
            let after = &narrowed[&csr];
            // A CSR outside the limits claims no host, which can release a hold on another name.
            let kept = before.split(',').all(|code| ["approve", "HostAlreadyClaimed"].contains(&code) || after.contains(code));
            // Only a valid CSR is superseded.
            let is_now_held = before == "ignore Superseded" && after != "approve";
            prop_assert!(kept || is_now_held || after == "ignore SwitchedOff", "{before} became {after}");
        }
    }
}

proptest! {
    // Each case builds seven stores.
    #![proptest_config(Config { cases: CASE_COUNT / 2, ..build_config() })]

    /// The controller merges hosts incrementally, and decides again only what a change could
    /// affect.
    #[test]
    fn a_store_kept_up_to_date_decides_like_a_fresh_one(mut fixture in generate_fixture(), next in generate_fixture(), steps: [(Index, bool); 6]) {
        let mut store = fixture.build_store();
        for (index, adds) in steps {
            let before = collect_summaries(&store);
            let dependencies: Vec<_> = store.get_csrs().iter().map(|r| (r.name.to_string(), decision::decide_csr(&store, r).dependencies)).collect();
            let changed = index.get(if adds { &next.objects } else { &fixture.objects }).clone();
            let key = parse_json_object(&changed).get_key();
            fixture.objects.retain(|object| parse_json_object(object).get_key() != key);
            if adds {
                store.upsert_object(parse_json_object(&changed.clone().with_field("metadata.uid", "")));
                fixture.objects.push(changed);
            } else {
                store.remove_object(&key);
            }
            let (key_hashes, after) = (store.apply_pending_changes(), collect_summaries(&store));
            prop_assert_eq!(&after, &collect_summaries(&fixture.build_store()));
            for (csr, dependencies) in dependencies.iter().filter(|(csr, _)| **csr != *key.name) {
                prop_assert!(before[csr] == after[csr] || dependencies.iter().any(|key_hash| key_hashes.contains(key_hash)));
            }
        }
    }
}
