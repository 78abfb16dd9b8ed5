//! The result of checking one SAN.

use crate::decision::{EvidenceSource, Reason, lookup_evidence::EvidenceResult};

pub(super) enum SanResult<'a> {
    Verified(EvidenceSource<'a>),
    /// `None` if the requestor matches no host, which has its own reason.
    Rejected(Option<Reason<'a>>),
    /// A declaration would make the SAN valid. The first reason is followed by those of the
    /// lookups.
    Undeclared(Vec<Reason<'a>>),
}

impl<'a> SanResult<'a> {
    pub(super) fn from_reason(reason: Reason<'a>) -> Self {
        Self::Rejected(Some(reason))
    }

    /// Tries each source in order, and stops at the first evidence. With none, `reason` leads the
    /// result.
    pub(super) fn from_sources(
        sources: &[&dyn Fn() -> EvidenceResult<'a>],
        reason: Reason<'a>,
    ) -> Self {
        let mut reasons = vec![reason];
        for source in sources {
            match source() {
                Ok(evidence) => return Self::Verified(evidence),
                Err(lookup_reason) => reasons.extend(lookup_reason),
            }
        }
        Self::Undeclared(reasons)
    }
}
