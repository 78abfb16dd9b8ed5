//! Renders the steps of a final plan as shell commands.

use std::{
    collections::{HashMap, HashSet},
    fmt::Write,
    net::IpAddr,
};

use rules::{
    model::{name::Name, resource::Key},
    store::{Fix, Store, TrackingReader},
    text::quote_shell_argument,
};

use super::step::Step;
use crate::{
    name_order::sort_names,
    remedy_text::{RemedyText, format_declaration, get_cli_name},
};

pub struct CommandRenderer<'a> {
    store: &'a Store,
    /// For each record, the one command with all that the plan declares on it. A command replaces a
    /// whole annotation, so two different ones would erase each other.
    declarations: HashMap<Key, RemedyText>,
}

impl<'a> CommandRenderer<'a> {
    /// `store` is the state before the plan, and `steps` are all of the plan's.
    pub fn new(store: &'a Store, steps: &[Step]) -> Self {
        let mut values: HashMap<&Key, (Vec<Name>, Vec<IpAddr>)> = HashMap::new();
        for fix in steps.iter().flat_map(Step::get_fixes) {
            if let Fix::Declare {
                record,
                names,
                addresses,
            } = fix
            {
                let (all_names, all_addresses) = values.entry(record).or_default();
                all_names.extend_from_slice(names);
                all_addresses.extend_from_slice(addresses);
            }
        }
        let mut declarations = HashMap::new();
        for host in store.get_inventory().list_hosts() {
            if let Some((record, (names, addresses))) =
                values.remove_entry(&Fix::select_record(host))
            {
                declarations.insert(
                    record.clone(),
                    format_declaration(store, host, &names, &addresses),
                );
            }
        }
        Self {
            store,
            declarations,
        }
    }

    /// The declarations and Node deletions of `steps`, each once. One without a command has only
    /// its advice, which completes "If so, ...".
    pub(crate) fn list_edits<'s>(
        &self,
        steps: impl IntoIterator<Item = &'s Step>,
    ) -> Vec<RemedyText> {
        let edits = steps
            .into_iter()
            .flat_map(Step::get_fixes)
            .filter_map(|fix| self.format_edit(fix));
        let mut seen = HashSet::new();
        edits.filter(|edit| seen.insert(edit.clone())).collect()
    }

    fn format_edit(&self, fix: &Fix) -> Option<RemedyText> {
        let settings = &self.store.settings;
        match fix {
            Fix::Declare { record, .. } => self.declarations.get(record).cloned(),
            Fix::DeleteNode(node) if settings.cluster_names.is_empty() => Some(RemedyText {
                advice: "delete the Node:".into(),
                command: Some(format!(
                    "{}{} delete node {node}",
                    get_cli_name(self.store),
                    settings.flags.inventory
                )),
            }),
            // `flags.inventory` may lead to another cluster, which could have a Node of that name.
            Fix::DeleteNode(node) => Some(RemedyText {
                advice: format!("delete Node {node} in the cluster of the CSRs."),
                command: None,
            }),
            _ => None,
        }
    }

    /// The annotations and Node deletions of `steps`. One without a command is a shell comment.
    pub fn list_edit_commands<'s>(&self, steps: impl IntoIterator<Item = &'s Step>) -> Vec<String> {
        let object_steps = steps
            .into_iter()
            .filter(|step| !step.get_fixes().iter().any(needs_policy_file));
        let edits = self.list_edits(object_steps).into_iter();
        sort_names(edits.map(|edit| {
            edit.command
                .unwrap_or_else(|| format!("# Now {}", edit.advice))
        }))
    }

    /// The commands that apply all of `steps`, in order. The last one approves.
    pub(crate) fn list_script(&self, steps: &[Step]) -> Vec<String> {
        let flags = &self.store.settings.flags;
        let mut commands = self.list_edit_commands(steps);
        if !steps
            .iter()
            .flat_map(Step::get_fixes)
            .any(needs_policy_file)
        {
            commands.push(self.format_approval(
                steps,
                &format!("{}{}", flags.own, format_policy_flags(steps)),
            ));
            return commands;
        }
        // The draft contains the present policy, and a redirection must not truncate that file.
        let file = if flags.own.contains("draft-policy.yaml") {
            "draft-policy-2.yaml"
        } else {
            "draft-policy.yaml"
        };
        let draft_commands = [
            format!(
                "metal-csr-approver diagnose --draft-policy{}{} > {file}",
                flags.source, flags.own
            ),
            format!(
                "# In {file}, remove the prefix \"#+ \" from each addition that you have checked."
            ),
        ];
        let approval = self.format_approval(
            steps,
            &format!("{} --policy {file}", flags.cluster_and_inventory),
        );
        draft_commands
            .into_iter()
            .chain(commands)
            .chain([approval])
            .collect()
    }

    /// `approve` with the recovery authorization of `steps`. It waits, unless it reads a dump.
    pub fn format_approval(&self, steps: &[Step], settings_flags: &str) -> String {
        let source = &self.store.settings.flags.source;
        let mode = if source.is_empty() { " --wait" } else { source };
        format!(
            "metal-csr-approver approve{}{mode}{settings_flags}",
            format_recovery_flags(steps)
        )
    }

    /// `approve` with the recovery authorization of `steps`, if they have one.
    pub(crate) fn format_recovery(&self, steps: &[&Step]) -> Option<String> {
        let own_flags = &self.store.settings.flags.own;
        let command = match steps.iter().flat_map(|step| step.get_fixes()).next_back()? {
            Fix::RecoverCsr(csr_name) => {
                // `--` keeps a CSR's name from being parsed as a flag.
                let separator = if csr_name.starts_with('-') { " --" } else { "" };
                format!(
                    "--recover{own_flags}{separator} {}",
                    quote_shell_argument(csr_name)
                )
            }
            Fix::RecoverHost(selector) => {
                // A Node that matches no host gets its serving certificate only in the same run.
                let is_unmatched_node = TrackingReader::new(self.store)
                    .list_selected_hosts(selector)
                    .is_empty();
                let wait_flag = if is_unmatched_node { " --wait" } else { "" };
                format!(
                    "--recover{wait_flag} --host {}{own_flags}",
                    quote_shell_argument(selector)
                )
            }
            _ => return None,
        };
        Some(format!("metal-csr-approver approve {command}"))
    }
}

/// Whether neither a flag nor an annotation can express `fix`.
pub(crate) fn needs_policy_file(fix: &Fix) -> bool {
    match fix {
        Fix::Declare { record, .. } => !record.kind.supports_annotations(),
        _ => matches!(fix, Fix::ListHost { .. } | Fix::TrustRegisteredNodes),
    }
}

fn format_policy_flags(steps: &[Step]) -> String {
    let mut flags = String::new();
    for fix in steps.iter().flat_map(Step::get_fixes) {
        match fix {
            Fix::TrustDomain(domain) => _ = write!(flags, " --domain {domain}"),
            Fix::AddAddressRange(range) => _ = write!(flags, " --address-range {range}"),
            _ => {}
        }
    }
    flags
}

fn format_recovery_flags(steps: &[Step]) -> String {
    let mut selectors = Vec::new();
    for fix in steps.iter().flat_map(Step::get_fixes) {
        match fix {
            Fix::RecoverAll => return " --recover".into(),
            Fix::RecoverHost(selector) => selectors.push(selector.clone()),
            _ => {}
        }
    }
    let mut flags = String::from(if selectors.is_empty() {
        ""
    } else {
        " --recover"
    });
    for selector in sort_names(selectors) {
        _ = write!(flags, " --host {}", quote_shell_argument(&selector));
    }
    flags
}
