//! `diagnose --apply`: asks the operator about each fix, and writes it as soon as it is confirmed.
//! It approves and deletes nothing.

use std::collections::HashSet;

use analysis::plan::{CommandRenderer, Plan, Step};
use anyhow::Context;
use jiff::Timestamp;
use rules::{
    inventory::Host,
    policy::Policy,
    store::{Fix, Store},
    text,
};
use writer::kubernetes::{Clusters, backoff::retry_with_backoff, claim::read_own_username};

use super::prompt::{Interrupted, Prompter, print_to_terminal};
use crate::{
    cli::{
        Exit,
        options::Options,
        output,
        settings_source::{SettingsOrigin, SettingsSource},
    },
    cluster::{
        declaration::add_declarations,
        saved_fixes::{Confirmed, InventoryFlags, SavedFixes, Update, save_update},
    },
    policy_addition::{PolicyAddition, add_to_document},
    policy_document::PolicyDocument,
    report::diagnosis::write_step,
};

pub(super) struct Inputs<'a> {
    pub options: &'a Options,
    pub clusters: &'a Clusters,
    pub settings_source: &'a SettingsSource,
    /// The policy file that the settings started from.
    pub policy_text: &'a str,
    pub saved_fixes: &'a SavedFixes,
}

struct Dialog<'a> {
    inputs: Inputs<'a>,
    prompter: Prompter,
    username: Option<String>,
    /// The cluster as it was read, with the confirmed fixes.
    store: Store,
    now: Timestamp,
    /// Confirmed or declined.
    answered: HashSet<Fix>,
    /// Confirmed, for a policy that this command cannot write.
    unsaved_additions: Vec<Confirmed<PolicyAddition>>,
}

pub(super) async fn run(inputs: Inputs<'_>, store: Store, now: Timestamp) -> anyhow::Result<Exit> {
    let username =
        retry_with_backoff(async || read_own_username(&inputs.clusters.main).await).await?;
    let prompter = Prompter::new()?;
    let mut dialog = Dialog {
        inputs,
        prompter,
        username,
        store,
        now,
        answered: HashSet::new(),
        unsaved_additions: Vec::new(),
    };
    let result = dialog.ask_questions().await;
    // Also after an error, so that no confirmation is lost.
    dialog.print_unsaved_policy()?;
    match result {
        Ok(()) => {
            dialog.print_next_command();
            Ok(Exit::Success)
        }
        Err(error) if error.is::<Interrupted>() => {
            print_to_terminal(|writer| {
                writer.write_line("Interrupted. What you confirmed is kept.");
            });
            Ok(Exit::Held)
        }
        Err(error) => Err(error),
    }
}

