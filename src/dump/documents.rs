//! Parses the objects in YAML or JSON text: single objects, lists, arrays and multiple documents.

use std::collections::BTreeSet;

use rules::{
    model::resource::Kind,
    parse::{self, PrunedValue},
    text,
};
use writer::input;

use super::{
    DumpError, DumpOptions, Warning, WarningType,
    cluster_identifier::{ClusterIdentifier, list_cluster_identifiers},
    fragments::{Fragment, MAX_FRAGMENT_BYTES, Position},
    redaction,
    saved_object::SavedObject,
    select::{self, Selection},
    syntax,
    traversal::TextFile,
    whole_objects::WholeObjects,
};
use crate::import;

/// The content of a file, or of one fragment of it.
#[derive(Default)]
pub(super) struct ParsedFile {
    pub(super) name: String,
    /// The supported kinds that the file has an object or a typed list of.
    pub(super) kinds: BTreeSet<Kind>,
    pub(super) objects: Vec<SavedObject>,
    pub(super) cluster_identifiers: Vec<ClusterIdentifier>,
    pub(super) whole_objects: Vec<serde_json::Value>,
    pub(super) warnings: Vec<Warning>,
    /// Why text with only unrelated objects is invalid. That is an error if another fragment of the
    /// file has a supported kind, and otherwise a warning.
    pub(super) unrelated_error: Option<String>,
}

impl ParsedFile {
    pub(super) fn is_empty(&self) -> bool {
        let has_content = !self.kinds.is_empty()
            || !self.cluster_identifiers.is_empty()
            || !self.whole_objects.is_empty();
        !has_content && self.warnings.is_empty() && self.unrelated_error.is_none()
    }
}

pub(super) fn parse_file(file: TextFile, options: &DumpOptions) -> Result<ParsedFile, DumpError> {
    let TextFile {
        source,
        fragment: Fragment { bytes, position },
    } = file;
    let text =
        input::read_text(&*bytes, MAX_FRAGMENT_BYTES).map_err(|error| source.make_error(error))?;
    drop(bytes);
    let text = redaction::replace_masks(text);
    let mut parser = FileParser {
        text: &text,
        position,
        options,
        has_objects: false,
        file: ParsedFile::default(),
    };
    parser.file.name.clone_from(&source.name);
    let result = parser.parse_text(source.selection);
    let lacks_required_objects = source.selection == Selection::Required
        && position.is_first
        && parser.file.kinds.is_empty();
    if lacks_required_objects && import::resembles_host_list(&text) {
        let cause = "this is a host list, not saved Kubernetes objects; convert it with `hosts \
                     --import FILE`, and pass a policy with --policy";
        return Err(source.make_error(cause));
    }
    // A must-gather has a file for each object.
    parser.file.objects.shrink_to_fit();
    result
        .map(|()| parser.file)
        .map_err(|cause| source.make_error(cause))
}

struct FileParser<'a> {
    text: &'a str,
    position: Position,
    options: &'a DumpOptions,
    /// Whether the text has a Kubernetes object or list of any kind.
    has_objects: bool,
    file: ParsedFile,
}

/// The type that the items of a typed list inherit.
type ItemType<'a> = Option<(Kind, &'a str)>;

