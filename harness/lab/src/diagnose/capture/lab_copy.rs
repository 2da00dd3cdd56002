//! Maps the names, URLs and certificates of a live cluster to those of its copy in a lab.
//!
//! Each member becomes a StatefulSet of its own, so that each can have its own node and certificates. A member is
//! identified by its index: member 0 becomes the StatefulSet `member-a`, with the pod `member-a-0`.

use crate::diagnose::observations::{ClientService, KubernetesCluster, MemberPod};
use crate::record::Ports;
use quorate_judge::causes::{Evidence, Listener, LiveMember, covers};
use quorate_judge::corefile::cluster_domain;
use quorate_spec::{DOMAIN, Port};
use serde_json::{Value, json};

pub(super) const MAX_MEMBERS: usize = 7;

pub(super) struct LabCopy<'a> {
    pub evidence: &'a Evidence,
    pub members: Vec<OriginalMember<'a>>,
    /// The name of the headless Service, which is the same in the live cluster and in the lab.
    pub service: &'a str,
    /// The namespace of the live cluster.
    namespace: &'a str,
}

pub(super) struct OriginalMember<'a> {
    pub pod: &'a MemberPod,
    pub live: &'a LiveMember,
}

pub(super) fn stateful_set_name(index: usize) -> String {
    format!("member-{}", char::from(b'a' + index as u8))
}

pub(super) fn pod_name(index: usize) -> String {
    format!("{}-0", stateful_set_name(index))
}

impl<'a> LabCopy<'a> {
    /// `cluster` must have at least one member.
    pub fn new(cluster: &'a KubernetesCluster, evidence: &'a Evidence) -> Self {
        let members = cluster.members.iter().zip(&evidence.live.members);
        Self {
            evidence,
            members: members.map(|(pod, live)| OriginalMember { pod, live }).collect(),
            service: cluster.members[0].settings.subdomain.as_deref().unwrap_or("etcd"),
            namespace: &cluster.namespace.name,
        }
    }

