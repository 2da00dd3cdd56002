//! The words with which etcd refuses a token.

/// etcd's errors for a token that has expired, that a restart has lost, or that predates a change to the users.
pub const STALE_TOKEN_ERRORS: [&str; 4] = [
    "etcdserver: invalid auth token",
    "etcdserver: revision of auth store is old",
    "auth: invalid auth token",
    "auth: revision in header is old",
];

/// Whether an error, or the reason for a watch's cancellation, says that the token is stale or missing.
pub fn is_token_refusal(message: &str) -> bool {
    STALE_TOKEN_ERRORS.iter().chain(&[": user name is empty"]).any(|ending| message.ends_with(ending))
}
