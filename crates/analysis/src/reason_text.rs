//! The message of each reason: the requested value beside what inventory has, and where.

use std::iter;

use jiff::Timestamp;
use rules::{
    decision::{ClaimSource, Claimant, Decision, NodeLink, Reason, Unhashed},
    inventory::{Host, NAMES_ANNOTATION, Origin, dedup_evidence},
    model::{
        address::Family,
        admission_record::RECORD_NAMESPACE,
        csr::{
            Csr, CsrError, EncodingError, ExtensionError, KeyError, MAX_REQUEST_BYTES,
            MAX_SAN_COUNT, NODE_PREFIX, NODES_GROUP, ShapeError, SubjectError,
        },
        name::Name,
    },
    store::TrackingReader,
    text::{self, format_list, quote_text},
};

use crate::{
    evidence_text::{format_other_hosts, list_host_errors},
    remedy,
};

const MAX_MESSAGE_BYTES: usize = 900;

/// Escaped, and at most [`MAX_MESSAGE_BYTES`] long.
pub fn format_message(decision: &Decision, reason: &Reason) -> String {
    let sentences: Vec<_> = iter::once(format_raw_message(decision, reason))
        .chain(list_context_messages(decision, reason))
        .collect();
    text::truncate_text(&text::escape_text(&sentences.join(" ")), MAX_MESSAGE_BYTES)
}

/// Sentences about what else bears on the remedy of `reason`.
fn list_context_messages<'a>(
    decision: &Decision<'a>,
    reason: &Reason<'a>,
) -> impl Iterator<Item = String> {
    let reader = TrackingReader::new(decision.store);
    let previous_node = remedy::find_previous_node(decision, reason).map(|(host, node, start)| {
        format!(
            "Node {node} predates the installation of host {host}, which began at {} ({start}).",
            start.time
        )
    });
    let describe_annotation = |name: &Name| {
        let evidence = reader.get_name_evidence(name, decision.host?)?;
        (evidence.origin == Origin::NamesAnnotation).then(|| {
            format!(
                "{name} matches the host by the annotation {NAMES_ANNOTATION} of {}.",
                evidence.record.key
            )
        })
    };
    let other = match *reason {
        Reason::NodeExists(node) | Reason::NodeUnreachable { node, .. } => {
            describe_annotation(node)
        }
        Reason::HostAlreadyJoined { node, .. }
        | Reason::HostAlreadyClaimed {
            claimant: Unhashed(Claimant { node, .. }),
            ..
        } => iter::once(node)
            .chain(&decision.csr.node)
            .find_map(describe_annotation),
        Reason::NoMatchingHost(name) if reader.has_unread_machine(name) => Some(format!(
            "Node {name} names a Machine, but none that was read has it in status.nodeRef, so \
             --recover does not cover it."
        )),
        Reason::NoMatchingHost(name) | Reason::UntrustedDomain { name, .. } => {
            let host = reader.list_node_ref_hosts(name).next();
            host.map(|host| {
                format!(
                    "The Machine of host {host} has this name in status.nodeRef, which is no \
                     evidence."
                )
            })
        }
        _ => None,
    };
    previous_node.into_iter().chain(other)
}

