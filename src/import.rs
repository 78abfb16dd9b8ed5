//! `hosts --import` and `hosts --export`: adds hosts to a policy, from the host lists that a lab
//! already has or from a cluster's Nodes.
//!
//! install-config.yaml holds BMC passwords and the pull secret, and one wrong indent moves them
//! into another field. So errors give a line and a field, never a value or a parser's message, and
//! only validated values are output.

mod editor;
mod error;
mod export;
mod host_list;
mod installer;
mod libvirt;
mod merge;
mod reserved;
mod selection;
mod value_type;

use rules::model::{address, name::Name};

use self::host_list::{HostList, ListedHost, list_unique};
pub use self::{
    editor::{EditedPolicy, PolicyEditor},
    error::ImportError,
    export::export_nodes,
    selection::HostSelection,
};

const HEADER: &str = "\
# IMPORTED: REVIEW BEFORE USE. Each name and address below becomes evidence.
# Remove the machines that are not nodes of this cluster. A host can join only until its joinUntil.
";

#[derive(Default)]
pub struct Import {
    lists: Vec<HostList>,
}

impl Import {
    /// Adds an install-config.yaml, agent-config.yaml, nodes-config.yaml or libvirt network.
    pub fn add_file(&mut self, file: &str, text: &str) -> Result<(), ImportError> {
        let parse = if text.trim_start().starts_with('<') {
            libvirt::parse_network
        } else {
            installer::parse_config
        };
        let list = parse(text).map_err(|cause| ImportError::InvalidFile {
            file: file.into(),
            cause,
        })?;
        self.lists.push(HostList {
            file: file.into(),
            ..list
        });
        Ok(())
    }

    /// Adds the selected hosts to the policy of `editor`, with `domains` and those of the files.
    pub fn build_policy(
        self,
        mut editor: PolicyEditor,
        selection: &HostSelection,
        domains: Vec<Name>,
    ) -> Result<EditedPolicy, ImportError> {
        let lists: Vec<&HostList> = std::iter::once(&editor.base).chain(&self.lists).collect();
        let domains = list_unique(
            lists
                .iter()
                .flat_map(|list| list.domains.clone())
                .chain(domains),
        );
        // The base policy's hosts come first, in their order.
        let trusted_domains = domains.iter().cloned().collect();
        let hosts = merge::merge_hosts(&lists, &trusted_domains)?;
        let imported_hosts = hosts.iter().filter(|host| host.is_imported);
        let filter = selection.build_filter(
            imported_hosts.flat_map(|host| &host.names),
            &trusted_domains,
        )?;
        let vips = reserved::list_vips(&self.lists, &editor.base, &hosts, &filter);
        if hosts.iter().all(|host| host.names.is_empty()) && domains.is_empty() && vips.is_empty() {
            return Err(ImportError::NothingToImport);
        }
        editor.add_missing_items("domains", &domains, Name::parse_dns_name);
        editor.add_missing_items("reservedAddresses", &vips, address::parse_address);

        let mut warnings = self.list_file_warnings(&hosts);
        for (index, host) in hosts.iter().enumerate() {
            if !host.is_imported || !filter.includes_host(host) {
                continue;
            }
            if host.names.is_empty() {
                warnings.push(format!(
                    "host {} is left out: no file gives its hostname; add a file that does, or \
                     list it",
                    host.describe()
                ));
            } else if index >= editor.base.hosts.len() {
                editor.add_host(host, selection.join_until);
            } else if filter.is_named(host) {
                editor.update_host(index, host, selection.join_until);
            } else {
                editor.update_host(index, host, None);
            }
        }
        let (mut edited, policy) = editor.render_policy(HEADER)?;
        edited.warnings = [warnings, reserved::list_address_conflicts(&policy)].concat();
        Ok(edited)
    }

    /// A file without hosts is expected beside one that has them.
    fn list_file_warnings(&self, hosts: &[ListedHost]) -> Vec<String> {
        if hosts.iter().any(|host| host.is_imported) {
            return Vec::new();
        }
        let format_warning = |list: &HostList| {
            format!(
                "{} lists no hosts. An install-config.yaml has them only under \
                 platform.baremetal, and a libvirt network only as DHCP host entries; add \
                 agent-config.yaml or a file that has them",
                list.file
            )
        };
        self.lists.iter().map(format_warning).collect()
    }
}

/// Whether `text` resembles a file for [`Import::add_file`].
pub(crate) fn resembles_host_list(text: &str) -> bool {
    installer::resembles_config(text)
        || text
            .lines()
            .any(|line| line.trim_start().starts_with("<network"))
}
