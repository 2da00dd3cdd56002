//! The collectors, which do all the I/O of a diagnosis and return `Observations`.

mod client_port;
mod cluster;
mod coredns;
mod credentials;
mod endpoints;
mod etcd_pod;
mod flags;
mod handshake;
mod login;
mod logs;
mod metrics;
mod namespace;
mod objects;
mod passwords;
mod pod_probe;
mod reads;
mod resolver;
mod time_limits;
mod volumes;

pub use endpoints::Endpoints;
pub use login::KnownLogin;
pub use namespace::{AccessMode, ClusterCollector};
