//! `credentials create`. Every host is checked before the first write.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use rules::{
    inventory::{Host, REQUESTOR_ANNOTATION},
    model::resource::Kind,
    store::Store,
    text::{self, quote_shell_argument},
};
use writer::kubernetes::Clusters;

use super::{
    MAX_CONCURRENT_HOSTS,
    files::{self, IGNITION_FILE, KUBECONFIG_FILE, TOKEN_FILE, TOKEN_PATH},
    find_annotated_object,
};
use crate::{
    cli::{
        options::Options,
        output,
        snapshot::{Snapshot, select_host},
    },
    cluster::host_credential::{self, HostAccount, RequestorAnnotation},
    report::TextWriter,
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  metal-csr-approver credentials create worker-0 worker-1 --output-directory credentials
  metal-csr-approver credentials create --all --output-directory credentials --dry-run")]
pub(in crate::cli) struct Args {
    /// The hosts, by object name or hostname
    #[arg(value_name = "HOST", required_unless_present = "all", conflicts_with = "all")]
    hosts: Vec<String>,
    /// Every live host, except Cluster API Machines, which have their own join tokens
    #[arg(long)]
    all: bool,
    /// Where to write each host's token, bootstrap kubeconfig and Ignition fragment
    #[arg(long, value_name = "DIR")]
    output_directory: PathBuf,
    /// The API server as the hosts reach it [default: OpenShift's internal URL, else the kubeconfig's]
    #[arg(long, value_name = "URL", value_parser = parse_server_url)]
    server: Option<String>,
    /// Check and print what would be done, and write nothing
    #[arg(long)]
    dry_run: bool,
}

fn parse_server_url(text: &str) -> Result<String, &'static str> {
    let is_valid = text.parse::<http::Uri>().is_ok_and(|url| url.scheme_str() == Some("https"));
    is_valid.then(|| text.into()).ok_or("expected https://HOST:PORT")
}

struct HostPlan<'a> {
    host: &'a Host,
    account: HostAccount,
    /// `None` for a host that only the policy lists.
    annotation: Option<RequestorAnnotation>,
}

/// Sorted by ID, without duplicates.
fn select_hosts<'a>(store: &'a Store, args: &Args) -> anyhow::Result<Vec<&'a Host>> {
    let is_included = |host: &&Host| args.all && host.is_live() && host.get_record(Kind::ClusterApiMachine).is_none();
    let mut hosts: Vec<_> = store.get_inventory().list_hosts().filter(is_included).collect();
    for selector in &args.hosts {
        hosts.push(select_host(store, selector)?);
    }
    ensure!(!hosts.is_empty(), "--all matches no host: it selects live hosts that are not Cluster API Machines");
    let hosts_by_id: BTreeMap<_, _> = hosts.into_iter().map(|host| (host.format_id(), host)).collect();
    Ok(hosts_by_id.into_values().collect())
}

async fn plan_host<'a>(clusters: &Clusters, host: &'a Host) -> anyhow::Result<HostPlan<'a>> {
    ensure!(
        host.status.is_trusted(),
        "host {host} is invalid, unapproved or another cluster's; see `metal-csr-approver hosts`"
    );
    let account = HostAccount::new(&host.format_id());
    account.check_not_auto_approved(&clusters.main).await?;
    let Some(key) = find_annotated_object(host) else {
        ensure!(
            host.get_record(Kind::PolicyHost).is_some(),
            "host {host} has no BareMetalHost, Agent, Machine or policy entry"
        );
        return Ok(HostPlan { host, account, annotation: None });
    };
    let annotation = RequestorAnnotation::read(&clusters.inventory, key).await?;
    if let Some(other) = annotation.value.as_ref().filter(|value| **value != account.format_username()) {
        bail!(
            "{key} already declares the requestor {}; remove its annotation {REQUESTOR_ANNOTATION} first",
            text::quote_text(other)
        );
    }
    Ok(HostPlan { host, account, annotation: Some(annotation) })
}

