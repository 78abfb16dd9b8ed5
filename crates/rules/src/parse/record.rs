//! What all inventory kinds share: metadata, our annotations, and the cleaning of names and
//! addresses.

use super::{
    Field,
    allow_list::{FieldPath, path},
    parse_group,
};
use crate::{
    inventory::{
        ADDRESSES_ANNOTATION, ClusterRef, InventoryRecord, NAMES_ANNOTATION, NotLiveCause, Origin,
        RECOVER_ANNOTATION, REQUESTOR_ANNOTATION, RecordCondition,
    },
    model::{
        address::{self, Mac},
        name::Name,
        resource::{Key, Kind},
    },
    policy::value::{Address, HostName, Time, Username},
    text,
};

const MAX_ERROR_BYTES: usize = 300;
/// What OpenShift's bare-metal machine controller sets on a Machine or its BareMetalHost during a
/// remediation.
const REMEDIATION_ANNOTATIONS: [FieldPath; 3] = [
    path!("host.metal3.io/external-remediation"),
    path!("remediation.metal3.io/powered-off-for-remediation"),
    path!("reboot.metal3.io/capbm-requested-power-off"),
];

/// Adds what is particular to one kind.
pub(super) type KindParser = fn(&mut InventoryRecord, Field);

pub(super) fn parse_record(
    key: Key,
    object: Field,
    parse_kind_fields: KindParser,
) -> InventoryRecord {
    let mut record = InventoryRecord::new(key);
    record.created_at = object.get(path!("metadata.creationTimestamp")).as_time();
    if object.get(path!("metadata.deletionTimestamp")).exists() {
        record.add_not_live_cause(NotLiveCause::Deleting);
    }
    let label = object
        .get(path!("metadata.labels"))
        .get(path!("cluster.x-k8s.io/cluster-name"))
        .as_text();
    record.cluster = label.map(|name| {
        ClusterRef {
            name: name.into(),
            namespace: None,
        }
        .into()
    });
    if record.get_kind().supports_annotations() {
        add_annotations(&mut record, object.get(path!("metadata.annotations")));
    }
    parse_kind_fields(&mut record, object);
    record
        .conditions
        .extend(object.get_error().map(RecordCondition::Invalid));
    record.compact();
    record
}

fn add_annotations(record: &mut InventoryRecord, annotations: Field) {
    let split_list = |key| {
        let list = annotations.get(key).as_text().unwrap_or_default();
        list.split(|c: char| c == ',' || c.is_whitespace())
            .filter(|value| !value.is_empty())
    };
    let mut add_warning = |key: &str, error: String| {
        record
            .conditions
            .push(RecordCondition::Dropped(format!("{key}: {error}")));
    };
    for name in split_list(path!(NAMES_ANNOTATION)) {
        match name.parse() {
            Ok(HostName(name)) => record.names.push((name, Origin::NamesAnnotation)),
            Err(error) => add_warning(NAMES_ANNOTATION, error),
        }
    }
    for address in split_list(path!(ADDRESSES_ANNOTATION)) {
        match address.parse() {
            Ok(Address(address)) => record
                .addresses
                .push((address, Origin::AddressesAnnotation)),
            Err(error) => add_warning(ADDRESSES_ANNOTATION, error),
        }
    }
    match annotations
        .get(path!(RECOVER_ANNOTATION))
        .as_text()
        .map(str::parse)
    {
        Some(Ok(Time(until))) => {
            record.authorization.get_or_insert_default().recover_until = Some(until);
        }
        Some(Err(error)) => add_warning(RECOVER_ANNOTATION, error),
        None => {}
    }
    // Dropping an invalid or empty value would open the host to the shared credential.
    let requestor = annotations.get(path!(REQUESTOR_ANNOTATION));
    if requestor.exists() {
        let username = requestor.as_text().unwrap_or_default().parse::<Username>();
        // The parser's error would quote the value, which may be a token that was pasted by
        // mistake.
        let username = username
            .map(|username| username.0)
            .map_err(|_| "invalid value: expected one host's own username".into());
        record.authorization.get_or_insert_default().requestor = Some(username);
    }
    if REMEDIATION_ANNOTATIONS
        .into_iter()
        .any(|key| annotations.get(key).exists())
    {
        record.conditions.push(RecordCondition::UnderRemediation);
    }
}

pub(super) fn add_name(record: &mut InventoryRecord, value: Field, origin: Origin) {
    let Some(input) = value.as_text().map(str::trim) else {
        return;
    };
    match Name::parse_dns_name(input) {
        Some(name) if name.is_placeholder() => record
            .conditions
            .push(RecordCondition::PlaceholderName(name)),
        Some(name) => record.names.push((name, origin)),
        None => {
            record.conditions.push(RecordCondition::Dropped(format!(
                "{origin}: invalid name {}: expected a DNS name",
                text::quote_text(input)
            )));
        }
    }
}

/// Blank, zoned, link-local and loopback entries are routine in inventory, and dropped without a
/// warning.
pub(super) fn add_address(record: &mut InventoryRecord, value: Field, origin: Origin) {
    if let Some(address) = value
        .as_text()
        .and_then(address::parse_address)
        .filter(|address| address::is_usable(*address))
    {
        record.addresses.push((address, origin));
    }
}

pub(super) fn add_mac(record: &mut InventoryRecord, value: Field) -> Option<Mac> {
    let mac = value.as_text().and_then(Mac::parse)?;
    record.macs.push(mac);
    Some(mac)
}

pub(super) fn add_error(record: &mut InventoryRecord, message: Field) {
    if let Some(message) = message.as_text() {
        record
            .conditions
            .push(RecordCondition::Error(text::truncate_text(
                &text::redact_urls(message),
                MAX_ERROR_BYTES,
            )));
    }
}

/// The object of a known kind that a reference names. Its namespace defaults to the record's.
pub(super) fn parse_reference(
    record: &InventoryRecord,
    kind: Kind,
    reference: Field,
) -> Option<Key> {
    let namespace = reference
        .get(path!("namespace"))
        .as_text()
        .unwrap_or(&record.key.namespace);
    Some(Key::new(
        kind,
        namespace,
        reference.get(path!("name")).as_text()?,
    ))
}

/// The kind that a reference names, among `kinds`. The API version does not matter; the group does,
/// if given.
pub(super) fn parse_reference_kind(reference: Field, kinds: &[Kind]) -> Option<Kind> {
    let group = reference.get(path!("apiGroup")).as_text().or_else(|| {
        reference
            .get(path!("apiVersion"))
            .as_text()
            .map(parse_group)
    });
    let kind_name = reference.get(path!("kind")).as_text()?;
    kinds.iter().copied().find(|kind| {
        kind.get_resource().kind == kind_name
            && group.is_none_or(|group| group == kind.get_resource().group)
    })
}
