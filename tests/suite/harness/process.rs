//! Child processes that end with their test, and waiting for what they do.

use std::{
    fs,
    net::TcpListener,
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicU16, Ordering},
    time::{Duration, Instant},
};

use tempfile::NamedTempFile;

/// Only to end a test that has failed. No test asserts how fast anything is.
const WAIT_TIMEOUT: Duration = Duration::from_mins(2);

#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let started_at = Instant::now();
    while !condition() {
        assert!(
            started_at.elapsed() < WAIT_TIMEOUT,
            "timed out waiting until {description}"
        );
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// From below the ephemeral range, so that no outgoing connection takes it meanwhile.
pub fn find_free_port() -> u16 {
    static NEXT_OFFSET: AtomicU16 = AtomicU16::new(0);
    let base = 12_000 + u16::try_from(std::process::id() % 16).unwrap() * 1000;
    let ports = std::iter::repeat_with(|| base + NEXT_OFFSET.fetch_add(1, Ordering::Relaxed));
    ports
        .take(4000)
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

/// Runs a command that must succeed.
#[track_caller]
pub fn capture_stdout(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

pub struct Process {
    command: Command,
    child: Child,
    log: NamedTempFile,
}

impl Process {
    pub fn start(mut command: Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let clone_log = || log.as_file().try_clone().unwrap();
        command
            .stdin(Stdio::null())
            .stdout(clone_log())
            .stderr(clone_log());
        let child = command.spawn().unwrap_or_else(|error| {
            panic!("{command:?}: {error}; scripts/test finds the programs")
        });
        Self {
            command,
            child,
            log,
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Standard output and standard error so far.
    pub fn read_log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into_owned()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("the log contains {text}"), || {
            self.read_log().contains(text)
        });
    }

    pub fn send_signal(&self, name: &str) {
        capture_stdout(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.id())]));
    }

    pub fn get_exit_code(&mut self) -> Option<i32> {
        self.child
            .try_wait()
            .unwrap()
            .map(|status| status.code().unwrap_or(-1))
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> i32 {
        wait_until("the process exits", || self.get_exit_code().is_some());
        self.get_exit_code().unwrap()
    }

    pub fn kill(&mut self) {
        drop((self.child.kill(), self.child.wait()));
    }

    pub fn restart(&mut self) {
        self.kill();
        self.child = self.command.spawn().unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.read_log();
            let last_lines: Vec<_> = log
                .lines()
                .rev()
                .take(15)
                .map(|line| &line[..line.floor_char_boundary(500)])
                .collect();
            eprintln!("--- {}", self.command.get_program().display());
            last_lines.iter().rev().for_each(|line| eprintln!("{line}"));
        }
    }
}
