use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use rules::model::resource::Key;
use serde_json::json;
use tokio::time::Instant;

use super::*;
use crate::{
    kubernetes::mock::{MockResponse, build_mock_client},
    version::ObjectVersion,
};

const RESPONSE_DELAY: Duration = Duration::from_secs(1);

type Calls = Arc<Mutex<Vec<(Instant, String)>>>;

/// A server on which every collection has the object `a`, and the time and path of each call to it.
fn start_server() -> (Clusters, Calls) {
    let calls = Calls::default();
    let server_calls = calls.clone();
    let client = build_mock_client(move |call, _| {
        server_calls
            .lock()
            .unwrap()
            .push((Instant::now(), call.to_owned()));
        let items = [json!({"metadata": {"name": "a", "resourceVersion": "5"}})];
        let list = json!({"metadata": {"resourceVersion": "7"}, "items": items});
        MockResponse {
            delay: RESPONSE_DELAY,
            ..MockResponse::new(200, list)
        }
    });
    (
        Clusters {
            main: client.clone(),
            inventory: client,
        },
        calls,
    )
}

#[tokio::test(start_paused = true)]
async fn a_writer_lists_the_csrs_and_then_every_other_kind_at_once() {
    let ((clusters, calls), started_at) = (start_server(), Instant::now());
    let cache = Cache::load(&clusters, Settings::default(), ListOrder::new_csrs_first())
        .await
        .unwrap();
    assert_eq!(started_at.elapsed(), 2 * RESPONSE_DELAY);
    for (time, call) in &*calls.lock().unwrap() {
        assert_eq!(
            *time == started_at,
            call.contains("certificatesigningrequests"),
            "{call}"
        );
        assert_eq!(
            call.contains("/services"),
            call.contains("metadata.name%3Dkubernetes"),
            "{call}"
        );
    }
    assert!(
        calls
            .lock()
            .unwrap()
            .iter()
            .any(|(_, call)| call.contains("/namespaces/default/services"))
    );
    assert_eq!(
        cache
            .initial_lists
            .iter()
            .filter(|list| list.is_initial_csr_list)
            .count(),
        1
    );

    let cache = Cache::load(&clusters, Settings::default(), ListOrder::new_concurrent())
        .await
        .unwrap();
    assert!(
        cache
            .initial_lists
            .iter()
            .all(|list| !list.is_initial_csr_list)
    );
}

#[tokio::test(start_paused = true)]
async fn only_a_list_replaces_a_later_state() {
    let (mut cache, key) = (
        Cache::new(&start_server().0, Settings::default()),
        Key::from_name(Kind::Node, "a"),
    );
    let index = cache.versions.find_collection(&key).unwrap();
    let parse_version = |number: u8| ResourceVersion::parse(&number.to_string()).unwrap();
    for (source, version, as_of, expected) in [
        (StateSource::Update, Some(10), 12, Some(10)),
        (StateSource::Update, Some(8), 8, Some(10)),
        (StateSource::Update, None, 9, Some(10)),
        (StateSource::Update, None, 20, None),
        (StateSource::Update, Some(15), 16, None),
        (StateSource::List, Some(3), 3, Some(3)),
    ] {
        let version = ObjectVersion {
            version: version.map(parse_version),
            as_of: parse_version(as_of),
        };
        cache.apply_state(
            ObjectState {
                key: key.clone(),
                version,
                object: None,
            },
            source,
        );
        let expected = ObjectVersion {
            version: expected.map(parse_version),
            as_of: parse_version(u8::MAX),
        };
        assert!(
            cache.versions.collections[index].is_current("a", &expected),
            "as of {as_of}"
        );
    }
}
