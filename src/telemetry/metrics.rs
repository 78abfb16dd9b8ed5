//! Prometheus metrics. Every label value comes from a closed set, never from a requestor.

use std::{collections::HashMap, fmt};

use jiff::{SignedDuration, Timestamp};
use prometheus_client::{
    encoding::{EncodeLabelSet, EncodeLabelValue, LabelValueEncoder},
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};
use rules::{
    decision::{Code, Verdict},
    model::csr::CsrKind,
};
use strum::IntoEnumIterator;
use writer::{
    controller::{Controller, Hold},
    kubernetes::{ApiError, Verb},
};

const KINDS: [CsrKind; 2] = [CsrKind::Client, CsrKind::Serving];

/// Encodes an enum of the pure layers as a label value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Label<T>(T);

impl<T: Copy + Into<&'static str>> EncodeLabelValue for Label<T> {
    fn encode(&self, encoder: &mut LabelValueEncoder) -> fmt::Result {
        EncodeLabelValue::encode(&self.0.into(), encoder)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct DecisionLabels {
    kind: Label<CsrKind>,
    verdict: &'static str,
    /// A reason code, or `none`.
    reason: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct HoldLabels {
    kind: Label<CsrKind>,
    reason: Label<Code>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct KindLabels {
    kind: Label<CsrKind>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct VerbLabels {
    verb: Label<Verb>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct PolicyLabels {
    sha256: String,
}

/// Of the policy file's latest contents.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PolicyFileState {
    Valid,
    Invalid,
}

pub(crate) struct Metrics {
    registry: Registry,
    decisions: Family<DecisionLabels, Counter>,
    held_requests: Family<HoldLabels, Gauge>,
    oldest_hold_age: Gauge,
    failing_approvals: Gauge,
    time_to_approval: Family<KindLabels, Histogram, fn() -> Histogram>,
    overridden_holds: Family<KindLabels, Counter>,
    api_errors: Family<VerbLabels, Counter>,
    synced: Gauge,
    leader: Gauge,
    policy_info: Family<PolicyLabels, Gauge>,
    policy_valid: Gauge,
}

fn register<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let mut registry = Registry::with_prefix("metal_csr_approver");
        let time_to_approval = Family::new_with_constructor(
            (|| Histogram::new(exponential_buckets(1.0, 3.0, 10))) as fn() -> _,
        );
        registry.register(
            "time_to_approval_seconds",
            "From a CSR's creation to its approval",
            time_to_approval.clone(),
        );
        let metrics = Self {
            decisions: register(
                &mut registry,
                "decisions",
                "Decisions; a hold counts once per reason",
            ),
            held_requests: register(
                &mut registry,
                "held_requests",
                "CSRs held now, counted once per reason",
            ),
            oldest_hold_age: register(
                &mut registry,
                "oldest_hold_age_seconds",
                "Age of the oldest held CSR",
            ),
            failing_approvals: register(
                &mut registry,
                "failing_approvals",
                "CSRs that pass every rule and whose approval keeps failing",
            ),
            time_to_approval,
            overridden_holds: register(
                &mut registry,
                "overridden_holds",
                "Held CSRs that another approver approved",
            ),
            api_errors: register(&mut registry, "api_errors", "Failed calls to an API server"),
            synced: register(&mut registry, "synced", "Whether every watch works"),
            leader: register(&mut registry, "leader", "Whether this process may approve"),
            policy_info: register(
                &mut registry,
                "policy_info",
                "The digest of the policy file in effect",
            ),
            policy_valid: register(
                &mut registry,
                "policy_valid",
                "Whether the policy file's latest contents are valid",
            ),
            registry,
        };
        // A series that appears only with its first event hides that event from rate() and
        // increase().
        for kind in KINDS {
            let holds = Code::iter().map(|code| (Verdict::Hold, Some(code)));
            for (verdict, code) in [(Verdict::Approve, None), (Verdict::Ignore, None)]
                .into_iter()
                .chain(holds)
            {
                metrics.get_decision_counter(kind, verdict, code);
            }
            drop(
                metrics
                    .time_to_approval
                    .get_or_create(&KindLabels { kind: Label(kind) }),
            );
            drop(
                metrics
                    .overridden_holds
                    .get_or_create(&KindLabels { kind: Label(kind) }),
            );
        }
        for verb in Verb::iter() {
            drop(
                metrics
                    .api_errors
                    .get_or_create(&VerbLabels { verb: Label(verb) }),
            );
        }
        metrics
    }

    fn get_decision_counter(&self, kind: CsrKind, verdict: Verdict, code: Option<Code>) -> Counter {
        let labels = DecisionLabels {
            kind: Label(kind),
            verdict: verdict.into(),
            reason: code.map_or("none", Into::into),
        };
        self.decisions.get_or_create_owned(&labels)
    }

    pub(super) fn count_decision(&self, kind: CsrKind, verdict: Verdict, codes: &[Code]) {
        if !KINDS.contains(&kind) {
            return;
        }
        if codes.is_empty() {
            self.get_decision_counter(kind, verdict, None).inc();
        }
        for code in codes {
            self.get_decision_counter(kind, verdict, Some(*code)).inc();
        }
    }

    pub(super) fn count_approval(&self, kind: CsrKind, age: SignedDuration) {
        self.count_decision(kind, Verdict::Approve, &[]);
        self.time_to_approval
            .get_or_create(&KindLabels { kind: Label(kind) })
            .observe(age.as_secs_f64().max(0.0));
    }

    pub(super) fn count_override(&self, kind: CsrKind) {
        self.overridden_holds
            .get_or_create(&KindLabels { kind: Label(kind) })
            .inc();
    }

    pub(super) fn count_error(&self, error: &ApiError) {
        self.api_errors
            .get_or_create(&VerbLabels {
                verb: Label(error.operation.verb),
            })
            .inc();
    }

    pub(crate) fn set_policy(&self, digest_in_effect: &str, file_state: PolicyFileState) {
        self.policy_info.clear();
        self.policy_info
            .get_or_create(&PolicyLabels {
                sha256: digest_in_effect.into(),
            })
            .set(1);
        self.policy_valid
            .set((file_state == PolicyFileState::Valid).into());
    }

    pub(super) fn update_gauges(&self, controller: &Controller) {
        self.update_hold_gauges(controller.list_holds().map(|(_, hold)| hold));
        self.failing_approvals.set(
            controller
                .list_failures()
                .count()
                .try_into()
                .unwrap_or(i64::MAX),
        );
        self.synced
            .set(controller.get_sync_error().is_none().into());
        self.leader.set(controller.is_leader().into());
    }

    fn update_hold_gauges<'a>(&self, holds: impl Iterator<Item = &'a Hold>) {
        let now = Timestamp::now();
        let (mut counts, mut oldest_created_at) = (HashMap::<(CsrKind, Code), i64>::new(), now);
        for hold in holds {
            oldest_created_at = oldest_created_at.min(hold.created_at.unwrap_or(now));
            for code in &hold.codes {
                *counts.entry((hold.kind, *code)).or_default() += 1;
            }
        }
        for (kind, code) in KINDS
            .into_iter()
            .flat_map(|kind| Code::iter().map(move |code| (kind, code)))
        {
            let count = counts.get(&(kind, code)).copied().unwrap_or_default();
            self.held_requests
                .get_or_create(&HoldLabels {
                    kind: Label(kind),
                    reason: Label(code),
                })
                .set(count);
        }
        self.oldest_hold_age
            .set(now.duration_since(oldest_created_at).as_secs());
    }

    /// In the OpenMetrics text format.
    pub(super) fn encode(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)
            .expect("writing to a string");
        text
    }
}
