//! The command line: arguments, output and exit codes.

mod approve;
mod controller_selection;
mod controller_settings;
mod credentials;
mod diagnose;
mod explain;
mod history;
mod hosts;
mod options;
mod output;
mod policy;
mod policy_reload;
mod run;
mod settings_source;
mod shutdown;
mod snapshot;
mod source;
mod wait;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Context;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::options::Options;

/// `build.rs` sets `COMMIT_SUFFIX` if the source has a known commit.
const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), env!("COMMIT_SUFFIX"));

const EXAMPLES: &str = "\
Examples:
  metal-csr-approver diagnose                   why hosts do not join, and the fix
  metal-csr-approver diagnose --apply           confirm each fix, and save it in the cluster
  metal-csr-approver approve --dry-run          what would be approved, and why not
  metal-csr-approver approve --wait             approve until every host has joined
  metal-csr-approver hosts                      the join progress of each host
  metal-csr-approver explain csr-4rv5x          every check on one request
  metal-csr-approver hosts --from must-gather/  the same, with no cluster";

/// Approves kubelet CSRs that bare-metal inventory verifies, and explains the rest.
#[derive(Parser)]
#[command(version = VERSION, after_help = EXAMPLES, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Command {
    /// Name the root causes that keep hosts from joining, each with a tested fix
    Diagnose(diagnose::Args),
    /// Approve the pending requests that pass, and say why the others are held
    Approve(approve::Args),
    /// Show every check on one request, or on the newest of a host, with its evidence
    Explain(explain::ExplainArgs),
    /// Show each host, the names and addresses it may request, and its join progress
    Hosts(hosts::HostsArgs),
    /// Show who was admitted, on what evidence, and who authorized it
    History(history::Args),
    /// Give hosts their own bootstrap credentials, or revoke them
    #[command(subcommand)]
    Credentials(credentials::Command),
    /// Run the controller
    Run(run::Args),
    /// Check a policy file, or print the policy in effect or the JSON Schema
    #[command(subcommand)]
    Policy(policy::Command),
    /// Print a shell completion script
    #[command(after_help = "Example:\n  source <(metal-csr-approver completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Write a man page for each command into an existing directory
    #[command(hide = true)]
    ManPages { output_directory: PathBuf },
}

/// The exit code of a command that completed. One that failed exits 2.
#[derive(Clone, Copy)]
enum Exit {
    Success = 0,
    /// A request is held, or a wait timed out.
    Held = 1,
}

/// Hides each global flag from the help of the commands that do not use it.
fn build_command() -> clap::Command {
    let command = Cli::command();
    let hide_flags = |keep: fn(&str) -> bool| -> Vec<_> {
        let flags = command
            .get_arguments()
            .filter(|flag| flag.is_global_set() && !keep(flag.get_id().as_str()));
        flags.map(|flag| flag.clone().hide(true)).collect()
    };
    let hidden_flags = [
        ("run", hide_flags(|id| id != "controller")),
        ("completions", hide_flags(|_| false)),
    ];
    let (check_flags, schema_flags) = (hide_flags(|id| id == "policy"), hide_flags(|_| false));
    let command = command.mut_subcommand("policy", |policy| {
        policy
            .mut_subcommand("check", |check| check.args(check_flags))
            .mut_subcommand("schema", |schema| schema.args(schema_flags))
    });
    hidden_flags
        .into_iter()
        .fold(command, |command, (name, flags)| {
            command.mut_subcommand(name, |subcommand| subcommand.args(flags))
        })
}

pub fn main() -> ExitCode {
    let cli =
        Cli::from_arg_matches(&build_command().get_matches()).unwrap_or_else(|error| error.exit());
    // One thread, however many cores the machine has: the API server is the limit.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let result = runtime.map_err(anyhow::Error::from).and_then(|runtime| {
        let result = tokio::task::LocalSet::new().block_on(&runtime, run_command(cli));
        // A name lookup that hangs in the C library must not hold up the exit.
        runtime.shutdown_background();
        result
    });
    match result {
        Ok(exit) => ExitCode::from(exit as u8),
        Err(error) => {
            output::print_diagnostic("error", &rules::text::format_error_chain(error.as_ref()));
            ExitCode::from(2)
        }
    }
}

async fn run_command(
    Cli {
        command,
        mut options,
    }: Cli,
) -> anyhow::Result<Exit> {
    if matches!(command, Command::Run(_)) {
        anyhow::ensure!(
            options.controller.is_none(),
            "--controller does not apply to `run`, which adopts no settings"
        );
    } else {
        options.apply_policy_variable();
    }
    options.forbids_fallback = match &command {
        Command::Approve(args) => !args.is_dry_run(),
        Command::Diagnose(args) => args.writes_policy(),
        Command::Hosts(args) => args.export,
        Command::Policy(_) => true,
        _ => false,
    };
    match command {
        Command::Approve(args) if args.wait => Box::pin(wait::run(&options, &args)).await,
        Command::Approve(args) => approve::run(&options, &args).await,
        Command::Diagnose(args) => Box::pin(diagnose::run(&options, &args)).await,
        Command::Explain(args) => explain::run(&options, &args).await,
        Command::Hosts(args) => hosts::run(&options, &args).await,
        Command::History(args) => history::run(&options, &args).await,
        Command::Credentials(command) => credentials::run(&options, &command).await,
        Command::Run(args) => run::run(&options, args).await,
        Command::Policy(command) => policy::run(&options, &command).await,
        Command::ManPages { output_directory } => {
            clap_mangen::generate_to(build_command(), &output_directory)
                .with_context(|| {
                    format!("cannot write man pages to {}", output_directory.display())
                })
                .map(|()| Exit::Success)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(
                shell,
                &mut Cli::command(),
                env!("CARGO_PKG_NAME"),
                &mut script,
            );
            output::print_text(&String::from_utf8_lossy(&script)).map(|()| Exit::Success)
        }
    }
}
