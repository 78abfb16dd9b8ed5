//! Decides which files of a directory or an archive are parsed: by path, and otherwise by a text
//! search.

use std::{
    collections::HashSet,
    path::{Component, Path},
    sync::LazyLock,
};

use regex::Regex;
use rules::model::resource::Kind;

use super::WholeObjectFilter;

pub(super) const INSIGHTS_ERROR: &str = "Insights archives are not supported: their objects have \
                                         no kind, and their CSRs no spec.request; collect a \
                                         must-gather";

const TEXT_EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const COMPRESSION_EXTENSIONS: [&str; 5] = ["gz", "xz", "zst", "zstd", "bz2"];
const ARCHIVE_EXTENSIONS: [&str; 7] = ["tar", "zip", "tgz", "txz", "tzst", "tbz", "tbz2"];
const LAYOUT_ROOTS: [&str; 2] = ["namespaces", "cluster-scoped-resources"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Selection {
    /// An argument, an archive, or a file of a supported kind in the must-gather layout. It must
    /// hold objects.
    Required,
    /// Named after a supported kind, like `nodes.yaml`. It must parse, but may be another tool's
    /// configuration.
    Named,
    /// Any other YAML or JSON file. It is parsed if its text mentions a supported kind.
    Candidate,
    /// The file that identifies an Insights archive.
    InsightsArchive,
    Skip,
}

fn list_components(path: &Path) -> Vec<&str> {
    let names = path
        .components()
        .filter(|component| matches!(component, Component::Normal(_)));
    names
        .map(|name| name.as_os_str().to_str().unwrap_or_default())
        .collect()
}

/// In the layout of `oc adm inspect`: the namespace, and what follows it, such as
/// `GROUP/PLURAL/NAME.yaml`.
fn split_layout_path<'a, 'b>(components: &'a [&'b str]) -> Option<(&'b str, &'a [&'b str])> {
    let index = components
        .iter()
        .rposition(|name| LAYOUT_ROOTS.contains(name))?;
    match &components[index..] {
        ["namespaces", namespace, rest @ ..] => Some((namespace, rest)),
        [_, rest @ ..] => Some(("", rest)),
        [] => None,
    }
}

fn is_api_group(name: &str) -> bool {
    name.contains('.') || ["core", "apps", "batch", "policy", "autoscaling"].contains(&name)
}

/// The plurals of the kinds that are read from `namespace` in `group`.
fn list_plurals(namespace: &str, group: &str) -> impl Iterator<Item = &'static str> {
    let group = if group == "core" { "" } else { group };
    Kind::list_api_kinds()
        .filter(move |kind| {
            kind.get_fixed_namespace()
                .is_none_or(|fixed| fixed == namespace)
        })
        .map(Kind::get_resource)
        .filter(move |resource| resource.group == group)
        .map(|resource| resource.plural)
}

/// Whether `stem` is what `oc get` takes for a kind that is read from any namespace.
fn is_resource_name(stem: &str) -> bool {
    static NAMES: LazyLock<HashSet<String>> = LazyLock::new(|| {
        let kinds = Kind::list_api_kinds().filter(|kind| kind.get_fixed_namespace().is_none());
        let names = kinds.flat_map(|kind| {
            [
                kind.get_resource().plural.to_owned(),
                kind.get_qualified_name(),
            ]
        });
        names
            .chain(["csr", "csrs", "bmh"].map(String::from))
            .collect()
    });
    NAMES.contains(stem)
}

/// Pods are most of a must-gather's files, and `insights-data` holds its Insights archives.
fn is_skipped(directory: &[&str]) -> bool {
    directory
        .iter()
        .any(|name| [".git", "insights-data"].contains(name))
        || directory
            .windows(3)
            .any(|names| matches!(names, ["namespaces", _, "pods"]))
}

pub(super) fn is_skipped_directory(path: &Path) -> bool {
    is_skipped(&list_components(path))
}

pub(super) fn select_file(path: &Path, filter: &WholeObjectFilter) -> Selection {
    let components = list_components(path);
    let Some((file_name, directory)) = components.split_last() else {
        return Selection::Skip;
    };
    // macOS adds `._NAME` to archives, and Emacs locks a file with the dangling link `.#NAME`.
    if is_skipped(directory) || file_name.starts_with("._") || file_name.starts_with(".#") {
        return Selection::Skip;
    }
    let file_name = file_name.to_ascii_lowercase();
    let compressed_name = file_name
        .rsplit_once('.')
        .filter(|(_, suffix)| COMPRESSION_EXTENSIONS.contains(suffix));
    let stem = match compressed_name
        .map_or(&*file_name, |(name, _)| name)
        .rsplit_once('.')
    {
        Some((stem, extension)) if TEXT_EXTENSIONS.contains(&extension) => stem,
        Some((_, extension)) if ARCHIVE_EXTENSIONS.contains(&extension) => {
            return Selection::Required;
        }
        None if compressed_name.is_some() => return Selection::Candidate,
        _ => return Selection::Skip,
    };
    let select_resource = |namespace, group, plural| {
        if list_plurals(namespace, group).any(|known| known == plural) {
            Selection::Required
        } else if filter.includes_resource(namespace, group, plural) {
            Selection::Candidate
        } else {
            Selection::Skip
        }
    };
    match (split_layout_path(&components), directory) {
        (Some((namespace, [group, _])), _) if is_api_group(group) => {
            select_resource(namespace, group, stem)
        }
        (Some((namespace, [group, plural, _])), _) if is_api_group(group) => {
            select_resource(namespace, group, plural)
        }
        (_, [.., "insights-operator"]) if stem == "gathers" => Selection::InsightsArchive,
        // Where an Insights archive has its Nodes.
        (_, [.., "config", "node"]) => Selection::Named,
        _ if is_resource_name(stem) => Selection::Named,
        _ => Selection::Candidate,
    }
}

