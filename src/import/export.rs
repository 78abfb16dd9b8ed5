//! `hosts --export`: a draft of the policy's `hosts`, from what the Nodes report about themselves.

use std::collections::HashMap;

use jiff::Timestamp;
use rules::{
    model::{
        address::{self, Family},
        node::Node,
    },
    store::{Store, TrackingReader},
    text,
};

use super::{
    editor::{EditedPolicy, PolicyEditor},
    error::ImportError,
    host_list::{ListedHost, normalize_name},
    selection::HostSelection,
};

const HEADER: &str = "\
# DRAFT, SELF-REPORTED: REVIEW BEFORE USE.
# Each name and address below is what a kubelet wrote about itself, and this file turns it into \
                      evidence.
# A VIP or a DHCP lease can move: put it in reservedAddresses or addressRanges, never in one host.
# Compare every entry with your own records. A host with no Node can join only until its joinUntil.
";

/// Adds the selected Nodes to the policy of `editor`. An existing entry changes only if it is
/// named, because a person has reviewed it.
pub fn export_nodes(
    store: &Store,
    mut editor: PolicyEditor,
    selection: &HostSelection,
) -> Result<EditedPolicy, ImportError> {
    let reader = TrackingReader::new(store);
    let domains = reader.get_trusted_domains();
    let filter =
        selection.build_filter(store.get_nodes().values().map(|node| &node.name), domains)?;
    let mut entry_indexes = HashMap::new();
    for (index, host) in editor.base.hosts.iter().enumerate() {
        entry_indexes.extend(
            host.names
                .iter()
                .map(|name| (normalize_name(name, domains).to_owned(), index)),
        );
    }
    for node in store.get_nodes().values() {
        let (host, comments) = describe_node(&reader, node);
        let entry = match entry_indexes.get(normalize_name(&node.name, domains)) {
            _ if !filter.includes_host(&host) => continue,
            _ if node.name.is_placeholder() => {
                editor
                    .add_entry()
                    .add_comment(&format!("Left out: {} is a placeholder name.", node.name));
                continue;
            }
            Some(index) if filter.is_named(&host) => {
                editor.update_host(*index, &host, selection.join_until)
            }
            Some(_) => continue,
            // Not the current time: a request that is already pending would be in time for that.
            None => editor.add_host(&host, selection.join_until.or(Some(Timestamp::UNIX_EPOCH))),
        };
        comments
            .iter()
            .for_each(|comment| entry.add_comment(comment));
    }
    editor.render_policy(HEADER).map(|(edited, _)| edited)
}

/// The Node as a host, and comments on what a reviewer must check.
fn describe_node(reader: &TrackingReader, node: &Node) -> (ListedHost, Vec<String>) {
    let (name, mut comments) = (&node.name, Vec::new());
    let mut addresses: Vec<_> = (node.addresses.iter().copied())
        .filter(|address| {
            address::is_usable(*address) && reader.get_address_reservation(*address).is_none()
        })
        .collect();
    addresses.sort_unstable();
    addresses.dedup();
    for address in addresses.extract_if(.., |address| {
        reader.find_other_node_by_address(*address, name).is_some()
    }) {
        comments.push(format!(
            "Left out: {address} of {name}. Another Node reports it too, so it may be a VIP."
        ));
    }
    for family in [Family::V4, Family::V6] {
        let of_family: Vec<_> = addresses
            .iter()
            .filter(|address| Family::from_address(**address) == family)
            .collect();
        if of_family.len() > 1 {
            let list = text::format_list(of_family);
            comments.push(format!(
                "Check: {name} reports {list}. Delete any that is a VIP or can move to another \
                 host."
            ));
        }
    }
    (
        ListedHost {
            names: vec![name.clone()],
            addresses,
            ..ListedHost::default()
        },
        comments,
    )
}
