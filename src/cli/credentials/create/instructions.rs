//! What is left for the user to do after `credentials create`.

use std::path::Path;

use analysis::diagnosis::OtherApprovers;
use rules::{store::Store, text};

use super::plan::HostPlan;
use crate::{
    cli::{
        credentials::files::{IGNITION_FILE, INSTALL_FILE},
        output,
    },
    report::TextWriter,
};

/// Starts with the lines that the policy needs.
fn start_instructions(plans: &[HostPlan]) -> TextWriter<'static> {
    let mut writer = TextWriter::new(output::get_terminal_width());
    let mut listed_plans = plans
        .iter()
        .filter(|plan| plan.needs_policy_edit())
        .peekable();
    if listed_plans.peek().is_some() {
        writer.write_heading(
            "Add each requestor to its host's entry in the policy. Until then the credential \
             admits nothing, and this command replaces it.",
        );
        writer.write_command(0, "hosts:");
        for plan in listed_plans {
            writer.write_command(
                2,
                &format!("- name: {:?}", plan.host.get_primary_record().key.name),
            );
            writer.write_command(4, &format!("requestor: {}", plan.account.format_username()));
        }
    }
    writer
}

pub(super) fn render_dry_run(plans: &[HostPlan], server_url: &str) -> String {
    let mut writer = start_instructions(plans);
    writer.write_heading(&format!(
        "Dry run: nothing was written. The kubeconfigs would name the API server {server_url}."
    ));
    "\n".to_owned() + &writer.finish()
}

pub(super) fn render_installation(
    store: &Store,
    plans: &[HostPlan],
    output_directory: &Path,
    server_url: &str,
) -> String {
    let mut writer = start_instructions(plans);
    let host_id = if let [plan] = plans {
        &plan.account.host_id
    } else {
        "HOST"
    };
    let script = output_directory
        .join(host_id)
        .join(INSTALL_FILE)
        .display()
        .to_string();
    let user = if store.is_openshift() { "core" } else { "USER" };
    writer.write_heading(
        "A host accepts only its declared requestor. Install each credential, before or after the \
         join:",
    );
    writer.write_command(
        2,
        &format!(
            "ssh {user}@ADDRESS sudo sh < {}",
            text::quote_shell_argument(&script)
        ),
    );
    writer.write_line(&format!(
        "{IGNITION_FILE} does the same through Ignition. Never put it in user data that hosts \
         share."
    ));
    writer.write_line(&format!(
        "The kubeconfigs name the API server {server_url}; --server changes it."
    ));
    "\n".to_owned() + &writer.finish()
}

/// The other approvers that accept the shared credential for a host that has its own.
pub(super) fn list_approver_warnings(store: &Store, approvers: &OtherApprovers) -> Vec<String> {
    let mut causes = Vec::new();
    match approvers.bindings.as_deref() {
        Some([]) => {}
        Some(bindings) => causes.push(format!(
            "kube-controller-manager approves the shared credential, through ClusterRoleBinding {}",
            text::format_list(bindings.iter().map(|(name, _)| text::quote_text(name)))
        )),
        None => causes.push(
            "a ClusterRoleBinding approves the shared credential, which this user cannot check"
                .into(),
        ),
    }
    if store.is_openshift() && approvers.is_machine_approver_disabled != Some(true) {
        causes.push(
            "OpenShift's approver accepts the shared credential, until nodeClientCert.disabled is \
             set"
            .into(),
        );
    }
    let format_warning = |cause| {
        format!(
            "host credentials protect no host while {cause}; `metal-csr-approver diagnose{}` \
             prints the commands that stop it",
            store.settings.flags.own
        )
    };
    causes.into_iter().map(format_warning).collect()
}
