//! The steps that the tests take from the README and the docs, so that none can become untrue.

use std::fs;

use strum::IntoEnumIterator;

use super::session::{Lab, SERVER_URL, quote};
use crate::harness::ROOT;

#[derive(Clone, Copy, Debug, strum::EnumIter)]
pub enum Step {
    QuickStart,
    ImportNetwork,
    RestoreSharedToken,
    Recover,
    InstallWithoutInventory,
    CreateUnitKubeconfig,
    InstallUnit,
    CreateCredentials,
    InstallCredential,
    ListCredentials,
    RevokeCredential,
    BlockStolenMachine,
    RemoveCredentialFiles,
    DeleteAccounts,
    RestoreKubeadmApproval,
}

impl Step {
    /// The page, and text that selects one of its `sh` blocks.
    fn get_location(self) -> (&'static str, &'static str) {
        let credentials_page = "docs/host-credentials.md";
        match self {
            Self::QuickStart => ("README.md", "diagnose --apply"),
            Self::ImportNetwork => ("docs/topologies.md", "virsh net-dumpxml"),
            Self::RestoreSharedToken => ("docs/recovery.md", "kubeadm token create"),
            Self::Recover => ("docs/recovery.md", "approve --recover --wait\n"),
            Self::InstallWithoutInventory => ("docs/deploy.md", "trustRegisteredNodes"),
            Self::CreateUnitKubeconfig => ("docs/deploy.md", "systemd/token.yaml"),
            Self::InstallUnit => ("docs/deploy.md", "systemctl enable"),
            Self::CreateCredentials => (credentials_page, "credentials create"),
            Self::InstallCredential => (credentials_page, "install.sh"),
            Self::ListCredentials => (credentials_page, "credentials list"),
            Self::RevokeCredential => (credentials_page, "credentials revoke"),
            Self::BlockStolenMachine => (credentials_page, "ValidatingAdmissionPolicy"),
            Self::RemoveCredentialFiles => (credentials_page, "sudo rm"),
            Self::DeleteAccounts => (credentials_page, "kubectl delete namespace"),
            Self::RestoreKubeadmApproval => (credentials_page, "kubectl create clusterrolebinding"),
        }
    }

    /// The step's commands, with the lab's values for the placeholders that all steps share.
    pub fn read_script(self) -> String {
        let (page, selector) = self.get_location();
        let text = fs::read_to_string(format!("{ROOT}/{page}")).unwrap();
        let mut blocks = text
            .split("```")
            .filter_map(|block| block.strip_prefix("sh\n"));
        let block = blocks.find(|block| block.contains(selector));
        let script =
            block.unwrap_or_else(|| panic!("{self:?}: {page} has no sh block with {selector:?}"));
        script
            .replace("SERVER_URL", SERVER_URL)
            .replace("USER@", "admin@")
            .replace("IMAGE", "localhost/none")
    }

    pub fn read_script_for_host(self, host: &str) -> String {
        self.read_script().replace("HOST", host)
    }

    /// The step's `metal-csr-approver` commands, one by one.
    pub fn list_approver_commands(self) -> Vec<String> {
        let script = self.read_script().replace("\\\n", "");
        let commands = script
            .lines()
            .map(|line| line.split(" #").next().unwrap_or_default().trim());
        commands
            .filter(|line| line.contains("metal-csr-approver "))
            .map(String::from)
            .collect()
    }
}

impl Lab {
    /// Writes `policy.yaml` with `hosts`, and returns the command that the docs give next.
    pub fn import_network(&mut self, hosts: &[&str]) -> String {
        let [import, approve] = &Step::ImportNetwork.list_approver_commands()[..] else {
            panic!("expected an import and an approval")
        };
        self.run(&import.replace("cp-0 worker-0 worker-1", &hosts.join(" ")));
        approve.clone()
    }

    /// Starts the systemd unit, for a chart that is installed. The lab's hypervisor has no systemd,
    /// so it runs on cp-0.
    pub fn start_unit(&mut self) {
        self.run(&Step::CreateUnitKubeconfig.read_script());
        let script = format!(
            "cd; tar --extract; ln -s /opt/programs/metal-csr-approver .\n{}",
            Step::InstallUnit.read_script()
        );
        self.run(&format!(
            "tar --create --dereference approver* systemd | hostctl run cp-0 bash -ec {}",
            quote(&script)
        ));
    }
}

#[test]
fn every_step_is_in_the_docs() {
    for step in Step::iter() {
        assert_ne!(step.read_script(), "");
    }
}
