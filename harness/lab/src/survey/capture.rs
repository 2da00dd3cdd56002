//! A cluster's shape as a scenario, a target and a kind config. It has no key, and no address outside a lab.

use super::objects::ZONE;
use super::pod::EtcdPod;
use super::{Site, corefile};
use crate::images::Component;
use anyhow::{Context, Result, ensure};
use kube::ResourceExt;
use quorate_judge::causes::{Listener, Seat, cluster_domain};
use quorate_spec::DOMAIN;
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
/// The plugins that need nothing from outside the cluster.
const PLUGINS: [&str; 12] = [
    "errors",
    "health",
    "ready",
    "kubernetes",
    "cache",
    "loop",
    "reload",
    "loadbalance",
    "autopath",
    "rewrite",
    "hosts",
    "template",
];
/// Options that name a server or a file, or that the lab's CoreDNS is too old for.
const OPTIONS: [&str; 8] =
    ["endpoint", "tls", "kubeconfig", "lameduck", "disable", "servfail", "keepttl", "multicluster"];

/// Each is a file's text.
pub struct Capture {
    pub scenario: String,
    pub target: String,
    /// `None` where a built-in config will do.
    pub kind_config: Option<String>,
}

/// Without what would reach out of a lab. `proxy` keeps its name, as CoreDNS fails on that alone.
fn seal(text: &str) -> String {
    let (mut sealed, mut depth, mut dropped_at) = (String::new(), 0usize, None);
    for (_, words) in corefile::lines(text) {
        let after = (depth + words.iter().filter(|word| **word == "{").count())
            .saturating_sub(words.iter().filter(|word| **word == "}").count());
        let is_kept = match (depth, words[0]) {
            (0, first) => first != "import" && !first.starts_with('('),
            (_, "}") => true,
            (1, plugin) => {
                PLUGINS.contains(&plugin)
                    && (plugin != "hosts" || words.get(1).is_none_or(|file| !file.starts_with('/')))
            }
            (_, option) => !OPTIONS.contains(&option),
        };
        let indent = "    ".repeat(depth.min(after));
        match dropped_at {
            None if is_kept => {
                sealed +=
                    &format!("{indent}{}\n", if words[0] == "upstream" { words[0].to_owned() } else { words.join(" ") })
            }
            None if words[0] == "proxy" => sealed += &format!("{indent}proxy\n"),
            _ => {}
        }
        dropped_at = dropped_at.or((!is_kept).then_some(depth)).filter(|at| after > *at);
        depth = after;
    }
    sealed.replace("$(", "$$(")
}

