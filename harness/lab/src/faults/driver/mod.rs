//! Runs and heals the faults of one scenario.

mod later_steps;

use super::dns_templates::SharedTemplates;
use super::fault::{Fault, Start, names_of};
use super::open_fault::OpenFault;
use super::proof::{self, PendingProof};
use super::snapshot::Snapshots;
use super::undo::{self, Undo, UndoList};
use crate::backend::{Backend, GRACE_SECONDS};
use crate::record::{Member, StepError};
use anyhow::{Result, anyhow};
use quorate_judge::history::{Event, FaultKind, Micros};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

/// Quorate's own tests set this variable, to check that each fault's proof fails when nothing was injected.
const SKIP_INJECTION: &str = "QUORATE_TEST_SKIP_INJECTION";

#[derive(Default)]
pub struct Faults {
    /// The number of the step that is running.
    pub step: usize,
    /// When a fault last took effect or was healed. The next step's time counts from here.
    pub moment: Micros,
    /// The number of the latest fault.
    latest: u32,
    /// The faults that have not been healed yet, oldest first.
    open: Vec<OpenFault>,
    pending_proof: Option<PendingProof>,
    booting: Vec<BootingNode>,
    pub(super) shapers_used: Cell<u32>,
    /// Whether a member has been seen to keep its data on its node's disk.
    pub(super) has_found_data_on_disks: Cell<bool>,
    /// When each member last lost writes that it had synced, unless a heal has put them back.
    pub(super) lost_synced_writes: RefCell<BTreeMap<String, Micros>>,
    pub(super) snapshots: Snapshots,
    pub(super) templates: SharedTemplates,
}

/// A node that has been started, and that no step has waited for yet.
struct BootingNode {
    name: String,
    started: jiff::Timestamp,
}

impl Faults {
    /// Lets later `delay` and `bandwidth` faults use the routing tables of earlier ones. Call this only when no fault is open.
    pub fn reuse_shaper_numbers(&self) {
        self.shapers_used.set(0);
    }

    pub async fn run(&mut self, lab: &dyn Backend, fault: impl Fault + 'static) -> Result<(), StepError> {
        let mut fault: Box<dyn Fault> = Box::new(fault);
        let plan = fault.plan(lab, self).await?;
        for entry in plan.undos.iter().filter_map(Undo::journal_entry) {
            lab.journal(entry).await?;
        }
        let kind = fault.kind();
        if matches!(
            kind,
            FaultKind::Restart | FaultKind::Wipe | FaultKind::Corrupt | FaultKind::Truncate | FaultKind::TearWal
        ) {
            self.members_are_restarted(lab, &plan.members);
        }
        let kills_members = matches!(kind, FaultKind::Kill | FaultKind::KillProcess);
        self.latest += 1;
        let number = self.latest;
        let index = self.open.len();
        self.open.push(OpenFault {
            number,
            kind,
            step: self.step,
            undos: UndoList::new(plan.undos),
            consequences: plan.consequences,
            is_open_in_history: false,
            followers: Vec::new(),
            killed: if kills_members { plan.members.clone() } else { Vec::new() },
            ended_by_step: None,
            missed_heal: None,
        });

        if plan.start == Start::BeforeInjection {
            self.record_start(lab, index, &plan.members);
        }
        let injected = match std::env::var_os(SKIP_INJECTION) {
            None => fault.inject(lab, &mut self.open[index]).await,
            Some(_) => Ok(()),
        };
        if plan.start == Start::AfterInjection {
            self.record_start(lab, index, &plan.members);
        }
        if plan.ends_with_injection {
            self.end_latest(lab);
        }

        let evidence = match injected {
            Err(error) => Err(error),
            Ok(()) if plan.defers_proof => {
                self.pending_proof = Some(PendingProof { number, fault });
                return Ok(());
            }
            Ok(()) => fault.prove(lab).await,
        };
        self.record_proof(lab, evidence)?;
        fault.complete(lab, self).await
    }

    fn record_start(&mut self, lab: &dyn Backend, index: usize, members: &[String]) {
        let open = &mut self.open[index];
        open.is_open_in_history = true;
        self.moment = lab.recorder().record(Event::FaultInjected {
            fault: open.number,
            step: self.step,
            kind: open.kind.clone(),
            members: members.to_vec(),
        });
    }

