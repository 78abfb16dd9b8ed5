//! Walks directories and archives, and submits the selected text files for parsing.

use std::{
    fs::File,
    io::{self, BufReader, Cursor, Read, Seek},
    path::Path,
};

use writer::input;

use super::{
    DumpError, Warning, WarningType, WholeObjectFilter,
    compression::{self, Format, UnpackedBytes, describe_corruption},
    fragments::{Fragment, MAX_FRAGMENT_BYTES, Position, Splitter},
    links::ArchiveLinks,
    select::{self, Selection},
};

const MAX_BUFFERED_ZIP_BYTES: u64 = 1 << 30;
const MAX_FILE_COUNT: usize = 2_000_000;
/// A must-gather is about 12 deep.
const MAX_DIRECTORY_DEPTH: usize = 64;
/// A tar.gz is two layers, and one inside a zip is three.
const MAX_LAYER_COUNT: usize = 8;
/// Covers every format's signature, and most files entirely.
const HEADER_BYTES: usize = 32 << 10;
/// A candidate file with no Kubernetes key in this many bytes is skipped unread.
const MAX_PREAMBLE_BYTES: u64 = 1 << 20;
const TAR_BLOCK_BYTES: u64 = 512;

#[derive(Clone)]
pub(super) struct Source {
    /// The path for messages, prefixed with the archives that contain it.
    pub(super) name: String,
    pub(super) selection: Selection,
    /// The number of archives and compressed streams around it.
    layer_count: usize,
}

impl Source {
    pub(super) fn from_argument(name: &str) -> Self {
        Self {
            name: name.into(),
            selection: Selection::Required,
            layer_count: 0,
        }
    }

    pub(super) fn make_error(&self, cause: impl std::fmt::Display) -> DumpError {
        DumpError::new(&self.name, cause)
    }

    fn enter_layer(&self) -> Result<Self, DumpError> {
        if self.layer_count == MAX_LAYER_COUNT {
            return Err(self.make_error(format!(
                "nesting exceeds the limit of {MAX_LAYER_COUNT} layers of archiving and \
                 compression"
            )));
        }
        Ok(Self {
            layer_count: self.layer_count + 1,
            ..self.clone()
        })
    }

    fn get_entry_name(&self, path: &Path) -> String {
        format!("{}: {}", self.name, path.display())
    }
}

pub(super) struct TextFile {
    pub(super) source: Source,
    pub(super) fragment: Fragment,
}

pub(super) type Submit<'a> = &'a mut dyn FnMut(TextFile) -> Result<(), DumpError>;

#[derive(Default)]
pub(super) struct Summary {
    /// Whether the input is a directory or an archive.
    pub(super) is_container: bool,
    pub(super) warnings: Vec<Warning>,
}

pub(super) struct Traversal<'a> {
    submit: Submit<'a>,
    filter: &'a WholeObjectFilter,
    file_count: usize,
    unpacked_bytes: UnpackedBytes,
    pub(super) summary: Summary,
}

impl<'a> Traversal<'a> {
    pub(super) fn new(submit: Submit<'a>, filter: &'a WholeObjectFilter) -> Self {
        Self {
            submit,
            filter,
            file_count: 0,
            unpacked_bytes: UnpackedBytes::default(),
            summary: Summary::default(),
        }
    }

    pub(super) fn read_path(&mut self, path: &Path) -> Result<(), DumpError> {
        if path.is_dir() {
            self.read_directory(path)
        } else {
            self.read_file(&Source::from_argument(&path.display().to_string()), path)
        }
    }

    fn read_directory(&mut self, root: &Path) -> Result<(), DumpError> {
        self.summary.is_container = true;
        let mut entries = walkdir::WalkDir::new(root)
            .min_depth(1)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter();
        while let Some(result) = entries.next() {
            let path = result.as_ref().map_or_else(
                |error| error.path().unwrap_or(root),
                walkdir::DirEntry::path,
            );
            let (name, relative_path) = (
                path.display().to_string(),
                path.strip_prefix(root).unwrap_or(path),
            );
            let source = self.select_entry(name, relative_path, 0)?;
            match &result {
                Ok(entry) if entry.file_type().is_dir() => {
                    if select::is_skipped_directory(relative_path) {
                        entries.skip_current_dir();
                    }
                }
                Ok(_) if source.selection == Selection::Skip => {}
                Ok(entry) if entry.file_type().is_file() => self.read_file(&source, path)?,
                Ok(_) => return Err(source.make_error("not a regular file")),
                // The link's target is an ancestor, which is being read already.
                Err(error) if error.loop_ancestor().is_some() => {}
                Err(_) if path.is_symlink() && !path.exists() => {
                    self.report_link(
                        source.name,
                        relative_path,
                        "the link's target does not exist",
                    )?;
                }
                Err(error) => return Err(source.make_error(error)),
            }
        }
        Ok(())
    }

