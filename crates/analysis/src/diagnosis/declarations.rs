//! Proposes names and addresses to declare on single hosts.

use std::collections::HashMap;

use rules::{
    decision::{Code, Decision},
    inventory::Host,
    model::{csr::CsrType, name::Name, resource::Key},
    store::Fix,
};

use super::{
    Cause,
    plan::{Addition, Plan, Step, is_well_formed},
};
use crate::{
    identification::{HostIdentifier, Indication},
    proof::Proposal,
    reason_text::format_message,
    remedy_text::format_declaration,
};

/// The codes of a serving CSR that a declaration may resolve.
pub const SAN_CODES: [Code; 4] =
    [Code::NameNotInInventory, Code::AddressNotInInventory, Code::AddressOfAnotherHost, Code::AddressOfAnotherNode];
/// A CSR with more undeclared SANs than this is left to `explain`.
const MAX_DECLARED_VALUES: usize = 16;

/// The steps of one stage. A host gets one, from its newest CSR.
#[derive(Default)]
struct HostSteps<'a> {
    steps: Vec<Step>,
    indexes: HashMap<&'a Key, (usize, Option<&'a Name>)>,
}

impl<'a> HostSteps<'a> {
    /// `is_enabled` is for the draft policy, which never has the name of a requester that is not a Node.
    fn add_step(
        &mut self,
        decision: &Decision<'a>,
        host: &'a Host,
        proposal: Proposal,
        cause: Cause,
        is_enabled: bool,
    ) {
        let name = decision.csr.node.as_ref();
        if let Some((index, first_name)) = self.indexes.get(host.get_key()) {
            return self.steps[*index]
                .proposal
                .targets
                .extend(proposal.targets.into_iter().filter(|_| *first_name == name));
        }
        let Some(fix @ Fix::Declare { names, addresses, .. }) = proposal.fixes.first() else { return };
        if names.len() + addresses.len() > MAX_DECLARED_VALUES {
            return;
        }
        let values: Vec<String> =
            names.iter().map(Name::to_string).chain(addresses.iter().map(ToString::to_string)).collect();
        let values = values.join(", ");
        let step = format_declaration(decision.store, host, names, addresses);
        let command = step.command.unwrap_or_else(|| format!("# {}", step.advice));
        let is_node = decision.csr.csr_type == CsrType::Serving;
        let comment = format!("Check on the console of {host} that these are its own, and no VIP: {values}.");
        let addition = is_node.then(|| Addition { fix: fix.clone(), comment, is_enabled });
        let fix = "On each host, check that the values below are its own and not a VIP. If so:".into();
        self.indexes.insert(host.get_key(), (self.steps.len(), name));
        let cause = Cause { hosts: vec![host.to_string()], fix, commands: vec![command], ..cause };
        self.steps.push(Step { proposal, cause, addition });
    }
}

impl Plan<'_> {
    /// For names that match no host, where the inventory indicates one.
    pub fn propose_identifications(&self) -> Vec<Step> {
        let (mut steps, mut identifier) = (HostSteps::default(), None);
        for decision in self.list_holds(&[Code::NoMatchingHost]).filter(is_well_formed) {
            let (csr, store) = (decision.csr, decision.store);
            let identifier = identifier.get_or_insert_with(|| HostIdentifier::new(&self.simulation));
            let Some(name) = &csr.node else { continue };
            let Some((host, indication)) = identifier.identify_host(csr, name) else { continue };
            let cause = Cause {
                code: Code::NoMatchingHost.to_string(),
                title: "Inventory lacks these hosts' names".into(),
                evidence: format!("{name} matches no host. It may be {host}: {}.", indication.describe()),
                ..Cause::default()
            };
            // A kubelet can influence its addresses and the nodeRef, but not the name that it was admitted under.
            let is_enabled = indication == Indication::ObjectName
                && store.get_nodes().contains_key(name)
                && name.get_trusted_label(store.get_trusted_domains()).is_some();
            steps.add_step(&decision, host, identifier.build_proposal(csr, name, host), cause, is_enabled);
        }
        steps.steps
    }

    /// The declarations among the remedies of the CSRs that are held for one of `codes`.
    pub fn propose_declarations(&self, codes: &[Code]) -> Vec<Step> {
        let mut steps = HostSteps::default();
        for decision in self.list_holds(codes).filter(is_well_formed) {
            let Some(host) = decision.host.or(decision.candidate_hosts.first().copied()) else { continue };
            let Some(reason) = decision.list_reasons().find(|reason| codes.contains(&reason.get_code())) else {
                continue;
            };
            let Proposal { fixes, targets } = Proposal::from_remedies(&decision);
            let (mut names, mut addresses) = (Vec::new(), Vec::new());
            for fix in fixes {
                if let Fix::Declare { names: more_names, addresses: more_addresses, .. } = fix {
                    names.extend(more_names);
                    addresses.extend(more_addresses);
                }
            }
            if names.is_empty() && addresses.is_empty() {
                continue;
            }
            let code = reason.get_code();
            let title = match code {
                Code::UntrustedDomain => "Individual hosts request a name under an untrusted domain",
                Code::NameNotInInventory => "Nodes request names that inventory lacks",
                Code::AddressNotInInventory => "Nodes request addresses that inventory lacks",
                _ => "Nodes request addresses that another host or Node has",
            };
            let evidence = format_message(&decision, reason);
            let cause = Cause { code: code.to_string(), title: title.into(), evidence, ..Cause::default() };
            let is_enabled = decision.list_codes() == [Code::AddressNotInInventory];
            let fixes = vec![Fix::Declare { record: Fix::select_record(host), names, addresses }];
            steps.add_step(&decision, host, Proposal { fixes, targets }, cause, is_enabled);
        }
        steps.steps
    }
}
