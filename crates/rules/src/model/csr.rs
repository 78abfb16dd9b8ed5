//! The fields of a CertificateSigningRequest (CSR) that decisions and reports read.

mod error;
mod pkcs10;

use std::{collections::HashSet, net::IpAddr, sync::Arc};

use compact_str::CompactString;
use jiff::Timestamp;

pub use self::{
    error::{CsrError, EncodingError, ExtensionError, KeyError, ShapeError, SubjectError},
    pkcs10::{MAX_REQUEST_BYTES, MAX_SAN_COUNT, decode_certificate, decode_csr},
};
use crate::{model::name::Name, text};

pub const CLIENT_SIGNER: &str = "kubernetes.io/kube-apiserver-client-kubelet";
pub const SERVING_SIGNER: &str = "kubernetes.io/kubelet-serving";
pub const KUBELET_SIGNERS: [&str; 2] = [CLIENT_SIGNER, SERVING_SIGNER];
/// A network plugin, such as OVN-Kubernetes, requests its own certificate from this signer.
pub const API_CLIENT_SIGNER: &str = "kubernetes.io/kube-apiserver-client";
/// The reason on the conditions that we write.
pub const APPROVAL_REASON: &str = "MetalCSRApprove";
pub const NODE_PREFIX: &str = "system:node:";
/// Followed by the ID of a bootstrap token.
pub const BOOTSTRAP_PREFIX: &str = "system:bootstrap:";
/// The bootstrap identity that all of an OpenShift cluster's hosts share.
pub const OPENSHIFT_BOOTSTRAPPER: &str =
    "system:serviceaccount:openshift-machine-config-operator:node-bootstrapper";
pub const NODES_GROUP: &str = "system:nodes";

/// A kubelet requests three or four SANs. A CSR within both limits always keeps all of its SANs in
/// memory.
const MAX_SMALL_SAN_COUNT: usize = 8;
const MAX_SMALL_DNS_SAN_BYTES: usize = 600;
/// Longer than `system:node:` and any Node name.
const MAX_USERNAME_BYTES: usize = 300;
/// For the signer, a group or a usage. Longer than each one that a rule compares with.
const MAX_SPEC_VALUE_BYTES: usize = 100;
/// For groups and usages. More than the three usages that are allowed, so truncation cannot hide
/// another one.
const MAX_SPEC_LIST_ITEMS: usize = 6;

/// The fields that are immutable once the API server has accepted a CSR.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct CsrSpec {
    pub uid: Box<str>,
    pub created_at: Option<Timestamp>,
    pub signer: CompactString,
    pub username: Arc<str>,
    pub groups: Arc<[CompactString]>,
    pub usages: Arc<[CompactString]>,
    pub lifetime_seconds: Option<i64>,
    /// The first invalid field of the object.
    pub parse_error: Option<Box<str>>,
}

impl CsrSpec {
    /// Bounds the memory of the fields that the requestor controls. Call it after the CSR is
    /// classified by its groups.
    pub(crate) fn truncate_fields(&mut self) {
        let truncate_list = |values: &[CompactString]| {
            let mut seen = HashSet::new();
            let distinct = values
                .iter()
                .filter(|value| seen.insert(*value))
                .take(MAX_SPEC_LIST_ITEMS);
            distinct
                .map(|value| {
                    text::truncate_text(value, MAX_SPEC_VALUE_BYTES)
                        .as_str()
                        .into()
                })
                .collect()
        };
        (self.groups, self.usages) = (truncate_list(&self.groups), truncate_list(&self.usages));
        self.signer = match KUBELET_SIGNERS
            .into_iter()
            .find(|signer| self.signer == *signer)
        {
            Some(signer) => CompactString::const_new(signer),
            None => text::truncate_text(&self.signer, MAX_SPEC_VALUE_BYTES).into(),
        };
        self.username = text::truncate_text(&self.username, MAX_USERNAME_BYTES).into();
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::EnumString,
)]
pub enum ConditionType {
    Approved,
    Denied,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TerminalCondition {
    pub condition_type: ConditionType,
    /// The condition's reason, which names the approver.
    pub reason: CompactString,
    pub message: Box<str>,
    /// The field manager that wrote the condition.
    pub manager: Option<CompactString>,
    pub updated_at: Option<Timestamp>,
}

impl TerminalCondition {
    /// Who wrote the condition, as far as the object records it. Only the audit log has the user.
    pub fn describe_author(&self) -> String {
        let author = match &*self.reason {
            APPROVAL_REASON => "metal-csr-approver",
            "NodeCSRApprove" => "OpenShift's cluster-machine-approver",
            "AutoApproved" => "kube-controller-manager",
            "KubectlApprove" | "KubectlDeny" => "someone with kubectl or oc",
            "SignerValidationFailure" => "the signer",
            _ => "another approver",
        };
        let manager = self
            .manager
            .as_ref()
            .map(|manager| format!(", manager {}", text::quote_text(manager)));
        format!(
            "{author} (reason {}{})",
            text::quote_text(&self.reason),
            manager.unwrap_or_default()
        )
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Status {
    pub resource_version: CompactString,
    pub has_conditions: bool,
    pub terminal_condition: Option<Box<TerminalCondition>>,
    pub issued: bool,
}

/// A CSR as it arrives, before the policy classifies it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RawCsr {
    pub name: Arc<str>,
    pub spec: CsrSpec,
    pub status: Status,
    pub request: CsrRequest,
}

/// `spec.request`. Decoding it verifies a signature, so the store does that only for a CSR that it
/// does not have.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum CsrRequest {
    /// In base64.
    Encoded(String),
    Decoded(ParsedCsr),
}

impl RawCsr {
    pub fn has_kubelet_signer(&self) -> bool {
        KUBELET_SIGNERS.contains(&&*self.spec.signer)
    }

