//! `diagnose --draft-policy`: the present policy plus the proven fixes, each with what to verify.

use std::collections::{HashMap, HashSet};

use analysis::{
    diagnosis::plan::{Addition, Plan},
    name_order::compute_sort_key,
};
use rules::{
    decision::Verdict,
    inventory::Host,
    model::resource::{Key, Kind},
    policy::PolicyError,
    store::{Fix, Store},
};
use serde_json::{Value, json};

use crate::policy_document::{CommentedValue, PolicyDocument, format_fields};

const HEADER: &str = "\
# DRAFT: REVIEW BEFORE USE. It has the settings in effect, and the fixes that `diagnose` proved.
# Each commented addition comes from requesters, and this file turns it into evidence. Verify it or delete it.
# Unknown names and recovery are never listed here.
";
const HELD_COUNT_PREFIX: &str = "CSRs that stay held with every fix, even those in comments:";
const SUGGESTION_PREFIX: &str = "Only its kubelet says so. To accept it, use this as its entry:";
const NOT_ADOPTED_COMMENT: &str =
    "The controller has this setting. For the controller, restore it in place of any value that follows it:";

/// `base_yaml` is the policy file in effect. Its values and comments are all kept, and its `omitted_keys`, which are not
/// in effect, become comments.
pub fn render_draft_policy(store: &Store, base_yaml: &str, omitted_keys: &[&str]) -> Result<String, PolicyError> {
    let ((mut document, _), mut plan) =
        (PolicyDocument::parse(if base_yaml.is_empty() { "{}" } else { base_yaml })?, Plan::new(store));
    plan.add_policy_fixes();
    let new_comments: HashSet<&str> = plan.additions.iter().map(|addition| &*addition.comment).collect();
    document.remove_comments(|comment| {
        new_comments.contains(comment)
            || [HELD_COUNT_PREFIX, SUGGESTION_PREFIX].iter().any(|it| comment.starts_with(it))
    });
    omitted_keys.iter().for_each(|key| document.comment_out(key, NOT_ADOPTED_COMMENT));
    add_flag_values(&mut document, store);
    for Addition { fix, comment, .. } in &plan.additions {
        let (key, value) = match fix {
            Fix::TrustDomain(domain) => ("domains", domain.to_string()),
            Fix::AddAddressRange(range) => ("addressRanges", range.to_string()),
            _ => continue,
        };
        document.get_or_insert_list(key).push_mut(CommentedValue::new(value)).add_comment(comment);
    }
    add_declarations(document.get_or_insert_list("hosts"), store, &plan.additions);
    let held_count = plan.simulation.list_csrs(|outcome| outcome.verdict == Verdict::Hold).count();
    Ok(document.render_yaml(&format!("{HEADER}# {HELD_COUNT_PREFIX} {held_count}.\n")))
}

/// Adds what flags contribute to the policy in effect.
fn add_flag_values(document: &mut PolicyDocument, store: &Store) {
    let policy = &store.settings.policy;
    let lists: [(_, Vec<_>); 3] = [
        ("domains", policy.domains.iter().map(|domain| domain.0.to_string()).collect()),
        ("addressRanges", policy.address_ranges.iter().map(|range| range.0.to_string()).collect()),
        ("dnsServers", policy.dns_servers.iter().map(|server| server.0.to_string()).collect()),
    ];
    for (key, values) in lists {
        // A flag's values follow the file's.
        let items = document.get_or_insert_list(key);
        items.extend(values.into_iter().skip(items.len()).map(CommentedValue::new));
    }
    policy.renewal.iter().for_each(|renewal| document.set_renewal(renewal));
}

fn add_declarations(entries: &mut Vec<CommentedValue>, store: &Store, additions: &[Addition]) {
    let hosts: HashMap<Key, &Host> =
        store.get_inventory().list_hosts().map(|host| (Fix::select_record(host), host)).collect();
    let mut name_counts: HashMap<&str, usize> = HashMap::new();
    hosts.keys().for_each(|key| *name_counts.entry(&key.name).or_default() += 1);
    // The parsed entries are in the order of the file, and have normalized names.
    let listed_indexes: HashMap<&str, usize> =
        store.settings.policy.hosts.iter().enumerate().map(|(index, entry)| (entry.name.0.as_str(), index)).collect();
    let mut new_entries: HashMap<&str, CommentedValue> = HashMap::new();
    for addition in additions {
        let Fix::Declare { record, names, addresses } = &addition.fix else { continue };
        let listed = hosts.get(record).and_then(|host| host.get_record(Kind::PolicyHost));
        let name = &*listed.map_or(record, |entry| &entry.key).name;
        let entry = match listed_indexes.get(name) {
            Some(index) => &mut entries[*index],
            None => new_entries.entry(name).or_default(),
        };
        let mut extended = entry.value.clone().unwrap_or_else(|| json!({"name": name}));
        for (key, added) in [("names", json!(names)), ("addresses", json!(addresses))] {
            let values: Vec<Value> =
                [&extended[key], &added].into_iter().filter_map(Value::as_array).flatten().cloned().collect();
            if !values.is_empty() {
                extended[key] = values.into();
            }
        }
        entry.add_comment(&addition.comment);
        // An entry selects every object of its name, in any namespace.
        if addition.is_enabled && name_counts.get(name).is_none_or(|count| *count == 1) {
            entry.value = Some(extended);
        } else {
            entry.add_comment(&format!("{SUGGESTION_PREFIX} - {{{}}}", format_fields(&extended).join(", ")));
        }
    }
    let mut new_entries: Vec<_> = new_entries.into_iter().collect();
    new_entries.sort_by_cached_key(|(name, _)| compute_sort_key(name));
    entries.extend(new_entries.into_iter().map(|(_, entry)| entry));
}
