//! Generates stalled labs with impostors, executes exactly what `diagnose` and `approve` print, and
//! compares the stated result with the real one.

use std::{collections::BTreeSet, fs};

use fastrand::Rng;
use fixtures::{lab::DHCP_DOMAIN, *};
use regex::Regex;
use serde_json::Value;
use tempfile::TempDir;

use crate::harness::*;

const SEED_COUNT: u64 = 60;
const GATEWAY: &str = "192.0.2.1";
const IMPOSTOR_PREFIX: &str = "impostor-";

struct LabGenerator {
    rng: Rng,
    objects: Vec<Value>,
    has_inventory: bool,
}

impl LabGenerator {
    fn generate_objects(seed: u64) -> Vec<Value> {
        let mut rng = Rng::with_seed(seed);
        let suffix = rng
            .choice([
                format!(".{DHCP_DOMAIN}"),
                format!(".{DOMAIN}"),
                String::new(),
            ])
            .unwrap();
        let (has_inventory, host_count) = (rng.u8(..6) > 0, rng.u16(2..8));
        let mut generator = Self {
            rng,
            objects: build_openshift_config(),
            has_inventory,
        };
        for number in 0..host_count {
            let host = HostFixture::new(number);
            let host = HostFixture {
                name: format!("openshift-{}", host.hostname),
                fqdn: format!("{}{suffix}", host.hostname),
                ..host
            };
            generator.add_inventory(&host);
            generator.add_kubelet(&host);
        }
        // These hosts have sent no CSR, so only impostors request them.
        for host in [host_count, host_count + 1].map(HostFixture::new) {
            generator.add_inventory(&host);
            if has_inventory {
                generator
                    .add_impostor(build_client_csr(&format!("{}.evil.example", host.hostname)));
            }
        }
        if generator.rng.bool() {
            generator.add_impostor(build_client_csr("unlisted"));
        }
        generator.objects
    }

    fn add_inventory(&mut self, host: &HostFixture) {
        let objects = match self.rng.u8(..5) {
            0 => vec![
                host.build_host()
                    .with_field("status.hardware", serde_json::json!({})),
            ],
            1 | 2 => host.clone().without_v6().build_ipi_objects(),
            _ => host.build_ipi_objects(),
        };
        if self.has_inventory {
            self.objects.extend(objects);
        }
    }

    fn add_kubelet(&mut self, host: &HostFixture) {
        let late_csr = with_creation_time(host.build_client_csr(), after_minutes(5000));
        match self.rng.u8(..7) {
            0 | 1 => self.objects.push(host.build_client_csr()),
            2 => self.objects.push(late_csr),
            3 => self.objects.extend([
                mark_unreachable(host.build_node(), after_minutes(30)),
                late_csr,
            ]),
            4 => {
                let old_node = mark_unreachable(
                    build_node(&host.fqdn, after_minutes(-900), &[]),
                    after_minutes(-100),
                );
                self.objects.extend([old_node, host.build_client_csr()]);
            }
            _ => self.add_running_node(host),
        }
        // The bootstrap credential is shared, so anyone can request a host's name under any domain.
        if self.has_inventory && self.rng.bool() {
            self.add_impostor(build_client_csr(&format!("{}.evil.example", host.hostname)));
        }
    }

    fn add_running_node(&mut self, host: &HostFixture) {
        let alias = format!("{}-storage", host.hostname);
        let mut sans = vec![&*host.fqdn, &host.v4, &host.v6];
        if self.rng.u8(..3) == 0 {
            sans.push(&alias);
        }
        self.objects
            .extend([host.build_node(), build_serving_csr(&host.fqdn, &sans)]);
        if self.rng.bool() {
            let address = self
                .rng
                .choice([GATEWAY, API_VIP, "2001:db8:1::1"])
                .unwrap();
            let created_at = after_minutes(self.rng.i64(12..15));
            self.add_impostor(with_creation_time(
                build_serving_csr(&host.fqdn, &[&host.v4, address]),
                created_at,
            ));
        }
    }

    fn add_impostor(&mut self, csr: Value) {
        self.objects.push(csr.with_field(
            "metadata.name",
            format!("{IMPOSTOR_PREFIX}{}", self.objects.len()),
        ));
    }
}

/// A dump, on which it interprets the printed commands.
struct DumpShell {
    directory: TempDir,
    objects: Vec<Value>,
}

impl DumpShell {
    fn new(objects: &[Value]) -> Self {
        Self {
            directory: TempDir::new().unwrap(),
            objects: objects.to_vec(),
        }
    }

    fn run_approver(&self, args: &[&str]) -> CommandOutput {
        fs::write(
            self.directory.path().join("dump.json"),
            build_list(&self.objects).to_string(),
        )
        .unwrap();
        let output = CommandOutput::capture(build_command(args).current_dir(&self.directory), b"");
        assert!(output.code < 2, "{args:?}: {output:?}");
        output
    }

    fn list_requests(&self, args: &[&str]) -> Vec<Value> {
        self.run_approver(&[args, &["-o", "json"]].concat())
            .parse_json()["requests"]
            .as_array()
            .unwrap()
            .clone()
    }

