//! Decodes a list response one item at a time, so that memory depends on the largest item and not
//! on the list.

use http_body_util::BodyExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kube::client::Body;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::{
    client::{READ_TIMEOUT, run_with_timeout},
    error::Cause,
};

/// An item that ends past the buffer is parsed again, so the buffer should hold many.
const MIN_BUFFER_BYTES: usize = 96 * 1024;

/// Calls `on_item` for each element of `items` in the list `body`, and returns the list's metadata.
pub(super) async fn decode_list<T: DeserializeOwned>(
    body: Body,
    mut on_item: impl AsyncFnMut(T),
) -> Result<ListMeta, Cause> {
    let mut stream = JsonStream {
        body,
        buffer: Vec::new(),
        offset: 0,
    };
    let (mut metadata, mut has_items) = (ListMeta::default(), false);
    let is_object = stream.skip_token(b'{').await?;
    while is_object && !stream.skip_token(b'}').await? {
        match stream.read_value::<String>().await?.as_str() {
            "metadata" => metadata = stream.read_value().await?,
            "items" => {
                has_items = true;
                // Go writes an empty list as null.
                if !stream.skip_token(b'[').await? {
                    stream.read_value::<()>().await?;
                    continue;
                }
                while !stream.skip_token(b']').await? {
                    on_item(stream.read_value().await?).await;
                }
            }
            _ => _ = stream.read_value::<IgnoredAny>().await?,
        }
    }
    if !has_items || metadata.resource_version.is_none() {
        return Err(Cause::InvalidResponse(
            "expected a list with items and metadata.resourceVersion".into(),
        ));
    }
    Ok(metadata)
}

struct JsonStream {
    body: Body,
    buffer: Vec<u8>,
    /// The length of the consumed prefix of `buffer`.
    offset: usize,
}

impl JsonStream {
    /// Skips whitespace and separators, and returns the next byte.
    async fn peek_token(&mut self) -> Result<u8, Cause> {
        loop {
            match self.buffer.get(self.offset) {
                Some(b',' | b':' | b' ' | b'\t' | b'\r' | b'\n') => self.offset += 1,
                Some(byte) => return Ok(*byte),
                None => self.fill_buffer().await?,
            }
        }
    }

    /// Consumes the next token if it is `expected`.
    async fn skip_token(&mut self, expected: u8) -> Result<bool, Cause> {
        let is_expected = self.peek_token().await? == expected;
        self.offset += usize::from(is_expected);
        Ok(is_expected)
    }

    async fn read_value<T: DeserializeOwned>(&mut self) -> Result<T, Cause> {
        self.peek_token().await?;
        loop {
            // serde_json reports a number that ends after `.` or `-` as invalid rather than as
            // incomplete.
            let unread = &self.buffer[self.offset..];
            let length = unread
                .iter()
                .rposition(|byte| !b"0123456789.eE+-".contains(byte))
                .map_or(0, |index| index + 1);
            let mut values = serde_json::Deserializer::from_slice(&unread[..length]).into_iter();
            match values.next() {
                Some(Ok(value)) => {
                    self.offset += values.byte_offset();
                    return Ok(value);
                }
                Some(Err(error)) if !error.is_eof() => return Err(error.into()),
                _ => {}
            }
            self.fill_buffer().await?;
        }
    }

    /// At least doubles the unconsumed bytes, which keeps the total parsing time linear in an
    /// item's size.
    async fn fill_buffer(&mut self) -> Result<(), Cause> {
        self.buffer.drain(..std::mem::take(&mut self.offset));
        let previous_length = self.buffer.len();
        while self.buffer.len() < MIN_BUFFER_BYTES.max(2 * previous_length) {
            let next_frame = async {
                self.body
                    .frame()
                    .await
                    .transpose()
                    .map_err(|error| Cause::from_connection_error(&error))
            };
            let Some(frame) = run_with_timeout(READ_TIMEOUT, next_frame).await? else {
                break;
            };
            self.buffer
                .extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        }
        if self.buffer.len() == previous_length {
            return Err(Cause::InvalidResponse("the list is truncated".into()));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn decode_strings(text: &str) -> Result<Vec<String>, Cause> {
        let mut items = Vec::new();
        decode_list(text.as_bytes().to_vec().into(), async |item| {
            items.push(item);
        })
        .await
        .map(|_| items)
    }

    #[tokio::test]
    async fn items_are_decoded_in_any_key_order() {
        let metadata = r#""metadata": {"resourceVersion": "1"}"#;
        let items = r#""items": [ "a" , "]" ]"#;
        for text in [
            format!(r#"{{"kind": "List", {metadata}, {items}}}"#),
            format!("{{\n {items},\n {metadata}\n}}\n"),
        ] {
            assert_eq!(decode_strings(&text).await.unwrap(), ["a", "]"]);
        }
        assert_eq!(
            decode_strings(&format!(r#"{{{metadata}, "items": null}}"#))
                .await
                .unwrap(),
            [""; 0]
        );
    }

    #[tokio::test]
    async fn an_item_may_be_split_at_any_byte() {
        let item = r#"{"clock": -2394.5e+3, "online": true, "name": "\u00e9-1", "error": null}"#;
        for split_index in 0..item.len() {
            let (head, tail) = item.as_bytes().split_at(split_index);
            let mut stream = JsonStream {
                body: tail.to_vec().into(),
                buffer: head.to_vec(),
                offset: 0,
            };
            assert!(
                stream.read_value::<IgnoredAny>().await.is_ok(),
                "{split_index}"
            );
        }
    }

    #[tokio::test]
    async fn a_truncated_list_or_another_document_is_an_error() {
        let whole = r#"{"metadata": {"resourceVersion": "1"}, "items": ["a", "b"]}"#;
        let prefixes = (0..whole.len()).map(|length| &whole[..length]);
        for text in prefixes.chain([
            "<html>",
            "[]",
            r#"{"items": []}"#,
            r#"{"metadata": {"resourceVersion": "1"}}"#,
        ]) {
            assert!(
                matches!(decode_strings(text).await, Err(Cause::InvalidResponse(_))),
                "{text}"
            );
        }
    }
}