impl FileParser<'_> {
    fn parse_text(&mut self, selection: Selection) -> Result<(), String> {
        if self.position.is_first && self.text.trim_start().is_empty() {
            if selection != Selection::Candidate || select::is_documented_file(&self.file.name) {
                return Err("the file is empty; the command that wrote it may have failed".into());
            }
            self.add_warning(WarningType::EmptyFile, "skipped: the file is empty");
        }
        self.add_whole_objects();
        if selection == Selection::Candidate {
            return self.parse_candidate();
        }
        let documents = self.parse_documents()?;
        let is_structured = documents
            .iter()
            .any(|document| matches!(document, PrunedValue::Map(_) | PrunedValue::List(_)));
        self.visit_documents(documents)?;
        if self.has_objects
            || !self.position.is_first
            || selection == Selection::Named && is_structured
        {
            return Ok(());
        }
        Err("line 1: expected Kubernetes objects as YAML or JSON, or an archive of them".into())
    }

    fn parse_candidate(&mut self) -> Result<(), String> {
        if select::mentions_supported_kind(self.text) {
            match self.parse_documents() {
                Err(cause) if select::has_only_unrelated_objects(self.text) => {
                    self.file.unrelated_error = Some(cause);
                }
                result => self.visit_documents(result?)?,
            }
        } else if self.position.is_last && !self.position.is_first {
            // It shows whether a file whose other fragments have supported kinds is truncated.
            let result = self
                .parse_documents()
                .and_then(|documents| self.visit_documents(documents));
            self.file.unrelated_error = result.err();
        }
        Ok(())
    }

    fn add_whole_objects(&mut self) {
        let filter = &self.options.whole_objects;
        if !filter.matches_text(self.text) {
            return;
        }
        match syntax::parse_documents::<WholeObjects>(self.text, self.position.line_offset) {
            Ok(documents) => {
                let objects = documents.into_iter().flat_map(|objects| objects.0);
                self.file.whole_objects = objects
                    .filter(|object| filter.includes_object(object))
                    .collect();
            }
            Err(cause) => {
                let message =
                    format!("skipped its Deployments, ConfigMaps and ClusterRoleBindings: {cause}");
                self.add_warning(WarningType::InvalidFile, &message);
            }
        }
    }

    fn parse_documents(&self) -> Result<Vec<PrunedValue>, String> {
        syntax::parse_pruned_documents(self.text, self.position.line_offset)
    }

    fn visit_documents(&mut self, documents: Vec<PrunedValue>) -> Result<(), String> {
        documents
            .into_iter()
            .try_for_each(|document| self.visit_value(document, None))
    }

    /// An object that cannot be identified is an error, because skipping it could hide a Node or a
    /// host.
    fn visit_value(&mut self, mut value: PrunedValue, item_type: ItemType) -> Result<(), String> {
        if let PrunedValue::List(items) = value {
            return items
                .into_iter()
                .try_for_each(|item| self.visit_value(item, item_type));
        }
        let api_version = value.get_text("apiVersion").map(str::to_owned);
        let Some(kind_name) = value.get_text("kind") else {
            return match item_type {
                Some((kind, list_version)) => {
                    self.add_object(kind, api_version.as_deref().unwrap_or(list_version), value)
                }
                None => self.check_untyped_value(&value),
            };
        };
        self.has_objects = true;
        self.file
            .cluster_identifiers
            .extend(list_cluster_identifiers(None, &value));
        let declared_type = parse::parse_kind(&value).zip(api_version.as_deref());
        if kind_name.ends_with("List") || declared_type.is_none() && !value.get_items().is_empty() {
            let is_unrelated = declared_type.is_none() && kind_name != "List";
            // A list of ConfigMaps or Leases may be from any namespace.
            let kind = declared_type
                .map(|(kind, _)| kind)
                .filter(|kind| kind.get_fixed_namespace().is_none());
            self.file.kinds.extend(kind);
            return match get_entry(&mut value, "items").map_or_default(std::mem::take) {
                PrunedValue::List(items) => (items.into_iter())
                    .filter(|item| !is_unrelated || item.get_text("kind").is_some())
                    .try_for_each(|item| self.visit_value(item, declared_type)),
                PrunedValue::Null => Ok(()),
                _ if is_unrelated => Ok(()),
                _ => Err("invalid field items: expected a list".into()),
            };
        }
        match declared_type {
            Some((kind, api_version)) => self.add_object(kind, api_version, value),
            None => self.check_unsupported_type(kind_name, api_version.as_deref(), &value),
        }
    }

    /// Rejects a supported kind that has no `apiVersion`, or has the wrong letter case, punctuation
    /// or one typo.
    fn check_unsupported_type(
        &self,
        kind_name: &str,
        api_version: Option<&str>,
        value: &PrunedValue,
    ) -> Result<(), String> {
        let letters = kind_name.trim_matches(|character: char| !character.is_alphanumeric());
        let resources = Kind::list_api_kinds()
            .filter(|kind| is_in_scope(*kind, value))
            .map(Kind::get_resource);
        // Every Cluster API provider adds kinds to this group, such as MetalMachine beside
        // Metal3Machine.
        let is_closed_group = api_version
            .is_some_and(|version| !version.starts_with("infrastructure.cluster.x-k8s.io/"));
        let is_misspelling_of = |kind: &str| {
            let has_similar_length = kind.len().abs_diff(letters.len()) <= 1;
            kind.eq_ignore_ascii_case(letters)
                || is_closed_group && has_similar_length && strsim::osa_distance(kind, letters) == 1
        };
        for resource in resources.filter(|resource| is_misspelling_of(resource.kind)) {
            let Some(api_version) = api_version else {
                return Err(self.describe_missing_field(kind_name, "apiVersion"));
            };
            if resource
                .group
                .eq_ignore_ascii_case(select::get_api_group(api_version))
            {
                let [kind_name, api_version] = [kind_name, api_version].map(text::quote_text);
                return Err(format!(
                    "invalid kind {kind_name} in apiVersion {api_version}: expected {} in API \
                     group {:?}",
                    resource.kind, resource.group
                ));
            }
        }
        Ok(())
    }

    fn check_untyped_value(&self, value: &PrunedValue) -> Result<(), String> {
        if value.get("apiVersion").is_some() && value.get("items").is_some() {
            let line = self.position.line_offset + self.text.lines().count();
            return Err(format!(
                "line {line}: the list has no kind; the file may be truncated"
            ));
        }
        match value.get_text("metadata.name").map(text::quote_text) {
            Some(name) if self.file.name.contains("config/node/") => Err(format!(
                "object {name} has no kind; {}",
                select::INSIGHTS_ERROR
            )),
            Some(name) => Err(format!("object {name} has no kind")),
            None => Ok(()),
        }
    }

    fn add_object(
        &mut self,
        kind: Kind,
        api_version: &str,
        mut value: PrunedValue,
    ) -> Result<(), String> {
        if !is_in_scope(kind, &value) {
            return Ok(());
        }
        let resource = kind.get_resource();
        let Some(key) = parse::parse_key(kind, &value) else {
            return Err(self.describe_missing_field(resource.kind, "metadata.name"));
        };
        let version = api_version.rsplit('/').next().unwrap_or_default();
        let Some(api_version_index) = resource
            .versions
            .iter()
            .position(|supported| *supported == version)
        else {
            let (found, expected) = (
                text::quote_text(api_version),
                resource.versions.join(" or "),
            );
            return Err(format!(
                "{key} has the unsupported apiVersion {found}; expected version {expected}"
            ));
        };
        if kind.is_inventory()
            && key.namespace.is_empty()
            && let Some(PrunedValue::Map(metadata)) = get_entry(&mut value, "metadata")
        {
            metadata.retain(|(key, _)| *key != "namespace");
            metadata.push((
                "namespace",
                PrunedValue::Text(self.options.default_namespace.as_str().into()),
            ));
        }
        self.file.kinds.insert(kind);
        self.file
            .cluster_identifiers
            .extend(list_cluster_identifiers(Some(kind), &value));
        let Some(mut saved) = SavedObject::parse(kind, api_version_index, &value) else {
            return Ok(());
        };
        if let Some(field) = redaction::find_redacted_field(&value) {
            let message = format!(
                "{key}: {field} is redacted or invalid, so verdicts may differ from the cluster's"
            );
            self.add_warning(WarningType::RedactedValue, &message);
            saved.mark_redacted(&field);
        }
        self.file.objects.push(saved);
        Ok(())
    }

    fn add_warning(&mut self, warning_type: WarningType, message: &str) {
        self.file
            .warnings
            .push((warning_type, format!("{}: {message}", self.file.name)));
    }

    fn describe_missing_field(&self, kind: &str, field: &str) -> String {
        let index = self
            .text
            .lines()
            .position(|line| line.contains("kind") && line.contains(kind))
            .unwrap_or_default();
        format!(
            "a {kind} at or after line {} has no {field}",
            self.position.line_offset + index + 1
        )
    }
}

/// False for a ConfigMap or a Lease outside the one namespace in which its kind is read.
fn is_in_scope(kind: Kind, object: &PrunedValue) -> bool {
    kind.get_fixed_namespace()
        .is_none_or(|namespace| object.get_text("metadata.namespace") == Some(namespace))
}

fn get_entry<'a>(map: &'a mut PrunedValue, expected_key: &str) -> Option<&'a mut PrunedValue> {
    let PrunedValue::Map(entries) = map else {
        return None;
    };
    entries
        .iter_mut()
        .find(|(key, _)| *key == expected_key)
        .map(|(_, value)| value)
}
