//! Probes the client port and the peer port of one member's pod.

use super::client_port::{ClientPort, ProbedPort};
use super::etcd_pod::EtcdPod;
use super::login::{MemberLogin, Recipient};
use super::objects::NamespaceObjects;
use super::resolver::Resolver;
use super::time_limits::{Deadline, OUT_OF_TIME};
use super::{credentials, handshake, reads, volumes};
use crate::diagnose::observations::{
    CaFile, Certificates, Handshake, MemberPod, MemberProbe, PodConnection, PodSettings, ProbeFailure, ZONE_LABEL,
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
    /// The login from the command line or from the target's Secret.
    pub login: MemberLogin,
    /// The CA from the command line or from the target's Secret.
    pub client_ca: Option<Certificates>,
    /// The CA from the target's `peer`.
    pub peer_ca: Option<Certificates>,
    /// The target's `members.host`.
    pub host_pattern: Option<String>,
    pub deadline: Deadline,
}

pub(super) struct ProbedPod {
    pub pod: EtcdPod,
    /// The reads, the DNS lookups and the log are added later, once the pod's cluster is known.
    pub observed: MemberPod,
    /// An open connection for the linearizable reads. A member that is known to be a learner has none.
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
        let login = self.login_for(&pod);
        let mut observed = self.describe(&pod);
        if identities.is_empty() {
            observed.key_error = self.file(&pod, "key-file").err();
        }
        if !self.could_answer(&pod) {
            return ProbedPod { pod, observed, voter: None };
        }

        let before_the_reads = self.deadline.0 - reads::BOTH_ROUNDS_LIMIT;
        let client_port = match timeout_at(before_the_reads, self.connect(&pod, &identities, &login)).await {
            Ok((client_port, connection)) => {
                observed.connection = Some(connection);
                client_port
            }
            Err(_) => ProbedPort::failed(ProbeFailure::Blocked(OUT_OF_TIME.to_owned())),
        };
        observed.probe = client_port.probe;
        let mut probed = ProbedPod { pod, observed, voter: client_port.voter };
        // If the container is not reported as running, the pod's address may be out of date and belong to another pod.
        if !probed.observed.is_reported_running() && !probed.observed.may_have_answered() {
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
            settings: PodSettings { client_service: self.objects.client_service(pod), ..pod.settings() },
            client_ca: self.ca_file(pod, "trusted-ca-file"),
            peer_ca: self.ca_file(pod, "peer-trusted-ca-file").map(|own| own.or_else(|| self.peer_ca.clone())),
            key_error: None,
            probe: MemberProbe::default(),
            connection: None,
            dns: None,
            log: None,
        }
    }

    /// Probes the pod at its own address if possible, and through forwarded ports if the client port does not answer
    /// there, or cannot be sent the password there.
    async fn connect(
        &self,
        pod: &EtcdPod,
        identities: &[Credentials],
        login: &MemberLogin,
    ) -> (ProbedPort, PodConnection) {
        let probe_forwarded = async || {
            let dialer = PortForward::dialer(self.pod_api.clone(), &pod.name());
            // Port forwarding finds the pod by its name, so any address will do.
            let address = pod.address().unwrap_or(Ipv4Addr::LOCALHOST.into());
            // The API server vouches for the pod, and the connection does not cross the pod network.
            let recipient = Recipient { allows_plain_text: true, allows_any_certificate: true, ..Recipient::default() };
            probe_ports(&dialer, pod, address, identities, login, recipient).await
        };
        let Some((dialer, address)) = self.dialer.as_ref().zip(pod.address()) else {
            let ProbedPorts { client, peer } = probe_forwarded().await;
            return (client, PodConnection { forwarded: true, answers_only_on_loopback: false, peer_port: peer });
        };
        let direct = probe_ports(dialer, pod, address, identities, login, self.recipient_at(pod, address)).await;
        if self.may_forward_ports && (!direct.client.probe.port_answered() || direct.client.password_was_withheld) {
            let ProbedPorts { client, peer } = probe_forwarded().await;
            if client.probe.port_answered() {
                let answers_only_on_loopback = matches!(direct.client.probe.failure, Some(ProbeFailure::Down(_)));
                return (client, PodConnection { forwarded: true, answers_only_on_loopback, peer_port: peer });
            }
        }
        (direct.client, PodConnection { forwarded: false, answers_only_on_loopback: false, peer_port: direct.peer })
    }

    /// Returns the user's or the target's login, or else the one that the pod's own spec names.
    fn login_for(&self, pod: &EtcdPod) -> MemberLogin {
        match (&self.login, credentials::pods_login(&self.objects, pod)) {
            (Ok(None), own) | (Err(_), own @ Ok(Some(_))) => own,
            (given, _) => given.clone(),
        }
    }

    /// Returns what the client port at the pod's own address must prove before it is sent a password.
    fn recipient_at(&self, pod: &EtcdPod, address: IpAddr) -> Recipient {
        let mut hosts: Vec<String> = pod.flags.urls("advertise-client-urls").into_iter().map(|url| url.host).collect();
        hosts.extend(self.host_pattern.iter().map(|pattern| pattern.replace("$(pod)", &pod.name())));
        if let Some(name) = pod.dns_name() {
            hosts.push(format!("{name}.svc"));
            hosts.extend(self.resolver.iter().map(|resolver| format!("{name}.svc.{}", resolver.domain)));
        }
        hosts.push(address.to_string());
        let listen_urls = pod.flags.urls("listen-client-urls");
        let should_use_tls = listen_urls.iter().any(|url| url.tls && url.port == pod.port_number(Port::Client));
        // The address of a pod that is not reported as running may belong to another pod. A lab has no other way to
        // the member, and its workload logs in at the same address.
        let is_pods_address = pod.is_running() || !self.may_forward_ports;
        Recipient {
            allows_plain_text: is_pods_address && !should_use_tls,
            allows_any_certificate: false,
            ca: self.client_ca.clone().or_else(|| self.ca_file(pod, "trusted-ca-file").ok().flatten()),
            hosts,
        }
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

async fn probe_ports(
    dialer: &Dialer,
    pod: &EtcdPod,
    address: IpAddr,
    identities: &[Credentials],
    login: &MemberLogin,
    recipient: Recipient,
) -> ProbedPorts {
    let name = pod.name();
    let socket = |port: Port| SocketAddr::new(address, pod.port_number(port));
    let client_port = ClientPort { dialer, address: socket(Port::Client), host: &name, login, recipient };
    let (client, peer) =
        tokio::join!(client_port.probe(identities), handshake::probe(dialer, socket(Port::Peer), &name));
    ProbedPorts { client, peer: peer.map_err(|error| error.to_string()) }
}
