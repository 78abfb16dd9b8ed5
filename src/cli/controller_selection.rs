//! Selects the installed controller whose settings a command may adopt.

use anyhow::{Context, bail};
use rules::{policy::settings::Settings, text};
use writer::kubernetes::{ApiError, Clusters};

use super::{
    controller_settings::parse_arguments,
    options::{ControllerChoice, OPT_OUT_HINT, Options},
};
use crate::cluster::installation::{
    Installation, list_authorized_installations, read_installation,
};

const DEFAULT_CONTROLLER_NAMESPACE: &str = "metal-csr-approver";
const HOSTED_HINT: &str = "a hosted cluster's controller is adopted if --controller names it, it \
                           runs in an --inventory-namespace, and it has this --cluster-name";

/// The controllers that could be adopted.
pub(super) struct Candidates {
    installations: Vec<Installation>,
    pub is_dump: bool,
    /// Whether they are in the inventory's cluster, and decide the CSRs of a hosted one.
    pub are_hosted: bool,
}

/// The controller that `--controller` names, if it could be a hosted cluster's. No binding there
/// shows that it is authorized, so it must be in an inventory namespace, whose administrators
/// decide who is admitted anyway.
pub(super) fn get_hosted_controller_id<'a>(
    options: &'a Options,
    settings: &Settings,
) -> Option<(&'a str, &'a str)> {
    options
        .get_named_controller()
        .filter(|(namespace, _)| settings.namespaces.contains(*namespace))
}

/// The named controller among the inventory cluster's `installations`, if it decides this cluster's
/// CSRs.
fn select_hosted_controller(
    options: &Options,
    settings: &Settings,
    installations: Vec<Installation>,
) -> Option<Installation> {
    let id = get_hosted_controller_id(options, settings)?;
    let installation = installations
        .into_iter()
        .find(|candidate| (&*candidate.namespace, &*candidate.name) == id)?;
    // Unreadable arguments are an error when the controller is adopted.
    match parse_arguments(&installation) {
        Ok(arguments)
            if !arguments
                .options
                .is_hosted_controller_of(&settings.cluster_names) =>
        {
            None
        }
        _ => Some(installation),
    }
}

impl Candidates {
    /// `hosted_installations` are those in `--inventory-from`.
    pub(super) fn from_dump(
        options: &Options,
        settings: &Settings,
        installations: Vec<Installation>,
        hosted_installations: Vec<Installation>,
    ) -> Self {
        match select_hosted_controller(options, settings, hosted_installations) {
            Some(hosted) => Self {
                installations: vec![hosted],
                is_dump: true,
                are_hosted: true,
            },
            None => Self {
                installations,
                is_dump: true,
                are_hosted: false,
            },
        }
    }

    pub(super) async fn read_live(
        options: &Options,
        settings: &Settings,
        clusters: &Clusters,
    ) -> Result<Self, ApiError> {
        if options.has_remote_inventory()
            && let Some((namespace, name)) = get_hosted_controller_id(options, settings)
            && let Some(installation) =
                read_installation(&clusters.inventory, namespace, name).await?
            && let Some(hosted) = select_hosted_controller(options, settings, vec![installation])
        {
            return Ok(Self {
                installations: vec![hosted],
                is_dump: false,
                are_hosted: true,
            });
        }
        Ok(Self {
            installations: list_authorized_installations(&clusters.main).await?,
            is_dump: false,
            are_hosted: false,
        })
    }
}

/// The controller that `--controller` names, or else the one that approves for this cluster.
pub(super) fn select_controller<'a>(
    options: &Options,
    Candidates {
        installations,
        is_dump,
        ..
    }: &'a Candidates,
    notes: &mut Vec<String>,
) -> anyhow::Result<Option<&'a Installation>> {
    if let Some(ControllerChoice::Deployment(id)) = &options.controller {
        let installation = installations
            .iter()
            .find(|installation| installation.format_id() == *id);
        let condition = if *is_dump {
            "in the dump"
        } else {
            "with a ClusterRoleBinding that authorizes it to approve"
        };
        let hint = if options.has_cluster_name() {
            format!("; {HOSTED_HINT}")
        } else {
            String::new()
        };
        return installation.map(Some).with_context(|| {
            format!("--controller {id}: found no such controller {condition}{hint}")
        });
    }
    let mut candidates = Vec::new();
    let mut stopped_id = None;
    for installation in installations {
        let id = installation.format_id();
        match parse_arguments(installation) {
            // It decides the CSRs of a hosted cluster.
            Ok(arguments) if arguments.options.has_cluster_flag() => {}
            Ok(arguments) if arguments.is_dry_run => {
                notes.push(format!(
                    "skipped dry-run controller {id}, which --controller selects"
                ));
            }
            // It may have been stopped because of its policy.
            _ if installation.replica_count == 0 => {
                notes.push(format!(
                    "skipped stopped controller {id}, which --controller selects"
                ));
                stopped_id = Some(id);
            }
            // A dump need not show who is authorized, and any user can create such objects in a
            // namespace of theirs.
            _ if *is_dump && installation.namespace != DEFAULT_CONTROLLER_NAMESPACE => {
                notes.push(format!(
                    "skipped unverified controller {id}, which --controller selects"
                ));
            }
            _ => candidates.push(installation),
        }
    }
    if candidates.len() > 1 {
        let ids = text::format_list(
            candidates
                .iter()
                .map(|installation| installation.format_id()),
        );
        bail!(
            "several controllers are installed ({ids}): select one with --controller, or \
             {OPT_OUT_HINT}"
        );
    }
    if let Some(id) = stopped_id
        && candidates.is_empty()
        && options.forbids_fallback
    {
        bail!(
            "controller {id} is scaled to zero, and the defaults may admit more than its policy: \
             adopt its settings with --controller {id}, or {OPT_OUT_HINT}"
        );
    }
    if candidates.is_empty() && options.has_remote_inventory() {
        notes.push(HOSTED_HINT.into());
    }
    Ok(candidates.pop())
}
