//! Errors from a Kubernetes API server.

use crate::record::credential_plugin_error;
use anyhow::anyhow;

/// A request that any API server would refuse, as opposed to a valid request that this server could not serve.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct InvalidRequest(pub String);

/// An object was deleted, but still exists.
#[derive(Debug, thiserror::Error)]
#[error("it has the finalizers {finalizers:?}")]
pub(super) struct StuckDeleting {
    pub finalizers: Vec<String>,
}

/// Some API groups did not answer, so an object that was not found may still exist.
#[derive(Debug, thiserror::Error)]
#[error("cannot list the objects of {}; `kubectl get apiservices` shows which API is down", .0.join(", "))]
pub(super) struct UnlistedGroups(pub Vec<String>);

/// Whether the request itself was wrong, or needs an aggregated API that is down. Such an error says nothing about the
/// API server's own health.
pub fn is_invalid_request(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| cause.is::<InvalidRequest>() || cause.is::<UnlistedGroups>())
}

/// Returns the HTTP status, if the API server answered.
pub(crate) fn status_of(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

/// Treats an error with this HTTP status as success. For example, 404 from a delete means that the work is done.
pub(crate) fn ignore_status<T>(status: u16, result: kube::Result<T>) -> kube::Result<()> {
    match result {
        Err(error) if status_of(&error) != Some(status) => Err(error),
        _ => Ok(()),
    }
}

/// Reduces an error to the API server's own message.
pub(crate) fn api_error(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) if (400..500).contains(&status.code) && status.code != 429 => {
            anyhow!(InvalidRequest(status.message))
        }
        kube::Error::Api(status) => anyhow!(status.message),
        other => without_credentials(other),
    }
}

/// Reduces an error to its root cause, and leaves out any output of a credential plugin.
pub(super) fn without_credentials(error: kube::Error) -> anyhow::Error {
    let error = anyhow::Error::from(error);
    anyhow!(credential_plugin_error(&error).unwrap_or_else(|| error.root_cause().to_string()))
}
