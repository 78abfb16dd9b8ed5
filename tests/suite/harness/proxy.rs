//! An HTTP proxy between the approver and the API server, which records calls and injects faults.

use std::{
    collections::VecDeque,
    io,
    ops::Range,
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use futures::{StreamExt, stream::BoxStream};
use http::{Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpListener, task::JoinSet};

use crate::harness::{Api, RUNTIME, SERVICE_ACCOUNT, TestCluster, wait_until};

pub const APPROVAL_CALL: &str = "PATCH /apis/certificates.k8s.io/";
/// The first claim on a host. Later ones are patches.
pub const CLAIM_CALL: &str = "POST /api/v1/namespaces/kube-metal-csr-approver/configmaps";
pub const NODE_LIST_CALL: &str = "GET /api/v1/nodes?limit";
pub const NODE_WATCH_CALL: &str = "GET /api/v1/nodes?watch";
/// Of a throttled call. It is longer than the approver's first backoff delays.
pub const RETRY_AFTER: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Faults {
    /// Each as `METHOD PATH?QUERY`, without the `&` that kube puts at the start of a query.
    pub calls: Vec<String>,
    /// Each answered call, from its arrival to its response headers.
    pub call_intervals: Vec<(String, Range<Instant>)>,
    /// A call that contains one of these patterns, and its watch events, are blocked until the
    /// pattern is removed.
    pub stalled: Vec<&'static str>,
    /// The next call that contains each of these patterns gets status 429 and [`RETRY_AFTER`].
    pub throttled: Vec<&'static str>,
    /// Added to every call.
    pub latency: Duration,
    /// Connections with a lower index than this stay open and transmit nothing.
    pub dead_connections: usize,
    pub connection_count: usize,
    /// The status codes for the next approvals, each with whether the API server still stores the
    /// write.
    pub write_failures: VecDeque<(u16, bool)>,
    /// Replaces the next event of a watch that contains this pattern with 410 Gone.
    pub expired_watch: Option<&'static str>,
}

#[derive(Clone)]
struct Connection {
    upstream: Api,
    faults: Arc<Mutex<Faults>>,
    index: usize,
}

pub struct Proxy {
    pub kubeconfig: String,
    faults: Arc<Mutex<Faults>>,
    _task: JoinSet<()>,
}

type Frames = StreamBody<BoxStream<'static, io::Result<Frame<Bytes>>>>;

impl Proxy {
    pub fn new(cluster: &TestCluster) -> Self {
        let upstream = Api::new(
            &cluster.url,
            Some((
                &cluster.get_path("ca.crt"),
                &cluster.create_token(SERVICE_ACCOUNT, SERVICE_ACCOUNT),
            )),
        );
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        let (faults, mut task) = (Arc::<Mutex<Faults>>::default(), JoinSet::new());
        let first_connection = Connection {
            upstream,
            faults: faults.clone(),
            index: 0,
        };
        task.spawn_on(accept_connections(listener, first_connection), &RUNTIME);
        let kubeconfig = cluster.write_kubeconfig(
            &address.port().to_string(),
            &format!("http://{address}"),
            "",
        );
        Self {
            kubeconfig,
            faults,
            _task: task,
        }
    }

    pub fn lock_faults(&self) -> MutexGuard<'_, Faults> {
        self.faults.lock().unwrap()
    }

    pub fn count_calls(&self, prefix: &str) -> usize {
        self.lock_faults()
            .calls
            .iter()
            .filter(|call| call.starts_with(prefix))
            .count()
    }

    #[track_caller]
    pub fn wait_for_call(&self, prefix: &str) {
        wait_until(&format!("the proxy receives {prefix}"), || {
            self.count_calls(prefix) > 0
        });
    }
}

async fn accept_connections(listener: TcpListener, mut next_connection: Connection) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let connection = next_connection.clone();
        next_connection.index += 1;
        connection.lock_faults().connection_count = next_connection.index;
        let service =
            hyper::service::service_fn(move |request| connection.clone().handle_request(request));
        connections.spawn(
            hyper::server::conn::http1::Builder::new()
                .serve_connection(TokioIo::new(stream), service),
        );
    }
}

fn build_error_response(status: u16, retry_after: Duration) -> Response<Frames> {
    let response = Response::builder()
        .status(status)
        .header("retry-after", retry_after.as_secs());
    response
        .body(StreamBody::new(futures::stream::empty().boxed()))
        .unwrap()
}

impl Connection {
    fn lock_faults(&self) -> MutexGuard<'_, Faults> {
        self.faults.lock().unwrap()
    }

    async fn wait_until_unblocked(&self, call: &str) {
        let is_blocked = |faults: &Faults| {
            self.index < faults.dead_connections
                || faults.stalled.iter().any(|pattern| call.contains(pattern))
        };
        while is_blocked(&self.lock_faults()) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    async fn handle_request(self, request: Request<Incoming>) -> io::Result<Response<Frames>> {
        let (mut head, body) = request.into_parts();
        head.headers.remove("authorization");
        let (call, arrived_at) = (
            format!("{} {}", head.method, head.uri).replace("?&", "?"),
            Instant::now(),
        );
        let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
        self.lock_faults().calls.push(call.clone());
        let latency = self.lock_faults().latency;
        tokio::time::sleep(latency).await;
        self.wait_until_unblocked(&call).await;
        let response = self
            .forward_request(&call, Request::from_parts(head, body.to_vec().into()))
            .await;
        self.lock_faults()
            .call_intervals
            .push((call, arrived_at..Instant::now()));
        response
    }

    async fn forward_request(
        &self,
        call: &str,
        request: Request<kube::client::Body>,
    ) -> io::Result<Response<Frames>> {
        if self
            .lock_faults()
            .throttled
            .extract_if(.., |pattern| call.contains(*pattern))
            .next()
            .is_some()
        {
            return Ok(build_error_response(429, RETRY_AFTER));
        }
        let failure = self
            .lock_faults()
            .write_failures
            .pop_front_if(|_| call.starts_with(APPROVAL_CALL));
        let response = self.upstream.client.send(request);
        if let Some((status, is_stored)) = failure {
            if is_stored {
                response.await.map_err(io::Error::other)?;
            }
            return Ok(build_error_response(status, Duration::ZERO));
        }
        let (connection, call) = (self.clone(), call.to_owned());
        let relay_frame = move |frame: Option<kube::Result<Frame<Bytes>>>| {
            let (connection, call) = (connection.clone(), call.clone());
            async move {
                connection.wait_until_unblocked(&call).await;
                let frame = frame?;
                if connection
                    .lock_faults()
                    .expired_watch
                    .take_if(|pattern| call.contains(*pattern))
                    .is_some()
                {
                    return Some(Ok(Frame::data(
                        "{\"type\":\"ERROR\",\"object\":{\"code\":410}}\n".into(),
                    )));
                }
                Some(frame.map_err(io::Error::other))
            }
        };
        // The final `None` lets a stall block the end of a body too.
        let list_frames = |body| {
            http_body_util::BodyStream::new(body)
                .map(Some)
                .chain(futures::stream::iter([None]))
        };
        let response = response.await.map_err(io::Error::other)?;
        Ok(response.map(|body| StreamBody::new(list_frames(body).filter_map(relay_frame).boxed())))
    }
}
