//! The report of `credentials list`.

use std::collections::BTreeSet;

use jiff::Timestamp;
use rules::{model::admission_record::Revocation, text};
use serde::Serialize;

use crate::report::{
    Report, TextWriter,
    text_writer::{Cell, SUCCESS_STYLE, WARNING_STYLE},
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
pub enum CredentialState {
    Active,
    Undeclared,
    Revoked,
    Missing,
    Orphaned,
}

impl CredentialState {
    fn get_explanation(self) -> Option<&'static str> {
        Some(match self {
            Self::Active => return None,
            Self::Undeclared => {
                "The token is valid, and its host does not declare it. Add the requestor to the \
                 policy entry, or run `credentials create` or `credentials revoke`."
            }
            Self::Revoked => {
                "All of the host's requests are held. `credentials create` issues a new token."
            }
            Self::Missing => {
                "The host declares an account that does not exist. Run `credentials create`."
            }
            Self::Orphaned => {
                "The token is valid, and its host is not in this inventory. If the machine is \
                 gone, run `credentials revoke`."
            }
        })
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CredentialEntry {
    pub host: String,
    pub state: CredentialState,
    requestor: String,
    revoked_at: Option<Timestamp>,
    revoked_by: Option<String>,
}

impl CredentialEntry {
    pub fn new(
        host_id: &str,
        username: &str,
        state: CredentialState,
        revocation: Option<&Revocation>,
    ) -> Self {
        Self {
            host: text::escape_text(host_id),
            state,
            requestor: text::escape_text(username),
            revoked_at: revocation.map(|revocation| revocation.time),
            revoked_by: revocation
                .and_then(|revocation| revocation.user.as_deref())
                .map(text::escape_text),
        }
    }

    fn build_row(&self) -> [Cell; 4] {
        let style = if self.state == CredentialState::Active {
            SUCCESS_STYLE
        } else {
            WARNING_STYLE
        };
        let revoker = self
            .revoked_by
            .as_ref()
            .map_or_default(|user| format!(" by {user}"));
        let account_name = self.requestor.rsplit(':').next().unwrap_or_default();
        [
            self.host.as_str().into(),
            Cell(self.state.to_string(), style),
            account_name.into(),
            self.revoked_at
                .map_or_default(|time| format!("{time}{revoker}"))
                .into(),
        ]
    }
}

#[derive(Serialize)]
pub struct CredentialsReport {
    pub credentials: Vec<CredentialEntry>,
}

impl Report for CredentialsReport {
    fn write(&self, writer: &mut TextWriter) {
        if self.credentials.is_empty() {
            return writer
                .write_line("No host has a credential. `credentials create` issues them.");
        }
        let rows = self.credentials.iter().map(CredentialEntry::build_row);
        writer.write_table(["HOST", "STATE", "ACCOUNT", "REVOKED"], &["ACCOUNT"], rows);
        for state in self
            .credentials
            .iter()
            .map(|entry| entry.state)
            .collect::<BTreeSet<_>>()
        {
            if let Some(explanation) = state.get_explanation() {
                writer.write_blank_line();
                writer.write_paragraph(&format!("{state}: "), WARNING_STYLE, explanation);
            }
        }
    }
}
