//! CSRs that we do not hold, and that still yield no certificate.

use rules::{
    decision::{Verdict, evaluate_csr},
    model::{
        csr::{ConditionType, Csr, CsrType, NODES_GROUP},
        name::Name,
    },
    store::TrackingReader,
    text::{self, quote_text},
};

use super::{
    Context, RESPONSE_TIMEOUT,
    cause_list::{CauseList, build_cause},
    csr_series::{CsrSeries, SeriesKind},
};
use crate::{
    decision_text::format_summary,
    diagnosis::{Cause, OtherApprovers},
    distribution::Distribution,
};

pub(super) fn add_causes(context: &Context, causes: &mut CauseList) {
    for series in context
        .series
        .iter()
        .filter(|series| is_needed(context, series))
    {
        add_series_cause(context, series, causes);
    }
    add_unsigned_csrs(context, causes);
}

/// Whether a kubelet may be waiting for `series`. It is no fault if a person denies an unknown
/// requestor, or if another product uses the serving signer.
fn is_needed(context: &Context, series: &CsrSeries) -> bool {
    let reader = TrackingReader::new(context.status.store);
    let newest = series.get_newest();
    let matches_host = || !reader.find_hosts_by_name(&series.name).is_empty();
    match (series.kind, reader.get_node(series.name.as_str())) {
        (SeriesKind::Plugin(_), _) => false,
        (SeriesKind::RenewalForAnotherName, _)
        | (SeriesKind::Renewal | SeriesKind::Serving, None) => true,
        (SeriesKind::FirstClient, Some(node)) => node
            .get_unreachable_since()
            .is_some_and(|since| Some(since) < newest.spec.created_at),
        (_, Some(node)) => node.created_at <= newest.spec.created_at,
        (SeriesKind::FirstClient, None) => matches_host() || !is_denied_manually(newest),
        (SeriesKind::ServingFromNonNode, None) => matches_host(),
    }
}

fn is_denied_manually(csr: &Csr) -> bool {
    csr.status
        .terminal_condition
        .as_ref()
        .is_some_and(|condition| condition.reason == "KubectlDeny")
}

fn add_series_cause(context: &Context, series: &CsrSeries, causes: &mut CauseList) {
    let subject = context.format_subject(&series.name);
    let pending = series.list_pending();
    let is_stalled = pending
        .first()
        .is_some_and(|csr| context.get_age(csr.spec.created_at) > RESPONSE_TIMEOUT);
    // A denied kubelet retries every 32 seconds, so its newest CSR may not be denied yet.
    if !is_stalled
        && let Some(cause) = series
            .find_rejected()
            .and_then(|csr| describe_rejection(context, series, csr))
    {
        return causes.add_explanation(subject, cause);
    }
    let policy = &context.store.settings.policy;
    let switched_off_key = match series.kind {
        SeriesKind::FirstClient if !policy.approve_client => "approveClient",
        SeriesKind::Serving if !policy.approve_serving => "approveServing",
        // Its Node may also be unreachable by now, which has a fix of its own.
        SeriesKind::Renewal if is_stalled => {
            return causes.add(subject, describe_renewals(context, series));
        }
        SeriesKind::RenewalForAnotherName => {
            let old_name = series
                .get_newest()
                .spec
                .username
                .rsplit(':')
                .next()
                .and_then(Name::parse_node_name);
            old_name
                .iter()
                .for_each(|name| causes.mark_explained(context.format_subject(name)));
            return causes.add_explanation(subject, describe_renamed_requestor(context, series));
        }
        SeriesKind::ServingFromNonNode => {
            return causes.add_explanation(subject, describe_non_node_requestor(series));
        }
        _ => return,
    };
    if is_stalled {
        causes.add_explanation(
            subject,
            describe_switched_off(context, series, switched_off_key),
        );
    } else {
        causes.mark_explained(subject);
    }
}

/// "3 CSRs for NAME are pending, the oldest for 2h".
fn describe_pending(context: &Context, series: &CsrSeries) -> String {
    let (pending, name) = (series.list_pending(), &series.name);
    let age =
        text::format_duration(context.get_age(pending.first().and_then(|csr| csr.spec.created_at)));
    match pending {
        [csr] => format!("{} for {name} has been pending for {age}", csr.name),
        _ => format!(
            "{} CSRs for {name} are pending, the oldest for {age}",
            pending.len()
        ),
    }
}

fn describe_rejection(context: &Context, series: &CsrSeries, csr: &Csr) -> Option<Cause> {
    let condition = csr.status.terminal_condition.as_ref()?;
    let decision = evaluate_csr(context.store, csr);
    let (title_suffix, our_verdict) = match decision.get_verdict() {
        Verdict::Approve => (", although they pass", "We would approve it.".into()),
        Verdict::Hold if decision.required_lookups.is_empty() => (
            ", and we would hold them",
            format!("We would hold it: {}", format_summary(&decision)),
        ),
        Verdict::Hold => (
            "",
            "Whether we would approve it depends on a lookup, which `explain` makes.".into(),
        ),
        Verdict::Ignore => (
            "",
            format!("We would not decide it: {}", format_summary(&decision)),
        ),
    };
    let (state, fix) = if condition.condition_type == ConditionType::Denied {
        let fix = "Correct the approver that denies them, or stop it. A denial is final, and the \
                   kubelet sends a new CSR within a minute.";
        ("denied", fix)
    } else {
        let fix = "The signer rejected them after their approval. Correct what its message names. \
                   The kubelet sends a new CSR within a minute.";
        ("marked as failed", fix)
    };
    let evidence = format!(
        "The {} CSR {} for {} was {state} by {}: {}. {our_verdict}",
        if series.kind == SeriesKind::ServingFromNonNode {
            "serving".into()
        } else {
            csr.csr_type.get_kind().to_string()
        },
        csr.name,
        series.name,
        condition.describe_author(),
        quote_text(&condition.message)
    );
    let title = format!(
        "CSRs are {state} for {}{title_suffix}",
        quote_text(&condition.reason)
    );
    Some(build_cause(
        &condition.condition_type.to_string(),
        &title,
        evidence,
        fix,
    ))
}

