//! An in-memory API server with injected faults: delayed, lost and refused calls, and lagging watches.

use std::{
    collections::{BTreeMap, HashMap},
    convert::Infallible,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use futures::{StreamExt, stream::BoxStream};
use http::{Method, Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame};
use kube::client::Body;
use rules::{
    model::resource::Kind,
    parse::{PrunedValue, parse_kind},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};
use writer::kubernetes::ApiClient;

use crate::fixtures::Edit;

/// Disables one safety mechanism from the server's side, to show that the simulation depends on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mutation {
    /// Admission records are acknowledged and not stored.
    NoClaim,
    /// A confirming read is answered with what the client's own watch has delivered.
    NoConfirmation,
}

struct Event {
    kind: Kind,
    is_deletion: bool,
    object: Value,
}

pub struct ServerState {
    pub random: fastrand::Rng,
    pub has_faults: bool,
    mutation: Option<Mutation>,
    /// An event's resourceVersion is its index plus one.
    events: Vec<Event>,
    event_count: watch::Sender<usize>,
    /// Every CSR that was ever approved, as of its approval.
    pub approved: Vec<Value>,
}

#[derive(Clone)]
pub struct Server(Arc<Mutex<ServerState>>);

/// One client's connection: how many events of the log its list and watch of each kind have covered.
#[derive(Clone)]
struct Connection {
    server: Server,
    positions: Arc<Mutex<HashMap<Kind, usize>>>,
}

type Frames = StreamBody<BoxStream<'static, Result<Frame<Bytes>, Infallible>>>;

fn build_response(code: u16, chunks: BoxStream<'static, String>) -> Response<Frames> {
    let frames = chunks.map(|chunk| Ok(Frame::data(chunk.into())));
    Response::builder().status(code).body(StreamBody::new(frames.boxed())).unwrap()
}

impl ServerState {
    /// The objects of `kind` after the first `position` events.
    fn list_at(&self, kind: Kind, position: usize) -> BTreeMap<&str, &Value> {
        let mut objects = BTreeMap::new();
        for event in self.events[..position].iter().filter(|event| event.kind == kind) {
            _ = if event.is_deletion {
                objects.remove(event.object.get_name())
            } else {
                objects.insert(event.object.get_name(), &event.object)
            };
        }
        objects
    }

    pub fn get_object(&self, kind: Kind, name: &str) -> Option<Value> {
        self.list_at(kind, self.events.len()).remove(name).cloned()
    }

    fn append_event(&mut self, object: Value, is_deletion: bool) -> Value {
        let kind = parse_kind(&PrunedValue::deserialize(&object).unwrap()).unwrap();
        let object = object.with_field("metadata.resourceVersion", (self.events.len() + 1).to_string());
        if kind != Kind::AdmissionRecord || self.mutation != Some(Mutation::NoClaim) {
            self.events.push(Event { kind, is_deletion, object: object.clone() });
            self.event_count.send_replace(self.events.len());
        }
        object
    }

    pub fn put_object(&mut self, object: Value) -> Value {
        self.append_event(object, false)
    }

    pub fn delete_object(&mut self, object: Value) {
        self.append_event(object, true);
    }

    /// Usually short. With faults, sometimes longer than a client's timeout.
    fn pick_delay(&mut self) -> Duration {
        let is_slow = self.has_faults && self.random.u8(..100) < 12;
        Duration::from_millis(self.random.u64(1..if is_slow { 8000 } else { 30 }))
    }

    fn apply_write(&mut self, kind: Kind, name: Option<&str>, body: Value) -> (u16, Value) {
        let Some(name) = name else {
            let body = body.with_field("metadata.namespace", kind.get_fixed_namespace());
            return if self.get_object(kind, body.get_name()).is_some() {
                (409, json!({}))
            } else {
                (201, self.put_object(body))
            };
        };
        let Some(mut object) = self.get_object(kind, name) else { return (404, json!({})) };
        let precondition = if kind == Kind::Csr { &body[0]["value"] } else { &body["metadata"]["resourceVersion"] };
        if *precondition != object["metadata"]["resourceVersion"] {
            return (409, json!({}));
        }
        if kind == Kind::Csr {
            object = object.with_field("status.conditions", &body[1]["value"]);
            self.approved.push(object.clone());
        } else {
            object["data"].as_object_mut().unwrap().extend(body["data"].as_object().unwrap().clone());
        }
        (200, self.put_object(object))
    }
}

impl Server {
    pub fn new(seed: u64, mutation: Option<Mutation>) -> Self {
        let (random, event_count) = (fastrand::Rng::with_seed(seed), watch::Sender::new(0));
        Self(Arc::new(Mutex::new(ServerState {
            random,
            has_faults: true,
            mutation,
            events: Vec::new(),
            event_count,
            approved: Vec::new(),
        })))
    }

