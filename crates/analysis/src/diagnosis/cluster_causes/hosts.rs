//! Hosts that have not reached their first CSR, or their Node.

use rules::{
    decision::Code,
    inventory::{Host, RecordCondition},
    model::{csr::Csr, resource::Kind},
    store::TrackingReader,
    text,
};

use super::{
    Context, NODE_STARTUP_TIMEOUT,
    cause_list::{CauseList, build_cause},
};
use crate::{
    diagnosis::Cause,
    distribution::Distribution,
    host_status::{HostProgress, Stage, find_installing_record, is_unused_approval},
    warnings::describe_revocation,
};

/// A revoked host that has a CSR is reported with that hold.
pub(super) fn add_revoked_hosts(context: &Context, causes: &mut CauseList) {
    let hosts = context.status.hosts.iter();
    for progress in
        hosts.filter(|progress| progress.stage != Stage::Held && progress.held_client_csr.is_none())
    {
        let host = progress.host;
        let Some(description) = describe_revocation(&TrackingReader::new(context.store), host)
        else {
            continue;
        };
        let fix = "If a machine was stolen or scrapped, delete its Node and its host. Otherwise \
                   run `credentials create` for it, and install the new credential.";
        let title = "The credentials of these hosts are revoked";
        let code = Code::CredentialRevoked.to_string();
        causes.add_explanation(
            host.to_string(),
            build_cause(&code, title, format!("{host}: {description}"), fix),
        );
    }
}

pub(super) fn add_causes(context: &Context, causes: &mut CauseList) {
    for progress in context
        .status
        .hosts
        .iter()
        .filter(|progress| progress.is_expected())
    {
        let subject = progress.host.to_string();
        if !causes.is_explained(&subject)
            && let Some(cause) = describe_host(context, progress)
        {
            causes.add(subject, cause);
        }
    }
    add_unregistered_names(context, causes);
}

/// The names that match no host, and whose Node has not reported since their certificate was
/// issued.
fn add_unregistered_names(context: &Context, causes: &mut CauseList) {
    let reader = TrackingReader::new(context.status.store);
    let is_overdue = |csr: &&Csr| {
        csr.is_first_client()
            && csr.status.issued
            && context.get_age(csr.get_last_update_time()) > NODE_STARTUP_TIMEOUT
    };
    for csr in context.store.get_csrs().iter().filter(is_overdue) {
        let Some(name) = &csr.node else { continue };
        // A host that is no longer live has had its Node deleted on purpose.
        if reader.find_best_match(name).is_none()
            && is_unused_approval(csr, reader.get_node(name.as_str()))
        {
            let evidence = format!(
                "The client CSR {} for {name} is issued, and no Node of that name has reported \
                 since.",
                csr.name
            );
            causes.add(name.to_string(), describe_not_registered(context, evidence));
        }
    }
}

fn describe_not_registered(context: &Context, evidence: String) -> Cause {
    let title = "Hosts have a certificate, and their Nodes have not reported";
    let fix = format!(
        "Read `{}` for each host.",
        context.distribution.get_log_command()
    );
    build_cause("NotRegistered", title, evidence, &fix)
}

fn describe_host(context: &Context, progress: &HostProgress) -> Option<Cause> {
    let host = progress.host;
    let evidence = || format!("{host}: {}", progress.detail);
    Some(match progress.stage {
        Stage::Waiting | Stage::Silent
            if host.has_condition(&RecordCondition::UnderRemediation) =>
        {
            let fix = "Wait: they need no approval to return.";
            build_cause(
                "UnderRemediation",
                "Hosts are under remediation",
                evidence(),
                fix,
            )
        }
        Stage::NotProvisioned => describe_not_provisioned(evidence()),
        // Its Node's next CSR is predicted instead.
        Stage::Waiting if progress.probable_node.is_some() => return None,
        Stage::Waiting if let Some(node_name) = host.get_node_ref() => build_cause(
            "NoCsr",
            "The Nodes of these hosts are gone, and they have sent no CSR",
            format!(
                "{host}: no Node matches it, although it joined as {}.",
                text::quote_text(node_name)
            ),
            "Check that each host is on, and restart its kubelet, which registers its Node only \
             at start. If its certificate has expired, it then needs `approve --recover --wait`.",
        ),
        Stage::Waiting => match find_installing_record(host) {
            Some(record) => describe_not_provisioned(format!(
                "{host}: {} is still {}.",
                record.key,
                text::quote_text(&record.state)
            )),
            None => build_cause(
                "NoCsr",
                "Hosts have sent no CSR",
                evidence(),
                &format_no_csr_fix(context, host),
            ),
        },
        Stage::Admitted if progress.admitted.is_some_and(|csr| csr.status.issued) => {
            describe_not_registered(context, evidence())
        }
        _ => return None,
    })
}

fn describe_not_provisioned(evidence: String) -> Cause {
    let fix = "Wait for provisioning, or resolve the error that `hosts` quotes.";
    build_cause("NotProvisioned", "Hosts are not provisioned", evidence, fix)
}

fn format_no_csr_fix(context: &Context, host: &Host) -> String {
    let distribution = context.distribution;
    let has_join_token = host.get_record(Kind::KubeadmConfig).is_some();
    let configuration = match distribution {
        Distribution::OpenShift => "Ignition",
        Distribution::Talos => "machine configuration",
        Distribution::Other if has_join_token => {
            "the output of `kubeadm join` in its cloud-init log"
        }
        Distribution::Other => "bootstrap kubeconfig",
    };
    let token_advice = if has_join_token {
        " If its join token has expired, pass the same token, which is in its KubeadmConfig, to \
         `kubeadm token create`, and join again."
    } else {
        ""
    };
    format!(
        "The fault is before approval. Check each host's power, boot and {configuration}, and \
         read `{}`.{token_advice}",
        distribution.get_log_command()
    )
}
