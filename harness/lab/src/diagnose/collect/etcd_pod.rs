//! Recognizes a pod that runs an etcd server, and reads its settings.

use super::flags::{Flags, command_words, hostname, is_named_etcd};
use super::volumes;
use crate::diagnose::observations::{PodSettings, PortSettings};
use crate::kubernetes::pods;
use crate::record::Ports;
use k8s_openapi::api::core::v1::{Container, Pod};
use kube::ResourceExt;
use quorate_spec::{Members, Port};
use std::net::IpAddr;

/// Only an etcd server takes these flags.
const SERVER_FLAGS: [&str; 3] = ["listen-client-urls", "advertise-client-urls", "initial-cluster"];

pub(super) struct EtcdPod {
    pub pod: Pod,
    /// The container that runs etcd.
    pub container: Container,
    pub flags: Flags,
    /// The target's `members.ports`, or etcd's default ports.
    expected_ports: Ports,
}

impl EtcdPod {
    /// Returns `None` if the pod is not a member. If a target's `members` are given, a member is a pod with their
    /// labels. Otherwise a member is a pod with a container that looks like an etcd server.
    pub fn recognize(pod: &Pod, members: Option<&Members>) -> Option<Self> {
        let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
        let mut candidates = containers.map(|container| Self {
            pod: pod.clone(),
            container: container.clone(),
            flags: Flags::read(pod, container),
            expected_ports: members.map_or(Ports::DEFAULT, |members| members.ports),
        });
        match members {
            Some(members) if pods::is_member(pod, members, &pod.namespace()?) => {
                candidates.find(|candidate| candidate.container.name == members.container())
            }
            None if !pods::is_owned_by(pod, "Job") => candidates.find(Self::looks_like_server),
            _ => None,
        }
    }

    fn looks_like_server(&self) -> bool {
        let container = &self.container;
        if command_words(container).any(|word| word == "grpc-proxy" || word == "gateway") {
            return false;
        }
        let has_server_flag = SERVER_FLAGS.iter().any(|flag| self.flags.is_set(flag));
        let has_etcd_image = container.image.as_deref().is_some_and(is_named_etcd);
        let starts_etcd = match command_words(container).next() {
            Some(program) if !program.starts_with('-') => is_named_etcd(program),
            // The container names no program, so the image's entrypoint runs.
            _ => has_etcd_image,
        };
        let mut ports = container.ports.iter().flatten();
        let has_peer_port = ports.any(|port| port.container_port == i32::from(Ports::DEFAULT.peer))
            || self.named_port(Port::Peer).is_some();
        has_server_flag || starts_etcd || (has_peer_port && container.name.contains("etcd"))
    }

    /// Returns the port number on which other pods reach the member. A configuration file or a script can hide the
    /// listen URLs. The number then comes from the target, a named container port or an advertised URL.
    pub fn port_number(&self, port: Port) -> u16 {
        let (expected, default, advertise_flag) = match port {
            Port::Client => (self.expected_ports.client, Ports::DEFAULT.client, "advertise-client-urls"),
            Port::Peer => (self.expected_ports.peer, Ports::DEFAULT.peer, "initial-advertise-peer-urls"),
        };
        let from_target = (expected != default).then_some(expected);
        let advertised = self.flags.urls(advertise_flag).first().map(|url| url.port);
        let suggested = self.named_port(port).or(advertised).filter(|_| self.flags.may_be_incomplete);
        self.flags.listen_port(port).or(from_target).or(suggested).unwrap_or(default)
    }

    /// Returns the number of the container port with a name such as `peer` or `etcd-peer`.
    fn named_port(&self, port: Port) -> Option<u16> {
        let wanted = port.to_string();
        let mut ports = self.container.ports.iter().flatten();
        let named = ports.find(|port| port.name.as_deref().is_some_and(|name| name.ends_with(wanted.as_str())))?;
        named.container_port.try_into().ok()
    }

    pub fn name(&self) -> String {
        self.pod.name_any()
    }

    pub fn address(&self) -> Option<IpAddr> {
        self.pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()
    }

