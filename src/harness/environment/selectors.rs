//! The variables that choose an account, region or cluster, and hold no secret.
//!
//! A server that lacks one of these does not fail, but acts on the default account. So they are
//! passed on without being asked for.

use crate::harness::secrets::dotenv::Variables;
use crate::harness::secrets::sensitive::holds_secret;

const SELECTORS: &[Selector] = &[
    // Some of AWS's libraries put a profile ahead of a key.
    Selector { names: &["AWS_PROFILE", "AWS_DEFAULT_PROFILE"], rivals: &["AWS_ACCESS_KEY_ID"] },
    Selector {
        names: &["AWS_ROLE_ARN", "AWS_ROLE_SESSION_NAME", "AWS_WEB_IDENTITY_TOKEN_FILE"],
        rivals: &["AWS_ACCESS_KEY_ID", "AWS_PROFILE"],
    },
    Selector::of(&["AWS_REGION", "AWS_DEFAULT_REGION"]),
    Selector::of(&["AWS_CONFIG_FILE"]),
    Selector::of(&["AWS_SHARED_CREDENTIALS_FILE"]),
    Selector::of(&["AWS_SDK_LOAD_CONFIG"]),
    Selector::of(&["AWS_ENDPOINT_URL"]),
    Selector::of(&[
        "GOOGLE_CLOUD_PROJECT",
        "GCLOUD_PROJECT",
        "GCP_PROJECT",
        "CLOUDSDK_CORE_PROJECT",
    ]),
    Selector::of(&["GOOGLE_CLOUD_QUOTA_PROJECT"]),
    Selector::of(&["GOOGLE_CLOUD_LOCATION", "GOOGLE_CLOUD_REGION"]),
    Selector::of(&["CLOUDSDK_COMPUTE_REGION", "CLOUDSDK_COMPUTE_ZONE"]),
    Selector::of(&["GOOGLE_APPLICATION_CREDENTIALS"]),
    Selector::of(&["CLOUDSDK_CONFIG"]),
    Selector::of(&["CLOUDSDK_ACTIVE_CONFIG_NAME"]),
    Selector::of(&["CLOUDSDK_CORE_ACCOUNT", "CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT"]),
    Selector::of(&["AZURE_CONFIG_DIR"]),
    Selector::of(&["AZURE_SUBSCRIPTION_ID", "ARM_SUBSCRIPTION_ID"]),
    Selector::of(&["AZURE_TENANT_ID", "ARM_TENANT_ID"]),
    Selector::of(&["AZURE_AUTHORITY_HOST", "AZURE_CLOUD_NAME"]),
    Selector::of(&["KUBECONFIG", "KUBE_CONFIG_PATH"]),
    Selector::of(&["KUBE_CONTEXT", "KUBE_CTX", "K8S_CONTEXT", "HELM_KUBECONTEXT"]),
    Selector::of(&["KUBE_NAMESPACE", "K8S_NAMESPACE", "HELM_NAMESPACE"]),
    Selector::of(&["OCI_CLI_PROFILE", "OCI_CONFIG_PROFILE"]),
    Selector::of(&["ALIBABA_CLOUD_PROFILE"]),
    Selector::of(&["OS_CLOUD"]),
    Selector::of(&["DIGITALOCEAN_CONTEXT"]),
    Selector::of(&["HCLOUD_CONTEXT"]),
    Selector { names: &["DATABRICKS_CONFIG_PROFILE"], rivals: &["DATABRICKS_TOKEN"] },
    Selector::of(&["DATABRICKS_CONFIG_FILE"]),
    Selector::of(&["SNOWFLAKE_DEFAULT_CONNECTION_NAME"]),
    Selector::of(&["TF_WORKSPACE"]),
    Selector::of(&["PULUMI_STACK"]),
    Selector::of(&["CLOUDFLARE_ACCOUNT_ID"]),
    Selector::of(&["VAULT_ADDR"]),
    Selector::of(&["VAULT_NAMESPACE"]),
    Selector::of(&["GH_HOST"]),
    Selector::of(&["GH_CONFIG_DIR"]),
];

/// The variables that make one choice. A toolkit that sets any of them itself, or any of their
/// rivals, has made that choice, and inherits none of them.
struct Selector {
    names: &'static [&'static str],
    rivals: &'static [&'static str],
}

impl Selector {
    const fn of(names: &'static [&'static str]) -> Self {
        Self { names, rivals: &[] }
    }
}

/// Picks the selectors among kitbag's variables, `all`, for the choices that the toolkit's `own`
/// variables leave open.
pub fn selectors(all: &Variables, own: &Variables) -> Variables {
    let mut passed = Variables::new();
    for Selector { names, rivals } in SELECTORS {
        if names.iter().chain(*rivals).any(|name| own.contains_key(*name)) {
            continue;
        }
        for (name, value) in names.iter().filter_map(|name| all.get_key_value(*name)) {
            // An address may have a password in it, and a key may stand where its file's path
            // should.
            if !holds_secret(value) {
                passed.insert(name.clone(), value.clone());
            }
        }
    }
    passed
}
