//! `credentials revoke`. It keeps the declared requestor: removing it would open the host to the shared credential at
//! the moment when its own is thought to be stolen.

use std::collections::{BTreeSet, HashMap};

use analysis::name_order::strip_namespace;
use anyhow::{Context, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use rules::{inventory::REQUESTOR_ANNOTATION, store::Store, text};
use writer::kubernetes::Clusters;

use super::{MAX_CONCURRENT_HOSTS, find_annotated_object};
use crate::{
    cli::{
        options::Options,
        output,
        snapshot::{Snapshot, select_host},
    },
    cluster::host_credential::{self, HostAccount, RequestorAnnotation, TOKEN_CACHE_DELAY},
    report::TextWriter,
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  metal-csr-approver credentials revoke worker-0")]
pub(in crate::cli) struct Args {
    /// The hosts, by object name or hostname; by object name for one that has left the inventory
    #[arg(value_name = "HOST", required = true)]
    hosts: Vec<String>,
}

/// The accounts that exist, by their host's name without its namespace.
#[derive(Default)]
struct AccountIndex(HashMap<String, Vec<HostAccount>>);

impl AccountIndex {
    fn insert(&mut self, account: HostAccount) {
        self.0.entry(strip_namespace(&account.host_id).into()).or_default().push(account);
    }

    /// The accounts whose host ID is `selector`, with or without its namespace.
    fn list_accounts_by_selector(&self, selector: &str) -> impl Iterator<Item = &HostAccount> {
        let accounts = self.0.get(strip_namespace(selector)).into_iter().flatten();
        accounts.filter(move |account| account.host_id == selector || !selector.contains('/'))
    }

    fn contains(&self, account: &HostAccount) -> bool {
        self.list_accounts_by_selector(&account.host_id).any(|existing| existing == account)
    }
}

/// The accounts of the host that `selector` names, and whether an annotation makes that host reject the shared credential.
async fn select_accounts(
    clusters: &Clusters,
    store: &Store,
    existing: &AccountIndex,
    selector: &str,
) -> anyhow::Result<(Vec<HostAccount>, &'static str)> {
    let host = match select_host(store, selector) {
        Ok(host) => host,
        Err(error) => {
            return match existing.list_accounts_by_selector(selector).collect::<Vec<_>>()[..] {
                [account] => Ok((vec![account.clone()], "it is not in the inventory")),
                [] => Err(error),
                ref accounts => bail!(
                    "{} could mean {}",
                    text::quote_text(selector),
                    text::format_list(accounts.iter().map(|account| &account.host_id))
                ),
            };
        }
    };
    // A host's ID changes when it gains an object that ranks higher, such as a BareMetalHost for its Machine.
    let ids: Vec<_> = host.list_records().map(|record| record.key.format_path()).collect();
    // A host that has left the inventory may share its name with the one that replaced it.
    if let Some(other) = existing.list_accounts_by_selector(selector).find(|account| !ids.contains(&account.host_id)) {
        bail!("{} could mean host {} or the former host {}", text::quote_text(selector), ids[0], other.host_id);
    }
    let earlier_ids = ids[1..].iter().filter(|id| **id != ids[0]).collect::<BTreeSet<_>>();
    let earlier_accounts = earlier_ids
        .into_iter()
        .flat_map(|id| existing.list_accounts_by_selector(id).filter(move |account| account.host_id == *id));
    let accounts = std::iter::once(HostAccount::new(&ids[0])).chain(earlier_accounts.cloned()).collect();
    let state = match find_annotated_object(host) {
        None => "it rejects the shared credential while its policy entry has a requestor",
        // This read only selects the message, so its failure must not keep a token valid.
        Some(key) => match RequestorAnnotation::read(&clusters.inventory, key).await.map(|annotation| annotation.value)
        {
            Ok(Some(_)) => "it still rejects the shared credential",
            Ok(None) => {
                "it has no requestor annotation, so it rejects the shared credential only if the policy requires that"
            }
            Err(_) => "its requestor annotation could not be read",
        },
    };
    Ok((accounts, state))
}

pub(super) async fn run(options: &Options, args: &Args) -> anyhow::Result<()> {
    let clusters = options.connect()?;
    let store = Snapshot::load_live(options, options.build_settings()?, &clusters).await?.store;
    let mut existing = AccountIndex::default();
    host_credential::list_accounts(&clusters.main).await?.into_iter().for_each(|account| existing.insert(account));
    let selections = stream::iter(&args.hosts).map(|selector| select_accounts(&clusters, &store, &existing, selector));
    let selections: Vec<_> = selections.buffered(MAX_CONCURRENT_HOSTS).try_collect().await?;
    let usernames = selections.iter().flat_map(|(accounts, _)| accounts).map(HostAccount::format_username).collect();
    // One host's failure must not leave the pending CSRs of the others approvable.
    let revoke_host = async |(accounts, state): &(Vec<HostAccount>, &str)| {
        let host_id = &accounts[0].host_id;
        for account in accounts {
            account.delete_credential(&clusters.main).await.with_context(|| format!("cannot revoke {host_id}"))?;
        }
        let outcome =
            if accounts.iter().any(|account| existing.contains(account)) { "revoked" } else { "has no credential" };
        anyhow::Ok(text::escape_text(&format!("{host_id}: {outcome}; {state}")) + "\n")
    };
    let (mut results, mut failure_count) =
        (stream::iter(&selections).map(revoke_host).buffered(MAX_CONCURRENT_HOSTS), 0);
    while let Some(result) = results.next().await {
        if let Err(error) = result.and_then(|line| output::print_text(&line)) {
            output::print_diagnostic("error", &text::format_error_chain(error.as_ref()));
            failure_count += 1;
        }
    }
    // A pending CSR still names the requestor, and a cached token can submit more.
    let mut csr_count = host_credential::delete_unissued_csrs(&clusters, &usernames).await.unwrap_or_default();
    output::print_diagnostic(
        "note",
        &format!("waiting {} s for the API server's token cache to expire", TOKEN_CACHE_DELAY.as_secs()),
    );
    tokio::time::sleep(TOKEN_CACHE_DELAY).await;
    csr_count += host_credential::delete_unissued_csrs(&clusters, &usernames).await?;

    let mut writer = TextWriter::new(output::get_terminal_width());
    writer.write_line(&format!(
        "Deleted {}. Certificates already issued stay valid and can be renewed; `history` lists the admissions.",
        text::format_count(csr_count, "pending request")
    ));
    writer.write_line(&format!(
        "`credentials create` issues a new token. To accept the shared credential again, remove the annotation \
         {REQUESTOR_ANNOTATION} or the policy's requestor."
    ));
    output::print_text(&writer.finish())?;
    ensure!(
        failure_count == 0,
        "run the command again for the {} that failed",
        text::format_count(failure_count, "host")
    );
    Ok(())
}