#[expect(clippy::too_many_lines, reason = "one arm for each reason")]
fn format_raw_message<'a>(decision: &Decision<'a>, reason: &Reason<'a>) -> String {
    let (csr, reader, settings) = (
        decision.csr,
        TrackingReader::new(decision.store),
        &decision.store.settings,
    );
    let (requested, created_at) = (
        format_list(&csr.node),
        csr.spec.created_at.unwrap_or(Timestamp::MIN),
    );
    let format_match = |name: &Name, host: &'a Host| {
        format!(
            "{host} by {}",
            format_list(reader.get_name_evidence(name, host))
        )
    };
    let format_addresses = |host: &Host| {
        if host.is_node() {
            let ranges = settings.policy.address_ranges.iter().map(|range| range.0);
            return format!(
                "Node {host} matches no host, and addressRanges has: {}.",
                format_list(ranges)
            );
        }
        format!(
            "Host {host} has: {}.",
            format_list(dedup_evidence(host.list_addresses()))
        )
    };
    match reason {
        Reason::UnknownRequestor => format!(
            "The requestor {} (groups: {}) is not a bootstrap identity.",
            quote_text(&csr.spec.username),
            format_list(csr.spec.groups.iter().map(|group| quote_text(group)))
        ),
        Reason::InvalidCsr(error) => format_shape_error(csr, *error),
        Reason::InvalidDnsSan(san) => format!("The DNS SAN {} is not a DNS name.", quote_text(san)),
        Reason::WildcardSan(san) => format!("The DNS SAN {} is a wildcard.", quote_text(san)),
        Reason::ClusterNameRequired(cause) => {
            format!("This cluster's hosts cannot be distinguished from another's: {cause}.")
        }
        Reason::ClusterConfigMissing(kind) => {
            format!(
                "{kind} cluster does not exist, so the reserved names and addresses are unknown."
            )
        }
        Reason::InvalidPlatformObject(error) => {
            format!("The reserved names and addresses are unknown: {error}.")
        }
        Reason::PlaceholderName(name) => {
            format!("{name} is the default name of a machine that has no hostname.")
        }
        Reason::ReservedName {
            name, reservation, ..
        } => format!("{name} is {reservation}."),
        Reason::NoMatchingHost(name) => {
            format!(
                "{name} matches no host in {} or the policy.",
                format_list(&settings.namespaces)
            )
        }
        Reason::UntrustedDomain { name, host } => format!(
            "{} is not a trusted domain (trusted: {}). The first label of {name} matches host {}.",
            name.get_domain().unwrap_or_default(),
            format_list(reader.get_trusted_domains()),
            name.get_first_label()
                .and_then(Name::parse_node_name)
                .map_or_default(|label| format_match(&label, host))
        ),
        Reason::AmbiguousName { name, hosts } => {
            format!(
                "{name} matches {} hosts: {}.",
                hosts.len(),
                format_other_hosts(hosts, None, |host| format_match(name, host))
            )
        }
        Reason::AmbiguousPtrName { name, matches } => {
            let hosts = matches.iter().map(|matched| {
                format!(
                    "{} by {} (PTR of {})",
                    matched.host, matched.name, matched.address
                )
            });
            format!(
                "{name} matches several hosts, including {}.",
                format_list(hosts)
            )
        }
        Reason::HostNotLive { name, host } => {
            let cause = format!(
                "{name} matches host {host}, but {}.",
                format_list(host.status.get_cause())
            );
            iter::once(cause)
                .chain(list_host_errors(host))
                .collect::<Vec<_>>()
                .join(" ")
        }
        Reason::NodeExists(node)
            if let Some(age) = remedy::get_stale_heartbeat_age(decision, node) =>
        {
            format!(
                "Node {node} exists and is not Ready=Unknown yet, but it last reported {} before \
                 the CSR was created.",
                text::format_duration(age)
            )
        }
        Reason::NodeExists(node) => {
            format!(
                "Node {node} exists and is not Ready=Unknown. A running kubelet renews with its \
                 own certificate."
            )
        }
        Reason::NodeReportedAfterCsr { node, reported_at } => {
            format!(
                "Node {node} is unreachable, but last reported at {}. The CSR is not newer: it \
                 was created at {created_at}.",
                reported_at.0
            )
        }
        Reason::NodeUnreachable {
            node,
            since,
            expired_authorization,
            ..
        } => {
            let expiry = expired_authorization.0.map_or_default(|expired| {
                format!(
                    " The recovery authorization by {} ended at {}.",
                    expired.source, expired.deadline
                )
            });
            format!(
                "Node {node} exists and is unreachable. It last reported at {}.{expiry}",
                since.0
            )
        }
        Reason::HostAlreadyJoined {
            host,
            node,
            is_node_ref,
        } => {
            let link = if *is_node_ref {
                "its Machine's status.nodeRef"
            } else {
                "name"
            };
            format!("{requested} matches host {host}, which has joined as Node {node} (by {link}).")
        }
        Reason::DanglingNodeRef { host, node } => format!(
            "Host {host} may have joined before: its Machine's status.nodeRef is {}. That Node is \
             deleted or matches another host.",
            quote_text(node)
        ),
        Reason::RequestTooEarly {
            host,
            start: Unhashed(start),
        } => {
            format!(
                "The CSR was created at {created_at}, before the installation of host {host} \
                 began at {} ({start}).",
                start.time
            )
        }
        Reason::JoinWindowClosed {
            host,
            end: Unhashed(end),
            ..
        } => format!(
            "The CSR was created at {created_at}, {} after the join window of host {host} ended \
             at {} ({end}).",
            text::format_duration(created_at.duration_since(end.time)),
            end.time
        ),
        Reason::MissingJoinUntil(host) => {
            format!("Host {host} is known only from the policy, and its entry has no joinUntil.")
        }
        Reason::MissingCreationTime(host) => {
            format!(
                "No object of host {host} has a metadata.creationTimestamp, so it has no join \
                 window."
            )
        }
        Reason::InvalidAdmissionRecord {
            host,
            record_name,
            error,
        } => {
            format!(
                "The admission record of host {host}, ConfigMap {RECORD_NAMESPACE}/{record_name}, \
                 is invalid: {error}."
            )
        }
        Reason::HostAlreadyClaimed {
            host,
            claimant:
                Unhashed(Claimant {
                    node,
                    csr_name,
                    source,
                }),
            ..
        } => {
            let state = match source {
                ClaimSource::AdmissionRecord => "is in the host's admission record",
                ClaimSource::ApprovedCsr => "is already approved",
                ClaimSource::NewestValidCsr => "is the newest valid CSR for the host",
                ClaimSource::NamedCsr => "was also passed to --recover, and is newer",
            };
            format!(
                "{requested} matches host {host}, which is claimed as {node}. CSR {} {state}.",
                quote_text(csr_name)
            )
        }
        Reason::WrongRequestor { host, expected } => {
            format!(
                "The requestor is {}, but host {host} accepts only {expected}.",
                quote_text(&csr.spec.username)
            )
        }
        Reason::RequestorOfAnotherHost(owner) => format!(
            "The requestor {} belongs to host {owner} ({}), which {requested} does not match.",
            quote_text(&csr.spec.username),
            format_list(
                owner
                    .list_requestors()
                    .filter(|own| own.username == Ok(&csr.spec.username))
                    .map(|own| own.format_source())
            )
        ),
        Reason::HostRequestorUnknown { host, expected } => {
            format!("The requestor of host {host} is {expected}.")
        }
        Reason::HostCredentialRequired(host) => {
            format!(
                "Host {host} has no requestor of its own, and the policy has \
                 requireHostCredential: true."
            )
        }
        Reason::CredentialRevoked { host, revocation } => {
            let replacement = revocation.until.map_or_default(|until| {
                format!(
                    " The CSR was created at {created_at}, before the new credential of {until}."
                )
            });
            format!(
                "The credential {} of host {host} was revoked at {}.{replacement}",
                quote_text(&revocation.requestor),
                revocation.time
            )
        }
        Reason::UnknownNode { host, node, link } => {
            let link = match link {
                NodeLink::Address(address) => format!("reports the host's address {address}"),
                NodeLink::NodeRef => "is its Machine's status.nodeRef".into(),
                NodeLink::FirstLabel => "has its hostname under an untrusted domain".into(),
            };
            format!(
                "{requested} matches host {host}, which may have joined as Node {node}. That Node \
                 matches no host, and {link}."
            )
        }
        Reason::SecondIdentity { host, node } => {
            format!(
                "{requested} matches host {host}, which has joined as Node {node}. {requested} \
                 has no older Node."
            )
        }
        Reason::ApiServiceMissing => "Service default/kubernetes was not found, so its reserved \
                                      addresses are unknown."
            .into(),
        Reason::NameNotRecoverable(name) => {
            format!(
                "{requested} requests {name}. It matches no host, so --recover covers only its \
                 own name."
            )
        }
        Reason::AddressNotRecoverable(address) => format!(
            "{requested} matches no host and requests {address}, which is not the Node's first \
             InternalIP of a family ({}).",
            format_list(
                csr.node
                    .iter()
                    .flat_map(|node| reader.get_first_addresses(node))
            )
        ),
        Reason::EgressAddress {
            address,
            assignment,
        } => format!(
            "{requested} requests {address}, which EgressIP {} assigns to {}.",
            assignment.object_name,
            assignment
                .node
                .map_or("no Node".into(), |node| format!("Node {node}"))
        ),
        Reason::NameNotInInventory { name, host } => {
            format!(
                "{requested} requests {name}. Host {host} has: {}.",
                format_list(dedup_evidence(host.list_all_names()))
            )
        }
        Reason::NameOfAnotherHost { name, host, owners } => {
            let others = format_other_hosts(owners, Some(host), |owner| format_match(name, owner));
            format!("{requested} requests {name}, which matches host {others}.")
        }
        Reason::NameOfAnotherNode(name) => {
            format!("{requested} requests {name}, which is another Node's name.")
        }
        Reason::AddressNotInInventory { address, host } => {
            format!("{requested} requests {address}. {}", format_addresses(host))
        }
        Reason::AddressOfAnotherHost {
            address,
            host,
            owners,
            ..
        } => {
            let format_owner = |owner| {
                format!(
                    "{owner} ({})",
                    format_list(reader.get_address_evidence(*address, owner))
                )
            };
            format!(
                "{requested} requests {address}, which belongs to host {}.",
                format_other_hosts(owners, Some(host), format_owner)
            )
        }
        Reason::AddressOfAnotherNode {
            address,
            host,
            node,
        } => {
            format!(
                "{requested} requests {address}, which Node {} reports as its own. {}",
                node.0,
                format_addresses(host)
            )
        }
        Reason::ReservedAddress {
            address,
            reservation,
            ..
        } => {
            format!("{requested} requests {address}, which is {reservation}.")
        }
        Reason::LookupPending => "A lookup has not finished.".into(),
        Reason::DnsNoAnswer(error) => format!("A DNS query failed: {}.", error.0),
        Reason::NoPtrRecord(name) => {
            format!("No host's address has a forward-confirmed PTR name that matches {name}.")
        }
        Reason::PtrNameOfAnotherHost { name, host } => {
            format!("{name} matches the PTR name of a host other than {host}.")
        }
        Reason::NoAddressRecord { address, names } => {
            format!(
                "No {} record of {} is {address}.",
                Family::from_address(*address).get_record_type(),
                format_list(names)
            )
        }
        Reason::NoCurrentCertificate { node, error } => {
            format!(
                "The current serving certificate of {node} could not be verified: {}.",
                error.0
            )
        }
        Reason::NameOutsidePattern(name) => {
            format!(
                "{name} does not match limits.namePattern {}.",
                format_list(
                    settings
                        .policy
                        .limits
                        .name_pattern
                        .iter()
                        .map(|pattern| &pattern.0)
                )
            )
        }
        Reason::AddressOutsideNetworks(address) => {
            format!(
                "{address} is outside limits.networks: {}.",
                format_list(
                    settings
                        .policy
                        .limits
                        .networks
                        .iter()
                        .map(|network| network.0)
                )
            )
        }
        Reason::LifetimeTooLong {
            seconds,
            max_seconds,
        } => {
            format!("spec.expirationSeconds is {seconds}; limits.maxLifetime allows {max_seconds}.")
        }
    }
}

