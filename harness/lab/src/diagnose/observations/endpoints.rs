//! An etcd cluster that the user named with `--endpoints`.

use super::{Certificates, Handshake, ListedMember, MemberProbe, Url};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct EndpointCluster {
    pub endpoints: Vec<ProbedEndpoint>,
    /// The certificates in `--cacert`.
    pub ca: Option<Certificates>,
    /// Whether `--insecure-skip-tls-verify` was given.
    pub skip_tls_verify: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ProbedEndpoint {
    pub url: Url,
    pub probe: MemberProbe,
    /// `None` if the member's peer URL is not known.
    pub peer_port: Option<Result<Handshake, String>>,
}

impl EndpointCluster {
    pub fn member_list(&self) -> &[ListedMember] {
        MemberProbe::newest_member_list(self.endpoints.iter().map(|endpoint| &endpoint.probe))
    }

    /// Returns the endpoint's entry in its own member list, or else in the cluster's newest list.
    pub fn entry_of<'a>(&'a self, endpoint: &'a ProbedEndpoint) -> Option<&'a ListedMember> {
        let mut entries = endpoint.probe.member_list.iter().chain(self.member_list());
        entries.find(|entry| endpoint.probe.has_member_id(entry.peer.id))
    }
}
