//! How faults are taken back. An undo is data. It is safe to run twice, and also if its change was never made.

use super::certificate::{self, EarlierSecret};
use super::{Faults, corefile, damage, fill_disk, lose_node, object_store, power_cut, withdraw};
use crate::backend::{Backend, DNS_PROGRAM, Deployment, JournalEntry, Limit, Processes};
use crate::net::pki::{CertificateLocation, Credentials};
use crate::record::Member;
use anyhow::{Context, Result};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Taint;
use parking_lot::Mutex;
use quorate_spec::Activation;
use serde_json::Value;
use std::mem::discriminant;
use std::sync::Arc;

#[derive(Clone)]
pub(super) enum Undo {
    /// Runs a script in the shell that [`Backend::shell`] returns for `place`.
    RunScript {
        place: Member,
        script: String,
    },
    /// Kills a program, runs `script` beside it if there is one, and starts the program again.
    RestartProgram {
        name: String,
        script: Option<String>,
    },
    /// Sends SIGCONT to a member's container, unless a `pause` other than `fault` also holds the member.
    Resume {
        member: Member,
        fault: u32,
    },
    RemoveStartHook {
        program: String,
        fault: u32,
    },
    /// Takes a fault's limit off a program. Starts the program if a memory limit has had it killed.
    RemoveLimit {
        limit: Limit,
        program: String,
        fault: u32,
    },
    /// Syncs a member's disk, if that can lose power.
    SyncDisk(Member),
    /// Runs `script` and starts the member again, if the member exits on its damaged files.
    RepairIfExited {
        member: String,
        script: String,
    },
    RemoveShaper {
        name: String,
    },
    /// Deletes the files with which `fault` filled a disk. Starts the member if it has exited, unless `stays_down`.
    FreeDisk {
        member: Member,
        fault: u32,
        stays_down: bool,
    },
    /// Flips the last bit of every copy of `damaged_text` in a member's database.
    RepairText {
        member: String,
        damaged_text: String,
    },
    InstallCertificate {
        location: CertificateLocation,
        credentials: Credentials,
    },
    RestoreSecret(EarlierSecret),
    /// Stores `text` again, without the blocks that `fault` added, and activates it.
    RestoreCorefile {
        fault: u32,
        text: String,
        activation: Activation,
    },
    /// Puts the records that `fault` hid back into the zone.
    PublishRecords {
        fault: u32,
    },
    StartNode {
        node: String,
    },
    /// Deletes the volumes of a lost node and their claims, unless Kubernetes lists the node.
    DeleteLostVolumes {
        node: String,
    },
    Uncordon {
        node: String,
    },
    Untaint {
        nodes: Vec<String>,
        taint: Taint,
    },
    /// Scales a Deployment back to the replicas that it had.
    Scale(Deployment),
    /// Applies each of these stored objects again, if it was deleted.
    RestoreObjects(Vec<Value>),
    /// Removes the S3 store's quota, and waits until the store accepts uploads.
    OpenObjectStore,
}

impl Undo {
    /// Returns the entry with which another process could undo the same change in a user's cluster.
    pub fn journal_entry(&self) -> Option<JournalEntry> {
        match self.clone() {
            Self::StartNode { node } => Some(JournalEntry::Start { node }),
            Self::Uncordon { node } => Some(JournalEntry::Uncordon { node }),
            Self::Untaint { nodes, taint } => Some(JournalEntry::Untaint { nodes, taint }),
            Self::Scale(Deployment { namespace, name, replicas }) => {
                (replicas > 0).then_some(JournalEntry::Scale { namespace, name, replicas })
            }
            // The backend journals each Corefile that it stores, and each node on which it opens a shell.
            Self::RestoreCorefile { .. } | Self::RunScript { .. } => None,
            // These change only the scenario's own pods and objects, which the clean-up deletes.
            Self::Resume { .. } | Self::RestoreSecret(_) | Self::RestoreObjects(_) | Self::OpenObjectStore => None,
            // No fault that is allowed in a user's cluster changes these.
            Self::RestartProgram { .. }
            | Self::RemoveStartHook { .. }
            | Self::RemoveLimit { .. }
            | Self::SyncDisk(_)
            | Self::RepairIfExited { .. }
            | Self::RemoveShaper { .. }
            | Self::FreeDisk { .. }
            | Self::DeleteLostVolumes { .. }
            | Self::RepairText { .. }
            | Self::InstallCertificate { .. }
            | Self::PublishRecords { .. } => None,
        }
    }

    /// Returns the undo of a fault that ended a program, and changed none of its files.
    pub fn start_program(name: &str) -> Self {
        Self::RestartProgram { name: name.to_owned(), script: None }
    }

    /// Whether this is [`Self::start_program`] for that program.
    pub fn only_starts(&self, program: &str) -> bool {
        matches!(self, Self::RestartProgram { name, script: None } if name == program)
    }

    /// Returns where this undo puts a certificate back.
    pub fn certificate_location(&self) -> Option<&CertificateLocation> {
        let (Self::InstallCertificate { location, .. } | Self::RestoreSecret(EarlierSecret { location, .. })) = self
        else {
            return None;
        };
        Some(location)
    }

    pub fn uncordons(&self, name: &str) -> bool {
        matches!(self, Self::Uncordon { node } if node == name)
    }

    pub fn node_to_start(&self) -> Option<&str> {
        if let Self::StartNode { node } = self { Some(node) } else { None }
    }

