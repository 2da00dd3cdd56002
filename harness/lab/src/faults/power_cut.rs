//! What makes a power cut more than a kill: the loss of every write that was not synced. This module also has
//! `power-cut` for the `containers` lab. On Kubernetes, [`super::node_power`] stops whole nodes.

use super::damage::DataFolders;
use super::fault::{Fault, FaultPlan, Start, Targets, names_of};
use super::open_fault::OpenFault;
use super::{Faults, undo::Undo};
use crate::backend::{Backend, MEMBER_DISK, NODE_DISK, Processes};
use crate::record::{Member, StepError};
use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use futures::future::{join_all, try_join_all};
use quorate_judge::history::FaultKind;
use quorate_spec::Nodes;

/// The magic numbers of overlayfs and tmpfs. Neither a container's own files nor those in memory outlast a node.
const VOLATILE_FILE_SYSTEMS: &str = "794c7630|1021994";

pub struct PowerCutMembers {
    targets: Targets,
    evidence: Option<String>,
}

impl PowerCutMembers {
    pub fn new(targets: Targets) -> Self {
        Self { targets, evidence: None }
    }
}

#[async_trait(?Send)]
impl Fault for PowerCutMembers {
    fn kind(&self) -> FaultKind {
        FaultKind::PowerCut
    }

    async fn plan(&mut self, lab: &dyn Backend, _faults: &Faults) -> Result<FaultPlan> {
        for Member { name, .. } in self.targets.iter() {
            lab.disk_of(name)?;
            let DataFolders { data, wal } = DataFolders::of(&lab.program(name)?.command());
            let is_on_disk = |folder: &str| folder.trim_start_matches('\'').starts_with(&format!("{MEMBER_DISK}/"));
            ensure!(
                is_on_disk(&data) && is_on_disk(&wal),
                "{name} keeps data outside {MEMBER_DISK}, where a power cut would lose nothing"
            );
        }
        let undos = self.targets.iter().map(|member| Undo::start_program(&member.name)).collect();
        Ok(FaultPlan::new(&self.targets, Start::BeforeInjection, undos))
    }

    async fn inject(&mut self, lab: &dyn Backend, _open: &mut OpenFault) -> Result<()> {
        let cut = async |member: &Member| {
            let program = lab.program(&member.name)?;
            // Docker would send SIGTERM first, on which etcd flushes its database.
            program.shell().run(&Processes::signal_script(member, "KILL")).await?;
            lab.view().mark_killed(member);
            program.stop(0).await
        };
        try_join_all(self.targets.iter().map(cut)).await?;
        self.evidence = Some(lose_unsynced_writes(lab, &names_of(&self.targets)).await?);
        Ok(())
    }

    async fn prove(&self, _lab: &dyn Backend) -> Result<String> {
        self.evidence.clone().context("no disk has lost a write")
    }

    async fn complete(&mut self, lab: &dyn Backend, faults: &mut Faults) -> Result<(), StepError> {
        faults.power_was_cut(lab, &names_of(&self.targets));
        try_join_all(self.targets.iter().map(async |member| lab.program(&member.name)?.restart().await)).await?;
        faults.end_latest(lab);
        self.targets.iter().for_each(|member| faults.program_was_started(lab, &member.name));
        Ok(())
    }
}

/// Syncs every disk that can lose power, as the kernel would within about half a minute. A power cut then meets a cluster
/// that has been running for a while, and not one whose first start is still only in memory.
pub async fn sync_disks(lab: &dyn Backend) -> Result<()> {
    let owners = match lab.nodes() {
        Some(nodes) => nodes.list(Nodes::All)?.into_iter().map(|node| node.name).collect(),
        None => names_of(&lab.view().members()),
    };
    let disks = Vec::from_iter(owners.iter().filter_map(|owner| lab.disk_of(owner).ok()));
    try_join_all(disks.iter().map(|disk| disk.sync())).await.map(drop)
}

/// Makes the lab's own changes to a member's files outlast a power cut.
pub(super) async fn sync_disk_of(lab: &dyn Backend, member: &Member) -> Result<()> {
    match lab.disk_of(member.node.as_ref().unwrap_or(&member.name)) {
        Ok(disk) => disk.sync().await,
        Err(_) => Ok(()),
    }
}

/// Drops the unsynced writes of these stopped members or nodes, and returns the evidence.
pub(super) async fn lose_unsynced_writes(lab: &dyn Backend, owners: &[String]) -> Result<String> {
    // Each is left to finish, so that no disk stays unmounted.
    let outcomes = join_all(owners.iter().map(async |owner| lab.disk_of(owner)?.lose_unsynced_writes().await)).await;
    outcomes.into_iter().collect::<Result<()>>()?;
    Ok(format!("an unsynced write is gone from the disk of {}", owners.join(", ")))
}

/// Fails unless cutting the power of `nodes` would lose the members' unsynced writes.
///
/// Only a member that has opened its files shows where they are. So this looks at every such member, on any node.
pub(super) async fn check_nodes_can_lose_power(lab: &dyn Backend, faults: &Faults, nodes: &[String]) -> Result<()> {
    for node in nodes {
        lab.disk_of(node)?;
    }
    let members = lab.view().members();
    let on_disk = join_all(members.iter().map(|member| is_data_on_node_disk(lab, member))).await;
    for (member, is_on_disk) in members.iter().zip(on_disk) {
        let Ok(is_on_disk) = is_on_disk else { continue };
        ensure!(
            is_on_disk,
            "{} keeps its data where a power cut would lose nothing; use a claim of the default StorageClass, an \
             `emptyDir`, or a `hostPath` under /var/lib/quorate/volumes",
            member.name
        );
        faults.has_found_data_on_disks.set(true);
    }
    ensure!(
        members.is_empty() || faults.has_found_data_on_disks.get(),
        "no member has its files open, so nothing shows that a power cut would reach them"
    );
    Ok(())
}

async fn is_data_on_node_disk(lab: &dyn Backend, member: &Member) -> Result<bool> {
    let processes = Processes::require(lab.shell(member).await?, member).await?;
    let DataFolders { data, wal } = DataFolders::opened_by(&processes).await?;
    let script = format!(
        "disk=$(stat -c %d /proc/1/root{NODE_DISK})
        for folder in {data}/member/snap {wal}; do
          device=$(stat -c %d \"$folder\"); type=$(stat -f -c %t \"$folder\")
          case $type in {VOLATILE_FILE_SYSTEMS}) ;; *) [ $device = $disk ] || echo elsewhere ;; esac
        done"
    );
    Ok(processes.shell.run(&script).await?.trim().is_empty())
}
