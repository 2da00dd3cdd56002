//! A Kubernetes API server that runs in the test's process and keeps its objects in memory. It has no controllers.

use super::fake_discovery::discovery_document;
use kube::Client;
use kube::client::Body;
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

pub const COREFILE: &str = ".:53 {\n    kubernetes example.test\n}\n";
pub const COREDNS_CONFIG: &str = "/api/v1/namespaces/kube-system/configmaps/coredns";
pub const COREDNS_DEPLOYMENT: &str = "/apis/apps/v1/namespaces/kube-system/deployments/coredns";
pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
pub const CLUSTER_ROLES: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles";
const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
pub const JOURNAL: &str = "/api/v1/namespaces/quorate-lab/configmaps/journal";

/// Which writes fail. Heartbeats are not counted as writes, and never fail.
#[derive(Clone, Copy, Debug, Default)]
pub enum Outage {
    #[default]
    None,
    /// Every write to the journal fails.
    Journal,
    /// The next `writes` writes succeed, and every later write fails. With `applies_first`, the first failing write
    /// still takes effect, as if only its response had been lost.
    After { writes: usize, applies_first: bool },
}

#[derive(Default)]
struct State {
    /// Each object under its URL path.
    objects: BTreeMap<String, Value>,
    created_objects: usize,
    outage: Outage,
    /// Each request whose path starts with this gets the status 503.
    unavailable: Option<&'static str>,
    journal_writes: usize,
}

/// Clones share their state.
#[derive(Clone, Default)]
pub struct FakeApi {
    state: Arc<Mutex<State>>,
}

impl FakeApi {
    /// Returns a cluster with CoreDNS and the nodes `control-plane`, `worker-1` and `worker-2`.
    pub fn new() -> Self {
        let api = Self::default();
        for (index, name) in ["control-plane", "worker-1", "worker-2"].into_iter().enumerate() {
            let role = if index == 0 { "control-plane" } else { "worker" };
            let taints = Vec::from_iter((index == 0).then(|| json!({"key": CONTROL_PLANE, "effect": "NoSchedule"})));
            let node = json!({
                "metadata": {"labels": {format!("node-role.kubernetes.io/{role}"): ""}},
                "spec": {"unschedulable": false, "taints": taints},
                "status": {
                    "conditions": [{"type": "Ready", "status": "True"}],
                    "addresses": [{"type": "InternalIP", "address": format!("192.0.2.{}", 2 * index + 1)}],
                },
            });
            api.put(&format!("/api/v1/nodes/{name}"), node);
        }
        api.put(COREDNS_CONFIG, json!({"data": {"Corefile": COREFILE}}));
        let selector = json!({"matchLabels": {"k8s-app": "kube-dns"}});
        api.put(COREDNS_DEPLOYMENT, json!({"spec": {"replicas": 2, "selector": selector, "template": {}}}));
        api
    }

    /// Creates the object at this URL path, or merges `fields` into it.
    pub fn put(&self, path: &str, fields: Value) {
        self.state.lock().merge_into(path, &fields);
    }

    pub fn get(&self, path: &str) -> Option<Value> {
        self.state.lock().objects.get(path).cloned()
    }

    pub fn remove(&self, path: &str) {
        self.state.lock().objects.remove(path);
    }

    /// Returns every object except the journal, which changes with each heartbeat.
    pub fn snapshot(&self) -> BTreeMap<String, Value> {
        let mut objects = self.state.lock().objects.clone();
        objects.remove(JOURNAL);
        objects
    }

    pub fn set_outage(&self, outage: Outage) {
        self.state.lock().outage = outage;
    }

    /// Makes every request under this path fail, as for an aggregated API that is down.
    pub fn set_unavailable(&self, path: Option<&'static str>) {
        self.state.lock().unavailable = path;
    }

    pub fn client(&self) -> Client {
        let state = self.state.clone();
        let serve = tower::service_fn(move |request: http::Request<Body>| {
            let state = state.clone();
            async move {
                let (head, body) = request.into_parts();
                let query = head.uri.query().unwrap_or_default();
                if query.contains("watch=true") {
                    std::future::pending::<()>().await;
                }
                // Let concurrent clients take turns.
                tokio::task::yield_now().await;
                let body = serde_json::from_slice(&body.collect_bytes().await.unwrap()).unwrap_or_default();
                let is_apply =
                    head.headers.get("content-type").is_some_and(|value| value == "application/apply-patch+yaml");
                let method = if is_apply { "APPLY" } else { head.method.as_str() };
                let (status, answer) = match state.lock().handle(method, head.uri.path(), &body) {
                    Ok(answer) => (200, answer),
                    Err(code) => {
                        (code, json!({"status": "Failure", "code": code, "message": format!("status {code}")}))
                    }
                };
                let response =
                    http::Response::builder().status(status).body(Body::from(answer.to_string().into_bytes()));
                Ok::<_, Infallible>(response.unwrap())
            }
        });
        Client::new(serve, "default")
    }
}

impl State {
    /// Returns the response's body, or the HTTP status of its error.
    fn handle(&mut self, method: &str, path: &str, body: &Value) -> Result<Value, u16> {
        if self.unavailable.is_some_and(|prefix| path.starts_with(prefix)) {
            return Err(503);
        }
        if method == "GET" {
            return self.read(path);
        }
        let is_heartbeat = body["data"]["heartbeat"].is_string();
        match self.outage {
            _ if is_heartbeat => {}
            Outage::None => {}
            Outage::Journal if path == JOURNAL => return Err(500),
            Outage::Journal => {}
            Outage::After { writes: 0, applies_first } => {
                self.outage = Outage::After { writes: 0, applies_first: false };
                if applies_first {
                    let _ = self.write(method, path, body);
                }
                return Err(500);
            }
            Outage::After { writes, applies_first } => {
                self.outage = Outage::After { writes: writes - 1, applies_first }
            }
        }
        self.write(method, path, body)
    }

