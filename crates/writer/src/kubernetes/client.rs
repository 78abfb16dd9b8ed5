//! Sends API calls, and reloads credentials that the server has stopped accepting.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use http::{HeaderValue, Method, header};
use http_body_util::BodyExt;
use k8s_openapi::{Resource, api::certificates::v1::CertificateSigningRequest};
use kube::client::Body;
use percent_encoding::percent_decode_str;
use rules::parse::PrunedValue;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::{
    config::{Access, ConfigError},
    error::{ApiError, Cause, Operation, ignore_status},
    resource_path::{ApiCall, ResourcePath},
};
use crate::approval::patch::ApprovalPatch;

/// For a response from a busy server, and between two chunks of a list.
pub const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// Outlasts the API server's own limit of 34 seconds (`requestTimeoutUpperBound`). An admission
/// webhook that is down and fails open delays every write by up to 30.
pub const WRITE_TIMEOUT: Duration = Duration::from_secs(40);
/// Every watch fails at once when a credential expires, and loading one may run an exec plugin.
const MIN_RELOAD_INTERVAL: Duration = Duration::from_secs(1);
const USER_AGENT: &str = concat!("metal-csr-approver/", env!("CARGO_PKG_VERSION"));

/// A connection pool to one API server. Clones share it.
#[derive(Clone)]
pub struct ApiClient {
    server: Arc<str>,
    /// Where to load the credentials again.
    access: Option<Arc<Access>>,
    state: Arc<Mutex<ClientState>>,
}

struct ClientState {
    client: kube::Client,
    next_reload_at: Instant,
    min_latency: Duration,
}

/// The cluster that holds the CSRs, and the one that holds its inventory. Usually they are the
/// same.
#[derive(Clone)]
pub struct Clusters {
    pub main: ApiClient,
    pub inventory: ApiClient,
}

impl ApiClient {
    /// Contacts nothing yet.
    pub fn from_access(access: &Access) -> Result<Self, ConfigError> {
        let (client, server) = access.build_client()?;
        Ok(Self {
            access: Some(Arc::new(access.clone())),
            ..Self::new(client, &server)
        })
    }

    /// `server` names the client's server in error messages.
    pub fn new(client: kube::Client, server: &str) -> Self {
        let state = ClientState {
            client,
            next_reload_at: Instant::now(),
            min_latency: Duration::MAX,
        };
        Self {
            server: server.into(),
            access: None,
            state: Arc::new(Mutex::new(state)),
        }
    }

    pub fn get_server(&self) -> &str {
        &self.server
    }

    /// The pod's namespace, or the kubeconfig context's.
    pub fn get_default_namespace(&self) -> String {
        self.lock_state().client.default_namespace().into()
    }

    /// The shortest time that any call has waited for its response: an estimate of the network's
    /// round trip.
    pub(crate) fn get_min_latency(&self) -> Duration {
        self.lock_state().min_latency
    }

