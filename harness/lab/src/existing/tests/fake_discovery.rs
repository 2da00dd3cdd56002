//! The kinds that the fake API server serves.

use serde_json::{Value, json};

struct ServedKind {
    group: &'static str,
    kind: &'static str,
    plural: &'static str,
    is_namespaced: bool,
}

const fn namespaced(group: &'static str, kind: &'static str, plural: &'static str) -> ServedKind {
    ServedKind { group, kind, plural, is_namespaced: true }
}

const fn cluster_wide(group: &'static str, kind: &'static str, plural: &'static str) -> ServedKind {
    ServedKind { group, kind, plural, is_namespaced: false }
}

/// The kinds that discovery reports. Each has only the version `v1`.
const KINDS: [ServedKind; 18] = [
    namespaced("", "ConfigMap", "configmaps"),
    namespaced("", "Endpoints", "endpoints"),
    namespaced("", "Pod", "pods"),
    namespaced("", "ServiceAccount", "serviceaccounts"),
    namespaced("", "Event", "events"),
    namespaced("", "PersistentVolumeClaim", "persistentvolumeclaims"),
    namespaced("example.test", "Widget", "widgets"),
    namespaced("aggregated.test", "Report", "reports"),
    namespaced("metrics.k8s.io", "PodMetrics", "podmetrics"),
    namespaced("apps", "ReplicaSet", "replicasets"),
    namespaced("apps", "Deployment", "deployments"),
    namespaced("coordination.k8s.io", "Lease", "leases"),
    cluster_wide("", "Namespace", "namespaces"),
    cluster_wide("", "Node", "nodes"),
    cluster_wide("apiregistration.k8s.io", "APIService", "apiservices"),
    cluster_wide("apiextensions.k8s.io", "CustomResourceDefinition", "customresourcedefinitions"),
    cluster_wide("rbac.authorization.k8s.io", "ClusterRole", "clusterroles"),
    cluster_wide("rbac.authorization.k8s.io", "ClusterRoleBinding", "clusterrolebindings"),
];

pub fn discovery_document(path: &str) -> Option<Value> {
    if path == "/api" {
        return Some(json!({"versions": ["v1"], "serverAddressByClientCIDRs": []}));
    }
    if path == "/apis" {
        let mut groups: Vec<&str> = KINDS.iter().map(|kind| kind.group).filter(|group| !group.is_empty()).collect();
        groups.dedup();
        let describe =
            |name: &&str| json!({"name": name, "versions": [{"groupVersion": format!("{name}/v1"), "version": "v1"}]});
        return Some(json!({"groups": groups.iter().map(describe).collect::<Vec<_>>()}));
    }
    let group_version = path.strip_prefix("/api/").or(path.strip_prefix("/apis/"))?;
    let group = group_version.strip_suffix("v1")?.trim_end_matches('/');
    let describe = |kind: &ServedKind| {
        json!({
            "name": kind.plural,
            "singularName": "",
            "kind": kind.kind,
            "namespaced": kind.is_namespaced,
            "verbs": ["list", "delete"],
        })
    };
    let resources: Vec<Value> = KINDS.iter().filter(|kind| kind.group == group).map(describe).collect();
    Some(json!({"groupVersion": group_version, "resources": resources}))
}
