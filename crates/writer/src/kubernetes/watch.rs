//! One watch request. kube's watcher does not report when a broken watch works again, and treats a
//! cut connection as a clean end; nothing may be approved while a watch is broken.

use std::{io, time::Duration};

use futures::{StreamExt, TryStreamExt, stream::LocalBoxStream};
use http_body_util::BodyExt;
use kube::{api::WatchParams, core::Status};
use rules::parse::PrunedValue;
use serde::Deserialize;
use tokio::time::Instant;
use tokio_util::{
    codec::{FramedRead, LinesCodec, LinesCodecError},
    io::StreamReader,
};

use super::{
    client::run_with_timeout,
    collection::{Collection, ObjectState, WatchPosition, parse_version},
    error::{ApiError, Cause, Verb},
};

/// The server ends each watch after this long, so that a connection that hangs without an error is
/// noticed.
const WATCH_TIMEOUT_SECONDS: u32 = 25;
/// For the server to answer a watch request, and to end the watch once its time is up.
const GRACE_PERIOD: Duration = Duration::from_secs(5);
const MAX_WATCH_DURATION: Duration =
    Duration::from_secs(WATCH_TIMEOUT_SECONDS as u64).saturating_add(GRACE_PERIOD);

#[derive(Deserialize)]
struct WatchEvent<T> {
    #[serde(rename = "type")]
    event_type: EventType,
    object: T,
}

#[derive(Deserialize, PartialEq, Eq)]
#[serde(rename_all = "UPPERCASE")]
enum EventType {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

pub(crate) struct Watch<'a> {
    collection: &'a Collection,
    position: &'a mut WatchPosition,
    lines: LocalBoxStream<'static, Result<String, LinesCodecError>>,
    /// When this watch must have ended. After that, it hangs.
    pub deadline: Instant,
}

impl Collection {
    /// Watches from `position`, and advances it with every event.
    pub(crate) async fn open_watch<'a>(
        &'a self,
        position: &'a mut WatchPosition,
    ) -> Result<Watch<'a>, ApiError> {
        let params = WatchParams {
            field_selector: self.get_field_selector(),
            ..WatchParams::default()
        }
        .timeout(WATCH_TIMEOUT_SECONDS);
        let call = self
            .get_path(position.api_version)
            .watch(&params, position.resource_version.as_str());
        let response = run_with_timeout(GRACE_PERIOD, self.client.open_response(call)).await;
        let chunks = response
            .map_err(|cause| self.build_error(Verb::Watch, cause))?
            .into_data_stream()
            .map_err(io::Error::other);
        let lines = FramedRead::new(StreamReader::new(chunks), LinesCodec::new()).boxed_local();
        Ok(Watch {
            collection: self,
            position,
            lines,
            deadline: Instant::now() + MAX_WATCH_DURATION,
        })
    }
}

impl Watch<'_> {
    /// The next change, or `None` when the server has ended the watch cleanly.
    pub(crate) async fn read_change(&mut self) -> Result<Option<ObjectState>, ApiError> {
        loop {
            let result = match tokio::time::timeout_at(self.deadline, self.lines.next()).await {
                Ok(None) => return Ok(None),
                Ok(Some(Ok(line))) => self.decode_event(&line),
                Ok(Some(Err(error))) => Err(Cause::from_connection_error(&error)),
                Err(_) => Err(Cause::Timeout(MAX_WATCH_DURATION)),
            };
            if let Some(state) =
                result.map_err(|cause| self.collection.build_error(Verb::Watch, cause))?
            {
                return Ok(Some(state));
            }
        }
    }

    /// `None` for a bookmark.
    fn decode_event(&mut self, line: &str) -> Result<Option<ObjectState>, Cause> {
        let WatchEvent::<PrunedValue> { event_type, object } = serde_json::from_str(line)?;
        if event_type == EventType::Error {
            let status = serde_json::from_str::<WatchEvent<Status>>(line)?.object;
            return Err(Cause::from_status(status.code, &status, None));
        }
        let version = parse_version(
            object
                .get_text("metadata.resourceVersion")
                .unwrap_or_default(),
        )?;
        let state = match event_type {
            EventType::Added | EventType::Modified => {
                Some(ObjectState::parse(self.collection.kind, &object)?)
            }
            EventType::Deleted => {
                let key = ObjectState::parse(self.collection.kind, &object)?.key;
                Some(ObjectState::new_absent(key, version.clone()))
            }
            EventType::Bookmark | EventType::Error => None,
        };
        self.position.resource_version = version;
        Ok(state)
    }
}
