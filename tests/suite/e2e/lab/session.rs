//! A shell session on the hypervisor of `scripts/lab`.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
};

use crate::harness::{BINARY, ROOT};

pub const DOMAIN: &str = "k8s.lab.example";
pub const SERVER_URL: &str = "https://api.k8s.lab.example:6443";

/// Runs each NUL-terminated script from standard input, and answers with its exit code and output.
/// The lab ends with its standard input, also if the test is killed. The timeout only ends a test
/// that has failed.
const SERVER_SCRIPT: &str = r#"
    export BASH_ENV=~/environment
    printf 'ready\0'
    while read -r -d '' script; do
        timeout --verbose --kill-after 10 420 bash -e -o pipefail -c "$script" </dev/null >/tmp/output 2>&1
        printf '%s\0%s\0' $? "$(tr -d '\0' </tmp/output)"
        rm /tmp/output
    done"#;

const FAILURE_REPORT_SCRIPT: &str = "
    set +e
    timeout 20 kubectl get nodes,csr
    for host in $(ls /var/lib/lab/hosts); do
        echo \"--- $host\"
        timeout 20 hostctl run $host journalctl --no-pager --quiet --lines 12 --unit 'kube*' \
                                     --unit metal-csr-approver | cut -c -400
    done";

pub struct Lab {
    child: Child,
    responses: BufReader<ChildStdout>,
}

impl Lab {
    /// Returns when cp-0, worker-0 and worker-1 each have a pending request.
    pub fn start() -> Self {
        let mut child = Command::new(format!("{ROOT}/scripts/lab"))
            .args(["bash", "-c", SERVER_SCRIPT])
            .env("METAL_CSR_APPROVER_BINARY", BINARY)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lab = Self {
            responses: BufReader::new(child.stdout.take().unwrap()),
            child,
        };
        assert_eq!(
            lab.read_field().as_deref(),
            Some("ready"),
            "scripts/lab did not start"
        );
        lab
    }

    fn read_field(&mut self) -> Option<String> {
        let mut field = Vec::new();
        self.responses.read_until(0, &mut field).ok()?;
        Some(String::from_utf8_lossy(field.strip_suffix(&[0])?).into_owned())
    }

    /// The exit code, and both output streams. `None` if the lab has ended.
    fn send_script(&mut self, script: &str) -> Option<(i32, String)> {
        write!(self.child.stdin.as_mut()?, "{script}\0").ok()?;
        Some((self.read_field()?.parse().ok()?, self.read_field()?))
    }

    /// Runs `script` with `bash -e`, and returns its output.
    #[track_caller]
    pub fn run_expecting(&mut self, expected_code: i32, script: &str) -> String {
        eprintln!("$ {}", script.trim());
        let (code, output) = self.send_script(script).expect("the lab has ended");
        eprintln!("{output}");
        assert_eq!(code, expected_code, "exit code of: {script}");
        output
    }

    #[track_caller]
    pub fn run(&mut self, script: &str) -> String {
        self.run_expecting(0, script)
    }

    /// Repeats `script` until it succeeds.
    #[track_caller]
    pub fn wait_until(&mut self, description: &str, script: &str) {
        self.run(&format!(
            "wait-until {} bash -ec {}",
            quote(description),
            quote(script)
        ));
    }

    /// Waits until the API server, which has `--kubelet-certificate-authority`, reaches each
    /// kubelet.
    #[track_caller]
    pub fn wait_for_verified_kubelets(&mut self, hosts: &[&str]) {
        for host in hosts {
            self.wait_until(
                &format!("the API server verifies {host}"),
                &format_kubelet_probe(host),
            );
        }
    }

    #[track_caller]
    pub fn wait_until_unreachable(&mut self, host: &str) {
        let command = format!(
            "kubectl wait node/{host}.{DOMAIN} --for condition=Ready=Unknown --timeout 30s"
        );
        self.wait_until(&format!("{host} is unreachable"), &command);
    }

    /// Waits until a request whose entry in `approve --dry-run` contains `text` is held for `code`.
    #[track_caller]
    pub fn wait_for_hold(&mut self, text: &str, code: &str) {
        let filter = format!(
            r#"any(.requests[]; (tostring | contains("{text}")) and any(.reasons[]?; .code == "{code}"))"#
        );
        let script = format!(
            "metal-csr-approver approve --dry-run -o json | jq --exit-status {}",
            quote(&filter)
        );
        self.wait_until(&format!("{text} is held for {code}"), &script);
    }

    /// Makes every later command use `policy.yaml`, as the docs' commands have no `--policy`.
    pub fn select_policy_file(&mut self) {
        self.run("echo 'export METAL_CSR_APPROVER_POLICY=~/policy.yaml' >~/environment");
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "{}",
                self.send_script(FAILURE_REPORT_SCRIPT)
                    .unwrap_or_default()
                    .1
            );
        }
        // `wait` closes standard input first.
        drop(self.child.wait());
    }
}

pub fn format_kubelet_probe(host: &str) -> String {
    format!("kubectl get --request-timeout 10s --raw /api/v1/nodes/{host}.{DOMAIN}/proxy/healthz")
}

pub fn quote(text: &str) -> String {
    shlex::try_quote(text).unwrap().into()
}
