//! Objects in a lab's Kubernetes API.

use crate::record::Member;
use anyhow::Result;
use async_trait::async_trait;
use quorate_spec::{ObjectExpectation, Patch};
use serde_json::{Map, Value};

/// The `data` of a Secret: base64 values by key.
pub type SecretData = Map<String, Value>;

/// In a user's cluster, the methods refuse to change an object that does not belong to Quorate.
#[async_trait(?Send)]
pub trait ObjectControl {
    fn client(&self) -> kube::Client;

    /// Returns the scenario's namespace, which is the default for every object.
    fn namespace(&self) -> &'static str;

    /// Applies the objects in order. An unknown field is an error.
    async fn apply(&self, objects: &[Value]) -> Result<()>;

    /// Merges `merge` into the object that `patch` names.
    async fn patch(&self, patch: &Patch, merge: Value) -> Result<()>;

    /// Deletes the objects in reverse order, and waits until each is gone. A missing object is an error.
    async fn delete(&self, objects: &[Value]) -> Result<()>;

    /// Returns the stored object with the kind, namespace and name of `object`, if there is one.
    async fn get(&self, object: &Value) -> Result<Option<Value>>;

    /// Returns each matching object, as `Kind name` and its content.
    async fn find(&self, wanted: &ObjectExpectation) -> Result<Vec<(String, Value)>>;

    /// Fails unless the API server's `/readyz` succeeds. The error lists the failing checks, or says why there was no
    /// answer.
    async fn readiness(&self) -> Result<()>;

    /// Returns the data of a Secret in the scenario's namespace, or `None` if there is no such Secret.
    async fn secret(&self, name: &str) -> Result<Option<SecretData>>;

    /// Sets keys of a Secret. A null value removes its key.
    async fn patch_secret(&self, name: &str, data: &SecretData) -> Result<()>;

    /// Deletes a Secret, if it exists.
    async fn delete_secret(&self, name: &str) -> Result<()>;

    /// Makes the kubelets of these pods refresh their Secret and ConfigMap volumes now, and not up to a minute later.
    async fn refresh_volumes(&self, pods: &[Member]) -> Result<()>;
}
