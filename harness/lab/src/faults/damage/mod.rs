//! `wipe`, `corrupt`, `truncate` and `tear-wal`: members restart with their data deleted or damaged.

mod files;
mod tails;

pub(super) use files::DataFolders;
pub use tails::TailLoss;

use super::fault::{CALL_LIMIT, Fault, FaultPlan, Start, Targets};
use super::fill_disk::{refill_script, undo_refill_script};
use super::open_fault::OpenFault;
use super::power_cut::sync_disk_of;
use super::tracking::hold::processes_of;
use super::{Faults, undo::Undo};
use crate::backend::{Backend, GRACE_SECONDS, Processes, Program, Shell};
use crate::host::wait;
use crate::record::{Member, StepError};
use anyhow::{Result, ensure};
use async_trait::async_trait;
use files::Damage;
use futures::future::try_join_all;
use quorate_judge::history::{FaultKind, PodState};
use quorate_spec::Corruption;
use std::sync::Arc;
use std::time::Duration;
use tails::Tail;

/// How long a member may take to either exit or follow a leader, once it has started on damaged files.
const START_LIMIT: Duration = Duration::from_secs(15);

/// A fault that deletes or damages members' data. In a lab that runs the members itself, healing restores the data. On
/// Kubernetes the fault ends with its step, and repairing the members is the target's job.
pub struct DamageData {
    targets: Targets,
    change: Change,
    members: Vec<DamagedMember>,
}

enum Change {
    Files(Damage),
    /// The member can still start, but lacks writes that it had synced.
    Tail(TailLoss),
}

struct DamagedMember {
    shell: Arc<dyn Shell>,
    folders: DataFolders,
    control: Control,
    tail: Tail,
}

/// How a member is kept from writing while its files are damaged.
enum Control {
    /// The program is stopped, and afterwards started again. The scripts `before` and `after` run before and after the
    /// damage.
    Program { program: Arc<dyn Program>, grace_seconds: i32, before: String, after: String },
    /// The processes get SIGSTOP, and afterwards SIGKILL.
    Pod(Processes),
}

impl DamageData {
    pub fn wipe(targets: Targets) -> Self {
        Self { targets, change: Change::Files(Damage::Wipe), members: Vec::new() }
    }

    pub fn corrupt(targets: Targets, how: &Corruption) -> Self {
        let flip_text = || Damage::FlipText(how.text.clone().unwrap_or_default());
        Self { targets, change: Change::Files(how.file.map_or_else(flip_text, Damage::overwrite)), members: Vec::new() }
    }

    pub fn lose_tail(targets: Targets, loss: TailLoss) -> Self {
        Self { targets, change: Change::Tail(loss), members: Vec::new() }
    }

    fn plan_for_programs(&mut self, lab: &dyn Backend, faults: &Faults) -> Result<Vec<Undo>> {
        let saved = format!("/lab/saved-{}", faults.next_number());
        let refill_reason = format!("damage{}", faults.next_number());
        let mut undos = Vec::new();
        for member in self.targets.iter() {
            let name = member.name.clone();
            let program = lab.program(&name)?;
            let shell = program.shell();
            let folders = DataFolders::of(&program.command());
            let after = match self.change {
                Change::Files(Damage::Wipe) => refill_script(faults, &name, &refill_reason),
                Change::Files(Damage::Overwrite { .. } | Damage::FlipText(_)) | Change::Tail(_) => "true".to_owned(),
            };
            let control = if let Change::Files(Damage::FlipText(text)) = &self.change {
                // A member with flipped text keeps voting, so restoring an older copy of its Raft log would be unsafe.
                // The undo flips the text back instead.
                undos.push(Undo::RepairText { member: name, damaged_text: files::flipped(text) });
                // Stop gracefully, so that etcd flushes every write to the database file, which is searched for the
                // text.
                let grace_seconds = faults.grace_seconds(lab, member);
                Control::Program { program, grace_seconds, before: "true".to_owned(), after }
            } else {
                let script = format!("{}; {}", undo_refill_script(&refill_reason), put_back_script(&folders, &saved));
                undos.push(match self.change {
                    Change::Files(_) => Undo::RestartProgram { name, script: Some(script) },
                    // A member that recovers acknowledges new entries, which the old copy would lose.
                    Change::Tail(_) => Undo::RepairIfExited { member: name, script },
                });
                Control::Program { program, grace_seconds: 0, before: save_script(&folders, &saved), after }
            };
            self.members.push(DamagedMember { shell, folders, control, tail: Tail::default() });
        }
        Ok(undos)
    }

    async fn plan_for_pods(&mut self, lab: &dyn Backend) -> Result<Vec<Undo>> {
        for processes in processes_of(lab, &self.targets).await? {
            let folders = DataFolders::opened_by(&processes).await?;
            self.members.push(DamagedMember {
                shell: processes.shell.clone(),
                folders,
                control: Control::Pod(processes),
                tail: Tail::default(),
            });
        }
        // These undos run only if the step fails partway. A stopped process must never resume on damaged files.
        let kill = |member: &Member| Undo::RunScript {
            place: member.clone(),
            script: Processes::signal_script(member, "KILL"),
        };
        Ok(self.targets.iter().map(kill).collect())
    }
}

