//! Suggests the hosts that an unmatched name may belong to. For people only: no decision reads it.

use rules::{
    decision::{Code, Decision},
    inventory::{Host, dedup_evidence},
    store::TrackingReader,
};

use crate::{identification::HostIdentifier, simulation::Simulation};

const MAX_CANDIDATES: usize = 3;
/// Of the normalized Levenshtein similarity. Below this, two names are treated as unrelated.
const MIN_SIMILARITY: f64 = 0.5;

pub struct Candidate<'a> {
    pub host: &'a Host,
    pub description: String,
    /// False if declaring the name on `host` would displace the machine that it describes.
    pub is_plausible: bool,
}

pub struct HostSuggester<'a> {
    reader: TrackingReader<'a>,
    identifier: HostIdentifier<'a>,
    /// The live hosts.
    hosts: Vec<&'a Host>,
}

pub fn applies_to(decision: &Decision) -> bool {
    decision
        .list_reasons()
        .any(|reason| reason.get_code() == Code::NoMatchingHost)
}

impl<'a> HostSuggester<'a> {
    pub fn new(simulation: &'a Simulation) -> Self {
        let hosts = simulation
            .store
            .get_inventory()
            .list_hosts()
            .filter(|host| host.is_live())
            .collect();
        Self {
            reader: TrackingReader::new(&simulation.store),
            identifier: HostIdentifier::new(simulation),
            hosts,
        }
    }

    /// Best first: hosts that something ties to the CSR, then those that no Node or CSR matches,
    /// then by similarity of name.
    pub fn list_candidates(&self, decision: &Decision) -> Vec<Candidate<'a>> {
        let csr = decision.csr;
        let (Some(name), true) = (&csr.node, applies_to(decision)) else {
            return Vec::new();
        };
        let indications = self.identifier.list_indications(csr, name);
        let requested_label = name.get_first_label().unwrap_or(name.as_str());
        let mut scored = Vec::new();
        for &host in &self.hosts {
            let get_similarity =
                |label: &str| strsim::normalized_levenshtein(requested_label, label);
            let labels = dedup_evidence(host.list_all_names())
                .filter_map(|name| name.value.get_first_label());
            let best = labels.map(get_similarity).fold(0.0, f64::max);
            let indication = indications
                .iter()
                .find(|(other, _)| other.is_same(host))
                .map(|(_, found)| *found);
            let is_free = !self.identifier.is_host_in_use(host, name);
            if indication.is_some() || is_free || best >= MIN_SIMILARITY {
                let score =
                    best + f64::from(u8::from(is_free) + 4 * u8::from(indication.is_some()));
                scored.push((score, host, is_free, indication));
            }
        }
        scored.sort_unstable_by(|a, b| {
            b.0.total_cmp(&a.0)
                .then_with(|| a.1.get_key().cmp(b.1.get_key()))
        });
        let candidates =
            scored
                .into_iter()
                .take(MAX_CANDIDATES)
                .map(|(_, host, is_free, indication)| {
                    let names = rules::text::format_list(
                        dedup_evidence(host.list_all_names()).map(|name| name.value),
                    );
                    let state = match (self.reader.find_nodes_of_host(host).is_empty(), is_free) {
                        (false, _) => "already joined",
                        (true, true) => "no Node yet",
                        (true, false) => {
                            "its CSRs, provisioning time or nodeRef indicate a different machine"
                        }
                    };
                    let note = indication.map_or_default(|indication| indication.describe() + "; ");
                    // An indication for one host rules out the others.
                    let is_plausible = is_free && (indication.is_some() || indications.is_empty());
                    Candidate {
                        host,
                        description: format!("{note}named {names}; {state}"),
                        is_plausible,
                    }
                });
        candidates.collect()
    }
}
