//! The policy in effect as a file, for `policy show`, and with proposed additions, for
//! `diagnose --draft-policy`.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    fmt::Write,
};

use analysis::{
    name_order::compute_sort_key,
    plan::{CommandRenderer, Plan, Step},
};
use rules::{
    policy::{Policy, PolicyError},
    store::Store,
    text,
};
use serde_json::{Value, json};

use crate::{
    policy_addition::{HostAddition, PolicyAddition, index_host_entries},
    policy_document::{CommentedValue, PolicyDocument, format_fields},
};

/// Starts each line of a proposed addition.
const ADDITION_PREFIX: &str = "#+ ";
const HEADER: &str = "\
# DRAFT. It has the settings in effect, and proposed additions that start disabled.
# Each proposed addition comes from requestors. To enable one that you have checked, delete the
# first three characters of its lines.
";
/// These start the comments that a draft generates, and that the next draft replaces.
const CHECK_PREFIX: &str = "Proposed:";
const ANNOTATION_PREFIX: &str = "Also proposed, outside the policy:";
const NOT_ADOPTED_COMMENT: &str = "The controller has this setting. For the controller, restore \
                                   it in place of any value that follows it:";

/// The policy file that the settings in effect started from.
pub struct BasePolicy<'a> {
    pub yaml: &'a str,
    /// Its keys that are not in effect as written.
    pub omitted_keys: &'a [&'static str],
}

impl BasePolicy<'_> {
    /// Keeps the file's values and comments, and adds what flags contribute to `policy`.
    pub fn build_document(&self, policy: &Policy) -> Result<PolicyDocument, PolicyError> {
        let (mut document, _) = PolicyDocument::parse(self.yaml)?;
        self.omitted_keys
            .iter()
            .for_each(|key| document.comment_out(key, NOT_ADOPTED_COMMENT));
        let lists: [(_, Vec<_>); 3] = [
            (
                "domains",
                policy
                    .domains
                    .iter()
                    .map(|domain| domain.0.to_string())
                    .collect(),
            ),
            (
                "addressRanges",
                policy
                    .address_ranges
                    .iter()
                    .map(|range| range.0.to_string())
                    .collect(),
            ),
            (
                "dnsServers",
                policy
                    .dns_servers
                    .iter()
                    .map(|server| server.0.to_string())
                    .collect(),
            ),
        ];
        for (key, values) in lists {
            // A flag's values follow the file's.
            let items = document.get_or_insert_list(key);
            items.extend(
                values
                    .into_iter()
                    .skip(items.len())
                    .map(CommentedValue::new),
            );
        }
        policy
            .renewal
            .iter()
            .for_each(|renewal| document.set_renewal(renewal));
        Ok(document)
    }
}

/// `plan` is for `store`. The draft is valid with any of its additions enabled.
pub fn render_draft_policy(
    store: &Store,
    plan: &Plan,
    base: &BasePolicy,
) -> Result<String, PolicyError> {
    let mut document = base.build_document(&store.settings.policy)?;
    document.remove_comments(|comment| {
        [CHECK_PREFIX, ANNOTATION_PREFIX, "+ "]
            .iter()
            .any(|prefix| comment.starts_with(prefix))
    });
    let mut draft = Draft {
        document,
        hosts: BTreeMap::new(),
        final_lines: Vec::new(),
    };
    plan.steps.iter().for_each(|step| draft.add_step(step));
    let Draft {
        mut document,
        hosts,
        mut final_lines,
    } = draft;
    propose_hosts(
        document.get_or_insert_list("hosts"),
        &store.settings.policy,
        hosts.into_values(),
    );
    let is_printable = |step: &&Step| step.adds_evidence() && step.unverified_value.is_none();
    let declarations: Vec<Step> = plan.steps.iter().filter(is_printable).cloned().collect();
    for command in CommandRenderer::new(store, &declarations).list_edit_commands(&declarations) {
        final_lines.push(format!(
            "# {ANNOTATION_PREFIX} {}",
            text::escape_text(&command)
        ));
    }
    let mut yaml = document.render_yaml(HEADER);
    final_lines
        .iter()
        .for_each(|line| _ = writeln!(yaml, "{line}"));
    Ok(yaml)
}

