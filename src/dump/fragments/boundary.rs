//! Finds the boundaries of documents and of top-level list items, without parsing them.

use std::{
    io::{self, BufRead},
    ops::Range,
};

use crate::dump::syntax;

/// The offsets are in the buffer that the text was appended to.
pub(super) enum Boundary {
    /// The start of a document.
    Document(usize),
    /// The start of the items of a document that is an array, or that has the key `items`.
    FirstItem(usize),
    /// The separator between two of those items.
    NextItem(Range<usize>),
}

pub(super) enum Scanner {
    Json(JsonScanner),
    Yaml(YamlState),
}

impl Scanner {
    pub(super) fn new(first_bytes: &[u8]) -> Self {
        if syntax::is_json(first_bytes) {
            Self::Json(JsonScanner::default())
        } else {
            Self::Yaml(YamlState::DocumentStart)
        }
    }

    pub(super) fn is_yaml(&self) -> bool {
        matches!(self, Self::Yaml(_))
    }

    /// Appends text to `buffer` until it has a boundary. Returns `None` at the end of `reader`.
    pub(super) fn read_to_boundary(
        &mut self,
        reader: &mut impl BufRead,
        buffer: &mut Vec<u8>,
    ) -> io::Result<Option<Boundary>> {
        loop {
            let start = buffer.len();
            let boundary = match self {
                Self::Json(scanner) => scanner.read_block(reader, buffer)?,
                Self::Yaml(state) => {
                    reader.read_until(b'\n', buffer)?;
                    state.scan_line(&buffer[start..], start)
                }
            };
            if boundary.is_some() || buffer.len() == start {
                return Ok(boundary);
            }
        }
    }

    /// The texts that complete the document after an item: as it is, and with `kind: List`.
    pub(super) fn get_list_trailers(&self) -> [&'static str; 2] {
        match self {
            Self::Json(JsonScanner {
                item_depth: Some(1),
                ..
            }) => ["]", "]"],
            Self::Json(_) => ["]}", r#"],"kind":"List"}"#],
            Self::Yaml(_) => ["", "kind: List\n"],
        }
    }
}

#[derive(Default)]
pub(super) struct JsonScanner {
    /// The number of open objects and arrays.
    depth: usize,
    /// The `depth` inside the top-level list, while that is open.
    item_depth: Option<usize>,
    is_in_string: bool,
    is_escaped: bool,
}

impl JsonScanner {
    /// Appends at most one block of `reader` to `buffer`.
    fn read_block(
        &mut self,
        reader: &mut impl BufRead,
        buffer: &mut Vec<u8>,
    ) -> io::Result<Option<Boundary>> {
        let block = reader.fill_buf()?;
        let delimiter_index = block.iter().position(|byte| self.scan_byte(*byte));
        let (delimiter, byte_count) = match delimiter_index {
            Some(index) => (Some(block[index]), index + 1),
            None => (None, block.len()),
        };
        buffer.extend_from_slice(&block[..byte_count]);
        reader.consume(byte_count);
        let end = buffer.len();
        Ok(match delimiter {
            Some(b',') => Some(Boundary::NextItem(end - 1..end)),
            Some(b'}' | b']') => Some(Boundary::Document(end)),
            Some(_) if self.depth == 1 || ends_with_items_key(&buffer[..end - 1]) => {
                self.item_depth = Some(self.depth);
                Some(Boundary::FirstItem(end))
            }
            _ => None,
        })
    }

    /// Returns whether `byte` ends a document, separates two items, or may start a list.
    fn scan_byte(&mut self, byte: u8) -> bool {
        if self.is_in_string {
            self.is_in_string = self.is_escaped || byte != b'"';
            self.is_escaped = !self.is_escaped && byte == b'\\';
            return false;
        }
        match byte {
            b'"' => {
                self.is_in_string = true;
                false
            }
            b'{' | b'[' => {
                self.depth += 1;
                byte == b'[' && self.depth <= 2 && self.item_depth.is_none()
            }
            b'}' | b']' => {
                self.item_depth.take_if(|depth| *depth == self.depth);
                self.depth = self.depth.saturating_sub(1);
                self.depth == 0
            }
            b',' => self.item_depth == Some(self.depth),
            _ => false,
        }
    }
}

fn ends_with_items_key(json: &[u8]) -> bool {
    json.trim_ascii_end()
        .strip_suffix(b":")
        .is_some_and(|json| json.trim_ascii_end().ends_with(b"\"items\""))
}

/// Where the previous line was. Only a list in block style is split.
#[derive(Clone, Copy)]
pub(super) enum YamlState {
    Directives,
    DocumentStart,
    ItemsKey,
    List { dash_column: usize },
    Other,
}

impl YamlState {
    /// `line` starts at `offset`.
    fn scan_line(&mut self, line: &[u8], offset: usize) -> Option<Boundary> {
        let line = line.trim_ascii_end();
        let content = line.trim_ascii_start();
        let column = line.len() - content.len();
        let is_item = content == b"-" || content.starts_with(b"- ");
        let (state, boundary) = match *self {
            _ if content.is_empty() || content.starts_with(b"#") => return None,
            Self::List { dash_column } if column > dash_column => return None,
            Self::List { dash_column } if column == dash_column && is_item => {
                return Some(Boundary::NextItem(offset..offset));
            }
            Self::DocumentStart | Self::ItemsKey if is_item => (
                Self::List {
                    dash_column: column,
                },
                Some(Boundary::FirstItem(offset)),
            ),
            Self::Directives if line.starts_with(b"%") => return None,
            Self::Directives => (Self::DocumentStart, None),
            _ if line.starts_with(b"%") => (Self::Directives, Some(Boundary::Document(offset))),
            _ if line == b"---" || line.starts_with(b"--- ") => {
                (Self::DocumentStart, Some(Boundary::Document(offset)))
            }
            _ if line == b"items:" => (Self::ItemsKey, None),
            _ => (Self::Other, None),
        };
        *self = state;
        boundary
    }
}
