//! The causes that no planned fix resolves: every other way in which a kubelet lacks a certificate.
//!
//! The specific causes are collected first. A host that one of them explains is left out of the
//! general ones, such as "sent no CSR".

mod approval_failures;
mod cause_list;
mod csr_series;
mod csrs;
mod hosts;
mod nodes;
mod predictions;
mod root_causes;

use jiff::{SignedDuration, Timestamp};
use rules::{
    model::{csr::CsrType, name::Name, node::Node},
    store::{Store, TrackingReader},
};

pub use self::approval_failures::ApprovalFailures;
use self::{cause_list::CauseList, csr_series::CsrSeries};
use super::{Cause, DiagnosisInputs};
use crate::{distribution::Distribution, host_status::ClusterStatus, remedy_text::get_cli_name};

/// An approver and the signer each normally need less than a second.
const RESPONSE_TIMEOUT: SignedDuration = SignedDuration::from_secs(30);
/// For a new Node to get its addresses and request its serving certificate.
const NODE_STARTUP_TIMEOUT: SignedDuration = SignedDuration::from_mins(2);

/// `fixed_store` is `store` with the planned fixes, which may match a CSR or a Node to a host.
pub fn list_causes(store: &Store, fixed_store: &Store, inputs: &DiagnosisInputs) -> Vec<Cause> {
    let has_serving_csr = store
        .get_csrs()
        .iter()
        .any(|csr| csr.csr_type == CsrType::Serving);
    let distribution = Distribution::detect(store);
    let context = Context {
        store,
        status: ClusterStatus::new(fixed_store, inputs.now),
        series: csr_series::list_unanswered_series(store),
        inputs,
        distribution,
        uses_serving_certificates: has_serving_csr || distribution == Distribution::OpenShift,
    };
    let mut causes = CauseList::default();
    hosts::add_revoked_hosts(&context, &mut causes);
    root_causes::add_causes(&context, &mut causes);
    csrs::add_causes(&context, &mut causes);
    nodes::add_causes(&context, &mut causes);
    hosts::add_causes(&context, &mut causes);
    predictions::add_causes(&context, &mut causes);
    causes
        .into_causes()
        .chain(approval_failures::describe_failures(&context))
        .collect()
}

struct Context<'a> {
    /// As it was read.
    store: &'a Store,
    /// With the planned fixes.
    status: ClusterStatus<'a>,
    series: Vec<CsrSeries<'a>>,
    inputs: &'a DiagnosisInputs,
    distribution: Distribution,
    /// Whether kubelets are known to have `serverTLSBootstrap`.
    uses_serving_certificates: bool,
}

impl<'a> Context<'a> {
    /// Zero if `time` is unknown.
    fn get_age(&self, time: Option<Timestamp>) -> SignedDuration {
        time.map_or_default(|time| self.inputs.now.duration_since(time))
    }

    /// The ID of the host that `name` matches, or else `name`.
    fn format_subject(&self, name: &Name) -> String {
        let host = TrackingReader::new(self.status.store)
            .find_hosts_by_name(name)
            .get_only_host();
        host.map_or_else(|| name.to_string(), ToString::to_string)
    }

    /// The Nodes of the expected hosts and those that match no host, each with its subject.
    fn list_nodes(&self) -> impl Iterator<Item = (&'a Node, String)> {
        let hosts = self
            .status
            .hosts
            .iter()
            .filter(|progress| progress.is_expected());
        let matched =
            hosts.filter_map(|progress| Some((progress.node?, progress.host.to_string())));
        matched.chain(
            self.status
                .unmatched_nodes
                .iter()
                .map(|node| (*node, node.name.to_string())),
        )
    }

    /// A command of kubectl or oc for the cluster of the CSRs.
    fn format_command(&self, arguments: &str) -> String {
        format!(
            "{}{} {arguments}",
            get_cli_name(self.store),
            self.inputs.other_approvers.cluster_flags
        )
    }
}
