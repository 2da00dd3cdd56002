//! Probes the client port and the peer port of one member's pod.

use super::client_port::{ClientPort, ProbedPort};
use super::etcd_pod::EtcdPod;
use super::objects::NamespaceObjects;
use super::resolver::Resolver;
use super::time_limits::{Deadline, OUT_OF_TIME};
use super::{handshake, reads, volumes};
use crate::diagnose::observations::{
    CaFile, Certificates, Handshake, MemberPod, MemberProbe, PodConnection, ProbeFailure, ZONE_LABEL,
};
use crate::kubernetes::{PortForward, pods};
use crate::net::Dialer;
use crate::net::pki::Credentials;
use etcd_client::Client;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};
use quorate_judge::history::Role;
use quorate_spec::Port;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use tokio::time::timeout_at;

/// What is needed to observe the members of any cluster in one namespace.
pub(super) struct NamespaceContext {
    pub pod_api: Api<Pod>,
    pub objects: NamespaceObjects,
    /// Connects to the pods' own addresses. `None` if only port forwarding is available.
    pub dialer: Option<Dialer>,
    pub may_forward_ports: bool,
    /// `None` if no DNS server is known.
    pub resolver: Option<Resolver>,
    /// The client certificate from the command line or from the target's Secret.
    pub identity: Option<Credentials>,
    pub deadline: Deadline,
}

pub(super) struct ProbedPod {
    pub pod: EtcdPod,
    /// The reads, the DNS lookups and the log are added later, once the pod's cluster is known.
    pub observed: MemberPod,
    /// An open connection for the linearizable reads. Only a voter that returned its status has one.
    pub voter: Option<Client>,
}

impl ProbedPod {
    /// Leaves the pod as if it had not been probed.
    pub fn discard_answer(&mut self) {
        self.observed.probe = MemberProbe::default();
        self.observed.connection = None;
        self.voter = None;
    }
}

/// The results of probing both ports through one dialer.
struct ProbedPorts {
    client: ProbedPort,
    peer: Result<Handshake, String>,
}

impl NamespaceContext {
    pub async fn probe(&self, pod: EtcdPod) -> ProbedPod {
        let identities = self.identities(&pod);
        let mut observed = self.describe(&pod);
        if identities.is_empty() {
            observed.key_error = self.file(&pod, "key-file").err();
        }
        if !self.could_answer(&pod) {
            return ProbedPod { pod, observed, voter: None };
        }

        let before_the_reads = self.deadline.0 - reads::BOTH_ROUNDS_LIMIT;
        let client_port = match timeout_at(before_the_reads, self.connect(&pod, &identities)).await {
            Ok((client_port, connection)) => {
                observed.connection = Some(connection);
                client_port
            }
            Err(_) => ProbedPort::failed(ProbeFailure::Blocked(OUT_OF_TIME.to_owned())),
        };
        observed.probe = client_port.probe;
        let mut probed = ProbedPod { pod, observed, voter: client_port.voter };
        // If the container is not reported as running, the pod's address may be out of date and belong to another pod.
        if !probed.observed.is_reported_running() && !probed.observed.answered_as_itself() {
            probed.discard_answer();
        }
        probed
    }

    /// Returns true if the pod can be reached and may be probed. etcd can serve for a second or more before the kubelet
    /// reports its container, or even the pod's address.
    fn could_answer(&self, pod: &EtcdPod) -> bool {
        let can_forward = self.may_forward_ports && pods::node_of(&pod.pod).is_some();
        (pod.address().is_some() || can_forward) && pod.may_be_probed()
    }

    /// Returns what the Kubernetes objects say about the member.
    fn describe(&self, pod: &EtcdPod) -> MemberPod {
        let node = self.objects.node_of(&pod.pod);
        MemberPod {
            status: self.objects.status_of(&pod.pod, Role::Member),
            container_is_running: pod.is_running(),
            node_is_unready: node.is_some_and(|node| !pods::node_is_ready(node)),
            zone: node.and_then(|node| node.labels().get(ZONE_LABEL).cloned()),
            settings: pod.settings(),
            client_ca: self.ca_file(pod, "trusted-ca-file"),
            peer_ca: self.ca_file(pod, "peer-trusted-ca-file"),
            key_error: None,
            probe: MemberProbe::default(),
            connection: None,
            dns: None,
            log: None,
        }
    }

    /// Probes the pod at its own address if possible, and through forwarded ports if the client port does not answer.
    async fn connect(&self, pod: &EtcdPod, identities: &[Credentials]) -> (ProbedPort, PodConnection) {
        let probe_forwarded = async || {
            let dialer = PortForward::dialer(self.pod_api.clone(), &pod.name());
            // Port forwarding finds the pod by its name, so any address will do.
            let address = pod.address().unwrap_or(Ipv4Addr::LOCALHOST.into());
            probe_ports(&dialer, pod, address, identities).await
        };
        let Some((dialer, address)) = self.dialer.as_ref().zip(pod.address()) else {
            let ProbedPorts { client, peer } = probe_forwarded().await;
            return (client, PodConnection { forwarded: true, answers_only_on_loopback: false, peer_port: peer });
        };
        let direct = probe_ports(dialer, pod, address, identities).await;
        if self.may_forward_ports && !direct.client.probe.port_answered() {
            let ProbedPorts { client, peer } = probe_forwarded().await;
            if client.probe.port_answered() {
                let answers_only_on_loopback = matches!(direct.client.probe.failure, Some(ProbeFailure::Down(_)));
                return (client, PodConnection { forwarded: true, answers_only_on_loopback, peer_port: peer });
            }
        }
        (direct.client, PodConnection { forwarded: false, answers_only_on_loopback: false, peer_port: direct.peer })
    }

    /// Returns the client certificates to try: the user's or the target's, and then the member's own server and peer
    /// certificates. etcd itself uses those two as client certificates, so the client port usually accepts one of them.
    fn identities(&self, pod: &EtcdPod) -> Vec<Credentials> {
        let credentials = |certificate_flag: &str, key_flag: &str| {
            let certificate = self.file(pod, certificate_flag).ok()??;
            let key = self.file(pod, key_flag).ok()??;
            Some(Credentials { certificate, key })
        };
        let server = credentials("cert-file", "key-file");
        let peer = credentials("peer-cert-file", "peer-key-file");
        [self.identity.clone(), server, peer].into_iter().flatten().collect()
    }

    fn ca_file(&self, pod: &EtcdPod, flag: &str) -> CaFile {
        Ok(self.file(pod, flag)?.as_deref().map(Certificates::from_pem))
    }

    /// Returns the contents of the file that `flag` names, if the file comes from a Secret.
    fn file(&self, pod: &EtcdPod, flag: &str) -> Result<Option<String>, String> {
        self.objects.secret_value(&volumes::secret_keys(pod, flag))
    }
}

async fn probe_ports(dialer: &Dialer, pod: &EtcdPod, address: IpAddr, identities: &[Credentials]) -> ProbedPorts {
    let name = pod.name();
    let socket = |port: Port| SocketAddr::new(address, pod.flags.port_number(port));
    let client_port = ClientPort { dialer, address: socket(Port::Client), host: &name };
    let (client, peer) =
        tokio::join!(client_port.probe(identities), handshake::probe(dialer, socket(Port::Peer), &name));
    ProbedPorts { client, peer: peer.map_err(|error| error.to_string()) }
}
