//! BareMetalHost, HardwareData, and the claims and addresses of Metal3's and Cluster API's IPAM.

use super::{
    Field,
    allow_list::path,
    record::{add_address, add_error, add_mac, add_name, parse_reference, parse_reference_kind},
};
use crate::{
    inventory::{InventoryRecord, Link, NotLiveCause, Origin, RecordCondition},
    model::resource::{Key, Kind},
};

const INSTALLED_STATES: [&str; 4] = [
    "provisioning",
    "provisioned",
    "externally provisioned",
    "unmanaged",
];
/// Before any installation, or after one was wiped.
const UNINSTALLED_STATES: [&str; 7] = [
    "",
    "registering",
    "match profile",
    "preparing",
    "inspecting",
    "ready",
    "available",
];

pub(super) fn parse_host(record: &mut InventoryRecord, object: Field) {
    let status = object.get(path!("status"));
    let state = status
        .get(path!("provisioning.state"))
        .as_text()
        .unwrap_or_default();
    record.state = state.into();
    let is_external = object.get(path!("spec.externallyProvisioned")).is_true();
    // Such a host goes from these states straight to `externally provisioned`. The installer
    // creates some paused.
    let is_installed =
        INSTALLED_STATES.contains(&state) || is_external && matches!(state, "" | "registering");
    let is_paused = object
        .get(path!("metadata.annotations"))
        .get(path!("baremetalhost.metal3.io/paused"))
        .exists();
    if is_paused {
        record.conditions.push(RecordCondition::Paused);
    }
    if !is_installed && is_paused && state.is_empty() {
        record.add_not_live_cause(NotLiveCause::Paused);
    } else if !is_installed {
        record.add_not_live_cause(NotLiveCause::ProvisioningState(state.into()));
    }
    if !is_installed && UNINSTALLED_STATES.contains(&state) {
        record.conditions.push(RecordCondition::NeverInstalled);
    }
    if status.get(path!("errorType")).as_text() == Some("provisioning error") {
        record.add_not_live_cause(NotLiveCause::ProvisioningError);
    }
    // The times of a provisioning remain after its deprovisioning.
    let (provision, deprovision) = (
        status.get(path!("operationHistory.provision")),
        status.get(path!("operationHistory.deprovision")),
    );
    let deprovisioned_at = deprovision
        .get(path!("start"))
        .as_time()
        .or(deprovision.get(path!("end")).as_time());
    if deprovisioned_at <= provision.get(path!("start")).as_time() {
        record.started_at = provision.get(path!("start")).as_time();
        record.finished_at = provision.get(path!("end")).as_time();
    }
    add_error(record, status.get(path!("errorMessage")));
    add_hardware(
        record,
        status.get(path!("hardware")),
        Origin::HostHostname,
        Origin::HostNics,
    );
    let boot_mac = add_mac(record, object.get(path!("spec.bootMACAddress")));
    record.links.extend(boot_mac.map(Link::BootMac));

    let consumer = object.get(path!("spec.consumerRef"));
    if consumer
        .get(path!("name"))
        .as_text()
        .or(consumer.get(path!("kind")).as_text())
        .is_some()
    {
        record.conditions.push(RecordCondition::Consumed);
        let kind = parse_reference_kind(
            consumer,
            &[Kind::Machine, Kind::Metal3Machine, Kind::ClusterApiMachine],
        );
        if let Some(machine) = kind.and_then(|kind| parse_reference(record, kind, consumer)) {
            record.links.push(Link::Needs(machine));
        } else {
            let kind = consumer.get(path!("kind")).as_text().unwrap_or_default();
            record.add_not_live_cause(NotLiveCause::ConsumerKind(kind.into()));
        }
    } else if state == "unmanaged" && !is_external && !is_online(object.get(path!("spec"))) {
        record.add_not_live_cause(NotLiveCause::OfflineSpare);
    }
}