    /// Records the evidence of the latest fault. If `evidence` is an error, records that error and fails.
    pub(super) fn record_proof(&self, lab: &dyn Backend, evidence: Result<String>) -> Result<()> {
        proof::record(lab.recorder(), self.latest, evidence)
    }

    /// Returns the proof that the latest step left unfinished. The caller must finish the proof before another step
    /// changes the lab.
    pub fn take_pending_proof(&mut self) -> Option<PendingProof> {
        self.pending_proof.take()
    }

    /// Returns the number that the fault being planned will get.
    pub(super) fn next_number(&self) -> u32 {
        self.latest + 1
    }

    /// Makes the next step's time count from now.
    pub(super) fn restart_clock(&mut self, lab: &dyn Backend) {
        self.moment = lab.recorder().now();
    }

    /// Records the end of the latest open fault, and drops it without running its undos.
    pub(super) fn end_latest(&mut self, lab: &dyn Backend) {
        if let Some(open) = self.open.pop().filter(|open| open.is_open_in_history) {
            self.moment = lab.recorder().record(Event::FaultHealed { fault: open.number });
        }
    }

    /// Undoes the latest open fault. If a later step has already ended that fault, nothing is undone. The scenario's
    /// author may then have meant an older fault, so [`Self::excuse`] excuses failures while one stays active.
    pub async fn heal_last(&mut self, lab: &dyn Backend) -> Result<()> {
        if let Some((latest, older)) = self.open.split_last_mut()
            && let Some(ended_by) = latest.ended_by_step
        {
            let (step, ended) = (self.step, latest.describe());
            let missed = format!("`heal: last` in step {step} undid nothing, as step {ended_by} had ended {ended}");
            for open in older.iter_mut().filter(|open| open.is_active()) {
                let how = format!("{missed}, so {} stayed active", open.describe());
                lab.recorder().record(Event::MissedHeal { how: how.clone() });
                open.missed_heal = Some(how);
            }
        }
        self.undo_latest(lab).await
    }

    /// Returns `error`, but makes a failure inconclusive while a fault is active that a `heal: last` may have been
    /// meant to undo.
    pub fn excuse(&self, error: StepError) -> StepError {
        let mut active = self.open.iter().rev().filter(|open| open.is_active());
        match (error, active.find_map(|open| open.missed_heal.as_ref())) {
            (StepError::Failed { expected, saw, .. }, Some(missed_heal)) => StepError::Broke(anyhow!(
                "{missed_heal}. That may be why this step failed (expected {expected}; saw {saw}). To undo that fault, \
                 add another `heal`. To keep it, remove the `heal: last`"
            )),
            (error, _) => error,
        }
    }

    /// The fault stays open until all of its undos have worked.
    async fn undo_latest(&mut self, lab: &dyn Backend) -> Result<()> {
        self.await_nodes(lab).await?;
        let Some(open) = self.open.last() else { return Ok(()) };
        for follower in &open.followers {
            follower.stop().await;
        }
        let undos = open.undos.to_vec();
        let started = jiff::Timestamp::now();
        undo::run_all(&undos, lab, self).await?;
        for node in undos.iter().filter_map(Undo::node_to_start) {
            if self.is_cut_off(node) {
                self.await_node_later(node, started);
            }
        }
        self.end_latest(lab);
        Ok(())
    }

    pub async fn heal_all(&mut self, lab: &dyn Backend) -> Result<()> {
        self.await_nodes(lab).await?;
        while !self.open.is_empty() {
            self.undo_latest(lab).await?;
        }
        // A node that restarted while it was cut off can reach the API server only now that every fault is healed.
        self.await_nodes(lab).await
    }

    /// If the lab outlives this scenario, heals as many faults as possible, and returns the first error. No fault is
    /// reapplied afterwards.
    pub async fn heal_for_reuse(&mut self, lab: &dyn Backend) -> Result<()> {
        if !lab.is_reused() {
            return Ok(());
        }
        let mut outcome = Ok(());
        while let Err(error) = self.heal_all(lab).await {
            outcome = outcome.and(Err(error));
            // Drop whatever failed, so that the next attempt skips it. That is the wait for a node if one is pending,
            // and otherwise the latest fault.
            if let Some(index) = self.next_awaited_node() {
                self.booting.remove(index);
            } else {
                self.open.pop();
            }
        }
        outcome
    }

    /// Records that `node` has been booting since `started`, so that [`Self::await_nodes`] waits for it.
    pub(super) fn await_node_later(&mut self, node: &str, started: jiff::Timestamp) {
        self.booting.push(BootingNode { name: node.to_owned(), started });
    }

