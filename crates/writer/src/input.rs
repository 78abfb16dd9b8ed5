//! Bounded reads, and text decoding: UTF-8 or PowerShell's UTF-16, with or without a byte order
//! mark.

use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

pub fn make_size_error(max_bytes: u64) -> io::Error {
    io::Error::new(
        io::ErrorKind::FileTooLarge,
        format!("the file exceeds the limit of {} MiB", max_bytes >> 20),
    )
}

/// Appends the rest of `reader` to `bytes`, whose total length may not exceed `max_bytes`.
pub fn read_remaining(
    reader: impl Read,
    mut bytes: Vec<u8>,
    max_bytes: u64,
) -> io::Result<Vec<u8>> {
    reader
        .take((max_bytes + 1).saturating_sub(bytes.len() as u64))
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_bytes {
        Err(make_size_error(max_bytes))
    } else {
        Ok(bytes)
    }
}

/// Converts UTF-16 to UTF-8, and removes a byte order mark. Other bytes pass unchanged.
pub fn decode_text(reader: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(reader)
}

/// Reads up to `max_bytes` of text. Invalid UTF-8, as in a comment saved as Windows-1252, becomes
/// U+FFFD.
pub fn read_text(reader: impl Read, max_bytes: u64) -> io::Result<String> {
    let bytes = read_remaining(decode_text(reader), Vec::new(), max_bytes)?;
    Ok(String::from_utf8(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
}