pub(super) async fn run(options: &Options, args: &Args) -> anyhow::Result<()> {
    let clusters = options.connect()?;
    let store = Snapshot::load_live(options, options.build_settings()?, &clusters).await?.store;
    let hosts = select_hosts(&store, args)?;
    host_credential::check_shared_objects(&clusters.main).await?;
    let plans = stream::iter(hosts).map(|host| plan_host(&clusters, host));
    let plans: Vec<_> = plans.buffered(MAX_CONCURRENT_HOSTS).try_collect().await?;
    let server_url = match &args.server {
        Some(url) => url.clone(),
        None => host_credential::read_internal_server_url(&clusters)
            .await?
            .unwrap_or_else(|| clusters.main.get_server().into()),
    };
    if !args.dry_run {
        files::create_private_directory(&args.output_directory)?;
        host_credential::create_shared_objects(&clusters.main).await?;
    }
    let apply_plan = async |plan: &HostPlan| -> anyhow::Result<String> {
        let (directory, username) = (args.output_directory.join(&plan.account.host_id), plan.account.format_username());
        if !args.dry_run {
            let credential = plan.account.create_credential(&clusters.main).await?;
            files::write_files(&directory, &credential, &server_url, store.is_openshift())?;
            // Runs last, because the host then rejects every other credential.
            if let Some(annotation) = plan.annotation.as_ref().filter(|annotation| annotation.value.is_none()) {
                annotation.write(&clusters.inventory, &username).await?;
            }
        }
        Ok(render_host(plan, &directory, args.dry_run))
    };
    let mut results = stream::iter(&plans).map(apply_plan).buffered(MAX_CONCURRENT_HOSTS);
    while let Some(result) = results.next().await {
        output::print_text(&result.map_err(|error| error.context("incomplete, and safe to run again"))?)?;
    }
    output::print_text(&render_instructions(&plans, args, &server_url, store.is_openshift()))
}

fn render_host(plan: &HostPlan, directory: &Path, is_dry_run: bool) -> String {
    let (write_verb, declare_verb) = if is_dry_run { ("would write", "would declare") } else { ("wrote", "declared") };
    let declaration =
        find_annotated_object(plan.host).map_or_default(|key| format!(" and {declare_verb} its requestor on {key}"));
    text::escape_text(&format!("{}: {write_verb} {}/{declaration}", plan.host, directory.display())) + "\n"
}

fn render_instructions(plans: &[HostPlan], args: &Args, server_url: &str, is_openshift: bool) -> String {
    let mut writer = TextWriter::new(output::get_terminal_width());
    let mut listed_plans = plans.iter().filter(|plan| plan.annotation.is_none()).peekable();
    if listed_plans.peek().is_some() {
        writer.write_heading(
            "Add each requestor to its host's entry in the policy. Until then the credential admits nothing.",
        );
        writer.write_command(0, "hosts:");
        for plan in listed_plans {
            writer.write_command(2, &format!("- name: {:?}", plan.host.get_primary_record().key.name));
            writer.write_command(4, &format!("requestor: {}", plan.account.format_username()));
        }
    }
    if args.dry_run {
        writer.write_heading(&format!(
            "Dry run: nothing was written. The kubeconfigs would name the API server {server_url}."
        ));
        return "\n".to_owned() + &writer.finish();
    }
    let host_id = if let [plan] = plans { &plan.account.host_id } else { "HOST" };
    let directory = args.output_directory.join(host_id);
    let login = if is_openshift { "core@ADDRESS" } else { "ADDRESS" };
    writer.write_heading(
        "A host accepts only its declared requestor, so install the files before it next needs to bootstrap.",
    );
    writer.write_line("On a joined host, with no restart:");
    for (name, target) in [(TOKEN_FILE, TOKEN_PATH), (KUBECONFIG_FILE, files::get_kubeconfig_path(is_openshift))] {
        let source = quote_shell_argument(&directory.join(name).display().to_string());
        writer.write_command(2, &format!("ssh {login} sudo install -m 600 /dev/stdin {target} < {source}"));
    }
    writer.write_line(&format!(
        "On a new host, merge {IGNITION_FILE} as the last entry of ignition.config.merge in its user data."
    ));
    writer.write_line(&format!("The kubeconfigs name the API server {server_url}; --server changes it."));
    "\n".to_owned() + &writer.finish()
}