fn format_shape_error(csr: &Csr, error: ShapeError) -> String {
    match error {
        ShapeError::InvalidField(error) => format!("The CSR cannot be read: {error}."),
        ShapeError::Pkcs10(error) => format!("spec.request {}.", format_pkcs10_error(error)),
        ShapeError::WrongUsages => format!(
            "spec.usages is {}; expected {}, with or without key encipherment.",
            format_list(csr.spec.usages.iter().map(|usage| quote_text(usage))),
            csr.get_required_usages().join(" and ")
        ),
        ShapeError::ClientSans => "The client CSR has SANs; expected none.".into(),
        ShapeError::MissingSans => "The serving CSR has no DNS or IP SAN.".into(),
        ShapeError::RequestorMismatch => {
            let subject = csr
                .parsed
                .node
                .as_ref()
                .map_or("no valid Node name".into(), |node| {
                    format!("{NODE_PREFIX}{node}")
                });
            format!(
                "The requestor is {}, but the CN is {subject}.",
                quote_text(&csr.spec.username)
            )
        }
    }
}

/// Completes "spec.request ...".
fn format_pkcs10_error(error: &CsrError) -> String {
    match error {
        CsrError::Encoding(error) => match error {
            EncodingError::TooLarge => format!("is larger than {} KiB", MAX_REQUEST_BYTES / 1024),
            EncodingError::NotBase64 => "is not base64".into(),
            EncodingError::NotOnePemBlock => {
                "is not exactly one PEM block of type CERTIFICATE REQUEST".into()
            }
            EncodingError::NotPkcs10 => "is not a PKCS#10 request".into(),
            EncodingError::TrailingBytes => "has bytes after the PKCS#10 request".into(),
        },
        CsrError::BadSignature => "is not signed by its own key".into(),
        CsrError::Key(error) => match error {
            KeyError::Sha1Signature => "has a SHA-1 signature".into(),
            KeyError::RsaKeySize { bits } => {
                format!("has an RSA key of {bits} bits; expected 2048 to 8192")
            }
            KeyError::KeyType { oid } => {
                format!(
                    "has a key of the unsupported type {}",
                    crate::remedy_text::get_ml_dsa_name(oid).unwrap_or(oid)
                )
            }
            KeyError::SignatureAlgorithm { key_type, oid } => {
                format!("has an unsupported {key_type} key or signature algorithm ({oid})")
            }
        },
        CsrError::Subject(error) => match error {
            SubjectError::CommonName(value) => format!(
                "has CN {}; expected one {NODE_PREFIX}NAME with a valid lower-case Node name",
                quote_text(value)
            ),
            SubjectError::Organization(value) => {
                format!("has O {}; expected only {NODES_GROUP}", quote_text(value))
            }
            SubjectError::OtherAttribute => "has subject attributes besides CN and O".into(),
        },
        CsrError::Extension(error) => match error {
            ExtensionError::SeveralAttributes => "has more than one attribute".into(),
            ExtensionError::Attribute { oid } => format!("has the unexpected attribute {oid}"),
            ExtensionError::SeveralExtensionRequests => {
                "has more than one extension request".into()
            }
            ExtensionError::Extension { oid } => format!("has the unexpected extension {oid}"),
            ExtensionError::SeveralSanLists => "has more than one list of SANs".into(),
            ExtensionError::EmptySanList => "has an empty list of SANs".into(),
            ExtensionError::TooManySans => format!("has more than {MAX_SAN_COUNT} SANs"),
            ExtensionError::AddressLength { bytes } => format!("has an IP SAN of {bytes} bytes"),
            ExtensionError::UriSan(uri) => format!("has the URI SAN {}", quote_text(uri)),
            ExtensionError::EmailSan(email) => format!("has the email SAN {}", quote_text(email)),
            ExtensionError::OtherSan => {
                "has a SAN that is neither a DNS name nor an IP address".into()
            }
        },
    }
}
