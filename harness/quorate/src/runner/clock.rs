//! The moments in a run that later steps measure from.

use quorate_judge::history::Micros;

#[derive(Default)]
pub(super) struct StepClock {
    /// 0, except in the later rounds of a soak.
    pub round_started: Micros,
    /// When the latest step that changes something started. A `log` condition searches from here.
    pub last_action_started: Micros,
    /// When the latest step that is not a call to etcd ended. Such a step may have changed the leader.
    pub last_non_call_ended: Micros,
    /// When the latest fault was injected or healed.
    last_fault: Option<StartTime>,
    /// Whether the previous step is the one that injected or healed that fault.
    follows_fault: bool,
}

/// The moment from which a step's `within`, `measure` or `wait` counts.
#[derive(Clone, Copy)]
pub(super) struct StartTime {
    pub at: Micros,
    /// Whether the previous step spent the time since `at` waiting for the members to serve.
    pub waited_for_members: bool,
}

impl StepClock {
    pub fn of_round(started: Micros) -> Self {
        Self { round_started: started, last_action_started: started, last_non_call_ended: started, ..Self::default() }
    }

    /// Returns the time at which the previous step injected or healed a fault. With `since_fault`, any earlier step may
    /// have done so. Otherwise returns `step_started`.
    pub fn start_time_of_step(&mut self, step_started: Micros, since_fault: bool) -> StartTime {
        match (self.last_fault, std::mem::take(&mut self.follows_fault)) {
            (Some(fault), true) => fault,
            (Some(fault), false) if since_fault => StartTime { at: fault.at, waited_for_members: false },
            _ => StartTime { at: step_started, waited_for_members: false },
        }
    }

    /// Makes the next step's time count from a fault or a heal.
    pub fn start_next_step_at(&mut self, start_time: StartTime) {
        self.last_fault = Some(start_time);
        self.follows_fault = true;
    }

    /// Makes the next step's time count from that step's own start.
    pub fn forget_last_fault(&mut self) {
        self.follows_fault = false;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_next_step_counts_from_a_fault_unless_a_later_one_asks_to() {
        let mut clock = StepClock::default();
        clock.start_next_step_at(StartTime { at: 5, waited_for_members: false });
        let starts = [(10, false), (20, false), (30, true)].map(|(now, asks)| clock.start_time_of_step(now, asks).at);
        assert_eq!(starts, [5, 20, 5]);
    }
}
