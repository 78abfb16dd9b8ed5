//! An in-memory API server with injected faults: delayed, lost and refused calls, and lagging
//! watches.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use fastrand::Rng;
use fixtures::{Edit, after_minutes, build_object, build_openshift_config};
use futures::{StreamExt, stream::BoxStream};
use http::{Method, Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame};
use kube::client::Body;
use rules::model::resource::Kind;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};
use writer::kubernetes::ApiClient;

use super::storage::Storage;

/// Of a request, a response or a watch event, without random faults.
pub const ONE_WAY_DELAY: Duration = Duration::from_millis(50);
pub const CLUSTER_NAME: &str = "lab";
const WATCH_DURATION: Duration = Duration::from_secs(25);

/// Disables one safety mechanism from the server's side, to show that the simulation depends on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mutation {
    /// Admission records are acknowledged and not stored.
    NoClaim,
    /// A confirming read is answered with what the client's own watch has delivered.
    NoConfirmation,
}

#[derive(Default)]
pub struct Faults {
    /// While it is set, calls and watch events are delayed, refused and lost at random.
    pub random: Option<Rng>,
    pub mutation: Option<Mutation>,
    /// Before a write of an admission record is stored, as with a webhook that times out.
    pub claim_delay: Duration,
    /// Before a confirmation's read is answered.
    pub read_delay: Duration,
    pub watch_lags: BTreeMap<Kind, Duration>,
    /// The status code and the message for each type of call on a kind.
    pub errors: BTreeMap<(CallType, Kind), (u16, &'static str)>,
}

impl Faults {
    fn is_drawn(&mut self, percent: u8) -> bool {
        self.random
            .as_mut()
            .is_some_and(|random| random.u8(..100) < percent)
    }

    /// With random faults, sometimes longer than a confirmation lasts.
    fn pick_delay(&mut self, slow_percent: u8) -> Duration {
        let max_milliseconds = if self.is_drawn(slow_percent) {
            12_000
        } else {
            30
        };
        self.random.as_mut().map_or(ONE_WAY_DELAY, |random| {
            Duration::from_millis(random.u64(1..max_milliseconds))
        })
    }

