//! A fault that has not been healed yet.

use super::tracking::follow::{FollowContext, Follower, Reapply};
use super::undo::UndoList;
use crate::backend::Backend;
use crate::record::Member;
use quorate_judge::history::{Event, FaultKind};
use std::collections::BTreeMap;

pub struct OpenFault {
    /// The fault's ID in the history.
    pub(super) number: u32,
    pub(super) kind: FaultKind,
    /// The number of the step that injected the fault.
    pub(super) step: usize,
    pub(super) undos: UndoList,
    pub(super) consequences: Consequences,
    /// Whether the history has recorded the fault's start but not yet its end.
    pub(super) is_open_in_history: bool,
    pub(super) followers: Vec<Follower>,
    /// The members that the fault killed, and that no later step has restarted.
    pub(super) killed: Vec<String>,
    /// The number of a later step that ended the fault, as `restart` ends a `kill`. The fault still counts as the
    /// latest one for `heal: last`, so that the scenario alone shows which fault a `heal` refers to.
    pub(super) ended_by_step: Option<usize>,
    /// Set if a `heal: last` undid nothing while this fault was active. It says which step that was, and why.
    pub(super) missed_heal: Option<String>,
}

/// What later steps must know about an open fault.
#[derive(Default)]
pub(super) struct Consequences {
    /// The members that cannot serve the harness, however often they are restarted.
    pub out_of_service: Vec<String>,
    /// The nodes that cannot reach the API server.
    pub cut_nodes: Vec<String>,
    /// The bytes that are left free, for each member whose disk is full.
    pub full_disks: BTreeMap<String, u64>,
    /// The members whose syncs are ignored, each with the node that it had when the fault began.
    pub ignored_syncs: Vec<Member>,
}

impl OpenFault {
    /// Whether healing the fault would change the lab.
    pub(super) fn is_active(&self) -> bool {
        self.ended_by_step.is_none() && !self.undos.is_empty()
    }

    /// Returns the fault's name in a message, such as "the `kill` of step 2".
    pub(super) fn describe(&self) -> String {
        format!("the `{}` of step {}", self.kind, self.step)
    }

    /// Keeps applying the fault to its members' new pods, until the fault is healed. Does nothing in a lab without
    /// pods, because addresses and packet filters there outlive a member's process.
    pub(super) fn follow(&mut self, lab: &dyn Backend, fault: impl Reapply) {
        if let Some(pods) = lab.pods() {
            let context = FollowContext {
                fault: self.number,
                undos: self.undos.clone(),
                lab: lab.context().clone(),
                has_shells: lab.has_shells(),
                tracker: pods.tracker(),
                dns: lab.dns(),
            };
            self.followers.push(Follower::start(fault, context));
        }
    }

    /// Records the fault as healed, because Kubernetes or the operator, and not the lab, must bring the members back.
    /// The fault still counts as the latest one for `heal: last`.
    pub(super) fn leave_recovery_to_kubernetes(&mut self, lab: &dyn Backend) {
        lab.recorder().record(Event::FaultHealed { fault: self.number });
        self.is_open_in_history = false;
    }
}
