//! Deserializes YAML or JSON text within the limits for untrusted input.

use rules::parse::PrunedValue;
use serde::de::DeserializeOwned;
use serde_saphyr::UserMessageFormatter;

use super::yaml_filter;

/// A CRD's schema, the deepest object in a cluster, nests about 50 deep. serde_json has the same
/// limit.
const MAX_NESTING_DEPTH: usize = 128;
/// YAML aliases may add this many parser events for each byte of text, up to `MAX_ALIAS_EVENTS`
/// plus one for each byte.
const MAX_ALIAS_EVENTS_PER_BYTE: usize = 100;
const MAX_ALIAS_EVENTS: usize = 1_000_000;

/// Whether `text` starts like JSON. YAML's flow style leaves keys unquoted.
pub(super) fn is_json(text: &[u8]) -> bool {
    let first_content = text
        .iter()
        .find(|byte| !byte.is_ascii_whitespace() && !b"{[".contains(byte));
    matches!(text.trim_ascii_start().first(), Some(b'{' | b'[')) && first_content == Some(&b'"')
}

/// Like [`parse_documents`], but faster.
pub(super) fn parse_pruned_documents(
    text: &str,
    line_offset: usize,
) -> Result<Vec<PrunedValue>, String> {
    if !is_json(text.as_bytes())
        && let Some(filtered) = yaml_filter::remove_unread_collections(text)
        && let Ok(documents) = deserialize_yaml(&filtered)
    {
        return Ok(documents);
    }
    parse_documents(text, line_offset)
}

/// `line_offset` is added to the line number in an error.
pub(super) fn parse_documents<T: DeserializeOwned>(
    text: &str,
    line_offset: usize,
) -> Result<Vec<T>, String> {
    let deserialize = if is_json(text.as_bytes()) {
        deserialize_json
    } else {
        deserialize_yaml
    };
    match deserialize(text) {
        // The parsers format positions into their messages.
        Err(_) if line_offset > 0 => deserialize(&("\n".repeat(line_offset) + text)),
        result => result,
    }
}

fn deserialize_json<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, String> {
    let documents = serde_json::Deserializer::from_str(text).into_iter();
    documents
        .collect::<Result<_, _>>()
        .map_err(|error| error.to_string())
}

fn deserialize_yaml<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, String> {
    // The text's length bounds everything except alias expansion.
    let length = text.len() + 1024;
    let max_alias_events = (MAX_ALIAS_EVENTS_PER_BYTE * length).min(MAX_ALIAS_EVENTS + length);
    let options = serde_saphyr::options! {
        // An excerpt could quote a Secret.
        with_snippet: false,
        strict_booleans: true,
        // `PrunedValue` rejects duplicates of the keys that are read. Redaction creates duplicates
        // of others.
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::PassThrough,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: max_alias_events },
        budget: serde_saphyr::budget! {
            max_depth: MAX_NESTING_DEPTH,
            max_documents: length,
            max_anchors: length,
            max_aliases: length,
            max_merge_keys: length,
            enforce_alias_anchor_ratio: false,
            max_recorded_anchor_events: max_alias_events,
            max_nodes: length + max_alias_events,
            max_events: 2 * length + max_alias_events,
            max_total_scalar_bytes: 2 * length + 16 * max_alias_events,
        },
    };
    serde_saphyr::from_multiple_with_options(text, options)
        .map_err(|error| error.render_with_formatter(&UserMessageFormatter))
}
