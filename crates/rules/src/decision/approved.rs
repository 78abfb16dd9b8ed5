//! [`Approved`], the only value from which the writer can build an approval.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{Decision, Verdict, decide_csr};
use crate::{
    inventory::Host,
    model::{
        admission_record::format_record_name,
        csr::{BOOTSTRAP_PREFIX, Csr, CsrType},
        name::Name,
        resource::{Key, Kind},
    },
    store::{CsrCategory, ObservedStore, TrackingReader},
};

/// A pending CSR that passes every rule on objects that were observed, not simulated.
pub struct Approved<'a> {
    decision: Decision<'a>,
    host: &'a Host,
    node: &'a Name,
    created_at: Timestamp,
}

pub enum ApprovalResult<'a> {
    Approved(Approved<'a>),
    /// The serving CSR of a recovered Node passes, provided that its client approval is written.
    /// The decision depends on that approval.
    AwaitingClientApproval(Decision<'a>),
    /// It is held or ignored.
    NotApproved(Decision<'a>),
}

/// What consistent reads must confirm before an approval is written.
pub struct RequiredEvidence {
    /// Objects that must have the cached version, or be absent if the cache lacks them.
    pub keys: BTreeSet<Key>,
    /// The newest pending CSR under each of the host's other names: another approver may have
    /// approved it without writing a claim.
    pub competing_csr_keys: Vec<Key>,
    /// Kinds of which a new object could matter although no cached object names it.
    pub complete_kinds: Vec<Kind>,
}

impl ObservedStore {
    /// Decides the CSR `csr_name`. `None` if the store has none of that name.
    pub fn approve_csr(&self, csr_name: &str) -> Option<ApprovalResult<'_>> {
        let csr = self.get_csrs().get(csr_name)?;
        let decision = decide_csr(self, csr);
        let (Verdict::Approve, Some(evidence), Some(node), Some(created_at)) = (
            decision.get_verdict(),
            &decision.evidence,
            &csr.node,
            csr.spec.created_at,
        ) else {
            return Some(ApprovalResult::NotApproved(decision));
        };
        let needs_client_approval =
            csr.csr_type == CsrType::Serving && decision.recovered_node.is_some();
        if needs_client_approval && !TrackingReader::new(self).is_approved_in_this_run(node) {
            return Some(ApprovalResult::AwaitingClientApproval(decision));
        }
        let host = evidence.matched_host.host;
        Some(ApprovalResult::Approved(Approved {
            decision,
            host,
            node,
            created_at,
        }))
    }
}

impl<'a> ApprovalResult<'a> {
    pub fn get_decision(&self) -> &Decision<'a> {
        match self {
            Self::Approved(approved) => &approved.decision,
            Self::AwaitingClientApproval(decision) | Self::NotApproved(decision) => decision,
        }
    }
}

impl<'a> Approved<'a> {
    pub fn get_decision(&self) -> &Decision<'a> {
        &self.decision
    }

    pub fn get_csr(&self) -> &'a Csr {
        self.decision.csr
    }

    pub fn get_host(&self) -> &'a Host {
        self.host
    }

    pub fn get_node_name(&self) -> &'a Name {
        self.node
    }

    pub fn get_creation_time(&self) -> Timestamp {
        self.created_at
    }

    /// The requestor of a serving CSR is authenticated, and could have sent it a moment earlier. So
    /// only a revocation is confirmed for it, and it has `None` if its host has no credential.
    pub fn get_required_evidence(&self) -> Option<RequiredEvidence> {
        let record_key = Key::from_name(
            Kind::AdmissionRecord,
            &format_record_name(&self.host.format_id()),
        );
        if !self.get_csr().is_first_client() {
            return self
                .host
                .has_declared_requestor()
                .then(|| RequiredEvidence {
                    keys: [record_key].into(),
                    competing_csr_keys: Vec::new(),
                    complete_kinds: Vec::new(),
                });
        }
        let mut keys = self.decision.evidence_keys.clone();
        // A record that the store lacks is confirmed by its creation, which fails if it exists.
        if self
            .decision
            .store
            .get_admission_record(&record_key.name)
            .is_some()
        {
            keys.insert(record_key);
        }
        Some(RequiredEvidence {
            keys,
            competing_csr_keys: self.list_competing_csr_keys(),
            complete_kinds: Kind::list_api_kinds()
                .filter(|kind| self.requires_complete_list(*kind))
                .collect(),
        })
    }

    fn requires_complete_list(&self, kind: Kind) -> bool {
        let store = self.decision.store;
        let is_unmatched = self.decision.recovered_node.is_some();
        let username = &*self.get_csr().spec.username;
        let own_username = self
            .host
            .get_requestor()
            .and_then(|requestor| requestor.username.ok());
        let is_unbound_token =
            username.starts_with(BOOTSTRAP_PREFIX) && own_username != Some(username);
        match kind {
            // An Agent names its BareMetalHost.
            Kind::Agent => true,
            // The host's Node could have a name that no list of variants has.
            Kind::Node => is_unmatched || store.uses_dns() || store.has_many_domains(),
            // A new KubeadmConfig would tie this token to another host.
            Kind::KubeadmConfig | Kind::ClusterApiMachine if is_unbound_token => true,
            // Any new machine could match the name.
            _ if is_unmatched => kind.describes_machine(),
            // A new object of this kind would name the host, and could declare a requestor.
            _ => kind.supports_annotations() && kind < self.host.get_key().kind,
        }
    }

    fn list_competing_csr_keys(&self) -> Vec<Key> {
        let node_keys = self
            .decision
            .evidence_keys
            .iter()
            .filter(|key| key.kind == Kind::Node);
        let other_names = node_keys
            .filter_map(|key| Name::parse_node_name(&key.name))
            .filter(|name| name != self.node);
        let (csrs, all_times) = (
            self.decision.store.get_csrs(),
            Timestamp::MIN..=Timestamp::MAX,
        );
        let find_newest_csrs = |name: Name| {
            [
                csrs.find_newest(&name, CsrCategory::ValidClient, all_times.clone()),
                csrs.find_newest_from(&name, &self.get_csr().spec.username, &all_times),
            ]
        };
        let pending = other_names
            .flat_map(find_newest_csrs)
            .flatten()
            .filter(|(_, csr)| csr.is_pending());
        pending
            .map(|(_, csr)| Key::from_name(Kind::Csr, &csr.name))
            .collect()
    }
}
