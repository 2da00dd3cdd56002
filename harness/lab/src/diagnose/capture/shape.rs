//! A cluster's members, as objects of a lab.

use crate::diagnose::Site;
use crate::diagnose::objects::ZONE;
use crate::diagnose::pod::EtcdPod;
use quorate_judge::causes::{Listener, LiveMember};
use serde_json::{Value, json};

/// The flags that tune etcd, by a part of their names. All others name places, identities or secrets.
const TUNING: [&str; 13] = [
    "heartbeat-interval",
    "election-timeout",
    "snapshot-count",
    "quota-backend-bytes",
    "auto-compaction",
    "max-",
    "pre-vote",
    "corrupt-check",
    "backend-batch",
    "grpc-keepalive",
    "strict-reconfig-check",
    "skip-client-san-verification",
    "tls-min-version",
];

pub(super) struct Shape<'a> {
    pub site: &'a Site,
    pub members: Vec<(&'a EtcdPod, &'a LiveMember)>,
    pub service: &'a str,
    pub namespace: String,
}

/// A member is a StatefulSet of its own, so that each can have its own place and certificates.
fn set_of(index: usize) -> String {
    format!("member-{}", char::from(b'a' + index as u8))
}

impl Shape<'_> {
    fn usual_host(&self, index: usize) -> String {
        format!("{}-0.{}.$(namespace).svc", set_of(index), self.service)
    }

    /// A name or address of the cluster, as the lab has it.
    fn translate(&self, name: &str) -> String {
        if let Some(index) = self.members.iter().position(|(_, seat)| seat.address.as_deref() == Some(name)) {
            return self.usual_host(index);
        }
        let labels: Vec<&str> = name.split('.').collect();
        let label =
            |(place, label): (usize, &&str)| match self.members.iter().position(|(pod, _)| pod.hostname() == *label) {
                Some(index) if place == 0 => format!("{}-0", set_of(index)),
                _ if *label == self.namespace
                    && place > 0
                    && labels.get(place + 1).is_none_or(|next| *next == "svc")
                    && (place > 1 || *label != self.service || labels.len() > 2) =>
                {
                    "$(namespace)".to_owned()
                }
                _ => label.replace("$(", "$$("),
            };
        labels.iter().enumerate().map(label).collect::<Vec<_>>().join(".")
    }

    /// A member that does not answer is taken to be like one that does.
    pub fn listener(&self, index: usize, side: &str) -> Option<&Listener> {
        let all = [self.members[index].1].into_iter().chain(self.members.iter().map(|(_, seat)| *seat));
        all.filter_map(|seat| if side == "peer" { seat.peer.as_ref() } else { seat.client.as_ref() }).next()
    }

    /// The member's host in the lab, and whether the real one has such a name of its own.
    pub fn host(&self, index: usize, side: &str) -> (String, bool) {
        let hosts = self
            .listener(index, side)
            .into_iter()
            .flat_map(|listener| &listener.urls)
            .map(|url| self.translate(&url.host));
        let rest = hosts
            .filter_map(|host| Some(host.strip_prefix("member-")?.get(3..)?.to_owned()))
            .find(|rest| rest.starts_with(&format!(".{}", self.service)));
        rest.map_or((self.usual_host(index), false), |rest| (format!("{}-0{rest}", set_of(index)), true))
    }

    fn url(&self, index: usize, side: &str) -> String {
        let is_https =
            |listener: &Listener| listener.urls.first().map_or(listener.certificate.is_some(), |url| url.tls);
        let scheme = if self.listener(index, side).is_some_and(is_https) { "https" } else { "http" };
        format!(
            "{scheme}://{}:{}",
            self.host(index, side).0,
            if side == "peer" { crate::record::Ports::DEFAULT.peer } else { crate::record::Ports::DEFAULT.client }
        )
    }

    /// The step that issues what a port serves.
    pub fn certificate(&self, index: usize, side: &str) -> Option<Value> {
        let listener = self.listener(index, side)?;
        let served = listener.certificate.as_ref()?;
        let mut names: Vec<String> =
            served.dns_names.iter().chain(&served.addresses).map(|name| self.translate(name)).collect();
        let (host, is_own) = self.host(index, side);
        let was_covered = listener.urls.iter().any(|url| quorate_judge::causes::covers(served, &url.host));
        names.extend((listener.unverified || (!is_own && was_covered)).then_some(host));
        let secret = json!({"secret": format!("{}-{side}", set_of(index)), "ca": "issuer.crt", "certificate": "tls.crt", "key": "tls.key"});
        let mut issue = json!({"secret": secret, "names": names, "usages": served.usages});
        if served.seconds_left < 0 {
            issue["lifetime"] = json!("0s");
        }
        if listener.trusted == Some(false) {
            issue["issuer"] = json!("stranger");
        }
        Some(json!({"certificate": issue}))
    }

    /// The index of the first member on the same node.
    fn place(&self, index: usize) -> usize {
        let node = &self.members[index].1.node;
        self.members.iter().position(|(_, seat)| node.is_some() && seat.node == *node).unwrap_or(index)
    }

    fn stateful_set(&self, index: usize) -> Value {
        let ((pod, seat), name, place) = (self.members[index], set_of(index), set_of(self.place(index)));
        let peers: Vec<String> =
            (0..self.members.len()).map(|other| format!("{}-0={}", set_of(other), self.url(other, "peer"))).collect();
        let mut command = vec![
            "/usr/local/bin/etcd".to_owned(),
            format!("--name={name}-0"),
            "--data-dir=/var/etcd/data".to_owned(),
            "--listen-metrics-urls=http://0.0.0.0:2381".to_owned(),
            format!("--initial-cluster={}", peers.join(",")),
            format!("--initial-advertise-peer-urls={}", self.url(index, "peer")),
            format!("--advertise-client-urls={}", self.url(index, "client")),
        ];
        let mut volumes = vec![json!({"name": "ca", "secret": {"secretName": "client", "optional": true}})];
        for (side, prefix, port) in [
            ("client", "--", crate::record::Ports::DEFAULT.client),
            ("peer", "--peer-", crate::record::Ports::DEFAULT.peer),
        ] {
            let listener = self.listener(index, side).filter(|listener| listener.certificate.is_some());
            command.push(format!(
                "--listen-{side}-urls=http{}://0.0.0.0:{port}",
                if listener.is_some() { "s" } else { "" }
            ));
            let Some(listener) = listener else { continue };
            volumes.push(json!({"name": side, "secret": {"secretName": format!("{name}-{side}")}}));
            command.extend([format!("{prefix}cert-file=/{side}/tls.crt"), format!("{prefix}key-file=/{side}/tls.key")]);
            command.extend(
                (listener.requires_client_certificate || side == "peer")
                    .then(|| format!("{prefix}trusted-ca-file=/ca/ca.crt")),
            );
            command.extend(listener.requires_client_certificate.then(|| format!("{prefix}client-cert-auth")));
        }
        let is_plain = |value: &str| value.chars().all(|c| c.is_ascii_alphanumeric() || c == '.');
        let tuning = pod
            .settings
            .iter()
            .filter(|(flag, value)| TUNING.iter().any(|part| flag.contains(part)) && is_plain(value));
        command.extend(tuning.map(|(flag, value)| format!("--{flag}={value}")));
        let mut mounts: Vec<Value> = volumes.iter().map(|volume| json!({"name": volume["name"], "mountPath": format!("/{}", volume["name"].as_str().unwrap_or_default())})).collect();
        mounts.push(json!({"name": "data", "mountPath": "/var/etcd"}));
        volumes.extend(seat.ephemeral_storage.as_ref().map(|_| json!({"name": "data", "emptyDir": {}})));

        let term = |operator: &str| {
            let selector = json!({"matchLabels": {"app": "etcd"}, "matchExpressions": [{"key": "place", "operator": operator, "values": [place]}]});
            json!({"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "kubernetes.io/hostname", "labelSelector": selector}]})
        };
        let mut container =
            json!({"name": "etcd", "image": "$(image.etcd)", "command": command, "volumeMounts": mounts});
        if let Some(needs_quorum) = seat.readiness_needs_quorum {
            let path = if needs_quorum { "/health" } else { "/metrics" };
            container["readinessProbe"] = json!({"httpGet": {"path": path, "port": 2381}, "periodSeconds": 1});
        }
        let mut spec = json!({
            "enableServiceLinks": false, "terminationGracePeriodSeconds": 5, "containers": [container], "volumes": volumes,
            "affinity": {"podAffinity": term("In"), "podAntiAffinity": term("NotIn")},
        });
        if let Some(zone) = &seat.zone {
            spec["nodeSelector"] = json!({ZONE: zone});
        }
        let labels = json!({"app": "etcd", "member": name, "place": place});
        let claim = json!({"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
        json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": name}, "spec": {
            "serviceName": self.service, "selector": {"matchLabels": {"member": name}},
            "template": {"metadata": {"labels": labels}, "spec": spec},
            "volumeClaimTemplates": Vec::from_iter(seat.ephemeral_storage.is_none().then_some(claim)),
        }})
    }

    pub fn objects(&self) -> Vec<Value> {
        let (live, count) = (&self.site.evidence.live, self.members.len() as i64);
        let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": self.service}, "spec": {
            "clusterIP": "None", "publishNotReadyAddresses": live.ready_only_service.is_none(), "selector": {"app": "etcd"},
            "ports": [{"name": "client", "port": crate::record::Ports::DEFAULT.client}, {"name": "peer", "port": crate::record::Ports::DEFAULT.peer}],
        }});
        let budgets = live.budgets.iter().flatten().filter(|budget| budget.selected_members > 0).map(|budget| {
            let (covered, allows) = (
                (0..budget.selected_members).map(set_of).collect::<Vec<_>>(),
                if budget.error.is_some() { 0 } else { budget.allowed_evictions },
            );
            let selector = json!({"matchExpressions": [{"key": "member", "operator": "In", "values": covered}]});
            json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": budget.name},
                   "spec": {"minAvailable": (count - allows).max(0), "selector": selector}})
        });
        [service]
            .into_iter()
            .chain(budgets)
            .chain((0..self.members.len()).map(|index| self.stateful_set(index)))
            .collect()
    }

    /// A worker for each node that has members, and one in another zone if the cluster has one.
    pub fn kind_config(&self) -> Option<Value> {
        let mut zones: Vec<Option<&str>> = (0..self.members.len())
            .filter(|index| self.place(*index) == *index)
            .map(|index| self.members[index].1.zone.as_deref())
            .collect();
        (zones.len() > 3 || zones.iter().any(Option::is_some)).then_some(())?;
        zones.extend(
            (self.site.evidence.live.zones > 1 && zones.iter().all(|zone| *zone == zones[0]))
                .then_some(Some("elsewhere")),
        );
        let workers = zones.iter().map(|zone| {
            zone.map_or(json!({"role": "worker"}), |zone| json!({"role": "worker", "labels": {ZONE: zone}}))
        });
        let nodes: Vec<Value> = [json!({"role": "control-plane"})].into_iter().chain(workers).collect();
        Some(json!({"kind": "Cluster", "apiVersion": "kind.x-k8s.io/v1alpha4", "nodes": nodes}))
    }
}
