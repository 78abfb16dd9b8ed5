//! Cluster API's KubeadmConfig, which has the same fields in v1beta1 and v1beta2. Pruning has
//! already dropped its inline files and the secret half of each token.

use super::{Field, allow_list::path};
use crate::{
    inventory::{AuthorizationFields, InventoryRecord},
    model::{csr::BOOTSTRAP_PREFIX, resource::Key},
};

/// The record has only the requestor, so an invalid KubeadmConfig holds no serving CSR.
pub(super) fn parse_kubeadm_config(key: Key, object: Field) -> InventoryRecord {
    let discovery = object.get(path!("spec.joinConfiguration.discovery"));
    // kubeadm authenticates with `tlsBootstrapToken`, which defaults to `bootstrapToken.token`
    // (SetDefaults_Discovery).
    let tokens = [
        discovery.get(path!("tlsBootstrapToken")),
        discovery.get(path!("bootstrapToken.token")),
    ];
    let requestor = match (
        object.get_error(),
        tokens.into_iter().find(|token| token.exists()),
    ) {
        (Some(error), _) => Some(Err(error.into())),
        (None, token) => token.map(|token| {
            let username = token
                .as_text()
                .map(|id| format!("{BOOTSTRAP_PREFIX}{id}").into());
            username.ok_or_else(|| {
                "invalid token in spec.joinConfiguration.discovery: expected a bootstrap token"
                    .into()
            })
        }),
    };
    let authorization = AuthorizationFields {
        requestor,
        ..AuthorizationFields::default()
    };
    InventoryRecord {
        authorization: Some(authorization.into()),
        ..InventoryRecord::new(key)
    }
}
