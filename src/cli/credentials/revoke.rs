//! `credentials revoke`. It keeps the declared requestor: removing it would open the host to the
//! shared credential at the moment when its own is thought to be stolen.

use std::collections::{BTreeMap, HashMap};

use analysis::name_order::strip_namespace;
use anyhow::{Context, bail};
use futures::{StreamExt, stream};
use rules::{inventory::Host, store::Store, text};
use writer::kubernetes::Clusters;

use super::{
    invalidation::{
        MAX_CONCURRENT_HOSTS, Revoker, check_failure_count, drain_tokens, print_results,
    },
    state::{
        declares_account, find_declared_requestor, find_open_revocation, list_possible_accounts,
    },
};
use crate::{
    cli::{output, snapshot::select_host},
    cluster::host_credential::{HostAccount, revocation::write_revocation},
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
struct AccountIndex<'a>(HashMap<&'a str, Vec<&'a HostAccount>>);

impl<'a> AccountIndex<'a> {
    fn new(accounts: &'a [HostAccount]) -> Self {
        let mut index = HashMap::<_, Vec<_>>::new();
        for account in accounts {
            index
                .entry(strip_namespace(&account.host_id))
                .or_default()
                .push(account);
        }
        Self(index)
    }

    /// The accounts whose host ID is `selector`, with or without its namespace.
    fn list_accounts_by_selector(&self, selector: &str) -> impl Iterator<Item = &'a HostAccount> {
        let accounts = self
            .0
            .get(strip_namespace(selector))
            .into_iter()
            .flatten()
            .copied();
        accounts.filter(move |account| account.host_id == selector || !selector.contains('/'))
    }

    fn contains(&self, account: &HostAccount) -> bool {
        self.list_accounts_by_selector(&account.host_id)
            .any(|existing| existing == account)
    }
}

struct Target<'a> {
    /// `None` if the host has left the inventory.
    host: Option<&'a Host>,
    /// Those that exist or that the host declares, a declared one first.
    accounts: Vec<HostAccount>,
}

/// The account of a host that has left the inventory: one that exists, or else one that is revoked.
fn find_former_account(
    store: &Store,
    existing: &AccountIndex,
    selector: &str,
) -> anyhow::Result<Option<HostAccount>> {
    match existing
        .list_accounts_by_selector(selector)
        .collect::<Vec<_>>()[..]
    {
        [account] => Ok(Some(account.clone())),
        [] => {
            let qualified_ids = store
                .settings
                .namespaces
                .iter()
                .map(|namespace| format!("{namespace}/{selector}"));
            let mut accounts = qualified_ids
                .chain([selector.to_owned()])
                .map(|id| HostAccount::new(&id));
            Ok(accounts
                .find(|account| find_open_revocation(store, &account.host_id, account).is_some()))
        }
        ref accounts => bail!(
            "{} could mean {}",
            text::quote_text(selector),
            text::format_list(accounts.iter().map(|account| &account.host_id))
        ),
    }
}

/// Returns the host's ID too.
fn select_target<'a>(
    store: &'a Store,
    existing: &AccountIndex,
    selector: &str,
) -> anyhow::Result<(String, Target<'a>)> {
    let host = match select_host(store, selector) {
        Ok(host) => host,
        Err(error) => {
            let account = find_former_account(store, existing, selector)?.ok_or(error)?;
            return Ok((
                account.host_id.clone(),
                Target {
                    host: None,
                    accounts: vec![account],
                },
            ));
        }
    };
    let mut accounts = list_possible_accounts(host);
    // A host that has left the inventory may share its name with the one that replaced it.
    if let Some(other) = existing
        .list_accounts_by_selector(selector)
        .find(|other| !accounts.contains(other))
    {
        bail!(
            "{} could mean host {host} or the former host {}",
            text::quote_text(selector),
            other.host_id
        );
    }
    accounts.retain(|account| existing.contains(account) || declares_account(host, account));
    accounts.sort_by_key(|account| !declares_account(host, account));
    Ok((
        host.format_id(),
        Target {
            host: Some(host),
            accounts,
        },
    ))
}

fn describe_effect(store: &Store, target: &Target) -> String {
    let Some(host) = target.host else {
        return "it is not in the inventory".into();
    };
    if target
        .accounts
        .iter()
        .any(|account| declares_account(host, account))
    {
        "all of its requests are held".into()
    } else if let Some(requestor) = find_declared_requestor(host) {
        format!("it still accepts {requestor}, which this command did not create")
    } else if host.accepts_shared_credential(&store.settings.policy) {
        "it declares no requestor, so it accepts the shared credential".into()
    } else {
        "it declares no requestor, so its serving requests are not held".into()
    }
}

pub(super) async fn run(
    clusters: &Clusters,
    store: &Store,
    existing_accounts: &[HostAccount],
    args: &Args,
) -> anyhow::Result<()> {
    let existing = AccountIndex::new(existing_accounts);
    let targets = args
        .hosts
        .iter()
        .map(|selector| select_target(store, &existing, selector));
    let targets: BTreeMap<_, _> = targets.collect::<Result<_, _>>()?;
    let revoker = Revoker::read(clusters).await;
    let revoke_host = async |(host_id, target): (&String, &Target)| {
        let effect = describe_effect(store, target);
        let Some(account) = target.accounts.first() else {
            return Ok(format!("{host_id}: has no credential; {effect}"));
        };
        let has_token = target
            .accounts
            .iter()
            .any(|account| existing.contains(account));
        if !has_token && let Some(revocation) = find_open_revocation(store, host_id, account) {
            return Ok(format!(
                "{host_id}: revoked at {}; {effect}",
                revocation.time
            ));
        }
        let written =
            write_revocation(&clusters.main, host_id, &revoker.build_revocation(account)).await;
        // A failure to write the record must not keep a token valid.
        for account in &target.accounts {
            account
                .delete_credential(&clusters.main)
                .await
                .with_context(|| format!("cannot revoke {host_id}"))?;
        }
        written.with_context(|| {
            format!("deleted the token of {host_id}, but its requests are not held")
        })?;
        Ok(format!("{host_id}: revoked; {effect}"))
    };
    let failure_count = print_results(
        stream::iter(&targets)
            .map(revoke_host)
            .buffered(MAX_CONCURRENT_HOSTS),
    )
    .await;

    let accounts = targets.values().flat_map(|target| &target.accounts);
    let csr_count = drain_tokens(
        clusters,
        &accounts.map(HostAccount::format_username).collect(),
    )
    .await?;
    let mut writer = TextWriter::new(output::get_terminal_width());
    writer.write_line(&format!(
        "Deleted {}. `credentials create` issues a new token.",
        text::format_count(csr_count, "pending request")
    ));
    writer.write_line(
        "Certificates already issued stay valid, and Kubernetes renews a client certificate by \
         itself. \"A stolen machine\" in docs/host-credentials.md says how to stop that.",
    );
    output::print_text(&writer.finish())?;
    check_failure_count(failure_count)
}
