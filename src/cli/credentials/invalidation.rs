//! The steps that invalidate a token, for `revoke` and for `create` when it replaces one.
//!
//! 1. Write the revocation, which holds the host's requests at once.
//! 2. Delete the account.
//! 3. Wait until the API server's token cache has dropped the token.
//! 4. Delete the requests that the token submitted. A new token has the same username.

use std::collections::BTreeSet;

use anyhow::ensure;
use futures::{Stream, StreamExt};
use jiff::Timestamp;
use rules::{model::admission_record::Revocation, text};
use writer::kubernetes::{
    ApiError, Clusters, backoff::retry_with_backoff, claim::read_own_username,
};

use crate::{
    cli::output,
    cluster::host_credential::{
        HostAccount,
        revocation::{TOKEN_CACHE_DELAY, delete_unissued_csrs},
    },
};

/// kube-controller-manager populates about 20 Secrets a second, and each has a timeout.
pub(super) const MAX_CONCURRENT_HOSTS: usize = 16;

/// Who revokes, and when.
pub(super) struct Revoker {
    user: Option<String>,
    time: Timestamp,
}

impl Revoker {
    /// A failure to read the username must not keep a token valid.
    pub(super) async fn read(clusters: &Clusters) -> Self {
        let user = retry_with_backoff(async || read_own_username(&clusters.main).await).await;
        Self {
            user: user.ok().flatten(),
            time: Timestamp::constant(Timestamp::now().as_second(), 0),
        }
    }

    pub(super) fn build_revocation(&self, account: &HostAccount) -> Revocation {
        Revocation {
            requestor: account.format_username(),
            time: self.time,
            user: self.user.clone(),
            until: None,
        }
    }
}

/// Steps 3 and 4. Returns the number of deleted requests.
pub(super) async fn drain_tokens(
    clusters: &Clusters,
    usernames: &BTreeSet<String>,
) -> Result<usize, ApiError> {
    // A request that is approved already would get its certificate during the delay.
    let early_count = delete_unissued_csrs(clusters, usernames)
        .await
        .unwrap_or_default();
    let seconds = TOKEN_CACHE_DELAY.as_secs();
    output::print_diagnostic(
        "note",
        &format!("waiting {seconds} s for the API server's token cache to expire"),
    );
    tokio::time::sleep(TOKEN_CACHE_DELAY).await;
    Ok(early_count + delete_unissued_csrs(clusters, usernames).await?)
}

/// Prints each host's line or its error, so that one host's failure hides no other host's change.
/// Returns the number of failures.
pub(super) async fn print_results(results: impl Stream<Item = anyhow::Result<String>>) -> usize {
    let print_result = |result: anyhow::Result<String>| {
        let printed =
            result.and_then(|line| output::print_text(&(text::escape_text(&line) + "\n")));
        printed.inspect_err(print_error).is_err()
    };
    results
        .map(print_result)
        .filter(|is_failure| std::future::ready(*is_failure))
        .count()
        .await
}

pub(super) fn print_error(error: &anyhow::Error) {
    output::print_diagnostic("error", &text::format_error_chain(error.as_ref()));
}

pub(super) fn check_failure_count(failure_count: usize) -> anyhow::Result<()> {
    ensure!(
        failure_count == 0,
        "run the command again for the {} that failed",
        text::format_count(failure_count, "host")
    );
    Ok(())
}
