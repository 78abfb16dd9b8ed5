//! Strict PKCS#10 decoding. x509-parser is lenient by design and the signer parses with Go, so
//! anything on which two parsers could disagree is an error.

use std::net::IpAddr;

use data_encoding::BASE64;
use x509_parser::{
    asn1_rs::Any,
    cri_attributes::ParsedCriAttribute,
    oid_registry as oid,
    prelude::{
        FromDer, GeneralName, ParsedExtension, X509Certificate, X509CertificationRequest,
        X509CertificationRequestInfo, X509Error, X509Name,
    },
    public_key::PublicKey,
};

use super::{
    CsrError, EncodingError, ExtensionError, KeyError, NODE_PREFIX, NODES_GROUP, ParsedCsr,
    SubjectError,
};
use crate::{model::name::Name, text};

/// Of base64. A kubelet's request is under 1 KiB.
pub const MAX_REQUEST_BYTES: usize = 64 * 1024;
/// A kubelet requests three or four, or some dozens where egress addresses are assigned to its
/// interface.
pub const MAX_SAN_COUNT: usize = 256;
/// Of a value that an error keeps.
const MAX_ERROR_VALUE_BYTES: usize = 100;

/// Decodes `spec.request` and verifies its signature.
pub fn decode_csr(encoded: &str) -> ParsedCsr {
    let mut parsed = ParsedCsr::default();
    if let Err(error) = decode_pem(encoded).and_then(|der| parse_der(&der, &mut parsed)) {
        parsed.errors.push(CsrError::Encoding(error));
    }
    parsed.dns_names.shrink_to_fit();
    parsed.addresses.shrink_to_fit();
    parsed.errors.shrink_to_fit();
    parsed
}

/// The subject and SANs of a certificate that the caller has verified.
pub fn decode_certificate(der: &[u8]) -> Option<ParsedCsr> {
    let (_, certificate) = X509Certificate::from_der(der).ok()?;
    let mut parsed = ParsedCsr::default();
    parse_subject(certificate.subject(), &mut parsed);
    for san in &certificate
        .subject_alternative_name()
        .ok()??
        .value
        .general_names
    {
        parse_san(san, &mut parsed).ok()?;
    }
    Some(parsed)
}

fn truncate_value(value: &(impl ToString + ?Sized)) -> Box<str> {
    text::truncate_text(&value.to_string(), MAX_ERROR_VALUE_BYTES)
        .as_str()
        .into()
}

fn decode_pem(encoded: &str) -> Result<Vec<u8>, EncodingError> {
    if encoded.len() > MAX_REQUEST_BYTES {
        return Err(EncodingError::TooLarge);
    }
    let decode_base64 = |text: &[u8]| {
        BASE64.decode(
            &text
                .iter()
                .copied()
                .filter(|byte| !byte.is_ascii_whitespace())
                .collect::<Vec<_>>(),
        )
    };
    let pem = decode_base64(encoded.as_bytes()).map_err(|_| EncodingError::NotBase64)?;
    pem.trim_ascii()
        .strip_prefix(b"-----BEGIN CERTIFICATE REQUEST-----")
        .and_then(|rest| rest.strip_suffix(b"-----END CERTIFICATE REQUEST-----"))
        .and_then(|body| decode_base64(body).ok())
        .ok_or(EncodingError::NotOnePemBlock)
}

fn parse_der(der: &[u8], parsed: &mut ParsedCsr) -> Result<(), EncodingError> {
    let (rest, csr) =
        X509CertificationRequest::from_der(der).map_err(|_| EncodingError::NotPkcs10)?;
    if !rest.is_empty() {
        return Err(EncodingError::TrailingBytes);
    }
    let info = &csr.certification_request_info;
    parsed.key_digest.copy_from_slice(
        ring::digest::digest(&ring::digest::SHA256, info.subject_pki.raw).as_ref(),
    );
    match verify_signature(&csr) {
        Ok(key) => parsed.key_type = key,
        Err(error) => parsed.errors.push(error),
    }
    parse_subject(&info.subject, parsed);
    if let Err(error) = parse_attributes(info, parsed) {
        parsed.errors.push(CsrError::Extension(error));
    }
    Ok(())
}

/// Returns the key type, if the key is supported and the signature is valid.
fn verify_signature(csr: &X509CertificationRequest) -> Result<&'static str, CsrError> {
    let unsupported = |error| Err(CsrError::Key(error));
    let algorithm = &csr.signature_algorithm.algorithm;
    // x509-parser would accept this, even with a 1024-bit key.
    if [oid::OID_PKCS1_SHA1WITHRSA, oid::OID_SHA1_WITH_RSA].contains(algorithm) {
        return unsupported(KeyError::Sha1Signature);
    }
    let key = &csr.certification_request_info.subject_pki;
    let key_type = match key.parsed() {
        Ok(PublicKey::RSA(rsa)) => match count_significant_bits(rsa.modulus) {
            2048..=8192 => "RSA",
            bits => return unsupported(KeyError::RsaKeySize { bits }),
        },
        Ok(PublicKey::EC(_)) => "ECDSA",
        _ if key.algorithm.algorithm == oid::OID_SIG_ED25519 => "Ed25519",
        _ => {
            return unsupported(KeyError::KeyType {
                oid: truncate_value(&key.algorithm.algorithm),
            });
        }
    };
    match csr.verify_signature() {
        Ok(()) => Ok(key_type),
        Err(X509Error::SignatureUnsupportedAlgorithm) => {
            unsupported(KeyError::SignatureAlgorithm {
                key_type,
                oid: truncate_value(algorithm),
            })
        }
        Err(_) => Err(CsrError::BadSignature),
    }
}

