//! The approvers that are measured, and their memory.

use std::process::Command;

use tempfile::NamedTempFile;

use crate::harness::{Process, TestCluster, build_command};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Approver<'a> {
    Floor,
    Run,
    Approve,
    ApproveWait,
    /// A shell command.
    Peer(&'a str),
}

impl Approver<'_> {
    pub fn get_name(self) -> &'static str {
        match self {
            Self::Floor => "floor",
            Self::Run => "run",
            Self::Approve => "approve",
            Self::ApproveWait => "approve --wait",
            Self::Peer(_) => "peer",
        }
    }

    /// A peer is an administrator. The others use `kubeconfig`.
    pub fn start(self, cluster: &TestCluster, kubeconfig: &str) -> MeasuredProcess {
        let command = match self {
            Self::Floor => {
                let mut floor = Command::new(std::env::current_exe().unwrap());
                floor.args(["--floor", kubeconfig]);
                floor
            }
            Self::Run => build_command(&[
                "run",
                "--listen=127.0.0.1:0",
                "--log-format=json",
                "--kubeconfig",
                kubeconfig,
            ]),
            Self::Approve => {
                return MeasuredProcess::start_one_shot(&[
                    "approve",
                    "--controller=none",
                    "--kubeconfig",
                    kubeconfig,
                ]);
            }
            // No fleet has this many hosts, so it never exits before it is measured.
            Self::ApproveWait => build_command(&[
                "approve",
                "--wait",
                "--expect=100000",
                "--controller=none",
                "--kubeconfig",
                kubeconfig,
            ]),
            Self::Peer(line) => {
                let mut shell = Command::new("sh");
                shell
                    .args(["-c", &format!("exec {line}")])
                    .env("KUBECONFIG", cluster.get_admin_kubeconfig());
                shell
            }
        };
        MeasuredProcess {
            process: Process::start(command),
            usage_file: None,
        }
    }
}

pub struct MeasuredProcess {
    pub process: Process,
    /// Where GNU time writes the peak memory of a command that exits by itself.
    usage_file: Option<NamedTempFile>,
}

impl MeasuredProcess {
    /// Runs the binary under GNU time, because /proc has no high-water mark for a process that has
    /// exited.
    pub fn start_one_shot(args: &[&str]) -> Self {
        let (usage_file, binary) = (NamedTempFile::new().unwrap(), build_command(args));
        let mut time = Command::new("/usr/bin/time");
        time.env_clear()
            .args(["--quiet", "--format=%M", "--output"])
            .arg(usage_file.path());
        time.arg(binary.get_program()).args(args);
        Self {
            process: Process::start(time),
            usage_file: Some(usage_file),
        }
    }

    /// The resident high-water mark in MiB. Waits for a one-shot command to exit, and asserts that
    /// it had no error.
    pub fn measure_peak_memory(&mut self) -> f64 {
        let Some(usage_file) = &self.usage_file else {
            return read_memory(&self.process, "VmHWM");
        };
        assert!(
            matches!(self.process.wait_for_exit(), 0 | 1),
            "the command failed"
        );
        std::fs::read_to_string(usage_file)
            .unwrap()
            .trim()
            .parse::<f64>()
            .unwrap()
            / 1024.0
    }
}

/// A field of /proc/PID/status, in MiB.
pub fn read_memory(process: &Process, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let kib = status.lines().find_map(|line| {
        line.strip_prefix(field)?
            .split_whitespace()
            .nth(1)?
            .parse::<f64>()
            .ok()
    });
    kib.expect("the process is running") / 1024.0
}
