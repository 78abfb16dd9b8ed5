//! Fetches evidence from outside the API server: DNS records, and the certificate that a kubelet
//! serves.

mod certificate;
mod dns;

use std::{collections::HashSet, sync::Arc};

use futures::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use rules::{
    inventory::dedup_evidence,
    model::{
        address,
        lookup::{Lookup, LookupResult},
    },
    policy::{Policy, Renewal},
    store::{Store, TrackingReader},
};
use tokio::sync::Semaphore;

use self::dns::Dns;
use crate::kubernetes::ApiClient;

/// Concurrent lookups of each type, so that unreachable kubelets cannot delay DNS.
const MAX_CONCURRENT_LOOKUPS: usize = 32;

#[derive(Clone)]
pub struct Lookups {
    dns: Option<Dns>,
    renewal: Option<Renewal>,
    /// `None` for a dump, whose nodes are never contacted.
    cluster: Option<ApiClient>,
    handshakes: Arc<Semaphore>,
}

impl Lookups {
    pub fn new(policy: &Policy, cluster: Option<ApiClient>) -> Result<Self, dns::DnsError> {
        let dns = (!policy.dns_servers.is_empty())
            .then(|| Dns::new(&policy.dns_servers))
            .transpose()?;
        Ok(Self {
            dns,
            renewal: policy.renewal.clone(),
            cluster,
            handshakes: Arc::new(Semaphore::new(MAX_CONCURRENT_LOOKUPS)),
        })
    }

    /// Reads what it needs from `store` now. The future borrows nothing.
    pub fn fetch_result(&self, store: &Store, lookup: &Lookup) -> BoxFuture<'static, LookupResult> {
        match (
            lookup.clone(),
            self.dns.clone(),
            self.renewal.clone().zip(self.cluster.clone()),
        ) {
            (Lookup::AllPtrRecords, Some(dns), _) => {
                let mut hosts: Vec<_> = store
                    .get_inventory()
                    .list_hosts()
                    .filter(|host| host.status.is_trusted())
                    .collect();
                // Hosts without a Node come first, in case the sweep times out.
                hosts.sort_by_cached_key(|host| {
                    (
                        !TrackingReader::new(store)
                            .find_nodes_of_host(host)
                            .is_empty(),
                        !host.is_live(),
                    )
                });
                let addresses = hosts
                    .into_iter()
                    .flat_map(|host| dedup_evidence(host.list_addresses()))
                    .map(|known| *known.value);
                dns.resolve_all_addresses(addresses.collect()).boxed()
            }
            (Lookup::Reverse(address), Some(dns), _) => {
                async move { dns.resolve_address(address).await }.boxed()
            }
            (Lookup::Forward(name, family), Some(dns), _) => {
                async move { dns.resolve_name(&name, family).await }.boxed()
            }
            (Lookup::Certificate(node), _, Some((renewal, client))) => {
                // `Node.status.addresses` is untrusted and only selects the connection target.
                // Trust comes from chain and handshake verification.
                let reported = store
                    .get_nodes()
                    .get(&node)
                    .into_iter()
                    .flat_map(|node| node.addresses.iter().copied());
                let addresses = reported
                    .filter(|ip| {
                        address::is_usable(*ip)
                            && TrackingReader::new(store)
                                .get_address_reservation(*ip)
                                .is_none()
                    })
                    .collect();
                let handshakes = self.handshakes.clone();
                async move {
                    let _permit = handshakes.acquire().await;
                    certificate::fetch_current_certificate(&client, &renewal, &node, addresses)
                        .await
                        .unwrap_or_else(LookupResult::from_error)
                }
                .boxed()
            }
            _ => std::future::ready(LookupResult::from_error(
                "nodes are not contacted for saved objects".into(),
            ))
            .boxed(),
        }
    }

    /// For commands that read once: fetches lookups until `list_required` returns none that is
    /// missing.
    pub async fn resolve_lookups(
        &self,
        store: &mut Store,
        list_required: impl Fn(&Store) -> Vec<Lookup>,
    ) {
        let mut fetched = HashSet::new();
        while self.dns.is_some() || self.renewal.is_some() {
            let mut lookups = list_required(store);
            lookups.retain(|lookup| fetched.insert(lookup.clone()));
            if lookups.is_empty() {
                break;
            }
            let results = join_all(
                lookups
                    .iter()
                    .map(|lookup| self.fetch_result(store, lookup)),
            )
            .await;
            for (lookup, result) in lookups.iter().zip(results) {
                store.set_lookup_result(lookup, Some(result));
            }
        }
    }
}
