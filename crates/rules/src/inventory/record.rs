//! One inventory object, reduced to what it says about a machine.

use std::{collections::HashSet, fmt, hash::Hash, net::IpAddr};

use compact_str::CompactString;
use jiff::Timestamp;

use crate::{
    model::{
        address::Mac,
        name::Name,
        resource::{Key, Kind},
    },
    policy::HostEntry,
};

pub const NAMES_ANNOTATION: &str = "metal-csr-approver/names";
pub const ADDRESSES_ANNOTATION: &str = "metal-csr-approver/addresses";
pub const REQUESTOR_ANNOTATION: &str = "metal-csr-approver/requestor";
pub const RECOVER_ANNOTATION: &str = "metal-csr-approver/recover-until";

/// The field that a name or an address came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    HostHostname,
    HostNics,
    HardwareDataHostname,
    HardwareDataNics,
    MachineAddresses,
    AllocatedAddress,
    AgentHostname,
    AgentInventoryHostname,
    AgentInterfaces,
    InstanceHostname,
    DhcpInterfaces,
    InfrastructureName,
    NamesAnnotation,
    AddressesAnnotation,
    /// The `name` of a policy entry, which is declared unless it only serves to name an object.
    EntryName,
    EntryNames,
    EntryAddresses,
    ObjectName,
    /// The name of a Node that is a host of its own.
    NodeName,
}

impl Origin {
    /// Whether the value is an object's name, which ranks below every hostname.
    pub fn is_object_name(self) -> bool {
        matches!(self, Self::ObjectName | Self::InfrastructureName)
    }

    /// Whether an operator wrote the value. That outranks what inspection observed on another host.
    pub fn is_declared(self) -> bool {
        matches!(
            self,
            Self::NamesAnnotation
                | Self::AddressesAnnotation
                | Self::EntryName
                | Self::EntryNames
                | Self::EntryAddresses
        )
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::HostHostname => "status.hardware.hostname",
            Self::HostNics => "status.hardware.nics",
            Self::HardwareDataHostname => "spec.hardware.hostname",
            Self::HardwareDataNics => "spec.hardware.nics",
            Self::MachineAddresses => "status.addresses",
            Self::AllocatedAddress => "spec.address",
            Self::AgentHostname => "spec.hostname",
            Self::AgentInventoryHostname => "status.inventory.hostname",
            Self::AgentInterfaces => "status.inventory.interfaces",
            Self::InstanceHostname => "spec.metadata.instance.hostname",
            Self::DhcpInterfaces => "spec.interfaces",
            Self::InfrastructureName => "spec.infrastructureRef.name",
            Self::NamesAnnotation => NAMES_ANNOTATION,
            Self::AddressesAnnotation => ADDRESSES_ANNOTATION,
            Self::EntryName => "name",
            Self::EntryNames => "names",
            Self::EntryAddresses => "addresses",
            Self::ObjectName | Self::NodeName => "metadata.name",
        })
    }
}

/// How a record refers to the other records of its host.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Link {
    /// The same machine, whether or not that object is there.
    With(Key),
    /// The same machine, which is not live while that object is missing.
    Needs(Key),
    /// A machine's annotation. It holds only if the host has no consumer.
    Claims(Key),
    /// An Agent's host label.
    Booted(Key),
    BootMac(Mac),
    /// A Metal3Machine's Metal3Data, or the Metal3Data or host that an IPClaim was made for.
    RenderedData(Box<str>),
    /// The prefix of an IP claim's name, which is a Metal3Data or, with preallocation, a
    /// BareMetalHost.
    ClaimPrefix(Box<str>),
    /// The IPAddress that an IPClaim was given.
    Allocated(Key),
    /// The IPClaim that an IPAddress answers.
    Answers(Key),
    /// `namespace/name` of a Machine's `infrastructureRef` or a Hardware's owner, which is not
    /// read.
    TinkerbellMachine(Box<str>),
}

impl Link {
    /// The object that this link names, if it names one.
    pub fn get_target(&self) -> Option<&Key> {
        match self {
            Self::With(key)
            | Self::Needs(key)
            | Self::Claims(key)
            | Self::Booted(key)
            | Self::Allocated(key)
            | Self::Answers(key) => Some(key),
            Self::BootMac(_)
            | Self::RenderedData(_)
            | Self::ClaimPrefix(_)
            | Self::TinkerbellMachine(_) => None,
        }
    }
}

/// A property of an object that affects its host's status, or that is reported as a warning.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RecordCondition {
    NotLive(NotLiveCause),
    /// Has an invalid field, so it can cause a hold and is evidence for nothing.
    Invalid(String),
    /// A BareMetalHost that no installation has started on, or a Hardware with no owner.
    NeverInstalled,
    /// A BareMetalHost with a `consumerRef` of any kind.
    Consumed,
    /// A Machine of a provider that only ever runs on a BareMetalHost, an Agent or a Hardware.
    NeedsHardware,
    /// The object's own error message.
    Error(String),
    /// An invalid value that was ignored.
    Dropped(String),
    PlaceholderName(Name),
    /// A BareMetalHost or a Cluster API Machine that is not reconciled, because of its `paused`
    /// annotation.
    Paused,
    /// A machine that a health check is power-cycling. Its Node is deleted, and it returns with its
    /// certificates.
    UnderRemediation,
}