/// v1beta1 replaced `online` with `powerState`, but its first releases still have `online`.
fn is_online(spec: Field) -> bool {
    spec.get(path!("online")).is_true()
        || spec.get(path!("powerState")).as_text() == Some("poweredOn")
}

pub(super) fn parse_hardware_data(record: &mut InventoryRecord, object: Field) {
    add_hardware(
        record,
        object.get(path!("spec.hardware")),
        Origin::HardwareDataHostname,
        Origin::HardwareDataNics,
    );
    let host = Key {
        kind: Kind::BareMetalHost,
        ..record.key.clone()
    };
    // Spare hosts are inspected too, so without its owner it says nothing about an installation.
    let is_owned = find_owner_name(object, "BareMetalHost").is_some();
    record.links.push(if is_owned {
        Link::Needs(host)
    } else {
        Link::With(host)
    });
}

fn add_hardware(record: &mut InventoryRecord, hardware: Field, hostname: Origin, nics: Origin) {
    add_name(record, hardware.get(path!("hostname")), hostname);
    for nic in hardware.get(path!("nics")).list_items() {
        add_address(record, nic.get(path!("ip")), nics);
        add_mac(record, nic.get(path!("mac")));
    }
}

fn find_owner_name<'a>(object: Field<'a>, kind: &str) -> Option<&'a str> {
    object
        .get(path!("metadata.ownerReferences"))
        .list_items()
        .find(|owner| owner.get(path!("kind")).as_text() == Some(kind))?
        .get(path!("name"))
        .as_text()
}

pub(super) fn parse_ip_claim(record: &mut InventoryRecord, object: Field) {
    let address = parse_reference(record, Kind::IpAddress, object.get(path!("status.address")));
    add_claim_links(
        record,
        object,
        object.get(path!("spec.pool.name")).as_text(),
        address,
    );
}

pub(super) fn parse_cluster_api_ip_claim(record: &mut InventoryRecord, object: Field) {
    let address = parse_reference(
        record,
        Kind::ClusterApiIpAddress,
        object.get(path!("status.addressRef")),
    );
    // Any controller may create this kind, so the name of a claim that has another owner means
    // nothing.
    let has_owner = object
        .get(path!("metadata.ownerReferences"))
        .list_items()
        .next()
        .is_some();
    let pool_name = object.get(path!("spec.poolRef.name")).as_text();
    add_claim_links(
        record,
        object,
        if has_owner { None } else { pool_name },
        address,
    );
}

fn add_claim_links(
    record: &mut InventoryRecord,
    object: Field,
    pool_name: Option<&str>,
    address: Option<Key>,
) {
    // A claim is named `<Metal3Data>-<pool>`, or `<host>-<pool>` when preallocated.
    let strip_pool_suffix = || record.key.name.strip_suffix(pool_name?)?.strip_suffix('-');
    let data = find_owner_name(object, "Metal3Data").map(|data| Link::RenderedData(data.into()));
    let data = data.or_else(|| strip_pool_suffix().map(|prefix| Link::ClaimPrefix(prefix.into())));
    if !record.is_deleting() {
        record
            .links
            .extend(data.into_iter().chain(address.map(Link::Allocated)));
    }
}

pub(super) fn parse_ip_address(record: &mut InventoryRecord, object: Field) {
    add_allocation(
        record,
        object,
        Kind::IpClaim,
        object.get(path!("spec.claim")),
    );
}

pub(super) fn parse_cluster_api_ip_address(record: &mut InventoryRecord, object: Field) {
    add_allocation(
        record,
        object,
        Kind::ClusterApiIpClaim,
        object.get(path!("spec.claimRef")),
    );
}

fn add_allocation(record: &mut InventoryRecord, object: Field, claim_kind: Kind, claim: Field) {
    add_address(
        record,
        object.get(path!("spec.address")),
        Origin::AllocatedAddress,
    );
    if !record.is_deleting() {
        record
            .links
            .extend(parse_reference(record, claim_kind, claim).map(Link::Answers));
    }
}
