//! The status line of `approve --wait`, and how it ended.

use analysis::{
    host_status::Stage,
    name_order::{group_by_key, strip_namespace},
    wait_condition::{Missing, WaitStatus},
};
use rules::{model::name::Name, text};
use serde::Serialize;

use crate::report::{Report, TextWriter, requests::MIN_GROUP_SIZE, text_writer::WARNING_STYLE};

pub fn format_status_line(status: &WaitStatus) -> String {
    let count = format!(
        "{} of {} done",
        status.done,
        text::format_count(status.expected, "host")
    );
    if status.missing.is_empty() {
        return count;
    }
    // The line is truncated to the terminal, so the hosts that need the operator come first.
    let (held, others): (Vec<_>, Vec<_>) = status
        .missing
        .iter()
        .partition(|missing| missing.stage == Stage::Held);
    let summaries = held
        .into_iter()
        .chain(others)
        .map(|missing| &missing.summary);
    format!("{count}; waiting for {}", text::format_list(summaries))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WaitEnd {
    Done,
    TimedOut,
    /// By a signal.
    Interrupted,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WaitReport {
    /// Whether the wait ended before every host had joined.
    timed_out: bool,
    /// Whether a signal ended it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    interrupted: bool,
    expected: usize,
    done: usize,
    approved: usize,
    missing: Vec<Missing>,
    nodes_without_serving_request: Vec<Name>,
    /// Resources that could have shown that more Machines are to come.
    forbidden_resources: Vec<String>,
    /// Why the cluster could not be read at the end.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl WaitReport {
    pub fn new(end: WaitEnd, status: WaitStatus, error: Option<String>, approved: usize) -> Self {
        Self {
            timed_out: end != WaitEnd::Done,
            interrupted: end == WaitEnd::Interrupted,
            expected: status.expected,
            done: status.done,
            approved,
            missing: status.missing,
            nodes_without_serving_request: status.nodes_without_serving_csr,
            forbidden_resources: status.forbidden_resources,
            error: if end == WaitEnd::Done { None } else { error },
        }
    }

    /// Hosts that have the same cause are written once.
    fn write_missing(&self, writer: &mut TextWriter) {
        let describe = |Missing {
                            host,
                            stage,
                            message,
                            ..
                        }: &Missing| match host {
            Some(host) => format!("{host} ({stage}): {message}"),
            None => message.clone(),
        };
        for group in group_by_key(self.missing.iter(), |missing| missing.cause_hash) {
            if group.len() < MIN_GROUP_SIZE || group[0].host.is_none() {
                group
                    .iter()
                    .for_each(|missing| write_warning(writer, &describe(missing)));
                continue;
            }
            let hosts = group.iter().filter_map(|missing| missing.host.as_deref());
            let names = text::format_list(hosts.map(strip_namespace));
            write_warning(
                writer,
                &format!("{} hosts: {names}. For example:", group.len()),
            );
            writer.write_paragraph("    ", WARNING_STYLE, &describe(group[0]));
        }
    }
}

fn write_warning(writer: &mut TextWriter, warning: &str) {
    writer.write_paragraph("  ! ", WARNING_STYLE, warning);
}

impl Report for WaitReport {
    fn write(&self, writer: &mut TextWriter) {
        let (hosts, approved) = (
            text::format_count(self.expected, "host"),
            text::format_count(self.approved, "request"),
        );
        let outcome = if self.interrupted {
            "Interrupted"
        } else if self.timed_out {
            "Timed out"
        } else {
            "Done"
        };
        writer.write_line(&format!(
            "{outcome}: {} of {hosts} joined; approved {approved}.",
            self.done
        ));
        self.write_missing(writer);
        if !self.nodes_without_serving_request.is_empty() {
            let warning = format!(
                "No serving CSR came from {}. A kubelet sends none if it has a valid serving \
                 certificate, or if serverTLSBootstrap is off.",
                text::format_list(&self.nodes_without_serving_request)
            );
            write_warning(writer, &warning);
        }
        if !self.forbidden_resources.is_empty() {
            let warning = format!(
                "Machines that are yet to be created are not covered: missing permission to list \
                 {}.",
                text::format_list(&self.forbidden_resources)
            );
            write_warning(writer, &warning);
        }
        if let Some(error) = &self.error {
            write_warning(writer, &format!("The cluster cannot be read: {error}."));
        }
    }
}