struct Draft {
    document: PolicyDocument,
    /// All that the steps add to each entry of `hosts`, with their comments, by its sort key.
    hosts: BTreeMap<Vec<u8>, (HostAddition, Vec<String>)>,
    final_lines: Vec<String>,
}

impl Draft {
    fn add_step(&mut self, step: &Step) {
        let warning = if step.unverified_value.is_some() {
            " Only a requestor's word supports this."
        } else {
            ""
        };
        let comment = format!("{CHECK_PREFIX} {}{warning}", step.check);
        let mut commented_keys = Vec::new();
        for addition in step.get_fixes().iter().filter_map(PolicyAddition::from_fix) {
            let (key, value) = match addition {
                PolicyAddition::Domain { domain } => ("domains", json!(domain)),
                PolicyAddition::AddressRange { range } => ("addressRanges", json!(range)),
                PolicyAddition::Host(host) => {
                    self.add_host(host, &comment);
                    continue;
                }
                PolicyAddition::TrustRegisteredNodes => {
                    self.propose_registered_nodes(&comment);
                    continue;
                }
            };
            let item = self
                .document
                .get_or_insert_list(key)
                .push_mut(CommentedValue::default());
            if !commented_keys.contains(&key) {
                commented_keys.push(key);
                item.add_comment(&comment);
            }
            item.trailing_lines
                .push(format!("{ADDITION_PREFIX}  - {value}"));
        }
    }

    fn propose_registered_nodes(&mut self, comment: &str) {
        // The key must not be repeated, and a document without any key would be written as `{}`.
        self.document
            .get_or_insert_value("trustRegisteredNodes")
            .value = None;
        self.document
            .get_or_insert_value("addressRanges")
            .value
            .get_or_insert(json!([]));
        self.final_lines
            .push(format!("# {}", text::escape_text(comment)));
        self.final_lines
            .push(format!("{ADDITION_PREFIX}trustRegisteredNodes: true"));
    }

    fn add_host(&mut self, host: HostAddition, comment: &str) {
        match self.hosts.entry(compute_sort_key(host.name.as_str())) {
            Entry::Vacant(entry) => _ = entry.insert((host, vec![comment.into()])),
            Entry::Occupied(entry) => {
                let (combined, comments) = entry.into_mut();
                combined.names.extend(host.names);
                combined.addresses.extend(host.addresses);
                comments.push(comment.into());
            }
        }
    }
}

/// `entries` are those of `policy`.
fn propose_hosts(
    entries: &mut Vec<CommentedValue>,
    policy: &Policy,
    hosts: impl Iterator<Item = (HostAddition, Vec<String>)>,
) {
    let indexes = index_host_entries(policy);
    for (host, comments) in hosts {
        let entry = if let Some(index) = indexes.get(&host.name) {
            propose_values(&mut entries[*index], &host);
            &mut entries[*index]
        } else {
            let entry = entries.push_mut(CommentedValue::default());
            entry.trailing_lines.push(format!(
                "{ADDITION_PREFIX}  - {{{}}}",
                format_fields(&json!(host)).join(", ")
            ));
            entry
        };
        comments
            .iter()
            .for_each(|comment| entry.add_comment(comment));
    }
}

/// Writes each list that `host` extends with one value a line, so that a line can be a comment.
fn propose_values(entry: &mut CommentedValue, host: &HostAddition) {
    for (key, added) in host
        .list_values()
        .into_iter()
        .filter(|(_, added)| !added.is_empty())
    {
        let present = entry
            .value
            .as_mut()
            .and_then(Value::as_object_mut)
            .and_then(|fields| fields.remove(key));
        let present = present
            .as_ref()
            .and_then(Value::as_array)
            .into_iter()
            .flatten();
        entry.trailing_lines.push(format!("    {key}:"));
        entry
            .trailing_lines
            .extend(present.map(|value| format!("      - {value}")));
        entry.trailing_lines.extend(
            added
                .iter()
                .map(|value| format!("{ADDITION_PREFIX}      - {value}")),
        );
    }
}
