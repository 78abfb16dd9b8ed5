//! The remedy of each reason as advice and a shell command. Every value in a command is quoted for
//! the shell.

mod general;
mod situation;
mod verification;

use std::{
    fmt::{self, Display},
    net::IpAddr,
};

use rules::{
    decision::{Decision, Reason},
    inventory::{ADDRESSES_ANNOTATION, Host, NAMES_ANNOTATION, Origin},
    model::name::Name,
    store::Store,
    text::{self, quote_shell_argument},
};

pub(crate) use self::situation::get_ml_dsa_name;
use self::{
    general::get_advice, situation::format_situational_advice,
    verification::format_conditional_advice,
};
use crate::{
    distribution::Distribution,
    remedy::{self, Remedy},
    root_cause::find_root_cause,
};

/// A longer command is replaced by advice, never truncated.
const MAX_COMMAND_BYTES: usize = 1000;
const MAX_ADVICE_BYTES: usize = 700;

/// Safe to print.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct RemedyText {
    /// What to verify, and the next step.
    pub advice: String,
    pub command: Option<String>,
}

impl Display for RemedyText {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.advice)?;
        self.command
            .iter()
            .try_for_each(|command| write!(f, " {command}"))
    }
}

pub fn format_remedy<'a>(decision: &Decision<'a>, reason: &Reason<'a>) -> RemedyText {
    if let Some(root_cause) = find_root_cause(decision) {
        let advice = format!(
            "{} {}",
            root_cause.format_evidence(),
            root_cause.get_advice()
        );
        return RemedyText {
            advice: text::truncate_text(&text::escape_text(&advice), MAX_ADVICE_BYTES),
            command: None,
        };
    }
    let remedy = remedy::get_remedy(decision, reason);
    if let Remedy::Withheld(advice) = &remedy {
        return RemedyText {
            advice: text::escape_text(advice),
            command: None,
        };
    }
    let step = format_step(decision, &remedy);
    let advice = format_conditional_advice(decision, reason, &remedy)
        .or_else(|| format_situational_advice(decision, reason, &remedy))
        .unwrap_or_else(|| get_advice(reason).into());
    let advice = text::escape_text(format!("{advice} {}", step.advice).trim_end());
    RemedyText {
        advice: text::truncate_text(&advice, MAX_ADVICE_BYTES),
        ..step
    }
}

/// The change that `remedy` makes. Its advice continues the sentence before it.
fn format_step(decision: &Decision, remedy: &Remedy) -> RemedyText {
    let store = decision.store;
    match remedy {
        Remedy::DeclareNames { host, names } => format_declaration(
            store,
            host,
            names,
            &remedy::list_unowned_addresses(decision),
        ),
        Remedy::DeclareAddresses { host, addresses } => {
            format_declaration(store, host, &[], addresses)
        }
        Remedy::RecoverHost(host) => RemedyText {
            advice: "authorize its recovery:".into(),
            command: Some(format_recovery_command(store, host)),
        },
        Remedy::DeleteNode {
            host,
            node,
            needs_recovery,
        } => {
            let deletion = format!(
                "{}{} delete node {node}",
                get_cli_name(store),
                store.settings.flags.inventory
            );
            if !store.settings.cluster_names.is_empty() {
                // `flags.inventory` may lead to another cluster, which could have a Node of the
                // same name.
                let recovery = if *needs_recovery {
                    ", then pass this host to approve --recover --host"
                } else {
                    ""
                };
                RemedyText {
                    advice: format!("delete that Node in the cluster of this CSR{recovery}."),
                    command: None,
                }
            } else if *needs_recovery {
                RemedyText {
                    advice: "delete the Node and, because the Machine's nodeRef still names it, \
                             authorize the host:"
                        .into(),
                    command: Some(format!(
                        "{deletion} && {}",
                        format_recovery_command(store, host)
                    )),
                }
            } else {
                RemedyText {
                    advice: "delete the Node:".into(),
                    command: Some(deletion),
                }
            }
        }
        Remedy::RecoverNode(node) => RemedyText {
            advice: "authorize its recovery:".into(),
            command: Some(format_own_command(
                store,
                &format!("approve --recover --wait --host {node}"),
                None,
            )),
        },
        Remedy::ListHosts if store.get_nodes().is_empty() => RemedyText {
            advice: String::new(),
            command: None,
        },
        Remedy::ListHosts => RemedyText {
            advice: "To draft one from the present Nodes:".into(),
            command: Some(format_own_command(
                store,
                &format!("hosts --export{}", store.settings.flags.source),
                None,
            )),
        },
        Remedy::CreateCredential(host) => {
            let host_id = quote_shell_argument(&host.format_id());
            let arguments = format!("credentials create {host_id} --output-directory credentials");
            RemedyText {
                advice: "Create one:".into(),
                command: Some(format_own_command(store, &arguments, None)),
            }
        }
        Remedy::RecoverCsr(csr_name) => RemedyText {
            advice: "authorize this CSR:".into(),
            command: Some(format_own_command(
                store,
                "approve --recover",
                Some(csr_name),
            )),
        },
        Remedy::IdentifyHost(csr_name) => {
            let arguments = format!("explain{}", store.settings.flags.source);
            RemedyText {
                advice: "To list the most similar hosts:".into(),
                command: Some(format_own_command(store, &arguments, Some(csr_name))),
            }
        }
        Remedy::Withheld(_) | Remedy::Manual => RemedyText {
            advice: String::new(),
            command: None,
        },
    }
}