    fn pick_error(&mut self, call: &Call) -> Option<(u16, &'static str)> {
        let codes: &[u16] = match call.call_type {
            CallType::List | CallType::Watch => &[],
            CallType::Confirmation => &[500, 429],
            CallType::Write => &[500, 429, 409],
        };
        let random_error = codes
            .iter()
            .find(|_| self.is_drawn(2))
            .map(|code| (*code, ""));
        self.errors
            .get(&(call.call_type, call.kind))
            .copied()
            .or(random_error)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CallType {
    List,
    Watch,
    /// A list of metadata, or a read of one object.
    Confirmation,
    Write,
}

#[derive(Clone, Debug)]
pub struct Call {
    /// Since the server started.
    pub sent_at: Duration,
    pub client_index: usize,
    pub call_type: CallType,
    pub kind: Kind,
    /// Of the object in the URL.
    pub name: Option<String>,
}

/// What the invariants know about one writer process.
#[derive(Default)]
pub struct ClientRecord {
    pub may_recover: bool,
    /// The periods in which its policy had `approveClient: false`, by their start and end.
    pub strict_periods: Vec<std::ops::Range<Duration>>,
    pub crashed_at: Option<Duration>,
    pub logged_approvals: BTreeSet<String>,
    pub logged_unknown_results: BTreeSet<String>,
    /// The errors that it reported as repeated failures.
    pub repeated_failures: Vec<String>,
    /// The version up to which its lists and watches have delivered each kind.
    watched_versions: BTreeMap<Kind, usize>,
}

pub struct StoredApproval {
    pub csr: Value,
    pub call: Call,
    /// When the response reported success, if it did.
    pub acknowledged_at: Option<Duration>,
}

pub struct ServerState {
    started_at: Instant,
    pub storage: Storage,
    pub faults: Faults,
    pub calls: Vec<Call>,
    pub clients: Vec<ClientRecord>,
    pub approvals: Vec<StoredApproval>,
}

impl ServerState {
    pub fn get_elapsed_time(&self) -> Duration {
        self.started_at.elapsed()
    }

    pub fn is_approved(&self, csr_name: &str) -> bool {
        self.approvals
            .iter()
            .any(|approval| approval.csr.get_name() == csr_name)
    }

    fn answer_list(&mut self, call: &Call) -> Value {
        let (mut version, client) = (self.storage.version, &mut self.clients[call.client_index]);
        if call.call_type == CallType::List {
            client.watched_versions.insert(call.kind, version);
        } else if self.faults.mutation == Some(Mutation::NoConfirmation) {
            version = client
                .watched_versions
                .get(&call.kind)
                .copied()
                .unwrap_or(version);
        }
        let mut objects = self.storage.list_objects(call.kind, version);
        objects.retain(|name, _| {
            call.name
                .as_deref()
                .is_none_or(|selected| selected == *name)
        });
        let is_metadata_list = call.call_type == CallType::Confirmation && call.name.is_none();
        let format_item = |object: &Value| {
            if is_metadata_list {
                json!({"metadata": object["metadata"]})
            } else {
                object.clone()
            }
        };
        let items: Vec<_> = objects.into_values().map(format_item).collect();
        let mut list = json!({"metadata": {"resourceVersion": version.to_string()}});
        list["items"] = items.into();
        list
    }

    fn write_record(&mut self, call: &Call, body: Value) -> Result<Value, u16> {
        let stored = self
            .storage
            .get_object(Kind::AdmissionRecord, body.get_name());
        let record = match (stored, &call.name) {
            (None, None) => body.with_field("metadata.namespace", call.kind.get_fixed_namespace()),
            (None, Some(_)) => return Err(404),
            (Some(mut record), Some(_))
                if record["metadata"]["resourceVersion"] == body["metadata"]["resourceVersion"] =>
            {
                record["data"]
                    .as_object_mut()
                    .unwrap()
                    .extend(body["data"].as_object().unwrap().clone());
                record
            }
            (Some(_), _) => return Err(409),
        };
        if self.faults.mutation == Some(Mutation::NoClaim) {
            return Ok(self.storage.assign_version(record));
        }
        Ok(self.storage.put_object(record))
    }

    fn write_approval(&mut self, call: &Call, patch: &Value) -> Result<Value, u16> {
        let csr = self
            .storage
            .get_object(Kind::Csr, call.name.as_ref().unwrap())
            .ok_or(404_u16)?;
        if patch[0]["value"] != csr["metadata"]["resourceVersion"] {
            return Err(409);
        }
        let conditions = if patch[1]["path"] == "/status/conditions/-" {
            let mut conditions = csr["status"]["conditions"]
                .as_array()
                .ok_or(422_u16)?
                .clone();
            conditions.push(patch[1]["value"].clone());
            conditions.into()
        } else {
            patch[1]["value"].clone()
        };
        let csr = csr.with_field("status.conditions", conditions);
        self.approvals.push(StoredApproval {
            csr: csr.clone(),
            call: call.clone(),
            acknowledged_at: None,
        });
        Ok(self.storage.put_object(csr))
    }

    fn answer_call(&mut self, call: &Call, body: &[u8]) -> (u16, Value) {
        if let Some((code, message)) = self.faults.pick_error(call) {
            return (code, json!({"message": message}));
        }
        let result = match (call.call_type, call.kind) {
            (CallType::Write, Kind::Csr) => {
                self.write_approval(call, &serde_json::from_slice(body).unwrap())
            }
            (CallType::Write, _) => self.write_record(call, serde_json::from_slice(body).unwrap()),
            _ => return (200, self.answer_list(call)),
        };
        match result {
            // The response is lost.
            _ if self.faults.is_drawn(10) => (504, json!({})),
            Ok(object) => (200, object),
            Err(code) => (code, json!({})),
        }
    }
}

#[derive(Clone)]
pub struct Server(Arc<Mutex<ServerState>>);

type Frames = StreamBody<BoxStream<'static, Result<Frame<Bytes>, Infallible>>>;

fn build_response(code: u16, chunks: BoxStream<'static, String>) -> Response<Frames> {
    let frames = chunks.map(|chunk| Ok(Frame::data(chunk.into())));
    Response::builder()
        .status(code)
        .body(StreamBody::new(frames.boxed()))
        .unwrap()
}

fn get_parameter<'a>(head: &'a http::request::Parts, prefix: &str) -> Option<&'a str> {
    head.uri
        .query()?
        .split('&')
        .find_map(|pair| pair.strip_prefix(prefix))
}

/// `None` for a resource that is not served.
fn parse_call(head: &http::request::Parts, sent_at: Duration, client_index: usize) -> Option<Call> {
    let segments: Vec<&str> = head.uri.path().split('/').collect();
    let group = if segments[1] == "api" {
        ""
    } else {
        segments[2]
    };
    let (kind_index, kind) = Kind::list_api_kinds().find_map(|kind| {
        let resource = kind.get_resource();
        let index = (resource.group == group).then(|| {
            segments
                .iter()
                .position(|segment| *segment == resource.plural)
        });
        Some((index.flatten()?, kind))
    })?;
    let name = segments
        .get(kind_index + 1)
        .copied()
        .or(get_parameter(head, "fieldSelector=metadata.name%3D"));
    let is_metadata_list = head
        .headers
        .get("accept")
        .is_some_and(|accept| accept.to_str().unwrap().contains("Metadata"));
    let call_type = if head.method != Method::GET {
        CallType::Write
    } else if get_parameter(head, "watch=").is_some() {
        CallType::Watch
    } else if is_metadata_list || name.is_some() && get_parameter(head, "limit=").is_none() {
        CallType::Confirmation
    } else {
        CallType::List
    };
    Some(Call {
        sent_at,
        client_index,
        call_type,
        kind,
        name: name.map(Into::into),
    })
}

impl Server {
    /// With OpenShift's configuration and the `kubernetes` Service.
    pub fn new(faults: Faults) -> Self {
        let mut storage = Storage::new();
        let service = build_object("v1", "Service", "kubernetes", after_minutes(-60))
            .with_field("metadata.namespace", "default")
            .with_field("spec.clusterIP", "172.30.0.1");
        for object in build_openshift_config().into_iter().chain([service]) {
            storage.put_object(object);
        }
        let (calls, clients, approvals) = Default::default();
        Self(Arc::new(Mutex::new(ServerState {
            started_at: Instant::now(),
            storage,
            faults,
            calls,
            clients,
            approvals,
        })))
    }

