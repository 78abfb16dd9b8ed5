//! Selects the settings of every command but `run`: `--policy`, else the environment, else the
//! installed controller's, else the defaults with the saved fixes.

use std::{fmt, net::IpAddr};

use anyhow::{Context, anyhow, bail, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use rules::{
    model::{address, admission_record::RECORD_NAMESPACE},
    policy::{
        Policy, Renewal,
        settings::{Settings, ValueSource},
    },
    text,
};
use serde::Serialize;
use writer::kubernetes::{Clusters, backoff::retry_with_backoff};

use super::{
    controller_selection::{Candidates, select_controller},
    controller_settings::{
        get_policy_text, locate_ca_file, parse_arguments, parse_controller_policy,
    },
    options::{
        CommandTarget, ControllerChoice, OPT_OUT_HINT, Options, POLICY_VARIABLE, list_policy_values,
    },
    output,
};
use crate::{
    cluster::{
        installation::Installation,
        saved_fixes::{self, CONFIG_MAP_NAME, InventoryFlags, SavedFixes},
    },
    report::draft::BasePolicy,
};

/// Where the settings came from, before the flags were added.
#[derive(Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase", tag = "type")]
pub(super) enum SettingsOrigin {
    Defaults,
    SavedFixes,
    PolicyFlag { path: String },
    Environment { path: String },
    Controller { deployment: String },
}

impl fmt::Display for SettingsOrigin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Defaults => f.write_str("the default settings"),
            Self::SavedFixes => write!(
                f,
                "the saved fixes in ConfigMap {RECORD_NAMESPACE}/{CONFIG_MAP_NAME}"
            ),
            Self::PolicyFlag { path } => write!(f, "policy {path}"),
            Self::Environment { path } => write!(f, "policy {path}, from {POLICY_VARIABLE}"),
            Self::Controller { deployment } => write!(f, "the settings of controller {deployment}"),
        }
    }
}

/// For one command line, two readings are equal unless the adopted settings have changed.
#[derive(Clone, PartialEq, Eq, Serialize)]
pub(super) struct SettingsSource {
    pub origin: SettingsOrigin,
    /// What was not adopted, and why.
    pub notes: Vec<String>,
    /// The policy file of an adopted controller, or the saved fixes as one.
    #[serde(skip)]
    pub adopted_policy_text: Option<String>,
    /// The keys of that file that were not adopted as written.
    #[serde(skip)]
    omitted_keys: Vec<&'static str>,
    #[serde(skip)]
    controller_arguments: Vec<String>,
    /// The saved inventory flags, if they were adopted.
    #[serde(skip)]
    saved_inventory: Option<InventoryFlags>,
}

impl SettingsSource {
    pub(super) fn from_options(options: &Options) -> Self {
        let origin = match options
            .policy
            .as_ref()
            .map(|path| path.display().to_string())
        {
            Some(path) if options.is_policy_from_variable => SettingsOrigin::Environment { path },
            Some(path) => SettingsOrigin::PolicyFlag { path },
            None => SettingsOrigin::Defaults,
        };
        Self {
            origin,
            notes: Vec::new(),
            adopted_policy_text: None,
            omitted_keys: Vec::new(),
            controller_arguments: Vec::new(),
            saved_inventory: None,
        }
    }

    /// `policy_text` is that of `--policy`.
    pub(super) fn get_base_policy<'a>(&'a self, policy_text: Option<&'a str>) -> BasePolicy<'a> {
        let yaml = policy_text
            .or(self.adopted_policy_text.as_deref())
            .unwrap_or("{}");
        BasePolicy {
            yaml,
            omitted_keys: &self.omitted_keys,
        }
    }

    /// Applies the saved inventory flags of `previous` to `settings`, if they have been removed
    /// since. They can restrict what is approved.
    pub(super) fn keep_saved_inventory(
        &mut self,
        previous: &Self,
        options: &Options,
        settings: &mut Settings,
    ) {
        let is_replaced = self.saved_inventory.is_some()
            || matches!(self.origin, SettingsOrigin::Controller { .. });
        let (Some(flags), false) = (&previous.saved_inventory, is_replaced) else {
            return;
        };
        let mut options = options.clone();
        options.inherit_inventory_flags(flags);
        let InventoryFlags {
            namespaces,
            cluster_names,
            ..
        } = options.get_inventory_flags();
        settings.namespaces = namespaces.into_iter().collect();
        settings.cluster_names = cluster_names;
        self.saved_inventory = Some(flags.clone());
        self.notes
            .push("the removed inventory flags stay in effect".into());
    }

    /// The origin and the notes.
    pub(super) fn describe(&self) -> String {
        [vec![self.origin.to_string()], self.notes.clone()]
            .concat()
            .join("; ")
    }

    /// Prints nothing if the command line alone determines the settings.
    pub(super) fn print_note(&self) {
        let is_evident = matches!(
            self.origin,
            SettingsOrigin::Defaults | SettingsOrigin::PolicyFlag { .. }
        );
        if !is_evident || !self.notes.is_empty() {
            output::print_diagnostic("note", &format!("using {}", self.describe()));
        }
    }
}

