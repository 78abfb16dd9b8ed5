//! No error message quotes a secret of a dump.

use crate::harness::{CommandOutput, build_command};

#[test]
fn a_yaml_error_in_a_kubeadm_config_quotes_no_secret() {
    let header = "apiVersion: bootstrap.cluster.x-k8s.io/v1beta2\nkind: KubeadmConfig\nmetadata: \
                  {name: a}\nspec:\n  ";
    for value in [
        "\"token0.SECRET",
        "*SECRET",
        "!!int SECRET",
        "!!binary SECRET!",
        "a: SECRET: b",
        "\"\\SECRET\"",
        "!SECRET! a",
        "[SECRET",
    ] {
        for key in ["token", "files"] {
            let dump = format!("{header}{key}: {value}\n");
            let output = CommandOutput::capture(
                &mut build_command(&["hosts", "--from", "-"]),
                dump.as_bytes(),
            );
            assert!(
                !format!("{output:?}").contains("SECRET")
                    && !output.stderr.contains("No such file"),
                "{output:?}"
            );
        }
    }
}
