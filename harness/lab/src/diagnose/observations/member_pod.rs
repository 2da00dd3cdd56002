//! A pod that runs an etcd member.

use super::{Certificates, Handshake, ListedMember, MemberProbe, Url, redaction};
use quorate_judge::history;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::net::IpAddr;

/// The certificates in a member's CA file. `Ok(None)` if the file does not come from a Secret, and `Err` with the
/// reason if the Secret could not be read.
pub(crate) type CaFile = Result<Option<Certificates>, String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct MemberPod {
    pub status: PodStatus,
    /// Whether the kubelet reports the etcd container as running.
    pub container_is_running: bool,
    /// True only if the pod's Node could be read, and is not ready.
    pub node_is_unready: bool,
    pub zone: Option<String>,
    pub settings: PodSettings,
    /// `--trusted-ca-file`.
    pub client_ca: CaFile,
    /// `--peer-trusted-ca-file`, or else the CA of the target's `peer`.
    pub peer_ca: CaFile,
    /// Why the Secret with the member's own key could not be read. Set only if the probe had no client certificate to
    /// try.
    pub key_error: Option<String>,
    pub probe: MemberProbe,
    /// `None` if the probe ran out of time, or if the pod is not reported as running and did not answer either.
    pub connection: Option<PodConnection>,
    /// `None` if the pod has no address or does not rely on the cluster's DNS.
    pub dns: Option<Result<DnsLookups, String>>,
    /// The end of the etcd container's log, the oldest line first. Logs are read only if some member does not serve.
    #[serde(serialize_with = "redaction::member_log")]
    pub log: Option<Result<Vec<String>, String>>,
}

/// What Kubernetes reports about a pod.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PodStatus {
    #[serde(serialize_with = "redaction::pod")]
    pub pod: history::Pod,
    /// The message of the pod's latest Warning event. Events are read only if some pod is pending.
    #[serde(serialize_with = "redaction::optional_text")]
    pub latest_warning: Option<String>,
}

/// The parts of a pod's spec, and of etcd's flags, that a diagnosis or a capture needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PodSettings {
    pub hostname: String,
    /// The name of the headless Service that gives the pod its DNS name.
    pub subdomain: Option<String>,
    /// `HOSTNAME.SUBDOMAIN.NAMESPACE`, if the pod has a subdomain.
    pub dns_name: Option<String>,
    /// `--name`, if the pod object shows its value.
    pub member_name: Option<String>,
    pub image: Option<String>,
    pub has_owner: bool,
    pub is_static_pod: bool,
    /// Whether an owner belongs to an API group with a domain name, as an operator's custom resource does.
    pub is_owned_by_custom_resource: bool,
    /// False if the pod has host aliases, or a DNS policy that bypasses the cluster's DNS.
    pub relies_on_cluster_dns: bool,
    /// Whether the readiness probe fails without a quorum. `None` if the pod has no readiness probe.
    pub readiness_needs_quorum: Option<bool>,
    pub storage: Storage,
    pub client: PortSettings,
    pub peer: PortSettings,
    /// `--quota-backend-bytes`.
    pub quota_bytes: Option<i64>,
    /// Whether `--peer-client-cert-file` is set.
    pub has_peer_client_certificate: bool,
    /// Whether `--peer-skip-client-san-verification` is on.
    pub skips_peer_address_check: bool,
    /// The flags that tune etcd, such as its timeouts, by name.
    pub tuning_flags: BTreeMap<String, String>,
    pub client_service: Option<ClientService>,
}

/// A Service that is not headless, and leads to a member's client port.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ClientService {
    pub name: String,
    pub port: u16,
    pub publishes_unready_pods: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PortSettings {
    pub number: Option<u16>,
    pub advertised_urls: Vec<Url>,
    /// Whether the flags show that the port is open on the pod's loopback address.
    pub listens_on_loopback: bool,
    /// Whether etcd generates a self-signed certificate for the port, as with `--auto-tls`.
    pub uses_auto_tls: bool,
}

/// Where a member's data directory is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Storage {
    Persistent,
    EmptyDir,
    OtherEphemeralVolume,
    ContainerFilesystem,
    /// The data directory is not known, but none of the pod's volumes is persistent.
    NoPersistentVolume,
    #[default]
    Unknown,
}

/// How a pod was reached, and what its peer port answered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PodConnection {
    /// Whether the results come from a forwarded port, which connects to the pod's loopback address.
    pub forwarded: bool,
    /// Whether the client port answered through a port-forward, but not when the relay connected to the pod's address.
    pub answers_only_on_loopback: bool,
    pub peer_port: Result<Handshake, String>,
}

/// The lookups that other members make when they connect to this member, or accept a connection from it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DnsLookups {
    /// `None` if the host in the member's peer URL is not a DNS name.
    pub peer_host: Option<DnsLookup>,
    /// The PTR lookup of the pod's address.
    pub reverse: DnsLookup,
    /// The names in the member's peer certificate, apart from wildcards.
    pub certificate_names: Vec<DnsLookup>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DnsLookup {
    pub name: String,
    /// Such as `NOERROR`, `NXDOMAIN` or `TIMEOUT`.
    pub code: String,
    pub records: Vec<String>,
}