    /// Returns true if the kubelet reports the etcd container as running.
    pub fn is_running(&self) -> bool {
        !self.has_ended() && pods::running_container_id(&self.pod, &self.container.name).is_some()
    }

    /// A pod that has ended keeps its last address and container states in its status.
    fn has_ended(&self) -> bool {
        let phase = self.pod.status.as_ref().and_then(|status| status.phase.as_deref());
        matches!(phase, Some("Succeeded" | "Failed"))
    }

    /// Returns false if etcd is not reported as running and its ports may belong to another pod: the pod has ended, is
    /// being deleted, or shares its node's network.
    pub fn may_be_probed(&self) -> bool {
        let is_terminating = self.pod.metadata.deletion_timestamp.is_some();
        let uses_host_network = self.pod.spec.as_ref().is_some_and(|spec| spec.host_network == Some(true));
        self.is_running() || !(self.has_ended() || is_terminating || uses_host_network)
    }

    /// Returns a name that the pods of one cluster probably share, such as the name of their headless Service.
    pub fn cluster_name(&self) -> String {
        let owner = self.pod.owner_references().first().filter(|owner| owner.kind != "Node");
        let labels = self.pod.labels();
        let shared_name = self
            .subdomain()
            .or(labels.get("etcd_cluster"))
            .or(labels.get("component"))
            .or(owner.map(|owner| &owner.name));
        shared_name.cloned().unwrap_or_else(|| self.name())
    }

    pub fn settings(&self) -> PodSettings {
        let flags = &self.flags;
        let owners = self.pod.owner_references();
        PodSettings {
            hostname: hostname(&self.pod),
            subdomain: self.subdomain().cloned(),
            dns_name: self.dns_name(),
            member_name: flags.get("name").filter(|name| !name.contains(['$', '`'])).map(str::to_owned),
            image: self.container.image.clone(),
            has_owner: !owners.is_empty(),
            is_static_pod: pods::is_owned_by(&self.pod, "Node"),
            is_owned_by_custom_resource: owners.iter().any(|owner| owner.api_version.contains('.')),
            relies_on_cluster_dns: self.relies_on_cluster_dns(),
            readiness_needs_quorum: self.readiness_needs_quorum(),
            storage: volumes::storage(self),
            client: PortSettings {
                number: Some(self.port_number(Port::Client)),
                advertised_urls: flags.urls("advertise-client-urls"),
                listens_on_loopback: flags.listens_on_loopback(Port::Client),
                uses_auto_tls: flags.is_on("auto-tls") && !flags.is_set("cert-file"),
            },
            peer: PortSettings {
                number: Some(self.port_number(Port::Peer)),
                advertised_urls: flags.urls("initial-advertise-peer-urls"),
                listens_on_loopback: flags.listens_on_loopback(Port::Peer),
                uses_auto_tls: flags.is_on("peer-auto-tls") && !flags.is_set("peer-cert-file"),
            },
            quota_bytes: flags.get("quota-backend-bytes").and_then(|bytes| bytes.parse().ok()),
            has_peer_client_certificate: flags.is_set("peer-client-cert-file"),
            skips_peer_address_check: flags.is_on("peer-skip-client-san-verification")
                || flags.is_on("experimental-peer-skip-client-san-verification"),
            tuning_flags: flags.tuning(),
            client_service: None,
        }
    }

    fn subdomain(&self) -> Option<&String> {
        self.pod.spec.as_ref()?.subdomain.as_ref()
    }

    /// Returns `HOSTNAME.SUBDOMAIN.NAMESPACE`, if the pod has a subdomain.
    pub fn dns_name(&self) -> Option<String> {
        Some(format!("{}.{}.{}", hostname(&self.pod), self.subdomain()?, self.pod.namespace()?))
    }

    fn relies_on_cluster_dns(&self) -> bool {
        let Some(spec) = &self.pod.spec else { return false };
        let uses_cluster_dns = match spec.dns_policy.as_deref().unwrap_or("ClusterFirst") {
            "ClusterFirst" => spec.host_network != Some(true),
            "ClusterFirstWithHostNet" => true,
            _ => false,
        };
        uses_cluster_dns && spec.host_aliases.is_none()
    }