    /// Returns the requests of an `approve` command.
    fn execute_command(&mut self, command: &str) -> Option<Vec<Value>> {
        if command.starts_with("# In draft-policy.yaml, remove the prefix") {
            let path = self.directory.path().join("draft-policy.yaml");
            fs::write(
                &path,
                fs::read_to_string(&path).unwrap().replace("\n#+ ", "\n"),
            )
            .unwrap();
            return None;
        }
        let words = shlex::split(command).unwrap();
        match &words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            [
                "oc",
                "annotate",
                "--overwrite",
                "-n",
                NAMESPACE,
                path,
                assignments @ ..,
            ] => {
                let name = path.strip_prefix("baremetalhosts.metal3.io/").unwrap();
                let host = self
                    .objects
                    .iter_mut()
                    .find(|object| object.get_name() == name)
                    .unwrap();
                for (key, value) in assignments
                    .iter()
                    .map(|assignment| assignment.split_once('=').unwrap())
                {
                    host["metadata"]["annotations"][key] = value.into();
                }
            }
            ["oc", "delete", "node", name] => {
                self.objects
                    .retain(|object| object["kind"] != "Node" || object.get_name() != *name);
            }
            ["metal-csr-approver", args @ .., ">", file] => {
                fs::write(
                    self.directory.path().join(file),
                    self.run_approver(args).stdout,
                )
                .unwrap();
            }
            ["metal-csr-approver", args @ ..] if args.contains(&"--from") => {
                return Some(self.list_requests(args));
            }
            ["metal-csr-approver", args @ ..] => {
                let dry_run_args = args
                    .iter()
                    .copied()
                    .filter(|arg| *arg != "--wait")
                    .chain(["--from", "dump.json"]);
                return Some(self.list_requests(&dry_run_args.collect::<Vec<_>>()));
            }
            _ => panic!("unexpected command: {command}"),
        }
        None
    }
}

fn list_names(requests: &[Value], verdict: &str) -> BTreeSet<String> {
    let requests = requests
        .iter()
        .filter(|request| request["verdict"] == verdict);
    requests
        .map(|request| request["name"].as_str().unwrap().into())
        .collect()
}

#[test]
fn the_commands_that_diagnose_prints_have_the_stated_result_and_admit_no_impostor() {
    let heading = Regex::new(r"this approves (\d+) CSRs? and leaves (\d+) held.*\n").unwrap();
    let mut all_scripts = String::new();
    for seed in 0..SEED_COUNT {
        let mut shell = DumpShell::new(&LabGenerator::generate_objects(seed));
        let diagnosis = shell
            .run_approver(&["diagnose", "--from", "dump.json"])
            .stdout;
        let Some(stated) = heading.captures(&diagnosis) else {
            continue;
        };
        let script = &diagnosis[stated.get_match().end()..];
        let approved_before = list_names(
            &shell.list_requests(&["approve", "--from", "dump.json"]),
            "approve",
        );

        let results: Vec<_> = script
            .lines()
            .filter_map(|line| shell.execute_command(line.trim()))
            .collect();
        let [requests] = &results[..] else {
            panic!("seed {seed}: expected one approve command: {diagnosis}")
        };
        let (approved, held) = (
            list_names(requests, "approve"),
            list_names(requests, "hold"),
        );
        let real = [approved.len(), held.len()].map(|count| count.to_string());
        assert_eq!(real, [&stated[1], &stated[2]], "seed {seed}: {diagnosis}");
        assert!(
            approved.is_superset(&approved_before),
            "seed {seed}: {diagnosis}"
        );
        assert!(
            !approved
                .iter()
                .any(|name| name.starts_with(IMPOSTOR_PREFIX)),
            "seed {seed}: {diagnosis}"
        );
        assert!(!script.contains("evil"), "seed {seed}: {diagnosis}");
        all_scripts += script;
    }
    for fix in [
        "--domain",
        "--address-range",
        "/names=",
        "/addresses=",
        "delete node",
        "--host",
    ] {
        assert!(all_scripts.contains(fix), "no seed needs {fix}");
    }
}

#[test]
fn the_remedies_that_approve_prints_work_together_and_admit_no_impostor() {
    let mut remedy_count = 0;
    for seed in 0..SEED_COUNT / 2 {
        let mut shell = DumpShell::new(&LabGenerator::generate_objects(seed));
        let mut requests = shell.list_requests(&["approve", "--from", "dump.json"]);
        requests.retain(|request| request["proof"].is_string());
        let mut approved = BTreeSet::new();
        for request in &requests {
            let reasons = request["reasons"].as_array().unwrap();
            let line = reasons
                .iter()
                .find_map(|reason| reason["command"].as_str())
                .unwrap();
            for result in line
                .split(" && ")
                .filter_map(|command| shell.execute_command(command))
            {
                approved.extend(list_names(&result, "approve"));
            }
        }
        // A later annotation must not have erased an earlier one.
        approved.extend(list_names(
            &shell.list_requests(&["approve", "--from", "dump.json"]),
            "approve",
        ));
        for request in &requests {
            assert!(
                approved.contains(request["name"].as_str().unwrap()),
                "seed {seed}: {request}"
            );
        }
        assert!(
            !approved
                .iter()
                .any(|name| name.starts_with(IMPOSTOR_PREFIX)),
            "seed {seed}: {approved:?}"
        );
        remedy_count += requests.len();
    }
    assert!(
        remedy_count > 30,
        "only {remedy_count} remedies were tested"
    );
}
