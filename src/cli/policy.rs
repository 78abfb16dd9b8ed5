//! `policy check` and `policy schema`.

use std::path::PathBuf;

use anyhow::Context;
use rules::{policy::Policy, text};

use super::{
    Exit,
    options::{Options, read_policy},
    output,
};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Check a policy file, with no cluster
    #[command(after_help = "Example:\n  metal-csr-approver policy check policy.yaml")]
    Check {
        /// The file [default: --policy, else $METAL_CSR_APPROVER_POLICY]
        file: Option<PathBuf>,
    },
    /// Print the JSON Schema of policy files
    Schema,
}

pub(super) fn run(options: &Options, command: &Command) -> anyhow::Result<Exit> {
    match command {
        Command::Check { file } => {
            let path = file.as_ref().or(options.policy.as_ref()).context("name the policy file to check")?;
            let policy = read_policy(path)?;
            for range in policy.address_ranges.iter().filter(|range| range.0.is_wider_than_site()) {
                let warning = format!(
                    "addressRanges has {}: any node can get a certificate for any address in it that no other host or \
                     Node has. Narrow it to the hosts' DHCP pool.",
                    range.0
                );
                output::print_diagnostic("warning", &warning);
            }
            let closed_count = policy.hosts.iter().filter(|host| host.join_until.is_none()).count();
            let closed = if closed_count == 0 {
                String::new()
            } else {
                format!(", {closed_count} with no joinUntil, which only a host with no inventory object needs")
            };
            let summary = format!(
                "{} is valid: {}{closed}.",
                path.display(),
                text::format_count(policy.hosts.len(), "listed host")
            );
            output::print_text(&(text::escape_text(&summary) + "\n"))?;
        }
        Command::Schema => output::print_text(&(serde_json::to_string_pretty(&schemars::schema_for!(Policy))? + "\n"))?,
    }
    Ok(Exit::Success)
}
