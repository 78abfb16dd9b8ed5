//! Proves fixes before they are suggested: applies a batch of them to one copy of the store and decides again.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
    sync::Arc,
};

use crate::remedy;
use rules::{
    decision::{Code, Decision, Reason, Verdict, decide_csr},
    inventory::Host,
    model::{csr::Csr, index::hash_value, name::Name, node::Node, resource::Key},
    store::{Fix, Store, TrackingReader},
    text,
};
use strum::IntoEnumIterator;

use crate::remedy::Remedy;

/// A batch is repeated without its rejected proposals. After this many rounds, all of it is rejected.
const MAX_ROUNDS: usize = 4;
/// A CSR that already matched a host and gains one of these has lost something to the fix.
const CONFLICT_CODES: [Code; 4] =
    [Code::AmbiguousName, Code::HostAlreadyJoined, Code::NameOfAnotherHost, Code::AddressOfAnotherHost];

/// Fixes that are accepted or rejected together.
#[derive(Default)]
pub struct Proposal {
    pub fixes: Vec<Fix>,
    /// The fixes must remove at least one of these codes from its CSR. Empty for a predicted hold.
    pub targets: Vec<(Arc<str>, Code)>,
}

impl Proposal {
    /// The remedies of `decision` that can be applied to a store.
    pub fn from_remedies(decision: &Decision) -> Self {
        let mut proposal = Self::default();
        for reason in decision.list_reasons() {
            let mut fixes = convert_remedy(decision, reason);
            fixes.retain(|fix| !proposal.fixes.contains(fix));
            if !fixes.is_empty() {
                proposal.fixes.extend(fixes);
                proposal.targets.push((decision.csr.name.clone(), reason.get_code()));
            }
        }
        proposal
    }

    /// Hashes of the records, first labels, domains and addresses that the fixes affect.
    fn list_subjects(&self) -> Vec<u64> {
        let list_for_fix = |fix: &Fix| match fix {
            Fix::TrustDomain(domain) => vec![hash_value(&domain.as_str())],
            Fix::Declare { record, names, addresses } => {
                let values = names.iter().map(hash_label).chain(addresses.iter().map(hash_value));
                values.chain([hash_value(record)]).collect()
            }
            Fix::RecoverHost { record } => vec![hash_value(record)],
            Fix::DeleteNode(name) => vec![hash_label(name)],
            _ => Vec::new(),
        };
        self.fixes.iter().flat_map(list_for_fix).collect()
    }
}

/// The changes that the remedy of `reason` makes. Empty if it is a manual step.
pub fn convert_remedy<'a>(decision: &Decision<'a>, reason: &Reason<'a>) -> Vec<Fix> {
    let declare = |host, names, addresses| Fix::Declare { record: Fix::select_record(host), names, addresses };
    let recover = |host| Fix::RecoverHost { record: Fix::select_record(host) };
    match remedy::get_remedy(decision, reason) {
        Remedy::DeclareNames { host, names } => vec![declare(host, names, remedy::list_unowned_addresses(decision))],
        Remedy::DeclareAddresses { host, addresses } => vec![declare(host, Vec::new(), addresses)],
        Remedy::RecoverHost(host) => vec![recover(host)],
        Remedy::RecoverCsr(csr_name) => vec![Fix::RecoverCsr(csr_name.into())],
        Remedy::RecoverNode(_) => vec![Fix::RecoverAll],
        Remedy::DeleteNode { host, node, needs_recovery } => {
            std::iter::once(Fix::DeleteNode(node.clone())).chain(needs_recovery.then(|| recover(host))).collect()
        }
        _ => Vec::new(),
    }
}

fn hash_label(name: &Name) -> u64 {
    hash_value(&name.get_first_label().unwrap_or(name.as_str()))
}

/// A decision, reduced to what a proof compares.
#[derive(Clone, Copy)]
pub struct Outcome {
    pub verdict: Verdict,
    code_bits: u128,
    /// The hash of the key of the matched host.
    host_hash: Option<u64>,
}

impl Outcome {
    fn from_decision(decision: &Decision) -> Self {
        let code_bits = decision.list_reasons().fold(0, |bits, reason| bits | 1 << reason.get_code() as u32);
        Self {
            verdict: decision.get_verdict(),
            code_bits,
            host_hash: decision.host.map(|host| hash_value(host.get_key())),
        }
    }

