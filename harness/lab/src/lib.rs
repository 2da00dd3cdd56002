//! All that touches the world: images, networks, the labs, etcd, DNS, certificates, faults and clean-up.

pub mod cache;
mod command;
mod containers;
mod dialer;
pub mod dns;
mod docker;
pub mod doctor;
mod embedded;
mod etcd;
mod faults;
mod host;
pub mod images;
mod kind;
mod lab;
mod logs;
mod pki;
mod recorder;
mod stop;
pub mod tls;
mod view;
pub mod wait;

pub use command::quote;
pub use dialer::Dialer;
pub use docker::Swept;
pub use etcd::{CLIENT_PORT, Etcd, PEER_PORT, describe, never_sent};
pub use faults::Faults;
pub use host::{Host, Progress, Turn};
pub use kind::{Kubernetes, WarmLab, agent, deferred_values};
pub use lab::Lab;
pub use logs::Logs;
pub use recorder::Recorder;
pub use stop::Stop;
pub use view::{Member, View};
