//! Keeps every collection listed and watched, and knows whether all of them are current.

use std::{cell::Cell, rc::Rc, time::Duration};

use tokio::{
    sync::mpsc,
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};

use super::list::{ListOrder, ListSummary};
use crate::{
    kubernetes::{
        ApiError,
        backoff::{INITIAL_BACKOFF, get_retry_delay},
        collection::{Collection, ObjectState, WatchPosition},
    },
    version::CollectionIndex,
};

/// Events that may wait for the control loop.
pub(super) const CHANNEL_CAPACITY: usize = 64;
/// How often discovery looks for a missing CRD: while CSRs are being held, and otherwise.
const FAST_DISCOVERY_INTERVAL: Duration = Duration::from_secs(2);
const SLOW_DISCOVERY_INTERVAL: Duration = Duration::from_secs(30);
/// How long after a hold discovery stays fast. CRDs are created during an installation, when CSRs
/// are.
const FAST_DISCOVERY_DURATION: Duration = Duration::from_mins(2);
/// A server that is starting may not serve its CRDs yet, so a kind that was served must stay absent
/// this long.
const CRD_REMOVAL_GRACE_PERIOD: Duration = Duration::from_secs(15);
/// An attempt that lasted this long resets the backoff.
const BACKOFF_RESET_DURATION: Duration = Duration::from_secs(12);

pub(super) enum ReflectorEvent {
    Changed(ObjectState),
    ListItem(ObjectState),
    /// Follows the `ListItem` events of a whole list.
    Listed(ListSummary),
    Failed(ApiError),
    HealthChanged,
}

#[derive(Clone)]
enum Health {
    Listing,
    Broken(String),
    Watching { deadline: Instant },
    NotServed,
}

/// The reflector's position in [`Reflectors::health`], its new health, and the event. Health
/// travels with the events, so that it never runs ahead of them.
type Message = (usize, Option<Health>, ReflectorEvent);

pub(super) struct Reflectors {
    health: Vec<Health>,
    messages: mpsc::Receiver<Message>,
    fast_discovery_until: Rc<Cell<Instant>>,
    tasks: JoinSet<()>,
}

impl Reflectors {
    pub(super) fn start(
        collections: Vec<(CollectionIndex, Collection)>,
        order: &ListOrder,
    ) -> Self {
        let (sender, messages) = mpsc::channel(CHANNEL_CAPACITY);
        let (health, fast_discovery_until) = (
            vec![Health::Listing; collections.len()],
            Rc::new(Cell::new(Instant::now())),
        );
        let mut tasks = JoinSet::new();
        for (health_index, (collection_index, collection)) in collections.into_iter().enumerate() {
            let reflector = Reflector {
                health_index,
                collection_index,
                collection,
                order: order.clone(),
                sender: sender.clone(),
                fast_discovery_until: fast_discovery_until.clone(),
                was_served: false,
                missing_since: None,
            };
            tasks.spawn_local(reflector.run());
        }
        Self {
            health,
            messages,
            fast_discovery_until,
            tasks,
        }
    }

    /// Safe to cancel.
    pub(super) async fn receive(&mut self) -> ReflectorEvent {
        tokio::select! {
            biased;
            // Without its reflector, a collection would look current and never change.
            result = self.tasks.join_next() => panic!("a reflector ended: {result:?}"),
            Some(message) = self.messages.recv() => self.apply_health(message),
        }
    }

    pub(super) fn try_receive(&mut self) -> Option<ReflectorEvent> {
        self.messages
            .try_recv()
            .ok()
            .map(|message| self.apply_health(message))
    }

    fn apply_health(&mut self, (index, health, event): Message) -> ReflectorEvent {
        if let Some(health) = health {
            self.health[index] = health;
        }
        event
    }

    /// Whether every watch works.
    pub(super) fn is_synced(&self) -> bool {
        let now = Instant::now();
        self.health.iter().all(|health| match health {
            Health::Watching { deadline } => now < *deadline,
            Health::NotServed => true,
            Health::Listing | Health::Broken(_) => false,
        })
    }