fn describe_renewals(context: &Context, series: &CsrSeries) -> Cause {
    let role = OtherApprovers::RENEWAL_ROLE;
    let create_binding = format!(
        "create clusterrolebinding node-client-renewal --clusterrole {role} --group {NODES_GROUP}"
    );
    let (fix, commands) = match context.inputs.other_approvers.has_renewal_binding {
        Some(true) => (
            format!(
                "{NODES_GROUP} is bound to the selfnodeclient role, so check that \
                 kube-controller-manager runs:"
            ),
            vec![format_controller_manager_command(context)],
        ),
        Some(false) => (
            format!(
                "kube-controller-manager approves them only if {NODES_GROUP} has the \
                 selfnodeclient role, and no ClusterRoleBinding grants it. Create one:"
            ),
            vec![context.format_command(&create_binding)],
        ),
        None => (
            format!(
                "kube-controller-manager approves them if {NODES_GROUP} has the selfnodeclient \
                 role. Check that the binding exists, and that kube-controller-manager runs:"
            ),
            vec![
                context
                    .format_command(&format!("get clusterrolebindings -o wide | grep -F {role}")),
                format_controller_manager_command(context),
            ],
        ),
    };
    let evidence = format!(
        "{}. When its client certificate expires, the Node becomes unreachable.",
        describe_pending(context, series)
    );
    Cause {
        commands,
        ..build_cause(
            "RenewalNotApproved",
            "Nothing approves client renewals",
            evidence,
            &fix,
        )
    }
}

fn describe_renamed_requestor(context: &Context, series: &CsrSeries) -> Cause {
    let csr = series.get_newest();
    let evidence = format!(
        "{} requests the name {} as {}. Kubernetes renews only a node's own name.",
        csr.name,
        series.name,
        quote_text(&csr.spec.username)
    );
    let fix = format!(
        "Check the hostname of that machine ({}). If it changed by accident, change it back. To \
         keep it, delete the old Node, remove /var/lib/kubelet/pki/kubelet-client-current.pem and \
         restart the kubelet with a bootstrap kubeconfig. Do not approve the CSR: if no machine \
         was renamed, that node is impersonating another.",
        context.distribution.get_hostname_sources()
    );
    build_cause(
        "RenewalForAnotherName",
        "Kubelets use the certificate of another name",
        evidence,
        &fix,
    )
}

fn describe_non_node_requestor(series: &CsrSeries) -> Cause {
    let csr = series.get_newest();
    let evidence = format!(
        "{} requests a serving certificate for {} as {}, which is not a node in the group \
         {NODES_GROUP}.",
        csr.name,
        series.name,
        quote_text(&csr.spec.username)
    );
    let fix = "Find out who sent it. If the kubelet did, its kubeconfig has another user's \
               credential: give it its own client certificate. Do not approve the CSR.";
    build_cause(
        "RequestorNotNode",
        "Serving CSRs come from a user that is no node",
        evidence,
        fix,
    )
}

/// `policy_key` is the setting that is false.
fn describe_switched_off(context: &Context, series: &CsrSeries, policy_key: &str) -> Cause {
    let title = format!("The policy has {policy_key}: false, and no other approver acts");
    let fix = format!("Check the approver that should decide them, or set {policy_key}: true.");
    build_cause(
        "SwitchedOff",
        &title,
        format!("{}.", describe_pending(context, series)),
        &fix,
    )
}

fn add_unsigned_csrs(context: &Context, causes: &mut CauseList) {
    let is_unsigned = |csr: &&Csr| {
        csr.csr_type != CsrType::Other
            && csr.get_terminal_type() == Some(ConditionType::Approved)
            && !csr.status.issued
    };
    let mut csrs: Vec<&Csr> = context
        .store
        .get_csrs()
        .iter()
        .filter(is_unsigned)
        .collect();
    csrs.sort_by_key(|csr| csr.get_last_update_time());
    for csr in csrs {
        let age = context.get_age(csr.get_last_update_time());
        let Some(name) = &csr.node else { continue };
        if age <= RESPONSE_TIMEOUT {
            break;
        }
        let evidence = format!(
            "{} was approved {} ago and has no status.certificate.",
            csr.name,
            text::format_duration(age)
        );
        let fix = "kube-controller-manager signs them. Check that it runs, and that its signing \
                   CA has not expired:";
        let cause = build_cause(
            "NotSigned",
            "CSRs are approved, and not signed",
            evidence,
            fix,
        );
        let commands = vec![format_controller_manager_command(context)];
        causes.add(context.format_subject(name), Cause { commands, ..cause });
    }
}

fn format_controller_manager_command(context: &Context) -> String {
    context.format_command(match context.distribution {
        Distribution::OpenShift => "get pods -n openshift-kube-controller-manager",
        Distribution::Talos | Distribution::Other => "get pods -n kube-system",
    })
}
