//! The report of `explain`: one CSR, its host, and every check.

use analysis::{
    evidence_text,
    plan::{CsrFix, plan_declaration},
    reason_text,
    simulation::Simulation,
    suggestions::{self, HostSuggester},
};
use rules::{
    decision::{Check, Code, Decision, Verdict},
    inventory::{Host, dedup_evidence},
    model::csr::{Csr, TerminalCondition},
    store::Store,
    text,
};
use serde::Serialize;

use crate::report::{
    Report, TextWriter,
    requests::CsrEntry,
    text_writer::{PLAIN, SUCCESS_STYLE, WARNING_STYLE},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ExplainReport {
    #[serde(flatten)]
    entry: CsrEntry,
    signer: String,
    groups: Vec<String>,
    usages: Vec<String>,
    key: &'static str,
    dns_names: Vec<String>,
    addresses: Vec<String>,
    /// Who approved or denied it. The verdict and checks are then those for the current objects.
    settled: Option<String>,
    inventory: Option<HostDetails>,
    candidates: Vec<CandidateEntry>,
    checks: Vec<CheckEntry>,
}

#[derive(Serialize)]
struct HostDetails {
    objects: Vec<String>,
    names: Vec<String>,
    addresses: Vec<String>,
}

#[derive(Serialize)]
struct CandidateEntry {
    host: String,
    #[serde(rename = "why")]
    description: String,
    /// What declares the requested name on this host, or why that is not suggested.
    step: String,
    command: Option<String>,
    /// What the declaration achieved on a copy of the store. `None` if it is not suggested.
    #[serde(rename = "proof")]
    simulation_result: Option<String>,
}

#[derive(Serialize)]
struct CheckEntry {
    passed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<Code>,
    detail: String,
}

impl ExplainReport {
    pub fn new(store: &Store, decision: &Decision) -> Self {
        let csr = decision.csr;
        let build_check_entry = |check: &Check| match check {
            Check::Passed(check) => CheckEntry {
                passed: true,
                code: None,
                detail: text::escape_text(&evidence_text::format_passed_check(decision, check)),
            },
            Check::Failed(reason) => CheckEntry {
                passed: false,
                code: Some(reason.get_code()),
                detail: reason_text::format_message(decision, reason),
            },
        };
        Self {
            entry: CsrEntry::with_simulated_remedies(decision),
            signer: text::escape_text(&csr.spec.signer),
            groups: escape_all(&csr.spec.groups),
            usages: escape_all(&csr.spec.usages),
            key: csr.parsed.key_type,
            dns_names: escape_all(&csr.parsed.dns_names),
            addresses: csr
                .parsed
                .addresses
                .iter()
                .map(ToString::to_string)
                .collect(),
            settled: csr
                .status
                .terminal_condition
                .as_ref()
                .map(|condition| format_terminal_condition(csr, condition)),
            inventory: decision
                .host
                .or(decision.candidate_hosts.first().copied())
                .map(build_host_details),
            candidates: list_candidates(store, decision),
            checks: decision.checks.iter().map(build_check_entry).collect(),
        }
    }
}

fn build_host_details(host: &Host) -> HostDetails {
    let format_object = |record: &rules::inventory::InventoryRecord| {
        let state = if record.state.is_empty() {
            String::new()
        } else {
            format!(" ({})", record.state)
        };
        text::escape_text(&format!(
            "{} {}{state}",
            record.get_kind(),
            record.key.format_path()
        ))
    };
    HostDetails {
        objects: host.list_records().map(format_object).collect(),
        names: dedup_evidence(host.list_all_names())
            .map(|name| text::escape_text(&name.to_string()))
            .collect(),
        addresses: dedup_evidence(host.list_addresses())
            .map(|address| address.to_string())
            .collect(),
    }
}

fn list_candidates(store: &Store, decision: &Decision) -> Vec<CandidateEntry> {
    if !suggestions::applies_to(decision) {
        return Vec::new();
    }
    let simulation = Simulation::new(store);
    let build_entry = |suggestions::Candidate {
                           host,
                           description,
                           is_plausible,
                       }| {
        let fix = if is_plausible {
            plan_declaration(&simulation, decision.csr, host)
        } else {
            None
        };
        let (step, command, simulation_result) = match fix {
            Some(CsrFix::Simulated { remedy, result }) => {
                (remedy.advice, remedy.command, Some(result))
            }
            Some(CsrFix::Withheld(advice)) => (advice, None, None),
            None => ("Do not declare the name on it.".into(), None, None),
        };
        CandidateEntry {
            host: host.to_string(),
            description,
            step,
            command,
            simulation_result,
        }
    };
    HostSuggester::new(&simulation)
        .list_candidates(decision)
        .into_iter()
        .map(build_entry)
        .collect()
}

fn format_terminal_condition(csr: &Csr, condition: &TerminalCondition) -> String {
    let time = condition
        .updated_at
        .map_or_default(|time| format!(" at {time}"));
    let issued = if csr.status.issued {
        ", and issued"
    } else {
        ""
    };
    let message = if condition.message.is_empty() {
        String::new()
    } else {
        format!(": {}", text::quote_text(&condition.message))
    };
    text::escape_text(&format!(
        "{} by {}{time}{issued}{message}",
        condition.condition_type,
        condition.describe_author()
    ))
}

fn write_field(writer: &mut TextWriter, label: &str, values: &[String]) {
    for (index, value) in values.iter().enumerate() {
        writer.write_paragraph(
            &format!("  {:<11}", if index == 0 { label } else { "" }),
            PLAIN,
            value,
        );
    }
}

impl ExplainReport {
    fn write_csr(&self, writer: &mut TextWriter) {
        let entry = &self.entry;
        writer.write_heading(&format!("Request {}", entry.name));
        let created = entry
            .created
            .map_or_default(|created| format!(", created at {created}"));
        write_field(writer, "Kind:", &[format!("{}{created}", entry.kind)]);
        write_field(writer, "Signer:", std::slice::from_ref(&self.signer));
        write_field(writer, "Requestor:", std::slice::from_ref(&entry.requestor));
        write_field(writer, "Groups:", &[text::format_list(&self.groups)]);
        write_field(writer, "Usages:", &[text::format_list(&self.usages)]);
        write_field(
            writer,
            "Key:",
            Some(self.key.to_owned())
                .filter(|key| !key.is_empty())
                .as_slice(),
        );
        write_field(writer, "Node:", entry.node.as_slice());
        write_field(writer, "Names:", &self.dns_names);
        write_field(writer, "Addresses:", &self.addresses);
        write_field(writer, "Settled:", self.settled.as_slice());
    }

    fn write_hosts(&self, writer: &mut TextWriter) {
        if let Some(host) = &self.inventory {
            writer.write_heading(
                &self
                    .entry
                    .host
                    .as_ref()
                    .map_or("Nearest host".into(), |host| format!("Host {host}")),
            );
            write_field(writer, "Objects:", &host.objects);
            write_field(writer, "Names:", &host.names);
            write_field(writer, "Addresses:", &host.addresses);
        }
        if !self.candidates.is_empty() {
            writer.write_heading("Nearest hosts");
        }
        for candidate in &self.candidates {
            let CandidateEntry {
                host,
                description,
                step,
                command,
                simulation_result,
            } = candidate;
            writer.write_paragraph("  - ", PLAIN, &format!("{host}: {description}. {step}"));
            command
                .iter()
                .for_each(|command| writer.write_command(6, command));
            simulation_result
                .iter()
                .for_each(|result| writer.write_paragraph("    ", PLAIN, result));
        }
    }
}

impl Report for ExplainReport {
    fn write(&self, writer: &mut TextWriter) {
        self.write_csr(writer);
        self.write_hosts(writer);
        if !self.checks.is_empty() {
            writer.write_heading(if self.settled.is_some() {
                "Checks, against the current objects"
            } else {
                "Checks"
            });
        }
        for check in &self.checks {
            match check.code {
                None => writer.write_paragraph("  pass  ", SUCCESS_STYLE, &check.detail),
                Some(code) => writer.write_paragraph(
                    "  FAIL  ",
                    WARNING_STYLE,
                    &format!("{code}: {}", check.detail),
                ),
            }
        }
        let entry = &self.entry;
        entry.write_omissions(writer, "        ");
        writer.write_heading(&format!(
            "{}: {}",
            if self.settled.is_some() {
                "Verdict if it were pending"
            } else {
                "Verdict"
            },
            entry.verdict
        ));
        if entry.verdict == Verdict::Ignore {
            writer.write_paragraph("  ", PLAIN, entry.message.as_deref().unwrap_or_default());
        }
        if self.settled.is_none() {
            entry.write_remedies(writer);
        }
    }
}

fn escape_all(texts: &[impl AsRef<str>]) -> Vec<String> {
    texts
        .iter()
        .map(|text| text::escape_text(text.as_ref()))
        .collect()
}
