//! Splits a large file, as it is read, into fragments that each parse on their own. They are parsed
//! in parallel, and memory does not grow with the file.
//!
//! A fragment ends between two documents, or between two items of a top-level list. The text before
//! a list's first item, its header, is then repeated in the next fragment.

mod boundary;

use std::{
    io::{self, BufReader, Chain, Cursor, Read},
    ops::Range,
};

use rules::parse::PrunedValue;
use writer::input;

use self::boundary::{Boundary, Scanner};
use super::{redaction, syntax, yaml_filter};

/// For a document that cannot be split. One list of 10,000 hosts with their Nodes is about 300 MiB.
pub(super) const MAX_FRAGMENT_BYTES: u64 = 1 << 30;
/// Large enough to make the cost of each fragment negligible.
const MIN_FRAGMENT_BYTES: usize = 256 << 10;
const BUFFER_BYTES: usize = 64 << 10;

/// UTF-8, unless it is a whole file.
pub(super) struct Fragment {
    pub bytes: Vec<u8>,
    pub position: Position,
}

#[derive(Clone, Copy)]
pub(super) struct Position {
    /// Converts a line number in the fragment to one in the file.
    pub line_offset: usize,
    pub is_first: bool,
    pub is_last: bool,
}

impl Position {
    pub(super) const WHOLE_FILE: Self = Self {
        line_offset: 0,
        is_first: true,
        is_last: true,
    };
}

pub(super) struct Splitter<R> {
    reader: BufReader<Chain<Cursor<Vec<u8>>, R>>,
    scanner: Scanner,
    buffer: Vec<u8>,
    /// Of the fragment in `buffer`.
    position: Position,
    /// The offset in `buffer` of the current document.
    document_start: usize,
    /// `None` outside a list, and in one that cannot be split.
    list: Option<OpenList>,
}

struct OpenList {
    /// Its range in `Splitter::buffer`.
    header: Range<usize>,
    /// The text that ends the list in every fragment but the last, once that is known.
    trailer: Option<&'static str>,
}

impl<R: Read> Splitter<R> {
    /// `reader` yields UTF-8.
    pub(super) fn new(mut reader: R) -> io::Result<Self> {
        let mut first_bytes = Vec::new();
        reader
            .by_ref()
            .take(BUFFER_BYTES as u64)
            .read_to_end(&mut first_bytes)?;
        let scanner = Scanner::new(&first_bytes);
        let reader = BufReader::with_capacity(BUFFER_BYTES, Cursor::new(first_bytes).chain(reader));
        Ok(Self {
            reader,
            scanner,
            buffer: Vec::new(),
            position: Position::WHOLE_FILE,
            document_start: 0,
            list: None,
        })
    }

    /// Call it until a fragment is the last.
    pub(super) fn read_fragment(&mut self) -> io::Result<Fragment> {
        loop {
            let remaining_bytes = (MAX_FRAGMENT_BYTES + 1).saturating_sub(self.buffer.len() as u64);
            let mut reader = self.reader.by_ref().take(remaining_bytes);
            let boundary = self
                .scanner
                .read_to_boundary(&mut reader, &mut self.buffer)?;
            if self.buffer.len() as u64 > MAX_FRAGMENT_BYTES {
                return Err(input::make_size_error(MAX_FRAGMENT_BYTES));
            }
            match boundary {
                None => {
                    return Ok(Fragment {
                        bytes: std::mem::take(&mut self.buffer),
                        position: self.position,
                    });
                }
                Some(Boundary::Document(offset)) => {
                    (self.document_start, self.list) = (offset, None);
                    if offset >= MIN_FRAGMENT_BYTES {
                        return Ok(self.split_buffer(offset..offset, offset..offset, ""));
                    }
                }
                Some(Boundary::FirstItem(offset)) => {
                    self.list = Some(OpenList {
                        header: self.document_start..offset,
                        trailer: None,
                    });
                }
                Some(Boundary::NextItem(separator)) => {
                    if let Some(fragment) = self.split_list(separator) {
                        return Ok(fragment);
                    }
                }
            }
        }
    }

    /// Ends a fragment at `separator`, if it is long enough and its list can be split.
    fn split_list(&mut self, separator: Range<usize>) -> Option<Fragment> {
        let header = &self.list.as_ref()?.header;
        // The second bound keeps the total length of the repeated headers linear.
        if separator.start - header.end < MIN_FRAGMENT_BYTES.max(header.len()) {
            return None;
        }
        let OpenList { header, trailer } = self.list.take()?;
        let document = &self.buffer[header.start..separator.start];
        if self.scanner.is_yaml() && yaml_filter::has_anchor(document) {
            return None;
        }
        let trailer = trailer.or_else(|| self.select_trailer(document))?;
        self.list = Some(OpenList {
            header: 0..header.len(),
            trailer: Some(trailer),
        });
        Some(self.split_buffer(header, separator, trailer))
    }

    /// `document` is the start of a list. `None` if its items have no `kind` and the list's own
    /// follows them, or if it is invalid.
    fn select_trailer(&self, document: &[u8]) -> Option<&'static str> {
        let [plain_trailer, trailer_with_kind] = self.scanner.get_list_trailers();
        let text = redaction::replace_masks(
            String::from_utf8_lossy(document).into_owned() + plain_trailer,
        );
        let list = syntax::parse_pruned_documents(&text, 0).ok()?.pop()?;
        if matches!(list, PrunedValue::List(_)) || list.get("kind").is_some() {
            Some(plain_trailer)
        } else {
            list.get_items()
                .first()?
                .get("kind")
                .and(Some(trailer_with_kind))
        }
    }

    /// Returns the text before `separator`, and keeps `header` and the text after `separator`.
    fn split_buffer(
        &mut self,
        header: Range<usize>,
        separator: Range<usize>,
        trailer: &str,
    ) -> Fragment {
        let count_lines = |text: &[u8]| {
            text.iter()
                .map(|byte| usize::from(*byte == b'\n'))
                .sum::<usize>()
        };
        let removed_line_count = count_lines(&self.buffer[..header.start])
            + count_lines(&self.buffer[header.end..separator.end]);
        let remainder = [&self.buffer[header], &self.buffer[separator.end..]].concat();
        let mut bytes = std::mem::replace(&mut self.buffer, remainder);
        bytes.truncate(separator.start);
        bytes.extend(trailer.as_bytes());
        let position = Position {
            is_last: false,
            ..self.position
        };
        self.position = Position {
            line_offset: position.line_offset + removed_line_count,
            is_first: false,
            is_last: true,
        };
        self.document_start = 0;
        Fragment { bytes, position }
    }
}