#[async_trait(?Send)]
impl Fault for DamageData {
    fn kind(&self) -> FaultKind {
        match self.change {
            Change::Files(Damage::Wipe) => FaultKind::Wipe,
            Change::Files(Damage::Overwrite { .. } | Damage::FlipText(_)) => FaultKind::Corrupt,
            Change::Tail(TailLoss::TruncateWal | TailLoss::TruncateSnapshot) => FaultKind::Truncate,
            Change::Tail(TailLoss::TearWal) => FaultKind::TearWal,
        }
    }

    async fn plan(&mut self, lab: &dyn Backend, faults: &Faults) -> Result<FaultPlan> {
        let undos = match lab.programs() {
            Some(_) => self.plan_for_programs(lab, faults)?,
            None => self.plan_for_pods(lab).await?,
        };
        Ok(FaultPlan::new(&self.targets, Start::BeforeInjection, undos))
    }

    async fn inject(&mut self, lab: &dyn Backend, _open: &mut OpenFault) -> Result<()> {
        try_join_all(self.members.iter().map(DamagedMember::halt)).await?;
        let damages = self.members.iter().map(async |DamagedMember { shell, folders, tail, .. }| match &self.change {
            Change::Files(damage) => damage.apply(&**shell, folders).await,
            Change::Tail(loss) => tail.lose(*loss, &**shell, folders).await,
        });
        try_join_all(damages).await?;
        try_join_all(self.targets.iter().map(|member| sync_disk_of(lab, member))).await.map(drop)
    }

    async fn prove(&self, _lab: &dyn Backend) -> Result<String> {
        let proofs = self.members.iter().map(async |DamagedMember { shell, folders, tail, .. }| match &self.change {
            Change::Files(damage) => damage.prove(&**shell, folders).await,
            Change::Tail(loss) => tail.prove(*loss, &**shell, folders).await,
        });
        Ok(try_join_all(proofs).await?.join(", "))
    }

    async fn complete(&mut self, lab: &dyn Backend, faults: &mut Faults) -> Result<(), StepError> {
        if let Change::Tail(loss) = self.change {
            let keeps_log = loss == TailLoss::TruncateSnapshot;
            self.targets.iter().for_each(|member| faults.record_lost_synced_writes(lab, &member.name, keeps_log));
        }
        try_join_all(self.members.iter().map(DamagedMember::restart)).await?;
        if lab.programs().is_some() {
            self.targets.iter().for_each(|member| faults.program_was_started(lab, &member.name));
            // The time that the lab spent on saving the data must not count towards the member's recovery.
            faults.restart_clock(lab);
        } else {
            self.targets.iter().for_each(|member| lab.view().mark_killed(member));
            faults.end_latest(lab);
        }
        Ok(())
    }
}

impl DamagedMember {
    async fn halt(&self) -> Result<()> {
        match &self.control {
            Control::Program { program, grace_seconds, before, .. } => {
                program.stop(*grace_seconds).await?;
                self.shell.run(before).await.map(drop)
            }
            Control::Pod(processes) => processes.signal("STOP").await,
        }
    }

    async fn restart(&self) -> Result<()> {
        match &self.control {
            Control::Program { program, after, .. } => {
                self.shell.run(after).await?;
                program.clone().restart().await
            }
            Control::Pod(processes) => processes.signal("KILL").await,
        }
    }
}

/// Returns a script that copies a member's data to the folder `saved`, which appears only once it is complete.
fn save_script(DataFolders { data, wal }: &DataFolders, saved: &str) -> String {
    format!("mkdir {saved}.new; cp -a {data} {saved}.new/data; cp -a {wal} {saved}.new/wal; mv {saved}.new {saved}")
}

/// Returns a script that replaces a member's data by the copy in `saved`, if that copy was made.
fn put_back_script(DataFolders { data, wal }: &DataFolders, saved: &str) -> String {
    format!(
        "if [ -d {saved} ]; then rm -rf {data}; cp -a {saved}/data {data}; rm -rf {wal}; cp -a {saved}/wal {wal}; fi"
    )
}

/// Waits until a member that has started on damaged files has exited or follows a leader, and returns whether it has
/// exited. A member that has been removed, or that another fault keeps down, has not.
pub(super) async fn has_exited_on_damage(lab: &dyn Backend, faults: &Faults, name: &str) -> bool {
    let outcome = wait::until("the member to start", lab.recorder().allow_for_elections(START_LIMIT), || async {
        let Some(member) = lab.view().members().into_iter().find(|member| member.name == name) else {
            return Ok(false);
        };
        if lab.view().pods().iter().any(|pod| pod.name == name && pod.state == PodState::Exited) {
            return Ok(!faults.keeps_down(name));
        }
        let status = lab.etcd().call(&member, CALL_LIMIT, |mut client| async move { client.status().await }).await?;
        ensure!(status.leader() != 0, "it follows no leader");
        Ok(false)
    });
    outcome.await.unwrap_or(false)
}

/// Runs [`Undo::RepairText`], unless the member has been removed.
pub(super) async fn repair_text(lab: &dyn Backend, name: &str, damaged_text: &str) -> Result<()> {
    if !lab.view().members().iter().any(|member| member.name == name) {
        return Ok(());
    }
    let program = lab.program(name)?;
    program.stop(GRACE_SECONDS).await?;
    files::flip_text(&*program.shell(), &DataFolders::of(&program.command()), damaged_text).await?;
    sync_disk_of(lab, program.member()).await?;
    program.restart().await
}
