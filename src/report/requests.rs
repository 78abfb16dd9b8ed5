//! The report of `approve`: every pending CSR, then the remedy for each hold.

use std::{
    cell::LazyCell,
    collections::{HashMap, HashSet},
    sync::Arc,
};

use analysis::{
    decision_text,
    name_order::{compute_sort_key, group_by_key, sort_names, strip_namespace},
    plan::{CsrFix, plan_csr_fixes},
    reason_text,
    remedy::get_remedy,
    remedy_text::{self, RemedyText},
    simulation::Simulation,
    suggestions::{self, HostSuggester},
};
use jiff::Timestamp;
use rules::{
    decision::{Code, Decision, Reason, Verdict, decide_csr},
    model::{
        csr::{Csr, CsrKind},
        index::hash_value,
    },
    store::Store,
    text,
};
use serde::{Serialize, Serializer, ser::SerializeStruct};

use crate::report::{
    Report, TextWriter, serialize_exact_text,
    text_writer::{Cell, PLAIN, SUCCESS_STYLE, WARNING_STYLE},
};

/// A suggestion compares a name with every host, so only this many CSRs get one. `explain` has it
/// for any CSR.
const MAX_SUGGESTED_CSRS: usize = 20;
/// A Node name or a CSR's name can be 253 characters long.
const MAX_NAME_CELL_BYTES: usize = 64;
/// A cause that this many names share is written once.
pub const MIN_GROUP_SIZE: usize = 3;

/// Equal for holds of different hosts that have the same cause.
fn hash_cause(decision: &Decision) -> u64 {
    let codes = decision.list_codes();
    let name = if codes.contains(&Code::UntrustedDomain) {
        decision.csr.node.as_ref()
    } else {
        None
    };
    hash_value(&(
        decision.csr.csr_type.get_kind(),
        &codes,
        name.map(|name| name.get_domain()),
    ))
}

fn needs_simulation(decision: &Decision) -> bool {
    decision
        .list_reasons()
        .any(|reason| get_remedy(decision, reason).can_be_simulated())
}

#[derive(Serialize)]
struct ReasonEntry {
    code: Code,
    message: String,
    remedy: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<String>,
    #[serde(skip)]
    advice: String,
    /// Whether the remedy can be applied to a copy of the store.
    #[serde(skip)]
    can_be_simulated: bool,
}

impl ReasonEntry {
    fn set_remedy(&mut self, remedy: RemedyText) {
        self.remedy = remedy.to_string();
        self.advice = remedy.advice;
        self.command = remedy.command;
    }

