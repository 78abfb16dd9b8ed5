//! A store of held CSRs, for unit tests.

use rules::{
    model::{csr::CLIENT_SIGNER, resource::Kind},
    parse::{PrunedValue, parse_object},
    policy::settings::Settings,
    store::Store,
};
use serde::Deserialize;
use serde_json::json;

pub const CREATED_AT: &str = "2026-06-01T12:00:00Z";

/// Each of `csrs` is a name and a requestor. All are held, because they have no `spec.request`.
pub fn build_store(csrs: &[(&str, &str)]) -> Store {
    let mut store = Store::new(Settings::default());
    for (name, requestor) in csrs {
        let csr = json!({
            "metadata": {"name": name, "uid": name, "creationTimestamp": CREATED_AT},
            "spec": {"signerName": CLIENT_SIGNER, "username": requestor},
        });
        store.upsert_object(
            parse_object(Kind::Csr, &PrunedValue::deserialize(csr).unwrap()).unwrap(),
        );
    }
    store.apply_pending_changes();
    store
}
