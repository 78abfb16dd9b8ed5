//! A policy file as editable values with their comments, for the commands that print one. A comment
//! stays with its top-level key or list item. Values are written as JSON, so that no YAML version
//! reads a MAC address as a number.

mod scan;

use std::fmt::Write;

use rules::{
    policy::{Policy, PolicyError, Renewal, value::ObjectPath},
    text,
};
use serde_json::{Map, Value, json};

use self::scan::Scan;

/// The fields of a list item that come first.
const FIELD_ORDER: [&str; 5] = ["name", "names", "addresses", "macs", "username"];

#[derive(Default)]
pub struct PolicyDocument {
    sections: Vec<Section>,
}

/// A top-level key.
#[derive(Default)]
struct Section {
    key: String,
    /// `[]` for a list, whose items are in `items`.
    content: CommentedValue,
    items: Vec<CommentedValue>,
}

#[derive(Default)]
pub struct CommentedValue {
    comments: Vec<Comment>,
    /// `None` if there are only comments.
    pub value: Option<Value>,
    /// For a list item: lines that are written verbatim after its value.
    pub trailing_lines: Vec<String>,
}

/// The text is without its `#`.
type Comment = (Placement, String);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Placement {
    Above,
    /// After the value, at the indentation of its fields.
    Inside,
    /// After those, as a commented-out list item is.
    Below,
}

impl CommentedValue {
    pub fn new(value: impl Into<Value>) -> Self {
        Self {
            value: Some(value.into()),
            ..Self::default()
        }
    }

    pub fn add_comment(&mut self, comment: &str) {
        self.comments
            .push((Placement::Above, format!(" {}", text::escape_text(comment))));
    }

    /// Escapes only what could end a comment or reorder a terminal's text, because a user's comment
    /// may be in any script.
    fn write_comments(&self, yaml: &mut String, placement: Placement, indent: &str) {
        let is_unsafe = |c: char| {
            c.is_control() && c != '\t'
                || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        };
        for (_, comment) in self
            .comments
            .iter()
            .filter(|(own_placement, _)| *own_placement == placement)
        {
            let escaped = comment
                .contains(is_unsafe)
                .then(|| text::escape_text(comment));
            _ = writeln!(yaml, "{indent}#{}", escaped.as_ref().unwrap_or(comment));
        }
    }
}

impl PolicyDocument {
    /// Returns the policy's meaning too.
    pub fn parse(yaml: &str) -> Result<(Self, Policy), PolicyError> {
        let yaml = yaml.trim_start_matches('\u{feff}');
        let (
            policy,
            Scan {
                mut keys,
                mut comments,
                quoted_yaml,
                ..
            },
        ) = (Policy::parse(yaml)?, Scan::new(yaml));
        let fields: Option<Map<String, Value>> =
            serde_saphyr::from_str_with_options(&quoted_yaml, rules::policy::build_yaml_options())?;
        let mut fields = fields.unwrap_or_default();
        // The only values that are not strings.
        for (key, value) in [
            ("approveClient", policy.approve_client.into()),
            ("approveServing", policy.approve_serving.into()),
            (
                "requireHostCredential",
                policy.require_host_credential.into(),
            ),
            ("trustRegisteredNodes", policy.trust_registered_nodes.into()),
            (
                "renewal",
                policy.renewal.as_ref().map_or_default(serialize_renewal),
            ),
        ] {
            fields.entry(key).and_modify(|field| *field = value);
        }
        // A YAML merge key can add keys that the text does not have at its top level.
        keys.extend(fields.keys().cloned());
        let mut take_comments = |key: &str, index| {
            comments
                .remove(&(key.to_owned(), index))
                .unwrap_or_default()
        };
        let build_section = |key: String| {
            let mut value = fields.remove(&key);
            let items = value
                .as_mut()
                .and_then(Value::as_array_mut)
                .map_or_default(std::mem::take);
            let items = (items.into_iter().enumerate())
                .map(|(index, item)| CommentedValue {
                    comments: take_comments(&key, Some(index)),
                    ..CommentedValue::new(item)
                })
                .collect();
            Section {
                content: CommentedValue {
                    comments: take_comments(&key, None),
                    value,
                    ..CommentedValue::default()
                },
                items,
                key,
            }
        };
        let mut sections: Vec<_> = keys.into_iter().map(build_section).collect();
        sections.retain(|Section { content, .. }| {
            content.value.is_some() || !content.comments.is_empty()
        });
        // The final comments, and those whose values are under a merge key.
        let comments = comments
            .into_values()
            .flatten()
            .map(|(_, comment)| (Placement::Above, comment))
            .collect();
        sections.push(Section {
            content: CommentedValue {
                comments,
                ..CommentedValue::default()
            },
            ..Section::default()
        });
        Ok((Self { sections }, policy))
    }

