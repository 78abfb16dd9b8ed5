//! `history`. Every format but the table is rendered one host at a time, so that none is kept.

mod record;
mod table;
#[cfg(test)]
mod tests;

use rules::text;

pub use self::record::HostHistory;
use self::table::HistoryTable;
use crate::report::{
    Format, Report, TextWriter,
    text_writer::{PLAIN, WARNING_STYLE},
};

const SCOPE_NOTE: &str = "Each entry was written just before the approval of a client request. It \
                          shows what metal-csr-approver decided, not that the approval was stored \
                          or a certificate issued. Serving requests and other approvers leave no \
                          entry.";
const UNKNOWN_USER: &str = "a user that only the API server's audit log names";

/// `-o wide`.
impl Report for HostHistory {
    fn write(&self, writer: &mut TextWriter) {
        writer.write_heading(self.get_title());
        for error in &self.errors {
            writer.write_paragraph(
                "  invalid record: ",
                WARNING_STYLE,
                &format!("ConfigMap {}: {error}", self.record),
            );
        }
        if self.overwritten_count > 0 {
            writer.write_paragraph(
                "  ",
                PLAIN,
                &format!("Older entries overwritten: {}.", self.overwritten_count),
            );
        }
        for entry in &self.entries {
            writer.write_paragraph(
                "  ",
                PLAIN,
                &format!("{}  {}  {}", entry.time, entry.node, entry.csr),
            );
            writer.write_paragraph("    requestor  ", PLAIN, &entry.requestor);
            writer.write_paragraph("    key        ", PLAIN, &entry.public_key);
            writer.write_paragraph("    evidence   ", PLAIN, &entry.evidence);
            if let Some(recovery) = &entry.recovery {
                let user = recovery.user.as_deref().unwrap_or(UNKNOWN_USER);
                writer.write_paragraph(
                    "    recovery   ",
                    WARNING_STYLE,
                    &format!("{}, by {user}", recovery.source),
                );
            }
        }
        if let Some(revocation) = &self.revocation {
            writer.write_paragraph(
                "  ",
                PLAIN,
                &format!("{:.0}  credential revoked", revocation.time),
            );
            writer.write_paragraph("    requestor  ", PLAIN, &revocation.requestor);
            writer.write_paragraph(
                "    by         ",
                WARNING_STYLE,
                revocation.user.as_deref().unwrap_or(UNKNOWN_USER),
            );
            if let Some(time) = revocation.until {
                writer.write_paragraph("    replaced   ", PLAIN, &time.to_string());
            }
        }
    }
}

/// The results of `render_host` and then of `render_end`, concatenated, are one document.
pub struct HistoryRenderer {
    format: Format,
    width: Option<usize>,
    table: HistoryTable,
    host_count: usize,
    entry_count: usize,
    revocation_count: usize,
    overwritten_count: u64,
    pub invalid_count: usize,
}

impl HistoryRenderer {
    pub fn new(format: Format, width: Option<usize>) -> Self {
        Self {
            format,
            width,
            table: HistoryTable::default(),
            host_count: 0,
            entry_count: 0,
            revocation_count: 0,
            overwritten_count: 0,
            invalid_count: 0,
        }
    }

    /// Empty for a record with nothing to show, and for the table, which is sorted by time.
    pub fn render_host(&mut self, history: HostHistory) -> Result<String, String> {
        if history.is_empty() {
            return Ok(String::new());
        }
        let is_first = self.host_count == 0;
        self.host_count += 1;
        self.entry_count += history.entries.len();
        self.revocation_count += usize::from(history.revocation.is_some());
        self.overwritten_count = self
            .overwritten_count
            .saturating_add(history.overwritten_count);
        self.invalid_count += usize::from(!history.errors.is_empty());
        let render_body = || history.render(self.format, self.width);
        let render_item =
            || render_body().map(|body| body.trim_end_matches('\n').replace('\n', "\n    "));
        Ok(match self.format {
            Format::Table | Format::Markdown => {
                self.table.add_host(history);
                String::new()
            }
            Format::Wide => render_body()? + "\n",
            Format::Json => format!(
                "{}\n    {}",
                if is_first { "{\n  \"hosts\": [" } else { "," },
                render_item()?
            ),
            Format::Yaml => format!(
                "{}  - {}\n",
                if is_first { "hosts:\n" } else { "" },
                render_item()?
            ),
        })
    }

    pub fn render_end(self) -> String {
        match (self.format, self.host_count) {
            (Format::Table | Format::Markdown | Format::Wide, _) => {
                let (summary, mut writer) = (self.format_summary(), TextWriter::new(self.width));
                self.table.write(&mut writer);
                writer.write_line(&summary);
                writer.finish()
            }
            (Format::Json, 0) => "{\n  \"hosts\": []\n}\n".into(),
            (Format::Json, _) => "\n  ]\n}\n".into(),
            (Format::Yaml, 0) => "hosts: []\n".into(),
            (Format::Yaml, _) => String::new(),
        }
    }

    fn format_summary(&self) -> String {
        let mut counts = vec![text::format_count(self.entry_count, "admission")];
        if self.revocation_count > 0 {
            counts.push(text::format_count(self.revocation_count, "revocation"));
        }
        let hosts = text::format_count(self.host_count, "host");
        let mut sentences = vec![format!("{} of {hosts}.", counts.join(" and "))];
        if self.format == Format::Wide {
            sentences.push(SCOPE_NOTE.into());
        } else if self.host_count > 0 {
            if self.overwritten_count > 0 {
                sentences.push(format!(
                    "Older entries overwritten: {}.",
                    self.overwritten_count
                ));
            }
            sentences.push("`-o wide` shows the evidence.".into());
        }
        sentences.join(" ")
    }
}
