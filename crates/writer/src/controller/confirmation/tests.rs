use std::sync::{Arc, Mutex};

use rules::policy::settings::Settings;
use serde_json::json;

use super::*;
use crate::{
    controller::{cache::Cache, list::ListOrder},
    kubernetes::{
        Clusters,
        mock::{MockResponse, build_mock_client},
    },
};

const RESPONSE_DELAY: Duration = Duration::from_secs(1);

type Calls = Arc<Mutex<Vec<(Instant, String)>>>;

/// A server on which every collection has the object `a`, and the time and path of each call to it.
fn start_server() -> (Clusters, Calls) {
    let calls = Calls::default();
    let server_calls = calls.clone();
    let client = build_mock_client(move |call, _| {
        server_calls.lock().unwrap().push((Instant::now(), call.to_owned()));
        let items = [json!({"metadata": {"name": "a", "resourceVersion": "5"}})];
        MockResponse {
            delay: RESPONSE_DELAY,
            ..MockResponse::new(200, json!({"metadata": {"resourceVersion": "7"}, "items": items}))
        }
    });
    (Clusters { main: client.clone(), inventory: client }, calls)
}

#[tokio::test(start_paused = true)]
async fn the_lists_at_start_up_follow_the_csr_list_and_confirm_only_its_csrs() {
    let ((clusters, calls), started_at) = (start_server(), Instant::now());
    let Cache { versions, initial_lists: lists, .. } =
        Cache::load(&clusters, Settings::default(), ListOrder::new_csrs_first()).await.unwrap();
    for (time, call) in &*calls.lock().unwrap() {
        assert_eq!(*time < started_at + RESPONSE_DELAY, call.contains("certificatesigningrequests"), "{call}");
    }
    assert_eq!(lists.iter().filter(|list| list.is_initial_csr_list).count(), 1);

    let mut confirmations = Confirmations::default();
    lists.into_iter().filter(|list| !list.is_initial_csr_list).for_each(|list| confirmations.record_list(list));
    let keys = [Key::from_name(Kind::Node, "a")].into();
    let count_reads = |seen_epoch| confirmations.list_required_reads(&keys, &[], seen_epoch, &versions).unwrap().len();
    assert_eq!([Epoch::INITIAL_CSR_LIST, confirmations.get_epoch()].map(count_reads), [0, 1]);
    tokio::time::advance(CONFIRMATION_TTL).await;
    assert_eq!(count_reads(Epoch::INITIAL_CSR_LIST), 1);

    let cache = Cache::load(&clusters, Settings::default(), ListOrder::new_concurrent()).await.unwrap();
    assert!(cache.initial_lists.iter().all(|list| !list.is_initial_csr_list));
}

#[tokio::test(start_paused = true)]
async fn a_read_that_the_cache_discarded_is_repeated() {
    let (mut cache, mut confirmations) = (Cache::new(&start_server().0, Settings::default()), Confirmations::default());
    let key = Key::from_name(Kind::Node, "a");
    let index = cache.versions.find_collection(&key).unwrap();
    let read_object = RequiredRead::Object(index, key.clone());
    for (expected_read, is_discarded) in
        [(RequiredRead::List(index), false), (read_object.clone(), true), (read_object, false)]
    {
        let required =
            confirmations.list_required_reads(&BTreeSet::new(), &[Kind::Node], Epoch::default(), &cache.versions);
        assert_eq!(required.unwrap(), std::slice::from_ref(&expected_read));
        let round = confirmations.start_round(&[expected_read].into(), false, &mut cache.versions).await;
        if is_discarded {
            // A lagging watch reports the deletion of an earlier Node of this name.
            cache.apply_state(ObjectState::new_absent(key.clone()));
        }
        confirmations.finish_round(round, &mut cache.versions).into_iter().for_each(|state| cache.apply_state(state));
    }
    let required =
        confirmations.list_required_reads(&BTreeSet::new(), &[Kind::Node], Epoch::default(), &cache.versions);
    assert_eq!(required.unwrap(), []);
}
