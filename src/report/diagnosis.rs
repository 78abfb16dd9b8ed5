//! A diagnosis as terminal text and as Markdown.

use std::fmt::Write;

use analysis::{
    diagnosis::{Cause, DiagnosisReport},
    name_order::strip_namespace,
};
use rules::text;

use crate::report::{
    Report, TextWriter,
    text_writer::{PLAIN, SUCCESS_STYLE, WARNING_STYLE},
};

/// Of one cause in a terminal. The other formats have every host and command.
const MAX_SHOWN_HOSTS: usize = 3;
const MAX_SHOWN_COMMANDS: usize = 6;
const NEXT_STEP: &str = "To apply the fixes as one policy, draft it, review it, and approve with it:";
const NO_CAUSE: &str = "Nothing is held, and no host is waiting.";

fn list_header_fields(report: &DiagnosisReport) -> [(&'static str, String); 3] {
    let shared_hosts = match &report.shared_credential_hosts {
        hosts if hosts.len() == report.host_count && !hosts.is_empty() => "all".into(),
        hosts => format_hosts(hosts),
    };
    [
        ("Cluster", format!("{} at {}; metal-csr-approver {}", report.cluster, report.time, report.version)),
        ("Settings", format!("{}: {}", report.settings_source, report.settings.join("; "))),
        (
            "Summary",
            format!(
                "{}, {} held. Hosts that accept the shared bootstrap credential: {shared_hosts}.",
                text::format_count(report.host_count, "host"),
                text::format_count(report.held_count, "CSR")
            ),
        ),
    ]
}

pub fn render_markdown(report: &DiagnosisReport) -> String {
    let mut markdown = String::from("# Kubelet CSR diagnosis\n\n");
    for (label, value) in list_header_fields(report) {
        write_item(&mut markdown, label, &value);
    }
    if !report.shared_credential_hosts.is_empty() {
        write_item(&mut markdown, "Shared credential", &report.shared_credential_hosts.join(", "));
    }
    report.notes.iter().for_each(|note| write_item(&mut markdown, "Note", note));
    for (index, cause) in report.causes.iter().enumerate() {
        _ = writeln!(markdown, "\n## {}\n", escape_markdown(&format_heading(cause, index)));
        write_item(&mut markdown, "Hosts", &cause.hosts.join(", "));
        write_item(&mut markdown, "Evidence", &cause.evidence);
        cause.proof.iter().for_each(|proof| write_item(&mut markdown, "Proof", proof));
        write_item(&mut markdown, "Fix", &cause.fix);
        write_code_block(&mut markdown, &cause.commands);
    }
    if report.causes.is_empty() {
        _ = writeln!(markdown, "\n{NO_CAUSE}");
    }
    if !report.next_commands.is_empty() {
        _ = writeln!(markdown, "\n## Next step\n\n{NEXT_STEP}");
        write_code_block(&mut markdown, &report.next_commands);
    }
    markdown
}

fn format_heading(cause: &Cause, index: usize) -> String {
    format!("{}. {} ({})", index + 1, cause.title, text::format_count(cause.hosts.len(), "host"))
}

fn write_cause(cause: &Cause, index: usize, writer: &mut TextWriter) {
    writer.write_heading(&format_heading(cause, index));
    writer.write_paragraph("   Hosts: ", PLAIN, &format_hosts(&cause.hosts));
    writer.write_paragraph("   Why:   ", WARNING_STYLE, &cause.evidence);
    writer.write_paragraph("   Fix:   ", SUCCESS_STYLE, &cause.fix);
    cause.commands.iter().take(MAX_SHOWN_COMMANDS).for_each(|command| writer.write_command(12, command));
    if let Some(count @ 1..) = cause.commands.len().checked_sub(MAX_SHOWN_COMMANDS) {
        writer.write_paragraph("          ", PLAIN, &format!("And {count} more, which -o markdown lists."));
    }
    cause.proof.iter().for_each(|proof| writer.write_paragraph("   Proof: ", PLAIN, proof));
}

impl Report for DiagnosisReport {
    fn write(&self, writer: &mut TextWriter) {
        let notes = self.notes.iter().map(|note| ("Note", note.clone()));
        for (label, value) in list_header_fields(self).into_iter().chain(notes) {
            writer.write_paragraph(&format!("{:<10}", format!("{label}:")), PLAIN, &value);
        }
        self.causes.iter().enumerate().for_each(|(index, cause)| write_cause(cause, index, writer));
        if self.causes.is_empty() {
            writer.write_heading(NO_CAUSE);
        }
        if !self.next_commands.is_empty() {
            writer.write_heading(NEXT_STEP);
            self.next_commands.iter().for_each(|command| writer.write_command(3, command));
        }
    }
}

fn format_hosts(hosts: &[String]) -> String {
    text::format_counted_list(hosts.iter().take(MAX_SHOWN_HOSTS).map(|host| strip_namespace(host)), hosts.len())
}

fn write_item(markdown: &mut String, label: &str, value: &str) {
    _ = writeln!(markdown, "- **{label}:** {}", escape_markdown(value));
}

/// An indented block, because no content can end one.
fn write_code_block(markdown: &mut String, commands: &[String]) {
    if !commands.is_empty() {
        *markdown += "\nRun:\n\n";
    }
    commands.iter().for_each(|command| _ = writeln!(markdown, "    {}", text::escape_text(command)));
}

/// Puts each word that could be markup, a link, a mention or an issue reference into a code span. Backslash escapes
/// would not stop a tracker from linking those.
fn escape_markdown(value: &str) -> String {
    let escape_word = |word: &str| {
        let core = word.trim_end_matches(['.', ',', ';', ':']);
        let is_plain = core.chars().all(|c| c.is_ascii_alphanumeric() || "-()'\"/".contains(c));
        if is_plain {
            return word.to_owned();
        }
        let fence = "`".repeat(core.split(|c| c != '`').map(str::len).max().unwrap_or(0) + 1);
        let padding = if fence.len() > 1 { " " } else { "" };
        format!("{fence}{padding}{core}{padding}{fence}{}", &word[core.len()..])
    };
    text::escape_text(value).split(' ').map(escape_word).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_links_and_mentions_become_code_spans() {
        assert_eq!(
            escape_markdown("Host worker-0: [a](http://b) @c #1 <d> www.e.example. x`y\n"),
            "Host worker-0: `[a](http://b)` `@c` `#1` `<d>` `www.e.example`. `` x`y\\n ``"
        );
    }
}
