//! Things broken on purpose. Each fault proves that it took effect, and leaves its undo on a stack.

mod corefile;
mod node;
mod partition;
mod process;
mod snapshot;

use crate::lab::Inner;
use crate::{Lab, Member};
use anyhow::Result;
use futures::future::try_join_all;
use quorate_judge::history::{Event, Micros};

/// The faults of one scenario.
#[derive(Default)]
pub struct Faults {
    /// The step that is running.
    pub step: usize,
    /// When a fault was last applied or undone.
    pub moment: Micros,
    count: u32,
    snapshots: std::collections::HashMap<String, snapshot::Snapshot>,
    open: Vec<(u32, Undo)>,
    /// Nodes that have been restarted, and when, but that have not been waited for.
    booting: Vec<(String, jiff::Timestamp)>,
}

enum Undo {
    /// Starts members of the `containers` lab again. On Kubernetes that is the target's job.
    Restart(Vec<String>),
    /// Runs a script beside each member. Its node may have restarted since, and so have undone the fault already.
    Scripts(Vec<(Member, String)>),
    /// Starts nodes, and uncordons them if they were drained.
    Nodes {
        names: Vec<String>,
        uncordon: bool,
    },
    Corefile(corefile::Undo),
}

impl Faults {
    /// Records that a fault has just been applied.
    fn applied(&mut self, lab: &Lab, kind: &str, members: &[Member], undo: Undo) -> u32 {
        self.count += 1;
        let members = members.iter().map(|member| member.name.clone()).collect();
        self.moment = lab.recorder.record(Event::FaultInjected {
            fault: self.count,
            step: self.step,
            kind: kind.to_owned(),
            members,
        });
        self.open.push((self.count, undo));
        self.count
    }

    /// Records the proof of the latest fault, and passes on the lack of one.
    fn proved(&self, lab: &Lab, proof: Result<String>) -> Result<()> {
        let evidence = proof.as_ref().map_or_else(|error| format!("{error:#}"), Clone::clone);
        lab.recorder.record(Event::FaultProof { fault: self.count, effective: proof.is_ok(), evidence });
        proof.map(drop).map_err(|error| error.context("the fault did not take effect"))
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
            (Undo::Scripts(scripts), _) => {
                try_join_all(scripts.iter().map(async |(member, script)| lab.shell(member).await?.run(script).await))
                    .await?;
            }
            (Undo::Restart(names), Inner::Containers(containers, _)) => {
                try_join_all(names.iter().map(async |name| containers.service(name)?.restart().await)).await?;
            }
            (Undo::Restart(_), Inner::Kind(_)) => {
                self.open.pop();
                return Ok(());
            }
            (Undo::Nodes { names, uncordon }, _) => node::bring_back(lab, names, *uncordon).await?,
            (Undo::Corefile(undo), _) => undo.run(lab).await?,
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
