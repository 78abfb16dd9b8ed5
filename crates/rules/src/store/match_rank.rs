//! How well a name matches a host.

use jiff::Timestamp;

/// Best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum MatchTier {
    Hostname,
    HostnameLabel,
    ObjectName,
}

/// Lower is better. Within a tier, a declared name outranks an observed one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct MatchRank {
    pub tier: MatchTier,
    pub is_observed: bool,
}

/// A summary of the live hosts that a Node's name matches.
#[derive(Clone, Copy, Default)]
pub(super) struct LiveMatches {
    pub best_rank: Option<MatchRank>,
    /// Whether one of them has no other Node.
    pub has_unjoined_host: bool,
    /// For each tier, the latest installation start up to the Node's creation, among the hosts with
    /// no other Node.
    pub latest_starts: [Option<Timestamp>; 3],
}