/// The field of one object that keeps its host from being live.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum NotLiveCause {
    Deleting,
    ProvisioningState(Box<str>),
    /// Paused before it got a provisioning state.
    Paused,
    ProvisioningError,
    /// `spec.consumerRef.kind`, which is no machine.
    ConsumerKind(Box<str>),
    /// Unmanaged, offline, unconsumed and not externally provisioned.
    OfflineSpare,
    MachinePhase(Box<str>),
    /// Anyone who boots the discovery image can create an Agent.
    AgentUnapproved,
    AgentUnbound,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClusterRef {
    pub name: CompactString,
    /// Unknown where only a label names the cluster.
    pub namespace: Option<CompactString>,
}

impl fmt::Display for ClusterRef {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.namespace
            .iter()
            .try_for_each(|namespace| write!(f, "{namespace}/"))?;
        f.write_str(&self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InventoryRecord {
    pub key: Key,
    pub created_at: Option<Timestamp>,
    /// The provisioning state, phase or stage, for display.
    pub state: CompactString,
    pub names: Vec<(Name, Origin)>,
    pub addresses: Vec<(IpAddr, Origin)>,
    pub macs: Vec<Mac>,
    pub links: Vec<Link>,
    pub conditions: Vec<RecordCondition>,
    pub cluster: Option<Box<ClusterRef>>,
    pub node_ref: Option<Box<str>>,
    /// The start of provisioning, or of an Agent's current stage.
    pub started_at: Option<Timestamp>,
    /// The end of provisioning.
    pub finished_at: Option<Timestamp>,
    /// Boxed, because most records have none of these fields.
    pub authorization: Option<Box<AuthorizationFields>>,
}

/// Who may join as a record's host, and until when.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct AuthorizationFields {
    pub recover_until: Option<Timestamp>,
    pub join_until: Option<Timestamp>,
    /// The username that this object declares or derives, or why its value is invalid.
    pub requestor: Option<Result<Box<str>, Box<str>>>,
}

impl InventoryRecord {
    pub fn new(key: Key) -> Self {
        Self {
            key,
            created_at: None,
            state: CompactString::default(),
            names: Vec::new(),
            addresses: Vec::new(),
            macs: Vec::new(),
            links: Vec::new(),
            conditions: Vec::new(),
            cluster: None,
            node_ref: None,
            started_at: None,
            finished_at: None,
            authorization: None,
        }
    }

    pub fn from_policy(entry: &HostEntry) -> Self {
        let aliases = entry
            .names
            .iter()
            .map(|name| (name.0.clone(), Origin::EntryNames));
        Self {
            names: std::iter::once((entry.name.0.clone(), Origin::EntryName))
                .chain(aliases)
                .collect(),
            addresses: entry
                .addresses
                .iter()
                .map(|address| (address.0, Origin::EntryAddresses))
                .collect(),
            macs: entry.macs.iter().map(|mac| mac.0).collect(),
            authorization: Some(Box::new(AuthorizationFields {
                recover_until: None,
                join_until: entry.join_until.as_ref().map(|time| time.0),
                requestor: entry
                    .requestor
                    .as_ref()
                    .map(|username| Ok(username.0.clone())),
            })),
            ..Self::new(Key::new(Kind::PolicyHost, "", entry.name.0.as_str()))
        }
    }

    pub fn get_kind(&self) -> Kind {
        self.key.kind
    }

    pub fn has_condition(&self, condition: &RecordCondition) -> bool {
        self.conditions.contains(condition)
    }

    pub(crate) fn add_not_live_cause(&mut self, cause: NotLiveCause) {
        self.conditions.push(RecordCondition::NotLive(cause));
    }

    pub fn is_deleting(&self) -> bool {
        self.has_condition(&RecordCondition::NotLive(NotLiveCause::Deleting))
    }

    /// Why this record keeps its host from being live, if it does.
    pub(super) fn get_not_live_cause(&self) -> Option<&NotLiveCause> {
        self.conditions
            .iter()
            .find_map(|condition| match condition {
                RecordCondition::NotLive(cause) => Some(cause),
                _ => None,
            })
    }

    /// Removes duplicates and frees spare capacity, because thousands of records stay in memory.
    pub(crate) fn compact(&mut self) {
        fn compact_list<T: Clone + Eq + Hash>(list: &mut Vec<T>) {
            if list.len() > 1 {
                let mut seen = HashSet::new();
                list.retain(|item| seen.insert(item.clone()));
            }
            list.shrink_to_fit();
        }
        compact_list(&mut self.names);
        compact_list(&mut self.addresses);
        compact_list(&mut self.macs);
        compact_list(&mut self.conditions);
        self.links.shrink_to_fit();
    }
}