    async fn run(&self, lab: &dyn Backend, faults: &Faults) -> Result<()> {
        match self {
            Self::RunScript { place, script } => lab.shell(place).await?.run(script).await.map(drop),
            Self::RestartProgram { name, script } => restart_program(lab, name, script.as_deref()).await,
            Self::Resume { member, fault } if faults.is_paused(lab, member, Some(*fault)) => Ok(()),
            Self::Resume { member, .. } => {
                lab.shell(member).await?.run(&Processes::signal_script(member, "CONT")).await.map(drop)
            }
            Self::RemoveStartHook { program, fault } => {
                lab.program(program).map(|program| program.remove_start_hook(*fault))
            }
            Self::RemoveLimit { limit, program, fault } => remove_limit(lab, program, *fault, *limit).await,
            Self::SyncDisk(member) => power_cut::sync_disk_of(lab, member).await,
            Self::RepairIfExited { member, script } => {
                if damage::has_exited_on_damage(lab, faults, member).await {
                    restart_program(lab, member, Some(script)).await?;
                    faults.lost_synced_writes.borrow_mut().remove(member);
                }
                Ok(())
            }
            Self::RemoveShaper { name } => {
                lab.context().shapers.as_ref().context("this lab has no shapers")?.remove(name).await
            }
            Self::FreeDisk { member, fault, stays_down } => fill_disk::free(lab, member, *fault, *stays_down).await,
            Self::RepairText { member, damaged_text } => damage::repair_text(lab, member, damaged_text).await,
            Self::InstallCertificate { location, credentials } => {
                certificate::install(lab, location, credentials).await
            }
            Self::RestoreSecret(earlier) => earlier.restore(lab).await,
            Self::RestoreCorefile { fault, text, activation } => {
                corefile::restore(lab, &faults.templates, *fault, text, *activation).await
            }
            Self::PublishRecords { fault } => {
                let zone = lab.require_programs()?.zone();
                zone.set_hidden(*fault, Vec::new());
                zone.await_loaded(zone.write().await?).await.map(drop)
            }
            Self::StartNode { node } => {
                let nodes = lab.require_nodes()?;
                let started = jiff::Timestamp::now();
                nodes.start(node).await?;
                if faults.is_cut_off(node) { Ok(()) } else { nodes.await_kubelet(node, started).await }
            }
            Self::DeleteLostVolumes { node } => lose_node::delete_volumes(lab, node).await,
            Self::Uncordon { node } if faults.has_several_drains(node) => Ok(()),
            Self::Uncordon { node } => lab.require_nodes()?.set_cordoned(node, false).await,
            Self::Untaint { nodes, taint } => {
                let control = lab.require_nodes()?;
                try_join_all(nodes.iter().map(|node| control.set_taint(node, taint, false))).await.map(drop)
            }
            Self::Scale(deployment) => {
                let pods = lab.require_pods()?;
                pods.scale(deployment, deployment.replicas).await?;
                pods.await_replicas(deployment, deployment.replicas).await
            }
            Self::RestoreObjects(objects) => withdraw::restore(lab, objects).await,
            Self::OpenObjectStore => object_store::open(lab).await,
        }
    }
}

async fn restart_program(lab: &dyn Backend, name: &str, script: Option<&str>) -> Result<()> {
    let program = lab.program(name)?;
    program.stop(0).await?;
    if let Some(script) = script {
        program.shell().run(script).await?;
        power_cut::sync_disk_of(lab, program.member()).await?;
    }
    // The next step may store a Corefile, and CoreDNS logs nothing about one that is stored while it starts.
    if name == DNS_PROGRAM { corefile::restart_dns(lab).await.map(drop) } else { program.restart().await }
}

async fn remove_limit(lab: &dyn Backend, name: &str, fault: u32, limit: Limit) -> Result<()> {
    let program = lab.program(name)?;
    program.set_limit(fault, None).await?;
    let was_killed = lab.view().pods().iter().any(|pod| pod.name == name && pod.ran_out_of_memory());
    if was_killed && matches!(limit, Limit::Memory(_)) { program.restart().await } else { Ok(()) }
}

/// Runs a fault's undos, the latest first. Consecutive undos of the same variant run concurrently, so that members heal
/// at the same time.
pub(super) async fn run_all(undos: &[Undo], lab: &dyn Backend, faults: &Faults) -> Result<()> {
    // `RepairText` stops a member that still serves, so running several at once could lose the quorum.
    let run_together =
        |one: &Undo, next: &Undo| discriminant(one) == discriminant(next) && !matches!(one, Undo::RepairText { .. });
    for group in undos.chunk_by(run_together).rev() {
        try_join_all(group.iter().map(|undo| undo.run(lab, faults))).await?;
    }
    Ok(())
}

/// The undos of one open fault. Clones share the list, so that a task that applies the fault to a new pod can add
/// undos.
#[derive(Clone)]
pub(super) struct UndoList(Arc<Mutex<Vec<Undo>>>);

impl UndoList {
    pub fn new(undos: Vec<Undo>) -> Self {
        Self(Arc::new(Mutex::new(undos)))
    }

    /// Call this before making the change that `undo` takes back.
    pub fn push(&self, undo: Undo) {
        self.0.lock().push(undo);
    }

    /// Removes the undos that `is_obsolete` accepts, and returns whether there were any.
    pub fn remove(&self, is_obsolete: impl Fn(&Undo) -> bool) -> bool {
        self.0.lock().extract_if(.., |undo| is_obsolete(undo)).count() > 0
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    pub fn to_vec(&self) -> Vec<Undo> {
        self.0.lock().clone()
    }
}