    fn new<'a>(decision: &Decision<'a>, reason: &Reason<'a>) -> Self {
        let remedy_text = remedy_text::format_remedy(decision, reason);
        let remedy = remedy_text.to_string();
        let RemedyText { advice, command } = remedy_text;
        Self {
            code: reason.get_code(),
            message: reason_text::format_message(decision, reason),
            remedy,
            command,
            advice,
            can_be_simulated: get_remedy(decision, reason).can_be_simulated(),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CsrEntry {
    #[serde(serialize_with = "serialize_exact_text")]
    pub(super) name: String,
    pub(super) kind: CsrKind,
    pub(super) node: Option<String>,
    pub(super) host: Option<String>,
    pub(super) verdict: Verdict,
    reasons: Vec<ReasonEntry>,
    /// The number of further reasons, each with the code of one in `reasons`.
    #[serde(skip_serializing_if = "Option::is_none")]
    omitted_reasons: Option<usize>,
    /// The number of SANs that were dropped because the requestor has several newer large CSRs.
    #[serde(skip_serializing_if = "Option::is_none")]
    unchecked_sans: Option<usize>,
    /// What the remedies achieved on a copy of the store.
    #[serde(rename = "proof", skip_serializing_if = "Option::is_none")]
    simulation_result: Option<String>,
    /// The evidence for an approval, or why the CSR is ignored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) message: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    nearest: Vec<String>,
    pub(super) requestor: String,
    pub(super) created: Option<Timestamp>,
    /// Whether this run wrote the approval.
    approved: bool,
    /// Why the write failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl From<&Decision<'_>> for CsrEntry {
    fn from(decision: &Decision) -> Self {
        let (csr, verdict) = (decision.csr, decision.get_verdict());
        Self {
            name: csr.name.to_string(),
            kind: csr.csr_type.get_kind(),
            node: csr.node.as_ref().map(ToString::to_string),
            host: decision.get_inventory_host().map(ToString::to_string),
            verdict,
            reasons: decision
                .list_reasons()
                .map(|reason| ReasonEntry::new(decision, reason))
                .collect(),
            omitted_reasons: Some(decision.omitted_reason_count).filter(|count| *count > 0),
            unchecked_sans: Some(csr.parsed.dropped_san_count).filter(|count| *count > 0),
            message: (verdict != Verdict::Hold).then(|| decision_text::format_summary(decision)),
            simulation_result: None,
            nearest: Vec::new(),
            requestor: text::escape_text(&csr.spec.username),
            created: csr.spec.created_at,
            approved: false,
            error: None,
        }
    }
}

impl CsrEntry {
    /// Simulates the remedies of this one CSR, on a copy of the store.
    pub fn with_simulated_remedies(decision: &Decision) -> Self {
        if !needs_simulation(decision) {
            return Self::from(decision);
        }
        let fixes = plan_csr_fixes(&Simulation::new(decision.store), [decision.csr]);
        Self::from(decision).with_fix(fixes.values().next())
    }

    /// Replaces the remedies that can be simulated with the planner's.
    fn with_fix(mut self, fix: Option<&CsrFix>) -> Self {
        let Some(fix) = fix else { return self };
        for reason in self
            .reasons
            .iter_mut()
            .filter(|reason| reason.can_be_simulated)
        {
            match fix {
                // The reason's own advice is more specific.
                CsrFix::Simulated { remedy, .. }
                    if remedy.command.is_some() && remedy.command == reason.command => {}
                CsrFix::Simulated { remedy, .. } => reason.set_remedy(remedy.clone()),
                CsrFix::Withheld(advice) => reason.set_remedy(RemedyText {
                    advice: advice.clone(),
                    command: None,
                }),
            }
        }
        if let CsrFix::Simulated { result, .. } = fix {
            self.simulation_result = Some(result.clone());
        }
        self
    }

    /// Writes why the CSR is held, and the remedies.
    pub fn write_hold(&self, writer: &mut TextWriter) {
        for reason in &self.reasons {
            writer.write_paragraph(
                "  Why: ",
                WARNING_STYLE,
                &format!("{}: {}", reason.code, reason.message),
            );
        }
        self.write_omissions(writer, "       ");
        self.write_remedies(writer);
        self.nearest
            .iter()
            .for_each(|host| writer.write_paragraph("  Near: ", PLAIN, host));
    }

    pub(super) fn write_omissions(&self, writer: &mut TextWriter, indent: &str) {
        for note in decision_text::format_omissions(
            self.omitted_reasons.unwrap_or(0),
            self.unchecked_sans.unwrap_or(0),
        ) {
            writer.write_paragraph(indent, PLAIN, &note);
        }
    }

    /// Writes each remedy once, however many reasons share it.
    pub(super) fn write_remedies(&self, writer: &mut TextWriter) {
        const LABEL: &str = "  Fix: ";
        let mut seen = HashSet::new();
        for reason in self
            .reasons
            .iter()
            .filter(|reason| seen.insert(&reason.remedy))
        {
            writer.write_paragraph(LABEL, SUCCESS_STYLE, &reason.advice);
            reason
                .command
                .iter()
                .for_each(|command| writer.write_command(LABEL.len() + 2, command));
        }
        self.simulation_result
            .iter()
            .for_each(|result| writer.write_paragraph("       ", PLAIN, result));
    }
}

/// The result of an approval that this run tried to write.
pub enum WriteOutcome {
    /// `host` is `None` for a recovered Node that matches no host.
    Approved {
        host: Option<String>,
        message: String,
    },
    Failed(String),
}

/// What the report keeps for each CSR. Its [`CsrEntry`] is built only while it is written.
struct Row<'a> {
    csr: &'a Csr,
    verdict: Verdict,
    host: Option<String>,
    /// The REASON column.
    label: String,
    reasons_hash: u64,
    cause_hash: u64,
    needs_simulation: bool,
    nearest: Vec<String>,
    outcome: Option<WriteOutcome>,
}

impl Row<'_> {
    fn get_error(&self) -> Option<&str> {
        if let Some(WriteOutcome::Failed(error)) = &self.outcome {
            Some(error)
        } else {
            None
        }
    }
}

pub struct ApproveReport<'a> {
    store: &'a Store,
    /// Oldest first.
    rows: Vec<Row<'a>>,
    fixes: HashMap<Arc<str>, CsrFix>,
    is_dry_run: bool,
    now: Timestamp,
}

