//! The dump reader with its archive and compression formats, the decisions and reports on whatever
//! it accepts, and the host list importer.

#![no_main]

use analysis::host_status::ClusterStatus;
use jiff::Timestamp;
use metal_csr_approver::{
    dump::{Dump, DumpOptions},
    import::{HostSelection, Import, ImportError, PolicyEditor},
    report::{Format, Report, explain::ExplainReport, hosts::HostsReport, requests::ApproveReport},
};
use rules::{
    decision,
    policy::settings::{DEFAULT_NAMESPACE, Settings},
    store::Store,
};

fn assert_printable(text: &str) {
    assert!(
        !text.chars().any(|c| c.is_control() && c != '\n'),
        "{text:?}"
    );
}

fn assert_report_printable(report: &impl Report) {
    let table = report.render(Format::Table, Some(80)).unwrap();
    assert_printable(&anstream::adapter::strip_str(&table).to_string());
    assert_printable(&report.render(Format::Json, None).unwrap());
}

/// A file that is accepted must yield a valid policy.
fn check_import(text: &str) {
    let mut import = Import::default();
    let result = import.add_file("input", text);
    match result.and_then(|()| {
        import.build_policy(
            PolicyEditor::default(),
            &HostSelection::default(),
            Vec::new(),
        )
    }) {
        Ok(policy) => assert_printable(&policy.yaml),
        Err(ImportError::Render(cause)) => panic!("{cause}"),
        Err(error) => assert_printable(&error.to_string()),
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check_import(&String::from_utf8_lossy(bytes));
    let mut dump = Dump::new(DumpOptions {
        default_namespace: DEFAULT_NAMESPACE.into(),
        ..DumpOptions::default()
    });
    if let Err(error) = dump.add_stream("input", bytes) {
        return assert_printable(&error.to_string());
    }
    let (mut store, now) = (
        Store::new(Settings::default()),
        dump.objects.latest_time.unwrap_or(Timestamp::UNIX_EPOCH),
    );
    dump.objects.load_store(&mut store);
    let decisions: Vec<_> = store
        .get_csrs()
        .iter()
        .map(|request| decision::evaluate_csr(&store, request))
        .collect();
    decisions
        .iter()
        .for_each(|decision| assert_report_printable(&ExplainReport::new(&store, decision)));
    assert_report_printable(&ApproveReport::new(
        &store,
        store.get_csrs().iter(),
        std::collections::HashMap::new(),
        true,
        now,
    ));
    assert_report_printable(&HostsReport::new(&ClusterStatus::new(&store, now)));
});
