//! Selects the settings of every command but `run`: `--policy`, else the environment, else the installed controller's.

use std::fmt;

use anyhow::{bail, ensure};
use rules::{
    policy::{Renewal, settings::Settings},
    text,
};
use serde::Serialize;
use writer::kubernetes::{Clusters, backoff::retry_with_backoff};

use super::{
    controller_selection::{Candidates, ControllerChoice, OPT_OUT_HINT, select_controller},
    controller_settings::{build_policy, get_policy_text, locate_ca_file, parse_arguments},
    options::{CommandTarget, Options, POLICY_VARIABLE},
    output,
};

/// Where the settings came from, before the flags were added.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase", tag = "type")]
pub(super) enum SettingsOrigin {
    Defaults,
    PolicyFlag { path: String },
    Environment { path: String },
    Controller { deployment: String },
}

impl fmt::Display for SettingsOrigin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Defaults => f.write_str("the default settings"),
            Self::PolicyFlag { path } => write!(f, "policy {path}"),
            Self::Environment { path } => write!(f, "policy {path}, from {POLICY_VARIABLE}"),
            Self::Controller { deployment } => write!(f, "the settings of controller {deployment}"),
        }
    }
}

#[derive(Clone, Serialize)]
pub(super) struct SettingsSource {
    pub origin: SettingsOrigin,
    /// What was not adopted, and why.
    pub notes: Vec<String>,
    /// The policy file of an adopted controller. Otherwise empty.
    #[serde(skip)]
    pub controller_policy_text: String,
    /// The keys of that file that were not adopted as written.
    #[serde(skip)]
    pub omitted_keys: Vec<&'static str>,
}

impl SettingsSource {
    fn from_options(options: &Options) -> Self {
        let origin = match options.policy.as_ref().map(|path| path.display().to_string()) {
            Some(path) if options.is_policy_from_variable => SettingsOrigin::Environment { path },
            Some(path) => SettingsOrigin::PolicyFlag { path },
            None => SettingsOrigin::Defaults,
        };
        Self { origin, notes: Vec::new(), controller_policy_text: String::new(), omitted_keys: Vec::new() }
    }

    /// Prints nothing if the command line alone determines the settings.
    fn print_note(&self) {
        if !self.notes.is_empty()
            || !matches!(self.origin, SettingsOrigin::Defaults | SettingsOrigin::PolicyFlag { .. })
        {
            let parts = [vec![format!("using {}", self.origin)], self.notes.clone()];
            output::print_diagnostic("note", &parts.concat().join("; "));
        }
    }
}

fn should_adopt(options: &Options) -> bool {
    options.policy.is_none() && options.controller != Some(ControllerChoice::None)
}

/// `settings` are those of the command line. Prints which settings apply.
pub(super) async fn resolve_live_settings(
    options: &Options,
    mut settings: Settings,
    clusters: &Clusters,
) -> anyhow::Result<(Settings, SettingsSource)> {
    let mut source = SettingsSource::from_options(options);
    if should_adopt(options) {
        match retry_with_backoff(async || Candidates::read_live(options, &settings, clusters).await).await {
            Err(error) if error.get_status_code() == Some(403) && options.controller.is_none() => {
                source.notes.push(format!("cannot look for a controller's without permission to {}", error.operation));
            }
            Err(error) if error.get_status_code().is_some_and(|code| code >= 500) => {
                bail!("cannot look for a controller's settings: {error}; {OPT_OUT_HINT}");
            }
            result => adopt_settings(options, &result?, &mut settings, &mut source)?,
        }
    }
    source.print_note();
    Ok((settings, source))
}

/// Like [`resolve_live_settings`], for the controllers in a dump.
pub(super) fn resolve_dump_settings(
    options: &Options,
    mut settings: Settings,
    candidates: &Candidates,
) -> anyhow::Result<(Settings, SettingsSource)> {
    let mut source = SettingsSource::from_options(options);
    if should_adopt(options) {
        match adopt_settings(options, candidates, &mut settings, &mut source) {
            // A dump is often incomplete, and nothing is approved from it.
            Err(error) if options.controller.is_none() => source.notes.push(text::format_error_chain(error.as_ref())),
            result => result?,
        }
    }
    source.print_note();
    Ok((settings, source))
}

/// Changes `settings` only on success.
fn adopt_settings(
    options: &Options,
    candidates: &Candidates,
    settings: &mut Settings,
    source: &mut SettingsSource,
) -> anyhow::Result<()> {
    let Some(installation) = select_controller(options, candidates, &mut source.notes)? else { return Ok(()) };
    let id = installation.format_id();
    let read_controller = || {
        let controller = parse_arguments(installation)?.options;
        ensure!(candidates.are_hosted || !controller.has_cluster_flag(), "it decides the CSRs of another cluster");
        Ok((build_policy(installation, &controller)?, controller))
    };
    let (mut policy, controller) = read_controller()
        .map_err(|error| anyhow::anyhow!("cannot adopt the settings of controller {id}: {error}; {OPT_OUT_HINT}"))?;

    let (notes, mut omitted_keys) = (&mut source.notes, Vec::new());
    notes.extend(candidates.are_hosted.then(|| "it runs in the inventory's cluster".into()));
    if candidates.is_dump {
        omitted_keys.extend(std::mem::take(&mut policy.dns_servers).first().map(|_| "dnsServers"));
        omitted_keys.extend(policy.renewal.take().map(|_| "renewal"));
        if !omitted_keys.is_empty() {
            notes.push("its dnsServers and renewal are not adopted from a dump".into());
        }
    } else if let Some(Renewal::CaFile(path)) = &policy.renewal {
        // Lookups read a ConfigMap from the cluster that holds the CSRs.
        policy.renewal = locate_ca_file(installation, path).filter(|_| !candidates.are_hosted);
        omitted_keys.push("renewal");
        if policy.renewal.is_none() {
            notes.push("its kubelet CA is a file in its pod: pass a copy with --kubelet-ca".into());
        }
    }
    if settings.recovery.is_some() && !(policy.approve_client && policy.approve_serving) {
        (policy.approve_client, policy.approve_serving) = (true, true);
        notes.push("--recover overrides its approveClient and approveServing".into());
    }
    let mut merged_options = options.clone();
    // Namespaces and cluster names have a meaning only in the cluster that holds the controller's inventory.
    if candidates.is_dump || controller.has_remote_inventory() == options.has_remote_inventory() {
        merged_options = merged_options.with_inventory_flags_of(&controller);
    } else {
        notes.push("its inventory flags are not adopted, because it reads inventory from a different cluster".into());
    }
    let adopted = merged_options.merge_settings(policy, CommandTarget::Local)?;
    // The other `flags` stay: a suggested command with the same flags adopts the same settings.
    settings.flags.cluster_and_inventory = adopted.flags.cluster_and_inventory;
    (settings.policy, settings.namespaces, settings.cluster_names) =
        (adopted.policy, adopted.namespaces, adopted.cluster_names);
    source.controller_policy_text = get_policy_text(installation, &controller)?.into();
    source.omitted_keys = omitted_keys;
    source.origin = SettingsOrigin::Controller { deployment: id };
    Ok(())
}
