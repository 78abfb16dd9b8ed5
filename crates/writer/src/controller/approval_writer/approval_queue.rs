//! The approvals of one priority. A host has one in progress at a time, and hosts take turns, so a
//! flood of approvable CSRs delays only its own host.

use std::{
    collections::{BTreeMap, VecDeque, btree_map::Entry},
    sync::Arc,
};

use rules::model::resource::Key;
use tokio::time::Instant;

use crate::approval::{
    Approval,
    confirm::{CONFIRMATION_TTL, ConfirmationProgress, Epoch},
};

/// Where an approval in progress is. Every step starts from `Ready` with a new decision.
///
/// ```text
///   ┌─────── AwaitingRound ──▶ Confirming ──┐
///   │  ┌──── Claiming ───────────────────┐  │
///   ▲  ▲                                 ▼  ▼
///   └──┴───────────────────────────────── Ready ──▶ Approving
/// ```
pub(super) enum ApprovalState {
    Ready,
    /// The reads that it needs are in the next round.
    AwaitingRound {
        since: Instant,
    },
    /// The round of reads that started this epoch is in flight.
    Confirming {
        epoch: Epoch,
        since: Instant,
    },
    Claiming,
    Approving(Box<Approval>),
}

pub(super) struct HostApprovals {
    /// The CSR whose approval is in progress.
    pub csr_name: Arc<str>,
    pub state: ApprovalState,
    pub confirmation: ConfirmationProgress,
    waiting_csr_names: VecDeque<Arc<str>>,
}

impl HostApprovals {
    fn new(csr_name: Arc<str>, waiting_csr_names: VecDeque<Arc<str>>) -> Self {
        Self {
            csr_name,
            state: ApprovalState::Ready,
            confirmation: ConfirmationProgress::default(),
            waiting_csr_names,
        }
    }
}

#[derive(Default)]
pub(super) struct ApprovalQueue {
    pub hosts: BTreeMap<Key, HostApprovals>,
    /// The hosts whose approval is `Ready`, next first.
    pub ready_hosts: VecDeque<Key>,
    /// Of the claims and approvals in flight.
    pub write_count: usize,
}

impl ApprovalQueue {
    pub(super) fn push(&mut self, host: Key, csr_name: Arc<str>) {
        match self.hosts.entry(host) {
            Entry::Occupied(mut entry) => entry.get_mut().waiting_csr_names.push_back(csr_name),
            Entry::Vacant(entry) => {
                self.ready_hosts.push_back(entry.key().clone());
                entry.insert(HostApprovals::new(csr_name, VecDeque::new()));
            }
        }
    }

    pub(super) fn get_approval_mut(&mut self, host: &Key) -> &mut HostApprovals {
        self.hosts
            .get_mut(host)
            .expect("a host is queued until its approval is finished")
    }

    /// Ends the host's approval in progress, and puts its next one behind the other hosts.
    pub(super) fn finish_approval(&mut self, host: &Key) {
        let Some((
            host,
            HostApprovals {
                mut waiting_csr_names,
                ..
            },
        )) = self.hosts.remove_entry(host)
        else {
            return;
        };
        if let Some(csr_name) = waiting_csr_names.pop_front() {
            self.ready_hosts.push_back(host.clone());
            self.hosts
                .insert(host, HostApprovals::new(csr_name, waiting_csr_names));
        }
    }

    /// Puts an approval whose claim is written before the other hosts, while its reads are fresh.
    pub(super) fn resume_after_claim(&mut self, host: Key) {
        self.get_approval_mut(&host).state = ApprovalState::Ready;
        self.ready_hosts.push_front(host);
    }

    pub(super) fn start_round(&mut self, epoch: Epoch) {
        for approval in self.hosts.values_mut() {
            if let ApprovalState::AwaitingRound { since } = approval.state {
                approval.state = ApprovalState::Confirming { epoch, since };
            }
        }
    }

    pub(super) fn finish_round(&mut self, epoch: Epoch) {
        for (host, approval) in &mut self.hosts {
            if let ApprovalState::Confirming {
                epoch: round_epoch,
                since,
            } = approval.state
                && round_epoch == epoch
            {
                if since.elapsed() >= CONFIRMATION_TTL {
                    approval.confirmation.slow_wait_count += 1;
                }
                approval.state = ApprovalState::Ready;
                self.ready_hosts.push_back(host.clone());
            }
        }
    }
}
