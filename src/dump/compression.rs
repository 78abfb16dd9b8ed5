//! Format detection and streaming decompression.

use std::{
    cell::Cell,
    io::{self, BufRead, BufReader, Read},
    rc::Rc,
};

use flate2::bufread::GzDecoder;
use infer::archive;
use ruzstd::decoding::{
    BlockDecodingStrategy, FrameDecoder,
    errors::{FrameDecoderError, ReadFrameHeaderError},
};

/// Summed over all nested layers of one input. A large must-gather is a few GiB.
const MAX_UNPACKED_BYTES: u64 = 100 << 30;
/// `xz -9` needs 65 MiB, and `zstd --long` 128 MiB.
const MAX_DECODER_MEMORY_KIB: u32 = 256 << 10;
const BUFFER_BYTES: usize = 128 << 10;

#[derive(Clone, Copy)]
pub(super) enum Compression {
    Gzip,
    Xz,
    Zstd,
    Bzip2,
}

#[derive(Clone, Copy)]
pub(super) enum Format {
    Compressed(Compression),
    Tar,
    Zip,
    Text,
}

/// Detects the format from the first bytes, since file extensions are often wrong.
pub(super) fn detect_format(header: &[u8]) -> io::Result<Format> {
    Ok(match header {
        // The tar signature is five letters, which text can contain too. Text in UTF-8 has no NUL.
        _ if archive::is_tar(header) && header.contains(&0) => Format::Tar,
        _ if archive::is_gz(header) => Format::Compressed(Compression::Gzip),
        _ if archive::is_xz(header) => Format::Compressed(Compression::Xz),
        _ if archive::is_zst(header) => Format::Compressed(Compression::Zstd),
        _ if archive::is_bz2(header) => Format::Compressed(Compression::Bzip2),
        _ if archive::is_zip(header) => Format::Zip,
        _ if archive::is_7z(header) || archive::is_rar(header) => {
            return Err(io::Error::other(
                "7z and RAR archives are not supported; unpack the archive first",
            ));
        }
        _ => Format::Text,
    })
}

/// Every decoder reads concatenated streams, as parallel compressors write them, and verifies
/// checksums.
pub(super) fn create_decoder<'a>(
    compression: Compression,
    reader: impl Read + 'a,
) -> Box<dyn Read + 'a> {
    let reader = BufReader::with_capacity(BUFFER_BYTES, reader);
    match compression {
        Compression::Gzip => Box::new(GzipDecoder(Some(GzDecoder::new(reader)))),
        Compression::Xz => Box::new(lzma_rust2::XzReader::new_mem_limit(
            reader,
            true,
            MAX_DECODER_MEMORY_KIB,
        )),
        Compression::Zstd => Box::new(ZstdDecoder::new(reader)),
        Compression::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(reader)),
    }
}

/// The number of bytes unpacked from one input, shared by its nested decoders.
#[derive(Clone, Default)]
pub(super) struct UnpackedBytes(Rc<Cell<u64>>);

impl UnpackedBytes {
    /// Fails if `byte_count` more bytes would exceed the limit.
    pub(super) fn check_limit(&self, byte_count: u64) -> io::Result<()> {
        if self.0.get().saturating_add(byte_count) > MAX_UNPACKED_BYTES {
            let message = format!(
                "the unpacked size exceeds the limit of {} GiB",
                MAX_UNPACKED_BYTES >> 30
            );
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
        }
        Ok(())
    }

    pub(super) fn count_output<R: Read>(&self, decoder: R) -> CountingReader<R> {
        CountingReader {
            decoder,
            total: self.clone(),
        }
    }
}

pub(super) struct CountingReader<R> {
    decoder: R,
    total: UnpackedBytes,
}

impl<R: Read> Read for CountingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let byte_count = self.decoder.read(buffer).map_err(describe_corruption)?;
        self.total.check_limit(byte_count as u64)?;
        self.total.0.update(|total| total + byte_count as u64);
        Ok(byte_count)
    }
}

/// Prefixes a decoder's or an archive reader's error once, however many layers it passes through.
pub(super) fn describe_corruption(error: io::Error) -> io::Error {
    const PREFIX: &str = "truncated or corrupt data";
    let message = error.to_string();
    if error.kind() == io::ErrorKind::FileTooLarge || message.starts_with(PREFIX) {
        return error;
    }
    io::Error::other(format!(
        "{PREFIX}: {}",
        rules::text::truncate_text(&message, 200)
    ))
}

/// flate2's `MultiGzDecoder` rejects the zero padding that macOS's tar appends when it writes to a
/// pipe.
struct GzipDecoder<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for GzipDecoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let byte_count = member.read(buffer)?;
            if byte_count > 0 || buffer.is_empty() {
                return Ok(byte_count);
            }
            match member.get_mut().fill_buf()?.first() {
                None => self.0 = None,
                Some(0) => member.get_mut().consume(1),
                Some(_) => {
                    self.0 = self
                        .0
                        .take()
                        .map(|member| GzDecoder::new(member.into_inner()));
                }
            }
        }
        Ok(0)
    }
}

/// ruzstd's own reader stops after the first frame and does not compare checksums.
struct ZstdDecoder<R> {
    reader: R,
    frame: FrameDecoder,
}

impl<R: BufRead> ZstdDecoder<R> {
    fn new(reader: R) -> Self {
        let mut frame = FrameDecoder::new();
        frame.set_max_window_size(u64::from(MAX_DECODER_MEMORY_KIB) << 10);
        Self { reader, frame }
    }

    /// Returns false at the end of the stream.
    fn start_next_frame(&mut self) -> io::Result<bool> {
        let stored_checksum = self.frame.get_checksum_from_data();
        if stored_checksum.is_some() && stored_checksum != self.frame.get_calculated_checksum() {
            return Err(io::Error::other("zstd checksum mismatch"));
        }
        while !self.reader.fill_buf()?.is_empty() {
            match self.frame.reset(&mut self.reader) {
                Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                    length,
                    ..
                })) => {
                    io::copy(
                        &mut self.reader.by_ref().take(length.into()),
                        &mut io::sink(),
                    )?;
                }
                result => return result.map(|()| true).map_err(io::Error::other),
            }
        }
        Ok(false)
    }
}

impl<R: BufRead> Read for ZstdDecoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.frame.can_collect() == 0 {
            if !self.frame.is_finished() {
                let strategy = BlockDecodingStrategy::UptoBlocks(1);
                self.frame
                    .decode_blocks(&mut self.reader, strategy)
                    .map_err(io::Error::other)?;
            } else if !self.start_next_frame()? {
                return Ok(0);
            }
        }
        self.frame.read(buffer)
    }
}