    pub(super) fn get_sync_error(&self) -> Option<String> {
        let error = self.health.iter().find_map(|health| {
            if let Health::Broken(error) = health {
                Some(error.clone())
            } else {
                None
            }
        });
        error.or_else(|| (!self.is_synced()).then(|| "reading the cluster".into()))
    }

    pub(super) fn expedite_discovery(&self) {
        self.fast_discovery_until
            .set(Instant::now() + FAST_DISCOVERY_DURATION);
    }
}

struct Reflector {
    health_index: usize,
    collection_index: CollectionIndex,
    collection: Collection,
    order: ListOrder,
    sender: mpsc::Sender<Message>,
    fast_discovery_until: Rc<Cell<Instant>>,
    was_served: bool,
    missing_since: Option<Instant>,
}

impl Reflector {
    async fn run(mut self) {
        let (mut position, mut retry_count) = (None, 0);
        loop {
            let started_at = Instant::now();
            let result = match &mut position {
                Some(position) => self.watch_once(position).await,
                None => self.list_once().await.map(|listed| position = listed),
            };
            if started_at.elapsed() > BACKOFF_RESET_DURATION {
                retry_count = 0;
            }
            let Err(error) = result else { continue };
            let delay = get_retry_delay(retry_count, &error);
            retry_count += 1;
            // A throttled watch has missed nothing, and a list would add to the load. Any other
            // failure may have lost events.
            if error.get_status_code() != Some(429) {
                position = None;
            }
            if error.get_status_code() == Some(410) {
                self.send(Some(Health::Listing), ReflectorEvent::HealthChanged)
                    .await;
            } else {
                self.send(
                    Some(Health::Broken(error.to_string())),
                    ReflectorEvent::Failed(error),
                )
                .await;
            }
            sleep(delay).await;
        }
    }

    async fn send(&self, health: Option<Health>, event: ReflectorEvent) {
        // The receiver outlives this task.
        drop(self.sender.send((self.health_index, health, event)).await);
    }

    /// Returns where to watch from, or `None` when the collection should be listed again.
    async fn list_once(&mut self) -> Result<Option<WatchPosition>, ApiError> {
        let forward = async |state| self.send(None, ReflectorEvent::ListItem(state)).await;
        let list = self
            .order
            .list_collection(self.collection_index, &self.collection, forward)
            .await?;
        let resource_version = list.versions.as_of.clone();
        let position = list.api_version.map(|api_version| WatchPosition {
            api_version,
            resource_version,
        });
        if position.is_none()
            && self.was_served
            && self
                .missing_since
                .get_or_insert_with(Instant::now)
                .elapsed()
                < CRD_REMOVAL_GRACE_PERIOD
        {
            sleep(FAST_DISCOVERY_INTERVAL).await;
            return Ok(None);
        }
        (self.was_served, self.missing_since) = (position.is_some(), None);
        self.send(
            position.is_none().then_some(Health::NotServed),
            ReflectorEvent::Listed(list),
        )
        .await;
        if position.is_none() {
            self.wait_until_served().await?;
            self.send(Some(Health::Listing), ReflectorEvent::HealthChanged)
                .await;
        }
        Ok(position)
    }

    async fn watch_once(&self, position: &mut WatchPosition) -> Result<(), ApiError> {
        let opened_at = Instant::now();
        let mut watch = self.collection.open_watch(position).await?;
        self.send(
            Some(Health::Watching {
                deadline: watch.deadline,
            }),
            ReflectorEvent::HealthChanged,
        )
        .await;
        while let Some(state) = watch.read_change().await? {
            self.send(None, ReflectorEvent::Changed(state)).await;
        }
        // A server that ends every watch at once must not get a request in a tight loop.
        sleep_until(opened_at + INITIAL_BACKOFF).await;
        Ok(())
    }

    async fn wait_until_served(&self) -> Result<(), ApiError> {
        let mut discovered_at = Instant::now();
        loop {
            sleep(FAST_DISCOVERY_INTERVAL).await;
            if discovered_at.elapsed() >= SLOW_DISCOVERY_INTERVAL
                || Instant::now() < self.fast_discovery_until.get()
            {
                if self.collection.discover_version().await?.is_some() {
                    return Ok(());
                }
                discovered_at = Instant::now();
            }
        }
    }
}

#[cfg(test)]
mod tests;
