use rules::{model::name::Name, policy::PolicyError, text};

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error("{file}: {cause}")]
    InvalidFile { file: String, cause: String },
    #[error(
        "{file}: hosts {first} and {second} would merge into one, because they share a MAC \
         address or a name, directly or through another file"
    )]
    ConflictingHosts {
        file: String,
        first: String,
        second: String,
    },
    #[error("policy {file}: {cause}")]
    InvalidPolicy {
        file: String,
        cause: Box<PolicyError>,
    },
    #[error(
        "{} matches none of the hosts to add: {}",
        text::quote_text(selector),
        text::format_list(available_names)
    )]
    UnknownHost {
        selector: String,
        available_names: Vec<Name>,
    },
    #[error("found no host with a name, no domain and no VIP to import")]
    NothingToImport,
    #[error("cannot render the policy: {0}")]
    Render(String),
}