impl Dialog<'_> {
    /// Otherwise a policy file or a controller has the settings.
    fn uses_saved_fixes(&self) -> bool {
        matches!(
            self.inputs.settings_source.origin,
            SettingsOrigin::Defaults | SettingsOrigin::SavedFixes
        )
    }

    fn record_confirmation<T>(&self, value: T) -> Confirmed<T> {
        let confirmed_at = Timestamp::constant(Timestamp::now().as_second(), 0);
        Confirmed {
            value,
            confirmed_by: self.username.clone(),
            confirmed_at,
        }
    }

    async fn ask_questions(&mut self) -> anyhow::Result<()> {
        self.ask_about_inventory_flags().await?;
        self.ask_about_policy_flags().await?;
        loop {
            let mut steps = Plan::new(&self.store, self.now, &self.answered).steps;
            steps.retain(Step::adds_evidence);
            if steps.is_empty() {
                return Ok(());
            }
            for step in &steps {
                // The later steps were planned on top of a declined one, so they are planned again.
                if !self.ask_about_step(step).await? {
                    break;
                }
            }
            self.store.apply_pending_changes();
        }
    }

    async fn ask_about_inventory_flags(&mut self) -> anyhow::Result<()> {
        let (options, settings) = (self.inputs.options, &self.store.settings);
        let flags = InventoryFlags {
            namespaces: settings.namespaces.iter().cloned().collect(),
            cluster_names: settings.cluster_names.clone(),
            remote: options.has_remote_inventory(),
        };
        let is_saved = self
            .inputs
            .saved_fixes
            .inventory
            .as_ref()
            .is_some_and(|saved| saved.value == flags);
        let given_flags = options.format_inventory_flags();
        if !self.uses_saved_fixes() || given_flags.is_empty() || is_saved {
            return Ok(());
        }
        if self
            .prompter
            .confirm(&format!("Save{given_flags} for later commands?"), None)
            .await?
        {
            let flags = self.record_confirmation(flags);
            save_update(&self.inputs.clusters.main, &Update::SetInventory(&flags)).await?;
        }
        Ok(())
    }

    /// `--domain` and `--address-range` are in effect for this run only.
    async fn ask_about_policy_flags(&mut self) -> anyhow::Result<()> {
        for (flag, fix) in self.inputs.options.list_flag_fixes(&self.store.settings) {
            if self
                .prompter
                .confirm(&format!("Keep {flag} for later commands?"), None)
                .await?
            {
                self.save_fixes(&[fix]).await?;
            }
        }
        Ok(())
    }

    /// Returns whether the operator confirmed it.
    async fn ask_about_step(&mut self, step: &Step) -> anyhow::Result<bool> {
        let fixes = step.get_fixes();
        print_to_terminal(|writer| write_step(step, writer));
        let is_confirmed = self
            .prompter
            .confirm(&format_question(fixes), step.unverified_value.as_deref())
            .await?;
        self.answered.extend(fixes.iter().cloned());
        if is_confirmed {
            self.save_fixes(fixes).await?;
            fixes.iter().for_each(|fix| self.store.apply_fix(fix));
        }
        Ok(is_confirmed)
    }

    async fn save_fixes(&mut self, fixes: &[Fix]) -> anyhow::Result<()> {
        let mut additions = Vec::new();
        for fix in fixes {
            if let Some(addition) = PolicyAddition::from_fix(fix) {
                additions.push(self.record_confirmation(addition));
            } else if let Fix::Declare {
                record,
                names,
                addresses,
            } = fix
            {
                let mut records = self
                    .store
                    .get_inventory()
                    .list_hosts()
                    .flat_map(Host::list_records);
                let planned = records
                    .find(|planned| planned.key == *record)
                    .context("the planned host is gone")?;
                let written =
                    add_declarations(&self.inputs.clusters.inventory, planned, names, addresses)
                        .await;
                written.with_context(|| format!("cannot annotate {record}"))?;
            }
        }
        if !self.uses_saved_fixes() {
            self.unsaved_additions.extend(additions);
        } else if !additions.is_empty() {
            save_update(&self.inputs.clusters.main, &Update::AddFixes(&additions)).await?;
        }
        Ok(())
    }

    fn print_unsaved_policy(&self) -> anyhow::Result<()> {
        if self.unsaved_additions.is_empty() {
            return Ok(());
        }
        let (mut document, policy) = PolicyDocument::parse(self.inputs.policy_text)?;
        let additions = (self.unsaved_additions.iter()).map(|addition| {
            (
                &addition.value,
                format!("Added by diagnose, {}.", addition.describe_confirmation()),
            )
        });
        add_to_document(&mut document, &policy, additions);
        let yaml = document.render_yaml("");
        Policy::parse(&yaml).context("the extended policy is invalid")?;
        let destination = match &self.inputs.settings_source.origin {
            SettingsOrigin::Controller { deployment } => {
                format!("the policy of controller {deployment}")
            }
            origin => origin.to_string(),
        };
        let instruction =
            format!("The policy additions are not saved. Replace {destination} with this policy:");
        print_to_terminal(|writer| writer.write_heading(&instruction));
        output::print_text(&yaml)
    }

    /// Every step that adds evidence has been answered, so the plan has only deletions and
    /// recoveries.
    fn print_next_command(&self) {
        let plan = Plan::new(&self.store, self.now, &self.answered);
        let renderer = CommandRenderer::new(&self.store, &plan.steps);
        let (manual_steps, mut commands): (Vec<_>, Vec<_>) = renderer
            .list_edit_commands(&plan.steps)
            .into_iter()
            .partition(|command| command.starts_with("# "));
        commands.push(renderer.format_approval(&plan.steps, &self.store.settings.flags.own));
        print_to_terminal(|writer| {
            plan.list_checks()
                .iter()
                .chain(&manual_steps)
                .for_each(|line| writer.write_line(line));
            writer.write_line(&format!(
                "Next, this {} (tested on a copy):",
                plan.get_result()
            ));
            writer.write_command(3, &commands.join(" && "));
        });
    }
}

fn format_question(fixes: &[Fix]) -> String {
    let ranges = fixes.iter().filter_map(|fix| {
        if let Fix::AddAddressRange(range) = fix {
            Some(range)
        } else {
            None
        }
    });
    match fixes.first() {
        Some(Fix::TrustDomain(domain)) => format!("Trust the domain {domain}?"),
        Some(Fix::TrustRegisteredNodes) => "Trust registered Nodes?".into(),
        Some(Fix::ListHost {
            name,
            join_until: Some(time),
            ..
        }) => format!("List {name}, to join by {time}?"),
        Some(Fix::ListHost { name, .. }) => format!("List {name}?"),
        Some(Fix::Declare { record, .. }) => format!("Declare this on {record}?"),
        _ => format!("Allow {}?", text::format_list(ranges)),
    }
}
