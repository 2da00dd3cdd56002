//! Clients of etcd. Each client talks to one member, with no load balancing and no retries.

mod auth;
mod client;
mod connection;
mod error;
mod login;
mod refusals;
mod replies;
mod service;
mod token_channel;

pub use client::Etcd;
pub(crate) use connection::open;
pub use error::{connection_refused, describe, never_sent, timed_out, token_refused};
pub use login::Login;
pub use replies::{member_status, peer};
pub use service::LiveService;
pub(crate) use service::{ReadyEndpoint, Route};
