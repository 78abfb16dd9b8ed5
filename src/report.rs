//! What the commands print: text for people, or the same data as JSON or YAML.

pub mod credentials;
pub mod diagnosis;
pub mod draft;
pub mod explain;
pub mod history;
pub mod hosts;
pub mod requests;
mod text_writer;
pub mod wait;

use std::io::{self, Write};

use rules::text;
use serde::Serialize;

pub use self::text_writer::TextWriter;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    #[default]
    Table,
    Json,
    Yaml,
    /// Only `diagnose` accepts it.
    Markdown,
    /// Only `history` accepts it.
    Wide,
}

/// Every string of a report must be escaped with `text::escape_text`, or be serialized with
/// `serialize_exact_text`.
pub trait Report: Serialize + Sized {
    fn write(&self, writer: &mut TextWriter);

    /// Writes the report piece by piece. `width` is the terminal's. Without one, nothing is wrapped
    /// or omitted.
    fn render_to(
        &self,
        format: Format,
        width: Option<usize>,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        match format {
            Format::Table | Format::Markdown | Format::Wide => {
                let mut writer = TextWriter::with_output(width, output);
                self.write(&mut writer);
                writer.flush_output()
            }
            Format::Json => {
                serde_json::to_writer_pretty(EscapingWriter { format, output }, self)?;
                output.write_all(b"\n")
            }
            Format::Yaml => {
                serde_saphyr::to_io_writer(&mut EscapingWriter { format, output }, self).map_err(
                    |error| match error {
                        serde_saphyr::ser::Error::IO { error } => error,
                        other => io::Error::other(other),
                    },
                )
            }
        }
    }

    /// The whole report as a string.
    fn render(&self, format: Format, width: Option<usize>) -> Result<String, String> {
        let mut bytes = Vec::new();
        self.render_to(format, width, &mut bytes)
            .map_err(|error| error.to_string())?;
        String::from_utf8(bytes).map_err(|error| error.to_string())
    }
}

/// For a value that scripts need unchanged, such as a CSR's name. YAML interprets escapes only
/// inside double quotes.
fn serialize_exact_text<S: serde::Serializer>(
    value: &str,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    if value.chars().any(text::is_invisible) {
        serde_saphyr::DoubleQuoted(value).serialize(serializer)
    } else {
        serializer.serialize_str(value)
    }
}

/// Escapes the invisible characters that the serializers leave as they are, such as C1 and
/// bidirectional controls. Both serializers write whole characters.
struct EscapingWriter<'a> {
    format: Format,
    output: &'a mut dyn Write,
}

impl Write for EscapingWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.iter().all(|byte| *byte < 0x7f) {
            return self.output.write_all(bytes).map(|()| bytes.len());
        }
        for c in String::from_utf8_lossy(bytes).chars() {
            if c < '\x7f' || !text::is_invisible(c) {
                write!(self.output, "{c}")?;
            } else if self.format == Format::Yaml {
                write!(self.output, "\\U{:08x}", u32::from(c))?;
            } else {
                c.encode_utf16(&mut [0; 2])
                    .iter()
                    .try_for_each(|unit| write!(self.output, "\\u{unit:04x}"))?;
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}
