//! Runs the binary as a user would.

use std::{
    io::Write,
    process::{Command, Stdio},
};

use serde_json::Value;

use crate::harness::{Api, BINARY, Process, ROOT, TestCluster, find_free_port, wait_until};

/// The binary in the project's root, with none of the caller's clusters, proxies or terminal
/// settings. `METAL_CSR_APPROVER_BINARY` selects another build, to check that a regression test
/// fails on it.
pub fn build_command(args: &[&str]) -> Command {
    let mut command =
        Command::new(std::env::var_os("METAL_CSR_APPROVER_BINARY").unwrap_or(BINARY.into()));
    command
        .env_clear()
        .env("HOME", "/nonexistent")
        .current_dir(ROOT)
        .args(args);
    command
}

#[derive(Debug, PartialEq)]
pub struct CommandOutput {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl CommandOutput {
    pub fn capture(command: &mut Command, input: &[u8]) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        // It may refuse the input before the end.
        drop(child.stdin.take().unwrap().write_all(input));
        let (output, text) = (child.wait_with_output().unwrap(), |bytes| {
            String::from_utf8(bytes).unwrap()
        });
        Self {
            code: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub fn parse_json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{self:?}"))
    }

    /// One request of `approve -o json`.
    #[track_caller]
    pub fn get_entry(&self, name: &str) -> Value {
        self.parse_json()["requests"]
            .as_array()
            .unwrap()
            .iter()
            .find(|entry| entry["name"] == name)
            .unwrap()
            .clone()
    }

    /// The reason codes of one request of `approve -o json`.
    #[track_caller]
    pub fn list_reason_codes(&self, name: &str) -> Vec<Value> {
        self.get_entry(name)["reasons"]
            .as_array()
            .unwrap()
            .iter()
            .map(|reason| reason["code"].clone())
            .collect()
    }

    /// Asserts exit code 2, and that standard error contains each of `words`.
    #[track_caller]
    pub fn assert_error(&self, words: &[&str]) {
        assert!(
            self.code == 2 && words.iter().all(|word| self.stderr.contains(word)),
            "expected {words:?}: {self:?}"
        );
    }
}

pub fn run_cli(args: &[&str]) -> CommandOutput {
    CommandOutput::capture(&mut build_command(args), b"")
}

/// A `run` process and a client for its probes and metrics.
pub struct Controller {
    pub process: Process,
    pub admin: Api,
}

impl Controller {
    pub fn spawn(kubeconfig: &str, args: &[&str]) -> Self {
        let listen = format!("127.0.0.1:{}", find_free_port());
        let base_args = [
            "run",
            "--kubeconfig",
            kubeconfig,
            "--listen",
            &listen,
            "--log-format=json",
        ];
        Self {
            process: Process::start(build_command(&[&base_args, args].concat())),
            admin: Api::new(&format!("http://{listen}"), None),
        }
    }

    /// Spawns the controller and waits until it is ready.
    pub fn start(kubeconfig: &str, args: &[&str]) -> Self {
        let controller = Self::spawn(kubeconfig, args);
        controller.wait_until_ready();
        controller
    }

    #[track_caller]
    pub fn wait_until_ready(&self) {
        wait_until("the controller is ready", || {
            self.admin.try_get("/readyz").is_some()
        });
    }

    #[track_caller]
    pub fn wait_until_unready(&self, cause: &str) {
        wait_until(
            &format!("the controller is not ready for {cause}"),
            || matches!(self.admin.call("GET", "/readyz", &Value::Null), (503, body) if body.contains(cause)),
        );
    }

    /// The log lines whose `message` field equals `message`.
    pub fn list_log_lines(&self, message: &str) -> Vec<Value> {
        let log = self.process.read_log();
        let lines = log
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.filter(|line| line["message"] == message).collect()
    }

    pub fn list_decisions(&self) -> Vec<Value> {
        self.list_log_lines("decision")
    }

    /// Returns the first `decision` line about `csr_name`.
    #[track_caller]
    pub fn wait_for_decision(&self, csr_name: &str) -> Value {
        let find_line = || {
            self.list_decisions()
                .into_iter()
                .find(|line| line["csr"] == csr_name)
        };
        wait_until(&format!("a decision on {csr_name} is logged"), || {
            find_line().is_some()
        });
        find_line().unwrap()
    }

    /// The value of a series, given without the common prefix.
    #[track_caller]
    pub fn read_metric(&self, series: &str) -> u64 {
        let (metrics, prefix) = (
            self.admin.try_get("/metrics").unwrap(),
            format!("metal_csr_approver_{series} "),
        );
        metrics
            .lines()
            .find_map(|line| line.strip_prefix(&prefix))
            .unwrap()
            .parse()
            .unwrap()
    }

    /// Returns the log line.
    #[track_caller]
    pub fn wait_for_hold(&self, csr_name: &str, reasons: &str) -> Value {
        let find_line = || {
            self.list_decisions()
                .into_iter()
                .find(|line| line["csr"] == csr_name && line["reasons"] == reasons)
        };
        wait_until(&format!("{csr_name} is held for {reasons}"), || {
            find_line().is_some()
        });
        find_line().unwrap()
    }

    /// Waits for a sample, given without the common prefix.
    #[track_caller]
    pub fn wait_for_metric(&self, sample: &str) {
        let line = format!("\nmetal_csr_approver_{sample}\n");
        wait_until(&line, || {
            self.admin
                .try_get("/metrics")
                .is_some_and(|metrics| metrics.contains(&line))
        });
    }
}

/// For a command with a short `--timeout`, which a slow machine can reach before the command has
/// read the cluster.
#[track_caller]
pub fn repeat_until_output(
    expected: &[&str],
    run_command: impl Fn() -> CommandOutput,
) -> CommandOutput {
    let mut found = None;
    wait_until(&format!("the output contains {expected:?}"), || {
        let output = run_command();
        eprintln!("{output:?}");
        let is_complete = expected
            .iter()
            .all(|text| output.stdout.contains(text) || output.stderr.contains(text));
        found = is_complete.then_some(output);
        is_complete
    });
    found.unwrap()
}

impl TestCluster {
    /// A command with exactly the shipped permissions. They do not let `approve` look for a
    /// controller, so it gets `--controller none` unless `args` select its settings.
    pub fn run_cli(&self, args: &[&str]) -> CommandOutput {
        let selects_settings = args
            .iter()
            .any(|arg| arg.starts_with("--policy") || arg.starts_with("--controller"));
        let opt_out: &[&str] = if args[0] == "approve" && !selects_settings {
            &["--controller=none"]
        } else {
            &[]
        };
        run_cli(
            &[
                args,
                opt_out,
                &["--kubeconfig", &self.create_approver_kubeconfig()],
            ]
            .concat(),
        )
    }

    pub fn start_controller(&self, args: &[&str]) -> Controller {
        Controller::start(&self.create_approver_kubeconfig(), args)
    }

    /// Runs a suggested command in an administrator's shell.
    pub fn run_shell(&self, line: &str) -> CommandOutput {
        let functions =
            format!("oc() {{ kubectl \"$@\"; }}; metal-csr-approver() {{ '{BINARY}' \"$@\"; }}; ");
        let mut shell = Command::new("bash");
        shell
            .env("KUBECONFIG", self.get_admin_kubeconfig())
            .env("HOME", self.directory.path())
            .args(["-c", &(functions + line)]);
        CommandOutput::capture(&mut shell, b"")
    }
}