    pub fn has_code(self, code: Code) -> bool {
        self.code_bits & 1 << code as u32 != 0
    }

    fn is_worse_than(self, before: Self) -> bool {
        before.verdict == Verdict::Approve && self.verdict != Verdict::Approve
            || before.host_hash.is_some()
                && CONFLICT_CODES.iter().any(|code| self.has_code(*code) && !before.has_code(*code))
    }
}

/// A store with the fixes accepted so far, and the outcome of each pending CSR in it.
pub struct Simulation<'a> {
    pub store: Cow<'a, Store>,
    /// In order of name.
    outcomes: Vec<(&'a Csr, Outcome)>,
}

impl<'a> Simulation<'a> {
    pub fn new(store: &'a Store) -> Self {
        let pending = store.get_csrs().iter().filter(|csr| csr.is_pending());
        let outcomes = pending.map(|csr| (csr, Outcome::from_decision(&decide_csr(store, csr)))).collect();
        Self { store: Cow::Borrowed(store), outcomes }
    }

    /// The hosts that are matched by a CSR whose outcome passes `filter`.
    pub fn list_matched_hosts(&self, filter: impl Fn(Outcome) -> bool) -> impl Iterator<Item = &Host> {
        let outcomes = self.outcomes.iter().map(|(_, outcome)| *outcome).filter(|outcome| filter(*outcome));
        let hashes: HashSet<u64> = outcomes.filter_map(|outcome| outcome.host_hash).collect();
        self.store.get_inventory().list_hosts().filter(move |host| hashes.contains(&hash_value(host.get_key())))
    }

    /// The hosts that a pending CSR matches, nearly matches or matches ambiguously, unless the CSR is ignored.
    pub fn collect_requested_hosts(&self) -> HashSet<&Key> {
        let matched = self.list_matched_hosts(|outcome| outcome.verdict != Verdict::Ignore);
        let mut keys: HashSet<&Key> = matched.map(Host::get_key).collect();
        let mut names = HashSet::new();
        for csr in self.list_csrs(|outcome| outcome.verdict == Verdict::Hold && outcome.host_hash.is_none()) {
            let Some(name) = csr.node.as_ref().filter(|name| names.insert(*name)) else { continue };
            keys.extend(decide_csr(&self.store, csr).candidate_hosts.into_iter().map(Host::get_key));
            keys.extend(TrackingReader::new(&self.store).find_hosts_by_name(name).list_hosts().map(Host::get_key));
        }
        keys
    }

    pub fn get_outcome(&self, csr_name: &str) -> Option<Outcome> {
        let index = self.outcomes.binary_search_by_key(&csr_name, |(csr, _)| &*csr.name).ok()?;
        Some(self.outcomes[index].1)
    }

