//! Follows the README and the docs in `scripts/lab`. Each test has a lab of its own.

mod host_credentials;
mod session;
mod shared_token;
mod steps;
