//! The API server's own limit: an approver that checks nothing. `ApprovalWatch` shares its watch.

use futures::{Stream, StreamExt, channel::mpsc};
use http_body_util::BodyExt;
use rules::parse::PrunedValue;
use serde_json::{Value, json};

use crate::{
    fleet::HELD_PREFIX,
    harness::{Api, CSR_PATH, RUNTIME, build_http_request},
};

const MAX_CONCURRENT_WRITES: usize = 8;

/// Every version of every CSR from `resource_version` on. An empty one starts with the CSRs that
/// exist.
pub fn watch_csrs(
    api: &Api,
    mut resource_version: String,
) -> impl Stream<Item = PrunedValue> + Unpin + use<> {
    let (api, (sender, receiver)) = (api.clone(), mpsc::unbounded());
    RUNTIME.spawn(async move {
        if resource_version.is_empty() {
            let list: PrunedValue = serde_json::from_str(
                &api.send_http_request(build_http_request("GET", CSR_PATH, &Value::Null))
                    .await
                    .1,
            )
            .ok()?;
            list.get_items()
                .iter()
                .try_for_each(|item| sender.unbounded_send(item.clone()))
                .ok()?;
            resource_version = list.get_text("metadata.resourceVersion")?.into();
        }
        // The server drops a watcher that falls behind.
        while !sender.is_closed() {
            let watch = build_http_request(
                "GET",
                &format!("{CSR_PATH}?watch=true&resourceVersion={resource_version}"),
                &Value::Null,
            );
            let (mut body, mut buffer) =
                (api.client.send(watch).await.ok()?.into_body(), Vec::new());
            while let Some(Ok(frame)) = body.frame().await {
                buffer.extend_from_slice(frame.data_ref()?);
                let complete_length = buffer
                    .iter()
                    .rposition(|byte| *byte == b'\n')
                    .map_or(0, |index| index + 1);
                for event in serde_json::Deserializer::from_slice(&buffer[..complete_length])
                    .into_iter::<PrunedValue>()
                    .flatten()
                {
                    resource_version = event.get_text("object.metadata.resourceVersion")?.into();
                    if event.get_text("type") != Some("DELETED") {
                        sender.unbounded_send(event.get("object")?.clone()).ok()?;
                    }
                }
                buffer.drain(..complete_length);
            }
        }
        Some(())
    });
    receiver
}

pub fn is_approved(csr: &PrunedValue) -> bool {
    csr.get_path("status.conditions").is_some()
}

/// Approves all but the held CSRs, until it is killed.
pub fn approve_blindly(kubeconfig: &str) {
    let config: Value = serde_json::from_slice(&std::fs::read(kubeconfig).unwrap()).unwrap();
    let get_text = |pointer| config.pointer(pointer).unwrap().as_str().unwrap();
    let credentials = (
        get_text("/clusters/0/cluster/certificate-authority").as_ref(),
        get_text("/users/0/user/token"),
    );
    let api = Api::new(get_text("/clusters/0/cluster/server"), Some(credentials));
    let approval = json!({"status": {"conditions": [{"type": "Approved", "status": "True", "reason": "Blind"}]}});
    let approver =
        watch_csrs(&api, String::new()).for_each_concurrent(MAX_CONCURRENT_WRITES, move |csr| {
            let name = csr
                .get_text("metadata.name")
                .filter(|name| !name.starts_with(HELD_PREFIX) && !is_approved(&csr));
            let call = name.map(|name| {
                build_http_request("PATCH", &format!("{CSR_PATH}/{name}/approval"), &approval)
            });
            let api = api.clone();
            async move {
                if let Some(call) = call {
                    api.send_http_request(call).await;
                }
            }
        });
    RUNTIME.block_on(RUNTIME.spawn(approver)).unwrap();
}
