//! Phrases for evidence, host status and passed checks. The caller escapes them.

use rules::{
    decision::{Decision, IgnoreReason, PassedCheck},
    inventory::{Host, RecordCondition},
    model::csr::CsrType,
    store::HostSet,
    text::{self, quote_text},
};

use crate::source_text::format_source;

/// The hosts of `hosts` other than `except`, each as `format_host` gives it.
pub fn format_other_hosts<'a>(
    hosts: &HostSet<'a>,
    except: Option<&Host>,
    format_host: impl Fn(&'a Host) -> String,
) -> String {
    let others = hosts
        .list_hosts()
        .filter(|host| except.is_none_or(|except| !except.is_same(host)));
    text::format_counted_list(
        others.map(format_host),
        except.map_or(hosts.len(), |except| hosts.count_others(except)),
    )
}

/// One sentence for each error message in the host's objects.
pub fn list_host_errors(host: &Host) -> impl Iterator<Item = String> {
    host.list_records().flat_map(|record| {
        record
            .conditions
            .iter()
            .filter_map(|condition| match condition {
                RecordCondition::Error(error) => {
                    Some(format!("{} reports {}.", record.key, quote_text(error)))
                }
                _ => None,
            })
    })
}

pub fn format_passed_check(decision: &Decision, check: &PassedCheck) -> String {
    let csr = decision.csr;
    match check {
        PassedCheck::Requestor => {
            let identity = match csr.csr_type {
                CsrType::Serving => "a node",
                CsrType::UnknownClient => "a host's requestor",
                _ => "a bootstrap identity",
            };
            format!(
                "spec.username {} is {identity}",
                quote_text(&csr.spec.username)
            )
        }
        PassedCheck::HostRequestor(requestor) => format!("requested by the host's own {requestor}"),
        PassedCheck::RequestorWaived(source) => {
            format!("the host's requestor is waived by {source}")
        }
        PassedCheck::UnmatchedNode { name, addresses } => format!(
            "recovery of Node {name} authorized by --recover, with the addresses that its kubelet \
             wrote: {}",
            text::format_list(*addresses)
        ),
        PassedCheck::RegisteredNode(name) => {
            format!("Node {name} is registered (policy trustRegisteredNodes)")
        }
        PassedCheck::WellFormed => format!(
            "spec.request is signed by its own {} key, with a kubelet's subject and usages",
            csr.parsed.key_type
        ),
        PassedCheck::HostLive(host) => format!("host {host} is live"),
        PassedCheck::NotJoined(host) => {
            format!(
                "no Node matches host {host}, and no status.nodeRef of this installation is set"
            )
        }
        PassedCheck::NotClaimed(host) => format!("no other name has a prior claim to host {host}"),
        PassedCheck::NodeName { name, source } => {
            format!("{name} {}", format_source(decision, Some(name), source))
        }
        PassedCheck::InTime { end, is_retry } => {
            let prefix = if *is_retry { "a retry of a CSR " } else { "" };
            format!(
                "{prefix}created inside the join window, which ends at {} ({end})",
                end.time
            )
        }
        PassedCheck::Recovery(source) => format!("recovery authorized by {source}"),
        PassedCheck::DnsSan { name, source } => {
            format!("{name} ({})", format_source(decision, Some(name), source))
        }
        PassedCheck::IpSan { address, source } => {
            format!("{address} ({})", format_source(decision, None, source))
        }
    }
}

pub fn format_ignore_reason(decision: &Decision, reason: IgnoreReason) -> String {
    let csr = decision.csr;
    match reason {
        IgnoreReason::Settled(condition_type) => {
            format!("The CSR already has the condition {condition_type}.")
        }
        IgnoreReason::NotOurs => format!(
            "The CSR is not a kubelet's: signer {}, requestor {}.",
            quote_text(&csr.spec.signer),
            quote_text(&csr.spec.username)
        ),
        IgnoreReason::ClientRenewal => {
            "Kubernetes approves a node's client renewals itself.".into()
        }
        IgnoreReason::SwitchedOff if csr.csr_type == CsrType::Serving => {
            "The policy has approveServing: false.".into()
        }
        IgnoreReason::SwitchedOff => "The policy has approveClient: false.".into(),
        IgnoreReason::Leftover { node, joined_at } => {
            format!("The CSR was created before Node {node} joined at {joined_at}.")
        }
        IgnoreReason::Superseded if csr.is_first_client() => {
            "The requestor sent another CSR for this name at least 15 minutes later. By then a \
             kubelet has discarded this one's key."
                .into()
        }
        IgnoreReason::Superseded => format!(
            "The requestor has several newer CSRs with many SANs, so {} of this one were not \
             checked. A kubelet waits only for its newest CSR.",
            text::format_count(csr.parsed.dropped_san_count, "SAN")
        ),
    }
}
