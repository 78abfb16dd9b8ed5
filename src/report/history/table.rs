//! The default output of `history`: one line for each entry and each revocation, oldest first.

use std::rc::Rc;

use analysis::name_order::{compute_sort_key, find_common_namespace};
use compact_str::CompactString;
use jiff::Timestamp;
use rules::model::name::Name;

use super::HostHistory;
use crate::report::{
    TextWriter,
    text_writer::{Cell, PLAIN, WARNING_STYLE},
};

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Event {
    Join,
    Recovery,
    Revocation,
}

struct Row {
    time: Timestamp,
    host: Rc<str>,
    event: Event,
    node: Option<Name>,
    csr: CompactString,
    /// The user, or else the source of the authorization.
    authorized_by: CompactString,
    requestor: String,
}

#[derive(Default)]
pub(super) struct HistoryTable {
    rows: Vec<Row>,
    errors: Vec<String>,
}

impl HistoryTable {
    /// Keeps no evidence, which is most of a record.
    pub(super) fn add_host(&mut self, history: HostHistory) {
        let host: Rc<str> = history.get_title().into();
        self.errors.extend(
            history
                .errors
                .iter()
                .map(|error| format!("ConfigMap {}: {error}", history.record)),
        );
        self.rows.extend(history.entries.into_iter().map(|entry| {
            Row {
                time: entry.time,
                host: host.clone(),
                event: if entry.recovery.is_some() {
                    Event::Recovery
                } else {
                    Event::Join
                },
                node: Some(entry.node),
                csr: entry.csr.into(),
                authorized_by: entry
                    .recovery
                    .map_or_default(|recovery| recovery.user.unwrap_or(recovery.source).into()),
                requestor: entry.requestor,
            }
        }));
        self.rows.extend(history.revocation.map(|revocation| Row {
            time: revocation.time,
            host,
            event: Event::Revocation,
            node: None,
            csr: CompactString::default(),
            authorized_by: revocation.user.unwrap_or_default().into(),
            requestor: revocation.requestor,
        }));
    }

    pub(super) fn write(mut self, writer: &mut TextWriter) {
        self.rows
            .sort_by_cached_key(|row| (row.time, compute_sort_key(&row.host)));
        let namespace = find_common_namespace(self.rows.iter().map(|row| &*row.host));
        let rows = self.rows.iter().map(|row| {
            let style = if matches!(row.event, Event::Join) {
                PLAIN
            } else {
                WARNING_STYLE
            };
            [
                format!("{:.0}", row.time).into(),
                row.host.strip_prefix(namespace).unwrap_or(&row.host).into(),
                Cell(row.event.to_string(), style),
                row.node.as_ref().map_or("", Name::as_str).into(),
                row.csr.as_str().into(),
                row.authorized_by.as_str().into(),
                row.requestor.as_str().into(),
            ]
        });
        if !self.rows.is_empty() {
            writer.write_table(
                ["TIME", "HOST", "EVENT", "NODE", "CSR", "BY", "REQUESTOR"],
                &["REQUESTOR", "CSR", "BY", "NODE"],
                rows,
            );
        }
        for error in &self.errors {
            writer.write_paragraph("invalid record: ", WARNING_STYLE, error);
        }
        writer.write_blank_line();
    }
}
