//! How old the reports of a running kubelet can be.

use jiff::SignedDuration;

/// A kubelet renews its Lease every 10 seconds.
pub(crate) const MAX_LEASE_AGE: SignedDuration = SignedDuration::from_secs(45);
/// A kubelet rewrites an unchanged Node status every 5 minutes, and adds up to 50% of jitter to the
/// first interval after a change.
pub(crate) const MAX_HEARTBEAT_AGE: SignedDuration = SignedDuration::from_mins(8);
