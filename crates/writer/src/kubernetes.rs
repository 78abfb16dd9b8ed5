//! API server access. Every call has a deadline, and no call is retried unless its caller says so.

#![expect(clippy::disallowed_types, reason = "`ApiClient` wraps kube's client")]

pub mod backoff;
pub mod claim;
mod client;
pub mod collection;
mod config;
mod discovery;
pub mod error;
mod list_stream;
mod proxy;
mod resource_path;
mod transport;
mod watch;

pub use self::{
    client::{ApiClient, Clusters, READ_TIMEOUT, WRITE_TIMEOUT},
    config::Access,
    error::{ApiError, Verb},
    resource_path::{ApiCall, ResourcePath},
};

#[cfg(any(test, feature = "test-util"))]
pub mod mock;
