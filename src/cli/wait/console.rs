//! The progress output of `approve --wait`: a line for each event and, on a terminal, a status
//! line beneath them.

use std::{
    collections::{BTreeMap, HashSet},
    io::{IsTerminal, Write},
    time::Duration,
};

use analysis::{name_order::sort_names, wait_condition::WaitStatus};
use rules::{
    decision::{Code, Decision, Verdict},
    model::csr::Csr,
    text,
};
use writer::{approval::Approval, controller::Observer, kubernetes::ApiError};

use crate::{
    cli::output,
    report::{
        Format, TextWriter,
        requests::{CsrEntry, MIN_GROUP_SIZE},
        wait::format_status_line,
    },
};

/// The first holds of a group are printed with their remedies, and the later ones are counted.
#[derive(Default)]
struct HoldGroup {
    printed_count: usize,
    /// The Node names of the holds since the last count was printed.
    unprinted_names: Vec<String>,
}

pub(super) struct Console {
    /// Standard output, unless that is taken by JSON or YAML.
    stream: Box<dyn Write>,
    is_interactive: bool,
    status: String,
    errors: HashSet<String>,
    /// By the list of their reason codes.
    holds: BTreeMap<String, HoldGroup>,
    pub approved_count: usize,
}

impl Console {
    pub(super) fn new(format: Format) -> Self {
        let (terminal, stream): (_, Box<dyn Write>) = match format {
            Format::Table | Format::Markdown | Format::Wide => {
                (std::io::stdout().is_terminal(), Box::new(std::io::stdout()))
            }
            Format::Json | Format::Yaml => {
                (std::io::stderr().is_terminal(), Box::new(std::io::stderr()))
            }
        };
        let is_interactive = terminal && std::env::var("TERM").is_ok_and(|term| term != "dumb");
        Self {
            stream,
            is_interactive,
            status: String::new(),
            errors: HashSet::new(),
            holds: BTreeMap::new(),
            approved_count: 0,
        }
    }

    /// A closed pipe must not stop the approvals.
    fn write_text(&mut self, text: &str) {
        drop(
            self.stream
                .write_all(text.as_bytes())
                .and_then(|()| self.stream.flush()),
        );
    }

    pub(super) fn clear_status_line(&mut self) {
        if self.is_interactive {
            self.write_text("\r\x1b[K");
        }
    }

    fn print_line(&mut self, line: &str) {
        self.clear_status_line();
        self.write_text(&(text::escape_text(line) + "\n"));
    }

    pub(super) fn print_hold_counts(&mut self) {
        let groups = self
            .holds
            .iter_mut()
            .filter(|(_, group)| !group.unprinted_names.is_empty());
        let format_group = |(codes, group): (&String, &mut HoldGroup)| {
            let count = text::format_count(group.unprinted_names.len(), "more request");
            let names = text::format_list(sort_names(group.unprinted_names.drain(..)));
            format!("held {count} for {codes} ({names}); `diagnose` has the fix")
        };
        for line in groups.map(format_group).collect::<Vec<_>>() {
            self.print_line(&line);
        }
    }

    pub(super) fn print_progress(
        &mut self,
        wait_status: Option<&WaitStatus>,
        sync_error: Option<&str>,
        elapsed: Duration,
    ) {
        self.print_hold_counts();
        let status = match (wait_status, sync_error) {
            (Some(wait_status), None) => {
                self.errors.clear();
                format_status_line(wait_status)
            }
            _ => "waiting for the API server".into(),
        };
        if self.is_interactive {
            let line = format!(
                "[{}:{:02}] {}",
                elapsed.as_secs() / 60,
                elapsed.as_secs() % 60,
                text::escape_text(&status)
            );
            self.clear_status_line();
            self.write_text(&text::truncate_text(
                &line,
                output::get_terminal_width().unwrap_or(80).saturating_sub(1),
            ));
        } else if status != self.status && (wait_status.is_some() || !self.errors.is_empty()) {
            self.print_line(&status);
            self.status = status;
        }
    }
}

impl Observer for Console {
    fn on_decision(&mut self, decision: &Decision) {
        if decision.get_verdict() != Verdict::Hold {
            return;
        }
        let csr = decision.csr;
        let (group, node) = (
            self.holds
                .entry(text::format_list(decision.list_codes()))
                .or_default(),
            text::format_list(&csr.node),
        );
        if group.printed_count + 1 >= MIN_GROUP_SIZE {
            return group.unprinted_names.push(node);
        }
        group.printed_count += 1;
        self.print_line(&format!(
            "held {} ({}, {node})",
            csr.name,
            csr.csr_type.get_kind()
        ));
        let mut writer = TextWriter::new(output::get_terminal_width());
        CsrEntry::with_simulated_remedies(decision).write_hold(&mut writer);
        self.write_text(&anstream::adapter::strip_str(&writer.finish()).to_string());
    }

    fn on_approval(&mut self, approval: &Approval) {
        self.approved_count += 1;
        self.print_line(&format!(
            "approved {} ({}, {})",
            approval.name, approval.kind, approval.node
        ));
        if approval.is_for_unmatched_node {
            self.print_line(&format!("  {}", approval.message));
        }
    }

    fn on_unknown_result(&mut self, approval: &Approval) {
        self.print_line(&format!(
            "sent an approval of {}, but could not read its result",
            approval.name
        ));
    }

    fn on_override(&mut self, csr: &Csr, codes: &[Code]) {
        self.print_line(&format!(
            "another approver approved {}, which was held for {}",
            csr.name,
            text::format_list(codes)
        ));
    }

    fn on_error(&mut self, error: &ApiError, _: Option<&std::sync::Arc<str>>) {
        let line = format!("{error}; trying again");
        if self.errors.insert(line.clone()) {
            self.print_line(&line);
        }
    }
}
