//! Step 2: requires a claim for the CSR's Node name in its host's admission record.
//!
//! A claim is written on the condition that the record has the version that the decision read. So
//! of two writers that chose different names for a host, one gets a conflict.

use jiff::Timestamp;
use rules::{
    decision::{Approved, Attempt, RecordUpdate},
    model::admission_record::Claim,
};

use super::confirm::Confirmed;

/// A confirmed decision whose host is claimed for its Node name.
pub(crate) struct Claimed<'a>(Confirmed<'a>);

impl<'a> Claimed<'a> {
    /// The error is the write that it needs. `message` is the evidence for the record's history.
    pub(crate) fn require_claim(
        confirmed: Confirmed<'a>,
        attempt: Attempt,
        message: &str,
    ) -> Result<Self, Box<RecordUpdate>> {
        let approved = confirmed.get_approved();
        let Some(update) = approved.build_record_update(attempt, Timestamp::now(), message) else {
            // A serving CSR claims nothing.
            return Ok(Self(confirmed));
        };
        // A cached record is part of the confirmed evidence. The response to this writer's own
        // claim counts as a read of it.
        let record = approved
            .get_decision()
            .store
            .get_admission_record(&update.get_key().name);
        match record.and_then(|record| record.get_claim()) {
            Some(claim) if covers_csr(claim, approved, attempt) => Ok(Self(confirmed)),
            _ => Err(Box::new(update)),
        }
    }

    pub(super) fn get_approved(&self) -> &Approved<'a> {
        self.0.get_approved()
    }
}

/// Whether `claim` keeps the host for this CSR, and the CSR is in the history. Another CSR for the
/// same name may have written the claim since.
fn covers_csr(claim: &Claim, approved: &Approved, attempt: Attempt) -> bool {
    let keeps_host = claim.node == *approved.get_node_name()
        && claim.csr_created >= approved.get_creation_time();
    let is_in_history =
        attempt == Attempt::Recorded || claim.csr_uid == approved.get_csr().spec.uid;
    keeps_host && is_in_history
}