    /// Like `read_stream`, but seeks past the unselected entries of an uncompressed archive.
    fn read_file(&mut self, source: &Source, path: &Path) -> Result<(), DumpError> {
        let make_error = |error| source.make_error(error);
        let mut file = File::open(path).map_err(make_error)?;
        let metadata = file.metadata().map_err(make_error)?;
        let header = read_header(&mut file).map_err(make_error)?;
        match compression::detect_format(&header).map_err(make_error)? {
            Format::Tar if metadata.is_file() => {
                file.rewind().map_err(make_error)?;
                let mut archive = tar::Archive::new(file);
                self.read_tar_entries(source, archive.entries_with_seek().map_err(make_error)?)?;
                check_tar_end(archive.into_inner()).map_err(make_error)
            }
            Format::Zip if metadata.is_file() => self.read_zip(source, BufReader::new(file)),
            Format::Text => self.read_text_file(source, header, &mut file),
            _ => self.read_stream(source, &mut Cursor::new(header).chain(file)),
        }
    }

    pub(super) fn read_stream(
        &mut self,
        source: &Source,
        stream: &mut dyn Read,
    ) -> Result<(), DumpError> {
        let make_error = |error| source.make_error(error);
        let header = read_header(stream).map_err(make_error)?;
        match compression::detect_format(&header).map_err(make_error)? {
            Format::Compressed(compression) => {
                let decoder =
                    compression::create_decoder(compression, Cursor::new(header).chain(stream));
                self.read_stream(
                    &source.enter_layer()?,
                    &mut self.unpacked_bytes.count_output(decoder),
                )
            }
            Format::Tar => {
                let mut archive = tar::Archive::new(Cursor::new(header).chain(stream));
                self.read_tar_entries(source, archive.entries().map_err(make_error)?)?;
                check_tar_end(archive.into_inner()).map_err(make_error)
            }
            Format::Zip => {
                // A zip's index is at its end, so one that is not a file on disk is buffered.
                let bytes = input::read_remaining(stream, header, MAX_BUFFERED_ZIP_BYTES)
                    .map_err(make_error)?;
                self.read_zip(source, Cursor::new(bytes))
            }
            Format::Text => self.read_text_file(source, header, stream),
        }
    }

    fn read_tar_entries<R: Read>(
        &mut self,
        archive: &Source,
        entries: tar::Entries<R>,
    ) -> Result<(), DumpError> {
        let make_error = |error| archive.make_error(describe_corruption(error));
        let (layer_count, mut links) =
            (archive.enter_layer()?.layer_count, ArchiveLinks::default());
        for entry in entries {
            let entry = entry.map_err(make_error)?;
            let path = entry.path().map_err(make_error)?.into_owned();
            let source = self.select_entry(archive.get_entry_name(&path), &path, layer_count)?;
            self.unpacked_bytes
                .check_limit(entry.size())
                .map_err(make_error)?;
            let entry_type = entry.header().entry_type();
            if entry_type.is_symlink() || entry_type.is_hard_link() {
                let target = entry.link_name().map_err(make_error)?.unwrap_or_default();
                if entry_type.is_symlink() {
                    links.add_symbolic_link(&path, &target);
                } else {
                    links.add_hard_link(&path, &target);
                }
                continue;
            }
            links.add_entry(&path);
            if source.selection != Selection::Skip && !entry_type.is_dir() {
                self.read_stream(
                    &source,
                    &mut ExactReader {
                        remaining_bytes: entry.size(),
                        reader: entry,
                    },
                )?;
            }
        }
        self.finish_archive(archive, &links)
    }

    fn read_zip(&mut self, archive: &Source, reader: impl Read + Seek) -> Result<(), DumpError> {
        let make_error =
            |error| archive.make_error(format!("cannot read the zip archive: {error}"));
        let (layer_count, mut links) =
            (archive.enter_layer()?.layer_count, ArchiveLinks::default());
        let mut zip = zip::ZipArchive::new(reader).map_err(make_error)?;
        if zip.has_duplicate_names() {
            return Err(archive.make_error(
                "the zip archive has two entries with the same name; unpack it first",
            ));
        }
        for index in 0..zip.len() {
            let entry = zip.by_index_data(index).map_err(make_error)?;
            // Windows PowerShell separates directories with backslashes.
            let path = String::from_utf8_lossy(entry.name_raw()).replace('\\', "/");
            let (is_file, is_symlink, path) =
                (!path.ends_with('/'), entry.is_symlink(), Path::new(&path));
            let source = self.select_entry(archive.get_entry_name(path), path, layer_count)?;
            if is_symlink {
                let target =
                    input::read_text(zip.by_index(index).map_err(make_error)?, MAX_PREAMBLE_BYTES);
                links.add_symbolic_link(
                    path,
                    Path::new(&target.map_err(|error| source.make_error(error))?),
                );
                continue;
            }
            links.add_entry(path);
            if source.selection != Selection::Skip && is_file {
                let entry = zip
                    .by_index(index)
                    .map_err(|error| source.make_error(error))?;
                self.read_stream(&source, &mut self.unpacked_bytes.count_output(entry))?;
            }
        }
        self.finish_archive(archive, &links)
    }

