//! Links inside an archive. A stream cannot follow them, so each must lead to an entry that is read
//! under its own name.

use std::{
    collections::{BTreeMap, HashSet},
    path::{Component, Path, PathBuf},
};

use rules::model::index::hash_value;

use super::select::is_always_selected;

/// Linux's limit.
const MAX_LINK_HOPS: usize = 40;

#[derive(Default)]
pub(super) struct ArchiveLinks {
    /// Hashes of the paths of all other entries, and of their parent directories.
    entry_hashes: HashSet<u64>,
    /// Each link's target, relative to the archive's root.
    targets: BTreeMap<PathBuf, PathBuf>,
}

impl ArchiveLinks {
    pub(super) fn add_entry(&mut self, path: &Path) {
        for ancestor in normalize_path(path).ancestors() {
            if !self.entry_hashes.insert(hash_value(&ancestor)) {
                break;
            }
        }
    }

    /// `target` is relative to the link's directory.
    pub(super) fn add_symbolic_link(&mut self, path: &Path, target: &Path) {
        self.add_hard_link(path, &path.parent().unwrap_or(Path::new("")).join(target));
    }

    /// `target` is relative to the archive's root.
    pub(super) fn add_hard_link(&mut self, path: &Path, target: &Path) {
        self.targets
            .insert(normalize_path(path), normalize_path(target));
    }

    /// The links whose content was not read, each with the cause.
    pub(super) fn list_unresolved(&self) -> impl Iterator<Item = (&Path, &'static str)> {
        self.targets.iter().filter_map(|(path, target)| {
            let hops = std::iter::successors(Some(target), |target| self.targets.get(*target));
            let target = hops.take(MAX_LINK_HOPS).last()?;
            if !self.entry_hashes.contains(&hash_value(&target.as_path())) {
                Some((&**path, "the link's target is not in the archive"))
            } else if is_always_selected(path) && !is_always_selected(target) {
                Some((
                    &**path,
                    "the link's target has the name of an unrelated file; unpack the archive first",
                ))
            } else {
                None
            }
        })
    }
}

/// Resolves `.` and `..` lexically.
fn normalize_path(path: &Path) -> PathBuf {
    let mut normalized = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if normalized.file_name().is_some() => _ = normalized.pop(),
            _ => normalized.push(component),
        }
    }
    normalized
}
