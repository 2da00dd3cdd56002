//! Connections into a lab: the dialer and its transports, DNS queries, TLS and certificates.

mod dialer;
pub mod dns;
pub(crate) mod pki;
pub(crate) mod s3;
mod sockets;
pub mod tls;
mod transport;

pub use dialer::Dialer;
pub(crate) use sockets::Bridge;
pub(crate) use transport::{Stream, Transport, TransportError, exchange_over_stream};
