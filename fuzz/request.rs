//! Request decoding, on any bytes as `spec.request`, as its PEM and as its DER.

#![no_main]

use data_encoding::BASE64;
use rules::model::csr;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let pem = format!(
        "-----BEGIN CERTIFICATE REQUEST-----\n{}\n-----END CERTIFICATE REQUEST-----\n",
        BASE64.encode(bytes)
    );
    for encoded in [
        String::from_utf8_lossy(bytes).into_owned(),
        BASE64.encode(bytes),
        BASE64.encode(pem.as_bytes()),
    ] {
        let parsed = csr::decode_csr(&encoded);
        assert!(!parsed.errors.is_empty() || parsed.node.is_some() && !parsed.key_type.is_empty());
    }
});
