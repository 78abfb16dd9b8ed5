//! A decision as text, for logs, Events and approval conditions. The summary, the remedies and the
//! labels together stay under 3 kB, even when they are encoded as JSON strings.

use std::collections::HashSet;

use rules::{
    decision::{Check, Decision, Verdict},
    text,
};

use crate::{evidence_text, reason_text, remedy_text};

const MAX_SUMMARY_BYTES: usize = 1000;
const MAX_REMEDIES_BYTES: usize = 1350;

/// The length of escaped `text` inside a JSON string.
fn count_encoded_bytes(text: &str) -> usize {
    text.len() + text.matches(['"', '\\']).count()
}

/// The leading `items` that fit in `max_bytes` with a separator after each. The first one is
/// truncated if necessary.
fn truncate_items(mut items: impl Iterator<Item = String>, max_bytes: usize) -> Vec<String> {
    let Some(first) = items.next() else {
        return Vec::new();
    };
    let first = if count_encoded_bytes(&first) > max_bytes {
        text::truncate_text(&first, max_bytes / 2)
    } else {
        first
    };
    let mut total_bytes = count_encoded_bytes(&first);
    let rest = items.take_while(|item| {
        total_bytes += count_encoded_bytes(item) + 2;
        total_bytes <= max_bytes
    });
    std::iter::once(first).chain(rest).collect()
}

/// The host and the evidence, the reasons, or why the CSR is ignored, on one line.
pub fn format_summary(decision: &Decision) -> String {
    match (
        decision.ignore_reason,
        decision.get_verdict(),
        decision.get_inventory_host(),
    ) {
        (Some(reason), ..) => {
            let message = text::escape_text(&evidence_text::format_ignore_reason(decision, reason));
            truncate_items(std::iter::once(message), MAX_SUMMARY_BYTES).concat()
        }
        (_, Verdict::Approve, host) => {
            let subject = host.map_or("No host".into(), |host| format!("Host {host}"));
            let evidence = decision.checks.iter().filter_map(|check| match check {
                Check::Passed(check) if check.is_evidence() => Some(check),
                _ => None,
            });
            let phrases = evidence.clone().map(|check| {
                text::escape_text(&evidence_text::format_passed_check(decision, check))
            });
            let shown = truncate_items(phrases, MAX_SUMMARY_BYTES);
            match evidence.count() - shown.len() {
                0 => format!("{subject}: {}.", shown.join("; ")),
                omitted_count => {
                    format!("{subject}: {}; and {omitted_count} more.", shown.join("; "))
                }
            }
        }
        _ => {
            let messages = decision
                .list_reasons()
                .map(|reason| reason_text::format_message(decision, reason));
            let mut shown = truncate_items(messages, MAX_SUMMARY_BYTES);
            let omitted_count =
                decision.list_reasons().count() + decision.omitted_reason_count - shown.len();
            shown.extend(format_omissions(
                omitted_count,
                decision.csr.parsed.dropped_san_count,
            ));
            shown.join(" ")
        }
    }
}

/// A sentence for each count that is not zero.
pub fn format_omissions(reason_count: usize, san_count: usize) -> impl Iterator<Item = String> {
    let reasons = (reason_count > 0).then(|| {
        format!(
            "{} omitted.",
            text::format_count(reason_count, "more reason")
        )
    });
    reasons.into_iter().chain(
        (san_count > 0)
            .then(|| format!("{} not checked.", text::format_count(san_count, "more SAN"))),
    )
}

/// The distinct remedies of a hold, each with its whole command, in the order of the reasons. If
/// some do not fit, the last item counts them.
pub fn list_remedies(decision: &Decision) -> Vec<String> {
    let (mut seen, mut remedies, mut total_bytes) = (HashSet::new(), Vec::new(), 0);
    for reason in decision.list_reasons() {
        let remedy = remedy_text::format_remedy(decision, reason).to_string();
        let byte_count = count_encoded_bytes(&remedy) + 1;
        if seen.insert(remedy.clone()) && total_bytes + byte_count <= MAX_REMEDIES_BYTES {
            total_bytes += byte_count;
            remedies.push(remedy);
        }
    }
    if seen.len() > remedies.len() {
        remedies.push(format!(
            "For {} more, run metal-csr-approver explain on this CSR.",
            seen.len() - remedies.len()
        ));
    }
    remedies
}

/// The reason codes of a hold, separated by commas, or the label of an ignored CSR.
pub fn format_reason_labels(decision: &Decision) -> String {
    match decision.ignore_reason {
        Some(reason) => <&str>::from(reason).into(),
        None => decision
            .list_codes()
            .iter()
            .map(<&str>::from)
            .collect::<Vec<_>>()
            .join(","),
    }
}
