//! SIGTERM and SIGINT, for the commands that write.

use tokio::signal::unix::{SignalKind, signal};

/// Installs the handlers now, and returns a future that resolves on the first signal.
pub(super) fn listen_for_shutdown() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
