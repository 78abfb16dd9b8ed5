//! Writes the Approved condition of a CSR, which authorizes the signer to issue its certificate.

use std::sync::Arc;

use compact_str::CompactString;
use jiff::Timestamp;
use k8s_openapi::api::certificates::v1::{CertificateSigningRequest, CertificateSigningRequestCondition};
use rules::{
    decision::{Decision, Verdict},
    model::{
        csr::{APPROVAL_REASON, Csr, CsrKind},
        name::Name,
        resource::Kind,
    },
    text,
};
use serde_json::json;

use super::{ApiClient, ApiError, ResourcePath, WRITE_TIMEOUT, collection::ObjectState};

/// Keeps the object and the log line small when a CSR has hundreds of SANs.
const MAX_MESSAGE_BYTES: usize = 2048;

/// An approval of one version of one CSR. It can only be built from a decision to approve.
#[derive(Clone, Debug)]
pub struct Approval {
    pub name: Arc<str>,
    pub kind: CsrKind,
    pub node: Name,
    /// The host's ID, or the name of a recovered Node that matches no host.
    pub host: String,
    /// Whether `message` lists addresses that only the kubelet wrote, which the operator must be shown.
    pub is_for_unmatched_node: bool,
    pub requestor: Arc<str>,
    pub created_at: Timestamp,
    /// The host and the evidence.
    pub message: String,
    uid: Box<str>,
    resource_version: CompactString,
    has_conditions: bool,
}

impl Approval {
    pub fn from_decision(decision: &Decision, message: &str) -> Option<Self> {
        let csr = decision.csr;
        // An empty resourceVersion would make the write unconditional.
        (decision.get_verdict() == Verdict::Approve && !csr.status.resource_version.is_empty()).then_some(())?;
        Some(Self {
            name: csr.name.clone(),
            kind: csr.csr_type.get_kind(),
            node: csr.node.clone()?,
            host: decision.host.map_or_else(|| text::format_list(decision.recovered_node), ToString::to_string),
            is_for_unmatched_node: decision.recovered_node.is_some(),
            requestor: csr.spec.username.clone(),
            created_at: csr.spec.created_at?,
            message: text::truncate_text(message, MAX_MESSAGE_BYTES),
            uid: csr.spec.uid.clone(),
            resource_version: csr.status.resource_version.clone(),
            has_conditions: csr.status.has_conditions,
        })
    }

    /// Whether `csr` is the CSR that was decided, and not a later one of the same name.
    pub fn is_for(&self, csr: &Csr) -> bool {
        csr.spec.uid == self.uid
    }

    /// Adds the Approved condition if the CSR is unchanged, and returns the CSR's new state.
    pub async fn write(&self, client: &ApiClient) -> Result<Option<ObjectState>, ApiError> {
        let condition = CertificateSigningRequestCondition {
            type_: "Approved".into(),
            status: "True".into(),
            reason: Some(APPROVAL_REASON.into()),
            message: Some(self.message.clone()),
            ..CertificateSigningRequestCondition::default()
        };
        // A JSON patch keeps the other conditions, which the store does not hold.
        let add_condition = if self.has_conditions {
            json!({"op": "add", "path": "/status/conditions/-", "value": condition})
        } else {
            json!({"op": "add", "path": "/status/conditions", "value": [condition]})
        };
        let precondition =
            json!({"op": "replace", "path": "/metadata/resourceVersion", "value": self.resource_version});
        let path = ResourcePath::from_type::<CertificateSigningRequest>("");
        let call = path.json_patch_subresource("approval", &self.name, &[precondition, add_condition]);
        Ok(ObjectState::parse(Kind::Csr, &client.send(call, WRITE_TIMEOUT).await?))
    }
}
