//! Groups CSRs into the retries of one request for a certificate.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use rules::{
    model::{
        csr::{
            API_CLIENT_SIGNER, ConditionType, Csr, CsrError, CsrType, NODE_PREFIX, SERVING_SIGNER,
            SubjectError,
        },
        name::Name,
    },
    store::Store,
};

/// The common names of OVN-Kubernetes and Multus are these, followed by the Node's name.
const PLUGIN_PREFIXES: [&str; 2] = ["system:ovn-node:", "system:multus:"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum SeriesKind {
    FirstClient,
    Renewal,
    /// A client CSR from a node, for another name than its own.
    RenewalForAnotherName,
    Serving,
    /// A serving CSR for a node, from a user that is none.
    ServingFromNonNode,
    /// A network plugin's own client CSR, with the prefix of its common name.
    Plugin(&'static str),
}

impl SeriesKind {
    /// Equal for the kinds that request the same certificate, so that one approval answers all.
    fn get_certificate_kind(self) -> Self {
        match self {
            Self::FirstClient | Self::Renewal | Self::RenewalForAnotherName => Self::FirstClient,
            Self::Serving | Self::ServingFromNonNode => Self::Serving,
            Self::Plugin(_) => self,
        }
    }
}

/// The CSRs of one kind for one Node name that were created after the last approved one.
pub(super) struct CsrSeries<'a> {
    pub name: Name,
    pub kind: SeriesKind,
    /// Oldest first, and never empty. Each is pending, denied or failed.
    csrs: Vec<&'a Csr>,
}

impl<'a> CsrSeries<'a> {
    pub(super) fn get_newest(&self) -> &'a Csr {
        self.csrs[self.csrs.len() - 1]
    }

    /// The newest CSR that is denied or failed.
    pub(super) fn find_rejected(&self) -> Option<&'a Csr> {
        self.csrs.iter().copied().rfind(|csr| !csr.is_pending())
    }

    /// The CSRs since the newest rejected one, oldest first.
    pub(super) fn list_pending(&self) -> &[&'a Csr] {
        let start = self
            .csrs
            .iter()
            .rposition(|csr| !csr.is_pending())
            .map_or(0, |index| index + 1);
        &self.csrs[start..]
    }
}

/// In order of name.
pub(super) fn list_unanswered_series(store: &Store) -> Vec<CsrSeries<'_>> {
    let mut approved_at: HashMap<(Name, SeriesKind), Option<Timestamp>> = HashMap::new();
    let mut groups: BTreeMap<(Name, SeriesKind), Vec<&Csr>> = BTreeMap::new();
    for csr in store.get_csrs().iter() {
        let Some((name, kind)) = classify_csr(csr) else {
            continue;
        };
        if csr.get_terminal_type() == Some(ConditionType::Approved) {
            let time = approved_at
                .entry((name, kind.get_certificate_kind()))
                .or_default();
            *time = csr.spec.created_at.max(*time);
        } else {
            groups.entry((name, kind)).or_default().push(csr);
        }
    }
    let mut series = Vec::new();
    for ((name, kind), mut csrs) in groups {
        let answered_at = approved_at
            .get(&(name.clone(), kind.get_certificate_kind()))
            .copied()
            .flatten();
        csrs.retain(|csr| csr.spec.created_at > answered_at);
        csrs.sort_by_key(|csr| csr.spec.created_at);
        if !csrs.is_empty() {
            series.push(CsrSeries { name, kind, csrs });
        }
    }
    series
}

/// The Node that `csr` is for. `None` if it concerns no Node.
fn classify_csr(csr: &Csr) -> Option<(Name, SeriesKind)> {
    let kind = match csr.csr_type {
        CsrType::Client | CsrType::UnknownClient => SeriesKind::FirstClient,
        CsrType::Serving => SeriesKind::Serving,
        CsrType::Renewal
            if csr.spec.username.strip_prefix(NODE_PREFIX) == Some(csr.node.as_ref()?.as_str()) =>
        {
            SeriesKind::Renewal
        }
        CsrType::Renewal => SeriesKind::RenewalForAnotherName,
        CsrType::Other if csr.spec.signer == SERVING_SIGNER => {
            return Some((csr.parsed.node.clone()?, SeriesKind::ServingFromNonNode));
        }
        CsrType::Other => return classify_plugin_csr(csr),
    };
    Some((csr.node.clone()?, kind))
}

/// A plugin sends its first CSR with the kubelet's credential, and its renewals with its own.
fn classify_plugin_csr(csr: &Csr) -> Option<(Name, SeriesKind)> {
    if csr.spec.signer != API_CLIENT_SIGNER {
        return None;
    }
    let common_name = csr.parsed.errors.iter().find_map(|error| match error {
        CsrError::Subject(SubjectError::CommonName(name)) => Some(&**name),
        _ => None,
    });
    let identity = common_name.unwrap_or(&csr.spec.username);
    let prefix = PLUGIN_PREFIXES
        .into_iter()
        .find(|prefix| identity.starts_with(prefix))?;
    let (_, node_name) = csr.spec.username.rsplit_once(':')?;
    Some((
        Name::parse_node_name(node_name)?,
        SeriesKind::Plugin(prefix),
    ))
}
