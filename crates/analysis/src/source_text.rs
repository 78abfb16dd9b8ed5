//! Names the source of a passed check's evidence, which may be a flag or a saved fix that extends
//! the policy.

use rules::{
    decision::{Decision, EvidenceSource},
    inventory::InventoryRecord,
    model::{name::Name, resource::Kind},
    policy::settings::ValueSource,
    store::{AddressEvidence, Store},
};

/// `name` is the requested name, if `source` is evidence for one.
pub(crate) fn format_source(
    decision: &Decision,
    name: Option<&Name>,
    source: &EvidenceSource,
) -> String {
    let store = decision.store;
    match source {
        EvidenceSource::AddressRange(range) => {
            let range = range.to_string();
            format!(
                "{} {range}",
                describe_setting(store, &range, "addressRanges", "--address-range")
            )
        }
        EvidenceSource::InventoryName(evidence) => {
            // An exact match relies on no domain.
            let domain = name
                .filter(|name| *name != evidence.value)
                .and_then(Name::get_domain);
            let domain_clause = domain.map_or_default(|domain| format_domain_clause(store, domain));
            format!(
                "{source}{}{domain_clause}",
                format_saved_clause(store, evidence.record)
            )
        }
        EvidenceSource::InventoryAddress(AddressEvidence::Listed(evidence)) => {
            format!("{source}{}", format_saved_clause(store, evidence.record))
        }
        _ => source.to_string(),
    }
}

/// Where `value` of the policy's list `key` came from. `flag` also extends that list.
fn describe_setting(store: &Store, value: &str, key: &str, flag: &str) -> String {
    match store.settings.flags.value_sources.get(value) {
        None => format!("policy {key}"),
        Some(ValueSource::Flag) => flag.into(),
        Some(ValueSource::ControllerFlag) => format!("the controller's {flag}"),
        Some(ValueSource::SavedFix) => format!("saved fix {key}"),
    }
}

/// Empty for OpenShift's base domain, which no setting adds.
fn format_domain_clause(store: &Store, domain: &str) -> String {
    let mut base_domains = store
        .list_platform_objects()
        .filter_map(|platform| platform.base_domain.as_ref());
    if base_domains.any(|base_domain| base_domain.as_str() == domain) {
        return String::new();
    }
    format!(
        " under {} {domain}",
        describe_setting(store, domain, "domains", "--domain")
    )
}

fn format_saved_clause(store: &Store, record: &InventoryRecord) -> &'static str {
    let source = store.settings.flags.value_sources.get(&*record.key.name);
    if record.get_kind() == Kind::PolicyHost && source == Some(&ValueSource::SavedFix) {
        ", a saved fix"
    } else {
        ""
    }
}
