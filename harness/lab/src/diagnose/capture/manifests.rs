//! The Kubernetes objects and the kind config of a live cluster's copy.

use super::lab_copy::{LabCopy, pod_name, stateful_set_name};
use crate::diagnose::observations::{ClientService, ZONE_LABEL};
use quorate_judge::causes::{Budget, Listener};
use quorate_spec::Port;
use serde_json::{Value, json};

const USUAL_METRICS_PORT: u16 = 2381;
/// The number of workers in the default kind config.
const DEFAULT_WORKERS: usize = 3;

/// Returns the Services, the PodDisruptionBudgets and a StatefulSet for each member.
pub(super) fn objects(copy: &LabCopy) -> Vec<Value> {
    let mut objects = vec![headless_service(copy)];
    objects.extend(copy.client_service().map(|(original, _)| client_service(copy, original)));
    let budgets = copy.evidence.live.budgets.iter().flatten().filter(|budget| budget.selected_members > 0);
    objects.extend(budgets.map(|budget| disruption_budget(copy, budget)));
    objects.extend((0..copy.members.len()).map(|index| stateful_set(copy, index)));
    objects
}

fn headless_service(copy: &LabCopy) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": copy.service},
        "spec": {
            "clusterIP": "None",
            "publishNotReadyAddresses": copy.evidence.live.ready_only_service.is_none(),
            "selector": {"app": "etcd"},
            "ports": [
                {"name": "client", "port": copy.port_number(Port::Client)},
                {"name": "peer", "port": copy.port_number(Port::Peer)},
            ],
        },
    })
}

fn client_service(copy: &LabCopy, original: &ClientService) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": original.name},
        "spec": {
            "publishNotReadyAddresses": original.publishes_unready_pods,
            "selector": {"app": "etcd"},
            "ports": [{"name": "client", "port": original.port, "targetPort": copy.port_number(Port::Client)}],
        },
    })
}

fn metrics_port(copy: &LabCopy) -> u16 {
    let taken = [Port::Client, Port::Peer].map(|port| copy.port_number(port));
    let mut number = USUAL_METRICS_PORT;
    while taken.contains(&number) {
        number += 1;
    }
    number
}

fn disruption_budget(copy: &LabCopy, original: &Budget) -> Value {
    let selected: Vec<String> = (0..original.selected_members).map(stateful_set_name).collect();
    let allowed_evictions = if original.error.is_some() { 0 } else { original.allowed_evictions };
    json!({
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": original.name},
        "spec": {
            "minAvailable": (copy.members.len() as i64 - allowed_evictions).max(0),
            "selector": {"matchExpressions": [{"key": "member", "operator": "In", "values": selected}]},
        },
    })
}

fn stateful_set(copy: &LabCopy, index: usize) -> Value {
    let original = copy.members[index].live;
    let name = stateful_set_name(index);
    let mut volumes = vec![json!({"name": "ca", "secret": {"secretName": "client", "optional": true}})];
    let mut mounts = vec![json!({"name": "ca", "mountPath": "/ca"})];
    for port in [Port::Client, Port::Peer] {
        if tls_listener(copy, index, port).is_some() {
            volumes.push(json!({"name": port.to_string(), "secret": {"secretName": format!("{name}-{port}")}}));
            mounts.push(json!({"name": port.to_string(), "mountPath": format!("/{port}")}));
        }
    }
    mounts.push(json!({"name": "data", "mountPath": "/var/etcd"}));
    let mut claims = Vec::new();
    if original.ephemeral_storage.is_some() {
        volumes.push(json!({"name": "data", "emptyDir": {}}));
    } else {
        claims.push(json!({
            "metadata": {"name": "data"},
            "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
        }));
    }

    let mut container =
        json!({"name": "etcd", "image": "$(image.etcd)", "command": command(copy, index), "volumeMounts": mounts});
    if let Some(needs_quorum) = original.readiness_needs_quorum {
        let path = if needs_quorum { "/health" } else { "/metrics" };
        container["readinessProbe"] =
            json!({"httpGet": {"path": path, "port": metrics_port(copy)}, "periodSeconds": 1});
    }
    // Members that shared a node get the same `place` label. They attract each other, and repel all other members.
    let place = stateful_set_name(copy.first_on_same_node(index));
    let mut pod_spec = json!({
        "enableServiceLinks": false,
        "terminationGracePeriodSeconds": 5,
        "containers": [container],
        "volumes": volumes,
        "affinity": {"podAffinity": affinity("In", &place), "podAntiAffinity": affinity("NotIn", &place)},
    });
    if let Some(zone) = &original.zone {
        pod_spec["nodeSelector"] = json!({ZONE_LABEL: zone});
    }
    json!({
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": {"name": name},
        "spec": {
            "serviceName": copy.service,
            "selector": {"matchLabels": {"member": name}},
            "template": {"metadata": {"labels": {"app": "etcd", "member": name, "place": place}}, "spec": pod_spec},
            "volumeClaimTemplates": claims,
        },
    })
}