    /// Decodes the request ahead of the store.
    pub fn decode_request(&mut self) {
        if let CsrRequest::Encoded(encoded) = &self.request {
            self.request = CsrRequest::Decoded(self.decode_if_read(encoded));
        }
    }

    /// Of the other signers' requests, only a node's is read, and only for a diagnosis.
    fn decode_if_read(&self, encoded: &str) -> ParsedCsr {
        let is_from_plugin =
            self.spec.signer == API_CLIENT_SIGNER && self.spec.username.starts_with(NODE_PREFIX);
        if self.has_kubelet_signer() || is_from_plugin {
            decode_csr(encoded)
        } else {
            ParsedCsr::default()
        }
    }
}

/// The decoded `spec.request`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ParsedCsr {
    /// The Node named by the common name.
    pub node: Option<Name>,
    pub key_type: &'static str,
    /// SHA-256 of the SubjectPublicKeyInfo.
    pub key_digest: [u8; 32],
    /// Not validated.
    pub dns_names: Vec<Box<str>>,
    pub addresses: Vec<IpAddr>,
    /// The number of SANs that were dropped to bound memory. Unless it is zero, the CSR is never
    /// approved.
    pub dropped_san_count: usize,
    pub errors: Vec<CsrError>,
}

impl ParsedCsr {
    pub(crate) fn is_large(&self) -> bool {
        self.dns_names.len() + self.addresses.len() > MAX_SMALL_SAN_COUNT
            || self.dns_names.iter().map(|name| name.len()).sum::<usize>() > MAX_SMALL_DNS_SAN_BYTES
    }

    /// Keeps the first few SANs of each type, and counts the rest.
    pub(crate) fn drop_excess_sans(&mut self) {
        let previous_count = self.dns_names.len() + self.addresses.len();
        let mut total_bytes = 0;
        let first_names = self
            .dns_names
            .iter()
            .take(MAX_SMALL_SAN_COUNT / 2)
            .take_while(|name| {
                total_bytes += name.len();
                total_bytes <= MAX_SMALL_DNS_SAN_BYTES
            });
        // New allocations, because shrinking the old ones in place would fragment the heap.
        self.dns_names = first_names.cloned().collect();
        self.addresses = self
            .addresses
            .iter()
            .copied()
            .take(MAX_SMALL_SAN_COUNT / 2)
            .collect();
        self.dropped_san_count += previous_count - self.dns_names.len() - self.addresses.len();
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CsrType {
    /// A first client certificate, requested by a bootstrap identity.
    Client,
    /// A first client certificate, requested by anyone else. Only a host whose own requestor that
    /// is accepts it.
    UnknownClient,
    /// A node renewing its own client certificate.
    Renewal,
    Serving,
    Other,
}

impl CsrType {
    pub fn get_kind(self) -> CsrKind {
        match self {
            Self::Client | Self::UnknownClient | Self::Renewal => CsrKind::Client,
            Self::Serving => CsrKind::Serving,
            Self::Other => CsrKind::Other,
        }
    }
}

/// The `kind` of reports, logs and metrics.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, strum::Display, strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum CsrKind {
    Client,
    Serving,
    Other,
}

#[derive(Clone, Debug)]
pub struct Csr {
    pub name: Arc<str>,
    pub spec: CsrSpec,
    pub status: Status,
    pub csr_type: CsrType,
    pub parsed: ParsedCsr,
    /// The requested identity: a serving CSR's requestor, otherwise the common name.
    pub node: Option<Name>,
    /// Whether the name and lifetime pass the policy's `limits`. The store sets it.
    pub is_within_limits: bool,
}

impl Csr {
    pub(crate) fn new(raw: RawCsr, csr_type: CsrType) -> Self {
        let parsed = match raw.request {
            CsrRequest::Encoded(ref encoded) => raw.decode_if_read(encoded),
            CsrRequest::Decoded(parsed) => parsed,
        };
        let node = match csr_type {
            CsrType::Serving => raw
                .spec
                .username
                .strip_prefix(NODE_PREFIX)
                .and_then(Name::parse_node_name),
            CsrType::Other => None,
            _ => parsed.node.clone(),
        };
        Self {
            name: raw.name,
            spec: raw.spec,
            status: raw.status,
            csr_type,
            parsed,
            node,
            is_within_limits: true,
        }
    }

