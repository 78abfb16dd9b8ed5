//! What `credentials create` will do for one host. It only reads.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{bail, ensure};
use rules::{
    inventory::Host,
    model::{admission_record::Revocation, resource::Kind},
    store::Store,
    text,
};
use writer::kubernetes::Clusters;

use crate::{
    cli::credentials::state::{declares_account, find_annotated_object, find_open_revocation},
    cluster::host_credential::{Credential, HostAccount, declaration::RequestorAnnotation},
};

pub(super) enum TokenAction<'a> {
    /// There is no sign of an earlier token.
    Issue,
    /// This very host declares the account, and its token is valid.
    Keep(Credential),
    /// Another machine may hold an earlier token: this one's predecessor, or a thief's.
    Replace {
        open_revocation: Option<&'a Revocation>,
    },
}

pub(super) struct HostPlan<'a> {
    pub host: &'a Host,
    pub account: HostAccount,
    pub action: TokenAction<'a>,
    pub directory: PathBuf,
    /// `None` if the host has it already, or if only the policy lists the host.
    pub missing_annotation: Option<RequestorAnnotation>,
}

/// A host with two requestors would reject both.
fn check_no_other_requestor(host: &Host, account: &HostAccount) -> anyhow::Result<()> {
    let username = account.format_username();
    for requestor in host.list_requestors() {
        if requestor.is_declared() && requestor.username != Ok(&username) {
            bail!(
                "host {host} already declares the requestor {}; remove {} first",
                text::quote_text(requestor.username.unwrap_or("unknown")),
                requestor.format_source()
            );
        }
    }
    Ok(())
}

async fn read_missing_annotation(
    clusters: &Clusters,
    host: &Host,
) -> anyhow::Result<Option<RequestorAnnotation>> {
    let Some(key) = find_annotated_object(host) else {
        ensure!(
            host.get_record(Kind::PolicyHost).is_some(),
            "host {host} has no BareMetalHost, Agent, Machine or policy entry"
        );
        return Ok(None);
    };
    let annotation = RequestorAnnotation::read(&clusters.inventory, key).await?;
    Ok(annotation.value.is_none().then_some(annotation))
}

impl<'a> HostPlan<'a> {
    pub(super) async fn new(
        clusters: &Clusters,
        store: &'a Store,
        existing_account_names: &BTreeSet<&str>,
        host: &'a Host,
        output_directory: &Path,
    ) -> anyhow::Result<Self> {
        ensure!(
            host.status.is_trusted(),
            "host {host} is invalid, unapproved or another cluster's; see `metal-csr-approver \
             hosts`"
        );
        let account = HostAccount::new(&host.format_id());
        check_no_other_requestor(host, &account)?;
        account.check_not_auto_approved(&clusters.main).await?;
        let missing_annotation = read_missing_annotation(clusters, host).await?;

        let open_revocation = find_open_revocation(store, &account.host_id, &account);
        let exists = existing_account_names.contains(account.name.as_str());
        let action = match (exists, declares_account(host, &account), open_revocation) {
            (false, false, None) => TokenAction::Issue,
            (true, true, None) => match account.read_credential(&clusters.main).await? {
                Some(credential) => TokenAction::Keep(credential),
                None => TokenAction::Replace { open_revocation },
            },
            _ => TokenAction::Replace { open_revocation },
        };
        Ok(Self {
            host,
            directory: output_directory.join(&account.host_id),
            account,
            action,
            missing_annotation,
        })
    }

    /// Whether the user has to add the requestor to the policy.
    pub(super) fn needs_policy_edit(&self) -> bool {
        self.missing_annotation.is_none() && !declares_account(self.host, &self.account)
    }

    pub(super) fn describe_result(&self) -> String {
        self.describe("wrote", "declared")
    }

    pub(super) fn describe_dry_run(&self) -> String {
        self.describe("would write", "would declare")
    }

    fn describe(&self, write_verb: &str, declare_verb: &str) -> String {
        let token = match self.action {
            TokenAction::Issue => "a new token",
            TokenAction::Keep(_) => "its present token",
            TokenAction::Replace { .. } => "a token that replaces the earlier one",
        };
        let declaration = match (&self.missing_annotation, find_annotated_object(self.host)) {
            (Some(_), Some(key)) => format!(", and {declare_verb} its requestor on {key}"),
            _ => String::new(),
        };
        format!(
            "{}: {write_verb} {}/ with {token}{declaration}",
            self.host,
            self.directory.display()
        )
    }
}
