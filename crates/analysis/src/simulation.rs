//! Simulates fixes before they are suggested: applies a batch of them to one copy of the store,
//! and decides every pending CSR again.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
    sync::Arc,
};

use rules::{
    decision::{Code, Decision, Verdict, decide_csr},
    inventory::Host,
    model::{csr::Csr, index::hash_value, name::Name, node::Node, resource::Key},
    store::{Fix, Store, TrackingReader},
    text,
};
use strum::IntoEnumIterator;

/// A batch is repeated without its rejected proposals. After this many rounds, all of it is
/// rejected.
const MAX_ROUNDS: usize = 4;
/// A CSR that already matched a host and gains one of these has lost something to the fix.
const CONFLICT_CODES: [Code; 4] = [
    Code::AmbiguousName,
    Code::HostAlreadyJoined,
    Code::NameOfAnotherHost,
    Code::AddressOfAnotherHost,
];

/// Fixes that are accepted or rejected together.
#[derive(Clone, Default)]
pub(crate) struct Proposal {
    pub fixes: Vec<Fix>,
    /// The fixes must remove at least one of these codes from its CSR. Empty for a predicted hold.
    pub targets: Vec<(Arc<str>, Code)>,
}

impl Proposal {
    /// Hashes of the records, first labels, domains and addresses that the fixes affect.
    fn list_subjects(&self) -> Vec<u64> {
        let list_for_fix = |fix: &Fix| match fix {
            Fix::TrustDomain(domain) => vec![hash_value(&domain.as_str())],
            Fix::Declare {
                record,
                names,
                addresses,
            } => {
                let values = names
                    .iter()
                    .map(hash_label)
                    .chain(addresses.iter().map(hash_value));
                values.chain([hash_value(record)]).collect()
            }
            Fix::ListHost {
                name, addresses, ..
            } => addresses
                .iter()
                .map(hash_value)
                .chain([hash_label(name)])
                .collect(),
            Fix::RecoverHost(selector) => vec![hash_value(selector)],
            Fix::DeleteNode(name) => vec![hash_label(name)],
            _ => Vec::new(),
        };
        self.fixes.iter().flat_map(list_for_fix).collect()
    }
}

/// Why a proposal is not suggested.
#[derive(Clone)]
pub(crate) enum Rejection {
    /// It completes "The fix ...".
    Regression(Arc<str>),
    /// The CSR would still be held for these codes.
    Ineffective(Vec<Code>),
}

impl Rejection {
    /// Safe to print.
    pub(crate) fn format_advice(&self) -> String {
        let explanation = match self {
            Self::Regression(regression) => format!(
                "{regression}. Check which machine has the requested names and addresses; one \
                 that several request may be a VIP"
            ),
            Self::Ineffective(codes) if codes.is_empty() => "would approve no CSR".into(),
            Self::Ineffective(codes) => {
                format!("would leave the CSR held for {}", text::format_list(codes))
            }
        };
        text::escape_text(&format!(
            "No command is suggested: the usual fix {explanation}."
        ))
    }
}

fn hash_label(name: &Name) -> u64 {
    hash_value(&name.get_first_label().unwrap_or(name.as_str()))
}

/// A decision, reduced to what a simulation compares.
#[derive(Clone, Copy)]
pub struct Outcome {
    pub verdict: Verdict,
    code_bits: u128,
    /// The hash of the key of the matched host.
    host_hash: Option<u64>,
}

impl Outcome {
    fn from_decision(decision: &Decision) -> Self {
        let code_bits = decision
            .list_reasons()
            .fold(0, |bits, reason| bits | 1 << reason.get_code() as u32);
        Self {
            verdict: decision.get_verdict(),
            code_bits,
            host_hash: decision.host.map(|host| hash_value(host.get_key())),
        }
    }

    pub fn has_code(self, code: Code) -> bool {
        self.code_bits & 1 << code as u32 != 0
    }

    pub(crate) fn list_codes(self) -> Vec<Code> {
        Code::iter().filter(|code| self.has_code(*code)).collect()
    }

    fn is_worse_than(self, before: Self) -> bool {
        let is_blocked = before.verdict == Verdict::Approve && self.verdict != Verdict::Approve;
        let has_new_conflict = CONFLICT_CODES
            .iter()
            .any(|code| self.has_code(*code) && !before.has_code(*code));
        is_blocked || before.host_hash.is_some() && has_new_conflict
    }
}

/// A store with the fixes accepted so far, and the outcome of each pending CSR in it.
#[derive(Clone)]
pub struct Simulation<'a> {
    pub store: Cow<'a, Store>,
    /// In order of name.
    outcomes: Vec<(&'a Csr, Outcome)>,
}

