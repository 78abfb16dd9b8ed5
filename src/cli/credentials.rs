//! `credentials`: the arguments of its subcommands.

mod create;
mod files;
mod revoke;

use rules::{inventory::Host, model::resource::Key};

use super::{Exit, options::Options};

/// kube-controller-manager populates about 20 Secrets a second, and `create` waits for each with a timeout.
const MAX_CONCURRENT_HOSTS: usize = 16;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Create a credential for each host, write its files, and declare it as the host's only requestor
    Create(create::Args),
    /// Invalidate each host's credential and delete its pending requests. The host stays closed to other credentials
    Revoke(revoke::Args),
}

/// The object that takes the host's annotations. `None` for a host that only the policy lists.
fn find_annotated_object(host: &Host) -> Option<&Key> {
    host.list_records().map(|record| &record.key).find(|key| key.kind.supports_annotations())
}

pub(super) async fn run(options: &Options, command: &Command) -> anyhow::Result<Exit> {
    match command {
        Command::Create(args) => create::run(options, args).await?,
        Command::Revoke(args) => revoke::run(options, args).await?,
    }
    Ok(Exit::Success)
}
