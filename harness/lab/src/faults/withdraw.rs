//! `withdraw`: objects are deleted until the fault is healed.

use super::fault::{Fault, FaultPlan, Start};
use super::open_fault::OpenFault;
use super::{Faults, undo::Undo};
use crate::backend::{Backend, values};
use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use quorate_judge::history::FaultKind;
use quorate_spec::Manifest;
use serde_json::Value;

/// The metadata fields that are kept when an object is recreated. The API server sets the rest.
const KEPT_METADATA: [&str; 5] = ["name", "namespace", "labels", "annotations", "ownerReferences"];

pub struct Withdraw {
    /// The objects as the step names them.
    named: Vec<Value>,
    /// The same objects as the API had them.
    stored: Vec<Value>,
}

impl Withdraw {
    pub fn new(manifest: &Manifest) -> Self {
        Self { named: manifest.objects().to_vec(), stored: Vec::new() }
    }
}

#[async_trait(?Send)]
impl Fault for Withdraw {
    fn kind(&self) -> FaultKind {
        FaultKind::Withdraw
    }

    async fn plan(&mut self, lab: &dyn Backend, _faults: &Faults) -> Result<FaultPlan> {
        self.named = values::fill(lab, self.named.clone(), None).await?;
        for object in &self.named {
            let stored = lab.api()?.get(object).await?;
            self.stored.push(stored.with_context(|| format!("cannot delete {}: it was not found", describe(object)))?);
        }
        let undo = Undo::RestoreObjects(self.stored.clone());
        Ok(FaultPlan::new(&[], Start::AfterInjection, vec![undo]))
    }

    async fn inject(&mut self, lab: &dyn Backend, _open: &mut OpenFault) -> Result<()> {
        lab.api()?.delete(&self.named).await
    }

    async fn prove(&self, lab: &dyn Backend) -> Result<String> {
        for object in &self.stored {
            ensure!(is_gone(lab, object).await?, "{} is still there", describe(object));
        }
        Ok(format!("{} gone", self.named.iter().map(describe).collect::<Vec<_>>().join(", ")))
    }
}

/// Whether a stored object has been deleted. An object that the target has recreated has a new UID, and counts as
/// deleted.
async fn is_gone(lab: &dyn Backend, stored: &Value) -> Result<bool> {
    let now = lab.api()?.get(stored).await?;
    Ok(now.is_none_or(|now| now["metadata"]["uid"] != stored["metadata"]["uid"]))
}

/// Runs [`Undo::RestoreObjects`]. An object that the target or a later step has created again is left as it is.
pub(super) async fn restore(lab: &dyn Backend, stored: &[Value]) -> Result<()> {
    for object in stored {
        if lab.api()?.get(object).await?.is_none() {
            lab.api()?.apply(&[without_server_fields(object.clone())]).await?;
        }
    }
    Ok(())
}

fn describe(object: &Value) -> String {
    let kind = object["kind"].as_str().unwrap_or_default();
    format!("{kind} {}", object["metadata"]["name"].as_str().unwrap_or_default())
}

fn without_server_fields(mut object: Value) -> Value {
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|key, _| KEPT_METADATA.contains(&key.as_str()));
    }
    if let Some(fields) = object.as_object_mut() {
        fields.remove("status");
    }
    object
}
