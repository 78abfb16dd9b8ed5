//! The fields of a Node that decisions read. Its kubelet writes all but the name and creation time,
//! so the rest may cause a hold and is no evidence.

use std::net::IpAddr;

use jiff::Timestamp;

use crate::model::{name::Name, resource::Kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Readiness {
    Ready,
    /// Reporting, or not known to have stopped.
    NotReady,
    /// `Ready=Unknown`: the control plane no longer receives reports from the kubelet.
    Unreachable,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub name: Name,
    pub created_at: Option<Timestamp>,
    pub addresses: Box<[IpAddr]>,
    /// The first `InternalIP` of each family.
    pub primary_addresses: Box<[IpAddr]>,
    /// The kind and namespace of its Machines, from the annotations that the Machine API and
    /// Cluster API set.
    pub machine_locations: Box<[(Kind, Box<str>)]>,
    pub readiness: Readiness,
    pub heartbeat_at: Option<Timestamp>,
    /// When `readiness` last changed.
    pub transitioned_at: Option<Timestamp>,
    /// Copied from the Node's Lease by the store.
    pub lease_renewed_at: Option<Timestamp>,
    pub details: NodeDetails,
}

/// The taint of a Node whose kubelet has `--cloud-provider=external`, until the provider removes
/// it.
pub const UNINITIALIZED_TAINT: &str = "node.cloudprovider.kubernetes.io/uninitialized";

/// The fields that only explain a Node's state. No decision reads them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeDetails {
    /// Whether it has [`UNINITIALIZED_TAINT`].
    pub is_uninitialized: bool,
    pub is_talos: bool,
    /// The message of the condition `Ready=False`.
    pub not_ready_message: Option<Box<str>>,
}

/// A Node's Lease in `kube-node-lease`. The kubelet renews it every 10 seconds, but its heartbeat
/// only every 5 minutes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NodeLease {
    pub name: Name,
    /// `Timestamp::MAX` if `spec.renewTime` is invalid.
    pub renewed_at: Option<Timestamp>,
}

impl Node {
    /// When the Node was created or last became Ready. A client CSR from before then is a leftover.
    pub fn get_join_time(&self) -> Option<Timestamp> {
        match self.readiness {
            Readiness::Ready => self.created_at.max(self.transitioned_at),
            Readiness::NotReady | Readiness::Unreachable => self.created_at,
        }
    }

    /// The later of the heartbeat and the Lease's `renewTime`, by the host's clock.
    pub fn get_report_time(&self) -> Option<Timestamp> {
        self.heartbeat_at.max(self.lease_renewed_at)
    }

    /// When an unreachable Node last reported. The heartbeat and the Lease carry the host's clock,
    /// so the control plane's transition to `Ready=Unknown` is an upper bound.
    pub fn get_unreachable_since(&self) -> Option<Timestamp> {
        if self.readiness != Readiness::Unreachable {
            return None;
        }
        // With no heartbeat, only the upper bound is known.
        let reported_at = self
            .heartbeat_at
            .or(self.transitioned_at)
            .max(self.lease_renewed_at);
        let bounded =
            reported_at.map(|time| self.transitioned_at.map_or(time, |bound| time.min(bound)));
        bounded.max(self.created_at)
    }

    /// Whether every verdict is the same for both. The heartbeat of a running Node affects none.
    pub fn is_equivalent_for_decisions(&self, other: &Self) -> bool {
        let get_state = |node: &Self| {
            (
                node.created_at,
                node.readiness,
                node.get_join_time(),
                node.get_unreachable_since(),
            )
        };
        get_state(self) == get_state(other)
            && self.addresses == other.addresses
            && self.machine_locations == other.machine_locations
    }
}
