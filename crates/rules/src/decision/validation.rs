//! Checks that a CSR has a kubelet's shape, and that the cluster-wide evidence is complete.

use super::{DecisionBuilder, PassedCheck, Reason};
use crate::model::csr::CsrType;

pub(super) fn check_csr(builder: &mut DecisionBuilder) {
    if builder.csr.csr_type == CsrType::UnknownClient && !builder.reader.is_host_requestor(&builder.csr.spec.username) {
        builder.add_reason(Reason::UnknownRequestor);
    } else {
        builder.add_passed_check(PassedCheck::Requestor);
    }
    let csr = builder.csr;
    if csr.list_shape_errors().next().is_none() {
        builder.add_passed_check(PassedCheck::WellFormed);
    }
    builder.add_reasons(csr.list_shape_errors().map(Reason::InvalidCsr));
    check_cluster(builder);
}

/// Conditions under which inventory cannot be relied on for any CSR.
fn check_cluster(builder: &mut DecisionBuilder) {
    builder.add_reasons(builder.reader.get_cluster_ambiguity().map(Reason::ClusterNameRequired));
    if builder.csr.csr_type == CsrType::Serving {
        builder.add_reasons(builder.reader.list_missing_config_kinds().into_iter().map(Reason::ClusterConfigMissing));
    }
    let errors = builder.reader.list_platform_objects().filter_map(|(_, platform)| platform.parse_error.as_deref());
    builder.add_reasons(errors.map(Reason::InvalidPlatformObject));
}