/// Returns a required affinity to the nodes of the members whose `place` label is `In` or `NotIn` this place.
fn affinity(operator: &str, place: &str) -> Value {
    let selector = json!({
        "matchLabels": {"app": "etcd"},
        "matchExpressions": [{"key": "place", "operator": operator, "values": [place]}],
    });
    let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": selector});
    json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]})
}

pub(super) fn tls_listener<'a>(copy: &LabCopy<'a>, index: usize, port: Port) -> Option<&'a Listener> {
    copy.listener(index, port).filter(|listener| listener.certificate.is_some())
}

fn command(copy: &LabCopy, index: usize) -> Vec<String> {
    let initial_cluster: Vec<String> = (0..copy.members.len())
        .map(|member| format!("{}={}", pod_name(member), copy.url(member, Port::Peer)))
        .collect();
    let mut command = vec![
        "etcd".to_owned(),
        format!("--name={}", pod_name(index)),
        "--data-dir=/var/etcd/data".to_owned(),
        format!("--listen-metrics-urls=http://0.0.0.0:{}", metrics_port(copy)),
        format!("--initial-cluster={}", initial_cluster.join(",")),
        format!("--initial-advertise-peer-urls={}", copy.url(index, Port::Peer)),
        format!("--advertise-client-urls={}", copy.url(index, Port::Client)),
    ];
    for port in [Port::Client, Port::Peer] {
        command.extend(port_flags(port, copy.port_number(port), tls_listener(copy, index, port)));
    }
    let tuning_flags = &copy.members[index].pod.settings.tuning_flags;
    command.extend(tuning_flags.iter().map(|(flag, value)| format!("--{flag}={value}")));
    command
}

/// Returns etcd's flags for one port. `tls` describes that port in the live cluster, or is `None` if it had no TLS.
fn port_flags(port: Port, number: u16, tls: Option<&Listener>) -> Vec<String> {
    let scheme = if tls.is_some() { "https" } else { "http" };
    let mut flags = vec![format!("--listen-{port}-urls={scheme}://0.0.0.0:{number}")];
    let Some(listener) = tls else { return flags };
    let prefix = match port {
        Port::Client => "--",
        Port::Peer => "--peer-",
    };
    flags.push(format!("{prefix}cert-file=/{port}/tls.crt"));
    flags.push(format!("{prefix}key-file=/{port}/tls.key"));
    if listener.requires_client_certificate || port == Port::Peer {
        flags.push(format!("{prefix}trusted-ca-file=/ca/ca.crt"));
    }
    if listener.requires_client_certificate {
        flags.push(format!("{prefix}client-cert-auth"));
    }
    flags
}

/// Returns a config with a worker for each node that has members, or `None` if the default config is enough.
pub(super) fn kind_config(copy: &LabCopy) -> Option<Value> {
    let first_on_each_node = (0..copy.members.len()).filter(|index| copy.first_on_same_node(*index) == *index);
    let mut worker_zones: Vec<Option<&str>> =
        first_on_each_node.map(|index| copy.members[index].live.zone.as_deref()).collect();
    if worker_zones.len() <= DEFAULT_WORKERS && worker_zones.iter().all(Option::is_none) {
        return None;
    }
    // A diagnosis reports members that share a zone only if another zone exists, so the copy needs a second zone too.
    let members_share_a_zone = worker_zones.iter().all(|zone| *zone == worker_zones[0]);
    if members_share_a_zone && copy.evidence.live.zones > 1 {
        worker_zones.push(Some("elsewhere"));
    }
    let mut nodes = vec![json!({"role": "control-plane"})];
    nodes.extend(worker_zones.into_iter().map(|zone| match zone {
        Some(zone) => json!({"role": "worker", "labels": {ZONE_LABEL: zone}}),
        None => json!({"role": "worker"}),
    }));
    Some(json!({"kind": "Cluster", "apiVersion": "kind.x-k8s.io/v1alpha4", "nodes": nodes}))
}
