//! The moments in a run that later steps measure from.

use quorate_judge::history::Micros;

#[derive(Default)]
pub(super) struct StepClock {
    /// When the latest step that changes something started. A `log` condition searches from here.
    pub last_action_started: Micros,
    /// When the latest step that is not a call to etcd ended. Such a step may have changed the leader.
    pub last_non_call_ended: Micros,
    /// Set if the previous step injected or healed a fault.
    next_start_time: Option<StartTime>,
}

/// The moment from which a step's `within`, `measure` or `wait` counts.
#[derive(Clone, Copy)]
pub(super) struct StartTime {
    pub at: Micros,
    /// Whether the previous step spent the time since `at` waiting for the members to serve.
    pub waited_for_members: bool,
}

impl StepClock {
    /// Returns the time at which the previous step injected or healed a fault. If it did neither, returns
    /// `step_started`.
    pub fn start_time_of_step(&mut self, step_started: Micros) -> StartTime {
        self.next_start_time.take().unwrap_or(StartTime { at: step_started, waited_for_members: false })
    }

    /// Makes the next step's time count from a fault or a heal.
    pub fn start_next_step_at(&mut self, start_time: StartTime) {
        self.next_start_time = Some(start_time);
    }

    /// Makes the next step's time count from that step's own start.
    pub fn forget_last_fault(&mut self) {
        self.next_start_time = None;
    }
}
