//! DNS, from the named servers alone: no hosts file, no search list and never the cluster's own
//! DNS, which on OpenShift repeats what kubelets say.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use hickory_resolver::{
    TokioResolver,
    config::{NameServerConfig, ResolveHosts, ResolverConfig},
    net::{DnsError as ResponseError, NetError, runtime::TokioRuntimeProvider},
    proto::{
        op::ResponseCode,
        rr::{Name as DnsName, RData, RecordType},
    },
};
use rules::{
    model::{address::Family, lookup::LookupResult, name::Name},
    policy::value::Server,
};
use tokio::sync::Semaphore;

const MAX_CONCURRENT_QUERIES: usize = 32;
const QUERY_TIMEOUT: Duration = Duration::from_secs(2);
/// Ends a sweep of a large fleet against a dead server.
const SWEEP_TIMEOUT: Duration = Duration::from_secs(15);
/// dnsmasq answers with a TTL of zero, and a held CSR is decided again often.
const MIN_CACHE_TTL: Duration = Duration::from_secs(5);
/// So that a corrected record takes effect soon, whatever its TTL.
const MAX_CACHE_TTL: Duration = Duration::from_secs(30);
/// For one address. Each costs a query to confirm.
const MAX_PTR_NAMES: usize = 8;

#[derive(Debug, thiserror::Error)]
#[error("cannot set up DNS lookups: {0}")]
pub struct DnsError(NetError);

#[derive(Clone)]
pub(super) struct Dns {
    /// One for each server, in the policy's order. A shared resolver would take the fastest answer,
    /// even a negative one.
    resolvers: Arc<[(SocketAddr, TokioResolver)]>,
    query_permits: Arc<Semaphore>,
}

enum QueryError {
    /// Every server answered REFUSED.
    Refused(String),
    /// A server timed out or failed, and no other had a record.
    Failed(String),
}

fn build_resolver(server: SocketAddr) -> Result<TokioResolver, NetError> {
    let mut name_server = NameServerConfig::udp_and_tcp(server.ip());
    name_server
        .connections
        .iter_mut()
        .for_each(|connection| connection.port = server.port());
    let config = ResolverConfig::from_name_servers(vec![name_server]);
    let mut builder = TokioResolver::builder_with_config(config, TokioRuntimeProvider::default());
    let options = builder.options_mut();
    options.use_hosts_file = ResolveHosts::Never;
    (options.timeout, options.attempts) = (QUERY_TIMEOUT, 1);
    (options.positive_min_ttl, options.positive_max_ttl) =
        (Some(MIN_CACHE_TTL), Some(MAX_CACHE_TTL));
    (options.negative_min_ttl, options.negative_max_ttl) =
        (Some(MIN_CACHE_TTL), Some(MIN_CACHE_TTL));
    builder.build()
}

impl Dns {
    pub(super) fn new(servers: &[Server]) -> Result<Self, DnsError> {
        let resolvers = servers
            .iter()
            .map(|server| Ok((server.0, build_resolver(server.0).map_err(DnsError)?)));
        Ok(Self {
            resolvers: resolvers.collect::<Result<_, _>>()?,
            query_permits: Arc::new(Semaphore::new(MAX_CONCURRENT_QUERIES)),
        })
    }

    /// The records of the first server that has any. Empty if one answers that there are none and
    /// none fails.
    async fn query_servers(
        &self,
        name: DnsName,
        record_type: RecordType,
    ) -> Result<Vec<RData>, QueryError> {
        let _permit = self.query_permits.acquire().await;
        let (mut failure, mut is_answered) = (None, false);
        for (server, resolver) in self.resolvers.iter() {
            match resolver.lookup(name.clone(), record_type).await {
                Ok(lookup) => {
                    return Ok(lookup
                        .answers()
                        .iter()
                        .map(|record| record.data.clone())
                        .collect());
                }
                Err(error) if error.is_no_records_found() => is_answered = true,
                Err(NetError::Dns(ResponseError::ResponseCode(ResponseCode::Refused))) => {}
                Err(error) => {
                    _ = failure.get_or_insert_with(|| {
                        format!("{record_type} {name} at {server}: {error}")
                    });
                }
            }
        }
        match failure {
            Some(error) => Err(QueryError::Failed(error)),
            None if is_answered => Ok(Vec::new()),
            None => Err(QueryError::Refused(format!(
                "{record_type} {name}: every server refused the query"
            ))),
        }
    }

    async fn query_addresses(
        &self,
        name: &Name,
        family: Family,
    ) -> Result<Vec<IpAddr>, QueryError> {
        // A Node name may have a label too long for DNS.
        let Ok(name) = DnsName::from_ascii(format!("{name}.")) else {
            return Ok(Vec::new());
        };
        let records = self
            .query_servers(
                name,
                if family == Family::V4 {
                    RecordType::A
                } else {
                    RecordType::AAAA
                },
            )
            .await?;
        Ok(records.iter().filter_map(RData::ip_addr).collect())
    }

    pub(super) async fn resolve_name(&self, name: &Name, family: Family) -> LookupResult {
        match self.query_addresses(name, family).await {
            Ok(addresses) => LookupResult {
                addresses,
                ..LookupResult::default()
            },
            Err(QueryError::Refused(error) | QueryError::Failed(error)) => {
                LookupResult::from_error(error)
            }
        }
    }

    /// The forward-confirmed PTR names of `address`. A refusal means no name: dnsmasq without an
    /// upstream server refuses every query outside its own zones, such as the one for a
    /// provisioning NIC.
    pub(super) async fn resolve_address(&self, address: IpAddr) -> LookupResult {
        let records = match self.query_servers(address.into(), RecordType::PTR).await {
            Ok(records) => records,
            Err(QueryError::Refused(_)) => Vec::new(),
            Err(QueryError::Failed(error)) => return LookupResult::from_error(error),
        };
        let parse_ptr_name = |record: &RData| {
            if let RData::PTR(name) = record {
                Name::parse_dns_name(&name.0.to_ascii())
            } else {
                None
            }
        };
        let names: Vec<Name> = records
            .iter()
            .filter_map(parse_ptr_name)
            .take(MAX_PTR_NAMES)
            .collect();
        let mut result = LookupResult::default();
        for name in names {
            match self
                .query_addresses(&name, Family::from_address(address))
                .await
            {
                Ok(addresses) if addresses.contains(&address) => {
                    result.ptr_records.push((name, address));
                }
                Ok(_) | Err(QueryError::Refused(_)) => {}
                Err(QueryError::Failed(error)) => _ = result.error.get_or_insert(error),
            }
        }
        result
    }

    pub(super) async fn resolve_all_addresses(self, addresses: Vec<IpAddr>) -> LookupResult {
        let (address_count, dns) = (addresses.len(), &self);
        // Half of the permits, which leaves the rest to lookups for known hosts.
        let answers = futures::stream::iter(addresses)
            .map(|address| dns.resolve_address(address))
            .buffered(MAX_CONCURRENT_QUERIES / 2);
        let answers: Vec<LookupResult> = answers
            .take_until(tokio::time::sleep(SWEEP_TIMEOUT))
            .collect()
            .await;
        let timeout_error = (answers.len() < address_count)
            .then(|| format!("the PTR queries for all hosts exceeded {SWEEP_TIMEOUT:?}"));
        LookupResult {
            error: answers
                .iter()
                .find_map(|lookup_result| lookup_result.error.clone())
                .or(timeout_error),
            ptr_records: answers
                .into_iter()
                .flat_map(|lookup_result| lookup_result.ptr_records)
                .collect(),
            ..LookupResult::default()
        }
    }
}
