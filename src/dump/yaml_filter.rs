//! Removes from block-style YAML the collections that `PrunedValue` would discard, such as CPU
//! flags, images and field sets. They are most of a dump, and finding their end by indentation is
//! many times faster than parsing them.
//!
//! The result has the same `PrunedValue` as any valid input. A line that is not a plain key is
//! copied with every line that could continue it, so the content of a scalar is never taken for a
//! key.

use std::sync::LazyLock;

use regex::bytes::Regex;
use rules::parse::PrunedValue;

/// Whether `yaml` may define an anchor, so that one part of it can depend on another.
pub(super) fn has_anchor(yaml: &[u8]) -> bool {
    static ANCHOR: LazyLock<Regex> = LazyLock::new(|| {
        // Only where a node can start: not `a && b`, a URL's query, or Go's `error: &v1.Pod{`.
        let pattern =
            r"(?m-u)(?:^|[-:?][ \t]|[\[{,]|![^\s]*[ \t])[ \t]*&[^\s\[\]{},]+(?:[\s\]},]|$)";
        Regex::new(pattern).expect("a constant pattern")
    });
    yaml.contains(&b'&') && ANCHOR.is_match(yaml)
}

/// What to do with the lines that continue an earlier one.
#[derive(Clone, Copy)]
enum Continuation {
    /// The next line starts a node.
    Scan,
    /// The value of a key at this column that is not read.
    Remove(usize),
    /// The lines that are indented beyond this column.
    Copy(usize),
}

/// `None` if the lines of `yaml` do not determine its structure.
pub(super) fn remove_unread_collections(yaml: &str) -> Option<String> {
    let has_lone_carriage_return = yaml.split('\r').skip(1).any(|rest| !rest.starts_with('\n'));
    if has_lone_carriage_return || has_anchor(yaml.as_bytes()) {
        return None;
    }
    let mut output = String::with_capacity(yaml.len());
    // The column of the latest key or dash.
    let (mut continuation, mut parent_column) = (Continuation::Scan, None);
    for line in yaml.split_inclusive('\n') {
        let indent = count_leading_spaces(line);
        let content = line[indent..].trim_ascii();
        let is_blank = content.is_empty() || content.starts_with('#');
        match continuation {
            Continuation::Remove(column)
                if is_blank || indent > column || indent == column && starts_with_dash(content) =>
            {
                continue;
            }
            Continuation::Copy(column) if indent > column => {}
            _ if is_blank => {}
            _ if indent == 0 && content == "---" => {
                (continuation, parent_column) = (Continuation::Scan, None);
            }
            _ => continuation = classify_line(line, &mut parent_column)?,
        }
        output.push_str(line);
    }
    Some(output)
}

/// Returns how `line` continues, or `None` for a scalar or a flow collection at the top level.
fn classify_line(line: &str, parent_column: &mut Option<usize>) -> Option<Continuation> {
    let mut column = count_leading_spaces(line);
    while starts_with_dash(line[column..].trim_ascii_end()) {
        *parent_column = Some(column);
        column += 1 + count_leading_spaces(&line[column + 1..]);
    }
    let content = line[column..].trim_ascii_end();
    let is_key_byte = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_./".contains(byte);
    let (key, rest) = content.split_at(content.bytes().take_while(is_key_byte).count());
    let is_plain_key = key.starts_with(|first: char| first.is_ascii_alphabetic())
        && (rest == ":" || rest.starts_with(": "));
    if is_plain_key {
        *parent_column = Some(column);
    }
    Some(match rest {
        _ if content.is_empty() => Continuation::Scan,
        _ if !is_plain_key => Continuation::Copy(parent_column.map(|parent| parent.min(column))?),
        ":" if PrunedValue::retains_key(key) => Continuation::Scan,
        ":" => Continuation::Remove(column),
        _ => Continuation::Copy(column),
    })
}

fn count_leading_spaces(text: &str) -> usize {
    text.bytes().take_while(|byte| *byte == b' ').count()
}

fn starts_with_dash(content: &str) -> bool {
    content == "-" || content.starts_with("- ")
}

#[cfg(test)]
mod tests;
