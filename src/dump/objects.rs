//! The objects of a dump: the newest copy of each, all from one cluster.

use std::collections::{BTreeMap, BTreeSet, btree_map::Entry};

use jiff::Timestamp;
use rules::{
    model::resource::{Key, Kind},
    store::Store,
    text,
};

use super::{
    DumpError, cluster_identifier::ClusterIdentifier, documents::ParsedFile,
    saved_object::SavedObject,
};

#[derive(Default)]
pub struct Objects {
    saved: BTreeMap<Key, SavedObject>,
    /// The first value of each cluster identifier, and its file.
    cluster_identifiers: BTreeMap<String, (String, String)>,
    /// The kinds that the dump has an object or a typed list of.
    pub kinds: BTreeSet<Kind>,
    /// The latest timestamp in any object, which replaces the current time.
    pub latest_time: Option<Timestamp>,
    /// The objects that a `WholeObjectFilter` selected.
    pub whole_objects: Vec<serde_json::Value>,
}

impl Objects {
    pub(super) fn add_file(&mut self, file: ParsedFile) -> Result<(), DumpError> {
        for ClusterIdentifier { field, value } in file.cluster_identifiers {
            let entry = self.cluster_identifiers.entry(field.clone());
            let (first_value, first_file) =
                entry.or_insert_with(|| (value.clone(), file.name.clone()));
            if *first_value != value {
                let [value, first_value] =
                    [&value, &*first_value].map(|value| text::quote_text(value));
                let cause = format!(
                    "the objects are from two clusters: {field} is {value} here and {first_value} \
                     in {first_file}; pass one cluster with --from, and its hub or management \
                     cluster with --inventory-from"
                );
                return Err(DumpError::new(file.name, cause));
            }
        }
        self.kinds.extend(file.kinds);
        self.whole_objects.extend(file.whole_objects);
        for saved in file.objects {
            self.latest_time = self.latest_time.max(saved.get_latest_time());
            match self.saved.entry(saved.object.get_key()) {
                Entry::Vacant(entry) => _ = entry.insert(saved),
                Entry::Occupied(entry) => entry.into_mut().keep_newer(saved),
            }
        }
        Ok(())
    }

    /// Replaces the inventory with that of another cluster's dump, whose other objects are
    /// discarded.
    pub fn replace_inventory(&mut self, other: Self) {
        self.saved.retain(|key, _| !key.kind.is_inventory());
        self.saved.extend(
            other
                .saved
                .into_iter()
                .filter(|(key, _)| key.kind.is_inventory()),
        );
        self.kinds.retain(|kind| !kind.is_inventory());
        self.kinds
            .extend(other.kinds.into_iter().filter(|kind| kind.is_inventory()));
        self.latest_time = self.latest_time.max(other.latest_time);
    }

    pub fn list_keys(&self) -> impl Iterator<Item = &Key> {
        self.saved.keys()
    }

    /// The kinds that objects refer to and that were not saved at all.
    pub fn list_missing_kinds(&self) -> BTreeSet<Kind> {
        let required_kinds = self
            .saved
            .values()
            .flat_map(SavedObject::list_required_kinds);
        required_kinds
            .filter(|kind| !self.kinds.contains(kind))
            .collect()
    }

    pub fn load_store(self, store: &mut Store) {
        for kind in self.kinds {
            store.set_kind_served(kind, true);
        }
        for saved in self.saved.into_values() {
            store.upsert_object(saved.into_object());
        }
        store.apply_pending_changes();
    }
}
