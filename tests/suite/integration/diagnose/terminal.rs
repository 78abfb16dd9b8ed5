//! Runs the binary on a pseudo-terminal, with util-linux's `script`.

use std::{
    fs,
    io::Write,
    process::{Child, Command, Stdio},
};

use tempfile::NamedTempFile;

use crate::harness::{BINARY, TestCluster, wait_until};

pub(super) struct Terminal {
    child: Child,
    transcript: NamedTempFile,
}

impl Terminal {
    /// As an administrator. `arguments` may end with a redirection.
    pub(super) fn start(cluster: &TestCluster, arguments: &str) -> Self {
        let transcript = NamedTempFile::new().unwrap();
        let child = Command::new("script")
            .args([
                "--quiet",
                "--return",
                "--command",
                &format!("exec '{BINARY}' {arguments}"),
                "/dev/null",
            ])
            .env("KUBECONFIG", cluster.get_admin_kubeconfig())
            .env("SHELL", "/bin/sh")
            .env("NO_COLOR", "1")
            .stdin(Stdio::piped())
            .stdout(transcript.as_file().try_clone().unwrap())
            .spawn()
            .expect("`script` is part of util-linux");
        Self { child, transcript }
    }

    fn read_transcript(&self) -> String {
        fs::read_to_string(&self.transcript).unwrap()
    }

    /// Types `keys` once `prompt` has been printed.
    #[track_caller]
    pub(super) fn answer_prompt(&mut self, prompt: &str, keys: &str) {
        let mut has_exited = || self.child.try_wait().unwrap().is_some();
        let has_prompt = || {
            fs::read_to_string(&self.transcript)
                .unwrap()
                .contains(prompt)
        };
        wait_until(&format!("{prompt} is printed"), || {
            has_prompt() || has_exited()
        });
        assert!(
            has_prompt(),
            "expected {prompt}: {}",
            self.read_transcript()
        );
        self.child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(keys.as_bytes())
            .unwrap();
    }

    /// Returns the exit code and the transcript.
    #[track_caller]
    pub(super) fn wait_for_exit(mut self) -> (i32, String) {
        wait_until("the command exits", || {
            self.child.try_wait().unwrap().is_some()
        });
        (
            self.child.wait().unwrap().code().unwrap(),
            self.read_transcript(),
        )
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        drop((self.child.kill(), self.child.wait()));
        if std::thread::panicking() {
            eprintln!("{}", self.read_transcript());
        }
    }
}
