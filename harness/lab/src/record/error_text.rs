//! Formats errors for the history and the console, without revealing a kubeconfig's credentials.

use kube::client::AuthError;

/// Returns the error and all its causes, on one line.
pub fn error_text(error: &anyhow::Error) -> String {
    credential_plugin_error(error).unwrap_or_else(|| format!("{error:#}"))
}

/// Returns a safe description if `error` was caused by a failure to get Kubernetes credentials, and otherwise `None`.
///
/// kube's own message quotes the output of the kubeconfig's credential plugin, which may contain a token.
pub(crate) fn credential_plugin_error(error: &anyhow::Error) -> Option<String> {
    let auth_error = error.chain().find_map(|cause| cause.downcast_ref::<AuthError>())?;
    Some(match auth_error {
        AuthError::AuthExecRun { out, .. } => format!("the credential plugin ended with {}", out.status),
        AuthError::AuthExecParse(_) => "the credential plugin did not print an ExecCredential".to_owned(),
        other => format!("cannot get credentials: {other}"),
    })
}