/// The argument of `annotate` that adds `added` to `annotation`. `None` if `added` is empty.
fn format_assignment<T: Display>(
    annotation: Origin,
    values: &[(T, Origin)],
    added: &[T],
) -> Option<String> {
    // The command replaces the whole annotation, so it must repeat the present values.
    let present = values
        .iter()
        .filter(|(_, origin)| *origin == annotation)
        .map(|(value, _)| value);
    // More values than this cannot fit in a command.
    let values: Vec<String> = present
        .chain(added)
        .take(MAX_COMMAND_BYTES)
        .map(T::to_string)
        .collect();
    (!added.is_empty()).then(|| {
        format!(
            " {}",
            quote_shell_argument(&format!("{annotation}={}", values.join(",")))
        )
    })
}

/// The step that declares `names` and `addresses` on `host`. Its advice completes "If it is, ...".
pub fn format_declaration(
    store: &Store,
    host: &Host,
    names: &[Name],
    addresses: &[IpAddr],
) -> RemedyText {
    let Some(record) = host
        .list_records()
        .find(|record| record.get_kind().supports_annotations())
    else {
        let (field, values) = if names.is_empty() {
            ("addresses", text::format_list(addresses))
        } else {
            ("names", text::format_list(names))
        };
        let rest = (!names.is_empty() && !addresses.is_empty())
            .then(|| format!("; and to `addresses`: {}", text::format_list(addresses)));
        let advice = format!(
            "add to `{field}` of the policy's host {}: {values}{}.",
            host.get_key().name,
            rest.unwrap_or_default()
        );
        return RemedyText {
            advice,
            command: None,
        };
    };
    let command = format!(
        "{}{} annotate --overwrite -n {} {}{}{}",
        get_cli_name(store),
        store.settings.flags.inventory,
        quote_shell_argument(&record.key.namespace),
        quote_shell_argument(&format!(
            "{}/{}",
            record.get_kind().get_qualified_name(),
            record.key.name
        )),
        format_assignment(Origin::NamesAnnotation, &record.names, names).unwrap_or_default(),
        format_assignment(Origin::AddressesAnnotation, &record.addresses, addresses)
            .unwrap_or_default(),
    );
    if command.len() > MAX_COMMAND_BYTES {
        let annotation = if names.is_empty() {
            ADDRESSES_ANNOTATION
        } else {
            NAMES_ANNOTATION
        };
        let advice = format!(
            "edit the annotation {annotation} of {}. The command is too long to show; `explain` \
             lists the SANs.",
            record.key
        );
        return RemedyText {
            advice,
            command: None,
        };
    }
    let advice = if names.len() + addresses.len() == 1 {
        "declare it:"
    } else {
        "declare them:"
    };
    RemedyText {
        advice: advice.into(),
        command: Some(command),
    }
}

pub fn get_cli_name(store: &Store) -> &'static str {
    Distribution::detect(store).get_cli_name()
}

fn format_recovery_command(store: &Store, host: &Host) -> String {
    format_own_command(
        store,
        &format!(
            "approve --recover --host {}",
            quote_shell_argument(&host.format_id())
        ),
        None,
    )
}

fn format_own_command(store: &Store, arguments: &str, csr_name: Option<&str>) -> String {
    // `--` keeps a CSR's name from being parsed as a flag.
    let operand = csr_name.map_or_default(|name| {
        format!(
            "{} {}",
            if name.starts_with('-') { " --" } else { "" },
            quote_shell_argument(name)
        )
    });
    format!(
        "metal-csr-approver {arguments}{}{operand}",
        store.settings.flags.own
    )
}
