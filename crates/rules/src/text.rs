//! Escapes, quotes and truncates untrusted text for terminals, logs, Events and suggested commands.

use std::fmt::Display;

use jiff::SignedDuration;

/// Longer than any valid DNS name, so only invalid values are truncated.
const MAX_QUOTED_BYTES: usize = 300;
pub const MAX_LIST_ITEMS: usize = 8;

/// Whether `c` is a control, bidirectional, combining or otherwise unprintable character.
pub fn is_invisible(c: char) -> bool {
    !matches!(c, '"' | '\'' | '\\') && c.escape_debug().len() > 1
}

/// Replaces control, bidirectional and other invisible characters with their escapes.
pub fn escape_text(text: &str) -> String {
    if text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        return text.to_owned();
    }
    let mut output = String::with_capacity(text.len());
    for c in text.chars() {
        if is_invisible(c) {
            output.extend(c.escape_debug());
        } else {
            output.push(c);
        }
    }
    output
}

/// An unvalidated value inside a sentence: quoted, escaped and bounded.
pub fn quote_text(text: &str) -> String {
    format!("{:?}", truncate_text(text, MAX_QUOTED_BYTES))
}

/// At most `max_bytes` bytes, ending in an ellipsis if `text` was truncated.
pub fn truncate_text(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    [
        &text[..text.floor_char_boundary(max_bytes.saturating_sub(3))],
        "...",
    ]
    .concat()
}

/// One shell word.
pub fn quote_shell_argument(text: &str) -> String {
    if !text.is_empty()
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_./:,=".contains(&byte))
    {
        return text.to_owned();
    }
    // Escaping has removed NUL, the one thing that cannot be quoted.
    shlex::try_quote(&escape_text(text)).map_or_default(String::from)
}

/// "a, b, c", "none", or the first few "and 12 more".
pub fn format_list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let shown: Vec<T> = items.by_ref().take(MAX_LIST_ITEMS).collect();
    let total_count = shown.len() + items.count();
    format_counted_list(shown, total_count)
}

/// Like [`format_list`] for a list of `total_count` items, without iterating over those that it
/// omits.
pub fn format_counted_list<T: Display>(
    items: impl IntoIterator<Item = T>,
    total_count: usize,
) -> String {
    let shown: Vec<String> = items
        .into_iter()
        .take(MAX_LIST_ITEMS)
        .map(|item| item.to_string())
        .collect();
    match total_count.saturating_sub(shown.len()) {
        0 if shown.is_empty() => "none".into(),
        0 => shown.join(", "),
        omitted_count => format!("{} and {omitted_count} more", shown.join(", ")),
    }
}

/// "1 host", "2 hosts".
pub fn format_count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A duration, about as coarse as kubectl's AGE.
pub fn format_duration(duration: SignedDuration) -> String {
    let seconds = duration.as_secs().max(0);
    match (seconds / 3600, seconds / 60 % 60) {
        _ if seconds < 120 => format!("{seconds}s"),
        (0, minutes) => format!("{minutes}m"),
        (hours @ ..8, minutes @ 1..) => format!("{hours}h{minutes}m"),
        (hours @ ..48, _) => format!("{hours}h"),
        (hours, _) => format!("{}d", hours / 24),
    }
}

/// Another controller's error text without its URLs, which can carry API keys and passwords.
pub fn redact_urls(text: &str) -> String {
    let may_be_secret = |word: &str| word.contains("://") || word.contains("api_key");
    text.split_whitespace()
        .map(|word| if may_be_secret(word) { "<url>" } else { word })
        .collect::<Vec<_>>()
        .join(" ")
}

/// An error and its causes on one line, leaving out a cause that its parent already quotes.
pub fn format_error_chain(error: &(dyn std::error::Error + 'static)) -> String {
    let mut output = error.to_string();
    for cause in
        std::iter::successors(error.source(), |error| error.source()).map(ToString::to_string)
    {
        if !output.contains(&cause) {
            output = format!("{output}: {cause}");
        }
    }
    output
}
