//! How `approve --wait` ended.

use analysis::{
    name_order::{group_by_key, strip_namespace},
    wait_condition::{Missing, WaitStatus},
};
use rules::text;
use serde::Serialize;

use crate::report::{Report, TextWriter, requests::MIN_GROUP_SIZE, text_writer::WARNING_STYLE};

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
    /// Why the cluster could not be read at the end.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl WaitReport {
    pub fn new(end: WaitEnd, wait_status: Option<WaitStatus>, error: Option<String>, approved: usize) -> Self {
        let (expected, done, missing) =
            wait_status.map_or_default(|wait_status| (wait_status.expected, wait_status.done, wait_status.missing));
        let is_done = end == WaitEnd::Done;
        Self {
            timed_out: !is_done,
            interrupted: end == WaitEnd::Interrupted,
            expected,
            done,
            approved,
            missing,
            error: error.filter(|_| !is_done),
        }
    }
}

impl Report for WaitReport {
    fn write(&self, writer: &mut TextWriter) {
        let (hosts, approved) =
            (text::format_count(self.expected, "host"), text::format_count(self.approved, "request"));
        let outcome = if self.interrupted {
            "Interrupted"
        } else if self.timed_out {
            "Timed out"
        } else {
            "Done"
        };
        writer.write_line(&format!("{outcome}: {} of {hosts} joined; approved {approved}.", self.done));
        for group in group_by_key(self.missing.iter(), |missing| missing.cause_hash) {
            let is_grouped = group.len() >= MIN_GROUP_SIZE && group[0].host.is_some();
            if is_grouped {
                let names =
                    text::format_list(group.iter().filter_map(|missing| missing.host.as_deref()).map(strip_namespace));
                writer.write_paragraph("  ! ", WARNING_STYLE, &format!("{} hosts: {names}. For example:", group.len()));
            }
            for Missing { host, stage, message, .. } in &group[..if is_grouped { 1 } else { group.len() }] {
                writer.write_paragraph(
                    if is_grouped { "    " } else { "  ! " },
                    WARNING_STYLE,
                    &host.as_ref().map_or_else(|| message.clone(), |host| format!("{host} ({stage}): {message}")),
                );
            }
        }
        if let Some(error) = &self.error {
            writer.write_paragraph("  ! ", WARNING_STYLE, &format!("The cluster cannot be read: {error}."));
        }
    }
}
