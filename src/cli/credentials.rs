//! `credentials`: its subcommands, and the warning that other commands give about its accounts.

mod create;
mod files;
mod invalidation;
mod revoke;
mod state;

use rules::{store::Store, text};
use writer::kubernetes::Clusters;

use super::{Exit, options::Options, output, snapshot::Snapshot};
use crate::{
    cluster::host_credential,
    report::{
        Format,
        credentials::{CredentialState, CredentialsReport},
    },
};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Create a credential for each host, write its files, and declare it as the host's only
    /// requestor
    Create(create::Args),
    /// List each credential with its host and its state, also those whose host is gone
    List {
        /// How to print the result
        #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
        output: Format,
    },
    /// Invalidate each host's credential, and hold all of its requests until it has a new one
    Revoke(revoke::Args),
}

pub(super) async fn run(options: &Options, command: &Command) -> anyhow::Result<Exit> {
    let clusters = options.connect()?;
    let store = Snapshot::load_live(options, options.build_settings()?, &clusters)
        .await?
        .store;
    let accounts = host_credential::list_accounts(&clusters.main).await?;
    match command {
        Command::Create(args) => create::run(&clusters, &store, &accounts, args).await?,
        Command::List { output } => {
            let credentials = state::list_entries(&store, &accounts);
            output::print_report(&CredentialsReport { credentials }, *output)?;
        }
        Command::Revoke(args) => revoke::run(&clusters, &store, &accounts, args).await?,
    }
    Ok(Exit::Success)
}

/// A warning about the valid tokens whose host is gone. `None` also if the accounts cannot be
/// read: the controller's role does not allow that.
pub(super) async fn describe_orphans(clusters: &Clusters, store: &Store) -> Option<String> {
    let entries = state::list_entries(
        store,
        &host_credential::list_accounts(&clusters.main).await.ok()?,
    );
    let orphans = entries
        .iter()
        .filter(|entry| entry.state == CredentialState::Orphaned);
    let host_ids: Vec<_> = orphans.map(|entry| &entry.host).collect();
    if host_ids.is_empty() {
        return None;
    }
    Some(format!(
        "Orphaned host credentials, valid and of no host in this inventory: {}. If such a machine \
         is gone, run `metal-csr-approver credentials revoke HOST{}`.",
        text::format_list(host_ids),
        store.settings.flags.own
    ))
}
