//! Sets `COMMIT_SUFFIX`, which `--version` prints: ` (COMMIT)`, or nothing if no commit is known.

use std::{env, fs, path::Path, process::Command};

/// Supplies the commit for a build without `.git`, such as the Containerfile's.
const COMMIT_VARIABLE: &str = "METAL_CSR_APPROVER_COMMIT";

fn run_git(args: &[&str]) -> Option<String> {
    let output = Command::new("git").args(args).output().ok()?;
    output
        .status
        .success()
        .then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// `cargo package` records the commit as `{"git": {"sha1": "COMMIT"}}`.
fn read_packaged_commit() -> Option<String> {
    let text = fs::read_to_string(".cargo_vcs_info.json").ok()?;
    let (_, after_key) = text.split_once("\"sha1\"")?;
    after_key.split('"').nth(1).map(str::to_owned)
}

fn read_checkout_commit() -> Option<String> {
    // Without this check, git would report the commit of any enclosing repository.
    if !Path::new(".git").exists() {
        return None;
    }
    // The reflog changes with every commit, checkout and reset.
    for name in ["HEAD", "logs/HEAD"] {
        let path = run_git(&["rev-parse", "--git-path", name])?;
        if Path::new(&path).exists() {
            println!("cargo::rerun-if-changed={path}");
        }
    }
    run_git(&["rev-parse", "HEAD"])
}

fn main() {
    println!("cargo::rerun-if-env-changed={COMMIT_VARIABLE}");
    let commit = env::var(COMMIT_VARIABLE)
        .ok()
        .filter(|commit| !commit.is_empty())
        .or_else(read_packaged_commit)
        .or_else(read_checkout_commit);
    let suffix = commit.map_or_default(|commit| format!(" ({commit:.9})"));
    println!("cargo::rustc-env=COMMIT_SUFFIX={suffix}");
}
