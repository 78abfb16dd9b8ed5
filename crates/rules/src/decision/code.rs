//! The reason codes.

use serde::Serialize;

/// Stable: it is the Event reason, the metric label and a heading in `docs/reasons.md`.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    strum::Display,
    strum::EnumIter,
    strum::IntoStaticStr,
)]
pub enum Code {
    UnknownRequestor,
    MalformedRequest,
    BadSignature,
    UnsupportedKey,
    WrongSubject,
    WrongUsages,
    UnexpectedExtension,
    MissingSans,
    RequestorMismatch,

    PlaceholderName,
    ReservedName,
    NoMatchingHost,
    UntrustedDomain,
    AmbiguousName,
    HostNotLive,
    HostOfAnotherCluster,
    ClusterNameRequired,
    UnreadableObject,
    ClusterConfigMissing,

    NodeExists,
    NodeSilent,
    HostAlreadyJoined,
    RequestTooEarly,
    JoinWindowClosed,
    HostAlreadyClaimed,
    WrongRequestor,
    RequestorOfAnotherHost,
    HostRequestorUnknown,
    HostCredentialRequired,
    CredentialRevoked,

    NameNotInInventory,
    NameOfAnotherHost,
    NameOfAnotherNode,
    AddressNotInInventory,
    AddressOfAnotherHost,
    AddressOfAnotherNode,
    ReservedAddress,

    LookupPending,
    DnsNoSuchName,
    DnsNoAnswer,
    NoCurrentCertificate,

    NameOutsidePattern,
    AddressOutsideNetworks,
    LifetimeTooLong,
}
