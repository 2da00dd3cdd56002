//! All code that works with external systems: images, networks, the labs, etcd, DNS, certificates, faults and clean-up.

mod agents;
mod containers;
pub mod diagnose;
mod docker;
mod etcd;
pub mod existing;
mod faults;
mod host;
pub mod images;
mod kind;
mod kubernetes;
mod lab;
mod net;
mod record;

pub use agents::{node_agent, relay, shaper};
pub use docker::{Swept, follow_docker_context};
pub use etcd::{Etcd, describe, member_status, never_sent, peer, timed_out};
pub use faults::{Damage, Faults, PendingProof, TrafficLimit};
pub use host::command::quote;
pub use host::{Progress, cache, wait};
pub use kind::WarmLab;
pub use kubernetes::{Connection, Misnamed, Objects, is_mistake};
pub use lab::{Host, Lab, LabLease, deferred_values, doctor};
pub use net::{Dialer, dns, tls};
pub use record::{Endpoint, Logs, Member, Ports, RecordedFault, Recorder, StepError, View, error_text};