struct Shape<'a> {
    site: &'a Site,
    members: Vec<(&'a EtcdPod, &'a Seat)>,
    service: &'a str,
    namespace: String,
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
    fn listener(&self, index: usize, side: &str) -> Option<&Listener> {
        let all = [self.members[index].1].into_iter().chain(self.members.iter().map(|(_, seat)| *seat));
        all.filter_map(|seat| if side == "peer" { seat.peer.as_ref() } else { seat.client.as_ref() }).next()
    }

    /// The member's host in the lab, and whether the real one has such a name of its own.
    fn host(&self, index: usize, side: &str) -> (String, bool) {
        let hosts = self
            .listener(index, side)
            .into_iter()
            .flat_map(|listener| &listener.urls)
            .map(|(_, host)| self.translate(host));
        let rest = hosts
            .filter_map(|host| Some(host.strip_prefix("member-")?.get(3..)?.to_owned()))
            .find(|rest| rest.starts_with(&format!(".{}", self.service)));
        rest.map_or((self.usual_host(index), false), |rest| (format!("{}-0{rest}", set_of(index)), true))
    }

    fn url(&self, index: usize, side: &str) -> String {
        let is_https =
            |listener: &Listener| listener.urls.first().map_or(listener.certificate.is_some(), |(tls, _)| *tls);
        let scheme = if self.listener(index, side).is_some_and(is_https) { "https" } else { "http" };
        format!(
            "{scheme}://{}:{}",
            self.host(index, side).0,
            if side == "peer" { crate::PEER_PORT } else { crate::CLIENT_PORT }
        )
    }

    /// The step that issues what a port serves.
    fn certificate(&self, index: usize, side: &str) -> Option<Value> {
        let listener = self.listener(index, side)?;
        let served = listener.certificate.as_ref()?;
        let mut names: Vec<String> =
            served.dns_names.iter().chain(&served.addresses).map(|name| self.translate(name)).collect();
        let (host, is_own) = self.host(index, side);
        let was_covered = listener.urls.iter().any(|(_, host)| quorate_judge::causes::covers(served, host));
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
        for (side, prefix, port) in [("client", "--", crate::CLIENT_PORT), ("peer", "--peer-", crate::PEER_PORT)] {
            let listener = self.listener(index, side).filter(|listener| listener.certificate.is_some());
            command.push(format!(
                "--listen-{side}-urls=http{}://0.0.0.0:{port}",
                if listener.is_some() { "s" } else { "" }
            ));
            let Some(listener) = listener else { continue };
            volumes.push(json!({"name": side, "secret": {"secretName": format!("{name}-{side}")}}));
            command.extend([format!("{prefix}cert-file=/{side}/tls.crt"), format!("{prefix}key-file=/{side}/tls.key")]);
            command.extend((listener.demands || side == "peer").then(|| format!("{prefix}trusted-ca-file=/ca/ca.crt")));
            command.extend(listener.demands.then(|| format!("{prefix}client-cert-auth")));
        }
        let is_plain = |value: &str| value.chars().all(|c| c.is_ascii_alphanumeric() || c == '.');
        let tuning = pod
            .settings
            .iter()
            .filter(|(flag, value)| TUNING.iter().any(|part| flag.contains(part)) && is_plain(value));
        command.extend(tuning.map(|(flag, value)| format!("--{flag}={value}")));
        let mut mounts: Vec<Value> = volumes.iter().map(|volume| json!({"name": volume["name"], "mountPath": format!("/{}", volume["name"].as_str().unwrap_or_default())})).collect();
        mounts.push(json!({"name": "data", "mountPath": "/var/etcd"}));
        volumes.extend(seat.fleeting.as_ref().map(|_| json!({"name": "data", "emptyDir": {}})));

        let term = |operator: &str| {
            let selector = json!({"matchLabels": {"app": "etcd"}, "matchExpressions": [{"key": "place", "operator": operator, "values": [place]}]});
            json!({"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "kubernetes.io/hostname", "labelSelector": selector}]})
        };
        let mut container =
            json!({"name": "etcd", "image": "$(image.etcd)", "command": command, "volumeMounts": mounts});
        if let Some(needs_quorum) = seat.probe_needs_quorum {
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
            "volumeClaimTemplates": Vec::from_iter(seat.fleeting.is_none().then_some(claim)),
        }})
    }

    fn objects(&self) -> Vec<Value> {
        let (live, count) = (&self.site.evidence.live, self.members.len() as i64);
        let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": self.service}, "spec": {
            "clusterIP": "None", "publishNotReadyAddresses": live.ready_only_service.is_none(), "selector": {"app": "etcd"},
            "ports": [{"name": "client", "port": crate::CLIENT_PORT}, {"name": "peer", "port": crate::PEER_PORT}],
        }});
        let budgets = live.budgets.iter().flatten().filter(|budget| budget.covers > 0).map(|budget| {
            let (covered, allows) = (
                (0..budget.covers).map(set_of).collect::<Vec<_>>(),
                if budget.error.is_some() { 0 } else { budget.allows },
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
    fn kind_config(&self) -> Option<Value> {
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

/// One key after another, as a map would sort them.
fn yaml(comment: &str, fields: &[(&str, Value)]) -> Result<String> {
    let fields = fields
        .iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(key, value)| serde_saphyr::to_string(&json!({*key: value})));
    Ok(format!("# {comment}\n{}", fields.collect::<Result<String, _>>()?))
}

impl Site {
    /// The scenario is named `name`, and names the others by these paths.
    pub fn capture(&self, name: &str, kubernetes: &str, (target, kind_config): (&str, &str)) -> Result<Capture> {
        let members: Vec<_> = self.pods.iter().zip(&self.evidence.live.seats).collect();
        ensure!((1..=7).contains(&members.len()), "a scenario has 1 to 7 members, and there are {}", members.len());
        let (service, namespace) =
            (self.pods[0].subdomain().map_or("etcd", String::as_str), self.pods[0].pod.namespace().unwrap_or_default());
        let shape = Shape { site: self, members, service, namespace };
        let client =
            shape.listener(0, "client").context("no member answers, so its ports and certificates are not known")?;
        let tls = match (&client.certificate, client.demands) {
            (None, _) => "none",
            (_, false) => "server",
            (_, true) => "mutual",
        };
        let tag = self.pods[0]
            .container
            .image
            .as_deref()
            .and_then(|image| image.rsplit_once(':'))
            .map(|(_, tag)| tag.trim_start_matches('v'));
        let tag = tag
            .and_then(|tag| tag.split('-').next())
            .filter(|tag| tag.split('.').filter(|part| part.parse::<u32>().is_ok()).count() == 3);
        let version =
            self.evidence.live.seats.iter().find_map(|seat| Some(seat.status.as_ref()?.version.as_str())).or(tag);
        let minor = kubernetes.rsplit_once('.').map_or(String::new(), |(minor, _)| format!("{minor}."));
        let kubernetes =
            Component::Node.versions().into_iter().rfind(|known| known.starts_with(&minor)).unwrap_or(kubernetes);

        let secret = json!({"secret": "client", "ca": "ca.crt", "certificate": "tls.crt", "key": "tls.key"});
        let mut before: Vec<Value> = (0..shape.members.len())
            .flat_map(|index| ["client", "peer"].map(|side| shape.certificate(index, side)))
            .flatten()
            .collect();
        before.extend((!before.is_empty()).then(|| json!({"certificate": {"secret": secret}})));
        let corefile =
            self.evidence.corefile.iter().map(|text| json!({"corefile": {"text": seal(text), "then": "restart"}}));
        let steps: Vec<Value> = corefile.chain([json!({"expect": {"faultless": true, "within": "10s"}})]).collect();
        let (config, domain) = (
            shape.kind_config(),
            self.evidence.corefile.as_deref().and_then(cluster_domain).filter(|domain| *domain != DOMAIN),
        );
        let mut kind = json!({"kubernetes": kubernetes});
        config.iter().for_each(|_| kind["config"] = json!(kind_config));
        let mut etcd = json!({"members": shape.members.len(), "tls": tls, "ready-within": "60s"});
        version.iter().for_each(|version| etcd["version"] = json!(version));
        let scenario = [
            ("name", json!(name)),
            ("lab", json!("kind")),
            ("kind", kind),
            ("target", json!(target)),
            ("etcd", etcd),
            ("dns", json!(domain.map(|domain| json!({"domain": domain})))),
            ("before", json!((!before.is_empty()).then_some(before))),
            ("steps", json!(steps)),
        ];
        let host = shape.host(0, "client").0.replacen("member-a-0", "$(pod)", 1);
        let target = [
            ("name", json!("captured")),
            ("tls", json!({tls: {}})),
            ("members", json!({"labels": {"app": "etcd"}, "service": service, "host": host})),
            ("client", json!((tls != "none").then_some(secret))),
            ("create", shape.objects().into_iter().map(|object| json!({"apply": object})).collect()),
        ];
        Ok(Capture {
            scenario: yaml(
                "The shape of a live cluster. It fails while a diagnosis finds a fault; add your own faults at the end.",
                &scenario,
            )?,
            target: yaml(
                "A StatefulSet for each member of a live cluster, with its flags, storage and place.",
                &target,
            )?,
            kind_config: config.map(|config| serde_saphyr::to_string(&config)).transpose()?,
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_captured_corefile_names_no_server_and_no_secret() {
        let real = "import x\n.:53 {\n kubernetes c.l {\n  endpoint 192.0.2.1\n  upstream 192.0.2.2\n  ttl 5 # secret\n }\n forward . 192.0.2.3 {\n  tls a b\n }\n \
                    etcd {\n  credentials a secret\n }\n proxy . 192.0.2.4\n cache 30\n}\n";
        assert_eq!(
            super::seal(real),
            ".:53 {\n    kubernetes c.l {\n        upstream\n        ttl 5\n    }\n    proxy\n    cache 30\n}\n"
        );
    }
}
