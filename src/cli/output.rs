//! Standard output and standard error. anstream keeps colour for terminals and honours `NO_COLOR`.

use std::io::{self, BufWriter, ErrorKind, Write};

use anyhow::Context;
use clap::{
    ValueEnum,
    builder::{PossibleValuesParser, TypedValueParser},
};
use rules::text;

use crate::report::{Format, Report};

const BUFFER_BYTES: usize = 64 << 10;

/// The terminal's width, or `COLUMNS`. `None` for a pipe or a file.
pub(super) fn get_terminal_width() -> Option<usize> {
    let terminal =
        || terminal_size::terminal_size_of(std::io::stdout()).map(|(width, _)| width.0.into());
    std::env::var("COLUMNS")
        .ok()
        .and_then(|columns| columns.parse().ok())
        .filter(|columns| *columns > 0)
        .or_else(terminal)
}

impl ValueEnum for Format {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Table, Self::Json, Self::Yaml]
    }

    fn to_possible_value(&self) -> Option<clap::builder::PossibleValue> {
        Some(<&str>::from(self).into())
    }
}

/// Makes a command's `--output` accept `format` besides the formats that every command has.
pub(super) fn accept_format(format: Format) -> impl FnOnce(clap::Arg) -> clap::Arg {
    let names = Format::value_variants()
        .iter()
        .copied()
        .chain([format])
        .map(<&str>::from);
    let parser = PossibleValuesParser::new(names).try_map(|name| name.parse::<Format>());
    |argument| argument.value_parser(parser)
}

/// A closed pipe, as after `| head`, changes neither what the command does nor its exit code.
fn write_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    // Buffered below the stripping of colour, which splits a line into many writes.
    let buffered: Box<dyn Write> =
        Box::new(BufWriter::with_capacity(BUFFER_BYTES, io::stdout().lock()));
    let mut output =
        anstream::AutoStream::new(buffered, anstream::AutoStream::choice(&io::stdout()));
    match write(&mut output).and_then(|()| output.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

pub(super) fn print_text(text: &str) -> anyhow::Result<()> {
    write_stdout(|output| output.write_all(text.as_bytes()))
}

pub(super) fn print_report(report: &impl Report, format: Format) -> anyhow::Result<()> {
    write_stdout(|output| report.render_to(format, get_terminal_width(), output))
}

pub(super) fn print_diagnostic(level: &str, message: &str) {
    // A failure to write to standard error cannot be reported.
    drop(writeln!(
        std::io::stderr(),
        "{level}: {}",
        text::escape_text(message)
    ));
}
