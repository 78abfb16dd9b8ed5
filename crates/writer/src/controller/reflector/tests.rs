use std::sync::{Arc, Mutex};

use rules::model::resource::Kind;
use serde_json::{Value, json};
use tokio::task::LocalSet;

use super::*;
use crate::kubernetes::mock::{MockResponse, build_mock_client};

fn build_list() -> MockResponse {
    MockResponse::new(
        200,
        json!({"metadata": {"resourceVersion": "7"}, "items": [{"metadata": {"name": "a", "resourceVersion": "5"}}]}),
    )
}

fn build_hanging_watch() -> MockResponse {
    MockResponse {
        hangs: true,
        ..MockResponse::new(200, Value::Null)
    }
}

/// Runs one reflector for `seconds` against `responses`, and then against a server that never
/// answers. Returns each call with its time in seconds, and the sync error at the end.
async fn run_reflector(
    kind: Kind,
    responses: Vec<MockResponse>,
    seconds: u64,
) -> (Vec<(u64, String)>, Option<String>) {
    let (state, started_at) = (
        Arc::new(Mutex::new((responses.into_iter(), Vec::new()))),
        Instant::now(),
    );
    let server = state.clone();
    let client = build_mock_client(move |call, _| {
        let (responses, calls) = &mut *server.lock().unwrap();
        calls.push((started_at.elapsed().as_secs(), call.to_owned()));
        responses.next().unwrap_or(MockResponse {
            delay: Duration::from_hours(1),
            ..MockResponse::new(500, Value::Null)
        })
    });
    let run = async {
        let mut reflectors = Reflectors::start(
            vec![(
                0,
                Collection {
                    client,
                    kind,
                    namespace: String::new(),
                },
            )],
            &ListOrder::new_concurrent(),
        );
        while tokio::time::timeout_at(
            started_at + Duration::from_secs(seconds),
            reflectors.receive(),
        )
        .await
        .is_ok()
        {}
        reflectors.get_sync_error()
    };
    let sync_error = LocalSet::new().run_until(run).await;
    (state.lock().unwrap().1.clone(), sync_error)
}

fn count_lists(calls: &[(u64, String)]) -> usize {
    calls
        .iter()
        .filter(|(_, call)| call.contains("limit="))
        .count()
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_ends_cleanly_resumes_from_its_bookmark() {
    let bookmark = json!({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "9"}}});
    let responses = vec![
        build_list(),
        MockResponse::new(200, bookmark),
        build_hanging_watch(),
    ];
    let (calls, sync_error) = run_reflector(Kind::Node, responses, 10).await;
    assert!(
        calls[1].1.ends_with("resourceVersion=7") && calls[2].1.ends_with("resourceVersion=9"),
        "{calls:?}"
    );
    assert_eq!((count_lists(&calls), sync_error), (1, None));
}

#[tokio::test(start_paused = true)]
async fn a_throttled_watch_waits_as_told_and_does_not_list_again() {
    let build_responses = || {
        let throttled = MockResponse::new(429, json!({"details": {"retryAfterSeconds": 9}}));
        vec![build_list(), throttled, build_hanging_watch()]
    };
    assert!(
        run_reflector(Kind::Node, build_responses(), 8)
            .await
            .1
            .unwrap()
            .contains("answered 429")
    );
    let (calls, sync_error) = run_reflector(Kind::Node, build_responses(), 15).await;
    assert_eq!((calls[2].0, count_lists(&calls), sync_error), (9, 1, None));
}

#[tokio::test(start_paused = true)]
async fn an_expired_or_hanging_watch_is_not_synced_until_it_has_listed_again() {
    let expired = MockResponse::new(200, json!({"type": "ERROR", "object": {"code": 410}}));
    for (watch, seconds, expected) in [
        (expired, 5, "reading the cluster"),
        (build_hanging_watch(), 35, "no response"),
    ] {
        let (calls, sync_error) =
            run_reflector(Kind::Node, vec![build_list(), watch], seconds).await;
        assert!(
            count_lists(&calls) == 2 && sync_error.as_ref().unwrap().contains(expected),
            "{sync_error:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_missing_crd_is_synced_but_one_in_an_unknown_version_is_not() {
    let build_not_found = || MockResponse::new(404, Value::Null);
    assert_eq!(
        run_reflector(
            Kind::BareMetalHost,
            vec![build_not_found(), build_not_found()],
            10
        )
        .await
        .1,
        None
    );

    let group = json!({"name": "metal3.io", "versions": [{"groupVersion": "metal3.io/v9", "version": "v9"}]});
    let resources = json!({"resources": [{"name": "baremetalhosts"}]});
    let responses = vec![
        build_not_found(),
        MockResponse::new(200, group),
        MockResponse::new(200, resources),
    ];
    assert!(
        run_reflector(Kind::BareMetalHost, responses, 10)
            .await
            .1
            .unwrap()
            .contains("only as v9")
    );
}
