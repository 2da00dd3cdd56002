//! Tracks which members a schedule has harmed, so that the next fault gets a selector that can be resolved.

use super::faults::Fault;

/// What a fault does to the members that it acts on.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Harm {
    /// The members are healthy again by the next step, or the fault does not act on members.
    None,
    /// The members' processes still run, but may not serve.
    Degraded,
    /// The members' processes have stopped.
    Down,
}

pub(super) struct Targeting {
    /// The selector of each step that has harmed members.
    harmed: Vec<&'static str>,
    /// True if the selector `last` would select members whose processes still run.
    can_use_last: bool,
    /// The number of voters in the cluster. If there are two, harming either leaves it without a leader.
    voters: usize,
}

impl Targeting {
    pub fn new(voters: usize) -> Self {
        Self { harmed: Vec::new(), can_use_last: false, voters }
    }

    /// Returns the fault's selectors that can still be resolved. Once a step has harmed members, `survivor` replaces
    /// `follower`.
    pub fn usable_selectors(&self, fault: &Fault) -> Vec<&'static str> {
        let adapt = |selector: &&'static str| match (*selector, &self.harmed[..]) {
            ("last", _) => self.can_use_last.then_some("last"),
            (selector, harmed) if self.voters == 1 => (selector == "leader" && harmed.is_empty()).then_some(selector),
            (selector, []) => Some(selector),
            (_, harmed) if harmed.contains(&"all") || (self.voters == 2 && harmed.contains(&"majority")) => None,
            ("leader", ["follower"]) if self.voters > 2 => Some("leader"),
            ("follower", [_]) => Some("survivor"),
            _ => None,
        };
        fault.selectors.iter().filter_map(adapt).collect()
    }

    pub fn record(&mut self, selector: &'static str, harm: Harm) {
        if harm != Harm::None && selector != "last" {
            self.harmed.push(selector);
        }
        self.can_use_last = harm == Harm::Degraded;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::explore::faults::FAULTS;

    #[test]
    fn a_majority_of_two_voters_leaves_no_survivor() {
        let mut targeting = Targeting::new(2);
        targeting.record("majority", Harm::Degraded);
        assert!(targeting.usable_selectors(FAULTS.iter().find(|fault| fault.name == "pause").unwrap()).is_empty());
    }

    #[test]
    fn the_leader_of_two_voters_is_not_selected_once_the_follower_is_harmed() {
        let pause = FAULTS.iter().find(|fault| fault.name == "pause").unwrap();
        for (voters, expected) in [(3, &["leader", "survivor"][..]), (2, &["survivor"]), (1, &[])] {
            let mut targeting = Targeting::new(voters);
            targeting.record("follower", Harm::Degraded);
            assert_eq!(targeting.usable_selectors(pause), expected);
        }
    }
}
