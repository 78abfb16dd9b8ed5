//! A tar.gz that is mostly logs, against `igzip -t` from Debian's isal package, which only
//! decompresses.

use std::{fmt::Write, fs, process::Command};

use crate::{
    fleet::Fleet,
    harness::capture_stdout,
    offline::{ARCHIVE, DIRECTORY, create_archive, measure_approve, save_directory, write_file},
    timing::{format_with_ratio, measure_median},
};

const HOST_COUNT: u16 = 2000;
const LOG_FILE_COUNT: usize = 1000;
const LOG_FILE_BYTES: usize = 500_000;
/// Of the random ID on each line. With the first, logs compress about as well as a real
/// must-gather's.
const ID_LENGTHS: [usize; 2] = [4, 64];

/// klog lines.
fn generate_log(random: &mut fastrand::Rng, id_length: usize) -> String {
    const MESSAGES: [&str; 4] = [
        "reflector.go:255] Listing and watching *v1.ConfigMap from \
         k8s.io/client-go/informers/factory.go:134",
        "controller.go:611] quota admission added evaluator for: leases.coordination.k8s.io",
        "httplog.go:104] \"HTTP\" verb=\"GET\" URI=\"/metrics\" userAgent=\"Prometheus\" resp=200",
        "event.go:282] Event(v1.ObjectReference{Kind:\"Deployment\", APIVersion:\"apps/v1\"}): \
         type: 'Normal'",
    ];
    let mut log = String::new();
    while log.len() < LOG_FILE_BYTES {
        let (second, nanosecond, message) = (
            log.len() / 10_000,
            random.u32(..1_000_000_000),
            MESSAGES[random.usize(..4)],
        );
        let (microsecond, id) = (
            nanosecond / 1000,
            (0..id_length).map(|_| random.digit(16)).collect::<String>(),
        );
        _ = writeln!(
            log,
            "2026-06-01T12:00:{second:02}.{nanosecond:09}Z I0601 \
             12:00:{second:02}.{microsecond:06} 1 {message} {id}"
        );
    }
    log
}

pub fn measure_archives() {
    println!("| archive | igzip -t | approve | approve, unpacked |");
    for id_length in ID_LENGTHS {
        let (root, mut random) = (
            save_directory(&Fleet::new(HOST_COUNT).list_objects()),
            fastrand::Rng::with_seed(0),
        );
        let [directory, archive] = [DIRECTORY, ARCHIVE].map(|name| root.path().join(name));
        for index in 0..LOG_FILE_COUNT {
            // Half of these namespaces sort before the inventory's, and half after.
            let namespace = format!(
                "openshift-{}-{}",
                ["apiserver", "monitoring"][index % 2],
                index % 64
            );
            let path = format!("namespaces/{namespace}/pods/pod-{index}/c/c/logs/current.log");
            write_file(&directory.join(path), generate_log(&mut random, id_length));
        }
        create_archive(&root);
        let floor = measure_median(|| {
            drop(capture_stdout(
                Command::new("igzip").arg("-t").arg(&archive),
            ));
        });
        println!(
            "| {} MB | {floor:.2?} | {} | {:.2?} |",
            fs::metadata(&archive).unwrap().len() / 1_000_000,
            format_with_ratio(measure_approve(&archive), floor),
            measure_approve(&directory),
        );
    }
}
