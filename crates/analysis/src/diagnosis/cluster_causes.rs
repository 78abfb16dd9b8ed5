//! The causes that no policy fix resolves.

mod approval_failures;
mod hosts;

use rules::store::Store;

pub use self::approval_failures::ApprovalFailures;
use super::{Cause, DiagnosisInputs};
use crate::host_status::ClusterStatus;

/// `fixed_store` is `store` with the planned fixes, which may match a CSR or a Node to a host.
pub fn list_causes(store: &Store, fixed_store: &Store, inputs: &DiagnosisInputs) -> Vec<Cause> {
    let mut causes = hosts::list_causes(&ClusterStatus::new(fixed_store, inputs.now));
    causes.extend(approval_failures::describe_failures(store, inputs));
    causes
}
