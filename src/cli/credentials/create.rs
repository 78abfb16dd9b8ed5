//! `credentials create`. Every host is checked before the first write.

mod instructions;
mod plan;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use anyhow::{Context, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use rules::{
    inventory::Host,
    model::{admission_record::Revocation, resource::Kind},
    store::Store,
};
use writer::kubernetes::{Clusters, backoff::retry_with_backoff};

use self::plan::{HostPlan, TokenAction};
use super::{
    files,
    invalidation::{
        MAX_CONCURRENT_HOSTS, Revoker, check_failure_count, drain_tokens, print_results,
    },
};
use crate::{
    cli::{output, snapshot::select_host},
    cluster::{
        auto_approval::read_other_approvers,
        host_credential::{
            self, HostAccount, namespace,
            revocation::{end_revocation, write_revocation},
        },
    },
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  metal-csr-approver credentials create worker-0 worker-1 --output-directory credentials
  metal-csr-approver credentials create --all --output-directory credentials --dry-run")]
pub(in crate::cli) struct Args {
    /// The hosts, by object name or hostname
    #[arg(
        value_name = "HOST",
        required_unless_present = "all",
        conflicts_with = "all"
    )]
    hosts: Vec<String>,
    /// Every live host, except Cluster API Machines, which have their own join tokens
    #[arg(long)]
    all: bool,
    /// Where to write each host's install script, Ignition config, token and bootstrap kubeconfig
    #[arg(long, value_name = "DIR")]
    output_directory: PathBuf,
    /// The API server as the hosts reach it [default: the URL that OpenShift or kubeadm publishes,
    /// else the kubeconfig's]
    #[arg(long, value_name = "URL", value_parser = parse_server_url)]
    server: Option<String>,
    /// Check and print what would be done, and write nothing
    #[arg(long)]
    dry_run: bool,
}

fn parse_server_url(text: &str) -> Result<String, &'static str> {
    match text.parse::<http::Uri>() {
        Ok(url) if url.scheme_str() == Some("https") => Ok(text.into()),
        _ => Err("expected https://HOST:PORT"),
    }
}

/// Sorted by ID, without duplicates.
fn select_hosts<'a>(store: &'a Store, args: &Args) -> anyhow::Result<Vec<&'a Host>> {
    let mut hosts = Vec::new();
    if args.all {
        let has_join_token = |host: &Host| host.get_record(Kind::ClusterApiMachine).is_some();
        hosts.extend(
            store
                .get_inventory()
                .list_hosts()
                .filter(|host| host.is_live() && !has_join_token(host)),
        );
    }
    for selector in &args.hosts {
        hosts.push(select_host(store, selector)?);
    }
    ensure!(
        !hosts.is_empty(),
        "--all matches no host: it selects live hosts that are not Cluster API Machines"
    );
    let hosts_by_id: BTreeMap<_, _> = hosts
        .into_iter()
        .map(|host| (host.format_id(), host))
        .collect();
    Ok(hosts_by_id.into_values().collect())
}

async fn select_server_url(clusters: &Clusters, args: &Args) -> anyhow::Result<String> {
    if let Some(url) = &args.server {
        return Ok(url.clone());
    }
    let published_url = host_credential::read_internal_server_url(clusters).await?;
    Ok(published_url.unwrap_or_else(|| clusters.main.get_server().into()))
}

/// Revokes the host's earlier token, if it has one, and returns the revocation to end.
async fn revoke_earlier_token(
    clusters: &Clusters,
    plan: &HostPlan<'_>,
    revoker: &Revoker,
) -> anyhow::Result<Option<Revocation>> {
    let TokenAction::Replace { open_revocation } = plan.action else {
        return Ok(None);
    };
    let revocation = open_revocation
        .cloned()
        .unwrap_or_else(|| revoker.build_revocation(&plan.account));
    write_revocation(&clusters.main, &plan.account.host_id, &revocation).await?;
    let deletion = plan.account.delete_credential(&clusters.main).await;
    deletion.context("its requests are held, and its earlier token may be valid")?;
    Ok(Some(revocation))
}