    fn read(&self, path: &str) -> Result<Value, u16> {
        if let Some(document) = discovery_document(path) {
            return Ok(document);
        }
        if !is_collection(path) {
            return self.objects.get(path).cloned().ok_or(404);
        }
        // Label and field selectors are ignored.
        let items = self.objects.iter().filter(|(stored, _)| is_in_collection(stored, path)).map(|(_, object)| object);
        Ok(json!({"metadata": {"resourceVersion": "1"}, "items": items.collect::<Vec<_>>()}))
    }

    fn write(&mut self, method: &str, path: &str, body: &Value) -> Result<Value, u16> {
        let expected_uid = body["metadata"]["uid"].as_str().or(body["preconditions"]["uid"].as_str());
        if let (Some(expected), Some(object)) = (expected_uid, self.objects.get(path))
            && object["metadata"]["uid"] != expected
        {
            return Err(409);
        }
        if let (Some(expected), Some(object)) = (body["metadata"].get("resourceVersion"), self.objects.get(path))
            && object["metadata"]["resourceVersion"] != *expected
        {
            return Err(409);
        }
        match method {
            "PUT" => self.objects.remove(path.strip_suffix("/finalize").ok_or(404_u16)?).ok_or(404),
            "POST" => {
                let path = format!("{path}/{}", body["metadata"]["name"].as_str().unwrap());
                if self.objects.contains_key(&path) {
                    return Err(409);
                }
                if body["kind"] == "Namespace" {
                    self.merge_into(&format!("{path}/serviceaccounts/default"), &json!({}));
                }
                Ok(self.merge_into(&path, body))
            }
            "APPLY" => {
                if path.starts_with(CRDS) {
                    self.merge_into(
                        path,
                        &json!({"status": {"conditions": [{"type": "Established", "status": "True"}]}}),
                    );
                }
                Ok(self.merge_into(path, body))
            }
            "PATCH" if self.objects.contains_key(path) => {
                let patched = self.merge_into(path, body);
                if patched["metadata"]["deletionTimestamp"].is_string() && !has_finalizers(&patched) {
                    self.objects.remove(path);
                }
                Ok(patched)
            }
            "DELETE" if self.objects.get(path).is_some_and(has_finalizers) => {
                Ok(self.merge_into(path, &json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}})))
            }
            "DELETE" if is_collection(path) => {
                let deleted = self.read(path);
                self.objects.retain(|stored, _| !is_in_collection(stored, path));
                deleted
            }
            "DELETE" => {
                let deleted = self.objects.remove(path).ok_or(404_u16)?;
                if let ["namespaces", namespace] = segments(path)[..] {
                    self.objects.retain(|_, object| object["metadata"]["namespace"] != namespace);
                    if let Some(group) = self.unavailable {
                        let failure =
                            json!({"type": "NamespaceDeletionDiscoveryFailure", "status": "True", "message": group});
                        self.objects.insert(path.to_owned(), deleted.clone());
                        let metadata = json!({"deletionTimestamp": "2026-01-01T00:00:00Z"});
                        self.merge_into(path, &json!({"metadata": metadata, "status": {"conditions": [failure]}}));
                    }
                }
                Ok(deleted)
            }
            _ => Err(404),
        }
    }

    /// Creates the object if it does not exist. Returns the object after the merge.
    fn merge_into(&mut self, path: &str, patch: &Value) -> Value {
        let object = self.objects.entry(path.to_owned()).or_insert_with(|| {
            self.created_objects += 1;
            let mut metadata = json!({"name": path.rsplit('/').next(), "uid": self.created_objects.to_string()});
            if let ["namespaces", namespace, _plural, _name] = segments(path)[..] {
                metadata["namespace"] = json!(namespace);
            }
            json!({"metadata": metadata})
        });
        merge(object, patch);
        // Only the journal has versions, so that other objects are equal to their snapshots once a change is undone.
        if path == JOURNAL {
            self.journal_writes += 1;
            object["metadata"]["resourceVersion"] = json!(self.journal_writes.to_string());
        }
        object.clone()
    }
}

fn has_finalizers(object: &Value) -> bool {
    object["metadata"]["finalizers"].as_array().is_some_and(|finalizers| !finalizers.is_empty())
}

/// Applies a JSON merge patch.
fn merge(target: &mut Value, patch: &Value) {
    let (Some(target_fields), Some(patch_fields)) = (target.as_object_mut(), patch.as_object()) else {
        return target.clone_from(patch);
    };
    for (key, value) in patch_fields {
        if value.is_null() {
            target_fields.remove(key);
        } else {
            merge(target_fields.entry(key).or_insert(json!({})), value);
        }
    }
}

/// Returns the parts of a path after its version.
fn segments(path: &str) -> Vec<&str> {
    path.split('/').skip_while(|segment| *segment != "v1").skip(1).collect()
}

fn is_collection(path: &str) -> bool {
    matches!(segments(path)[..], [_] | ["namespaces", _, _])
}

/// A collection without a namespace includes the objects of every namespace.
fn is_in_collection(object_path: &str, collection_path: &str) -> bool {
    match (&segments(object_path)[..], &segments(collection_path)[..]) {
        (["namespaces", _, plural, _name], [wanted]) => plural == wanted,
        _ => object_path.rsplit_once('/').is_some_and(|(parent, _name)| parent == collection_path),
    }
}