    fn lock_state(&self) -> MutexGuard<'_, ClientState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn build_error(&self, operation: Operation, cause: Cause) -> ApiError {
        ApiError {
            operation,
            server: self.server.clone(),
            cause: cause.into(),
        }
    }

    /// Sends `call` and decodes the response, within `timeout`. It refuses to create or change a
    /// CSR.
    pub async fn send<T: DeserializeOwned>(
        &self,
        call: ApiCall,
        timeout: Duration,
    ) -> Result<T, ApiError> {
        let operation = call.operation.clone();
        decode_response(Box::pin(self.open_response(call)), timeout)
            .await
            .map_err(|cause| self.build_error(operation, cause))
    }

    /// The only call that changes a CSR. Returns the CSR.
    pub(crate) async fn send_approval(
        &self,
        patch: ApprovalPatch,
    ) -> Result<PrunedValue, ApiError> {
        let path = ResourcePath::from_type::<CertificateSigningRequest>("");
        let call = path.json_patch_subresource(
            "approval",
            &patch.get_approval().name,
            &patch.get_operations(),
        );
        let operation = call.operation.clone();
        let response =
            decode_response(Box::pin(self.open_unchecked_response(call)), WRITE_TIMEOUT).await;
        response.map_err(|cause| self.build_error(operation, cause))
    }

    /// Like [`Self::send`], but status 404 gives `None`.
    pub async fn send_optional<T: DeserializeOwned>(
        &self,
        call: ApiCall,
    ) -> Result<Option<T>, ApiError> {
        ignore_status(self.send(call, READ_TIMEOUT).await, &[404])
    }

    /// The unread body of a successful response.
    pub(super) async fn open_response(&self, call: ApiCall) -> Result<Body, Cause> {
        if call.request.as_ref().is_ok_and(is_csr_write) {
            return Err(Cause::InvalidRequest(
                "only a confirmed and claimed approval may write a CSR".into(),
            ));
        }
        self.open_unchecked_response(call).await
    }

    async fn open_unchecked_response(&self, call: ApiCall) -> Result<Body, Cause> {
        let mut request = call
            .request
            .map_err(|error| Cause::InvalidRequest(error.to_string()))?
            .map(Body::from);
        request
            .headers_mut()
            .insert(header::USER_AGENT, HeaderValue::from_static(USER_AGENT));
        let (client, sent_at) = (self.lock_state().client.clone(), Instant::now());
        let cause = match client.send(request).await {
            Ok(response) if response.status().is_success() => {
                let mut state = self.lock_state();
                state.min_latency = state.min_latency.min(sent_at.elapsed());
                return Ok(response.into_body());
            }
            Ok(response) => {
                let (head, body) = response.into_parts();
                let seconds = head
                    .headers
                    .get(header::RETRY_AFTER)
                    .and_then(|value| value.to_str().ok()?.parse().ok());
                let status = serde_json::from_slice(&read_body(body).await?).unwrap_or_default();
                Cause::from_status(
                    head.status.as_u16(),
                    &status,
                    seconds.map(Duration::from_secs),
                )
            }
            Err(error) => Cause::from_connection_error(&error),
        };
        // A rotated CA or client certificate fails in the TLS handshake instead of with a 401.
        let is_tls_failure = matches!(&cause, Cause::Connection(error) if error.to_lowercase().contains("certificate"));
        if is_tls_failure || matches!(cause, Cause::Status { code: 401, .. }) {
            self.reload_credentials();
        }
        Err(cause)
    }

    /// Keeps the present client if the files are invalid, as in the middle of a rewrite, or name
    /// another server, as after `kubectl config use-context`: the cached objects are this server's.
    fn reload_credentials(&self) {
        let mut state = self.lock_state();
        let Some(access) = &self.access else { return };
        if Instant::now() < state.next_reload_at {
            return;
        }
        if let Ok((client, server)) = access.build_client()
            && server == *self.server
        {
            state.client = client;
        }
        state.next_reload_at = Instant::now() + MIN_RELOAD_INTERVAL;
    }
}

/// It tests the final URL, because a name or a namespace could hold a path.
fn is_csr_write(request: &http::Request<Vec<u8>>) -> bool {
    let path = percent_decode_str(request.uri().path()).decode_utf8_lossy();
    let is_csr_path = path.contains(&format!("/{}/", CertificateSigningRequest::GROUP));
    is_csr_path && !matches!(*request.method(), Method::GET | Method::DELETE)
}

async fn decode_response<T: DeserializeOwned>(
    response: impl Future<Output = Result<Body, Cause>>,
    timeout: Duration,
) -> Result<T, Cause> {
    run_with_timeout(timeout, async {
        Ok(serde_json::from_slice(&read_body(response.await?).await?)?)
    })
    .await
}

async fn read_body(body: Body) -> Result<hyper::body::Bytes, Cause> {
    Ok(body
        .collect()
        .await
        .map_err(|error| Cause::from_connection_error(&error))?
        .to_bytes())
}

pub(super) async fn run_with_timeout<T>(
    timeout: Duration,
    work: impl Future<Output = Result<T, Cause>>,
) -> Result<T, Cause> {
    tokio::time::timeout(timeout, work)
        .await
        .unwrap_or(Err(Cause::Timeout(timeout)))
}