fn count_significant_bits(number: &[u8]) -> usize {
    let first = number.iter().position(|byte| *byte != 0);
    first.map_or(0, |index| {
        (number.len() - index) * 8 - number[index].leading_zeros() as usize
    })
}

fn parse_subject(subject: &X509Name, parsed: &mut ParsedCsr) {
    let list_values = |kind| {
        subject
            .iter_by_oid(kind)
            .map(|value| value.as_str().unwrap_or("?"))
            .collect::<Vec<_>>()
    };
    let (common_name_oid, organization_oid) =
        (oid::OID_X509_COMMON_NAME, oid::OID_X509_ORGANIZATION_NAME);
    let (names, organizations) = (
        list_values(&common_name_oid),
        list_values(&organization_oid),
    );
    let mut add_error = |error| parsed.errors.push(CsrError::Subject(error));

    if let [name] = names[..] {
        parsed.node = name
            .strip_prefix(NODE_PREFIX)
            .and_then(Name::parse_node_name);
    }
    if parsed.node.is_none() {
        add_error(SubjectError::CommonName(truncate_value(&names.join(","))));
    }
    if organizations != [NODES_GROUP] {
        add_error(SubjectError::Organization(truncate_value(
            &organizations.join(","),
        )));
    }
    // The signer copies the whole subject, and the API server reads a user's UID from it.
    if subject.iter_attributes().count() > names.len() + organizations.len() {
        add_error(SubjectError::OtherAttribute);
    }
}

fn parse_attributes(
    info: &X509CertificationRequestInfo,
    parsed: &mut ParsedCsr,
) -> Result<(), ExtensionError> {
    let attribute = match info.attributes() {
        [] => return Ok(()),
        [only] => only,
        // Go merges several extension requests; x509-parser reads the first.
        _ => return Err(ExtensionError::SeveralAttributes),
    };
    let ParsedCriAttribute::ExtensionRequest(requested) = attribute.parsed_attribute() else {
        return Err(ExtensionError::Attribute {
            oid: truncate_value(&attribute.oid),
        });
    };
    // `value` ends after the first member of the set, so it is a whole set only if there is no
    // second.
    if !matches!(Any::from_der(attribute.value), Ok(([], _))) {
        return Err(ExtensionError::SeveralExtensionRequests);
    }
    let mut san_list_count = 0;
    let mut errors = Vec::new();
    for extension in &requested.extensions {
        match extension.parsed_extension() {
            ParsedExtension::SubjectAlternativeName(sans)
                if matches!(Any::from_der(extension.value), Ok(([], _))) =>
            {
                san_list_count += 1;
                match sans.general_names.len() {
                    _ if san_list_count > 1 => errors.push(ExtensionError::SeveralSanLists),
                    0 => errors.push(ExtensionError::EmptySanList),
                    1..=MAX_SAN_COUNT => {
                        errors.extend(
                            sans.general_names
                                .iter()
                                .filter_map(|san| parse_san(san, parsed).err()),
                        );
                    }
                    _ => errors.push(ExtensionError::TooManySans),
                }
            }
            _ => errors.push(ExtensionError::Extension {
                oid: truncate_value(&extension.oid),
            }),
        }
    }
    errors.into_iter().next().map_or(Ok(()), Err)
}

fn parse_san(san: &GeneralName, parsed: &mut ParsedCsr) -> Result<(), ExtensionError> {
    match san {
        GeneralName::DNSName(name) => parsed.dns_names.push((*name).into()),
        GeneralName::IPAddress(bytes) => {
            let address = <[u8; 4]>::try_from(*bytes).map(IpAddr::from);
            let address = address.or_else(|_| <[u8; 16]>::try_from(*bytes).map(IpAddr::from));
            parsed.addresses.push(
                address
                    .map_err(|_| ExtensionError::AddressLength { bytes: bytes.len() })?
                    .to_canonical(),
            );
        }
        GeneralName::URI(uri) => return Err(ExtensionError::UriSan(truncate_value(uri))),
        GeneralName::RFC822Name(email) => {
            return Err(ExtensionError::EmailSan(truncate_value(email)));
        }
        _ => return Err(ExtensionError::OtherSan),
    }
    Ok(())
}
