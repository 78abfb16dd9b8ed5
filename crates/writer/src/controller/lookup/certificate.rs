//! A node's current serving certificate, from a TLS handshake with its kubelet. Nothing is sent
//! after the handshake.

use std::{net::IpAddr, sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use rules::{
    model::{csr, lookup::LookupResult, name::Name},
    policy::Renewal,
};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio::net::TcpStream;

use crate::kubernetes::{ApiClient, READ_TIMEOUT, ResourcePath};

/// Fixed, because the port in a Node's status is the requestor's choice.
const KUBELET_PORT: u16 = 10250;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(3);
/// A kubelet reports one or two.
const MAX_ADDRESS_COUNT: usize = 4;

pub(super) async fn fetch_current_certificate(
    client: &ApiClient,
    renewal: &Renewal,
    node: &Name,
    addresses: Vec<IpAddr>,
) -> Result<LookupResult, String> {
    #[expect(
        deprecated,
        reason = "for lacking post-quantum key exchange; we send nothing, and kube uses ring too"
    )]
    let provider = crypto::ring::default_provider();
    let algorithms = provider.signature_verification_algorithms;
    let config =
        ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions();
    let config = config.map_err(|error| error.to_string())?;
    let verifier = KubeletCaVerifier {
        roots: read_ca_bundle(client, renewal).await?,
        algorithms,
    };
    let config = config
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    let connector = tokio_rustls::TlsConnector::from(Arc::new(config));
    let mut last_error = "its Node reports no address".to_owned();
    for address in addresses.into_iter().take(MAX_ADDRESS_COUNT) {
        let handshake = async {
            connector
                .connect(
                    address.into(),
                    TcpStream::connect((address, KUBELET_PORT)).await?,
                )
                .await
        };
        let error = match tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake).await {
            Ok(Ok(stream)) => {
                match stream
                    .get_ref()
                    .1
                    .peer_certificates()
                    .and_then(|chain| csr::decode_certificate(chain.first()?))
                {
                    Some(parsed)
                        if parsed.errors.is_empty() && parsed.node.as_ref() == Some(node) =>
                    {
                        let names = parsed
                            .dns_names
                            .iter()
                            .filter_map(|name| Name::parse_dns_name(name))
                            .collect();
                        return Ok(LookupResult {
                            names,
                            addresses: parsed.addresses,
                            ..LookupResult::default()
                        });
                    }
                    _ => "the certificate is not this node's".to_owned(),
                }
            }
            Ok(Err(error)) => error.to_string(),
            Err(_) => "the handshake timed out".to_owned(),
        };
        last_error = format!("at {address}, {error}");
    }
    Err(last_error)
}

async fn read_ca_bundle(client: &ApiClient, renewal: &Renewal) -> Result<RootCertStore, String> {
    let pem = match renewal {
        Renewal::CaFile(path) => std::fs::File::open(path)
            .and_then(|file| crate::input::read_text(file, 1 << 20))
            .map_err(|error| format!("cannot read {}: {error}", path.display()))?,
        Renewal::CaConfigMap(path) => {
            let (namespace, name) = &path.0;
            let call = ResourcePath::from_type::<ConfigMap>(namespace.as_str()).get(name.as_str());
            let config_map: ConfigMap = client
                .send(call, READ_TIMEOUT)
                .await
                .map_err(|error| error.to_string())?;
            let mut data = config_map.data.unwrap_or_default();
            Renewal::CA_KEYS
                .into_iter()
                .find_map(|key| data.remove(key))
                .unwrap_or_default()
        }
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem.as_bytes()).flatten());
    if roots.is_empty() {
        Err("the kubelet CA bundle has no certificate".into())
    } else {
        Ok(roots)
    }
}

/// Checks the chain, its validity and the handshake signature, but no name: the names are the
/// result of the lookup.
#[derive(Debug)]
struct KubeletCaVerifier {
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for KubeletCaVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let leaf = ParsedCertificate::try_from(leaf)?;
        rustls::client::verify_server_cert_signed_by_trust_anchor(
            &leaf,
            &self.roots,
            intermediates,
            now,
            self.algorithms.all,
        )
        .map(|()| ServerCertVerified::assertion())
        .map_err(|error| match error {
            // Its text has the current time, which would make every retry a new reason.
            rustls::Error::InvalidCertificate(CertificateError::ExpiredContext { .. }) => {
                CertificateError::Expired.into()
            }
            other => other,
        })
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