/// Whether `name` is a file that the documented `oc get` commands write. Other tools use these
/// names too.
pub(super) fn is_documented_file(name: &str) -> bool {
    matches!(
        name.rsplit(['/', ' ']).next(),
        Some("cluster.yaml" | "inventory.yaml")
    )
}

/// Whether every command reads the file at `path`.
pub(super) fn is_always_selected(path: &Path) -> bool {
    select_file(path, &WholeObjectFilter::default()) != Selection::Skip
}

/// Whether a link with this path must resolve: it names a selected file, or a directory of
/// supported objects.
pub(super) fn is_required_link(path: &Path) -> bool {
    let components = list_components(path);
    let is_object_directory = match split_layout_path(&components) {
        Some((_, [])) => true,
        Some((namespace, [group])) => list_plurals(namespace, group).next().is_some(),
        _ => components.last().is_some_and(|name| is_resource_name(name)),
    };
    is_always_selected(path) || is_object_directory && !is_skipped(&components)
}

fn compile_regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a constant pattern")
}

/// Whether the start of a large file could belong to Kubernetes objects.
pub(super) fn has_object_keys(text: impl AsRef<str>) -> bool {
    text.as_ref().contains("apiVersion") || mentions_supported_kind(text.as_ref())
}

/// The kinds called `name` that `text` could hold: one with a fixed namespace needs that namespace
/// in `text`.
fn find_kinds(name: &str, text: &str) -> impl Iterator<Item = Kind> {
    let name = name.strip_suffix("List").unwrap_or(name);
    Kind::list_api_kinds()
        .filter(move |kind| kind.get_resource().kind.eq_ignore_ascii_case(name))
        .filter(|kind| {
            kind.get_fixed_namespace()
                .is_none_or(|namespace| text.contains(namespace))
        })
}

pub(super) fn mentions_supported_kind(text: &str) -> bool {
    static KIND: LazyLock<Regex> =
        LazyLock::new(|| compile_regex(r#"(?-u)kind["']?\s*:\s*["']?(\w+)"#));
    let mut seen_names = HashSet::new();
    let names = KIND
        .captures_iter(text)
        .map(|captures| captures.extract::<1>().1[0]);
    names
        .filter(|name| seen_names.insert(*name))
        .any(|name| find_kinds(name, text).next().is_some())
}

/// For text that does not parse: whether its outermost objects are all of other kinds or API
/// groups, so that it mentions a supported kind only in references such as `ownerReferences`.
pub(super) fn has_only_unrelated_objects(text: &str) -> bool {
    static TYPE_KEY: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(r#"(?m-u)^([ \t-]*)["']?(kind|apiVersion)["']?[ \t]*:[ \t]*["']?([\w./-]+)"#)
    });
    text.split("\n---")
        .filter(|document| mentions_supported_kind(document))
        .all(|document| {
            let fields: Vec<[&str; 3]> = TYPE_KEY
                .captures_iter(document)
                .map(|captures| captures.extract().1)
                .collect();
            let object_kinds = fields
                .iter()
                .filter(|[_, key, value]| *key == "kind" && !value.ends_with("List"));
            let Some(column) = object_kinds.map(|[indent, ..]| indent.len()).min() else {
                return false;
            };
            let list_values = |expected_key: &str| -> HashSet<&str> {
                let outermost = fields
                    .iter()
                    .filter(|[indent, key, _]| indent.len() <= column && *key == expected_key);
                outermost.map(|[.., value]| *value).collect()
            };
            let groups: HashSet<_> = list_values("apiVersion")
                .into_iter()
                .map(get_api_group)
                .collect();
            let mut kinds = list_values("kind")
                .into_iter()
                .flat_map(|name| find_kinds(name, document));
            !kinds.any(|kind| groups.is_empty() || groups.contains(kind.get_resource().group))
        })
}

pub(super) fn get_api_group(api_version: &str) -> &str {
    api_version.rsplit_once('/').unwrap_or_default().0
}
