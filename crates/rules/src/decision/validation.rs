//! Checks that a CSR has a kubelet's shape, and that the cluster-wide evidence is complete.

use super::{DecisionBuilder, PassedCheck, Reason, RuleResult};
use crate::{
    model::{
        csr::{Csr, CsrType},
        name::Name,
    },
    store::TrackingReader,
};

pub(super) struct ValidRequest(());

pub(super) fn check_csr(builder: &mut DecisionBuilder) -> RuleResult<ValidRequest> {
    let requestor = check_requestor(builder);
    let shape = check_shape(builder);
    let cluster = check_cluster(builder);
    requestor.and(shape).and(cluster)?;
    Ok(ValidRequest(()))
}

/// A CSR without a valid Node name has a shape error.
pub(super) fn get_requested_name<'a>(builder: &mut DecisionBuilder<'a>) -> RuleResult<&'a Name> {
    let csr = builder.csr;
    match &csr.node {
        Some(name) => Ok(name),
        None => builder.hold_for_all(csr.list_shape_errors().map(Reason::InvalidCsr)),
    }
}

/// Whether the requestor is a node, a bootstrap identity or a host's own.
pub(super) fn has_known_requestor(reader: &TrackingReader, csr: &Csr) -> bool {
    csr.csr_type != CsrType::UnknownClient || reader.is_host_requestor(&csr.spec.username)
}

fn check_requestor(builder: &mut DecisionBuilder) -> RuleResult<()> {
    if !has_known_requestor(&builder.reader, builder.csr) {
        return builder.hold(Reason::UnknownRequestor);
    }
    builder.add_passed_check(PassedCheck::Requestor);
    Ok(())
}

fn check_shape(builder: &mut DecisionBuilder) -> RuleResult<()> {
    builder.hold_if_any(builder.csr.list_shape_errors().map(Reason::InvalidCsr))?;
    builder.add_passed_check(PassedCheck::WellFormed);
    Ok(())
}

/// Conditions under which inventory cannot be relied on for any CSR.
fn check_cluster(builder: &mut DecisionBuilder) -> RuleResult<()> {
    let reader = &builder.reader;
    let mut reasons = Vec::from_iter(
        reader
            .get_cluster_ambiguity()
            .map(Reason::ClusterNameRequired),
    );
    if builder.csr.csr_type == CsrType::Serving {
        reasons.extend(
            reader
                .list_missing_config_kinds()
                .into_iter()
                .map(Reason::ClusterConfigMissing),
        );
        if reader.get_service_addresses().is_none() {
            reasons.push(Reason::ApiServiceMissing);
        }
    }
    let errors = reader
        .list_platform_objects()
        .filter_map(|(_, platform)| platform.parse_error.as_deref());
    reasons.extend(errors.map(Reason::InvalidPlatformObject));
    builder.hold_if_any(reasons)
}
