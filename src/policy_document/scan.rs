//! Finds what deserializing valid YAML would lose: its comments, the order of its keys, and the
//! source text of its scalars.

use std::{collections::BTreeMap, ops::Range};

use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

use super::{Comment, Placement};

const LINE_BREAKS: [char; 2] = ['\n', '\r'];

/// A top-level key, and the index of an item in its list.
type Position = (String, Option<usize>);

#[derive(Default)]
pub(super) struct Scan {
    /// In order.
    pub keys: Vec<String>,
    /// Those that follow all values are at the empty key.
    pub comments: BTreeMap<Position, Vec<Comment>>,
    /// The YAML with its plain scalars quoted, so that a name such as `0x10` is not read as a
    /// number.
    pub quoted_yaml: String,
    /// The position and source text of the latest scalar.
    previous_scalar: Option<(Position, String)>,
    /// The first position that starts on the line of the latest scalar.
    line_position: Option<Position>,
    /// The indentation of the line on which the latest position starts.
    position_indent: usize,
}

impl Scan {
    pub(super) fn new(yaml: &str) -> Self {
        let (mut scan, mut position) = (Self::default(), Position::default());
        let (mut depth, mut expects_value, mut is_in_list, mut scalar_end) = (0, false, false, 0);
        for (event, span) in Parser::new_from_str(yaml).flatten() {
            match &event {
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => depth -= 1,
                Event::Scalar { value, .. } if depth == 1 && !expects_value => {
                    scan.keys.push(value.to_string());
                    (position, expects_value) = ((value.to_string(), None), true);
                }
                _ if depth == 1 => {
                    (expects_value, is_in_list) =
                        (false, matches!(event, Event::SequenceStart { .. }));
                }
                _ if depth == 2 && is_in_list => {
                    position.1 = Some(position.1.map_or(0, |index| index + 1));
                }
                _ => {}
            }
            depth += i32::from(matches!(
                event,
                Event::SequenceStart { .. } | Event::MappingStart { .. }
            ));
            // An omitted value has no text of its own.
            let range = span
                .byte_range()
                .filter(|range| !range.is_empty() && range.start >= scalar_end);
            let (Some(Range { start, end }), Event::Scalar { .. } | Event::Alias { .. }) =
                (range, &event)
            else {
                continue;
            };
            // A block scalar's span includes the line breaks after it.
            let end = start + yaml[start..end].trim_ascii_end().len();
            scan.collect_comments(&yaml[scalar_end..start], &position);
            scan.quoted_yaml += &yaml[scalar_end..start];
            scan.quoted_yaml +=
                &quote_plain_scalar(&event).unwrap_or_else(|| yaml[start..end].into());
            (scan.previous_scalar, scalar_end) =
                (Some((position.clone(), yaml[start..end].into())), end);
        }
        scan.quoted_yaml += &yaml[scalar_end..];
        scan.collect_comments(&[&yaml[scalar_end..], "\n"].concat(), &Position::default());
        scan
    }

    /// `gap` is the text before a scalar at position `next`. In it, `#` can only start a comment.
    fn collect_comments(&mut self, gap: &str, next: &Position) {
        let get_indent = |line: &str| line.len() - line.trim_start().len();
        let next_indent = get_indent(gap.rsplit(LINE_BREAKS).next().unwrap_or_default());
        for (index, line) in gap.split(LINE_BREAKS).enumerate() {
            let Some(comment) = line.split_once('#').map(|(_, comment)| comment.trim_end()) else {
                continue;
            };
            let (position, placement, comment) = match (&self.previous_scalar, &self.line_position)
            {
                (_, Some(position)) if index == 0 => (position, Placement::Above, comment.into()),
                // It follows a nested value, which is written on another line.
                (Some((position, scalar)), None) if index == 0 => {
                    (position, Placement::Inside, format!(" {scalar}:{comment}"))
                }
                (Some((position, _)), _) if position == next || get_indent(line) > next_indent => {
                    let is_inside = get_indent(line) > self.position_indent;
                    (
                        position,
                        if is_inside {
                            Placement::Inside
                        } else {
                            Placement::Below
                        },
                        comment.into(),
                    )
                }
                _ => (next, Placement::Above, comment.into()),
            };
            self.comments
                .entry(position.clone())
                .or_default()
                .push((placement, comment));
        }
        let starts_position = self
            .previous_scalar
            .as_ref()
            .is_none_or(|(position, _)| position != next);
        if starts_position {
            self.position_indent = next_indent;
        }
        if gap.contains(LINE_BREAKS) {
            self.line_position = None;
        }
        if starts_position {
            self.line_position.get_or_insert_with(|| next.clone());
        }
    }
}

/// `None` for a null and a merge key, whose meaning depends on being plain.
fn quote_plain_scalar(event: &Event) -> Option<String> {
    let Event::Scalar {
        value,
        style: ScalarStyle::Plain { .. },
        ..
    } = event
    else {
        return None;
    };
    (!["~", "null", "<<"]
        .iter()
        .any(|word| value.eq_ignore_ascii_case(word)))
    .then(|| Value::from(&**value).to_string())
}