    fn get_or_insert_section(&mut self, key: &str) -> &mut Section {
        match self.sections.iter().position(|section| section.key == key) {
            Some(index) => &mut self.sections[index],
            None => self.sections.push_mut(Section {
                key: key.into(),
                ..Section::default()
            }),
        }
    }

    /// A list that this inserts is written only if it gets items.
    pub fn get_or_insert_list(&mut self, key: &str) -> &mut Vec<CommentedValue> {
        &mut self.get_or_insert_section(key).items
    }

    pub fn get_or_insert_value(&mut self, key: &str) -> &mut CommentedValue {
        &mut self.get_or_insert_section(key).content
    }

    pub fn set_renewal(&mut self, renewal: &Renewal) {
        self.get_or_insert_section("renewal").content.value = Some(serialize_renewal(renewal));
    }

    /// Replaces `key`, if it has a value, with comments that start with `explanation`.
    pub fn comment_out(&mut self, key: &str, explanation: &str) {
        let section = self.get_or_insert_section(key);
        if section.items.is_empty()
            && section
                .content
                .value
                .as_ref()
                .is_none_or(|value| !value.is_object())
        {
            return;
        }
        let mut content = CommentedValue::default();
        content.add_comment(explanation);
        section
            .render_yaml()
            .lines()
            .for_each(|line| content.add_comment(line));
        *section = Section {
            key: key.into(),
            content,
            items: Vec::new(),
        };
    }

    /// For the comments of an earlier draft, which the next one repeats or outdates.
    pub fn remove_comments(&mut self, is_generated: impl Fn(&str) -> bool) {
        for section in &mut self.sections {
            for CommentedValue { comments, .. } in
                section.items.iter_mut().chain([&mut section.content])
            {
                comments.retain(|(_, comment)| !is_generated(comment.trim()));
            }
        }
    }

    /// `header` is comment lines. They are not repeated if the document has them.
    pub fn render_yaml(mut self, header: &str) -> String {
        self.remove_comments(|comment| {
            header
                .lines()
                .any(|line| line.strip_prefix("# ") == Some(comment))
        });
        let has_key = self
            .sections
            .iter()
            .any(|section| section.content.value.is_some() || !section.items.is_empty());
        let sections: String = self.sections.iter().map(Section::render_yaml).collect();
        // A policy must be a mapping.
        [header, &sections, if has_key { "" } else { "{}\n" }].concat()
    }
}

impl Section {
    fn render_yaml(&self) -> String {
        let (
            mut yaml,
            Self {
                key,
                content,
                items,
            },
        ) = (String::new(), self);
        content.write_comments(&mut yaml, Placement::Above, "");
        _ = match &content.value {
            _ if !items.is_empty() => writeln!(yaml, "{key}:"),
            Some(Value::Null) => writeln!(yaml, "{key}:"),
            Some(map @ Value::Object(fields)) if !fields.is_empty() => {
                writeln!(yaml, "{key}:\n  {}", format_fields(map).join("\n  "))
            }
            Some(value) => writeln!(yaml, "{key}: {value}"),
            None => Ok(()),
        };
        content.write_comments(&mut yaml, Placement::Inside, "  ");
        content.write_comments(&mut yaml, Placement::Below, "");
        for item in items {
            item.write_comments(&mut yaml, Placement::Above, "  ");
            item.value.iter().for_each(|value| {
                _ = writeln!(yaml, "  - {}", format_fields(value).join("\n    "));
            });
            item.trailing_lines
                .iter()
                .for_each(|line| _ = writeln!(yaml, "{line}"));
            item.write_comments(&mut yaml, Placement::Inside, "    ");
            item.write_comments(&mut yaml, Placement::Below, "  ");
        }
        yaml
    }
}

fn serialize_renewal(renewal: &Renewal) -> Value {
    match renewal {
        Renewal::CaFile(path) => json!({"caFile": path.display().to_string()}),
        Renewal::CaConfigMap(ObjectPath((namespace, name))) => {
            json!({"caConfigMap": format!("{namespace}/{name}")})
        }
    }
}

/// `KEY: VALUE` for each field of a mapping, or else the value itself.
pub fn format_fields(value: &Value) -> Vec<String> {
    let Value::Object(fields) = value else {
        return vec![value.to_string()];
    };
    let mut fields: Vec<_> = fields.iter().collect();
    fields.sort_by_key(|(key, _)| {
        FIELD_ORDER
            .iter()
            .position(|first| first == key)
            .unwrap_or(usize::MAX)
    });
    let format_field = |(key, value): (_, &Value)| match value {
        Value::Array(items) => {
            format!(
                "{key}: [{}]",
                items
                    .iter()
                    .map(Value::to_string)
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        }
        _ => format!("{key}: {value}"),
    };
    fields.into_iter().map(format_field).collect()
}

#[cfg(test)]
mod tests;
