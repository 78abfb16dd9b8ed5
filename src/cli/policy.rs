//! `policy check`, `policy show` and `policy schema`.

use std::path::{Path, PathBuf};

use anyhow::Context;
use rules::{
    policy::{Policy, settings::Settings},
    text,
};
use serde_json::{Value, json};

use super::{
    Exit,
    options::{Options, format_flag, read_policy},
    output,
    settings_source::{SettingsSource, resolve_live_settings},
    source::Source,
};
use crate::{dump::WholeObjectFilter, report::Format};

const SHOW_HEADER_PREFIXES: [&str; 3] = ["Source:", "EXTRA_ARGS=", "Chart values:"];

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Check a policy file, with no cluster
    #[command(after_help = "Example:\n  metal-csr-approver policy check policy.yaml")]
    Check {
        /// The file [default: --policy, else $METAL_CSR_APPROVER_POLICY]
        file: Option<PathBuf>,
    },
    /// Print the settings in effect and their source, as a policy for the chart or the systemd unit
    #[command(after_help = "Example:\n  metal-csr-approver policy show > policy.yaml")]
    Show {
        #[command(flatten)]
        source: Source,
    },
    /// Print the JSON Schema of policy files
    Schema,
}

pub(super) async fn run(options: &Options, command: &Command) -> anyhow::Result<Exit> {
    match command {
        Command::Check { file } => {
            check_policy(
                file.as_ref()
                    .or(options.policy.as_ref())
                    .context("name the policy file to check")?,
            )?;
        }
        Command::Show { source } => show_policy(options, source).await?,
        Command::Schema => output::print_text(
            &(serde_json::to_string_pretty(&schemars::schema_for!(Policy))? + "\n"),
        )?,
    }
    Ok(Exit::Success)
}

fn check_policy(path: &Path) -> anyhow::Result<()> {
    let policy = read_policy(path)?;
    list_warnings(&policy)
        .iter()
        .for_each(|warning| output::print_diagnostic("warning", warning));
    let closed_clause = match policy
        .hosts
        .iter()
        .filter(|host| host.join_until.is_none())
        .count()
    {
        0 => String::new(),
        count => {
            format!(", {count} with no joinUntil, which only a host with no inventory object needs")
        }
    };
    let host_count = text::format_count(policy.hosts.len(), "listed host");
    let summary = format!("{} is valid: {host_count}{closed_clause}.", path.display());
    output::print_text(&(text::escape_text(&summary) + "\n"))
}

fn list_warnings(policy: &Policy) -> Vec<String> {
    let mut warnings = Vec::new();
    for range in policy
        .address_ranges
        .iter()
        .filter(|range| range.0.is_wider_than_site())
    {
        warnings.push(format!(
            "addressRanges has {}: any node can get a certificate for any address in it that no \
             other host or Node has. Narrow it to the hosts' DHCP pool.",
            range.0
        ));
    }
    for host in &policy.hosts {
        for address in &host.addresses {
            if let Some(range) = policy
                .reserved_addresses
                .iter()
                .find(|range| range.0.contains(&address.0))
            {
                warnings.push(format!(
                    "host {} lists {}, which reservedAddresses reserves with {}, so its serving \
                     CSRs for that address are held. Remove it from one of the two.",
                    host.name.0, address.0, range.0
                ));
            }
        }
    }
    warnings
}

async fn show_policy(options: &Options, source: &Source) -> anyhow::Result<()> {
    let (settings, policy_text) = options.build_settings_with_text()?;
    let (settings, settings_source) = if source.is_dump() {
        let dump = source.read_dump(options, &settings, WholeObjectFilter::default())?;
        let (settings, settings_source, _) = dump.resolve_settings(options, settings)?;
        (settings, settings_source)
    } else if options.policy.is_some() {
        (settings, SettingsSource::from_options(options))
    } else {
        resolve_live_settings(options, settings, &options.connect()?).await?
    };
    let base = settings_source.get_base_policy(policy_text.as_deref());
    let mut document = base
        .build_document(&settings.policy)
        .context("cannot read the policy in effect")?;
    document.remove_comments(|comment| {
        SHOW_HEADER_PREFIXES
            .iter()
            .any(|prefix| comment.starts_with(prefix))
    });
    let yaml = document.render_yaml(&format_header(&settings, &settings_source));
    if source.output != Format::Json {
        return output::print_text(&yaml);
    }
    let report = json!({
        "source": settings_source,
        "inventoryNamespaces": settings.namespaces,
        "clusterNames": settings.cluster_names,
        "policy": serde_saphyr::from_str_with_options::<Value>(&yaml, rules::policy::build_yaml_options())?,
    });
    output::print_text(&format!("{report:#}\n"))
}

/// The settings that a policy file cannot hold, as comments.
fn format_header(settings: &Settings, settings_source: &SettingsSource) -> String {
    let flags = format_flag("inventory-namespace", &settings.namespaces)
        + &format_flag("cluster-name", &settings.cluster_names);
    let values =
        json!({"inventoryNamespaces": settings.namespaces, "clusterNames": settings.cluster_names});
    let [source_prefix, unit_prefix, chart_prefix] = SHOW_HEADER_PREFIXES;
    let lines = [
        format!("{source_prefix} {}", settings_source.describe()),
        format!("{chart_prefix} {values}"),
        format!("{unit_prefix}{}", flags.trim_start()),
    ];
    lines
        .map(|line| format!("# {}\n", text::escape_text(&line)))
        .concat()
}
