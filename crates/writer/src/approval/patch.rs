//! Step 3: the patch that adds the Approved condition, which lets the signer issue a certificate.

use std::sync::Arc;

use jiff::Timestamp;
use rules::model::{
    csr::{APPROVAL_REASON, Csr, CsrKind},
    name::Name,
};
use serde_json::{Value, json};

use super::claim::Claimed;

/// Describes an approval for logs and reports. Nothing can be written with it.
#[derive(Clone, Debug)]
pub struct Approval {
    pub name: Arc<str>,
    pub kind: CsrKind,
    pub node: Name,
    /// The host's ID, or the name of a recovered Node that matches no host.
    pub host: String,
    /// Whether `message` lists addresses that only the kubelet wrote, which the operator must see.
    pub is_for_unmatched_node: bool,
    pub requestor: Arc<str>,
    pub created_at: Timestamp,
    /// The host and the evidence.
    pub message: String,
    uid: Box<str>,
}

impl Approval {
    /// Whether `csr` is the CSR that was decided, and not a later one of the same name.
    pub(crate) fn is_for(&self, csr: &Csr) -> bool {
        csr.spec.uid == self.uid
    }
}

/// An approval of one version of one CSR.
pub(crate) struct ApprovalPatch {
    approval: Approval,
    /// An RFC 6902 JSON patch. It keeps the other conditions, which the store does not hold.
    operations: [Value; 2],
}

impl ApprovalPatch {
    pub(crate) fn new(claimed: &Claimed, message: String) -> Self {
        let approved = claimed.get_approved();
        let (csr, recovered_node) = (approved.get_csr(), approved.get_decision().recovered_node);
        // The version is never empty, which would make the write unconditional: the cache accepts
        // no object without one.
        let precondition = json!({"op": "replace", "path": "/metadata/resourceVersion", "value": csr.status.resource_version});
        let condition = json!({"type": "Approved", "status": "True", "reason": APPROVAL_REASON, "message": message});
        let add_condition = if csr.status.has_conditions {
            json!({"op": "add", "path": "/status/conditions/-", "value": condition})
        } else {
            json!({"op": "add", "path": "/status/conditions", "value": [condition]})
        };
        let approval = Approval {
            name: csr.name.clone(),
            kind: csr.csr_type.get_kind(),
            node: approved.get_node_name().clone(),
            host: approved.get_host().to_string(),
            is_for_unmatched_node: recovered_node.is_some(),
            requestor: csr.spec.username.clone(),
            created_at: approved.get_creation_time(),
            message,
            uid: csr.spec.uid.clone(),
        };
        Self {
            approval,
            operations: [precondition, add_condition],
        }
    }

    pub(crate) fn get_approval(&self) -> &Approval {
        &self.approval
    }

    pub(crate) fn get_operations(&self) -> &[Value] {
        &self.operations
    }
}
