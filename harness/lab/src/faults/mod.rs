//! Things broken on purpose. Each fault proves that it took effect, and leaves its undo on a stack.

mod certificate;
mod corefile;
mod data;
mod disk;
mod dns;
mod members;
mod membership;
mod node;
mod objects;
mod packets;
mod process;
mod proof;
mod shaping;
mod snapshot;

pub use data::Damage;
pub(crate) use objects::set_taint;
pub use proof::PendingProof;
pub use shaping::Shape;

use crate::containers::DNS;
use crate::lab::Inner;
use crate::{Lab, Member};
use anyhow::Result;
use futures::future::{LocalBoxFuture, try_join_all};
use quorate_judge::history::{Event, Micros};
use std::rc::Rc;

/// The faults of one scenario.
#[derive(Default)]
pub struct Faults {
    /// The step that is running.
    pub step: usize,
    /// When a fault was last applied or undone.
    pub moment: Micros,
    count: u32,
    shapers: u32,
    snapshots: std::collections::HashMap<String, snapshot::Snapshot>,
    /// The name of the target's latest backup.
    backup: Option<String>,
    open: Vec<(u32, Undo)>,
    pending_proof: Option<PendingProof>,
    /// Nodes that have been restarted, and when, but that have not been waited for.
    booting: Vec<(String, jiff::Timestamp)>,
}

type Action = Box<dyn for<'a> Fn(&'a Lab) -> LocalBoxFuture<'a, Result<()>>>;

enum Undo {
    /// In `containers`, stops each program, runs its script, and starts it again. On Kubernetes that is the target's job.
    /// A member that is removed for good is taken off the list.
    Restart(Vec<(String, String)>),
    /// Starts nodes, and uncordons them if they were drained.
    Nodes {
        names: Vec<String>,
        uncordon: bool,
    },
    Corefile(corefile::Undo),
    By(Action),
}

impl Undo {
    fn by(action: impl AsyncFn(&Lab) -> Result<()> + 'static) -> Self {
        let action = Rc::new(action);
        Self::By(Box::new(move |lab| {
            let action = action.clone();
            Box::pin(async move { action(lab).await })
        }))
    }

    /// Runs a script beside each member. Its node may have restarted since, and so have undone the fault already.
    fn scripts(scripts: impl Iterator<Item = (Member, String)>) -> Self {
        let scripts: Vec<_> = scripts.collect();
        Self::by(async move |lab| run_scripts(lab, &scripts).await)
    }

    fn restart(members: &[Member]) -> Self {
        Self::Restart(members.iter().map(|member| (member.name.clone(), "true".to_owned())).collect())
    }
}

async fn run_scripts(lab: &Lab, scripts: &[(Member, String)]) -> Result<()> {
    try_join_all(scripts.iter().map(async |(member, script)| lab.shell(member).await?.run(script).await))
        .await
        .map(drop)
}

impl Faults {
    /// Records that a fault has just been applied.
    fn applied(&mut self, lab: &Lab, kind: &str, members: &[Member], undo: Undo) -> u32 {
        let fault = self.began(lab, kind, members);
        self.open.push((fault, undo));
        fault
    }

    /// The same, for a disturbance that ends by itself and so has no undo.
    fn began(&mut self, lab: &Lab, kind: &str, members: &[Member]) -> u32 {
        self.count += 1;
        let (fault, step, members) =
            (self.count, self.step, members.iter().map(|member| member.name.clone()).collect());
        self.moment = lab.recorder.record(Event::FaultInjected { fault, step, kind: kind.into(), members });
        fault
    }

    fn ended(&mut self, lab: &Lab, fault: u32) {
        self.moment = lab.recorder.record(Event::FaultHealed { fault });
    }

    /// The nodes that are off, or starting, on purpose.
    pub fn stopped_nodes(&self) -> Vec<String> {
        let nodes = self
            .open
            .iter()
            .filter_map(|(_, undo)| if let Undo::Nodes { names, .. } = undo { Some(names) } else { None });
        nodes.flatten().chain(self.booting.iter().map(|(node, _)| node)).cloned().collect()
    }

    /// Undoes the latest fault that is still open. It stays on the stack until that has worked.
    pub async fn heal_last(&mut self, lab: &Lab) -> Result<()> {
        self.await_nodes(lab).await?;
        let Some((fault, undo)) = self.open.last() else { return Ok(()) };
        match (undo, &lab.inner) {
            (Undo::Restart(programs), Inner::Containers(containers)) => {
                try_join_all(programs.iter().map(async |(name, script)| {
                    let service = containers.service(name)?;
                    service.stop(0).await?;
                    service.shell.run(script).await?;
                    // A Corefile that is stored while CoreDNS starts would be loaded without a word.
                    if name == DNS { corefile::restart(lab).await.map(drop) } else { service.restart().await }
                }))
                .await?;
            }
            (Undo::Restart(_), Inner::Kind(_)) => {
                self.open.pop();
                return Ok(());
            }
            (Undo::Nodes { names, uncordon }, _) => node::bring_back(lab, names, *uncordon).await?,
            (Undo::Corefile(undo), _) => undo.run(lab).await?,
            (Undo::By(action), _) => action(lab).await?,
        }
        let fault = *fault;
        self.open.pop();
        self.ended(lab, fault);
        Ok(())
    }

    pub async fn heal_all(&mut self, lab: &Lab) -> Result<()> {
        self.await_nodes(lab).await?;
        while !self.open.is_empty() {
            self.heal_last(lab).await?;
        }
        Ok(())
    }

    /// Heals what a lab that will be used again needs healed.
    pub async fn heal_for_reuse(&mut self, lab: &Lab) -> Result<()> {
        if matches!(lab.inner, Inner::Kind(_)) { self.heal_all(lab).await } else { Ok(()) }
    }
}
