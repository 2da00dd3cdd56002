//! What puts a user's cluster back. Each undo can be run by any process, and any number of times.

use super::journal::DEFINITION;
use crate::faults::set_taint;
use crate::host::wait;
use crate::images::Images;
use crate::kubernetes::{Id, Objects, api_error, ignore_status, shell_in, status_of};
use anyhow::{Result, ensure};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Node, Taint};
use kube::Api;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams};
use kube::core::GroupVersionKind;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Undo {
    Start {
        node: String,
    },
    Unfilter {
        node: String,
    },
    Uncordon {
        node: String,
    },
    Untaint {
        nodes: Vec<String>,
        taint: Taint,
    },
    /// Only while the Corefile is one that the run has `written`, as someone may have mended it since.
    Corefile {
        text: String,
        written: Vec<String>,
    },
    /// Of a Deployment that has none.
    Scale {
        namespace: String,
        name: String,
        replicas: i32,
    },
    /// Of the scenario's namespace.
    Empty {
        kept: BTreeSet<Id>,
    },
    /// Of an object that has no namespace.
    Delete {
        kind: String,
        name: String,
    },
}

impl fmt::Display for Undo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Start { node } => write!(f, "start {node}"),
            Self::Unfilter { node } => write!(f, "take the packet filters off {node}"),
            Self::Uncordon { node } => write!(f, "uncordon {node}"),
            Self::Untaint { taint, .. } => write!(f, "take the taint {} off the nodes", taint.key),
            Self::Corefile { .. } => write!(f, "put the Corefile back"),
            Self::Scale { name, replicas, .. } => write!(f, "scale {name} to {replicas}"),
            Self::Empty { .. } => write!(f, "delete the scenario's objects"),
            Self::Delete { kind, name } => write!(f, "delete {kind} {name}"),
        }
    }
}

impl Undo {
    /// Faults go first. An operator needs its cluster roles until its own objects are gone.
    pub(super) fn phase(&self) -> u8 {
        match self {
            Self::Empty { .. } => 1,
            Self::Delete { .. } => 2,
            _ => 0,
        }
    }

    pub(super) async fn run(&self, objects: &Objects, images: &Images) -> Result<()> {
        let client = objects.client.clone();
        match self {
            Self::Start { node } => images.docker()?.start_unless_running(node).await?,
            Self::Unfilter { node } if images.docker()?.is_running(node).await? => {
                let shell = shell_in(images, node).await?;
                let tables = "nft list tables | grep -o 'quorate_[0-9a-f]*' || true";
                let removed =
                    shell.run(&format!("for table in $({tables}); do nft delete table ip $table; done")).await;
                images.docker()?.remove(&shell.container).await.and(removed)?;
            }
            Self::Unfilter { .. } => {}
            Self::Uncordon { node } => ignore_status(404, Api::<Node>::all(client).uncordon(node).await)?,
            Self::Untaint { nodes, taint } => {
                for node in nodes {
                    match Api::<Node>::all(client.clone()).get(node).await {
                        Err(gone) if status_of(&gone) == Some(404) => {}
                        _ => set_taint(objects, node, taint, false).await?,
                    }
                }
            }
            Self::Corefile { text, written } => match objects.corefile().await? {
                now if now == *text || !written.contains(&now) => objects.unmark_dns().await?,
                _ => {
                    objects.store_corefile(text).await?;
                    objects.restart_dns().await?;
                }
            },
            Self::Scale { namespace, name, replicas } => {
                let api: Api<Deployment> = Api::namespaced(client, namespace);
                if api.get_opt(name).await?.and_then(|found| found.spec?.replicas) == Some(0) {
                    api.patch(name, &PatchParams::default(), &Patch::Merge(json!({"spec": {"replicas": replicas}})))
                        .await?;
                }
            }
            Self::Empty { kept } => objects.delete_all_but(kept).await?,
            Self::Delete { kind, name } => {
                let api = objects.api(kind, None, None).await?;
                if kind == DEFINITION && is_in_use(objects, api.get_opt(name).await?).await? {
                    images.progress.say(format!("leaving {name}, as someone has begun to use it"));
                    return Ok(());
                }
                ignore_status(404, api.delete(name, &DeleteParams::background()).await)?;
                wait::until(&format!("{kind} {name} to go"), Duration::from_mins(1), || async {
                    ensure!(api.get_opt(name).await?.is_none(), "it is still there");
                    Ok(())
                })
                .await?;
            }
        }
        Ok(())
    }
}

/// Whether a definition has objects, which would go with it.
async fn is_in_use(objects: &Objects, definition: Option<DynamicObject>) -> Result<bool> {
    let Some(spec) = definition.map(|definition| definition.data["spec"].clone()) else { return Ok(false) };
    let served =
        spec["versions"].as_array().into_iter().flatten().find(|version| version["served"] == true).unwrap_or(&spec);
    let [group, version, kind, plural] =
        [&spec["group"], &served["name"], &spec["names"]["kind"], &spec["names"]["plural"]]
            .map(|text| text.as_str().unwrap_or_default());
    let resource = ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural);
    let api = Api::<DynamicObject>::all_with(objects.client.clone(), &resource);
    // The first request for a kind sets its cache up, and is told to come again.
    let found = wait::until(plural, Duration::from_secs(10), || async {
        api.list(&ListParams::default().limit(1)).await.map_err(api_error)
    });
    Ok(!found.await?.items.is_empty())
}