/// Like [`read_live_settings`], and prints which settings apply.
pub(super) async fn resolve_live_settings(
    options: &Options,
    settings: Settings,
    clusters: &Clusters,
) -> anyhow::Result<(Settings, SettingsSource)> {
    let (settings, source) = read_live_settings(options, settings, clusters).await?;
    source.print_note();
    Ok((settings, source))
}

/// `settings` are those of the command line. An error that is an `ApiError` may be transient.
pub(super) async fn read_live_settings(
    options: &Options,
    settings: Settings,
    clusters: &Clusters,
) -> anyhow::Result<(Settings, SettingsSource)> {
    let mut resolver = Resolver {
        options,
        source: SettingsSource::from_options(options),
        settings,
    };
    resolver.settings.flags.server_address = parse_server_address(clusters.main.get_server());
    if options.policy.is_some() {
        return Ok(resolver.into_result());
    }
    let (candidates, saved) = tokio::join!(
        Box::pin(resolver.read_candidates(clusters)),
        Box::pin(saved_fixes::read_config_map(&clusters.main))
    );
    if let Some(candidates) = candidates? {
        resolver.adopt_controller(&candidates)?;
    }
    if resolver.source.origin == SettingsOrigin::Defaults {
        match saved {
            // Their inventory flags can restrict what is approved, so otherwise it is an error.
            // `approve --wait` retries it, because a server that is starting refuses too.
            Err(error) if error.get_status_code() == Some(403) && !options.forbids_fallback => {
                resolver.source.notes.push(format!(
                    "cannot read saved fixes without permission to {}",
                    error.operation
                ));
            }
            result => resolver
                .adopt_saved_fixes(result?.as_ref(), Some(options.has_remote_inventory()))?,
        }
    }
    Ok(resolver.into_result())
}

fn parse_server_address(url: &str) -> Option<IpAddr> {
    address::parse_address(
        url.parse::<http::Uri>()
            .ok()?
            .host()?
            .trim_matches(['[', ']']),
    )
}

/// Like [`resolve_live_settings`], for the controllers and the saved fixes in a dump.
pub(super) fn resolve_dump_settings(
    options: &Options,
    settings: Settings,
    candidates: &Candidates,
    saved: Option<&ConfigMap>,
) -> anyhow::Result<(Settings, SettingsSource)> {
    let mut resolver = Resolver {
        options,
        source: SettingsSource::from_options(options),
        settings,
    };
    if options.policy.is_none() {
        match resolver.adopt_from_dump(candidates, saved) {
            // A dump is often incomplete, and nothing is approved from it.
            Err(error) if options.get_named_controller().is_none() && !options.forbids_fallback => {
                resolver
                    .source
                    .notes
                    .push(text::format_error_chain(error.as_ref()));
            }
            result => result?,
        }
    }
    resolver.source.print_note();
    Ok(resolver.into_result())
}

/// Each `adopt` method changes `settings` only on success.
struct Resolver<'a> {
    options: &'a Options,
    settings: Settings,
    source: SettingsSource,
}

