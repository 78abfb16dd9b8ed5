//! The checks that a CSR passed, and why a CSR is ignored. The analysis crate renders the messages.

use std::{fmt, net::IpAddr};

use jiff::Timestamp;

use super::{PtrMatch, Reason};
use crate::{
    inventory::{Evidence, Host, InstallEvent, Requestor},
    model::{
        address::{AddressRange, Family},
        csr::ConditionType,
        name::Name,
    },
    store::AddressEvidence,
};

#[derive(Clone)]
pub enum Check<'a> {
    Passed(PassedCheck<'a>),
    Failed(Reason<'a>),
}

#[derive(Clone)]
pub enum PassedCheck<'a> {
    Requestor,
    /// The CSR is from the host's own requestor.
    HostRequestor(Requestor<'a>),
    /// The source of the recovery authorization that waives the host's requestor.
    RequestorWaived(&'static str),
    /// `--recover` covers this Node, which matches no host. Its kubelet wrote `addresses`.
    UnmatchedNode {
        name: &'a Name,
        addresses: &'a [IpAddr],
    },
    /// `trustRegisteredNodes` covers this Node, which matches no host.
    RegisteredNode(&'a Name),
    WellFormed,
    HostLive(&'a Host),
    NotJoined(&'a Host),
    NotClaimed(&'a Host),
    NodeName {
        name: &'a Name,
        source: EvidenceSource<'a>,
    },
    /// `end` is the end of the join window. A retry may be later.
    InTime {
        end: InstallEvent<'a>,
        is_retry: bool,
    },
    /// The source of the recovery authorization.
    Recovery(&'static str),
    DnsSan {
        name: Name,
        source: EvidenceSource<'a>,
    },
    IpSan {
        address: IpAddr,
        source: EvidenceSource<'a>,
    },
}

impl PassedCheck<'_> {
    /// Whether it is part of why this host may have this certificate. An approval's message lists
    /// these.
    pub fn is_evidence(&self) -> bool {
        !matches!(
            self,
            Self::Requestor
                | Self::WellFormed
                | Self::HostLive(_)
                | Self::NotJoined(_)
                | Self::NotClaimed(_)
        )
    }
}

/// What shows that a name or an address is the host's.
#[derive(Clone)]
pub enum EvidenceSource<'a> {
    InventoryName(Evidence<'a, Name>),
    InventoryAddress(AddressEvidence<'a>),
    AddressRange(AddressRange),
    PtrRecord(PtrMatch<'a>),
    /// An A or AAAA record of `name`.
    AddressRecord {
        name: Name,
        address: IpAddr,
    },
    CurrentCertificate,
    /// The name of the EgressIP that assigns the address to the Node.
    EgressIp(&'a str),
    /// The Node's own `status.addresses`, under `--recover`.
    NodeStatus,
}

/// Why a CSR is neither approved nor held. The variant's name is its label in tables and logs.
#[derive(Clone, Copy, strum::IntoStaticStr)]
pub enum IgnoreReason<'a> {
    Settled(ConditionType),
    NotOurs,
    ClientRenewal,
    SwitchedOff,
    Leftover {
        node: &'a Name,
        joined_at: Timestamp,
    },
    /// Its requestor has replaced it. Of a serving CSR, some SANs were dropped and the others pass.
    Superseded,
}

impl fmt::Display for EvidenceSource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::InventoryName(evidence) => write!(f, "matches {evidence}"),
            Self::InventoryAddress(evidence) => evidence.fmt(f),
            Self::AddressRange(range) => write!(f, "policy addressRanges {range}"),
            Self::PtrRecord(matched) => {
                write!(f, "matches {} (PTR of {})", matched.name, matched.address)
            }
            Self::AddressRecord { name, address } => {
                write!(
                    f,
                    "DNS {} of {name}",
                    Family::from_address(*address).get_record_type()
                )
            }
            Self::EgressIp(name) => write!(f, "EgressIP {name} status.items"),
            Self::NodeStatus => f.write_str("the Node's status.addresses, unverified"),
            Self::CurrentCertificate => f.write_str("the node's current serving certificate"),
        }
    }
}
