//! Matches a requested name to hosts. `match_name` is the only definition of the match tiers.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{
    HostSet, TrackingReader,
    match_cache::HostQuery,
    match_rank::{LiveMatches, MatchRank, MatchTier},
};
use crate::{
    inventory::{Evidence, Host, HostStatus, RecordCondition},
    model::{index::IndexKey, name::Name, node::Node},
};

/// Whether a host with more names than this is active is cached.
const MAX_UNCACHED_NAMES: usize = 32;

#[derive(Clone, Copy)]
struct NameMatch<'a> {
    slot: usize,
    host: &'a Host,
    rank: MatchRank,
}

impl<'a> TrackingReader<'a> {
    /// How `name` matches `host`, regardless of other hosts.
    fn match_name(&self, name: &Name, host: &'a Host) -> Option<(MatchRank, Evidence<'a, Name>)> {
        let rank = |evidence: Evidence<'a, Name>| {
            let tier = match evidence.origin {
                origin if origin.is_object_name() => MatchTier::ObjectName,
                _ if evidence.value == name => MatchTier::Hostname,
                _ => MatchTier::HostnameLabel,
            };
            (
                MatchRank {
                    tier,
                    is_observed: !evidence.origin.is_declared(),
                },
                evidence,
            )
        };
        let label = name.get_trusted_label(self.get_trusted_domains());
        let candidates = [
            host.find_name(name),
            label.and_then(|label| host.find_name_by_label(label)),
        ];
        candidates
            .into_iter()
            .flatten()
            .map(rank)
            .min_by_key(|(rank, _)| *rank)
    }

    /// The name of `host` that `name` matches best, regardless of other hosts.
    pub fn get_name_evidence(&self, name: &Name, host: &'a Host) -> Option<Evidence<'a, Name>> {
        self.match_name(name, host).map(|(_, evidence)| evidence)
    }

    /// The index key of every host that `name` can match.
    fn get_name_key<'n>(&self, name: &'n Name) -> IndexKey<'n> {
        name.get_trusted_label(self.get_trusted_domains())
            .map_or(IndexKey::HostName(name.as_str()), IndexKey::HostLabel)
    }

    fn list_matches(
        &self,
        name: &Name,
        index_key: IndexKey,
    ) -> impl Iterator<Item = NameMatch<'a>> {
        let hosts = self.find_indexed_hosts(index_key);
        hosts.filter_map(move |(slot, host)| {
            Some(NameMatch {
                slot,
                host,
                rank: self.match_name(name, host)?.0,
            })
        })
    }

    /// The active hosts that `name` matches best. More than one is ambiguous.
    pub fn find_hosts_by_name(&self, name: &Name) -> HostSet<'a> {
        let index_key = self.get_name_key(name);
        self.search_hosts(
            self.get_shared_key(index_key),
            HostQuery::ActiveByName(name.clone()),
            |reader| {
                let matches: Vec<_> = reader
                    .list_matches(name, index_key)
                    .filter(|matched| reader.is_active(matched.host))
                    .collect();
                let best_rank = matches.iter().map(|matched| matched.rank).min();
                matches
                    .iter()
                    .filter(|matched| Some(matched.rank) == best_rank)
                    .map(|matched| (matched.slot, matched.host))
                    .collect()
            },
        )
    }

    /// The host that `name` matches best, active or not.
    pub fn find_best_match(&self, name: &Name) -> Option<&'a Host> {
        let index_key = self.get_name_key(name);
        let hosts = self.search_hosts(
            self.get_shared_key(index_key),
            HostQuery::BestByName(name.clone()),
            |reader| {
                let best = reader
                    .list_matches(name, index_key)
                    .min_by_key(|matched| (matched.rank, matched.host.get_key()));
                best.into_iter()
                    .map(|matched| (matched.slot, matched.host))
                    .collect()
            },
        );
        hosts.get_only_host()
    }

    /// The names that match `host`, even ambiguously, and pass `filter`, which must imply a Node, a
    /// valid client CSR or a claim. One of `ptr_names` matches it unless it matches a host by
    /// inventory.
    pub fn list_matching_names(
        &self,
        host: &Host,
        ptr_names: &BTreeSet<Name>,
        filter: impl Fn(&Name) -> bool,
    ) -> Vec<Name> {
        let mut names = self.list_candidate_names(host);
        names.extend(ptr_names.iter().cloned());
        let matches_host = |name: &Name| {
            let hosts = self.find_hosts_by_name(name);
            hosts.contains(host) || hosts.is_empty() && ptr_names.contains(name)
        };
        names
            .into_iter()
            .filter(|name| filter(name) && matches_host(name))
            .collect()
    }

    /// The Nodes whose names match `host`, even ambiguously, by inventory or by one of `ptr_names`.
    pub fn find_matching_nodes(&self, host: &Host, ptr_names: &BTreeSet<Name>) -> Vec<&'a Node> {
        let names = self.list_matching_names(host, ptr_names, |name| {
            self.get_node(name.as_str()).is_some()
        });
        names
            .iter()
            .filter_map(|name| self.get_node(name.as_str()))
            .collect()
    }

    /// The Nodes whose names match `host` by inventory, even ambiguously.
    pub fn find_nodes_of_host(&self, host: &Host) -> Vec<&'a Node> {
        self.find_matching_nodes(host, &BTreeSet::new())
    }

    fn find_nodes_by_name_variants(&self, host: &Host) -> impl Iterator<Item = &'a Node> {
        self.list_candidate_names(host)
            .into_iter()
            .filter_map(|name| self.get_node(name.as_str()))
    }

    /// Whether the names and addresses of `host` are in effect. A host that is not live keeps them
    /// while it has a Node.
    pub fn is_active(&self, host: &'a Host) -> bool {
        match host.status {
            HostStatus::Live | HostStatus::Unreadable(_) => true,
            HostStatus::Unapproved(_) | HostStatus::Foreign(_) => false,
            HostStatus::NotLive(_) => self.compute_cached(
                (host.count_names() > MAX_UNCACHED_NAMES)
                    .then(|| IndexKey::Object(host.get_key()).to_hash()),
                |tables| &mut tables.is_active,
                host.get_key().clone(),
                |reader| {
                    reader
                        .find_nodes_by_name_variants(host)
                        .any(|node| reader.retains_node(host, node))
                },
            ),
        }
    }

    /// Whether `node` belongs to `retired`, and not to a live host with the same name. A
    /// replacement host often inherits the name, and its Node must not reactivate the retired host.
    fn retains_node(&self, retired: &'a Host, node: &Node) -> bool {
        let Some((rank, _)) = self.match_name(&node.name, retired) else {
            return false;
        };
        let (live, window) = (
            self.summarize_live_matches(node),
            self.get_join_window(retired),
        );
        let replacement_start = if window.contains(node.created_at.unwrap_or(Timestamp::MIN)) {
            live.latest_starts[rank.tier as usize]
        } else {
            live.latest_starts.into_iter().flatten().max()
        };
        let is_taken = live.best_rank.is_some_and(|best| best < rank)
            || live.has_unjoined_host && retired.has_condition(&RecordCondition::NeverInstalled)
            || replacement_start > Some(window.get_start_time());
        !is_taken
    }

    fn summarize_live_matches(&self, node: &Node) -> LiveMatches {
        let index_key = self.get_name_key(&node.name);
        let summarize = |reader: &Self| {
            let mut summary = LiveMatches::default();
            for matched in reader
                .list_matches(&node.name, index_key)
                .filter(|matched| matched.host.is_live())
            {
                summary.best_rank = summary.best_rank.into_iter().chain([matched.rank]).min();
                let is_own = |other: &Node| {
                    reader
                        .find_best_match(&other.name)
                        .is_some_and(|best| best.is_same(matched.host))
                };
                if reader
                    .find_nodes_by_name_variants(matched.host)
                    .any(|other| other.name != node.name && is_own(other))
                {
                    continue;
                }
                summary.has_unjoined_host = true;
                let start = Some(reader.get_join_window(matched.host).get_start_time());
                let latest_start = &mut summary.latest_starts[matched.rank.tier as usize];
                if start <= node.created_at {
                    *latest_start = start.max(*latest_start);
                }
            }
            summary
        };
        self.compute_cached(
            self.get_shared_key(index_key),
            |tables| &mut tables.live_matches,
            node.name.clone(),
            summarize,
        )
    }
}
