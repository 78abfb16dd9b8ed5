//! Collects a cause for each host, and merges those that have the same title.

use std::collections::{BTreeMap, HashSet};

use crate::diagnosis::Cause;

/// A subject is a host's ID, or a name that matches no host.
#[derive(Default)]
pub(super) struct CauseList {
    by_title: BTreeMap<String, Cause>,
    explained_subjects: HashSet<String>,
}

impl CauseList {
    /// The first cause with a title provides the evidence and the fix for all of its subjects.
    pub(super) fn add(&mut self, subject: String, mut cause: Cause) {
        let commands = std::mem::take(&mut cause.commands);
        let merged = self.by_title.entry(cause.title.clone()).or_insert(cause);
        merged.hosts.push(subject);
        merged.commands.extend(commands);
    }

    /// Adds a cause that fully explains why `subject` has not reached its next step.
    pub(super) fn add_explanation(&mut self, subject: String, cause: Cause) {
        self.mark_explained(subject.clone());
        self.add(subject, cause);
    }

    pub(super) fn mark_explained(&mut self, subject: String) {
        self.explained_subjects.insert(subject);
    }

    pub(super) fn is_explained(&self, subject: &str) -> bool {
        self.explained_subjects.contains(subject)
    }

    pub(super) fn into_causes(self) -> impl Iterator<Item = Cause> {
        let mut causes: Vec<Cause> = self.by_title.into_values().collect();
        for cause in &mut causes {
            let mut seen = HashSet::new();
            cause
                .commands
                .retain(|command| seen.insert(command.clone()));
        }
        causes.sort_by(|left, right| left.code.cmp(&right.code));
        causes.into_iter()
    }
}

/// A cause with no hosts and no commands.
pub(super) fn build_cause(code: &str, title: &str, evidence: String, fix: &str) -> Cause {
    Cause {
        code: code.into(),
        title: title.into(),
        evidence,
        fix: fix.into(),
        ..Cause::default()
    }
}
