//! Reads a controller's command line and policy from its Deployment and ConfigMap.

use std::path::Path;

use anyhow::{Context, anyhow};
use clap::{CommandFactory, FromArgMatches};
use rules::policy::{Policy, Renewal};

use super::{Cli, options::Options};
use crate::cluster::installation::Installation;

#[derive(Clone)]
pub(super) struct ControllerArguments {
    pub options: Options,
    pub is_dry_run: bool,
}

/// Parses with the definition of `run`, so that every spelling of a flag means what it means to the
/// controller.
pub(super) fn parse_arguments(installation: &Installation) -> anyhow::Result<ControllerArguments> {
    // `--listen` contains `$(POD_IP)`, which only the kubelet can expand.
    let accept_any_text = |argument: clap::Arg| argument.value_parser(clap::value_parser!(String));
    let command = Cli::command()
        .no_binary_name(true)
        .mut_subcommand("run", |run| run.mut_arg("listen", accept_any_text));
    let matches = command
        .try_get_matches_from(installation.expand_arguments())
        .map_err(|error| {
            let message = error.to_string();
            anyhow!(
                "invalid arguments: {}",
                message
                    .lines()
                    .next()
                    .unwrap_or_default()
                    .trim_start_matches("error: ")
            )
        })?;
    let is_dry_run = matches
        .subcommand_matches("run")
        .context("its command is not `run`")?
        .get_flag("dry_run");
    Ok(ControllerArguments {
        options: Options::from_arg_matches(&matches)?,
        is_dry_run,
    })
}

/// The text of the controller's policy file, or `{}` if it has no `--policy`.
pub(super) fn get_policy_text<'a>(
    installation: &'a Installation,
    options: &Options,
) -> anyhow::Result<&'a str> {
    let Some(path) = &options.policy else {
        return Ok("{}");
    };
    let location = installation.locate_file(path);
    let (name, key) = location
        .with_context(|| format!("its policy {} is not in a ConfigMap volume", path.display()))?;
    let data = installation
        .config_maps
        .get(&name)
        .with_context(|| format!("its ConfigMap {name} is missing"))?;
    Ok(data
        .get(&key)
        .with_context(|| format!("its ConfigMap {name} has no key {key}"))?)
}

pub(super) fn parse_controller_policy(text: &str) -> anyhow::Result<Policy> {
    Policy::parse(text.trim_start_matches('\u{feff}'))
        .map_err(|error| anyhow!("invalid policy: {error}"))
}

/// The ConfigMap that a workstation can read in place of the controller's CA file, if that file
/// comes from one.
pub(super) fn locate_ca_file(installation: &Installation, path: &Path) -> Option<Renewal> {
    let (name, key) = installation.locate_file(path)?;
    let [preferred_key, fallback_key] = Renewal::CA_KEYS;
    let has_preferred_key = installation
        .config_maps
        .get(&name)
        .is_some_and(|data| data.contains_key(preferred_key));
    if key != preferred_key && (key != fallback_key || has_preferred_key) {
        return None;
    }
    format!("{}/{name}", installation.namespace)
        .parse()
        .ok()
        .map(Renewal::CaConfigMap)
}
