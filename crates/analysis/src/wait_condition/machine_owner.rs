//! Whether a MachineSet, MachineDeployment, control plane or Cluster will create another Machine.

use std::collections::HashSet;

use rules::{inventory::Host, model::resource::Key, store::Store, text};

/// An object that creates Machines. It exists well before they do on day 1, and a rollout replaces
/// them one at a time.
pub struct MachineOwner {
    pub kind: &'static str,
    pub name: String,
    /// `spec.replicas`.
    pub desired_count: usize,
    /// Its Machines that are not being deleted. Cluster API's `status.replicas` counts those too.
    pub machine_keys: Vec<Key>,
    /// Whether `status.observedGeneration` lags, so that the status describes an earlier spec.
    pub is_status_stale: bool,
    /// How many Machines have its present template. `None` if it does not replace the others.
    pub up_to_date_count: Option<usize>,
    /// Whether a health check has marked one of its Machines for replacement.
    pub is_remediating: bool,
    /// For a Cluster with a ClusterClass: why it has yet to create or upgrade a MachineDeployment.
    pub pending_topology_reason: Option<&'static str>,
}

/// The Machines in `store` that are not being deleted.
pub(super) fn collect_machine_keys(store: &Store) -> HashSet<&Key> {
    let records = store
        .get_inventory()
        .list_hosts()
        .flat_map(Host::list_records);
    let machines = records.filter(|record| record.get_kind().is_machine() && !record.is_deleting());
    machines.map(|machine| &machine.key).collect()
}

impl MachineOwner {
    pub(super) fn format_name(&self) -> String {
        format!("{} {}", self.kind, text::escape_text(&self.name))
    }

    /// Why another Machine is to come, if one is. Only a Machine in `stored_machine_keys` counts,
    /// because the wait does not cover one that its watch has yet to deliver.
    pub(super) fn describe_pending_work(
        &self,
        stored_machine_keys: &HashSet<&Key>,
    ) -> Option<String> {
        if let Some(reason) = self.pending_topology_reason {
            return Some(format!(
                "{} has yet to apply its topology ({reason}).",
                self.format_name()
            ));
        }
        let desired_count = self.desired_count;
        if desired_count == 0 {
            return None;
        }
        let machine_count = self
            .machine_keys
            .iter()
            .filter(|key| stored_machine_keys.contains(key))
            .count();
        let state = match self.up_to_date_count {
            _ if machine_count < desired_count => {
                format!("has created {machine_count} of its {desired_count} Machines")
            }
            _ if self.is_status_stale => {
                "has changed, and its controller has not reconciled it yet".into()
            }
            Some(count) if count < desired_count => {
                format!("is rolling out, with {count} of its {desired_count} Machines up to date")
            }
            _ if self.is_remediating => "is replacing an unhealthy Machine".into(),
            _ => return None,
        };
        Some(format!("{} {state}.", self.format_name()))
    }
}
