//! `--from` and `--inventory-from`: loads a dump, and warns about what it lacks.

use std::{collections::BTreeSet, path::PathBuf};

use analysis::distribution::Distribution;
use anyhow::ensure;
use jiff::Timestamp;
use rules::{
    model::{csr::Csr, resource::Kind},
    policy::settings::{DEFAULT_NAMESPACE, Settings},
    store::Store,
    text,
};

use super::{
    controller_selection::{Candidates, get_hosted_controller_id},
    options::{Options, format_flag},
    output,
    settings_source::{SettingsOrigin, SettingsSource, resolve_dump_settings},
};
use crate::{
    cluster::{installation::list_saved_installations, saved_fixes},
    dump::{Dump, DumpOptions, Objects, WholeObjectFilter},
    report::Format,
};

#[derive(clap::Args)]
pub(super) struct Source {
    /// Read saved objects and contact no cluster: YAML, JSON, a directory such as a must-gather, a
    /// tar or zip archive, or - for standard input; repeatable
    #[arg(long, value_name = "PATH")]
    from: Vec<PathBuf>,
    /// Read inventory from the saved objects of another cluster, such as a hub; repeatable
    #[arg(long, value_name = "PATH", requires = "from")]
    inventory_from: Vec<PathBuf>,
    /// How to print the result
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    pub(super) output: Format,
}

impl Source {
    pub(super) fn is_dump(&self) -> bool {
        !self.from.is_empty()
    }

    pub(super) fn describe_dump(&self) -> String {
        format!(
            "dump {}",
            text::format_list(self.from.iter().map(|path| path.display()))
        )
    }

    /// The flags that make a read-only command read the same dump.
    fn format_flags(&self) -> String {
        format_flag("from", self.from.iter().map(|path| path.display()))
            + &format_flag(
                "inventory-from",
                self.inventory_from.iter().map(|path| path.display()),
            )
    }

    /// Reads `--from` once, because it may be a pipe. `filter` selects what the command needs
    /// besides a store.
    pub(super) fn read_dump(
        &self,
        options: &Options,
        settings: &Settings,
        filter: WholeObjectFilter,
    ) -> anyhow::Result<SavedCluster<'_>> {
        ensure!(
            self.inventory_from.is_empty() || !settings.cluster_names.is_empty(),
            "--cluster-name is required with --inventory-from, which may hold other clusters' \
             hosts"
        );
        Ok(SavedCluster {
            source: self,
            objects: read_objects(&self.from, options, settings, filter)?,
        })
    }

    fn read_inventory_dump(
        &self,
        options: &Options,
        settings: &Settings,
    ) -> anyhow::Result<Option<Objects>> {
        let paths = Some(&self.inventory_from).filter(|paths| !paths.is_empty());
        paths
            .map(|paths| read_objects(paths, options, settings, WholeObjectFilter::default()))
            .transpose()
    }
}

fn read_objects(
    paths: &[PathBuf],
    options: &Options,
    settings: &Settings,
    mut filter: WholeObjectFilter,
) -> anyhow::Result<Objects> {
    filter.namespaces.extend(
        options
            .get_named_controller()
            .map(|(namespace, _)| namespace.into()),
    );
    let default_namespace = get_default_namespace(settings).into();
    let dump = Dump::read_paths(
        paths,
        DumpOptions {
            default_namespace,
            whole_objects: filter,
        },
    )?;
    dump.list_warnings()
        .for_each(|warning| output::print_diagnostic("warning", &warning));
    Ok(dump.objects)
}

pub(super) struct SavedCluster<'a> {
    source: &'a Source,
    pub objects: Objects,
}

impl SavedCluster<'_> {
    /// Also returns the objects of `--inventory-from`, if it was read to look for a controller.
    pub(super) fn resolve_settings(
        &self,
        options: &Options,
        mut settings: Settings,
    ) -> anyhow::Result<(Settings, SettingsSource, Option<Objects>)> {
        settings.flags.source = self.source.format_flags();
        let inventory = match get_hosted_controller_id(options, &settings) {
            Some(_) => self.source.read_inventory_dump(options, &settings)?,
            None => None,
        };
        let [installations, hosted] = [Some(&self.objects), inventory.as_ref()].map(|objects| {
            objects.map_or_default(|objects| list_saved_installations(&objects.whole_objects))
        });
        let candidates = Candidates::from_dump(options, &settings, installations, hosted);
        let saved = saved_fixes::find_config_map(&self.objects.whole_objects);
        let (settings, settings_source) =
            resolve_dump_settings(options, settings, &candidates, saved.as_ref())?;
        Ok((settings, settings_source, inventory))
    }

    /// Returns the store with the latest time in the dump, and the source of its settings.
    pub(super) fn build_store(
        self,
        options: &Options,
        settings: Settings,
    ) -> anyhow::Result<(Store, Timestamp, SettingsSource)> {
        let (settings, settings_source, mut inventory) =
            self.resolve_settings(options, settings)?;
        let Self {
            source,
            mut objects,
        } = self;
        if inventory.is_none() {
            // Only now is the adopted default namespace known.
            inventory = source.read_inventory_dump(options, &settings)?;
        }
        inventory
            .into_iter()
            .for_each(|inventory| objects.replace_inventory(inventory));
        warn_about_excluded_namespaces(&objects, &settings);
        let (saved_kinds, linked_kinds) = (objects.kinds.clone(), objects.list_missing_kinds());
        let (mut store, now) = (
            Store::new(settings),
            objects.latest_time.unwrap_or(Timestamp::UNIX_EPOCH),
        );
        let has_records = objects.kinds.contains(&Kind::AdmissionRecord);
        objects.load_store(&mut store);
        warn_about_missing_kinds(&store, &saved_kinds, linked_kinds);
        // Records exist only where this program has run, and they hold only client CSRs.
        let is_in_use = matches!(settings_source.origin, SettingsOrigin::Controller { .. })
            || store
                .get_csrs()
                .iter()
                .any(Csr::is_approved_by_this_program);
        if !has_records
            && is_in_use
            && store
                .get_csrs()
                .iter()
                .any(|csr| csr.is_pending() && csr.is_first_client())
        {
            warn_about_missing_records("a CSR that one of them holds may pass");
        }
        Ok((store, now, settings_source))
    }
}