    pub fn lock(&self) -> MutexGuard<'_, ServerState> {
        self.0.lock().unwrap()
    }

    pub fn connect(&self) -> ApiClient {
        let connection = Connection { server: self.clone(), positions: Arc::default() };
        // A call goes on in its own task, so that a write can be stored after its client has timed out or crashed.
        let service = tower::service_fn(move |request| tokio::spawn(connection.clone().handle_request(request)));
        ApiClient::new(kube::Client::new(service, "default"), "simulation")
    }

    async fn sleep_randomly(&self) {
        let delay = self.lock().pick_delay();
        sleep(delay).await;
    }
}

impl Connection {
    async fn handle_request(self, request: Request<Body>) -> Response<Frames> {
        let (head, body) = request.into_parts();
        let segments: Vec<&str> = head.uri.path().split('/').collect();
        let find_kind = |kind: Kind| {
            let resource = kind.get_resource();
            let index = segments.iter().position(|segment| *segment == resource.plural)?;
            (resource.group.is_empty() || resource.group == segments[2]).then_some((index, kind))
        };
        let (kind_index, kind) = Kind::list_api_kinds().find_map(find_kind).unwrap();
        let get_parameter = |prefix: &str| head.uri.query()?.split('&').find_map(|pair| pair.strip_prefix(prefix));
        if get_parameter("watch=").is_some() {
            return build_response(
                200,
                self.stream_events(kind, get_parameter("resourceVersion=").unwrap().parse().unwrap()),
            );
        }
        let body = body.collect().await.unwrap().to_bytes();
        let selected_name = get_parameter("fieldSelector=metadata.name%3D");
        let is_metadata_list =
            head.headers.get("accept").is_some_and(|accept| accept.to_str().unwrap().contains("Metadata"));
        let is_initial_list = head.method == Method::GET && selected_name.is_none() && !is_metadata_list;
        self.server.sleep_randomly().await;
        let (code, response) = {
            let mut state = self.server.lock();
            let fault = if state.has_faults && !is_initial_list { state.random.u8(..100) } else { u8::MAX };
            match fault {
                0..3 => (500, json!({})),
                3..5 => (429, json!({})),
                5..8 if head.method != Method::GET => (409, json!({})),
                _ if head.method == Method::GET => {
                    (200, self.list_objects(&state, kind, selected_name, is_initial_list))
                }
                _ => {
                    let response = state.apply_write(
                        kind,
                        segments.get(kind_index + 1).copied(),
                        serde_json::from_slice(&body).unwrap(),
                    );
                    if (8..18).contains(&fault) { (504, json!({})) } else { response }
                }
            }
        };
        self.server.sleep_randomly().await;
        build_response(code, futures::stream::iter([response.to_string()]).boxed())
    }

    fn list_objects(
        &self,
        state: &ServerState,
        kind: Kind,
        selected_name: Option<&str>,
        is_initial_list: bool,
    ) -> Value {
        let (mut position, mut positions) = (state.events.len(), self.positions.lock().unwrap());
        if is_initial_list {
            positions.insert(kind, position);
        } else if state.mutation == Some(Mutation::NoConfirmation) && !matches!(kind, Kind::Csr | Kind::AdmissionRecord)
        {
            position = positions.get(&kind).copied().unwrap_or(position);
        }
        let objects = state.list_at(kind, position);
        let items: Vec<_> =
            objects.values().filter(|object| selected_name.is_none_or(|name| name == object.get_name())).collect();
        json!({"metadata": {"resourceVersion": position.to_string()}, "items": items})
    }

    /// The events after `position`, in order and each after its own delay, until the watch's timeout.
    fn stream_events(self, kind: Kind, position: usize) -> BoxStream<'static, String> {
        let event_count = self.server.lock().event_count.subscribe();
        let events = futures::stream::unfold(
            (self, event_count, position),
            move |(connection, mut event_count, mut position)| async move {
                loop {
                    event_count.wait_for(|count| *count > position).await.ok()?;
                    position += 1;
                    let line = {
                        let mut state = connection.server.lock();
                        let is_expired = state.has_faults && state.random.u8(..100) < 3;
                        match &state.events[position - 1] {
                            event if event.kind != kind => continue,
                            _ if is_expired => json!({"type": "ERROR", "object": {"code": 410}}),
                            event => {
                                json!({"type": if event.is_deletion { "DELETED" } else { "MODIFIED" }, "object": event.object})
                            }
                        }
                    };
                    connection.server.sleep_randomly().await;
                    connection.positions.lock().unwrap().insert(kind, position);
                    return Some((format!("{line}\n"), (connection, event_count, position)));
                }
            },
        );
        events.take_until(sleep(Duration::from_secs(25))).boxed()
    }
}
