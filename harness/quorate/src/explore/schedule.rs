//! One generated scenario, with a record of what each of its steps is there to test.

use quorate_report::Coverage;
use std::ops::Range;

/// Something that a schedule tries, such as `pause`, `pause of leader` or `pause at election`. The search prefers
/// schedules with features that it has not tried yet.
pub(super) struct Feature {
    pub name: String,
    pub weight: f64,
    /// The index in `Schedule::steps` of the first step that has the feature.
    pub first_step: usize,
}

/// An item of a report's coverage.
pub(super) enum CoverageItem {
    Fault(String),
    Pair(String),
    Moment(String),
}

#[derive(Default)]
pub(crate) struct Schedule {
    /// The scenario's top-level keys, as lines of YAML.
    pub(super) set_up: Vec<String>,
    pub(super) before: Vec<String>,
    pub(super) steps: Vec<String>,
    /// Each item, with the number of `steps` that must complete to cover it.
    pub(super) coverage: Vec<(CoverageItem, usize)>,
    pub(super) features: Vec<Feature>,
    /// The name of each promise, with its indices in `steps`.
    pub(super) promises: Vec<(&'static str, Range<usize>)>,
    /// The name of the moment, with the number of `steps` that start it.
    pub(super) moment: Option<(&'static str, usize)>,
    /// An estimate of the time that the schedule takes if it passes.
    pub seconds: u64,
    /// The part of `seconds` that is spent waiting with faults open.
    pub(super) hold_seconds: u64,
}

// In these methods, `completed` is the number of steps that succeeded, including the steps of `before`.
impl Schedule {
    pub fn to_yaml(&self, name: &str) -> String {
        let list = |steps: &[String]| Vec::from_iter(steps.iter().map(|step| format!("{{{step}}}"))).join(", ");
        let set_up = self.set_up.join("\n");
        format!("name: {name}\n{set_up}\nbefore: [{}]\nsteps: [{}]", list(&self.before), list(&self.steps))
    }

    /// Returns the features whose first step never started.
    pub(super) fn unreached_features(&self, completed: usize) -> impl Iterator<Item = &Feature> {
        let last_started = completed.saturating_sub(self.before.len());
        self.features.iter().filter(move |feature| feature.first_step > last_started)
    }

    /// Returns the promise that the next step belongs to, if any.
    pub(super) fn promise_of_next_step(&self, completed: usize) -> Option<&'static str> {
        let index = completed.checked_sub(self.before.len())?;
        self.promises.iter().find(|(_, steps)| steps.contains(&index)).map(|(name, _)| *name)
    }

    /// Returns the moment that the next step starts, if it starts one.
    pub(super) fn moment_of_next_step(&self, completed: usize) -> Option<&'static str> {
        let index = completed.checked_sub(self.before.len())?;
        self.moment.filter(|(_, steps)| index < *steps).map(|(name, _)| name)
    }

    pub(super) fn covered(&self, completed: usize) -> Coverage {
        let mut coverage = Coverage::default();
        for (item, _) in self.coverage.iter().filter(|(_, steps)| self.before.len() + steps <= completed) {
            match item {
                CoverageItem::Fault(name) => coverage.faults.insert(name.clone()),
                CoverageItem::Pair(name) => coverage.pairs.insert(name.clone()),
                CoverageItem::Moment(name) => coverage.moments.insert(name.clone()),
            };
        }
        coverage
    }
}
