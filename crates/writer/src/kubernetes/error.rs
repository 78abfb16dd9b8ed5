//! A failed API call, described by the permission or the server that it needed.

use std::{fmt, sync::Arc, time::Duration};

use rules::text;

/// The `verb` label of `api_errors_total`.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    strum::Display,
    strum::EnumIter,
    strum::IntoStaticStr,
)]
#[strum(serialize_all = "lowercase")]
pub enum Verb {
    List,
    Watch,
    Discover,
    Patch,
    Create,
    Get,
    Update,
    Delete,
}

/// A call as RBAC sees it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Operation {
    pub verb: Verb,
    pub resource: String,
    /// Empty for a cluster-scoped resource.
    pub namespace: String,
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)?;
        if self.namespace.is_empty() {
            Ok(())
        } else {
            write!(f, " in namespace {}", self.namespace)
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Cause {
    Status {
        code: u16,
        message: String,
        retry_after: Option<Duration>,
    },
    Connection(String),
    Timeout(Duration),
    InvalidRequest(String),
    InvalidResponse(String),
    /// A consistent read had an older resourceVersion than the cache already had.
    VersionDecreased,
    /// The reads of a confirmation kept taking longer than they stay valid.
    SlowReads(Duration),
    UnsupportedVersions {
        served: Vec<String>,
        supported: &'static [&'static str],
    },
}

impl Cause {
    pub(super) fn from_connection_error(error: &(dyn std::error::Error + 'static)) -> Self {
        // The outer errors only name the libraries that the root cause passed through.
        let root = std::iter::successors(Some(error), |error| error.source())
            .last()
            .unwrap_or(error);
        Self::Connection(redact_plugin_output(root).unwrap_or_else(|| root.to_string()))
    }

    /// `header_delay` is the `Retry-After` header. A watch's ERROR event has the delay only in its
    /// Status.
    pub(super) fn from_status(
        code: u16,
        status: &kube::core::Status,
        header_delay: Option<Duration>,
    ) -> Self {
        let status_seconds = status
            .details
            .as_ref()
            .map(|details| details.retry_after_seconds.into());
        let reason = http::StatusCode::from_u16(code)
            .ok()
            .and_then(|code| code.canonical_reason());
        let message = if status.message.is_empty() {
            reason.unwrap_or_default()
        } else {
            &status.message
        };
        Self::Status {
            code,
            message: text::truncate_text(message, 400),
            retry_after: header_delay.or(status_seconds.map(Duration::from_secs)),
        }
    }
}

/// kube's error for a failed exec plugin quotes the plugin's standard output, which may hold a
/// token.
fn redact_plugin_output(error: &(dyn std::error::Error + 'static)) -> Option<String> {
    let auth_error = match error.downcast_ref() {
        Some(kube::Error::Auth(auth_error)) => auth_error,
        _ => error.downcast_ref()?,
    };
    let kube::client::AuthError::AuthExecRun { out, .. } = auth_error else {
        return None;
    };
    let stderr = text::truncate_text(String::from_utf8_lossy(&out.stderr).trim(), 400);
    Some(format!(
        "the exec credential plugin failed with {}: {stderr}",
        out.status
    ))
}

/// Why a client could not be built, without secrets.
pub(super) fn describe_client_error(error: &kube::Error) -> String {
    redact_plugin_output(error).unwrap_or_else(|| text::format_error_chain(error))
}

impl From<serde_json::Error> for Cause {
    fn from(error: serde_json::Error) -> Self {
        Self::InvalidResponse(text::truncate_text(&error.to_string(), 400))
    }
}

/// The call, and the status code of its response.
pub(crate) type ErrorType = (Operation, Option<u16>);

#[derive(Clone, Debug)]
pub struct ApiError {
    pub operation: Operation,
    pub(super) server: Arc<str>,
    pub(super) cause: Box<Cause>,
}

impl ApiError {
    /// A failed `create configmaps`.
    #[cfg(any(test, feature = "test-util"))]
    pub fn from_status(code: u16, message: &str) -> Self {
        Self {
            operation: Operation {
                verb: Verb::Create,
                resource: "configmaps".into(),
                namespace: String::new(),
            },
            server: "mock".into(),
            cause: Cause::Status {
                code,
                message: message.into(),
                retry_after: None,
            }
            .into(),
        }
    }

    pub fn get_status_code(&self) -> Option<u16> {
        if let Cause::Status { code, .. } = *self.cause {
            Some(code)
        } else {
            None
        }
    }

    pub(crate) fn get_type(&self) -> ErrorType {
        (self.operation.clone(), self.get_status_code())
    }

    pub fn get_retry_after(&self) -> Option<Duration> {
        if let Cause::Status { retry_after, .. } = *self.cause {
            retry_after
        } else {
            None
        }
    }

    /// Whether the object changed or was deleted after it was read, as when another approver wrote
    /// first.
    pub fn is_conflict(&self) -> bool {
        matches!(self.get_status_code(), Some(404 | 409))
    }

    /// Whether a write may have taken effect despite the error.
    pub fn is_result_unknown(&self) -> bool {
        !matches!(self.get_status_code(), Some(400..500))
            && !matches!(*self.cause, Cause::InvalidRequest(_))
    }

    pub(crate) fn has_version_decreased(&self) -> bool {
        matches!(*self.cause, Cause::VersionDecreased)
    }

    /// Whether the server reported that it is busy or failing, so that the same call may soon
    /// succeed.
    pub fn is_server_busy(&self) -> bool {
        matches!(self.get_status_code(), Some(410 | 429 | 500..))
    }
}

impl std::error::Error for ApiError {}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            operation,
            server,
            cause,
        } = self;
        f.write_str(&text::escape_text(&match &**cause {
            Cause::Status { code: 401, .. } => {
                format!(
                    "{server} does not accept the credentials: log in again, or use another \
                     kubeconfig"
                )
            }
            Cause::Status {
                code: 403, message, ..
            } if is_authorization_message(message) => {
                format!("missing permission to {operation} at {server}: {message}")
            }
            Cause::Status { code, message, .. } => {
                format!("cannot {operation}: {server} answered {code}: {message}")
            }
            Cause::Connection(error) => format!("cannot reach the API server at {server}: {error}"),
            Cause::Timeout(timeout) => {
                format!(
                    "cannot {operation}: no response from {server} in {} s",
                    timeout.as_secs()
                )
            }
            Cause::InvalidRequest(error) => format!("cannot {operation}: {error}"),
            Cause::InvalidResponse(error) => {
                format!("cannot {operation}: invalid response from {server}: {error}")
            }
            Cause::VersionDecreased => {
                format!(
                    "cannot {operation}: resourceVersions at {server} decreased, as when etcd is \
                     restored"
                )
            }
            Cause::SlowReads(limit) => {
                format!(
                    "cannot confirm an approval: {server} keeps taking over {} s to {operation}",
                    limit.as_secs()
                )
            }
            Cause::UnsupportedVersions { served, supported } => format!(
                "cannot {operation}: {server} serves it only as {}, and this release reads {}; \
                 upgrade metal-csr-approver",
                text::format_list(served),
                text::format_list(*supported),
            ),
        }))
    }
}