    fn finish_archive(&mut self, archive: &Source, links: &ArchiveLinks) -> Result<(), DumpError> {
        self.summary.is_container = true;
        links.list_unresolved().try_for_each(|(path, cause)| {
            self.report_link(archive.get_entry_name(path), path, cause)
        })
    }

    fn report_link(&mut self, name: String, path: &Path, cause: &str) -> Result<(), DumpError> {
        if select::is_required_link(path) {
            return Err(DumpError::new(name, cause));
        }
        // A link without an extension may have been a directory.
        if path.extension().is_none() {
            self.summary.warnings.push((
                WarningType::UnresolvedLink,
                format!("{name}: skipped: {cause}"),
            ));
        }
        Ok(())
    }

    /// Counts an entry of a directory or an archive against the limits, and selects it by its
    /// relative `path`.
    fn select_entry(
        &mut self,
        name: String,
        path: &Path,
        layer_count: usize,
    ) -> Result<Source, DumpError> {
        self.file_count += 1;
        let cause = if self.file_count > MAX_FILE_COUNT {
            format!("the file count exceeds the limit of {MAX_FILE_COUNT}")
        } else if path.components().count() > MAX_DIRECTORY_DEPTH {
            format!("the path exceeds the limit of {MAX_DIRECTORY_DEPTH} directories")
        } else {
            match select::select_file(path, self.filter) {
                Selection::InsightsArchive => select::INSIGHTS_ERROR.into(),
                selection => {
                    return Ok(Source {
                        name,
                        selection,
                        layer_count,
                    });
                }
            }
        };
        Err(DumpError::new(name, cause))
    }

    /// `bytes` is the header, which has been read from `stream`.
    fn read_text_file(
        &mut self,
        source: &Source,
        mut bytes: Vec<u8>,
        stream: &mut dyn Read,
    ) -> Result<(), DumpError> {
        let make_error = |error| source.make_error(error);
        if bytes.len() < HEADER_BYTES {
            bytes.shrink_to_fit();
            let fragment = Fragment {
                bytes,
                position: Position::WHOLE_FILE,
            };
            return (self.submit)(TextFile {
                source: source.clone(),
                fragment,
            });
        }
        if source.selection == Selection::Candidate {
            let byte_count = stream
                .take(MAX_PREAMBLE_BYTES)
                .read_to_end(&mut bytes)
                .map_err(make_error)?;
            let has_object_keys =
                || input::read_text(&*bytes, MAX_FRAGMENT_BYTES).is_ok_and(select::has_object_keys);
            if byte_count as u64 == MAX_PREAMBLE_BYTES && !has_object_keys() {
                return Ok(());
            }
        }
        let mut splitter = Splitter::new(input::decode_text(Cursor::new(bytes).chain(stream)))
            .map_err(make_error)?;
        loop {
            let fragment = splitter.read_fragment().map_err(make_error)?;
            let is_last = fragment.position.is_last;
            (self.submit)(TextFile {
                source: source.clone(),
                fragment,
            })?;
            if is_last {
                return Ok(());
            }
        }
    }
}

/// Fewer than `HEADER_BYTES` only at the end of the stream.
fn read_header(stream: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut header = Vec::with_capacity(HEADER_BYTES);
    stream
        .take(HEADER_BYTES as u64)
        .read_to_end(&mut header)
        .map(|_| header)
}

/// The tar crate ends an archive at the first zero block or at end of file. A complete archive has
/// a second zero block and then only padding. Reading that also makes a decoder verify its
/// checksum.
fn check_tar_end(reader: impl Read) -> io::Result<()> {
    let mut padding_bytes = 0;
    for byte in BufReader::new(reader).bytes() {
        if byte? != 0 {
            return Err(describe_corruption(io::Error::other(
                "data follows the tar end-of-archive marker",
            )));
        }
        padding_bytes += 1;
    }
    if padding_bytes < TAR_BLOCK_BYTES {
        return Err(describe_corruption(io::Error::other(
            "the tar end-of-archive marker is missing",
        )));
    }
    Ok(())
}

/// Fails where a tar entry is shorter than its header says, so that a partial file is not parsed.
struct ExactReader<R> {
    reader: R,
    remaining_bytes: u64,
}

impl<R: Read> Read for ExactReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let byte_count = self.reader.read(buffer)?;
        if byte_count == 0 && self.remaining_bytes > 0 && !buffer.is_empty() {
            return Err(describe_corruption(io::Error::other(
                "the archive ends inside this entry",
            )));
        }
        self.remaining_bytes = self.remaining_bytes.saturating_sub(byte_count as u64);
        Ok(byte_count)
    }
}
