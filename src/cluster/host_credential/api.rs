//! API calls that are repeated while the server is busy. Each must be safe to repeat.

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use writer::kubernetes::{
    ApiCall, ApiClient, ApiError, READ_TIMEOUT, ResourcePath, backoff::retry_with_backoff,
    error::ignore_status,
};

pub(super) async fn send<T: DeserializeOwned>(
    client: &ApiClient,
    build_call: impl Fn() -> ApiCall,
) -> Result<T, ApiError> {
    retry_with_backoff(async || client.send(build_call(), READ_TIMEOUT).await).await
}

/// Like [`send`], but status 404 gives `None`.
pub(super) async fn send_optional<T: DeserializeOwned>(
    client: &ApiClient,
    build_call: impl Fn() -> ApiCall,
) -> Result<Option<T>, ApiError> {
    ignore_status(send(client, build_call).await, &[404])
}

pub(super) async fn create_if_missing(
    client: &ApiClient,
    path: &ResourcePath,
    object: &Value,
) -> Result<(), ApiError> {
    ignore_status(
        send::<IgnoredAny>(client, || path.create(object)).await,
        &[409],
    )
    .map(drop)
}