impl<'a> Simulation<'a> {
    /// The simulation lacks the `--recover` of this run, as a suggested command does.
    pub fn new(store: &'a Store) -> Self {
        let pending = store.get_csrs().iter().filter(|csr| csr.is_pending());
        let mut store = Cow::Borrowed(store);
        if store.settings.recovery.is_some() {
            store.to_mut().settings.recovery = None;
        }
        let outcomes = pending
            .map(|csr| (csr, Outcome::from_decision(&decide_csr(&store, csr))))
            .collect();
        Self { store, outcomes }
    }

    pub(crate) fn apply_fixes(&self, fixes: &[&Fix]) -> Self {
        let mut store = Store::clone(&self.store);
        fixes.iter().for_each(|fix| store.apply_fix(fix));
        store.apply_pending_changes();
        let has_only_ranges = fixes
            .iter()
            .all(|fix| matches!(fix, Fix::AddAddressRange(_)));
        let decide_again = |&(csr, outcome): &(&'a Csr, Outcome)| {
            // A range is evidence only for IP SANs.
            let is_unaffected = has_only_ranges && csr.parsed.addresses.is_empty();
            (
                csr,
                if is_unaffected {
                    outcome
                } else {
                    Outcome::from_decision(&decide_csr(&store, csr))
                },
            )
        };
        Self {
            outcomes: self.outcomes.iter().map(decide_again).collect(),
            store: Cow::Owned(store),
        }
    }

    /// The hosts that are matched by a CSR whose outcome passes `filter`.
    pub fn list_matched_hosts(
        &self,
        filter: impl Fn(Outcome) -> bool,
    ) -> impl Iterator<Item = &Host> {
        let outcomes = self
            .outcomes
            .iter()
            .map(|(_, outcome)| *outcome)
            .filter(|outcome| filter(*outcome));
        let hashes: HashSet<u64> = outcomes.filter_map(|outcome| outcome.host_hash).collect();
        self.store
            .get_inventory()
            .list_hosts()
            .filter(move |host| hashes.contains(&hash_value(host.get_key())))
    }

    /// The hosts that a pending CSR matches, nearly matches or matches ambiguously, unless the CSR
    /// is ignored.
    pub fn collect_requested_hosts(&self) -> HashSet<&Key> {
        let matched = self.list_matched_hosts(|outcome| outcome.verdict != Verdict::Ignore);
        let mut keys: HashSet<&Key> = matched.map(Host::get_key).collect();
        let mut names = HashSet::new();
        for csr in self
            .list_csrs(|outcome| outcome.verdict == Verdict::Hold && outcome.host_hash.is_none())
        {
            let Some(name) = csr.node.as_ref().filter(|name| names.insert(*name)) else {
                continue;
            };
            keys.extend(
                decide_csr(&self.store, csr)
                    .candidate_hosts
                    .into_iter()
                    .map(Host::get_key),
            );
            keys.extend(
                TrackingReader::new(&self.store)
                    .find_hosts_by_name(name)
                    .list_hosts()
                    .map(Host::get_key),
            );
        }
        keys
    }

    pub fn get_outcome(&self, csr_name: &str) -> Option<Outcome> {
        let index = self
            .outcomes
            .binary_search_by_key(&csr_name, |(csr, _)| &*csr.name)
            .ok()?;
        Some(self.outcomes[index].1)
    }

