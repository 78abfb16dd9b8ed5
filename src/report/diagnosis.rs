//! A diagnosis as terminal text and as Markdown.

use std::fmt::Write;

use analysis::{
    diagnosis::{Cause, DiagnosisReport},
    name_order::{sort_names, strip_namespace},
    plan::Step,
};
use rules::text;

use crate::report::{
    Report, TextWriter,
    text_writer::{PLAIN, SUCCESS_STYLE, WARNING_STYLE},
};

/// Of one cause in a terminal. The other formats have every host and command.
const MAX_SHOWN_HOSTS: usize = 3;
const MAX_SHOWN_COMMANDS: usize = 6;
/// A longer script is left to the other formats, because a part of it would not have its result.
const MAX_SHOWN_SCRIPT_LINES: usize = 24;
const APPLY_HEADING: &str = "To confirm each fix, and save it in the cluster:";
const NO_CAUSE: &str = "Nothing is held, and no host is waiting.";

fn list_header_fields(report: &DiagnosisReport) -> [(&'static str, String); 3] {
    let shared_hosts = match &report.shared_credential_hosts {
        hosts if hosts.len() == report.host_count && !hosts.is_empty() => "all".into(),
        hosts => format_hosts(hosts),
    };
    // "none" would sound safe, although a fix may list a host that accepts it.
    let shared_credential_note = match report.host_count {
        0 => String::new(),
        _ => format!(" Hosts that accept the shared bootstrap credential: {shared_hosts}."),
    };
    [
        (
            "Cluster",
            format!(
                "{} at {}; metal-csr-approver {}",
                report.cluster, report.time, report.version
            ),
        ),
        (
            "Settings",
            format!("{}: {}", report.settings_source, report.settings.join("; ")),
        ),
        (
            "Summary",
            format!(
                "{}, {} held.{shared_credential_note}",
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
        write_item(
            &mut markdown,
            "Shared credential",
            &report.shared_credential_hosts.join(", "),
        );
    }
    report
        .notes
        .iter()
        .for_each(|note| write_item(&mut markdown, "Note", note));
    for (index, cause) in report.causes.iter().enumerate() {
        _ = writeln!(
            markdown,
            "\n## {}\n",
            escape_markdown(&format_heading(cause, index))
        );
        write_item(&mut markdown, "Hosts", &cause.hosts.join(", "));
        write_item(&mut markdown, "Evidence", &cause.evidence);
        cause
            .simulation_result
            .iter()
            .for_each(|result| write_item(&mut markdown, "Proof", result));
        write_item(&mut markdown, "Fix", &cause.fix);
        write_code_block(&mut markdown, list_own_commands(cause));
    }
    if report.causes.is_empty() {
        _ = writeln!(markdown, "\n{NO_CAUSE}");
    }
    if report.apply_command.is_some() || !report.next_commands.is_empty() {
        markdown += "\n## Next step\n";
        if let Some(command) = &report.apply_command {
            _ = writeln!(
                markdown,
                "\n{APPLY_HEADING}\n\n    {}",
                text::escape_text(command)
            );
        }
    }
    if !report.next_commands.is_empty() {
        _ = writeln!(markdown, "\n{}", format_script_heading(report));
        write_code_block(&mut markdown, &report.next_commands);
    }
    markdown
}

fn format_heading(cause: &Cause, index: usize) -> String {
    format!(
        "{}. {} ({})",
        index + 1,
        cause.title,
        text::format_count(cause.hosts.len(), "host")
    )
}

fn write_cause(cause: &Cause, index: usize, writer: &mut TextWriter) {
    writer.write_heading(&format_heading(cause, index));
    writer.write_paragraph("   Hosts: ", PLAIN, &format_hosts(&cause.hosts));
    writer.write_paragraph("   Why:   ", WARNING_STYLE, &cause.evidence);
    let label = if cause.is_planned {
        "   First: "
    } else {
        "   Fix:   "
    };
    writer.write_paragraph(label, SUCCESS_STYLE, &cause.fix);
    let commands = list_own_commands(cause);
    commands
        .iter()
        .take(MAX_SHOWN_COMMANDS)
        .for_each(|command| writer.write_command(12, command));
    if let Some(count @ 1..) = commands.len().checked_sub(MAX_SHOWN_COMMANDS) {
        writer.write_paragraph(
            "          ",
            PLAIN,
            &format!("And {count} more, which -o markdown lists."),
        );
    }
    cause
        .simulation_result
        .iter()
        .for_each(|result| writer.write_paragraph("   Proof: ", PLAIN, result));
}

/// The commands of a planned cause are printed once, in the script at the end.
fn list_own_commands(cause: &Cause) -> &[String] {
    if cause.is_planned {
        &[]
    } else {
        &cause.commands
    }
}

fn format_script_heading(report: &DiagnosisReport) -> String {
    let start = if report.apply_command.is_some() {
        "Or, after"
    } else {
        "After"
    };
    let result = report
        .next_result
        .map_or_default(|result| result.to_string());
    format!("{start} those checks, this {result} (tested on a copy):")
}

fn write_next_commands(report: &DiagnosisReport, writer: &mut TextWriter) {
    if let Some(command) = &report.apply_command {
        writer.write_heading(APPLY_HEADING);
        writer.write_command(3, command);
    }
    match report.next_commands.len() {
        0 => {}
        1..=MAX_SHOWN_SCRIPT_LINES => {
            writer.write_heading(&format_script_heading(report));
            report
                .next_commands
                .iter()
                .for_each(|command| writer.write_command(3, command));
        }
        count => writer.write_heading(&format!(
            "-o markdown lists the {count} commands that apply the fixes."
        )),
    }
}

/// The evidence for one question of `diagnose --apply`.
pub fn write_step(step: &Step, writer: &mut TextWriter) {
    writer.write_heading(&step.title);
    writer.write_paragraph(
        "   Hosts: ",
        PLAIN,
        &format_hosts(&sort_names(step.hosts.clone())),
    );
    writer.write_paragraph("   Why:   ", WARNING_STYLE, &step.evidence);
    writer.write_paragraph("   First: ", SUCCESS_STYLE, &step.check);
}

impl Report for DiagnosisReport {
    fn write(&self, writer: &mut TextWriter) {
        let notes = self.notes.iter().map(|note| ("Note", note.clone()));
        for (label, value) in list_header_fields(self).into_iter().chain(notes) {
            writer.write_paragraph(&format!("{:<10}", format!("{label}:")), PLAIN, &value);
        }
        self.causes
            .iter()
            .enumerate()
            .for_each(|(index, cause)| write_cause(cause, index, writer));
        if self.causes.is_empty() {
            writer.write_heading(NO_CAUSE);
        }
        write_next_commands(self, writer);
    }
}

fn format_hosts(hosts: &[String]) -> String {
    text::format_counted_list(
        hosts
            .iter()
            .take(MAX_SHOWN_HOSTS)
            .map(|host| strip_namespace(host)),
        hosts.len(),
    )
}

fn write_item(markdown: &mut String, label: &str, value: &str) {
    _ = writeln!(markdown, "- **{label}:** {}", escape_markdown(value));
}

/// An indented block, because no content can end one.
fn write_code_block(markdown: &mut String, commands: &[String]) {
    if !commands.is_empty() {
        *markdown += "\nRun:\n\n";
    }
    commands
        .iter()
        .for_each(|command| _ = writeln!(markdown, "    {}", text::escape_text(command)));
}

/// Puts each word that could be markup, a link, a mention or an issue reference into a code span.
/// Backslash escapes would not stop a tracker from linking those.
fn escape_markdown(value: &str) -> String {
    let escape_word = |word: &str| {
        // Outside a span, a parenthesis is markup only directly after a closing bracket.
        let unopened = word.trim_start_matches('(');
        let core = trim_punctuation(unopened);
        let is_plain = core
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-()'\"/".contains(c));
        if is_plain {
            return word.to_owned();
        }
        let fence = "`".repeat(core.split(|c| c != '`').map(str::len).max().unwrap_or(0) + 1);
        let padding = if fence.len() > 1 { " " } else { "" };
        let (prefix, suffix) = (
            &word[..word.len() - unopened.len()],
            &unopened[core.len()..],
        );
        format!("{prefix}{fence}{padding}{core}{padding}{fence}{suffix}")
    };
    text::escape_text(value)
        .split(' ')
        .map(escape_word)
        .collect::<Vec<_>>()
        .join(" ")
}

/// Removes the sentence's punctuation from the end of `word`, with each parenthesis that it does
/// not open itself. A final `::` is part of an address.
fn trim_punctuation(word: &str) -> &str {
    let mut unopened_count = word
        .matches(')')
        .count()
        .saturating_sub(word.matches('(').count());
    let mut core = word;
    loop {
        match core.as_bytes() {
            [.., b':', b':'] => return core,
            [.., b'.' | b',' | b';' | b':'] => {}
            [.., b')'] if unopened_count > 0 => unopened_count -= 1,
            _ => return core,
        }
        core = &core[..core.len() - 1];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_span_leaves_out_the_sentences_parentheses() {
        assert_eq!(
            escape_markdown("a (b.c d.e), (f.g). h.i(j)"),
            "a (`b.c` `d.e`), (`f.g`). `h.i(j)`"
        );
    }

    #[test]
    fn markup_links_and_mentions_become_code_spans() {
        assert_eq!(
            escape_markdown("Host worker-0: [a](http://b) @c #1 <d> www.e.example. x`y\n"),
            "Host worker-0: `[a](http://b)` `@c` `#1` `<d>` `www.e.example`. `` x`y\\n ``"
        );
    }
}
