//! `hosts --export`: a draft of the policy's `hosts`, from what the Nodes report about themselves.

use std::collections::BTreeSet;

use jiff::Timestamp;
use rules::{
    model::address::{self, Family},
    store::{Store, TrackingReader},
    text,
};

use super::ListedHost;
use crate::policy_document::{CommentedValue, PolicyDocument};

const HEADER: &str = "\
# DRAFT, SELF-REPORTED: REVIEW BEFORE USE.
# Each name and address below is what a kubelet wrote about itself, and this file turns it into evidence.
# A VIP or a DHCP lease can move: put it in reservedAddresses or addressRanges, never in one host.
# Compare every entry with your own records. A host with no Node can join only until its joinUntil.
";

/// Without `join_until`, no entry lets a host join.
pub fn export_nodes(store: &Store, join_until: Option<Timestamp>) -> String {
    let (reader, mut document) = (TrackingReader::new(store), PolicyDocument::default());
    let entries = document.get_or_insert_list("hosts");
    for node in store.get_nodes().values() {
        let entry = entries.push_mut(CommentedValue::default());
        if node.name.is_placeholder() {
            entry.add_comment(&format!("Left out: {} is a placeholder name.", node.name));
            continue;
        }
        let mut addresses: BTreeSet<_> = (node.addresses.iter().copied())
            .filter(|address| address::is_usable(*address) && reader.get_address_reservation(*address).is_none())
            .collect();
        for address in
            addresses.extract_if(.., |address| reader.find_other_node_by_address(*address, &node.name).is_some())
        {
            entry.add_comment(&format!(
                "Left out: {address} of {}. Another Node reports it too, so it may be a VIP.",
                node.name
            ));
        }
        for family in [Family::V4, Family::V6] {
            let of_family: Vec<_> =
                addresses.iter().filter(|address| Family::from_address(**address) == family).collect();
            if of_family.len() > 1 {
                let (name, list) = (&node.name, text::format_list(of_family));
                entry.add_comment(&format!(
                    "Check: {name} reports {list}. Delete any that is a VIP or can move to another host."
                ));
            }
        }
        let host = ListedHost {
            names: vec![node.name.clone()],
            addresses: Vec::from_iter(addresses),
            ..ListedHost::default()
        };
        // Not the current time: a request that is already pending would be in time for that.
        host.update_entry(entry, join_until.or(Some(Timestamp::UNIX_EPOCH)));
    }
    document.render_yaml(HEADER)
}