    pub fn get_terminal_type(&self) -> Option<ConditionType> {
        self.status
            .terminal_condition
            .as_ref()
            .map(|condition| condition.condition_type)
    }

    pub fn is_pending(&self) -> bool {
        self.get_terminal_type().is_none()
    }

    pub fn is_approved_by_this_program(&self) -> bool {
        self.status
            .terminal_condition
            .as_ref()
            .is_some_and(|condition| {
                condition.condition_type == ConditionType::Approved
                    && &*condition.reason == APPROVAL_REASON
            })
    }

    /// For an approved client CSR of any shape, the time that ties its claim to one installation:
    /// its creation.
    pub fn get_claim_time(&self) -> Option<Timestamp> {
        let is_claim = &*self.spec.signer == CLIENT_SIGNER
            && self.get_terminal_type() == Some(ConditionType::Approved);
        // Without a time it must still hold other names.
        is_claim.then(|| self.spec.created_at.unwrap_or(Timestamp::MAX))
    }

    /// When it was approved, denied or failed, if known; otherwise when it was created.
    pub fn get_last_update_time(&self) -> Option<Timestamp> {
        self.status
            .terminal_condition
            .as_ref()
            .and_then(|condition| condition.updated_at)
            .max(self.spec.created_at)
    }

    /// The usages that a kubelet always requests.
    pub fn get_required_usages(&self) -> [&'static str; 2] {
        [
            "digital signature",
            if self.csr_type == CsrType::Serving {
                "server auth"
            } else {
                "client auth"
            },
        ]
    }

    fn has_kubelet_usages(&self) -> bool {
        let required = self.get_required_usages();
        let requested = || self.spec.usages.iter().map(|usage| &**usage);
        required
            .iter()
            .all(|usage| requested().any(|candidate| candidate == *usage))
            && requested().all(|usage| required.contains(&usage) || usage == "key encipherment")
    }

    fn has_sans(&self) -> bool {
        self.parsed.dns_names.len() + self.parsed.addresses.len() + self.parsed.dropped_san_count
            > 0
    }

    /// How this client or serving CSR differs from a kubelet's.
    pub fn list_shape_errors(&self) -> impl Iterator<Item = ShapeError<'_>> {
        let is_serving = self.csr_type == CsrType::Serving;
        let is_decoded = !self
            .parsed
            .errors
            .iter()
            .any(|error| matches!(error, CsrError::Encoding(_)));
        let is_for_requestor =
            self.node.is_some() && (self.parsed.node.is_none() || self.parsed.node == self.node);
        let checks = [
            (!self.has_kubelet_usages(), ShapeError::WrongUsages),
            (!is_serving && self.has_sans(), ShapeError::ClientSans),
            (
                is_serving && is_decoded && !self.has_sans(),
                ShapeError::MissingSans,
            ),
            (
                is_serving && !is_for_requestor,
                ShapeError::RequestorMismatch,
            ),
        ];
        let field_errors = self
            .spec
            .parse_error
            .iter()
            .map(|error| ShapeError::InvalidField(error));
        field_errors
            .chain(self.parsed.errors.iter().map(ShapeError::Pkcs10))
            .chain(
                checks
                    .into_iter()
                    .filter_map(|(has_failed, error)| has_failed.then_some(error)),
            )
    }

    /// Whether it is from a bootstrap identity, and valid for a host that accepts that identity.
    pub fn is_valid_client(&self) -> bool {
        self.csr_type == CsrType::Client && self.is_valid_for_requestor()
    }

    /// Whether it is a valid first client CSR for a host that accepts its requestor. Only a valid
    /// CSR can claim a host while it is pending, or start a series of retries.
    pub fn is_valid_for_requestor(&self) -> bool {
        self.is_well_formed_client() && self.is_within_limits
    }

    /// A client CSR from any requestor but a node, whose CSRs are renewals.
    pub fn is_first_client(&self) -> bool {
        matches!(self.csr_type, CsrType::Client | CsrType::UnknownClient)
    }

    /// A well-formed first client CSR from any requestor, pending or approved.
    pub fn is_well_formed_client(&self) -> bool {
        self.is_first_client()
            && self
                .get_terminal_type()
                .is_none_or(|condition_type| condition_type == ConditionType::Approved)
            && self.list_shape_errors().next().is_none()
    }
}