async fn issue_credential(
    clusters: &Clusters,
    plan: &HostPlan<'_>,
    revocation: Option<Revocation>,
    server_url: &str,
) -> anyhow::Result<()> {
    let credential = match &plan.action {
        TokenAction::Keep(credential) => credential.clone(),
        _ => plan.account.create_credential(&clusters.main).await?,
    };
    files::write_files(&plan.directory, &credential, server_url)?;
    if let Some(revocation) = revocation {
        end_revocation(
            &clusters.main,
            &plan.account.host_id,
            &revocation,
            credential.created_at,
        )
        .await?;
    }
    // Last, because the host then rejects every other credential.
    if let Some(annotation) = &plan.missing_annotation {
        annotation
            .write(&clusters.inventory, &plan.account.format_username())
            .await?;
    }
    Ok(())
}

/// Returns the number of hosts that failed.
async fn apply_plans(
    clusters: &Clusters,
    plans: &[HostPlan<'_>],
    server_url: &str,
) -> anyhow::Result<usize> {
    namespace::create_namespace(&clusters.main).await?;
    let revoker = Revoker::read(clusters).await;
    let revocations =
        stream::iter(plans).map(|plan| revoke_earlier_token(clusters, plan, &revoker));
    let revocations: Vec<_> = revocations.buffered(MAX_CONCURRENT_HOSTS).collect().await;
    let replaced: Vec<_> = plans
        .iter()
        .filter(|plan| matches!(plan.action, TokenAction::Replace { .. }))
        .collect();
    if !replaced.is_empty() {
        let usernames = replaced
            .iter()
            .map(|plan| plan.account.format_username())
            .collect();
        drain_tokens(clusters, &usernames).await.with_context(|| {
            let hosts = rules::text::format_list(replaced.iter().map(|plan| plan.host));
            format!("revoked the earlier tokens of {hosts}, and issued none; run the command again")
        })?;
    }
    let apply_plan = async |(plan, revocation): (&HostPlan<'_>, anyhow::Result<_>)| {
        let result =
            async { issue_credential(clusters, plan, revocation?, server_url).await }.await;
        result.with_context(|| format!("the credential of {} is incomplete", plan.host))?;
        Ok(plan.describe_result())
    };
    let results = stream::iter(plans.iter().zip(revocations)).map(apply_plan);
    Ok(print_results(results.buffered(MAX_CONCURRENT_HOSTS)).await)
}

pub(super) async fn run(
    clusters: &Clusters,
    store: &Store,
    existing_accounts: &[HostAccount],
    args: &Args,
) -> anyhow::Result<()> {
    let hosts = select_hosts(store, args)?;
    namespace::check_namespace(&clusters.main).await?;
    let existing: BTreeSet<_> = existing_accounts
        .iter()
        .map(|account| account.name.as_str())
        .collect();
    let plans = stream::iter(hosts)
        .map(|host| HostPlan::new(clusters, store, &existing, host, &args.output_directory));
    let plans: Vec<_> = plans.buffered(MAX_CONCURRENT_HOSTS).try_collect().await?;
    let server_url = select_server_url(clusters, args).await?;
    let approvers = retry_with_backoff(async || read_other_approvers(&clusters.main).await).await?;

    let mut failure_count = 0;
    if args.dry_run {
        print_results(stream::iter(&plans).map(|plan| Ok(plan.describe_dry_run()))).await;
        output::print_text(&instructions::render_dry_run(&plans, &server_url))?;
    } else {
        files::create_private_directory(&args.output_directory)?;
        // A host's ID may have a namespace, which is a directory too.
        for directory in plans
            .iter()
            .filter_map(|plan| plan.directory.parent())
            .collect::<BTreeSet<_>>()
        {
            files::create_private_directory(directory)?;
        }
        failure_count = apply_plans(clusters, &plans, &server_url).await?;
        output::print_text(&instructions::render_installation(
            store,
            &plans,
            &args.output_directory,
            &server_url,
        ))?;
    }
    for warning in instructions::list_approver_warnings(store, &approvers) {
        output::print_diagnostic("warning", &warning);
    }
    check_failure_count(failure_count)
}
