//! The benchmark. `scripts/bench` runs it; every figure is compared with a floor from the same run.

#![expect(clippy::disallowed_types, reason = "the harness also writes CSRs")]

mod approval_watch;
mod approver;
mod archive;
mod backlog;
mod credentials;
mod fleet;
mod floor;
#[path = "../../tests/suite/harness.rs"]
#[expect(dead_code, unused_imports, reason = "shared with the tests")]
mod harness;
mod latency;
mod long_running;
mod offline;
mod oversized;
mod read;
mod retries;
mod setup;
mod timing;

use clap::{Parser, ValueEnum};

use self::harness::Flood;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Scenario {
    /// One pending CSR per host, from process start; then single CSRs
    Backlog,
    /// Kubelets that have retried for a day, until the real signer has served each one's newest CSR
    Retries,
    /// A serving and a client CSR after an idle second
    Lone,
    /// Reads and a backlog of client CSRs over a link with a 100 ms round trip
    RoundTrips,
    /// Single CSRs among 10,000 held ones, with more arriving
    Flood,
    /// CSR names of 500 kB, about the most that etcd stores
    LongNames,
    /// 1,000 CSRs padded to 1 MB
    Padding,
    /// 3,000 held CSRs with 256 SANs each
    ManySans,
    /// 3,000 held and 3,000 approved CSRs for two names of one host
    Siblings,
    /// The commands that only read, against listing the objects
    Read,
    /// Creating and revoking a credential for every host
    Credentials,
    /// Leader takeover
    Failover,
    /// Dumps and host lists, with no cluster
    Offline,
    /// A tar.gz of 2,000 hosts and 500 MB of logs, against decompressing it
    Archive,
    /// Memory over ten minutes of churn
    Soak,
}

#[derive(Parser)]
struct Args {
    /// [default: all but soak]
    scenarios: Vec<Scenario>,
    /// Fleet sizes, instead of each scenario's own
    #[arg(long, value_delimiter = ',', value_parser = clap::value_parser!(u16).range(2..))]
    hosts: Vec<u16>,
    /// Rounds of the backlog
    #[arg(long, default_value = "3")]
    rounds: std::num::NonZeroUsize,
    /// CSRs per host in the retries scenario
    #[arg(long, default_value_t = 96, value_parser = clap::value_parser!(u16).range(1..))]
    retries: u16,
    /// The size of each flood, in percent of the sizes above
    #[arg(long, value_name = "PERCENT", default_value_t = 100, value_parser = clap::value_parser!(u8).range(1..=100))]
    flood_size: u8,
    /// Another approver for the backlog, as a shell command. It finds the cluster in KUBECONFIG
    #[arg(long, value_name = "COMMAND")]
    peer: Option<String>,
    /// Run as the floor for the API server in this kubeconfig
    #[arg(long, hide = true)]
    floor: Option<String>,
    /// Cargo passes it
    #[arg(long, hide = true)]
    bench: bool,
}

fn run_scenario(scenario: Scenario, args: &Args) {
    let list_sizes = |defaults: &[u16]| {
        if args.hosts.is_empty() {
            defaults.to_vec()
        } else {
            args.hosts.clone()
        }
    };
    let repeat =
        |default: u16, measure: &dyn Fn(u16)| list_sizes(&[default]).into_iter().for_each(measure);
    let flood_size = usize::from(args.flood_size);
    // Ten times the size that the tests' floods have at 100 percent.
    let measure_flood = |flood| {
        repeat(100, &|host_count| {
            oversized::measure_flood(flood, host_count, 10 * flood_size);
        });
    };
    println!("\n{scenario:?}");
    match scenario {
        Scenario::Backlog => {
            backlog::measure_backlog(
                &list_sizes(&[1000, 5000]),
                args.rounds.into(),
                args.peer.as_deref(),
            );
        }
        Scenario::Retries => repeat(10, &|host_count| {
            retries::measure_retries(host_count, args.retries);
        }),
        Scenario::Lone => repeat(1000, &latency::measure_lone_csrs),
        Scenario::RoundTrips => repeat(400, &latency::measure_round_trips),
        Scenario::Flood => repeat(1000, &|host_count| {
            long_running::measure_held_flood(host_count, 100 * flood_size);
        }),
        Scenario::LongNames => measure_flood(Flood::LongNames),
        Scenario::Padding => measure_flood(Flood::Padding),
        Scenario::ManySans => measure_flood(Flood::ManySans),
        Scenario::Siblings => measure_flood(Flood::Siblings),
        Scenario::Read => read::measure_commands(&list_sizes(&[10, 1000, 5000])),
        Scenario::Credentials => credentials::measure_commands(&list_sizes(&[10, 1000, 5000])),
        Scenario::Failover => long_running::measure_failover(),
        Scenario::Offline => offline::run(&list_sizes(&[10, 1000, 5000, 10_000])),
        Scenario::Archive => archive::measure_archives(),
        Scenario::Soak => repeat(1000, &long_running::measure_soak),
    }
}

fn main() {
    let mut args = Args::parse();
    if let Some(kubeconfig) = &args.floor {
        return floor::approve_blindly(kubeconfig);
    }
    if args.scenarios.is_empty() {
        args.scenarios.extend(
            Scenario::value_variants()
                .iter()
                .filter(|scenario| **scenario != Scenario::Soak),
        );
    }
    args.scenarios
        .iter()
        .for_each(|scenario| run_scenario(*scenario, &args));
}
