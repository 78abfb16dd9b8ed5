//! Leader election on a Lease. kube has none, and the crates that add it write without a
//! resourceVersion or compare wall clocks across hosts. Here expiry is timed on the local monotonic
//! clock, from the last change seen.
//!
//! Leadership only prevents duplicate work and duplicate log lines. Admission records prevent
//! conflicting approvals.

use std::time::Duration;

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
    jiff::Timestamp,
};
use tokio::{
    sync::{oneshot, watch},
    time::Instant,
};
use writer::{
    controller::LeaderDeadline,
    kubernetes::{ApiClient, ApiError, ResourcePath},
};

/// How long a Lease must go unchanged before a standby takes it.
const LEASE_DURATION_SECONDS: i32 = 11;
/// How long after sending a renewal the leader may start a write.
const RENEW_DEADLINE: Duration = Duration::from_secs(5);
/// From sending one renewal to sending the next.
const RENEW_INTERVAL: Duration = Duration::from_millis(1500);
const RETRY_PERIOD: Duration = Duration::from_millis(700);
/// A later response could not renew the leadership anyway.
const CALL_TIMEOUT: Duration = RENEW_DEADLINE;

pub struct LeaderElector {
    client: ApiClient,
    path: ResourcePath,
    lease_name: String,
    identity: String,
    /// The Lease as last seen, and when it last changed.
    observed: Option<(Lease, Instant)>,
    /// Whether `observed` is the response to this process's last write, so that a renewal needs no
    /// read.
    is_observed_current: bool,
    deadline: watch::Sender<LeaderDeadline>,
}

impl LeaderElector {
    /// `client` should have its own connections, so that a burst of approvals cannot delay a
    /// renewal.
    pub fn new(client: ApiClient, lease_name: String, identity: String) -> Self {
        let path = ResourcePath::from_type::<Lease>(&client.get_default_namespace());
        Self {
            client,
            path,
            lease_name,
            identity,
            observed: None,
            is_observed_current: false,
            deadline: watch::Sender::new(None),
        }
    }

    pub fn subscribe(&self) -> watch::Receiver<LeaderDeadline> {
        self.deadline.subscribe()
    }

    /// Acquires and renews the Lease until `stop` resolves, then releases it.
    pub async fn run(mut self, mut stop: oneshot::Receiver<()>, on_error: impl Fn(&ApiError)) {
        loop {
            let started_at = Instant::now();
            let next_attempt_at = match self.acquire_or_renew_lease().await {
                Ok(true) => started_at + RENEW_INTERVAL,
                Ok(false) => Instant::now() + RETRY_PERIOD,
                Err(error) => {
                    if error.get_status_code() != Some(409) {
                        on_error(&error);
                    }
                    Instant::now()
                        + error
                            .get_retry_after()
                            .unwrap_or_default()
                            .clamp(RETRY_PERIOD, RENEW_DEADLINE)
                }
            };
            self.deadline.send_if_modified(|deadline| {
                deadline.take_if(|time| *time <= Instant::now()).is_some()
            });
            if tokio::time::timeout_at(next_attempt_at, &mut stop)
                .await
                .is_ok()
            {
                break;
            }
        }
        self.deadline.send_replace(None);
        if let Some((mut lease, _)) = self
            .observed
            .take()
            .filter(|(lease, _)| get_holder(lease) == self.identity)
        {
            lease.spec.get_or_insert_default().holder_identity = None;
            if let Err(error) = self.write_lease(&lease).await {
                on_error(&error);
            }
        }
    }

    fn is_held_by_other(&self, lease: &Lease) -> bool {
        !get_holder(lease).is_empty() && get_holder(lease) != self.identity
    }

    /// Returns whether this process leads.
    async fn acquire_or_renew_lease(&mut self) -> Result<bool, ApiError> {
        let is_observed_current = std::mem::take(&mut self.is_observed_current);
        let available = match &self.observed {
            Some((lease, _)) if is_observed_current => Some(lease.clone()),
            _ => self.read_available_lease().await?,
        };
        let Some(mut lease) = available else {
            return Ok(false);
        };
        let (is_renewal, now) = (
            get_holder(&lease) == self.identity,
            MicroTime(Timestamp::now()),
        );
        let spec = lease.spec.get_or_insert_default();
        if !is_renewal {
            *spec = LeaseSpec {
                acquire_time: Some(now.clone()),
                lease_transitions: Some(
                    spec.lease_transitions
                        .map_or(0, |count| count.saturating_add(1)),
                ),
                ..LeaseSpec::default()
            };
        }
        spec.holder_identity = Some(self.identity.clone());
        spec.lease_duration_seconds = Some(LEASE_DURATION_SECONDS);
        spec.renew_time = Some(now);
        let sent_at = Instant::now();
        self.observed = Some((self.write_lease(&lease).await?, Instant::now()));
        self.is_observed_current = true;
        self.deadline.send_replace(Some(sent_at + RENEW_DEADLINE));
        Ok(true)
    }

    /// The Lease, if it is held by this process, free or expired. A missing Lease is returned
    /// without a spec.
    async fn read_available_lease(&mut self) -> Result<Option<Lease>, ApiError> {
        let lease: Lease = match self
            .client
            .send(self.path.get(&self.lease_name), CALL_TIMEOUT)
            .await
        {
            Err(error) if error.get_status_code() == Some(404) => {
                // A leader does not detect the deletion of its Lease immediately.
                let may_lead = |(lease, changed_at): &(Lease, Instant)| {
                    self.is_held_by_other(lease) && !is_expired(lease, *changed_at)
                };
                if self.observed.as_ref().is_some_and(may_lead) {
                    return Ok(None);
                }
                Lease {
                    metadata: ObjectMeta {
                        name: Some(self.lease_name.clone()),
                        ..ObjectMeta::default()
                    },
                    spec: None,
                }
            }
            result => result?,
        };
        let unchanged = self.observed.as_ref().filter(|(previous, _)| {
            previous.metadata.resource_version == lease.metadata.resource_version
        });
        let changed_at = unchanged.map_or_else(Instant::now, |(_, changed_at)| *changed_at);
        self.observed = Some((lease.clone(), changed_at));
        if self.is_held_by_other(&lease) {
            self.deadline
                .send_if_modified(|deadline| deadline.take().is_some());
            return Ok(is_expired(&lease, changed_at).then_some(lease));
        }
        Ok(Some(lease))
    }

    async fn write_lease(&self, lease: &Lease) -> Result<Lease, ApiError> {
        let call = match lease.metadata.resource_version {
            Some(_) => self.path.replace(&self.lease_name, lease),
            None => self.path.create(lease),
        };
        self.client.send(call, CALL_TIMEOUT).await
    }
}

fn is_expired(lease: &Lease, changed_at: Instant) -> bool {
    let seconds = lease
        .spec
        .as_ref()
        .and_then(|spec| spec.lease_duration_seconds)
        .unwrap_or(LEASE_DURATION_SECONDS);
    changed_at.elapsed().as_secs() >= seconds.unsigned_abs().into()
}

fn get_holder(lease: &Lease) -> &str {
    lease
        .spec
        .as_ref()
        .and_then(|spec| spec.holder_identity.as_deref())
        .unwrap_or_default()
}

#[cfg(test)]
mod tests;
