//! What can be seen of a cluster only while it runs. `None` always means that it could not be checked.

use super::When;
use crate::history::{Certificate, MemberStatus};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Live {
    pub seats: Vec<Seat>,
    /// According to etcd, or else as many as there are seats.
    pub voters: usize,
    /// How many the cluster's nodes are in.
    pub zones: usize,
    /// Those of the namespace.
    pub budgets: Option<Vec<Budget>>,
    /// Each CoreDNS pod that runs another Corefile than the stored one, and why.
    pub stale_dns: Vec<String>,
    /// The headless Service that names the members only while they are ready.
    pub ready_only_service: Option<String>,
}

/// A member: a pod, an endpoint, or an entry of the membership whose pod is gone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Seat {
    pub name: String,
    pub address: Option<String>,
    pub node: Option<String>,
    pub zone: Option<String>,
    pub status: Option<MemberStatus>,
    /// Whether it answered a linearizable read, or as a learner knows a leader. An error is what it did instead.
    pub serves: Option<Result<(), String>>,
    /// Of two such reads. Every member's first had ended before any member's second began.
    pub revisions: [Option<i64>; 2],
    /// The revision that was hashed, the one up to which it has compacted, and the hash.
    pub hash: Option<(i64, i64, u32)>,
    /// In bytes.
    pub size: Option<i64>,
    pub quota: Option<i64>,
    /// What its data is on, if that goes with its pod.
    pub fleeting: Option<String>,
    /// Whether its pod is ready only while it has a quorum. `None` if the pod has no readiness probe.
    pub probe_needs_quorum: Option<bool>,
    pub client: Option<Listener>,
    pub peer: Option<Listener>,
    /// Whether it holds its peers' addresses against their certificates.
    pub checks_peers: bool,
    /// Whether it has another certificate for dialling than the one on its peer port.
    pub dials_apart: bool,
    /// Whether an exact name of its peer certificate resolves to its address.
    pub vouched_for: bool,
    /// Whether its peer URL has the pod's own name, and not a Service's.
    pub has_own_name: bool,
    /// Whether it answers on its own loopback, and not to another pod.
    pub cut_off: bool,
    /// Whether the membership has it as a learner.
    pub listed_as_learner: bool,
}

/// A port that answered.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listener {
    /// Whether each URL by which it is reached is https, and its host.
    pub urls: Vec<(bool, String)>,
    /// `None` if it speaks plain text.
    pub certificate: Option<Certificate>,
    /// In seconds.
    pub lifetime: i64,
    /// Whether the CA that its callers have signed it.
    pub trusted: Option<bool>,
    /// The seconds left and the lifetime of each CA above it.
    pub authorities: Vec<(i64, i64)>,
    /// Whether it asks its callers for a certificate.
    pub demands: bool,
    /// Whether its callers take any certificate, as with `--peer-auto-tls`.
    pub unverified: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Budget {
    pub name: String,
    /// How many members it selects.
    pub covers: usize,
    /// How many evictions it allows while all are well.
    pub allows: i64,
    /// Why Kubernetes cannot work that out.
    pub error: Option<String>,
}

impl Seat {
    pub fn is_learner(&self) -> bool {
        self.status.as_ref().map_or(self.listed_as_learner, |status| status.learner)
    }

    pub(in crate::causes) fn dials_with(&self) -> Option<&Certificate> {
        self.peer.as_ref()?.certificate.as_ref().filter(|_| !self.dials_apart)
    }
}

impl Live {
    /// True only if a linearizable read was answered, and false only if too many failed for there to be a majority.
    pub fn quorum(&self) -> Option<bool> {
        let failed = self.voting().filter(|seat| matches!(seat.serves, Some(Err(_)))).count();
        let held = self.voting().any(|seat| seat.serves == Some(Ok(())));
        (held || failed > self.tolerance()).then_some(held)
    }

    pub(super) fn voting(&self) -> impl Iterator<Item = &Seat> {
        self.seats.iter().filter(|seat| !seat.is_learner())
    }

    /// How many voters it can do without.
    pub(super) fn tolerance(&self) -> usize {
        self.voters.saturating_sub(1) / 2
    }

    /// A fault has not struck yet while every member serves.
    pub(super) fn urgency(&self) -> When {
        let ails = self.seats.is_empty() || self.seats.iter().any(|seat| matches!(seat.serves, Some(Err(_))));
        if ails { When::Now } else { When::Later }
    }
}
