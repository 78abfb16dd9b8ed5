//! Whether a host is live, belongs to this cluster, and can be read.

use std::{collections::HashMap, fmt, sync::Arc};

use super::{ClusterRef, Host, InventoryRecord, Link, NotLiveCause, RecordCondition, Scope};
use crate::{
    model::resource::{Key, Kind},
    text::quote_text,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum HostStatus {
    Live,
    /// Keeps its names and addresses while its Node exists, and cannot join.
    NotLive(Box<StatusCause>),
    /// Has no names or addresses, even with a Node.
    Unapproved(Box<StatusCause>),
    /// Can hold other hosts' CSRs, and is evidence for none.
    Unreadable(Box<StatusCause>),
    /// Not tied to this cluster.
    Foreign(Box<StatusCause>),
}

/// Why a host is not live: the object at fault and its defect.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StatusCause {
    pub object: Key,
    pub defect: Defect,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Defect {
    OtherCluster(ClusterRef),
    NoCluster,
    InvalidField(String),
    /// Another object of the same kind is linked to the same host.
    Duplicate(Key),
    NotLive(NotLiveCause),
    MissingTarget(Key),
    NoHardware,
    /// A Hardware that is a spare, or whose owner no Machine refers to.
    NoMachine,
    /// A newer Agent of the same BareMetalHost.
    SupersededBy(Key),
}

impl HostStatus {
    /// Whether the host's own objects can be trusted as evidence.
    pub fn is_trusted(&self) -> bool {
        matches!(self, Self::Live | Self::NotLive(_))
    }

    /// Why the host cannot join.
    pub fn get_cause(&self) -> Option<&StatusCause> {
        match self {
            Self::Live => None,
            Self::NotLive(cause)
            | Self::Unapproved(cause)
            | Self::Unreadable(cause)
            | Self::Foreign(cause) => Some(cause),
        }
    }
}

/// `successors` maps each superseded Agent to the newest Agent of its BareMetalHost.
pub(super) fn compute_status(
    host: &Host,
    successors: &HashMap<&Key, &Key>,
    scope: &Scope,
) -> HostStatus {
    let find_superseded = || {
        find_cause(host, |record| {
            Some(Defect::SupersededBy(
                (*successors.get(&record.key)?).clone(),
            ))
        })
    };
    find_foreign_cause(host, scope)
        .map(HostStatus::Foreign)
        .or_else(|| find_cause(host, get_unapproved_defect).map(HostStatus::Unapproved))
        .or_else(|| find_unreadable_cause(host).map(HostStatus::Unreadable))
        .or_else(|| {
            find_not_live_cause(host, scope)
                .or_else(find_superseded)
                .map(HostStatus::NotLive)
        })
        .unwrap_or(HostStatus::Live)
}

/// The first record of `host` that has a defect.
fn find_cause(
    host: &Host,
    get_defect: impl Fn(&InventoryRecord) -> Option<Defect>,
) -> Option<Box<StatusCause>> {
    host.list_records().find_map(|record| {
        get_defect(record).map(|defect| {
            Box::new(StatusCause {
                object: record.key.clone(),
                defect,
            })
        })
    })
}

fn find_foreign_cause(host: &Host, scope: &Scope) -> Option<Box<StatusCause>> {
    if scope.cluster_names.is_empty() {
        return None;
    }
    if host.list_records().all(|record| record.cluster.is_none()) {
        return find_cause(host, |_| Some(Defect::NoCluster));
    }
    find_cause(host, |record| {
        record
            .cluster
            .as_deref()
            .filter(|cluster| !scope.includes_cluster(cluster))
            .cloned()
            .map(Defect::OtherCluster)
    })
}

/// An Agent with a stage was approved once, and is merely no longer live.
fn get_unapproved_defect(record: &InventoryRecord) -> Option<Defect> {
    let is_unapproved =
        record.has_condition(&RecordCondition::NotLive(NotLiveCause::AgentUnapproved));
    (is_unapproved && record.started_at.is_none())
        .then_some(Defect::NotLive(NotLiveCause::AgentUnapproved))
}

fn find_unreadable_cause(host: &Host) -> Option<Box<StatusCause>> {
    let get_invalid_field = |record: &InventoryRecord| {
        record
            .conditions
            .iter()
            .find_map(|condition| match condition {
                RecordCondition::Invalid(error) => Some(Defect::InvalidField(error.clone())),
                _ => None,
            })
    };
    let is_duplicate = |pair: &&[Arc<InventoryRecord>]| {
        pair[0].get_kind() == pair[1].get_kind() && pair[0].get_kind().describes_machine()
    };
    find_cause(host, get_invalid_field).or_else(|| {
        let pair = host.records.windows(2).find(is_duplicate)?;
        Some(Box::new(StatusCause {
            object: pair[0].key.clone(),
            defect: Defect::Duplicate(pair[1].key.clone()),
        }))
    })
}

fn find_not_live_cause(host: &Host, scope: &Scope) -> Option<Box<StatusCause>> {
    let get_missing_target = |record: &InventoryRecord| {
        record.links.iter().find_map(|link| match link {
            Link::Needs(key)
                if scope.kinds.contains(&key.kind) && host.get_record(key.kind).is_none() =>
            {
                Some(Defect::MissingTarget(key.clone()))
            }
            _ => None,
        })
    };
    // Anyone could otherwise claim the object name of a Machine that has no hardware yet.
    let lacks_hardware = host
        .get_primary_record()
        .has_condition(&RecordCondition::NeedsHardware)
        && host.list_addresses().next().is_none()
        && host.list_names().next().is_none();
    let lacks_machine =
        host.get_key().kind == Kind::TinkerbellHardware && host.get_machine().is_none();
    find_cause(host, |record| {
        record.get_not_live_cause().cloned().map(Defect::NotLive)
    })
    .or_else(|| find_cause(host, get_missing_target))
    .or_else(|| find_cause(host, |_| lacks_hardware.then_some(Defect::NoHardware)))
    .or_else(|| find_cause(host, |_| lacks_machine.then_some(Defect::NoMachine)))
}

impl fmt::Display for StatusCause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ", self.object)?;
        match &self.defect {
            Defect::OtherCluster(cluster) => write!(
                f,
                "belongs to cluster {cluster}, which is not a --cluster-name"
            ),
            Defect::NoCluster => f.write_str("is tied to no cluster, and --cluster-name is set"),
            Defect::InvalidField(error) => write!(f, "cannot be read: {error}"),
            Defect::Duplicate(other) => write!(f, "and {other} are linked to the same host"),
            Defect::MissingTarget(target) => write!(f, "refers to {target}, which does not exist"),
            Defect::NoHardware => f.write_str("has no host assigned yet"),
            Defect::NoMachine => f.write_str("is owned by no Cluster API Machine"),
            Defect::SupersededBy(successor) => write!(f, "is superseded by {successor}"),
            Defect::NotLive(cause) => match cause {
                NotLiveCause::Deleting => f.write_str("is being deleted"),
                NotLiveCause::Paused => f.write_str(
                    "is paused by the annotation baremetalhost.metal3.io/paused, and has no \
                     provisioning state",
                ),
                NotLiveCause::ProvisioningState(state) if state.is_empty() => {
                    f.write_str("has no status.provisioning.state yet")
                }
                NotLiveCause::ProvisioningState(state) => {
                    write!(f, "has status.provisioning.state {}", quote_text(state))
                }
                NotLiveCause::ProvisioningError => {
                    f.write_str("has status.errorType \"provisioning error\"")
                }
                NotLiveCause::ConsumerKind(kind) => {
                    write!(
                        f,
                        "has spec.consumerRef.kind {}, which is not a machine",
                        quote_text(kind)
                    )
                }
                NotLiveCause::OfflineSpare => f.write_str(
                    "is unmanaged, powered off by its spec, and has no spec.consumerRef",
                ),
                NotLiveCause::MachinePhase(phase) => write!(f, "has status.phase {phase}"),
                NotLiveCause::AgentUnapproved => f.write_str("has spec.approved false"),
                NotLiveCause::AgentUnbound => f.write_str("has no spec.clusterDeploymentName"),
            },
        }
    }
}
