//! The policy's `limits`. A CSR outside them is held, and claims no host.

use super::{DecisionBuilder, Reason};
use crate::model::name::Name;

pub(super) fn check_limits(builder: &mut DecisionBuilder) {
    let (limits, csr) = (&builder.reader.get_policy().limits, builder.csr);
    if limits.name_pattern.is_some() {
        let names =
            csr.node.clone().into_iter().chain(csr.parsed.dns_names.iter().filter_map(|san| Name::parse_dns_name(san)));
        builder.add_reasons(names.filter(|name| !limits.allows_name(name)).map(Reason::NameOutsidePattern));
    }
    let addresses = csr.parsed.addresses.iter().copied();
    builder
        .add_reasons(addresses.filter(|address| !limits.allows_address(*address)).map(Reason::AddressOutsideNetworks));
    if let (Some(max_lifetime), Some(seconds)) = (&limits.max_lifetime, csr.spec.lifetime_seconds)
        && !limits.allows_lifetime(Some(seconds))
    {
        builder.add_reason(Reason::LifetimeTooLong { seconds, max_seconds: max_lifetime.0.as_secs() });
    }
}
