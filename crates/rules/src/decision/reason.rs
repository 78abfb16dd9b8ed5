//! Why a CSR is held, with the evidence. The analysis crate renders the messages.

use std::{
    hash::{Hash, Hasher},
    net::IpAddr,
};

use jiff::Timestamp;

use super::{Code, RecoveryAuthorization};
use crate::{
    inventory::{Host, HostStatus, InstallEvent, Requestor},
    model::{
        admission_record::Revocation,
        csr::{CsrError, ShapeError},
        name::Name,
        resource::Kind,
    },
    store::{EgressAssignment, HostSet, Reservation},
};

/// Evidence that may change while the hold stays the same, such as a time. `Decision::hash_reasons`
/// skips it.
#[derive(Clone, Copy)]
pub struct Unhashed<T>(pub T);

impl<T> Hash for Unhashed<T> {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

/// A variant without a field has its evidence in the CSR or the settings.
#[derive(Clone, Hash)]
pub enum Reason<'a> {
    UnknownRequestor,
    InvalidCsr(ShapeError<'a>),
    InvalidDnsSan(&'a str),
    WildcardSan(&'a str),

    ClusterNameRequired(&'a str),
    ClusterConfigMissing(Kind),
    /// The Service `default/kubernetes` was not found in a live cluster.
    ApiServiceMissing,
    InvalidPlatformObject(&'a str),

    PlaceholderName(Name),
    /// `host` is the requestor's host, or else the one that the name matches.
    ReservedName {
        name: Name,
        reservation: Reservation<'a>,
        host: Option<&'a Host>,
    },
    NoMatchingHost(&'a Name),
    /// The first label alone matches `host`.
    UntrustedDomain {
        name: &'a Name,
        host: &'a Host,
    },
    AmbiguousName {
        name: &'a Name,
        hosts: HostSet<'a>,
    },
    AmbiguousPtrName {
        name: &'a Name,
        matches: Vec<PtrMatch<'a>>,
    },
    /// The host's status has the cause.
    HostNotLive {
        name: &'a Name,
        host: &'a Host,
    },

    NodeExists(&'a Name),
    /// The Node is unreachable, but reported after the CSR was created.
    NodeReportedAfterCsr {
        node: &'a Name,
        reported_at: Unhashed<Timestamp>,
    },
    NodeUnreachable {
        node: &'a Name,
        since: Unhashed<Timestamp>,
        /// The host, if a recovery authorization would cover this CSR.
        recoverable_host: Option<&'a Host>,
        expired_authorization: Unhashed<Option<RecoveryAuthorization>>,
    },
    HostAlreadyJoined {
        host: &'a Host,
        node: &'a Name,
        is_node_ref: bool,
    },
    /// `node` matches no host, and may be `host`.
    UnknownNode {
        host: &'a Host,
        node: &'a Name,
        link: NodeLink,
    },
    /// `status.nodeRef` names a Node that is gone or is another host's.
    DanglingNodeRef {
        host: &'a Host,
        node: &'a str,
    },
    RequestTooEarly {
        host: &'a Host,
        start: Unhashed<InstallEvent<'a>>,
    },
    JoinWindowClosed {
        host: &'a Host,
        end: Unhashed<InstallEvent<'a>>,
        is_recoverable: bool,
    },
    MissingJoinUntil(&'a Host),
    MissingCreationTime(&'a Host),
    InvalidAdmissionRecord {
        host: &'a Host,
        record_name: &'a str,
        error: &'a str,
    },
    HostAlreadyClaimed {
        host: &'a Host,
        claimant: Unhashed<Claimant<'a>>,
        has_node: bool,
    },
    /// The host has a requestor, and the CSR is from another user.
    WrongRequestor {
        host: &'a Host,
        expected: Requestor<'a>,
    },
    /// The CSR's requestor is the own requestor of this host, which the CSR's name does not match.
    RequestorOfAnotherHost(&'a Host),
    /// `expected.username` has the cause.
    HostRequestorUnknown {
        host: &'a Host,
        expected: Requestor<'a>,
    },
    HostCredentialRequired(&'a Host),
    CredentialRevoked {
        host: &'a Host,
        revocation: &'a Revocation,
    },

    /// A DNS SAN of a recovered Node, other than its name.
    NameNotRecoverable(Name),
    /// It was not the recovered Node's first `InternalIP` of its family when this run first read
    /// it.
    AddressNotRecoverable(IpAddr),

    /// The requestor's host has `node` too, and the requestor's own Node is not the older.
    SecondIdentity {
        host: &'a Host,
        node: &'a Name,
    },
    NameNotInInventory {
        name: Name,
        host: &'a Host,
    },
    NameOfAnotherHost {
        name: Name,
        host: &'a Host,
        owners: HostSet<'a>,
    },
    NameOfAnotherNode(Name),
    AddressNotInInventory {
        address: IpAddr,
        host: &'a Host,
    },
    /// `is_declared` is whether the owners declare the address, so that declaring it on `host`
    /// would not help.
    AddressOfAnotherHost {
        address: IpAddr,
        host: &'a Host,
        owners: HostSet<'a>,
        is_declared: bool,
    },
    AddressOfAnotherNode {
        address: IpAddr,
        host: &'a Host,
        node: Unhashed<&'a Name>,
    },
    /// An EgressIP lists the address, and does not assign it to the requestor.
    EgressAddress {
        address: IpAddr,
        assignment: EgressAssignment<'a>,
    },
    ReservedAddress {
        address: IpAddr,
        reservation: Reservation<'a>,
        host: Option<&'a Host>,
    },

    LookupPending,
    DnsNoAnswer(Unhashed<&'a str>),
    NoPtrRecord(Name),
    PtrNameOfAnotherHost {
        name: Name,
        host: &'a Host,
    },
    NoAddressRecord {
        address: IpAddr,
        names: Vec<Name>,
    },
    NoCurrentCertificate {
        node: &'a Name,
        error: Unhashed<&'a str>,
    },

    NameOutsidePattern(Name),
    AddressOutsideNetworks(IpAddr),
    LifetimeTooLong {
        seconds: i64,
        max_seconds: i64,
    },
}

/// What ties a Node that matches no host to a host. Its kubelet can influence each of these.
#[derive(Clone, Copy, Hash)]
pub enum NodeLink {
    NodeRef,
    Address(IpAddr),
    FirstLabel,
}

/// The forward-confirmed PTR name of one of a host's addresses.
#[derive(Clone, Copy, Hash)]
pub struct PtrMatch<'a> {
    pub host: &'a Host,
    pub name: &'a Name,
    pub address: IpAddr,
}

/// A Node name that has a claim to a host, with the CSR that made the claim.
#[derive(Clone, Copy)]
pub struct Claimant<'a> {
    pub node: &'a Name,
    pub csr_name: &'a str,
    pub source: ClaimSource,
}

#[derive(Clone, Copy)]
pub enum ClaimSource {
    AdmissionRecord,
    ApprovedCsr,
    NewestValidCsr,
    /// The newest of the CSRs passed to `approve --recover`.
    NamedCsr,
}

impl Reason<'_> {
    pub fn get_code(&self) -> Code {
        match self {
            Self::UnknownRequestor => Code::UnknownRequestor,
            Self::InvalidDnsSan(_) => Code::MalformedRequest,
            Self::InvalidCsr(error) => match error {
                ShapeError::InvalidField(_) | ShapeError::Pkcs10(CsrError::Encoding(_)) => {
                    Code::MalformedRequest
                }
                ShapeError::Pkcs10(CsrError::BadSignature) => Code::BadSignature,
                ShapeError::Pkcs10(CsrError::Key(_)) => Code::UnsupportedKey,
                ShapeError::Pkcs10(CsrError::Subject(_)) => Code::WrongSubject,
                ShapeError::Pkcs10(CsrError::Extension(_)) | ShapeError::ClientSans => {
                    Code::UnexpectedExtension
                }
                ShapeError::WrongUsages => Code::WrongUsages,
                ShapeError::MissingSans => Code::MissingSans,
                ShapeError::RequestorMismatch => Code::RequestorMismatch,
            },
            Self::ClusterNameRequired(_) => Code::ClusterNameRequired,
            Self::ClusterConfigMissing(_) | Self::ApiServiceMissing => Code::ClusterConfigMissing,
            Self::InvalidPlatformObject(_)
            | Self::MissingCreationTime(_)
            | Self::InvalidAdmissionRecord { .. } => Code::UnreadableObject,
            Self::PlaceholderName(_) => Code::PlaceholderName,
            Self::ReservedName { .. } | Self::WildcardSan(_) => Code::ReservedName,
            Self::NoMatchingHost(_) => Code::NoMatchingHost,
            Self::UntrustedDomain { .. } => Code::UntrustedDomain,
            Self::AmbiguousName { .. } | Self::AmbiguousPtrName { .. } => Code::AmbiguousName,
            Self::HostNotLive { host, .. } => match host.status {
                HostStatus::Foreign(_) => Code::HostOfAnotherCluster,
                HostStatus::Unreadable(_) => Code::UnreadableObject,
                _ => Code::HostNotLive,
            },
            Self::NodeExists(_) => Code::NodeExists,
            Self::NodeReportedAfterCsr { .. } | Self::NodeUnreachable { .. } => Code::NodeSilent,
            Self::HostAlreadyJoined { .. }
            | Self::UnknownNode { .. }
            | Self::SecondIdentity { .. }
            | Self::DanglingNodeRef { .. } => Code::HostAlreadyJoined,
            Self::RequestTooEarly { .. } => Code::RequestTooEarly,
            Self::JoinWindowClosed { .. } | Self::MissingJoinUntil(_) => Code::JoinWindowClosed,
            Self::HostAlreadyClaimed { .. } => Code::HostAlreadyClaimed,
            Self::WrongRequestor { .. } => Code::WrongRequestor,
            Self::RequestorOfAnotherHost(_) => Code::RequestorOfAnotherHost,
            Self::HostRequestorUnknown { .. } => Code::HostRequestorUnknown,
            Self::HostCredentialRequired(_) => Code::HostCredentialRequired,
            Self::CredentialRevoked { .. } => Code::CredentialRevoked,
            Self::NameNotInInventory { .. } | Self::NameNotRecoverable(_) => {
                Code::NameNotInInventory
            }
            Self::NameOfAnotherHost { .. } => Code::NameOfAnotherHost,
            Self::NameOfAnotherNode(_) => Code::NameOfAnotherNode,
            Self::AddressNotInInventory { .. } | Self::AddressNotRecoverable(_) => {
                Code::AddressNotInInventory
            }
            Self::AddressOfAnotherHost { .. } => Code::AddressOfAnotherHost,
            Self::AddressOfAnotherNode { .. } | Self::EgressAddress { .. } => {
                Code::AddressOfAnotherNode
            }
            Self::ReservedAddress { .. } => Code::ReservedAddress,
            Self::LookupPending => Code::LookupPending,
            Self::DnsNoAnswer(_) => Code::DnsNoAnswer,
            Self::NoPtrRecord(_)
            | Self::PtrNameOfAnotherHost { .. }
            | Self::NoAddressRecord { .. } => Code::DnsNoSuchName,
            Self::NoCurrentCertificate { .. } => Code::NoCurrentCertificate,
            Self::NameOutsidePattern(_) => Code::NameOutsidePattern,
            Self::AddressOutsideNetworks(_) => Code::AddressOutsideNetworks,
            Self::LifetimeTooLong { .. } => Code::LifetimeTooLong,
        }
    }
}
