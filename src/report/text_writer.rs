//! Lays out tables and paragraphs. Every string passes through `escape_text` here. The caller
//! strips the colour codes if the output is not a terminal.

use std::{fmt::Write, io};

use anstyle::{AnsiColor, Style};
use rules::text;

const COLUMN_SPACING: usize = 2;
/// Every row is padded to the longest cell of its column.
const MAX_CELL_BYTES: usize = 253;
/// Prose is hard to read wider than this.
const MAX_PARAGRAPH_WIDTH: usize = 120;

pub(super) const PLAIN: Style = Style::new();
pub(super) const BOLD: Style = Style::new().bold();
pub(super) const SUCCESS_STYLE: Style = AnsiColor::Green.on_default();
pub(super) const WARNING_STYLE: Style = AnsiColor::Yellow.on_default();

pub struct TextWriter<'a> {
    buffer: String,
    /// Without one, the text accumulates in `buffer`.
    output: Option<&'a mut dyn io::Write>,
    /// The first error of `output`.
    result: io::Result<()>,
    is_empty: bool,
    width: Option<usize>,
}

pub(super) struct Cell(pub(super) String, pub(super) Style);

impl<T: Into<String>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self(text.into(), PLAIN)
    }
}

impl<'a> TextWriter<'a> {
    pub fn new(width: Option<usize>) -> Self {
        Self {
            buffer: String::new(),
            output: None,
            result: Ok(()),
            is_empty: true,
            width,
        }
    }

    pub(super) fn with_output(width: Option<usize>, output: &'a mut dyn io::Write) -> Self {
        Self {
            output: Some(output),
            ..Self::new(width)
        }
    }

    pub(super) fn flush_output(self) -> io::Result<()> {
        self.result
            .and_then(|()| self.output.map_or(Ok(()), io::Write::flush))
    }

    fn end_line(&mut self) {
        self.is_empty = false;
        self.buffer.push('\n');
        if let Some(output) = &mut self.output {
            if self.result.is_ok() {
                self.result = output.write_all(self.buffer.as_bytes());
            }
            self.buffer.clear();
        }
    }

    pub fn finish(self) -> String {
        self.buffer
    }

    pub fn write_blank_line(&mut self) {
        if !self.is_empty {
            self.end_line();
        }
    }

    pub fn write_heading(&mut self, heading: &str) {
        self.write_blank_line();
        self.write_wrapped("", PLAIN, heading, BOLD);
    }

    /// A paragraph that is indented to the end of its label.
    pub fn write_paragraph(&mut self, label: &str, style: Style, text: &str) {
        self.write_wrapped(label, style, text, PLAIN);
    }

    pub fn write_line(&mut self, text: &str) {
        self.write_paragraph("", PLAIN, text);
    }

    fn write_wrapped(&mut self, label: &str, label_style: Style, text: &str, style: Style) {
        let (label, text) = (text::escape_text(label), text::escape_text(text));
        let indent = label.chars().count();
        let lines = match self.width {
            Some(width) => {
                let text_width = width
                    .min(MAX_PARAGRAPH_WIDTH)
                    .saturating_sub(indent)
                    .max(20);
                let options = textwrap::Options::new(text_width)
                    .break_words(false)
                    .word_splitter(textwrap::WordSplitter::NoHyphenation);
                textwrap::wrap(&text, options)
            }
            None => vec![text.as_str().into()],
        };
        for (index, line) in lines.iter().enumerate() {
            let prefix = if index == 0 { label.as_str() } else { "" };
            _ = write!(
                self.buffer,
                "{label_style}{prefix:indent$}{label_style:#}{style}{line}{style:#}"
            );
            self.end_line();
        }
    }

    /// Never wrapped, so that it can be copied.
    pub fn write_command(&mut self, indent: usize, command: &str) {
        _ = write!(
            self.buffer,
            "{:indent$}{BOLD}{}{BOLD:#}",
            "",
            text::escape_text(command)
        );
        self.end_line();
    }

    /// Omits the `optional` columns, in that order, until the table fits. `rows` is iterated twice,
    /// and not stored.
    pub(super) fn write_table<const N: usize>(
        &mut self,
        header: [&str; N],
        optional: &[&str],
        rows: impl Iterator<Item = [Cell; N]> + Clone,
    ) {
        let clean_cell = |Cell(text, style)| {
            Cell(
                if text.is_empty() {
                    "-".into()
                } else {
                    text::truncate_text(&text::escape_text(&text), MAX_CELL_BYTES)
                },
                style,
            )
        };
        let rows = std::iter::once(header)
            .map(|header| header.map(Cell::from))
            .chain(rows)
            .map(|row| row.map(clean_cell));
        let widths = rows.clone().fold([0; N], |widths, row| {
            std::array::from_fn(|column| widths[column].max(row[column].0.chars().count()))
        });
        let mut visible_columns: Vec<usize> = (0..N).collect();
        for name in optional {
            if self.width.is_some_and(|width| {
                visible_columns
                    .iter()
                    .map(|column| widths[*column] + COLUMN_SPACING)
                    .sum::<usize>()
                    > width + COLUMN_SPACING
            }) {
                visible_columns.retain(|column| header[*column] != *name);
            }
        }
        for row in rows {
            for column in &visible_columns {
                let Cell(text, style) = &row[*column];
                let padding = if Some(column) == visible_columns.last() {
                    0
                } else {
                    widths[*column] + COLUMN_SPACING - text.chars().count()
                };
                _ = write!(self.buffer, "{style}{text}{style:#}{:padding$}", "");
            }
            self.end_line();
        }
    }
}