impl Resolver<'_> {
    fn into_result(self) -> (Settings, SettingsSource) {
        (self.settings, self.source)
    }

    /// `None` if the command continues without looking for a controller.
    async fn read_candidates(&mut self, clusters: &Clusters) -> anyhow::Result<Option<Candidates>> {
        let (options, settings) = (self.options, &self.settings);
        if options.controller == Some(ControllerChoice::None) {
            return Ok(None);
        }
        let error = match retry_with_backoff(async || {
            Box::pin(Candidates::read_live(options, settings, clusters)).await
        })
        .await
        {
            Ok(candidates) => return Ok(Some(candidates)),
            Err(error) => error,
        };
        let may_use_defaults = options.controller.is_none() && !options.forbids_fallback;
        match error.get_status_code() {
            Some(403) if may_use_defaults => {
                let note = format!(
                    "cannot look for a controller's without permission to {}",
                    error.operation
                );
                self.source.notes.push(note);
                Ok(None)
            }
            Some(403 | 500..) => {
                bail!("cannot look for a controller's settings: {error}; {OPT_OUT_HINT}")
            }
            _ => Err(error.into()),
        }
    }

    fn adopt_from_dump(
        &mut self,
        candidates: &Candidates,
        saved: Option<&ConfigMap>,
    ) -> anyhow::Result<()> {
        if self.options.controller != Some(ControllerChoice::None) {
            self.adopt_controller(candidates)?;
        }
        if self.source.origin == SettingsOrigin::Defaults {
            self.adopt_saved_fixes(saved, None)?;
        }
        Ok(())
    }

    fn adopt_controller(&mut self, candidates: &Candidates) -> anyhow::Result<()> {
        let Some(installation) =
            select_controller(self.options, candidates, &mut self.source.notes)?
        else {
            return Ok(());
        };
        let id = installation.format_id();
        let read_controller = || {
            let controller = parse_arguments(installation)?.options;
            ensure!(
                candidates.are_hosted || !controller.has_cluster_flag(),
                "it decides the CSRs of another cluster"
            );
            let policy_text = get_policy_text(installation, &controller)?;
            Ok((
                parse_controller_policy(policy_text)?,
                policy_text,
                controller,
            ))
        };
        let (mut policy, policy_text, controller) = read_controller().map_err(|error| {
            anyhow!("cannot adopt the settings of controller {id}: {error}; {OPT_OUT_HINT}")
        })?;
        let flag_sources = controller.extend_policy(&mut policy, ValueSource::ControllerFlag);
        self.omit_unusable_keys(&mut policy, installation, candidates);
        if self.settings.recovery.is_some() && !(policy.approve_client && policy.approve_serving) {
            (policy.approve_client, policy.approve_serving) = (true, true);
            self.source
                .notes
                .push("--recover overrides its approveClient and approveServing".into());
        }
        let mut options = self.options.clone();
        // Namespaces and cluster names have a meaning only in the cluster that holds the inventory.
        if candidates.is_dump || controller.has_remote_inventory() == options.has_remote_inventory()
        {
            options.inherit_inventory_flags(&controller.get_inventory_flags());
        } else {
            let note = "its inventory flags are not adopted, because it reads inventory from a \
                        different cluster";
            self.source.notes.push(note.into());
        }
        self.replace_settings(&options, policy)?;
        self.settings.flags.value_sources.extend(flag_sources);
        self.source.adopted_policy_text = Some(policy_text.into());
        self.settings.flags.has_controller_policy = true;
        self.source.controller_arguments = installation.expand_arguments();
        self.source.origin = SettingsOrigin::Controller { deployment: id };
        Ok(())
    }

    /// Removes or replaces the settings of a controller that this process cannot use as written.
    fn omit_unusable_keys(
        &mut self,
        policy: &mut Policy,
        installation: &Installation,
        candidates: &Candidates,
    ) {
        let SettingsSource {
            notes,
            omitted_keys,
            ..
        } = &mut self.source;
        if candidates.are_hosted {
            notes.push("it runs in the inventory's cluster".into());
        }
        if candidates.is_dump {
            omitted_keys.extend(
                std::mem::take(&mut policy.dns_servers)
                    .first()
                    .map(|_| "dnsServers"),
            );
            omitted_keys.extend(policy.renewal.take().map(|_| "renewal"));
            if !omitted_keys.is_empty() {
                notes.push("its dnsServers and renewal are not adopted from a dump".into());
            }
        } else if let Some(Renewal::CaFile(path)) = &policy.renewal {
            // Lookups read a ConfigMap from the cluster that holds the CSRs.
            policy.renewal = if candidates.are_hosted {
                None
            } else {
                locate_ca_file(installation, path)
            };
            omitted_keys.push("renewal");
            if policy.renewal.is_none() {
                notes.push(
                    "its kubelet CA is a file in its pod: pass a copy with --kubelet-ca".into(),
                );
            }
        }
    }

    /// `has_remote_inventory` is `None` for a dump, which may hold the objects of both clusters.
    fn adopt_saved_fixes(
        &mut self,
        config_map: Option<&ConfigMap>,
        has_remote_inventory: Option<bool>,
    ) -> anyhow::Result<()> {
        let fixes = SavedFixes::parse(config_map)?;
        if fixes.is_empty() {
            return Ok(());
        }
        let context = || format!("cannot adopt {}", SettingsOrigin::SavedFixes);
        let policy_text = fixes.render_policy().with_context(context)?;
        let policy = Policy::parse(&policy_text).with_context(context)?;
        let saved_sources: Vec<_> = list_policy_values(&policy)
            .map(|value| (value, ValueSource::SavedFix))
            .collect();
        let mut options = self.options.clone();
        if let Some(flags) = fixes.inventory.as_ref().map(|inventory| &inventory.value) {
            if has_remote_inventory.is_none_or(|is_remote| is_remote == flags.remote) {
                options.inherit_inventory_flags(flags);
                self.source.saved_inventory = Some(flags.clone());
            } else {
                let note = "their inventory flags are not adopted, because they describe a \
                            different cluster";
                self.source.notes.push(note.into());
            }
        }
        self.replace_settings(&options, policy)?;
        self.settings.flags.value_sources.extend(saved_sources);
        self.source.adopted_policy_text = Some(policy_text);
        self.source.origin = SettingsOrigin::SavedFixes;
        Ok(())
    }

    /// `options` are the command's own, with the adopted inventory flags.
    fn replace_settings(&mut self, options: &Options, policy: Policy) -> anyhow::Result<()> {
        let adopted = options.merge_settings(policy, CommandTarget::Local)?;
        let settings = &mut self.settings;
        settings.policy = adopted.policy;
        settings.namespaces = adopted.namespaces;
        settings.cluster_names = adopted.cluster_names;
        // The other `flags` stay: a suggested command with the same flags adopts the same settings.
        settings.flags.cluster_and_inventory = adopted.flags.cluster_and_inventory;
        settings.flags.value_sources = adopted.flags.value_sources;
        Ok(())
    }
}
