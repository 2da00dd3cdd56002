//! What a target leaves behind when its cluster is deleted.

use super::{Kubernetes, inventory};
use crate::lab::Lab;
use anyhow::{Context, Result};
use kube::ResourceExt;
use kube::api::DynamicObject;
use std::collections::BTreeSet;

/// Keeping data after a deletion is a choice, and no mistake.
const KEPT: [&str; 3] = ["PersistentVolumeClaim", "PersistentVolume", "VolumeAttachment"];

impl Lab {
    /// What was made since the target was installed, and not by the lab or for something that was there by then.
    pub async fn leftovers(&self) -> Result<Vec<String>> {
        let kubernetes = self.kubernetes()?;
        let mut excused = kubernetes.installed.get().context("the cluster was not deleted")?.clone();
        let mut left = kubernetes.objects_with_kinds().await?;
        let written = kubernetes.cluster.objects.written.lock().expect("no client panics");
        // Before 1.24, Kubernetes gives each service account a token, which names it in an annotation.
        let is_token = |object: &DynamicObject| object.annotations().contains_key("kubernetes.io/service-account.uid");
        while let Some(index) = left.iter().position(|(_, object)| {
            let owners = object.owner_references().iter().map(|owner| &owner.uid);
            owners.chain(&object.metadata.uid).any(|uid| excused.contains(uid))
        }) {
            excused.extend(left.swap_remove(index).1.uid());
        }
        left.retain(|(kind, object)| {
            !KEPT.contains(&kind.as_str()) && !is_token(object) && !written.contains(&object.uid().unwrap_or_default())
        });
        let describe = |(kind, object): &(String, DynamicObject)| {
            let elsewhere = object.namespace().filter(|namespace| namespace != kubernetes.cluster.objects.namespace);
            let namespace = elsewhere.map_or(String::new(), |namespace| format!("{namespace}/"));
            format!("{kind} {namespace}{}", object.name_any())
        };
        let names: BTreeSet<String> = left.iter().map(describe).collect();
        Ok(names.into_iter().collect())
    }
}

impl Kubernetes {
    /// Every object of the cluster, with its kind. On a user's cluster, only those in the scenario's namespace.
    pub(crate) async fn objects_with_kinds(&self) -> Result<Vec<(String, DynamicObject)>> {
        let kinds = self.cluster.objects.lasting_kinds().await?;
        let all = inventory::list(&self.cluster.objects, &kinds).await?.into_iter();
        Ok(all.map(|(index, object)| (kinds[index].0.kind.clone(), object)).collect())
    }
}
