//! The ways in which a call to a member fails.

use quorate_judge::history::is_token_refusal;
use std::error::Error;
use std::time::Duration;

/// etcd's errors for a client that has not logged in, or whose user may not make the call. Up to 3.5, maintenance calls
/// such as `Defragment` give the forms that start with `auth:`.
pub(super) const LOGIN_ERRORS: [&str; 9] = [
    "etcdserver: user name is empty",
    "etcdserver: user name not found",
    "etcdserver: permission denied",
    "etcdserver: invalid auth token",
    "etcdserver: authentication failed, invalid user ID or password",
    "auth: user name is empty",
    "auth: user not found",
    "auth: permission denied",
    "auth: invalid auth token",
];

/// The request was never sent, so it certainly had no effect.
#[derive(Clone, Debug, thiserror::Error)]
#[error("no connection: {reason}")]
pub(super) struct NoConnection {
    pub reason: String,
    /// True if the address was reached, and nothing listened on the port.
    pub was_refused: bool,
}

/// The call timed out. The request may or may not have had an effect.
#[derive(Debug, thiserror::Error)]
#[error("no answer within {timeout:?}")]
pub(super) struct NoAnswer {
    pub timeout: Duration,
}

/// True if an error of [`super::Etcd::call`] means that no connection could be made, so the request was never sent.
pub fn never_sent(error: &anyhow::Error) -> bool {
    error.is::<NoConnection>()
}

/// True if an error of [`super::Etcd::call`] means that nothing listens on the member's client port.
pub fn connection_refused(error: &anyhow::Error) -> bool {
    error.downcast_ref::<NoConnection>().is_some_and(|error| error.was_refused)
}

/// True if an error of [`super::Etcd::call`] is a timeout, and not a refusal or a broken connection.
pub fn timed_out(error: &anyhow::Error) -> bool {
    error.is::<NoAnswer>()
}

/// True if an error of [`super::Etcd::call`] means that the member runs, and did not accept the call's token.
pub fn token_refused(error: &anyhow::Error) -> bool {
    is_token_refusal(&error.to_string())
}

/// Returns etcd's own error message or, if the connection failed, the root cause of that failure.
pub fn describe(error: &etcd_client::Error) -> String {
    match (connection_failure(error), error) {
        (Some(cause), _) => cause.to_string(),
        (None, etcd_client::Error::GRpcStatus(status)) => status.message().to_owned(),
        (None, other) => other.to_string(),
    }
}

/// Returns an error with the text of [`describe`], which [`never_sent`] can classify.
pub(super) fn from_client_error(error: etcd_client::Error) -> anyhow::Error {
    match connection_failure(&error).and_then(|cause| cause.downcast_ref::<NoConnection>()) {
        Some(no_connection) => no_connection.clone().into(),
        None => anyhow::anyhow!(describe(&error)),
    }
}

/// Returns the root cause of a gRPC status. A status that etcd itself sent has none.
fn connection_failure(error: &etcd_client::Error) -> Option<&(dyn Error + 'static)> {
    let etcd_client::Error::GRpcStatus(status) = error else { return None };
    std::iter::successors(status.source(), |cause| (*cause).source()).last()
}
