//! The audit log, Events, metrics and probes of `run`.

pub(crate) mod admin;
pub(crate) mod audit;
pub(crate) mod events;
pub(crate) mod metrics;
