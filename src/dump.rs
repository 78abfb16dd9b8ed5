//! Reads saved objects from files, directories and archives. Nothing is written to disk and no
//! cluster is contacted.
//!
//! `traversal` streams the files that `select` chooses, and splits the large ones into `fragments`.
//! `workers` parses them in parallel with `documents`, and `objects` keeps the newest copy of each
//! object.

mod cluster_identifier;
mod compression;
mod documents;
mod fragments;
mod links;
mod objects;
mod redaction;
mod saved_object;
mod select;
mod syntax;
mod traversal;
mod whole_objects;
mod workers;
mod yaml_filter;

use std::{
    collections::BTreeMap,
    fmt::Display,
    io::Read,
    path::{Path, PathBuf},
};

use rules::text;

use self::{documents::ParsedFile, traversal::Traversal};
pub use self::{objects::Objects, whole_objects::WholeObjectFilter};

#[derive(Debug, thiserror::Error)]
#[error("{}: {}", text::escape_text(file), text::escape_text(cause))]
pub struct DumpError {
    file: String,
    cause: String,
}

impl DumpError {
    fn new(file: impl Display, cause: impl Display) -> Self {
        Self {
            file: file.to_string(),
            cause: cause.to_string(),
        }
    }
}

/// Input that was not read as written. Only the first warning of each type is printed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum WarningType {
    RedactedValue,
    EmptyFile,
    InvalidFile,
    UnresolvedLink,
}

type Warning = (WarningType, String);

#[derive(Clone, Default)]
pub struct DumpOptions {
    /// The namespace of inventory objects that have none, as in a GitOps repository.
    pub default_namespace: String,
    pub whole_objects: WholeObjectFilter,
}

/// The saved objects of one cluster.
pub struct Dump {
    pub objects: Objects,
    options: DumpOptions,
    /// The first message of each type, and the message count.
    warnings: BTreeMap<WarningType, (String, usize)>,
}

impl Dump {
    pub fn new(options: DumpOptions) -> Self {
        Self {
            objects: Objects::default(),
            options,
            warnings: BTreeMap::new(),
        }
    }

    /// Reads files, archives, directories, and standard input for `-`.
    pub fn read_paths(paths: &[PathBuf], options: DumpOptions) -> Result<Self, DumpError> {
        let mut dump = Self::new(options);
        for path in paths {
            if path == Path::new("-") {
                dump.add_stream("standard input", std::io::stdin().lock())?;
            } else {
                dump.add_input(&path.display().to_string(), |traversal| {
                    traversal.read_path(path)
                })?;
            }
        }
        Ok(dump)
    }

    /// Adds YAML, JSON or an archive, compressed or not.
    pub fn add_stream(&mut self, name: &str, mut stream: impl Read) -> Result<(), DumpError> {
        self.add_input(name, |traversal| {
            traversal.read_stream(&traversal::Source::from_argument(name), &mut stream)
        })
    }

    pub fn list_warnings(&self) -> impl Iterator<Item = String> {
        self.warnings
            .values()
            .map(|(message, count)| match count - 1 {
                0 => message.clone(),
                more => format!(
                    "{message} ({} not shown)",
                    text::format_count(more, "similar warning")
                ),
            })
    }

    fn add_input(
        &mut self,
        name: &str,
        traverse: impl FnOnce(&mut Traversal) -> Result<(), DumpError>,
    ) -> Result<(), DumpError> {
        let (summary, files) = workers::parse_in_parallel(&self.options, |submit| {
            let mut traversal = Traversal::new(submit, &self.options.whole_objects);
            traverse(&mut traversal).map(|()| traversal.summary)
        })?;
        if summary.is_container
            && files
                .iter()
                .all(|file| file.kinds.is_empty() && file.whole_objects.is_empty())
        {
            let cause = "found no CertificateSigningRequests, Nodes or inventory objects; collect \
                         them with `oc adm must-gather`, or read install-config.yaml and other \
                         host lists with `hosts --import`";
            return Err(DumpError::new(name, cause));
        }
        self.add_warnings(summary.warnings);
        for fragments in files.chunk_by(|a, b| a.name == b.name) {
            self.check_unrelated_errors(fragments)?;
        }
        for mut file in files {
            self.add_warnings(std::mem::take(&mut file.warnings));
            self.objects.add_file(file)?;
        }
        Ok(())
    }

    /// `fragments` are those of one file.
    fn check_unrelated_errors(&mut self, fragments: &[ParsedFile]) -> Result<(), DumpError> {
        let Some(cause) = fragments
            .iter()
            .find_map(|fragment| fragment.unrelated_error.as_ref())
        else {
            return Ok(());
        };
        let name = &fragments[0].name;
        if fragments.iter().any(|fragment| !fragment.kinds.is_empty()) {
            return Err(DumpError::new(name, cause));
        }
        let message = format!("{name}: skipped an invalid file of other kinds: {cause}");
        self.add_warnings(vec![(WarningType::InvalidFile, message)]);
        Ok(())
    }

    fn add_warnings(&mut self, warnings: Vec<Warning>) {
        for (warning_type, message) in warnings {
            self.warnings.entry(warning_type).or_insert((message, 0)).1 += 1;
        }
    }
}
