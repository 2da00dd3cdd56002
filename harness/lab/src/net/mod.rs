//! Connections into a lab: the dialer, DNS queries, TLS and certificates.

pub(crate) mod dialer;
pub mod dns;
pub(crate) mod pki;
pub mod tls;

pub use dialer::Dialer;