pub(super) fn warn_about_missing_records(effect: &str) {
    print_missing_kinds("kubectl", &[Kind::AdmissionRecord], "", effect);
}

/// The namespace of inventory objects that have none.
fn get_default_namespace(settings: &Settings) -> &str {
    settings
        .namespaces
        .first()
        .map_or(DEFAULT_NAMESPACE, String::as_str)
}

fn warn_about_excluded_namespaces(objects: &Objects, settings: &Settings) {
    let namespaces = objects
        .list_keys()
        .filter(|key| key.kind.is_inventory())
        .map(|key| &*key.namespace);
    let excluded: BTreeSet<&str> = namespaces
        .filter(|namespace| !settings.namespaces.contains(*namespace))
        .collect();
    if !excluded.is_empty() {
        let namespaces = text::format_list(excluded.into_iter().map(text::quote_text));
        let message = format!(
            "inventory in namespace {namespaces} is not read; select it with --inventory-namespace"
        );
        output::print_diagnostic("warning", &message);
    }
}

/// A saved empty `List` does not name its kind, so a missing kind cannot be an error.
/// `linked_kinds` are those that saved objects refer to.
fn warn_about_missing_kinds(
    store: &Store,
    saved_kinds: &BTreeSet<Kind>,
    linked_kinds: BTreeSet<Kind>,
) {
    let (settings, distribution) = (&store.settings, Distribution::detect(store));
    let has_kind = |kind| saved_kinds.contains(&kind);
    let warn_if_missing = |kinds: &[Kind], effect: &str| {
        if !kinds.iter().copied().any(has_kind) {
            print_missing_kinds(
                distribution.get_cli_name(),
                kinds,
                get_default_namespace(settings),
                effect,
            );
        }
    };
    warn_if_missing(&[Kind::Csr], "no request is shown");
    warn_if_missing(&[Kind::Node], "every host is treated as not joined");
    // Elsewhere a cluster may well have no inventory objects.
    let has_hosts =
        saved_kinds.iter().any(|kind| kind.is_inventory()) || !settings.policy.hosts.is_empty();
    if distribution == Distribution::OpenShift && !has_hosts {
        warn_if_missing(
            &[Kind::BareMetalHost, Kind::Machine],
            "no request matches a host",
        );
    }
    for kind in linked_kinds {
        warn_if_missing(&[kind], "hosts are evaluated without them");
    }
    if has_kind(Kind::Dns) || has_kind(Kind::Infrastructure) {
        warn_if_missing(
            &[Kind::Dns],
            "the base domain is not trusted and serving requests are held",
        );
        warn_if_missing(&[Kind::Infrastructure], "serving requests are held");
    } else if has_kind(Kind::Machine) {
        warn_if_missing(
            &[Kind::Dns, Kind::Infrastructure],
            "the base domain is not trusted and no VIP is reserved",
        );
    }
    if has_kind(Kind::ClusterApiMachine) {
        warn_if_missing(
            &[Kind::ClusterApiCluster],
            "the control-plane endpoint is not reserved",
        );
    }
    if settings.recovery.is_some() || settings.policy.recover_until.is_some() {
        warn_if_missing(
            &[Kind::NodeLease],
            "recovery relies on Node heartbeats, which are up to 5 minutes old",
        );
    }
    if settings.recovery.is_some() {
        warn_if_missing(
            &[Kind::Service],
            "a Node that matches no host may get the API server's Service address",
        );
    }
}

/// `kinds` share one namespace.
fn print_missing_kinds(cli_name: &str, kinds: &[Kind], inventory_namespace: &str, effect: &str) {
    let names = match kinds {
        [Kind::AdmissionRecord] => "admission records".into(),
        _ => {
            kinds
                .iter()
                .map(Kind::to_string)
                .collect::<Vec<_>>()
                .join(" or ")
                + " objects"
        }
    };
    let resources: Vec<_> = kinds.iter().map(|kind| kind.get_qualified_name()).collect();
    let namespace = kinds[0]
        .get_fixed_namespace()
        .or(kinds[0].is_inventory().then_some(inventory_namespace));
    let scope = namespace.map_or_default(|namespace| format!(" -n {namespace}"));
    let command = format!(
        "{cli_name} get {}{scope} -o yaml > {}.yaml",
        resources.join(","),
        kinds[0].get_resource().plural
    );
    let message = format!("the dump has no {names}, so {effect}; collect with: {command}");
    output::print_diagnostic("warning", &message);
}
