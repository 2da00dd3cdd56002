//! What puts a user's cluster back. Each undo can be run by any process, and any number of times.

use crate::containers::DNS;
use crate::faults::set_taint;
use crate::images::Images;
use crate::kind::{Id, Objects, shell_in, status_of, unless};
use crate::wait;
use anyhow::{Result, ensure};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Node, Taint};
use kube::Api;
use kube::api::{DeleteParams, Patch, PatchParams};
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
    Corefile {
        text: String,
    },
    ScaleDns {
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
            Self::ScaleDns { replicas } => write!(f, "scale CoreDNS to {replicas}"),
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
            Self::Uncordon { node } => unless(404, Api::<Node>::all(client).uncordon(node).await)?,
            Self::Untaint { nodes, taint } => {
                for node in nodes {
                    match Api::<Node>::all(client.clone()).get(node).await {
                        Err(gone) if status_of(&gone) == Some(404) => {}
                        _ => set_taint(objects, node, taint, false).await?,
                    }
                }
            }
            Self::Corefile { text } if objects.corefile().await? == *text => objects.unmark_dns().await?,
            Self::Corefile { text } => {
                objects.store_corefile(text).await?;
                objects.restart_dns().await?;
            }
            Self::ScaleDns { replicas } => {
                let patch = Patch::Merge(json!({"spec": {"replicas": replicas}}));
                Api::<Deployment>::namespaced(client, "kube-system")
                    .patch(DNS, &PatchParams::default(), &patch)
                    .await?;
            }
            Self::Empty { kept } => objects.delete_all_but(kept).await?,
            Self::Delete { kind, name } => {
                let api = objects.api(kind, None, None).await?;
                unless(404, api.delete(name, &DeleteParams::background()).await)?;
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
