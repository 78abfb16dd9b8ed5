//! `run` follows its policy file.

use std::{fs, os::unix::fs::symlink, thread, time::Duration};

use data_encoding::HEXLOWER;
use fixtures::*;
use ring::digest::{SHA256, digest};

use crate::harness::*;

const LOADED_MESSAGE: &str = "policy in effect";

fn format_policy(site_index: u16) -> String {
    format!("domains: [site-{site_index}.example]\n")
}

/// Waits until the metrics identify `policy_text`, and asserts that the log does too.
#[track_caller]
fn wait_for_policy(controller: &Controller, policy_text: &str) {
    let expected = HEXLOWER.encode(&digest(&SHA256, policy_text.as_bytes()).as_ref()[..8]);
    controller.wait_for_metric(&format!(r#"policy_info{{sha256="{expected}"}} 1"#));
    assert_eq!(
        controller
            .admin
            .try_get("/metrics")
            .unwrap()
            .matches("policy_info{")
            .count(),
        1
    );
    assert_eq!(
        controller.list_log_lines(LOADED_MESSAGE).pop().unwrap()["sha256"],
        expected
    );
}

/// Writes `policy_text` as the kubelet updates a ConfigMap volume: in a new directory, to which
/// `..data` is switched.
fn update_volume(cluster: &TestCluster, directory: &str, policy_text: &str) {
    fs::create_dir(cluster.get_path(directory)).unwrap();
    cluster.write_file(&format!("{directory}/policy.yaml"), policy_text);
    symlink(directory, cluster.get_path("..data_tmp")).unwrap();
    fs::rename(cluster.get_path("..data_tmp"), cluster.get_path("..data")).unwrap();
}

#[test]
#[ignore = "needs an API server"]
fn a_valid_change_is_loaded_and_an_invalid_one_keeps_the_last_policy() {
    let cluster = TestCluster::start_openshift();
    cluster.create_objects(
        (0..8).flat_map(|number| HostFixture::new_recent(number).build_ipi_objects()),
    );
    let submit_csr = |host_index: u16, site_index: u16| {
        cluster.submit_csr(build_client_csr(&format!(
            "worker-{host_index}.site-{site_index}.example"
        )))
    };
    update_volume(&cluster, "..first", &format_policy(0));
    let path = cluster.get_path("policy.yaml");
    symlink("..data/policy.yaml", &path).unwrap();
    let mut controller =
        cluster.start_controller(&["--policy", path.to_str().unwrap(), "--leader-elect"]);
    wait_for_policy(&controller, &format_policy(0));

    let updates: [&dyn Fn(&str); 2] = [&|text| fs::write(&path, text).unwrap(), &|text| {
        update_volume(&cluster, "..second", text);
    }];
    for (index, update_policy) in (1..).zip(updates) {
        let csr_name = submit_csr(index, index);
        controller.wait_for_hold(&csr_name, "UntrustedDomain");
        update_policy(&format_policy(index));
        cluster.wait_for_approval(&csr_name);
        wait_for_policy(&controller, &format_policy(index));
    }
    controller.wait_for_hold(&submit_csr(0, 0), "UntrustedDomain");

    let count_loads = || controller.list_log_lines(LOADED_MESSAGE).len();
    let load_count = count_loads();
    controller.process.send_signal("HUP");
    controller.process.wait_for_log("policy unchanged");

    for (index, invalid_text) in [
        "domians: []\n",
        "",
        "\n",
        "# approveClient: false\n",
        "---\n",
    ]
    .iter()
    .enumerate()
    {
        fs::write(&path, invalid_text).unwrap();
        controller.wait_for_metric("policy_valid 0");
        wait_for_policy(&controller, &format_policy(2));
        // The defaults would hold it.
        cluster.wait_for_approval(&submit_csr(3 + u16::try_from(index).unwrap(), 2));
        controller.wait_until_ready();
        fs::write(&path, format_policy(2)).unwrap();
        controller.wait_for_metric("policy_valid 1");
    }
    controller.process.wait_for_log("domians");
    assert_eq!(
        count_loads(),
        load_count,
        "the policy in effect was loaded again"
    );

    wait_until(
        "a file that is rewritten several times a second is loaded",
        || {
            fs::write(&path, format_policy(3)).unwrap();
            thread::sleep(Duration::from_millis(300));
            count_loads() > load_count
        },
    );
    wait_for_policy(&controller, &format_policy(3));
    assert_eq!(controller.process.get_exit_code(), None);
}
