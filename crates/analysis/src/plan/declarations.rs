//! Proposes names and addresses to declare on single hosts.

use std::{collections::HashMap, net::IpAddr};

use rules::{
    decision::{Code, Decision},
    inventory::Host,
    model::{name::Name, resource::Key},
    store::Fix,
};

use super::step::{PlanState, Step};
use crate::{
    identification::HostIdentifier,
    reason_text::format_message,
    remedy::{get_confirmable_remedy, list_declared_values, list_unowned_addresses},
    safeguards::{find_declaration_objection, is_outside_machine_networks, list_unverified_values},
    simulation::Proposal,
};

/// The codes of a serving CSR that a declaration may resolve.
pub(super) const SAN_CODES: [Code; 4] = [
    Code::NameNotInInventory,
    Code::AddressNotInInventory,
    Code::AddressOfAnotherHost,
    Code::AddressOfAnotherNode,
];
/// An operator cannot check more undeclared SANs than this, and no kubelet has them.
const MAX_DECLARED_VALUES: usize = 16;

/// The values of one CSR that would be declared on `host`.
pub(super) struct Declaration<'a> {
    pub host: &'a Host,
    pub names: Vec<Name>,
    pub addresses: Vec<IpAddr>,
    /// The codes that it should resolve.
    pub codes: Vec<Code>,
}

impl<'a> Declaration<'a> {
    /// Declares the name of a CSR that matches no host, with the addresses that no other host or
    /// Node has.
    pub(super) fn from_unmatched_name(decision: &Decision<'a>, host: &'a Host) -> Self {
        Self {
            host,
            names: Vec::from_iter(decision.csr.node.clone()),
            addresses: list_unowned_addresses(decision),
            codes: vec![Code::NoMatchingHost],
        }
    }

    /// Combines the declarations among the remedies of `decision`.
    fn from_remedies(decision: &Decision<'a>) -> Option<Self> {
        let mut combined: Option<Self> = None;
        for reason in decision.list_reasons() {
            let remedy = get_confirmable_remedy(decision, reason);
            let Some((host, names, addresses)) = list_declared_values(decision, &remedy) else {
                continue;
            };
            combined
                .get_or_insert(Self {
                    host,
                    names,
                    addresses,
                    codes: Vec::new(),
                })
                .codes
                .push(reason.get_code());
        }
        combined
    }

    /// `None` if it must not be suggested.
    pub(super) fn into_step(self, decision: &Decision, evidence: String) -> Option<Step> {
        let Self {
            host,
            names,
            addresses,
            codes,
        } = self;
        let values: Vec<String> = names
            .iter()
            .map(Name::to_string)
            .chain(addresses.iter().map(IpAddr::to_string))
            .collect();
        if !(1..=MAX_DECLARED_VALUES).contains(&values.len())
            || find_declaration_objection(decision, host, &names, &addresses).is_some()
        {
            return None;
        }
        let code = *codes.first()?;
        let title = match code {
            Code::NoMatchingHost => "Inventory lacks these hosts' names",
            Code::UntrustedDomain => "Individual hosts request a name under an untrusted domain",
            Code::NameNotInInventory => "Nodes request names that inventory lacks",
            Code::AddressNotInInventory => "Nodes request addresses that inventory lacks",
            _ => "Nodes request addresses that another host or Node has",
        };
        let foreign_address = addresses
            .iter()
            .find(|address| is_outside_machine_networks(decision.store, **address));
        let warning = foreign_address
            .map_or_default(|address| format!(" {address} is in no machine network."));
        let unverified_values = list_unverified_values(decision, &names, &addresses);
        let proposal = Proposal {
            fixes: vec![Fix::Declare {
                record: Fix::select_record(host),
                names,
                addresses,
            }],
            targets: codes
                .into_iter()
                .map(|code| (decision.csr.name.clone(), code))
                .collect(),
        };
        Some(Step {
            hosts: vec![host.to_string()],
            evidence: evidence + &warning,
            check: format!(
                "Check on the console of {host} that it alone has {}.",
                values.join(", ")
            ),
            group_check: "On each host's console, check that the values declared below are its \
                          own, and no VIP.",
            unverified_value: (!unverified_values.is_empty()).then(|| unverified_values.join(",")),
            ..Step::new(code, title, proposal)
        })
    }
}

/// The steps of one stage. A host gets one, from its newest CSR.
#[derive(Default)]
struct HostSteps<'a> {
    steps: Vec<Step>,
    /// The index of each host's step, and the Node name of the CSR that it is from.
    indexes: HashMap<&'a Key, (usize, Option<&'a Name>)>,
}

impl<'a> HostSteps<'a> {
    fn add_declaration(
        &mut self,
        decision: &Decision<'a>,
        declaration: Declaration<'a>,
        evidence: String,
    ) {
        let (key, name) = (declaration.host.get_key(), decision.csr.node.as_ref());
        let Some(step) = declaration.into_step(decision, evidence) else {
            return;
        };
        match self.indexes.get(key) {
            Some((index, first_name)) if *first_name == name => {
                self.steps[*index]
                    .proposal
                    .targets
                    .extend(step.proposal.targets);
            }
            Some(_) => {}
            None => {
                self.indexes.insert(key, (self.steps.len(), name));
                self.steps.push(step);
            }
        }
    }
}

/// For names that match no host, where the inventory indicates one.
pub(super) fn propose_identifications(state: &PlanState) -> Vec<Step> {
    let mut steps = HostSteps::default();
    let mut identifier = None;
    for decision in state.list_holds(&[Code::NoMatchingHost]) {
        let identifier = identifier.get_or_insert_with(|| HostIdentifier::new(state.simulation));
        let Some(name) = &decision.csr.node else {
            continue;
        };
        let Some((host, indication)) = identifier.identify_host(decision.csr, name) else {
            continue;
        };
        let evidence = format!(
            "{name} matches no host. It may be {host}: {}.",
            indication.describe()
        );
        steps.add_declaration(
            &decision,
            Declaration::from_unmatched_name(&decision, host),
            evidence,
        );
    }
    steps.steps
}

/// The declarations among the remedies of the CSRs that are held for one of `codes`.
pub(super) fn propose_declarations(state: &PlanState, codes: &[Code]) -> Vec<Step> {
    let mut steps = HostSteps::default();
    for decision in state.list_holds(codes) {
        let Some(declaration) = Declaration::from_remedies(&decision) else {
            continue;
        };
        let reason = decision
            .list_reasons()
            .find(|reason| declaration.codes.contains(&reason.get_code()));
        let evidence = reason.map_or_default(|reason| format_message(&decision, reason));
        steps.add_declaration(&decision, declaration, evidence);
    }
    steps.steps
}
