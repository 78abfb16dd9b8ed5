//! The processes that approve: controllers and `approve` commands, which stop, crash and reload.

use std::{sync::Arc, time::Duration};

use analysis::decision_text::format_summary;
use fastrand::Rng;
use rules::{
    decision::{Code, Decision},
    model::csr::Csr,
    policy::{
        Policy,
        settings::{Recovery, Settings},
    },
};
use tokio::time::{Instant, sleep, timeout};
use writer::{
    approval::Approval,
    controller::{Controller, Observer, cache::Cache, list::ListOrder, lookup::Lookups},
    kubernetes::{ApiError, Clusters},
};

use super::{
    server::{CLUSTER_NAME, ClientRecord, Server},
    workload::LATE_CSR_NAME,
};

struct Log {
    server: Server,
    client_index: usize,
}

impl Log {
    fn connect(server: &Server) -> (Self, Clusters) {
        let (client, client_index) = server.connect();
        (
            Self {
                server: server.clone(),
                client_index,
            },
            Clusters {
                main: client.clone(),
                inventory: client,
            },
        )
    }

    /// `update` also gets the time.
    fn update_record(&self, update: impl FnOnce(&mut ClientRecord, Duration)) {
        let mut state = self.server.lock();
        let time = state.get_elapsed_time();
        update(&mut state.clients[self.client_index], time);
    }
}

impl Observer for Log {
    fn on_decision(&mut self, _: &Decision) {}

    fn on_approval(&mut self, approval: &Approval) {
        self.update_record(|record, _| {
            _ = record.logged_approvals.insert(approval.name.to_string());
        });
    }

    fn on_unknown_result(&mut self, approval: &Approval) {
        self.update_record(|record, _| {
            _ = record
                .logged_unknown_results
                .insert(approval.name.to_string());
        });
    }

    fn on_override(&mut self, _: &Csr, _: &[Code]) {}

    fn on_error(&mut self, _: &ApiError, _: Option<&Arc<str>>) {}

    fn on_repeated_failure(&mut self, _: &Csr, error: &ApiError) {
        self.update_record(|record, _| record.repeated_failures.push(error.to_string()));
    }
}

pub struct Writer {
    pub controller: Controller,
    log: Log,
}

pub fn build_settings() -> Settings {
    Settings {
        cluster_names: vec![CLUSTER_NAME.into()],
        ..Settings::default()
    }
}

fn build_lookups() -> Lookups {
    Lookups::new(&Policy::default(), None).unwrap()
}

impl Writer {
    /// Like `run`.
    pub fn start(server: &Server) -> Self {
        let (log, clusters) = Log::connect(server);
        Self {
            controller: Controller::start(
                &clusters,
                build_settings(),
                build_lookups(),
                format_summary,
            ),
            log,
        }
    }

    /// Like `approve`, up to the end of its lists.
    pub async fn load(server: &Server, settings: Settings) -> Self {
        let (log, clusters) = Log::connect(server);
        log.update_record(|record, _| record.may_recover = settings.recovery.is_some());
        let cache = Cache::load(&clusters, settings, ListOrder::new_csrs_first())
            .await
            .unwrap();
        let names: Vec<_> = cache
            .get_store()
            .get_csrs()
            .iter()
            .map(|csr| csr.name.clone())
            .collect();
        Self {
            controller: Controller::from_cache(
                cache,
                &clusters,
                build_lookups(),
                format_summary,
                names,
            ),
            log,
        }
    }

    pub async fn run_for(&mut self, duration: Duration) {
        let run_steps = async {
            loop {
                self.controller.run_step(&mut self.log).await;
            }
        };
        timeout(duration, run_steps).await.unwrap_err();
    }

    pub async fn run_until_idle(&mut self) {
        let run_steps = async {
            while !self.controller.is_idle() {
                self.controller.run_step(&mut self.log).await;
            }
        };
        timeout(Duration::from_mins(10), run_steps)
            .await
            .expect("`approve` ends");
    }

    /// Reloads a policy with `approveClient: false`.
    pub async fn forbid_client_approvals(&mut self) {
        let policy = Policy::parse("approveClient: false").unwrap();
        self.controller
            .replace_settings(
                Settings {
                    policy,
                    ..build_settings()
                },
                build_lookups(),
                &mut self.log,
            )
            .await;
        self.log
            .update_record(|record, time| record.strict_periods.push(time..Duration::MAX));
    }

    async fn restore_default_policy(&mut self) {
        self.controller
            .replace_settings(build_settings(), build_lookups(), &mut self.log)
            .await;
        self.log
            .update_record(|record, time| record.strict_periods.last_mut().unwrap().end = time);
    }

    pub async fn stop(mut self) {
        self.controller.stop(&mut self.log).await;
    }

    fn crash(self) {
        self.log
            .update_record(|record, time| record.crashed_at = Some(time));
    }
}

/// Runs one writer after another until `end_at`.
pub async fn run_unreliable_writers(server: Server, mut random: Rng, end_at: Instant) {
    let pick_duration = |random: &mut Rng| Duration::from_millis(random.u64(1000..15_000));
    while Instant::now() < end_at {
        let is_one_shot = random.u8(..3) == 0;
        let mut writer = if is_one_shot {
            sleep(pick_duration(&mut random) / 2).await;
            let recovery = Recovery {
                csr_names: [LATE_CSR_NAME.into()].into(),
                ..Recovery::default()
            };
            Writer::load(
                &server,
                Settings {
                    recovery: random.bool().then_some(recovery),
                    ..build_settings()
                },
            )
            .await
        } else {
            Writer::start(&server)
        };
        writer.run_for(pick_duration(&mut random)).await;
        if !is_one_shot && random.bool() {
            writer.forbid_client_approvals().await;
            writer.run_for(pick_duration(&mut random) / 2).await;
            writer.restore_default_policy().await;
            writer.run_for(pick_duration(&mut random) / 2).await;
        }
        if random.bool() {
            writer.crash();
        } else {
            writer.stop().await;
        }
    }
}