    pub fn list_csrs(&self, filter: impl Fn(Outcome) -> bool) -> impl Iterator<Item = &'a Csr> {
        self.outcomes
            .iter()
            .filter(move |(_, outcome)| filter(*outcome))
            .map(|(csr, _)| *csr)
    }

    /// Returns the simulation with the accepted proposals, if there are any, and why each other one
    /// is rejected.
    pub(crate) fn simulate_proposals(
        &self,
        proposals: &[&Proposal],
    ) -> (Option<Self>, Vec<Option<Rejection>>) {
        let mut rejections: Vec<Option<Rejection>> = vec![None; proposals.len()];
        let mut remaining_regression: Arc<str> = "conflicts with other fixes".into();
        for _ in 0..MAX_ROUNDS {
            let indexes: Vec<usize> = (0..proposals.len())
                .filter(|index| rejections[*index].is_none())
                .collect();
            if indexes.is_empty() {
                break;
            }
            let fixes: Vec<&Fix> = indexes
                .iter()
                .flat_map(|index| &proposals[*index].fixes)
                .collect();
            let trial = self.apply_fixes(&fixes);
            let regressions = self.find_regressions(&trial);
            for index in &indexes {
                rejections[*index] = trial.find_rejection(proposals[*index], &regressions);
            }
            if indexes.iter().all(|index| rejections[*index].is_none()) {
                let Some(regression) = regressions.into_values().min() else {
                    return (Some(trial), rejections);
                };
                // No single proposal explains it.
                remaining_regression = regression;
                break;
            }
        }
        for rejection in &mut rejections {
            rejection.get_or_insert_with(|| Rejection::Regression(remaining_regression.clone()));
        }
        (None, rejections)
    }

    fn find_rejection(
        &self,
        proposal: &Proposal,
        regressions: &HashMap<u64, Arc<str>>,
    ) -> Option<Rejection> {
        if let Some(regression) = proposal
            .list_subjects()
            .iter()
            .find_map(|subject| regressions.get(subject))
        {
            return Some(Rejection::Regression(regression.clone()));
        }
        let is_resolved = |(name, code): &(Arc<str>, Code)| {
            self.get_outcome(name)
                .is_some_and(|outcome| !outcome.has_code(*code))
        };
        if proposal.targets.iter().any(is_resolved) {
            return None;
        }
        proposal
            .targets
            .first()
            .map(|(_, code)| Rejection::Ineffective(vec![*code]))
    }

    /// What `trial` takes from a CSR or a Node, by the hash of each subject that may have caused
    /// it.
    fn find_regressions(&self, trial: &Self) -> HashMap<u64, Arc<str>> {
        let mut regressions = HashMap::new();
        let list_name_subjects = |name: &Name| {
            [
                hash_label(name),
                hash_value(&name.get_domain().unwrap_or_default()),
            ]
        };
        for ((csr, before), (_, after)) in self.outcomes.iter().zip(&trial.outcomes) {
            if after.is_worse_than(*before) {
                let host = decide_csr(&self.store, csr).host;
                let names = csr
                    .parsed
                    .dns_names
                    .iter()
                    .filter_map(|san| Name::parse_dns_name(san));
                let subjects = (names
                    .chain(csr.node.clone())
                    .flat_map(|name| list_name_subjects(&name)))
                .chain(csr.parsed.addresses.iter().map(hash_value))
                .chain(host.into_iter().flat_map(list_host_subjects));
                let regression: Arc<str> =
                    format!("would block a CSR of host {}", text::format_list(host)).into();
                regressions.extend(subjects.map(|subject| (subject, regression.clone())));
            }
        }
        for node in self.store.get_nodes().values() {
            if let Some((host, value)) = find_lost_value(&self.store, &trial.store, node) {
                let regression: Arc<str> =
                    format!("would take {value} from host {host}, whose Node uses it").into();
                let subjects = list_name_subjects(&node.name)
                    .into_iter()
                    .chain(node.addresses.iter().map(hash_value));
                regressions.extend(subjects.map(|subject| (subject, regression.clone())));
            }
        }
        regressions
    }

    /// What becomes of the CSRs in `csr_names`, as a clause that starts with a verb.
    pub fn describe_outcomes<'n>(&self, csr_names: impl Iterator<Item = &'n str>) -> String {
        let outcomes: Vec<Outcome> = csr_names
            .collect::<HashSet<_>>()
            .into_iter()
            .filter_map(|name| self.get_outcome(name))
            .collect();
        let count_verdict = |verdict| {
            outcomes
                .iter()
                .filter(|outcome| outcome.verdict == verdict)
                .count()
        };
        let approved = format!(
            "approves {}",
            text::format_count(count_verdict(Verdict::Approve), "CSR")
        );
        let codes =
            Code::iter().filter(|code| outcomes.iter().any(|outcome| outcome.has_code(*code)));
        match count_verdict(Verdict::Hold) {
            0 => approved,
            held_count => format!(
                "{approved}, and leaves {held_count} held for {}",
                text::format_list(codes)
            ),
        }
    }
}

fn list_host_subjects(host: &Host) -> [u64; 2] {
    [
        hash_value(&Fix::select_record(host)),
        hash_value(&host.format_id()),
    ]
}

/// The name or address of `node` that belongs to its host in `before` and not in `after`.
fn find_lost_value<'a>(
    before: &'a Store,
    after: &Store,
    node: &Node,
) -> Option<(&'a Host, String)> {
    let (before, after) = (TrackingReader::new(before), TrackingReader::new(after));
    let host = before.find_hosts_by_name(&node.name).get_only_host()?;
    let is_host =
        |owner: Option<&Host>| owner.is_some_and(|owner| owner.get_key() == host.get_key());
    if !is_host(after.find_hosts_by_name(&node.name).get_only_host()) {
        return Some((host, node.name.to_string()));
    }
    let mut addresses = node.addresses.iter();
    let lost = addresses.find(|ip| {
        !is_host(after.find_sole_owner(**ip)) && is_host(before.find_sole_owner(**ip))
    })?;
    Some((host, lost.to_string()))
}
