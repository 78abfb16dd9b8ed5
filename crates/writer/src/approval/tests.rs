//! The simulation in the binary's test suite drives the three steps. These are the cases it lacks.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use serde_json::{Value, json};

use crate::kubernetes::{
    READ_TIMEOUT, ResourcePath,
    mock::{MockResponse, build_mock_client},
};

#[tokio::test(start_paused = true)]
async fn the_public_client_reads_and_deletes_csrs_but_writes_none() {
    let call_count = Arc::new(AtomicUsize::new(0));
    let server_count = call_count.clone();
    let client = build_mock_client(move |_, _| {
        server_count.fetch_add(1, Ordering::Relaxed);
        MockResponse::new(200, json!({}))
    });
    let build_path = |group, plural| ResourcePath::new(group, "v1", plural, "");
    let csrs = build_path("certificates.k8s.io", "certificatesigningrequests");
    for call in [
        csrs.merge_patch("a/approval", &json!({})),
        csrs.replace("a/approval", &json!({})),
        csrs.create(&json!({})),
        build_path("certificates.k8s.io", "certificatesigningrequests/a")
            .merge_patch("approval", &json!({})),
        build_path("certificates%2Ek8s.io", "certificatesigningrequests/a")
            .replace("approval", &json!({})),
    ] {
        assert!(
            !client
                .send::<Value>(call, READ_TIMEOUT)
                .await
                .unwrap_err()
                .is_result_unknown()
        );
    }
    assert_eq!(call_count.load(Ordering::Relaxed), 0);
    for call in [csrs.get("a"), csrs.delete("a")] {
        client.send::<Value>(call, READ_TIMEOUT).await.unwrap();
    }
}
