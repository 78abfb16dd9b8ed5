//! `run`.

use std::{
    hash::{BuildHasher, RandomState},
    net::{IpAddr, Ipv4Addr, SocketAddr},
};

use anyhow::Context;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tracing_subscriber::{filter::Targets, prelude::*};
use writer::kubernetes::ApiClient;

use super::{
    Exit,
    options::{Options, parse_namespace},
    policy_reload::{PolicyLoader, attach_lookups},
    shutdown::listen_for_shutdown,
};
use crate::service::{Role, Service, leader_election::LeaderElector};

const DEFAULT_LISTEN: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 9797);

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  metal-csr-approver run
  metal-csr-approver run --leader-elect --listen '[::]:9797' --log-format json")]
pub(super) struct Args {
    /// Decide, log and count, but write nothing: no approval, admission record, Event or Lease
    #[arg(long)]
    dry_run: bool,
    /// Approve only while holding a Lease in the pod's or the kubeconfig's namespace
    #[arg(long)]
    leader_elect: bool,
    /// The name of that Lease
    #[arg(long, value_name = "NAME", default_value = "metal-csr-approver", value_parser = parse_namespace)]
    lease_name: String,
    /// Where to serve /healthz, /readyz and /metrics [default: 127.0.0.1:9797]
    #[arg(long, value_name = "ADDR", value_parser = parse_listen_address)]
    listen: Option<SocketAddr>,
    /// How to write the log, on standard error
    #[arg(long, value_enum, default_value_t, value_name = "FORMAT")]
    log_format: LogFormat,
}

/// Brackets are allowed around IPv4 too, so that a manifest can say `[$(POD_IP)]:9797` for either
/// family.
fn parse_listen_address(text: &str) -> Result<SocketAddr, &'static str> {
    let parse = |(host, port): (&str, &str)| {
        Some(SocketAddr::new(
            host.trim_matches(['[', ']']).parse().ok()?,
            port.parse().ok()?,
        ))
    };
    text.rsplit_once(':')
        .and_then(parse)
        .ok_or("expected IP:PORT, such as 0.0.0.0:9797 or [::1]:9797")
}

pub(super) async fn run(options: &Options, args: Args) -> anyhow::Result<Exit> {
    let (shutdown, hangups) = (listen_for_shutdown()?, signal(SignalKind::hangup())?);
    let loader = PolicyLoader::new(options);
    let (loaded, clusters) = (loader.load_settings()?, options.connect()?);
    let policy = attach_lookups(loaded, &clusters.main)?;
    start_logging(args.log_format);
    let listener = match args.listen {
        Some(address) => Some(
            TcpListener::bind(address)
                .await
                .with_context(|| format!("cannot listen on {address}"))?,
        ),
        // The default port is optional, so that a second process on one machine can start.
        None => TcpListener::bind(DEFAULT_LISTEN)
            .await
            .inspect_err(|error| tracing::warn!(%error, "not serving probes or metrics"))
            .ok(),
    };
    // Two replicas on the host network of a single node share a hostname.
    let identity = format!(
        "{}_{:016x}",
        std::env::var("HOSTNAME").as_deref().unwrap_or("approver"),
        RandomState::new().hash_one(0)
    );
    let role = if args.dry_run {
        // A dry run must not take the Lease from a controller that approves.
        Role::DryRun
    } else if args.leader_elect {
        let client = ApiClient::from_access(&options.get_lease_access())?;
        Role::Candidate(Box::new(LeaderElector::new(
            client,
            args.lease_name,
            identity.clone(),
        )))
    } else {
        Role::Approver
    };
    let listen = listener
        .as_ref()
        .and_then(|listener| listener.local_addr().ok())
        .map(|address| address.to_string());
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        identity,
        listen,
        "starting"
    );
    let reloads = loader.into_reloads(clusters.main.clone(), hangups);
    Service {
        clusters,
        role,
        listener,
        identity,
    }
    .run(policy, reloads, shutdown)
    .await;
    Ok(Exit::Success)
}

fn start_logging(format: LogFormat) {
    let layer = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_writer(std::io::stderr)
        .log_internal_errors(false);
    let layer = match format {
        LogFormat::Text => layer.boxed(),
        LogFormat::Json => layer.json().flatten_event(true).boxed(),
    };
    // Our libraries' own messages repeat the errors that we report.
    let own_targets = Targets::new().with_target(env!("CARGO_CRATE_NAME"), tracing::Level::INFO);
    tracing_subscriber::registry()
        .with(layer)
        .with(own_targets)
        .init();
}
