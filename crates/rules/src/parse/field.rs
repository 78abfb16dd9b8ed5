//! Reads typed values from a [`PrunedValue`]. A missing value is normal. One of the wrong type is
//! recorded and skipped, so that the rest of the object can still cause a hold.

use std::cell::OnceCell;

use jiff::Timestamp;

use super::{PrunedValue, allow_list::FieldPath};

/// One object that is being parsed, and its first invalid field.
pub(super) struct Document<'a> {
    root: &'a PrunedValue,
    error: OnceCell<String>,
}

impl<'a> Document<'a> {
    pub(super) fn new(root: &'a PrunedValue) -> Self {
        Self {
            root,
            error: OnceCell::new(),
        }
    }

    pub(super) fn get_root(&'a self) -> Field<'a> {
        Field {
            value: Some(self.root),
            document: self,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    value: Option<&'a PrunedValue>,
    document: &'a Document<'a>,
}

impl<'a> Field<'a> {
    /// The first error in the whole object so far.
    pub(super) fn get_error(self) -> Option<String> {
        self.document.error.get().cloned()
    }

    /// Records an error, unless the object has one already.
    pub(super) fn set_error(self, format_error: impl FnOnce() -> String) {
        self.document.error.get_or_init(format_error);
    }

    /// Converts the value if it is present, and records an error that names `expected` if `convert`
    /// fails.
    fn convert_value<T>(
        self,
        expected: &str,
        convert: impl FnOnce(&'a PrunedValue) -> Option<T>,
    ) -> Option<T> {
        let value = self.value?;
        let converted = convert(value);
        if converted.is_none() {
            self.set_error(|| {
                let path = find_path(self.document.root, value).unwrap_or_default();
                format!(
                    "invalid field {}: expected {expected}, found {}",
                    path.trim_start_matches('.'),
                    describe_value(value)
                )
            });
        }
        converted
    }

    pub(super) fn get(self, path: FieldPath) -> Self {
        path.list_keys().fold(self, Self::get_map_value)
    }

    /// For a computed `key`, which the allow-list must have. Otherwise use [`Self::get`].
    pub(super) fn get_map_value(self, key: &str) -> Self {
        let map = self.convert_value("object", |value| {
            matches!(value, PrunedValue::Map(_)).then_some(value)
        });
        Self {
            value: map.and_then(|map| map.get(key)),
            ..self
        }
    }

    pub(super) fn exists(self) -> bool {
        self.value.is_some()
    }

    /// The string, unless it is empty.
    pub(super) fn as_text(self) -> Option<&'a str> {
        self.convert_value("string", PrunedValue::as_str)
            .filter(|text| !text.is_empty())
    }

    /// A condition's status. YAML written by hand leaves `True` unquoted.
    pub(super) fn as_condition_status(self) -> Option<&'a str> {
        match self.value {
            Some(PrunedValue::Bool(value)) => Some(if *value { "True" } else { "False" }),
            _ => self.as_text(),
        }
    }

    pub(super) fn is_true(self) -> bool {
        self.convert_value("boolean", |value| {
            if let PrunedValue::Bool(value) = value {
                Some(*value)
            } else {
                None
            }
        }) == Some(true)
    }

    pub(super) fn as_number(self) -> Option<i64> {
        self.convert_value("integer", PrunedValue::as_number)
    }

    /// Parses the string, unless it is empty.
    pub(super) fn parse_text<T>(self, expected: &str, parse: fn(&str) -> Option<T>) -> Option<T> {
        let text = self.as_text()?;
        self.convert_value(expected, |_| parse(text))
    }

    pub(super) fn as_time(self) -> Option<Timestamp> {
        self.parse_text("RFC 3339 time", |text| text.parse().ok())
    }

    pub(super) fn list_items(self) -> impl Iterator<Item = Self> {
        let items = self.convert_value("array", |value| {
            if let PrunedValue::List(items) = value {
                Some(items)
            } else {
                None
            }
        });
        items
            .into_iter()
            .flatten()
            .filter(|item| **item != PrunedValue::Null)
            .map(move |item| Self {
                value: Some(item),
                ..self
            })
    }

    pub(super) fn list_texts(self) -> impl Iterator<Item = &'a str> {
        self.list_items().filter_map(Self::as_text)
    }
}

/// The path from `parent` to `target`, such as `.status.addresses[1]`. Searching on error keeps
/// [`Field`] small.
fn find_path(parent: &PrunedValue, target: &PrunedValue) -> Option<String> {
    match parent {
        _ if std::ptr::eq(parent, target) => Some(String::new()),
        PrunedValue::Map(entries) => entries
            .iter()
            .find_map(|(key, value)| find_path(value, target).map(|rest| format!(".{key}{rest}"))),
        PrunedValue::List(items) => items.iter().enumerate().find_map(|(index, item)| {
            find_path(item, target).map(|rest| format!("[{index}]{rest}"))
        }),
        _ => None,
    }
}

fn describe_value(value: &PrunedValue) -> &'static str {
    match value {
        PrunedValue::Null => "null",
        PrunedValue::Bool(_) => "boolean",
        PrunedValue::Number(_) | PrunedValue::OtherNumber => "number",
        PrunedValue::Text(_) => "string",
        PrunedValue::List(_) => "array",
        PrunedValue::Map(_) => "object",
    }
}
