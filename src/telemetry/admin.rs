//! `/healthz`, `/readyz` and `/metrics`.

use std::{convert::Infallible, sync::Arc, time::Duration};

use http::{Response, StatusCode, header};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{net::TcpListener, sync::watch, task::JoinSet, time::Instant};

use super::metrics::Metrics;

/// The loop reports several times a second, so after this long it is blocked.
const LIVENESS_TIMEOUT: Duration = Duration::from_secs(30);
const HEADER_READ_TIMEOUT: Duration = Duration::from_secs(10);
/// Past this, idle connections are dropped, so that they cannot starve the probes or exhaust file
/// descriptors.
const MAX_CONNECTIONS: usize = 256;

/// Latest health status published by the controller loop.
pub(crate) struct HealthStatus {
    pub published_at: Instant,
    pub unready_reason: Option<String>,
}

impl HealthStatus {
    pub(crate) fn new_starting() -> Self {
        Self {
            published_at: Instant::now(),
            unready_reason: Some("starting".into()),
        }
    }
}

pub(crate) async fn serve_admin(
    listener: TcpListener,
    statuses: watch::Receiver<HealthStatus>,
    metrics: Arc<Metrics>,
) {
    let mut connections = JoinSet::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        if connections.len() >= MAX_CONNECTIONS {
            connections.abort_all();
        }
        let (statuses, metrics) = (statuses.clone(), metrics.clone());
        let service = service_fn(move |request| {
            std::future::ready(Ok::<_, Infallible>(build_response(
                request.uri().path(),
                &statuses.borrow(),
                &metrics,
            )))
        });
        let mut http = http1::Builder::new();
        connections.spawn(
            http.timer(TokioTimer::new())
                .header_read_timeout(HEADER_READ_TIMEOUT)
                .serve_connection(TokioIo::new(stream), service),
        );
    }
}

fn build_response(path: &str, status: &HealthStatus, metrics: &Metrics) -> Response<String> {
    const TEXT: &str = "text/plain; charset=utf-8";
    let liveness_error = (status.published_at.elapsed() > LIVENESS_TIMEOUT)
        .then_some("the controller's loop is blocked");
    let probe = |error: Option<&str>| match error {
        None => (StatusCode::OK, TEXT, "ok\n".to_owned()),
        Some(error) => (StatusCode::SERVICE_UNAVAILABLE, TEXT, format!("{error}\n")),
    };
    let (code, content_type, body) = match path {
        "/healthz" => probe(liveness_error),
        "/readyz" => probe(liveness_error.or(status.unready_reason.as_deref())),
        "/metrics" => (
            StatusCode::OK,
            "application/openmetrics-text; version=1.0.0; charset=utf-8",
            metrics.encode(),
        ),
        _ => (
            StatusCode::NOT_FOUND,
            TEXT,
            "try /healthz, /readyz or /metrics\n".to_owned(),
        ),
    };
    Response::builder()
        .status(code)
        .header(header::CONTENT_TYPE, content_type)
        .body(body)
        .expect("fixed headers")
}
