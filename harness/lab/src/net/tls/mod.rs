//! TLS as a client: the credentials that Quorate connects with, and probes of what a member accepts and serves.

mod certificate;
mod client;
mod probe;

pub(crate) use certificate::describe_certificate;
pub(crate) use client::{Trust, connector, handshake};
pub use probe::Probe;
pub(crate) use probe::{VERSION_REQUEST, probe};
