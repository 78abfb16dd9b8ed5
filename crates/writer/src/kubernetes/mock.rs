//! An [`ApiClient`] whose server is a closure, for unit tests.

use std::{convert::Infallible, time::Duration};

use futures::{StreamExt, stream};
use http::{Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame};
use kube::client::Body;
use serde_json::Value;

use super::ApiClient;

pub struct MockResponse {
    pub code: u16,
    pub body: Value,
    /// Until the response's head.
    pub delay: Duration,
    /// Whether the body never ends, as a watch that hangs.
    pub hangs: bool,
}

impl MockResponse {
    pub fn new(code: u16, body: Value) -> Self {
        Self {
            code,
            body,
            delay: Duration::ZERO,
            hangs: false,
        }
    }
}

/// `handler` receives `METHOD PATH?QUERY` and the body. A null response body is sent empty.
pub fn build_mock_client(
    handler: impl Fn(&str, Value) -> MockResponse + Clone + Send + 'static,
) -> ApiClient {
    let service = tower::service_fn(move |request: Request<Body>| {
        let handler = handler.clone();
        async move {
            let (head, body) = request.into_parts();
            let body = serde_json::from_slice(&body.collect().await.unwrap().to_bytes())
                .unwrap_or_default();
            let MockResponse {
                code,
                body,
                delay,
                hangs,
            } = handler(&format!("{} {}", head.method, head.uri), body);
            tokio::time::sleep(delay).await;
            let line = (!body.is_null())
                .then(|| Ok::<_, Infallible>(Frame::data(Bytes::from(format!("{body}\n")))));
            let frames = stream::iter(line).chain(stream::pending().take(hangs.into()));
            Response::builder()
                .status(code)
                .body(StreamBody::new(frames))
        }
    });
    ApiClient::new(kube::Client::new(service, "default"), "mock")
}
