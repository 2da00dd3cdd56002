//! Things broken on purpose. Each fault proves that it took effect, and leaves its undo on a stack.

mod certificate;
mod corefile;
mod data;
mod disk;
mod dns;
mod dns_follow;
mod filter;
mod follow;
mod hold;
mod locate;
mod members;
mod membership;
mod node;
mod objects;
mod packets;
mod process;
mod proof;
mod shaping;
mod snapshot;
mod templates;

pub use data::Damage;
pub(crate) use hold::{Hold, SharedHold};
pub(crate) use objects::set_taint;
pub use proof::PendingProof;
pub use shaping::TrafficLimit;

use crate::containers::DNS;
use crate::lab::{Inner, Lab};
use crate::record::Member;
use anyhow::Result;
use futures::future::{LocalBoxFuture, try_join_all};
use quorate_judge::history::{Event, Micros};
use std::rc::Rc;

/// The script of an [`Undo::Restart`] that has nothing to put back.
const NO_SCRIPT: &str = "true";

/// The faults of one scenario.
#[derive(Default)]
pub struct Faults {
    /// The step that is running.
    pub step: usize,
    /// When a fault was last applied or undone.
    pub moment: Micros,
    count: u32,
    shapers: u32,
    snapshots: std::collections::HashMap<String, tempfile::NamedTempFile>,
    /// The name of the target's latest backup.
    backup: Option<String>,
    open: Vec<OpenFault>,
    templates: templates::SharedTemplates,
    pending_proof: Option<PendingProof>,
    /// Nodes that have been restarted, and when, but that have not been waited for.
    booting: Vec<(String, jiff::Timestamp)>,
}

struct OpenFault {
    number: u32,
    undo: Undo,
    consequences: Consequences,
}

/// What later steps must know about an open fault.
#[derive(Default)]
struct Consequences {
    /// The members that cannot serve the harness, however often they are restarted.
    out_of_service: Vec<String>,
    /// The nodes that cannot reach the API server.
    cut_nodes: Vec<String>,
    /// The members whose disks are full, with the bytes that are left free.
    full_disks: Vec<(String, u64)>,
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
    Release(hold::Release),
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

    fn restart(members: &[Member]) -> Self {
        Self::Restart(members.iter().map(|member| (member.name.clone(), NO_SCRIPT.to_owned())).collect())
    }
}

fn names_of(members: &[Member]) -> Vec<String> {
    members.iter().map(|member| member.name.clone()).collect()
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
        self.open.push(OpenFault { number: fault, undo, consequences: Consequences::default() });
        fault
    }

    /// The same, for a disturbance that ends by itself and so has no undo.
    fn began(&mut self, lab: &Lab, kind: &str, members: &[Member]) -> u32 {
        self.count += 1;
        let (fault, step, members) = (self.count, self.step, names_of(members));
        self.moment = lab.recorder.record(Event::FaultInjected { fault, step, kind: kind.into(), members });
        fault
    }

    /// The number that the next fault to be recorded gets.
    fn next_fault(&self) -> u32 {
        self.count + 1
    }

    /// Those of the fault that has just been applied.
    fn consequences(&mut self) -> &mut Consequences {
        &mut self.open.last_mut().expect("a fault has just been applied").consequences
    }

    /// Whether an open fault keeps this member from serving, however often it is restarted.
    pub fn is_out_of_service(&self, lab: &Lab, member: &Member) -> bool {
        let pods = self.open.iter().flat_map(|open| lab.view.pods_of(&open.consequences.out_of_service));
        pods.map(|pod| pod.name).any(|name| name == member.name)
    }

    fn is_cut_off(&self, node: &str) -> bool {
        self.open.iter().flat_map(|open| &open.consequences.cut_nodes).any(|cut| cut == node)
    }

    /// The names of the pods that `faults` have paused.
    fn paused_by(lab: &Lab, faults: &[OpenFault]) -> Vec<String> {
        let pauses = faults.iter().filter(|open| matches!(&open.undo, Undo::Release(release) if release.is_pause()));
        pauses.flat_map(|open| names_of(&lab.view.pods_of(&open.consequences.out_of_service))).collect()
    }

    /// Whether a `kill` or a `stop` that is still open has ended this program.
    pub fn keeps_down(&self, name: &str) -> bool {
        self.open.iter().any(|open| match &open.undo {
            Undo::Restart(programs) => programs.iter().any(|(down, script)| down == name && script == NO_SCRIPT),
            _ => false,
        })
    }

    /// A step has started a program that was killed or stopped. That fault is then over for the program: the history
    /// must not excuse a later outage by it, and its heal must not restart the program once more.
    fn started_by_step(&mut self, lab: &Lab, name: &str) {
        for open in &mut self.open {
            let Undo::Restart(programs) = &mut open.undo else { continue };
            let before = programs.len();
            programs.retain(|(down, script)| down != name || script != NO_SCRIPT);
            if programs.is_empty() && before > 0 {
                lab.recorder.record(Event::FaultHealed { fault: open.number });
            }
        }
    }

    fn ended(&mut self, lab: &Lab, fault: u32) {
        self.moment = lab.recorder.record(Event::FaultHealed { fault });
    }

    /// The nodes that are off, or starting, on purpose.
    pub fn stopped_nodes(&self) -> Vec<String> {
        let nodes = self
            .open
            .iter()
            .filter_map(|open| if let Undo::Nodes { names, .. } = &open.undo { Some(names) } else { None });
        nodes.flatten().chain(self.booting.iter().map(|(node, _)| node)).cloned().collect()
    }

    /// Undoes the latest fault that is still open. It stays on the stack until that has worked.
    pub async fn heal_last(&mut self, lab: &Lab) -> Result<()> {
        self.await_nodes(lab).await?;
        let Some((OpenFault { number: fault, undo, .. }, earlier)) = self.open.split_last() else { return Ok(()) };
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
            (Undo::Nodes { names, uncordon }, _) => {
                let started = jiff::Timestamp::now();
                let (cut, reachable): (Vec<String>, Vec<String>) =
                    names.iter().cloned().partition(|node| self.is_cut_off(node));
                node::bring_back(lab, names, &reachable, *uncordon).await?;
                self.booting.extend(cut.into_iter().map(|node| (node, started)));
            }
            (Undo::Release(release), _) => release.run(lab, &Self::paused_by(lab, earlier)).await?,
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
        // A node that was cut off while it restarted can report only now.
        self.await_nodes(lab).await
    }

    /// Heals what a lab that will be used again needs healed.
    pub async fn heal_for_reuse(&mut self, lab: &Lab) -> Result<()> {
        if matches!(lab.inner, Inner::Kind(_)) { self.heal_all(lab).await } else { Ok(()) }
    }
}