impl<'a> ApproveReport<'a> {
    /// `csrs` must be in `store`.
    pub fn new(
        store: &'a Store,
        csrs: impl Iterator<Item = &'a Csr>,
        mut outcomes: HashMap<Arc<str>, WriteOutcome>,
        is_dry_run: bool,
        now: Timestamp,
    ) -> Self {
        let simulation = LazyCell::new(|| Simulation::new(store));
        let (mut suggester, mut suggested_count) = (None, 0);
        let build_row = |csr: &'a Csr| {
            let decision = decide_csr(store, csr);
            let mut row = Row {
                csr,
                verdict: decision.get_verdict(),
                host: decision.get_inventory_host().map(ToString::to_string),
                label: match &decision.list_codes()[..] {
                    [code, _, more @ ..] => format!("{code},+{}", more.len() + 1),
                    _ => decision_text::format_reason_labels(&decision),
                },
                reasons_hash: decision.hash_reasons(),
                cause_hash: hash_cause(&decision),
                needs_simulation: needs_simulation(&decision),
                nearest: Vec::new(),
                outcome: outcomes.remove(&csr.name),
            };
            match &row.outcome {
                Some(WriteOutcome::Approved { host, .. }) => {
                    (row.verdict, row.host, row.label) = (
                        Verdict::Approve,
                        host.as_deref().map(text::escape_text),
                        String::new(),
                    );
                }
                Some(WriteOutcome::Failed(_)) if row.verdict != Verdict::Approve => {
                    row.outcome = None;
                }
                _ => {}
            }
            if suggestions::applies_to(&decision) && suggested_count < MAX_SUGGESTED_CSRS {
                suggested_count += 1;
                let candidates = suggester
                    .get_or_insert_with(|| HostSuggester::new(&simulation))
                    .list_candidates(&decision);
                row.nearest = candidates
                    .iter()
                    .map(|candidate| format!("{} ({})", candidate.host, candidate.description))
                    .collect();
            }
            row
        };
        let mut rows: Vec<Row> = csrs.map(build_row).collect();
        rows.sort_unstable_by(|a, b| {
            (a.csr.spec.created_at, &a.csr.name).cmp(&(b.csr.spec.created_at, &b.csr.name))
        });
        let held: Vec<&Csr> = rows
            .iter()
            .filter(|row| row.needs_simulation)
            .map(|row| row.csr)
            .collect();
        let fixes = if held.is_empty() {
            HashMap::new()
        } else {
            plan_csr_fixes(&simulation, held)
        };
        Self {
            store,
            rows,
            fixes,
            is_dry_run,
            now,
        }
    }

    /// The first error that kept an approval from being written.
    pub fn find_write_error(&self) -> Option<&str> {
        self.rows.iter().find_map(Row::get_error)
    }

    pub fn count_verdict(&self, verdict: Verdict) -> usize {
        self.rows
            .iter()
            .filter(|row| row.verdict == verdict)
            .count()
    }

    fn build_entry(&self, row: &Row) -> CsrEntry {
        let entry = CsrEntry {
            verdict: row.verdict,
            host: row.host.clone(),
            nearest: row.nearest.clone(),
            error: row.get_error().map(text::escape_text),
            ..CsrEntry::from(&decide_csr(self.store, row.csr))
                .with_fix(self.fixes.get(&row.csr.name))
        };
        match &row.outcome {
            Some(WriteOutcome::Approved { message, .. }) => CsrEntry {
                approved: true,
                reasons: Vec::new(),
                message: Some(text::escape_text(message)),
                ..entry
            },
            _ => entry,
        }
    }

    fn build_cells(&self, row: &Row) -> [Cell; 7] {
        let verdict = match (&row.outcome, row.verdict) {
            (Some(WriteOutcome::Failed(_)), _) => Cell("failed".into(), WARNING_STYLE),
            (Some(WriteOutcome::Approved { .. }), _) => Cell("approved".into(), SUCCESS_STYLE),
            (_, Verdict::Approve) => Cell("approve".into(), SUCCESS_STYLE),
            (_, Verdict::Hold) => Cell("hold".into(), WARNING_STYLE),
            (_, Verdict::Ignore) => "ignore".into(),
        };
        let csr = row.csr;
        [
            text::truncate_text(&text::escape_text(&csr.name), MAX_NAME_CELL_BYTES)
                .as_str()
                .into(),
            csr.spec
                .created_at
                .map_or_default(|created_at| {
                    text::format_duration(self.now.duration_since(created_at))
                })
                .into(),
            csr.csr_type.get_kind().to_string().into(),
            csr.node
                .as_ref()
                .map_or_default(|node| text::truncate_text(node.as_str(), MAX_NAME_CELL_BYTES))
                .into(),
            row.host.as_deref().map_or_default(strip_namespace).into(),
            verdict,
            row.label.clone().into(),
        ]
    }

    /// These approvals rest on addresses that a kubelet wrote, so the operator must see them.
    fn write_unmatched_approvals(&self, rows: &[&Row], writer: &mut TextWriter) {
        let is_unmatched_approval =
            |row: &&&Row| row.verdict == Verdict::Approve && row.host.is_none();
        for (index, row) in rows.iter().filter(is_unmatched_approval).enumerate() {
            if index == 0 {
                writer.write_heading("Recovered without inventory");
            }
            let message = self.build_entry(row).message.unwrap_or_default();
            writer.write_paragraph("  ", PLAIN, &format!("{}: {message}", row.csr.name));
        }
    }

    /// A kubelet retries every 15 minutes, so equal holds are written once, for the newest CSR.
    /// `sorted_rows` are in order of Node name, then of age.
    fn write_holds(&self, sorted_rows: &[&Row], writer: &mut TextWriter) {
        let get_hold_key =
            |row: &Row| hash_value(&(row.csr.csr_type.get_kind(), &row.csr.node, row.reasons_hash));
        let holds = sorted_rows
            .iter()
            .copied()
            .filter(|row| row.verdict == Verdict::Hold);
        for rows in group_by_key(holds, |row| row.cause_hash) {
            let names = sort_names(
                rows.iter()
                    .filter_map(|row| Some(row.csr.node.as_ref()?.to_string())),
            );
            let equal_holds = group_by_key(rows.iter().copied(), |row| get_hold_key(row));
            if names.len() < MIN_GROUP_SIZE {
                equal_holds
                    .iter()
                    .for_each(|retries| self.write_retries("", retries, writer));
                continue;
            }
            let (kind, flags) = (rows[0].csr.csr_type.get_kind(), &self.store.settings.flags);
            writer.write_heading(&format!(
                "{} {kind} CSRs are held for {}",
                rows.len(),
                rows[0].label
            ));
            writer.write_paragraph("  Nodes: ", PLAIN, &text::format_list(&names));
            writer.write_paragraph(
                "  Fix: ",
                SUCCESS_STYLE,
                "For one fix that covers them all:",
            );
            writer.write_command(
                9,
                &format!("metal-csr-approver diagnose{}{}", flags.source, flags.own),
            );
            self.write_retries("For example, ", &equal_holds[0], writer);
        }
    }

    /// `retries` are equal holds, oldest first.
    fn write_retries(&self, prefix: &str, retries: &[&Row], writer: &mut TextWriter) {
        let Some((newest, older)) = retries.split_last() else {
            return;
        };
        let earlier = if older.is_empty() {
            String::new()
        } else {
            format!(" and {} earlier", older.len())
        };
        let entry = self.build_entry(newest);
        let (name, node) = (
            text::truncate_text(&entry.name, MAX_NAME_CELL_BYTES),
            entry.node.as_deref().unwrap_or("no valid name"),
        );
        writer.write_heading(&format!("{prefix}{name}{earlier} ({}, {node})", entry.kind));
        entry.write_hold(writer);
    }
}