    /// Guesses whether the readiness probe needs a quorum, from the words in the probe's HTTP request or command.
    fn readiness_needs_quorum(&self) -> Option<bool> {
        let probe = serde_json::to_string(self.container.readiness_probe.as_ref()?).ok()?;
        let asks_etcd = ["/health", "/readyz", "endpoint", " get "].iter().any(|word| probe.contains(word));
        let is_answered_locally = probe.contains("serializable=true") || probe.contains("status");
        Some(asks_etcd && !is_answered_locally)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::observations::Storage;
    use serde_json::{Value, json};

    fn recognize(container: Value) -> Option<EtcdPod> {
        let volumes = json!([
            {"name": "data", "emptyDir": {}},
            {"name": "tls", "secret": {"secretName": "s", "items": [{"key": "k", "path": "a/b.crt"}]}},
        ]);
        let pod = json!({"metadata": {"name": "db-0"}, "spec": {"containers": [container], "volumes": volumes}});
        EtcdPod::recognize(&serde_json::from_value(pod).unwrap(), None)
    }

    #[test]
    fn settings_come_from_flags_variables_and_scripts() {
        let script = "exec etcd --listen-client-urls http://127.0.0.1:1,\"https://${HOSTNAME}:4001\" \\\n \
            --cert-file=/tls/a/b.crt -peer-auto-tls";
        let container = json!({
            "name": "x",
            "command": ["sh", "-c", script],
            "env": [{"name": "ROOT", "value": "/var"}, {"name": "ETCD_DATA_DIR", "value": "$(ROOT)/etcd"}],
            "volumeMounts": [{"name": "data", "mountPath": "/var"}, {"name": "tls", "mountPath": "/tls"}],
        });
        let pod = recognize(container).unwrap();
        assert_eq!(pod.flags.urls("listen-client-urls")[1].host, "db-0");
        assert_eq!(pod.port_number(Port::Client), 4001);
        assert_eq!(pod.port_number(Port::Peer), 2380);
        let certificate = volumes::SecretKey { secret: "s".to_owned(), key: "k".to_owned() };
        assert_eq!(volumes::secret_keys(&pod, "cert-file"), [certificate]);

        let settings = pod.settings();
        assert!(!settings.client.listens_on_loopback && !settings.peer.listens_on_loopback);
        assert!(settings.peer.uses_auto_tls);
        assert_eq!(settings.storage, Storage::EmptyDir);
    }

    #[test]
    fn ports_that_a_configuration_file_hides_come_from_the_target_the_container_or_an_advertised_url() {
        let container = json!({
            "name": "etcd",
            "command": ["etcd", "--config-file=/etcd.yaml"],
            "env": [{"name": "ETCD_INITIAL_ADVERTISE_PEER_URLS", "value": "http://db-0.db:7001"}],
            "ports": [{"name": "etcd-client", "containerPort": 4001}],
        });
        let mut pod = recognize(container).unwrap();
        assert_eq!([Port::Client, Port::Peer].map(|port| pod.port_number(port)), [4001, 7001]);
        pod.expected_ports = Ports { client: 5001, ..Ports::DEFAULT };
        assert_eq!([Port::Client, Port::Peer].map(|port| pod.port_number(port)), [5001, 7001]);
    }

    #[test]
    fn a_client_or_proxy_that_uses_the_etcd_image_is_not_a_member() {
        let is_member = |command: Value| {
            recognize(json!({"name": "x", "image": "example.test/etcd:v3", "command": command})).is_some()
        };
        assert!(is_member(json!(null)));
        assert!(is_member(json!(["/bin/etcd"])));
        assert!(!is_member(json!(["etcdctl", "watch", "a"])));
        assert!(!is_member(json!(["sleep", "9"])));
        assert!(!is_member(json!(["etcd", "grpc-proxy"])));
    }
}