    /// Waits for each node that is booting, except nodes that a fault has cut off from the API server.
    pub async fn await_nodes(&mut self, lab: &dyn Backend) -> Result<()> {
        while let Some(index) = self.next_awaited_node() {
            let node = &self.booting[index];
            lab.require_nodes()?.await_kubelet(&node.name, node.started).await?;
            self.booting.remove(index);
        }
        Ok(())
    }

    /// Returns the index in `booting` of the first node that is not cut off.
    fn next_awaited_node(&self) -> Option<usize> {
        self.booting.iter().position(|node| !self.is_cut_off(&node.name))
    }

    /// Returns the nodes that are off or booting because of a fault.
    pub fn stopped_nodes(&self) -> Vec<String> {
        let undos = self.undos();
        let off = undos.iter().filter_map(Undo::node_to_start).map(str::to_owned);
        off.chain(self.booting.iter().map(|node| node.name.clone())).collect()
    }

    fn undos(&self) -> Vec<Undo> {
        self.open.iter().flat_map(|open| open.undos.to_vec()).collect()
    }

    /// Whether more than one open fault has cordoned this node. It stays cordoned until the last of them is healed.
    pub(super) fn has_several_drains(&self, node: &str) -> bool {
        self.undos().iter().filter(|undo| undo.uncordons(node)).count() > 1
    }

    pub(super) fn open(&self) -> &[OpenFault] {
        &self.open
    }

    /// Whether an open fault keeps this member from serving, however often it is restarted.
    pub fn is_out_of_service(&self, lab: &dyn Backend, member: &Member) -> bool {
        self.open.iter().any(|open| affects(lab, open, member))
    }

    /// Whether an open `pause` holds this member. The pause with the number `except` does not count.
    pub(super) fn is_paused(&self, lab: &dyn Backend, member: &Member, except: Option<u32>) -> bool {
        let mut pauses = self.open.iter().filter(|open| open.kind == FaultKind::Pause && Some(open.number) != except);
        pauses.any(|pause| affects(lab, pause, member))
    }

    /// Returns how long a member gets to shut down. A paused process cannot act on SIGTERM, so it gets no time.
    pub(super) fn grace_seconds(&self, lab: &dyn Backend, member: &Member) -> i32 {
        if self.is_paused(lab, member, None) { 0 } else { GRACE_SECONDS }
    }

    pub(super) fn is_cut_off(&self, node: &str) -> bool {
        self.open.iter().flat_map(|open| &open.consequences.cut_nodes).any(|cut| cut == node)
    }

    /// Returns when the member last lost writes that it had synced, unless a heal has put them back.
    pub fn lost_synced_writes_at(&self, member: &str) -> Option<Micros> {
        self.lost_synced_writes.borrow().get(member).copied()
    }

    /// Call this while the member does not run.
    pub(super) fn record_lost_synced_writes(&self, lab: &dyn Backend, member: &str, keeps_log: bool) {
        let at = lab.recorder().record(Event::LostSyncedWrites { member: member.to_owned(), keeps_log });
        self.lost_synced_writes.borrow_mut().insert(member.to_owned(), at);
    }

    /// Call this once these members or nodes have lost their unsynced writes, which include those of ignored syncs.
    pub(super) fn power_was_cut(&self, lab: &dyn Backend, owners: &[String]) {
        for first in self.open.iter().flat_map(|open| &open.consequences.ignored_syncs) {
            // A pod that a drain has evicted has no node, and has left its data on its old node.
            let current = lab.view().members_or_replacements(std::slice::from_ref(&first.name));
            let member = current.iter().find(|pod| pod.node.is_some()).unwrap_or(first);
            if owners.contains(member.node.as_ref().unwrap_or(&member.name)) {
                self.record_lost_synced_writes(lab, &member.name, false);
            }
        }
    }

    /// Whether an open `kill` or `stop` has ended this program.
    pub fn keeps_down(&self, name: &str) -> bool {
        self.undos().iter().any(|undo| undo.only_starts(name))
    }
}

/// Whether `member` is one that the fault puts out of service, or a pod that has replaced such a member.
fn affects(lab: &dyn Backend, open: &OpenFault, member: &Member) -> bool {
    names_of(&lab.view().members_or_replacements(&open.consequences.out_of_service)).contains(&member.name)
}
