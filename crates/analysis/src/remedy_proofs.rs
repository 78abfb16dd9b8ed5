//! Proves the remedies that `approve` and `explain` print for single CSRs.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    sync::Arc,
};

use rules::{
    decision::{Verdict, decide_csr},
    model::{csr::Csr, index::hash_value},
    text,
};

use crate::proof::{Proposal, Simulation};

/// Competing remedies for one host are proven in separate batches. `explain` proves those beyond this many.
const MAX_BATCHES: usize = 3;

pub enum RemedyProof {
    /// What the remedies achieve, as a sentence.
    Proven(String),
    /// Replaces the remedies.
    Withheld(String),
}

/// For each held CSR among `csrs` whose remedies can be applied to a store.
pub fn prove_remedies(simulation: &Simulation, mut csrs: Vec<&Csr>) -> HashMap<Arc<str>, Arc<RemedyProof>> {
    csrs.retain(|csr| simulation.get_outcome(&csr.name).is_some_and(|outcome| outcome.verdict == Verdict::Hold));
    csrs.sort_by_key(|csr| Reverse(csr.spec.created_at));
    let mut proofs = HashMap::new();
    for _ in 0..MAX_BATCHES {
        let (mut proposals, mut deferred) = (Vec::<Proposal>::new(), Vec::new());
        let (mut indexes_by_hash, mut busy_hosts) = (HashMap::<u64, usize>::new(), HashSet::new());
        for csr in csrs {
            let decision = decide_csr(&simulation.store, csr);
            let proposal = Proposal::from_remedies(&decision);
            if proposal.fixes.is_empty() {
                continue;
            }
            let host = decision.host.or(decision.candidate_hosts.first().copied());
            let proposal_hash = hash_value(&(&proposal.fixes, decision.hash_reasons()));
            if let Some(index) = indexes_by_hash.get(&proposal_hash) {
                proposals[*index].targets.extend(proposal.targets);
            } else if busy_hosts.insert(hash_value(&host)) {
                indexes_by_hash.insert(proposal_hash, proposals.len());
                proposals.push(proposal);
            } else {
                deferred.push(csr);
            }
        }
        let (trial, rejections) = simulation.prove_proposals(&proposals.iter().collect::<Vec<_>>());
        for (proposal, rejection) in proposals.iter().zip(rejections) {
            let csr_names = || proposal.targets.iter().map(|(name, _)| name);
            let proof = Arc::new(match (rejection, &trial) {
                (None, Some(trial)) => {
                    let outcomes = trial.describe_outcomes(csr_names().map(|name| &**name));
                    RemedyProof::Proven(format!("Tested on a copy of the objects, this {outcomes}."))
                }
                (rejection, _) => RemedyProof::Withheld(format_rejection(&rejection.unwrap_or_default())),
            });
            proofs.extend(csr_names().map(|name| (name.clone(), proof.clone())));
        }
        csrs = deferred;
    }
    let untested = "This host has newer CSRs that need other fixes. Run `explain` on this CSR for its own.";
    let untested = Arc::new(RemedyProof::Withheld(untested.into()));
    proofs.extend(csrs.into_iter().map(|csr| (csr.name.clone(), untested.clone())));
    proofs
}

pub fn format_rejection(rejection: &str) -> String {
    text::escape_text(&format!(
        "No command is suggested: the usual fix {rejection}. Check which machine has the requested names and addresses; one that several request may be a VIP."
    ))
}
