//! The ways in which a CSR can differ from a kubelet's. Values that the requestor chose are
//! truncated.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ShapeError<'a> {
    InvalidField(&'a str),
    Pkcs10(&'a CsrError),
    WrongUsages,
    ClientSans,
    MissingSans,
    RequestorMismatch,
}

/// An error in `spec.request`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum CsrError {
    Encoding(EncodingError),
    BadSignature,
    Key(KeyError),
    Subject(SubjectError),
    Extension(ExtensionError),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EncodingError {
    TooLarge,
    NotBase64,
    NotOnePemBlock,
    NotPkcs10,
    TrailingBytes,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum KeyError {
    Sha1Signature,
    RsaKeySize {
        bits: usize,
    },
    KeyType {
        oid: Box<str>,
    },
    SignatureAlgorithm {
        key_type: &'static str,
        oid: Box<str>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SubjectError {
    /// The CN values, joined by commas.
    CommonName(Box<str>),
    /// The O values, joined by commas.
    Organization(Box<str>),
    OtherAttribute,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ExtensionError {
    SeveralAttributes,
    Attribute { oid: Box<str> },
    SeveralExtensionRequests,
    Extension { oid: Box<str> },
    SeveralSanLists,
    EmptySanList,
    TooManySans,
    AddressLength { bytes: usize },
    UriSan(Box<str>),
    EmailSan(Box<str>),
    OtherSan,
}