/// Whether a 403 with this message is the authorizer's. A ResourceQuota, a terminating namespace
/// and an admission webhook also answer 403, and no permission helps against those.
fn is_authorization_message(message: &str) -> bool {
    let is_from_authorizer =
        message.contains("forbidden: User \"") && message.contains("\" cannot ");
    let lacks_signer_permission =
        message.contains("user not permitted to approve requests with signerName");
    is_from_authorizer || lacks_signer_permission
}

/// `None` if the server answered with one of `status_codes`.
pub fn ignore_status<T>(
    result: Result<T, ApiError>,
    status_codes: &[u16],
) -> Result<Option<T>, ApiError> {
    match result {
        Err(error)
            if error
                .get_status_code()
                .is_some_and(|code| status_codes.contains(&code)) =>
        {
            Ok(None)
        }
        result => result.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::ApiError;

    #[test]
    fn only_a_denial_by_the_authorizer_is_a_missing_permission() {
        for (message, is_permission) in [
            (
                r#"configmaps is forbidden: User "a" cannot create resource "configmaps""#,
                true,
            ),
            (
                r#"x "a" is forbidden: user not permitted to approve requests with signerName "b""#,
                true,
            ),
            (
                r#"configmaps "a" is forbidden: exceeded quota: q, requested: configmaps=1"#,
                false,
            ),
            (
                r#"configmaps "a" is forbidden: unable to create new content in namespace b"#,
                false,
            ),
            (
                r#"admission webhook "a" denied the request: you cannot do that"#,
                false,
            ),
        ] {
            let text = ApiError::from_status(403, message).to_string();
            let expected = if is_permission {
                "missing permission to create"
            } else {
                "cannot create"
            };
            assert!(
                text.starts_with(expected) && text.ends_with(message),
                "{text}"
            );
        }
    }
}
