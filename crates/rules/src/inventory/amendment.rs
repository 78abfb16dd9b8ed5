//! Changes one record of a copied inventory, as an operator's annotation or policy edit would.

use super::{Inventory, InventoryRecord};
use crate::model::resource::Key;

impl Inventory {
    /// Does nothing if no record has `key`.
    pub(crate) fn amend_record(&mut self, key: &Key, amend: impl FnOnce(&mut InventoryRecord)) {
        let Some(slot) = self.find_slot(key) else {
            return;
        };
        let mut record = InventoryRecord::clone(&self.records[slot]);
        amend(&mut record);
        record.compact();
        self.upsert_record(record);
    }
}
