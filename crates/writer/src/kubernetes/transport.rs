//! The HTTP stack under kube's client: proxy, TLS and connection pool. kube's default stack keeps a
//! read buffer of up to 800 kB for each connection that has carried a list, leaves Nagle's
//! algorithm on, and ignores a SOCKS password.

use std::time::Duration;

use anyhow::{anyhow, bail};
use data_encoding::BASE64;
use http::Uri;
use hyper::rt::{Read, Write};
use hyper_timeout::TimeoutConnector;
use hyper_util::{
    client::legacy::{
        self,
        connect::{
            Connection, HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
    },
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Config,
    client::{ConfigExt, middleware::AuthLayer},
};
use percent_encoding::percent_decode_str;
use tower::{BoxError, Service, ServiceBuilder};

use super::error::describe_client_error;

/// Covers the TLS handshake too, so that an unresponsive address is reported quickly.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The size limit of each connection's HTTP buffer, and thus of a response's headers.
const MAX_BUFFER_BYTES: usize = 32 << 10;

pub(super) fn build_client(config: &Config) -> anyhow::Result<kube::Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    // A TLS connector also runs an exec plugin, but ignores its failure, so this comes first.
    let auth = config
        .auth_layer()
        .map_err(|error| anyhow!(describe_client_error(&error)))?;
    let client = match config.proxy_url.as_ref().map(|url| (url, url.scheme_str())) {
        None => build_with_connector(config, auth, tcp),
        Some((url, Some("socks5" | "socks5h"))) => {
            build_with_connector(config, auth, build_socks_connector(url, tcp))
        }
        Some((url, Some("http"))) => build_with_connector(config, auth, build_tunnel(url, tcp)),
        Some((url, Some("https"))) => (config.rustls_https_connector_with_connector(tcp))
            .and_then(|tls| build_with_connector(config, auth, build_tunnel(url, tls))),
        // The URL may hold a password, so it is not quoted.
        Some(_) => bail!("unsupported proxy URL: expected http://, https:// or socks5://"),
    };
    client.map_err(|error| anyhow!(describe_client_error(&error)))
}

/// The percent-encoded user name and password in `url`.
fn split_credentials(url: &Uri) -> Option<[&str; 2]> {
    let (user_info, _) = url.authority()?.as_str().rsplit_once('@')?;
    Some(user_info.split_once(':').unwrap_or((user_info, "")).into())
}

fn build_socks_connector<C>(url: &Uri, connector: C) -> SocksV5<C> {
    let (socks, decode) = (SocksV5::new(url.clone(), connector), |text| {
        percent_decode_str(text).decode_utf8_lossy().into()
    });
    let Some([user, password]) = split_credentials(url) else {
        return socks;
    };
    socks.with_auth(decode(user), decode(password))
}

fn build_tunnel<C>(url: &Uri, connector: C) -> Tunnel<C> {
    let tunnel = Tunnel::new(url.clone(), connector);
    let Some(credentials) = split_credentials(url) else {
        return tunnel;
    };
    let encoded = BASE64.encode(&percent_decode_str(&credentials.join(":")).collect::<Vec<u8>>());
    tunnel.with_auth(
        format!("Basic {encoded}")
            .try_into()
            .expect("base64 is a valid header value"),
    )
}

fn build_with_connector<C>(
    config: &Config,
    auth: Option<AuthLayer>,
    connector: C,
) -> kube::Result<kube::Client>
where
    C: Service<
            Uri,
            Response: Connection + Read + Write + Send + Unpin,
            Future: Send,
            Error: Into<BoxError>,
        >,
    C: Clone + Send + Sync + 'static,
{
    let mut connector =
        TimeoutConnector::new(config.rustls_https_connector_with_connector(connector)?);
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let pool = legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .http1_max_buf_size(MAX_BUFFER_BYTES)
        .build(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(auth)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(kube::Client::new(service, &config.default_namespace))
}