impl MemberPod {
    pub fn name(&self) -> &str {
        &self.status.pod.name
    }

    pub fn address(&self) -> Option<IpAddr> {
        self.status.pod.address.as_ref()?.parse().ok()
    }

    /// Returns true if the kubelet has reported both the running etcd container and the pod's address.
    pub fn is_reported_running(&self) -> bool {
        self.container_is_running && self.address().is_some()
    }

    /// Returns true if an etcd returned its status, and that etcd is this pod's member and not another at the same
    /// address.
    pub fn answered_as_itself(&self) -> bool {
        let own_entry = self.probe.member_list.iter().find(|entry| self.probe.has_member_id(entry.peer.id));
        own_entry.is_some_and(|entry| self.was_forwarded() || self.has_own_peer_url(entry))
    }

    /// Like [`Self::answered_as_itself`], but also true if an etcd answered that does not say who it is without a login.
    pub fn may_have_answered(&self) -> bool {
        let hides_identity = self.probe.status.is_none() || self.probe.member_list.is_empty();
        self.answered_as_itself() || (self.probe.login_failure.is_some() && hides_identity)
    }

    /// Returns true if the probe used a forwarded port, which finds the pod by its name and not by its address.
    pub fn was_forwarded(&self) -> bool {
        self.connection.as_ref().is_some_and(|connection| connection.forwarded)
    }

    /// Returns true if `entry` has a peer URL that the pod's flags advertise. If the flags show none, the URL's host must
    /// be the pod's DNS name.
    fn has_own_peer_url(&self, entry: &ListedMember) -> bool {
        let advertised = with_usable_host(&self.settings.peer.advertised_urls);
        let has_own_name = entry.peer.name == self.settings.member_name.as_deref().unwrap_or(self.name());
        let is_own = |url: &Url| {
            if advertised.is_empty() {
                let after_name = self.settings.dns_name.as_deref().and_then(|name| url.host.strip_prefix(name));
                return after_name.is_some_and(|rest| rest.is_empty() || rest.starts_with(".svc"));
            }
            // Any etcd that now has the pod's address could advertise that address or `localhost`. For such a host, the
            // member's name must match too.
            let is_address = url.host == "localhost" || url.host.parse::<IpAddr>().is_ok();
            advertised.contains(url) && (has_own_name || !is_address)
        };
        entry.peer_urls().iter().any(is_own)
    }

    pub fn peer_handshake(&self) -> Option<&Handshake> {
        self.connection.as_ref()?.peer_port.as_ref().ok()
    }

    /// Returns true if `entry` has this member's ID, or names this pod.
    pub fn is_listed_as(&self, entry: &ListedMember) -> bool {
        self.probe.has_member_id(entry.peer.id) || self.is_named_by(entry)
    }

    /// Returns true if `entry` has the pod's name, or a peer URL with the pod's host name or address. Pods can
    /// share an address or reuse one, so the address does not count if `entry` has another member's name.
    fn is_named_by(&self, entry: &ListedMember) -> bool {
        let has_started = !entry.peer.name.is_empty();
        let has_other_name =
            has_started && self.settings.member_name.as_ref().is_some_and(|name| *name != entry.peer.name);
        let points_at_pod = |url: &Url| {
            let has_hostname = url.host.split('.').next() == Some(self.settings.hostname.as_str());
            let has_address = url.host.parse::<IpAddr>().is_ok_and(|address| self.address() == Some(address));
            has_hostname || (has_address && !has_other_name)
        };
        entry.peer.name == self.name() || entry.peer_urls().iter().any(points_at_pod)
    }

    /// Returns the member's peer URLs from the member list, or from the pod's flags if the member is not listed.
    pub fn peer_urls(&self, member_list: &[ListedMember]) -> Vec<Url> {
        match member_list.iter().find(|entry| self.is_listed_as(entry)) {
            Some(entry) => with_usable_host(&entry.peer_urls()),
            None => with_usable_host(&self.settings.peer.advertised_urls),
        }
    }

    /// Like [`Self::peer_urls`], for the client port.
    pub fn client_urls(&self, member_list: &[ListedMember]) -> Vec<Url> {
        match member_list.iter().find(|entry| self.is_listed_as(entry)) {
            Some(entry) => with_usable_host(&entry.client_urls),
            None => with_usable_host(&self.settings.client.advertised_urls),
        }
    }
}

/// Leaves out the URLs whose host is the wildcard address, or contains a variable that could not be expanded.
fn with_usable_host(urls: &[Url]) -> Vec<Url> {
    urls.iter()
        .filter(|url| !["0.0.0.0", "::"].contains(&url.host.as_str()) && !url.host.contains('$'))
        .cloned()
        .collect()
}
