//! All code that works with external systems: images, networks, the labs, etcd, DNS, certificates, faults and clean-up.

mod agents;
mod backend;
mod containers;
pub mod diagnose;
mod docker;
mod etcd;
pub mod existing;
pub mod faults;
mod host;
pub mod images;
mod kind;
mod kubernetes;
mod lab;
mod net;
mod record;

#[cfg(target_os = "linux")]
pub use agents::shaper;
pub use agents::{member_waits, node_agent, relay};
pub use backend::values::deferred_values;
pub use backend::{Backend, EvictionLimits, KeptLab, Limit, ObjectControl, StartScript};
pub use docker::{RemovedCounts, follow_docker_context};
pub use etcd::{
    Etcd, LiveService, Login, connection_refused, describe, member_status, never_sent, peer, timed_out, token_refused,
};
pub use faults::{Faults, PendingProof};
pub use host::command::quote;
pub use host::{Progress, cache, wait};
pub use kind::WarmLab;
pub use kubernetes::{Connection, UsageError, is_invalid_request};
pub use lab::{Host, Lab, LabLease, MachineInfo, Turn, doctor};
pub use net::{Dialer, dns, tls};
pub use record::{Endpoint, Logs, Member, Ports, RecordedFault, Recorder, StepError, View, error_text, redact_strings};
