//! `approve --from` on each form of a dump, and every command that needs no cluster.

use std::{fs, path::Path, process::Command, time::Duration};

use fixtures::{HostFixture, build_client_csr, build_list, build_openshift_config};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    approver::MeasuredProcess,
    fleet::Fleet,
    harness::{capture_stdout, get_must_gather_path, run_cli},
    timing::measure_median,
};

pub const DIRECTORY: &str = "directory";
pub const ARCHIVE: &str = "directory.tar.gz";
const FORMS: [&str; 4] = [DIRECTORY, ARCHIVE, "list.yaml", "list.json"];

pub fn write_file(path: &Path, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

fn to_yaml(value: &Value) -> String {
    serde_saphyr::to_string(value).unwrap()
}

pub fn save_directory(objects: &[Value]) -> TempDir {
    let root = TempDir::new().unwrap();
    for object in objects {
        write_file(
            &root
                .path()
                .join(DIRECTORY)
                .join(get_must_gather_path(object)),
            to_yaml(object),
        );
    }
    root
}

/// Sorted, so that the order of logs and objects does not depend on the file system.
pub fn create_archive(root: &TempDir) {
    capture_stdout(Command::new("tar").current_dir(root).args([
        "--sort=name",
        "-czf",
        ARCHIVE,
        DIRECTORY,
    ]));
}

pub fn measure_approve(path: &Path) -> Duration {
    measure_median(|| {
        assert_eq!(
            run_cli(&["approve", "--from", path.to_str().unwrap()]).code,
            0
        );
    })
}

fn measure_forms(host_counts: &[u16]) {
    println!("| hosts | {} |", FORMS.join(" | "));
    let mut previous_times: Option<[Duration; 4]> = None;
    for &host_count in host_counts {
        let objects = Fleet::new(host_count).list_objects();
        let root = save_directory(&objects);
        create_archive(&root);
        write_file(&root.path().join(FORMS[2]), to_yaml(&build_list(&objects)));
        write_file(
            &root.path().join(FORMS[3]),
            format!("{:#}", build_list(&objects)),
        );
        let times = FORMS.map(|form| measure_approve(&root.path().join(form)));
        let cells = times.iter().enumerate().map(|(index, time)| {
            let growth = previous_times
                .map(|previous| format!(" ({:.1}x)", time.div_duration_f64(previous[index])));
            format!("{time:.2?}{}", growth.unwrap_or_default())
        });
        println!(
            "| {host_count} | {} |",
            cells.collect::<Vec<_>>().join(" | ")
        );
        previous_times = Some(times);
    }
}

/// Every host is held, for a DHCP domain that is not trusted. The dump is one JSON list.
fn measure_commands(host_counts: &[u16]) {
    println!("| hosts | command | time | peak memory |");
    for &host_count in host_counts {
        let hosts: Vec<_> = (0..host_count).map(HostFixture::new).collect();
        let build_csr =
            |host: &HostFixture| build_client_csr(&format!("{}.dhcp.lab.example", host.hostname));
        let objects = hosts.iter().flat_map(|host| {
            host.build_ipi_objects()
                .into_iter()
                .chain([build_csr(host)])
        });
        let objects: Vec<_> = objects.chain(build_openshift_config()).collect();
        let build_entry = |host: &HostFixture| json!({"hostname": host.hostname, "interfaces": [{"macAddress": host.mac}]});
        let config = json!({"kind": "AgentConfig", "hosts": hosts.iter().map(build_entry).collect::<Vec<_>>()});
        let root = TempDir::new().unwrap();
        let [dump, config] = [
            ("list.json", build_list(&objects).to_string()),
            ("agent-config.yaml", to_yaml(&config)),
        ]
        .map(|(name, text)| {
            write_file(&root.path().join(name), text);
            root.path().join(name).display().to_string()
        });
        for args in [
            &["approve", "--from", &dump][..],
            &["hosts", "--from", &dump],
            &["explain", "metal-0", "--from", &dump],
            &["diagnose", "--from", &dump],
            &["hosts", "--import", &config],
        ] {
            let time = measure_median(|| assert!(run_cli(args).code < 2));
            let peak_mib = MeasuredProcess::start_one_shot(args).measure_peak_memory();
            println!(
                "| {host_count} | {} | {time:.2?} | {peak_mib:.1} MiB |",
                args[..args.len() - 1].join(" ")
            );
        }
    }
}

pub fn run(host_counts: &[u16]) {
    measure_forms(host_counts);
    measure_commands(host_counts);
}
