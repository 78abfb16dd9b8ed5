//! When a host may request its first client certificate.

use std::fmt;

use jiff::{SignedDuration, Timestamp};

use super::{Host, InventoryRecord};
use crate::model::resource::Kind;

/// Clocks of API servers and controllers differ a little. OpenShift's approver allows the same.
const MAX_CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(10);

/// The stages of an Agent that begin before the installed system's kubelet can start.
const STAGES_BEFORE_KUBELET: [&str; 4] = [
    "Starting installation",
    "Installing",
    "Writing image to disk",
    "Rebooting",
];

/// An event in a host's installation, with the object and field that record it.
#[derive(Clone, Copy)]
pub struct InstallEvent<'a> {
    pub time: Timestamp,
    record: &'a InventoryRecord,
    field: &'static str,
}

impl fmt::Display for InstallEvent<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.record.key, self.field)
    }
}

#[derive(Clone, Copy)]
pub struct JoinWindow<'a> {
    /// When the installation began. A host known only from the policy has no beginning.
    pub start: Option<InstallEvent<'a>>,
    /// The deadline for a CSR, with the event that it is computed from.
    pub end: Option<InstallEvent<'a>>,
}

impl<'a> JoinWindow<'a> {
    pub fn from_host(host: &'a Host, length: SignedDuration) -> Self {
        let get_event = |record: Option<&'a InventoryRecord>,
                         get_time: fn(&InventoryRecord) -> Option<Timestamp>,
                         field| {
            record.and_then(|record| {
                get_time(record).map(|time| InstallEvent {
                    time,
                    record,
                    field,
                })
            })
        };
        if host.is_policy_only() {
            return Self {
                start: None,
                end: get_event(
                    Some(host.get_primary_record()),
                    |record| record.authorization.as_ref()?.join_until,
                    "joinUntil",
                ),
            };
        }
        let get_creation = |record| {
            get_event(
                record,
                |record| record.created_at,
                "metadata.creationTimestamp",
            )
        };
        let bare_metal_host = host.get_record(Kind::BareMetalHost);
        // A hub provisions a host just to boot the discovery image, so an Agent's stage comes
        // first.
        let stage = get_event(
            host.get_record(Kind::Agent),
            |record| record.started_at,
            "status.progress.stageStartTime",
        );
        let objects = host
            .list_records()
            .filter(|record| record.get_kind().describes_machine());
        let start = stage
            .map(|stage| InstallEvent {
                time: add_saturating(stage.time, -length),
                ..stage
            })
            .or_else(|| {
                get_event(
                    bare_metal_host,
                    |record| record.started_at,
                    "status.operationHistory.provision.start",
                )
            })
            .or_else(|| {
                objects
                    .filter_map(|record| get_creation(Some(record)))
                    .max_by_key(|event| event.time)
            });
        let provisioned = get_event(
            bare_metal_host,
            |record| record.finished_at,
            "status.operationHistory.provision.end",
        );
        let latest = [start, get_creation(host.get_machine()), provisioned, stage]
            .into_iter()
            .flatten()
            .max_by_key(|event| event.time);
        Self {
            start,
            end: latest.map(|event| InstallEvent {
                time: add_saturating(event.time, length),
                ..event
            }),
        }
    }

    /// The earliest creation time of a CSR of this installation.
    pub fn get_start_time(&self) -> Timestamp {
        self.start.map_or(Timestamp::MIN, |start| {
            add_saturating(start.time, -MAX_CLOCK_SKEW)
        })
    }

    /// A window without an end, as of a listed host with no `joinUntil`, is closed.
    pub fn get_end_time(&self) -> Timestamp {
        self.end.map_or(Timestamp::MIN, |event| event.time)
    }

    pub fn contains(&self, time: Timestamp) -> bool {
        (self.get_start_time()..=self.get_end_time()).contains(&time)
    }
}

impl Host {
    /// A time before which the present installation has registered no Node. `None` if neither an
    /// Agent nor a BareMetalHost records an installation. `join_window` is the longest that one
    /// takes.
    pub(crate) fn get_provisioning_time(&self, join_window: SignedDuration) -> Option<Timestamp> {
        if let Some(agent) = self.get_record(Kind::Agent)
            && let Some(stage_started_at) = agent.started_at
        {
            let is_before_kubelet = STAGES_BEFORE_KUBELET.contains(&&*agent.state);
            return Some(if is_before_kubelet {
                stage_started_at
            } else {
                add_saturating(stage_started_at, -join_window)
            });
        }
        self.get_record(Kind::BareMetalHost)?.started_at
    }
}

fn add_saturating(time: Timestamp, offset: SignedDuration) -> Timestamp {
    time.checked_add(offset).unwrap_or(if offset.is_negative() {
        Timestamp::MIN
    } else {
        Timestamp::MAX
    })
}