impl Serialize for ApproveReport<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        struct Entries<'a>(&'a ApproveReport<'a>);

        impl Serialize for Entries<'_> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_seq(self.0.rows.iter().map(|row| self.0.build_entry(row)))
            }
        }

        let mut report = serializer.serialize_struct("ApproveReport", 2)?;
        report.serialize_field("requests", &Entries(self))?;
        report.serialize_field("dryRun", &self.is_dry_run)?;
        report.end()
    }
}

impl Report for ApproveReport<'_> {
    fn write(&self, writer: &mut TextWriter) {
        if self.rows.is_empty() {
            return writer.write_line(
                "No pending requests. To list the hosts that have sent none: metal-csr-approver \
                 hosts",
            );
        }
        let mut sorted_rows: Vec<&Row> = self.rows.iter().collect();
        sorted_rows.sort_by_cached_key(|row| {
            row.csr
                .node
                .as_ref()
                .map(|node| compute_sort_key(node.as_str()))
        });
        let rows = sorted_rows.iter().map(|row| self.build_cells(row));
        writer.write_table(
            ["NAME", "AGE", "KIND", "NODE", "HOST", "VERDICT", "REASON"],
            &["HOST", "AGE", "KIND"],
            rows,
        );
        self.write_unmatched_approvals(&sorted_rows, writer);
        self.write_holds(&sorted_rows, writer);
        let failures: Vec<_> = self
            .rows
            .iter()
            .filter_map(|row| Some((&row.csr.name, row.get_error()?)))
            .collect();
        if let Some((name, error)) = failures.first() {
            writer.write_heading(&format!(
                "{} could not be written",
                text::format_count(failures.len(), "approval")
            ));
            writer.write_paragraph("  ", PLAIN, &format!("{name}: {error}"));
        }
        let [approve, hold, ignore] = [Verdict::Approve, Verdict::Hold, Verdict::Ignore]
            .map(|verdict| self.count_verdict(verdict));
        writer.write_blank_line();
        writer.write_line(&if self.is_dry_run {
            format!(
                "{approve} to approve, {hold} held, {ignore} ignored. Dry run: nothing was \
                 written."
            )
        } else {
            format!(
                "{} approved, {hold} held, {ignore} ignored.",
                approve - failures.len()
            )
        });
    }
}