    /// Returns what the diagnosis saw at this port of the member. If the port did not answer, uses the first member
    /// whose port did.
    pub fn listener(&self, index: usize, port: Port) -> Option<&'a Listener> {
        let listener_of = |member: &OriginalMember<'a>| match port {
            Port::Client => member.live.client.as_ref(),
            Port::Peer => member.live.peer.as_ref(),
        };
        listener_of(&self.members[index]).or_else(|| self.members.iter().find_map(listener_of))
    }

    /// Returns the host in the member's URL in the lab.
    pub fn host(&self, index: usize, port: Port) -> String {
        self.translated_host(index, port).unwrap_or_else(|| self.default_host(index))
    }

    pub fn url(&self, index: usize, port: Port) -> String {
        let is_https =
            |listener: &Listener| listener.urls.first().map_or(listener.certificate.is_some(), |url| url.tls);
        let scheme = if self.listener(index, port).is_some_and(is_https) { "https" } else { "http" };
        format!("{scheme}://{}:{}", self.host(index, port), self.port_number(port))
    }

    /// Every member of the copy uses the ports of the first original member.
    pub fn port_number(&self, port: Port) -> u16 {
        let settings = &self.members[0].pod.settings;
        match port {
            Port::Client => settings.client.number.unwrap_or(Ports::DEFAULT.client),
            Port::Peer => settings.peer.number.unwrap_or(Ports::DEFAULT.peer),
        }
    }

    /// Returns the Service that leads to all members, and the lab's form of the host that its clients verify. Returns
    /// `None` if the members' certificates lack the Service's name, because clients cannot be using such a Service.
    pub fn client_service(&self) -> Option<(&'a ClientService, String)> {
        let first: &'a MemberPod = self.members[0].pod;
        let service = first.settings.client_service.as_ref()?;
        let is_shared = self.members.iter().all(|member| member.pod.settings.client_service.as_ref() == Some(service));
        if !is_shared || service.name == self.service {
            return None;
        }
        let listeners = (0..self.members.len()).filter_map(|index| self.listener(index, Port::Client));
        let certificates: Vec<_> = listeners.filter_map(|listener| listener.certificate.as_ref()).collect();
        let domain = self.evidence.corefile.as_deref().and_then(cluster_domain).unwrap_or(DOMAIN);
        let short = format!("{}.{}.svc", service.name, self.namespace);
        let hosts = [short.clone(), format!("{short}.{domain}"), service.name.clone()];
        let host = hosts.iter().find(|host| certificates.iter().all(|certificate| covers(certificate, host)))?;
        Some((service, self.translate(host)))
    }

    /// Returns the `certificate` step that issues a copy of the port's certificate, with the same defects.
    pub fn certificate_step(&self, index: usize, port: Port) -> Option<Value> {
        let listener = self.listener(index, port)?;
        let original = listener.certificate.as_ref()?;
        let original_names = original.dns_names.iter().chain(&original.addresses);
        let mut names: Vec<String> = original_names.map(|name| self.translate(name)).collect();
        // The copy must not get a name mismatch that the original did not have.
        let host_is_new = self.translated_host(index, port).is_none();
        let original_matched = listener.urls.iter().any(|url| covers(original, &url.host));
        if listener.unverified || (host_is_new && original_matched) {
            names.push(self.host(index, port));
        }

        let secret_name = format!("{}-{port}", stateful_set_name(index));
        let secret = json!({"secret": secret_name, "ca": "issuer.crt", "certificate": "tls.crt", "key": "tls.key"});
        let mut step = json!({"secret": secret, "names": names, "usages": original.usages});
        if original.seconds_left < 0 {
            step["lifetime"] = json!("0s");
        }
        if listener.trusted == Some(false) {
            step["issuer"] = json!("stranger");
        }
        Some(json!({"certificate": step}))
    }

    /// Returns the index of the first member that runs on the same node as this member.
    pub fn first_on_same_node(&self, index: usize) -> usize {
        let Some(node) = &self.members[index].live.node else { return index };
        self.members.iter().position(|member| member.live.node.as_ref() == Some(node)).unwrap_or(index)
    }

    fn default_host(&self, index: usize) -> String {
        format!("{}.{}.$(namespace).svc", pod_name(index), self.service)
    }

    /// Returns the lab's form of the host in the member's URL, if that host is a pod's name under the headless Service.
    fn translated_host(&self, index: usize, port: Port) -> Option<String> {
        // These URLs may belong to another member, so keep only the part of the host after the pod's name.
        let domain = self.listener(index, port)?.urls.iter().find_map(|url| {
            let host = self.translate(&url.host);
            let (pod, domain) = host.split_once('.')?;
            let is_members_pod = (0..self.members.len()).any(|member| pod == pod_name(member));
            (is_members_pod && domain.starts_with(self.service)).then(|| domain.to_owned())
        })?;
        Some(format!("{}.{domain}", pod_name(index)))
    }

    /// Returns the lab's form of a DNS name or a pod's address. Pod names and the namespace are replaced.
    fn translate(&self, name: &str) -> String {
        if let Some(index) = self.members.iter().position(|member| member.live.address.as_deref() == Some(name)) {
            return self.default_host(index);
        }
        let labels: Vec<&str> = name.split('.').collect();
        let translate_label = |position: usize| {
            let label = labels[position];
            let member = self.members.iter().position(|member| member.pod.settings.hostname == label);
            match member {
                Some(index) if position == 0 => pod_name(index),
                _ if self.is_namespace_label(&labels, position) => "$(namespace)".to_owned(),
                // In a scenario, `$(` would begin a substitution.
                _ => label.replace("$(", "$$("),
            }
        };
        (0..labels.len()).map(translate_label).collect::<Vec<_>>().join(".")
    }

    /// Returns true if the label at `position` is the namespace, as in `etcd.NAMESPACE` or `etcd.NAMESPACE.svc`.
    fn is_namespace_label(&self, labels: &[&str], position: usize) -> bool {
        let label = labels[position];
        let is_last_or_before_svc = labels.get(position + 1).is_none_or(|next| *next == "svc");
        // In `POD.SERVICE`, the Service may have the same name as the namespace.
        let is_service = labels.len() == 2 && label == self.service;
        label == self.namespace && position > 0 && is_last_or_before_svc && !is_service
    }
}
