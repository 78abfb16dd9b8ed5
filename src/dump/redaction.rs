//! Values that troubleshoot.sh, must-gather-clean or a person has replaced.

use rules::{model::address, parse::PrunedValue};

/// troubleshoot.sh's mask. Unquoted, it is an undefined YAML alias.
const MASK: &str = "***HIDDEN***";
/// A plain YAML scalar that is no valid name or address.
const PLAIN_MASK: &str = "_HIDDEN_";

pub(super) fn replace_masks(text: String) -> String {
    if text.contains(MASK) {
        text.replace(MASK, PLAIN_MASK)
    } else {
        text
    }
}

/// The dotted path of the first field that is masked, or that should hold an IP address and does
/// not.
pub(super) fn find_redacted_field(object: &PrunedValue) -> Option<String> {
    find_in_value(object, "", is_masked)
}

fn is_masked(text: &str) -> bool {
    text.contains(PLAIN_MASK)
}

/// Blank and zoned addresses are routine in inventory.
fn is_redacted_address(text: &str) -> bool {
    let is_routine = text.trim().is_empty() || text.contains('%');
    is_masked(text) || !is_routine && address::parse_address(text).is_none()
}

/// `value` is under `key`, and `is_redacted` tests its strings.
fn find_in_value(value: &PrunedValue, key: &str, is_redacted: fn(&str) -> bool) -> Option<String> {
    match value {
        PrunedValue::Text(text) => is_redacted(text).then(String::new),
        PrunedValue::List(items) => items
            .iter()
            .find_map(|item| find_in_value(item, key, is_redacted)),
        PrunedValue::Map(entries) => entries.iter().find_map(|(child_key, child)| {
            let has_ip_type = || {
                value
                    .get_text("type")
                    .is_some_and(|name| name.ends_with("IP"))
            };
            let is_redacted = match *child_key {
                "message" | "errorMessage" | "failureMessage" | "progressInfo"
                | "managedFields" => return None,
                "ip" | "ipV4Addresses" | "ipV6Addresses" => is_redacted_address,
                "address" if matches!(key, "spec" | "ip") || has_ip_type() => is_redacted_address,
                _ => is_masked,
            };
            let path = find_in_value(child, child_key, is_redacted)?;
            Some(if path.is_empty() {
                (*child_key).to_owned()
            } else {
                format!("{child_key}.{path}")
            })
        }),
        _ => None,
    }
}