    pub fn list_csrs(&self, filter: impl Fn(Outcome) -> bool) -> impl Iterator<Item = &'a Csr> {
        self.outcomes.iter().filter(move |(_, outcome)| filter(*outcome)).map(|(csr, _)| *csr)
    }

    /// Returns the simulation with the accepted proposals, if there are any, and why each other one is rejected. A
    /// reason completes "The fix ...".
    pub fn prove_proposals(&self, proposals: &[&Proposal]) -> (Option<Self>, Vec<Option<String>>) {
        let mut rejections: Vec<Option<String>> = vec![None; proposals.len()];
        for _ in 0..MAX_ROUNDS {
            let indexes: Vec<usize> = (0..proposals.len()).filter(|index| rejections[*index].is_none()).collect();
            if indexes.is_empty() {
                break;
            }
            let mut store = Store::clone(&self.store);
            indexes.iter().flat_map(|index| &proposals[*index].fixes).for_each(|fix| store.apply_fix(fix));
            store.apply_pending_changes();
            let mut fixes = indexes.iter().flat_map(|index| &proposals[*index].fixes);
            let has_only_ranges = fixes.all(|fix| matches!(fix, Fix::AddAddressRange(_)));
            let decide_again = |&(csr, outcome): &(&'a Csr, Outcome)| {
                // A range is evidence only for IP SANs.
                let is_unaffected = has_only_ranges && csr.parsed.addresses.is_empty();
                (csr, if is_unaffected { outcome } else { Outcome::from_decision(&decide_csr(&store, csr)) })
            };
            let trial = Self { outcomes: self.outcomes.iter().map(decide_again).collect(), store: Cow::Owned(store) };
            let harms = self.find_regressions(&trial);
            for index in &indexes {
                rejections[*index] = trial.find_rejection(proposals[*index], &harms);
            }
            if indexes.iter().all(|index| rejections[*index].is_none()) {
                let Some(harm) = harms.values().min() else { return (Some(trial), rejections) };
                indexes.iter().for_each(|index| rejections[*index] = Some(harm.to_string()));
            }
        }
        rejections.iter_mut().for_each(|slot| _ = slot.get_or_insert_with(|| "conflicts with other fixes".into()));
        (None, rejections)
    }

    fn find_rejection(&self, proposal: &Proposal, harms: &HashMap<u64, Arc<str>>) -> Option<String> {
        if let Some(harm) = proposal.list_subjects().iter().find_map(|subject| harms.get(subject)) {
            return Some(harm.to_string());
        }
        let is_resolved =
            |(name, code): &(Arc<str>, Code)| self.get_outcome(name).is_some_and(|outcome| !outcome.has_code(*code));
        let (_, code) = proposal.targets.first().filter(|_| !proposal.targets.iter().any(is_resolved))?;
        Some(format!("would not resolve {code}"))
    }

    /// What `trial` takes from a CSR or a Node, by the hash of each subject that may have caused it.
    fn find_regressions(&self, trial: &Self) -> HashMap<u64, Arc<str>> {
        let mut harms = HashMap::new();
        let list_name_subjects = |name: &Name| [hash_label(name), hash_value(&name.get_domain().unwrap_or_default())];
        for ((csr, before), (_, after)) in self.outcomes.iter().zip(&trial.outcomes) {
            if after.is_worse_than(*before) {
                let host = decide_csr(&self.store, csr).host;
                let names = csr.parsed.dns_names.iter().filter_map(|san| Name::parse_dns_name(san));
                let subjects = (names.chain(csr.node.clone()).flat_map(|name| list_name_subjects(&name)))
                    .chain(csr.parsed.addresses.iter().map(hash_value))
                    .chain(host.map(|host| hash_value(&Fix::select_record(host))));
                let harm: Arc<str> = format!("would block a CSR of host {}", text::format_list(host)).into();
                harms.extend(subjects.map(|subject| (subject, harm.clone())));
            }
        }
        for node in self.store.get_nodes().values() {
            if let Some((host, value)) = find_lost_value(&self.store, &trial.store, node) {
                let harm: Arc<str> = format!("would take {value} from host {host}, whose Node uses it").into();
                let subjects = list_name_subjects(&node.name).into_iter().chain(node.addresses.iter().map(hash_value));
                harms.extend(subjects.map(|subject| (subject, harm.clone())));
            }
        }
        harms
    }

    /// What becomes of the CSRs in `csr_names`, as a clause that starts with a verb.
    pub fn describe_outcomes<'n>(&self, csr_names: impl Iterator<Item = &'n str>) -> String {
        let outcomes: Vec<Outcome> =
            csr_names.collect::<HashSet<_>>().into_iter().filter_map(|name| self.get_outcome(name)).collect();
        let count_verdict = |verdict| outcomes.iter().filter(|outcome| outcome.verdict == verdict).count();
        let approved = format!("approves {}", text::format_count(count_verdict(Verdict::Approve), "CSR"));
        let codes = Code::iter().filter(|code| outcomes.iter().any(|outcome| outcome.has_code(*code)));
        match count_verdict(Verdict::Hold) {
            0 => approved,
            held_count => format!("{approved}, and leaves {held_count} held for {}", text::format_list(codes)),
        }
    }
}

/// The name or address of `node` that belongs to its host in `before` and not in `after`.
fn find_lost_value<'a>(before: &'a Store, after: &Store, node: &Node) -> Option<(&'a Host, String)> {
    let (before, after) = (TrackingReader::new(before), TrackingReader::new(after));
    let host = before.find_hosts_by_name(&node.name).get_only_host()?;
    let is_host = |owner: Option<&Host>| owner.is_some_and(|owner| owner.get_key() == host.get_key());
    if !is_host(after.find_hosts_by_name(&node.name).get_only_host()) {
        return Some((host, node.name.to_string()));
    }
    let mut addresses = node.addresses.iter();
    let lost = addresses.find(|ip| !is_host(after.find_sole_owner(**ip)) && is_host(before.find_sole_owner(**ip)))?;
    Some((host, lost.to_string()))
}
