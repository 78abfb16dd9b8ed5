//! Evidence from DNS and from a node's current certificate. Both are opt-in, and are consulted only
//! when inventory has no answer. Every DNS lookup starts from inventory.

use std::{
    collections::{BTreeSet, HashSet},
    net::IpAddr,
};

use super::{EvidenceSource, PtrMatch, Reason, Unhashed, forbidden_name::is_allowed_name};
use crate::{
    inventory::{Host, dedup_evidence},
    model::{
        address::Family,
        lookup::{Lookup, LookupResult},
        name::Name,
    },
    store::TrackingReader,
};

/// Evidence, or why a source had none. A source that is disabled gives no reason.
pub(super) type EvidenceResult<'a, T = EvidenceSource<'a>> = Result<T, Option<Reason<'a>>>;

/// Sets `failure` if the result is missing or incomplete.
fn get_dns_result<'a>(
    reader: &TrackingReader<'a>,
    lookup: Lookup,
    failure: &mut Option<Reason<'a>>,
) -> Option<&'a LookupResult> {
    let result = reader.get_lookup_result(lookup);
    match result.map(|result| &result.error) {
        None => *failure = Some(Reason::LookupPending),
        Some(Some(error)) => _ = failure.get_or_insert(Reason::DnsNoAnswer(Unhashed(error))),
        Some(None) => {}
    }
    result
}

/// The hosts whose confirmed PTR name matches `name`, which matches no host by inventory. Never
/// empty.
pub(super) fn find_ptr_matches<'a>(
    reader: &TrackingReader<'a>,
    name: &Name,
) -> EvidenceResult<'a, Vec<PtrMatch<'a>>> {
    if !reader.uses_dns() {
        return Err(None);
    }
    let mut failure = None;
    let records = get_dns_result(reader, Lookup::AllPtrRecords, &mut failure)
        .map_or_default(|result| result.find_ptr_records_by_label(name));
    // A missing answer could have been the exact match.
    let allows_label_match = failure.is_none()
        && name
            .get_trusted_label(reader.get_trusted_domains())
            .is_some()
        && !records.iter().any(|(ptr_name, _)| ptr_name == name);
    let match_record = |(ptr_name, address): &'a (Name, IpAddr)| {
        // By inventory alone, a draining host has no Node if its Node has a PTR name.
        let find_draining_host = || {
            let host = reader.find_all_address_owners(*address).get_only_host()?;
            reader.get_node(ptr_name.as_str())?;
            reader
                .get_address_reservation(*address)
                .is_none()
                .then_some(host)
        };
        let host = reader
            .find_sole_owner(*address)
            .or_else(find_draining_host)?;
        (is_allowed_name(reader, ptr_name) && host.status.is_trusted()).then_some(PtrMatch {
            host,
            name: ptr_name,
            address: *address,
        })
    };
    let mut seen_hosts = HashSet::new();
    let matches: Vec<_> = records
        .iter()
        .filter(|(ptr_name, _)| allows_label_match || ptr_name == name)
        .filter_map(match_record)
        .filter(|matched| seen_hosts.insert(matched.host.get_key()))
        // Two prove the ambiguity, and a whole fleet may share one PTR name.
        .take(2)
        .collect();
    if matches.is_empty() {
        Err(failure.or_else(|| Some(Reason::NoPtrRecord(name.clone()))))
    } else {
        Ok(matches)
    }
}

/// Whether `name` is known to match no host. A PTR lookup that is pending or has failed could still
/// match one.
pub(super) fn has_no_ptr_match(reader: &TrackingReader, name: &Name) -> bool {
    matches!(
        find_ptr_matches(reader, name),
        Err(None | Some(Reason::NoPtrRecord(_)))
    )
}

/// The confirmed PTR names of the addresses that only `host` has.
fn list_ptr_names<'a>(
    reader: &TrackingReader<'a>,
    host: &Host,
    failure: &mut Option<Reason<'a>>,
) -> Vec<&'a Name> {
    dedup_evidence(host.list_addresses())
        .filter(|address| {
            reader
                .find_sole_owner(*address.value)
                .is_some_and(|owner| owner.is_same(host))
        })
        .filter_map(|address| get_dns_result(reader, Lookup::Reverse(*address.value), failure))
        .flat_map(|result| &result.ptr_records)
        .map(|(name, _)| name)
        .filter(|name| is_allowed_name(reader, name))
        .collect()
}

/// Every variant of the host's PTR names, and the reason if a lookup is pending or failed.
pub(super) fn list_ptr_name_variants<'a>(
    reader: &TrackingReader<'a>,
    host: &Host,
) -> (BTreeSet<Name>, Option<Reason<'a>>) {
    let mut failure = None;
    let names = list_ptr_names(reader, host, &mut failure);
    (
        names
            .into_iter()
            .flat_map(|name| name.list_variants(reader.get_trusted_domains()))
            .collect(),
        failure,
    )
}

pub(super) fn verify_name_by_dns<'a>(
    reader: &TrackingReader<'a>,
    host: &'a Host,
    name: &Name,
) -> EvidenceResult<'a> {
    match find_ptr_matches(reader, name)?[..] {
        [only] if only.host.is_same(host) => Ok(EvidenceSource::PtrRecord(only)),
        _ => Err(Some(Reason::PtrNameOfAnotherHost {
            name: name.clone(),
            host,
        })),
    }
}

pub(super) fn verify_address_by_dns<'a>(
    reader: &TrackingReader<'a>,
    host: &Host,
    node: &Name,
    address: IpAddr,
) -> EvidenceResult<'a> {
    if !reader.uses_dns() {
        return Err(None);
    }
    let mut failure = None;
    // `node` matches this host, so it is a variant of a name from inventory or of a PTR name.
    let mut names: BTreeSet<Name> = [node.clone()].into();
    for name in dedup_evidence(host.list_names()).map(|evidence| evidence.value) {
        if name.get_domain().is_some() {
            names.insert(name.clone());
        } else {
            names.extend(name.list_variants(reader.get_trusted_domains()));
        }
    }
    names.extend(
        list_ptr_names(reader, host, &mut failure)
            .into_iter()
            .cloned(),
    );
    names.retain(|name| {
        is_allowed_name(reader, name) && reader.find_hosts_by_name(name).count_others(host) == 0
    });
    for name in &names {
        let lookup = Lookup::Forward(name.clone(), Family::from_address(address));
        if get_dns_result(reader, lookup, &mut failure)
            .is_some_and(|result| result.addresses.contains(&address))
        {
            return Ok(EvidenceSource::AddressRecord {
                name: name.clone(),
                address,
            });
        }
    }
    Err(failure.or_else(|| {
        Some(Reason::NoAddressRecord {
            address,
            names: names.into_iter().collect(),
        })
    }))
}

/// `has_san` tests the SANs of the node's current serving certificate.
pub(super) fn verify_by_certificate<'a>(
    reader: &TrackingReader<'a>,
    node: &'a Name,
    has_san: impl Fn(&LookupResult) -> bool,
) -> EvidenceResult<'a> {
    if reader.get_policy().renewal.is_none() || reader.get_node(node.as_str()).is_none() {
        return Err(None);
    }
    let result = reader
        .get_lookup_result(Lookup::Certificate(node.clone()))
        .ok_or(Some(Reason::LookupPending))?;
    if has_san(result) {
        return Ok(EvidenceSource::CurrentCertificate);
    }
    Err(result
        .error
        .as_deref()
        .map(|error| Reason::NoCurrentCertificate {
            node,
            error: Unhashed(error),
        }))
}
