//! The policy's `limits`. A CSR outside them is held, and claims no host.

use super::{DecisionBuilder, Reason, RuleResult};
use crate::model::name::Name;

pub(super) struct WithinLimits(());

pub(super) fn check_limits(builder: &mut DecisionBuilder) -> RuleResult<WithinLimits> {
    let (limits, csr) = (&builder.reader.get_policy().limits, builder.csr);
    let mut reasons = Vec::new();
    if limits.name_pattern.is_some() {
        let sans = csr
            .parsed
            .dns_names
            .iter()
            .filter_map(|san| Name::parse_dns_name(san));
        let names = csr.node.clone().into_iter().chain(sans);
        reasons.extend(
            names
                .filter(|name| !limits.allows_name(name))
                .map(Reason::NameOutsidePattern),
        );
    }
    let addresses = csr.parsed.addresses.iter().copied();
    reasons.extend(
        addresses
            .filter(|address| !limits.allows_address(*address))
            .map(Reason::AddressOutsideNetworks),
    );
    if let (Some(max_lifetime), Some(seconds)) = (&limits.max_lifetime, csr.spec.lifetime_seconds)
        && !limits.allows_lifetime(Some(seconds))
    {
        reasons.push(Reason::LifetimeTooLong {
            seconds,
            max_seconds: max_lifetime.0.as_secs(),
        });
    }
    builder.hold_if_any(reasons)?;
    Ok(WithinLimits(()))
}
