//! The evidence that only a running cluster gives. Unless a field says otherwise, `None` means "could not be checked".

use super::When;
use crate::history::{Certificate, MemberStatus};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Live {
    pub members: Vec<LiveMember>,
    /// The number of voters in etcd's member list, or the length of `members` if no member returned that list.
    pub voters: usize,
    /// Whether `voters` is only the number of `--endpoints`, which may name just a part of the cluster.
    pub voters_guessed_from_endpoints: bool,
    /// The number of zones that the Kubernetes nodes are in.
    pub zones: usize,
    /// Every PodDisruptionBudget in the namespace.
    pub budgets: Option<Vec<Budget>>,
    /// For each CoreDNS pod that is not running the stored Corefile, the pod's name and the reason.
    pub stale_dns: Vec<String>,
    /// The name of the members' headless Service, if it lacks `publishNotReadyAddresses`.
    pub ready_only_service: Option<String>,
}

/// A member's pod, a URL from `--endpoints`, or an entry of etcd's member list that has no pod.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LiveMember {
    pub name: String,
    pub address: Option<String>,
    pub node: Option<String>,
    pub zone: Option<String>,
    pub status: Option<MemberStatus>,
    /// `Ok` if a voter answered a linearizable read, or if a learner has a leader. `Err` says what happened instead.
    pub serves: Option<Result<(), String>>,
    /// The revision that the member returned in the first of two rounds of linearizable reads.
    pub first_read_revision: Option<i64>,
    /// The revision in the second round, which began after every read of the first round had ended.
    pub second_read_revision: Option<i64>,
    pub hash: Option<KeyHash>,
    pub database_bytes: Option<i64>,
    pub quota_bytes: Option<i64>,
    /// The kind of storage, if deleting the pod also deletes the data.
    pub ephemeral_storage: Option<String>,
    /// Whether the readiness probe fails without a quorum. `None` if the pod has no readiness probe.
    pub readiness_needs_quorum: Option<bool>,
    pub client: Option<Listener>,
    pub peer: Option<Listener>,
    /// Whether the member checks that a connecting peer's address matches the peer's certificate.
    pub verifies_peer_addresses: bool,
    /// Whether `--peer-client-cert-file` is set. If not, the member connects to peers with its peer port's certificate.
    pub has_peer_client_certificate: bool,
    /// Whether a name in the peer certificate, other than a wildcard, resolves to the member's address.
    pub certificate_name_resolves: bool,
    /// Whether the host in the peer URL is the pod's own DNS name, as opposed to a Service's name.
    pub peer_url_names_pod: bool,
    /// Whether the member answered through a forwarded port, but did not answer the relay pod.
    pub answers_only_on_loopback: bool,
    /// Whether etcd's member list has this member as a learner.
    pub listed_as_learner: bool,
}

/// A member's reply to etcd's `HashKV` call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyHash {
    pub revision: i64,
    pub compact_revision: i64,
    pub hash: u32,
}

/// A member's client port or peer port that answered.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listener {
    /// The URLs that clients or peers use for this port.
    pub urls: Vec<AdvertisedUrl>,
    /// `None` if the port does not use TLS.
    pub certificate: Option<Certificate>,
    /// The length of the certificate's validity period.
    pub lifetime_seconds: i64,
    /// Whether all callers trust the CA that signed the certificate.
    pub trusted: Option<bool>,
    /// The validity of each CA in the certificate's chain.
    pub authorities: Vec<Validity>,
    pub requires_client_certificate: bool,
    /// Whether callers accept any certificate from this port, as they do with `--peer-auto-tls`.
    pub unverified: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AdvertisedUrl {
    /// Whether the scheme is `https`.
    pub tls: bool,
    pub host: String,
}

/// A certificate's validity period. Of two values, the one that expires later is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Validity {
    /// Negative if the certificate has expired.
    pub seconds_left: i64,
    pub lifetime_seconds: i64,
}

/// A PodDisruptionBudget.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Budget {
    pub name: String,
    pub selected_members: usize,
    /// How many evictions the budget allows while every member is ready.
    pub allowed_evictions: i64,
    /// The reason, if Kubernetes cannot calculate the allowed evictions.
    pub error: Option<String>,
}

impl KeyHash {
    /// Returns true if both hashes cover the same range of revisions, and still differ.
    pub(super) fn contradicts(&self, other: &Self) -> bool {
        self.revision == other.revision && self.compact_revision == other.compact_revision && self.hash != other.hash
    }
}

impl LiveMember {
    pub fn is_learner(&self) -> bool {
        self.status.as_ref().map_or(self.listed_as_learner, |status| status.learner)
    }

    /// Returns true if the member was checked and does not serve. A member that could not be checked is not failing.
    pub fn is_failing(&self) -> bool {
        matches!(self.serves, Some(Err(_)))
    }

    /// Returns the certificate that the member presents when it connects to a peer, if that certificate is known.
    pub(in crate::causes) fn peer_client_certificate(&self) -> Option<&Certificate> {
        if self.has_peer_client_certificate {
            return None;
        }
        self.peer.as_ref()?.certificate.as_ref()
    }
}

impl Live {
    /// Returns true if a voter answered a linearizable read, false if so many voters are failing that the others cannot
    /// form a majority, and otherwise `None`. Never returns false if the number of voters is a guess.
    pub fn quorum(&self) -> Option<bool> {
        if self.voting().any(|member| member.serves == Some(Ok(()))) {
            return Some(true);
        }
        if self.voters_guessed_from_endpoints {
            return None;
        }
        let failing = self.voting().filter(|member| member.is_failing()).count();
        if failing > self.fault_tolerance() { Some(false) } else { None }
    }

    pub(super) fn voting(&self) -> impl Iterator<Item = &LiveMember> {
        self.members.iter().filter(|member| !member.is_learner())
    }

    /// Returns how many voters the cluster can lose and still have a quorum.
    pub(super) fn fault_tolerance(&self) -> usize {
        self.voters.saturating_sub(1) / 2
    }

    /// Returns `Now` if a member is failing or there are no members. Otherwise returns `Later`, because the problem
    /// that a rule found has had no effect yet.
    pub(super) fn urgency(&self) -> When {
        if self.members.is_empty() || self.members.iter().any(LiveMember::is_failing) { When::Now } else { When::Later }
    }
}
