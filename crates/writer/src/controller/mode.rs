//! The three ways in which the controller runs.

use rules::model::resource::Kind;
use tokio::{sync::watch, time::Instant};

use super::reflector::{ReflectorEvent, Reflectors};

/// Until when this process leads, or `None` if it does not.
pub type LeaderDeadline = Option<Instant>;

/// When a controller may decide. It only prevents duplicate work and duplicate log lines: admission
/// records prevent conflicting approvals.
#[derive(Clone)]
pub enum Leadership {
    Always,
    Elected(watch::Receiver<LeaderDeadline>),
}

impl Leadership {
    /// Safe to cancel.
    async fn wait_for_change(&mut self) {
        if let Self::Elected(deadline) = self
            && deadline.changed().await.is_ok()
        {
            return;
        }
        std::future::pending::<()>().await;
    }
}

pub(super) enum Mode {
    /// `approve`: decides the given CSRs on one listing, and gives up after a few retries.
    Once,
    /// `run` and `approve --wait`.
    Watch(Reflectors, Leadership),
    /// `run --dry-run`: reports the verdicts on the cache, as `approve --dry-run` does on a
    /// listing. No CSR reaches the approval writer.
    DryRun(Reflectors),
}

impl Mode {
    /// A Node's Lease changes every 10 seconds, and only a recovery reads it. A confirmation
    /// fetches it then, so only a dry run watches the Leases.
    pub(super) fn is_watched_by_writer(kind: Kind) -> bool {
        kind != Kind::NodeLease
    }

    pub(super) fn get_reflectors(&self) -> Option<&Reflectors> {
        match self {
            Self::Once => None,
            Self::Watch(reflectors, _) | Self::DryRun(reflectors) => Some(reflectors),
        }
    }

    pub(super) fn is_leader(&self) -> bool {
        match self {
            Self::Watch(_, Leadership::Elected(deadline)) => {
                deadline.borrow().is_some_and(|time| Instant::now() < time)
            }
            _ => true,
        }
    }

    /// An event that has already arrived.
    pub(super) fn take_event(&mut self) -> Option<ReflectorEvent> {
        match self {
            Self::Once => None,
            Self::Watch(reflectors, _) | Self::DryRun(reflectors) => reflectors.try_receive(),
        }
    }

    /// Waits for an event, or for a change of leadership, which gives `None`. Safe to cancel.
    pub(super) async fn wait_for_event(&mut self) -> Option<ReflectorEvent> {
        match self {
            Self::Once => std::future::pending().await,
            Self::DryRun(reflectors) => Some(reflectors.receive().await),
            Self::Watch(reflectors, leadership) => tokio::select! {
                biased;
                () = leadership.wait_for_change() => None,
                event = reflectors.receive() => Some(event),
            },
        }
    }
}