    pub fn lock(&self) -> MutexGuard<'_, ServerState> {
        self.0.lock().unwrap()
    }

    /// Agents require a cluster name, which then every other host needs too.
    pub fn put_objects(&self, objects: impl IntoIterator<Item = Value>) {
        for mut object in objects {
            if object["kind"] == "BareMetalHost" {
                object["metadata"]["labels"] =
                    json!({"cluster.x-k8s.io/cluster-name": CLUSTER_NAME});
            }
            self.lock().storage.put_object(object);
        }
    }

    /// Returns the client, and its index in [`ServerState::clients`].
    pub fn connect(&self) -> (ApiClient, usize) {
        let (server, client_index) = (self.clone(), self.lock().clients.len());
        self.lock().clients.push(ClientRecord::default());
        // A call goes on in its own task, so that a write can be stored after its client has
        // crashed.
        let service = tower::service_fn(move |request| {
            tokio::spawn(server.clone().handle_request(client_index, request))
        });
        (
            ApiClient::new(kube::Client::new(service, "default"), "simulation"),
            client_index,
        )
    }

    async fn wait_for_network(&self) {
        let delay = self.lock().faults.pick_delay(2);
        sleep(delay).await;
    }

    async fn handle_request(self, client_index: usize, request: Request<Body>) -> Response<Frames> {
        let ((head, body), sent_at) = (request.into_parts(), self.lock().get_elapsed_time());
        let Some(call) = parse_call(&head, sent_at, client_index) else {
            return build_response(404, futures::stream::empty().boxed());
        };
        self.lock().calls.push(call.clone());
        if call.call_type == CallType::Watch {
            let version = get_parameter(&head, "resourceVersion=")
                .unwrap()
                .parse()
                .unwrap();
            return build_response(200, self.stream_events(call, version));
        }
        let body = body.collect().await.unwrap().to_bytes();
        self.wait_for_network().await;
        if call.call_type == CallType::Write {
            let delay = {
                let faults = &mut self.lock().faults;
                let claim_delay = if call.kind == Kind::AdmissionRecord {
                    faults.claim_delay
                } else {
                    Duration::ZERO
                };
                claim_delay
                    + if faults.random.is_some() {
                        faults.pick_delay(15)
                    } else {
                        Duration::ZERO
                    }
            };
            sleep(delay).await;
        }
        if call.call_type == CallType::Confirmation {
            let delay = self.lock().faults.read_delay;
            sleep(delay).await;
        }
        let (code, response) = self.lock().answer_call(&call, &body);
        self.wait_for_network().await;
        if (code, call.call_type, call.kind) == (200, CallType::Write, Kind::Csr) {
            let state = &mut *self.lock();
            let approval = state
                .approvals
                .iter_mut()
                .find(|approval| approval.call.name == call.name);
            approval.unwrap().acknowledged_at = Some(state.started_at.elapsed());
        }
        build_response(code, futures::stream::iter([response.to_string()]).boxed())
    }

    /// The events after `version`, in order, until the watch's timeout.
    fn stream_events(self, call: Call, version: usize) -> BoxStream<'static, String> {
        let index = self.lock().storage.logs[&call.kind]
            .events
            .partition_point(|event| event.version <= version);
        let lines = futures::stream::iter(index..)
            .then(move |index| self.clone().deliver_event(call.clone(), index));
        lines.take_until(sleep(WATCH_DURATION)).boxed()
    }

    async fn deliver_event(self, call: Call, index: usize) -> String {
        let appended = self.lock().storage.logs[&call.kind].appended.clone();
        while self.lock().storage.logs[&call.kind].events.len() <= index {
            appended.notified().await;
        }
        let due_at = {
            let state = &mut *self.lock();
            let lag = state.faults.watch_lags.get(&call.kind).copied();
            // Evidence is stale when its watch lags behind that of the CSRs.
            let slow_percent = if call.kind == Kind::Csr { 3 } else { 25 };
            state.storage.logs[&call.kind].events[index].time
                + lag.unwrap_or_else(|| state.faults.pick_delay(slow_percent))
        };
        sleep_until(due_at).await;
        let state = &mut *self.lock();
        if state.faults.is_drawn(1) {
            return "{\"type\":\"ERROR\",\"object\":{\"code\":410}}\n".into();
        }
        let event = &state.storage.logs[&call.kind].events[index];
        state.clients[call.client_index]
            .watched_versions
            .insert(call.kind, event.version);
        let event_type = if event.is_deletion {
            "DELETED"
        } else {
            "MODIFIED"
        };
        format!(
            "{{\"type\":\"{event_type}\",\"object\":{}}}\n",
            event.object
        )
    }
}
