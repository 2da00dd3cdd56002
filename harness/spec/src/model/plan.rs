//! One case of a scenario, with its values substituted and its files read.

use super::skip::{self, Skip};
use super::{Draft, InBefore, KindConfig, Scenario, Shutdown, Step, Target};
use crate::problem::Problem;
use crate::yaml::{Node, Source, Values};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

/// One case of a scenario, ready to run.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The set-up. The scenario's own `before`, `steps`, `cases` and `matrix` are empty here.
    pub scenario: Scenario,
    pub case: Option<String>,
    pub source: Source,
    /// The line of the key `etcd`, where a failure of the set-up is reported.
    pub set_up_line: usize,
    pub before: Vec<PlannedStep>,
    /// Empty if the steps are Rust code, and so are known only as they run.
    pub steps: Vec<PlannedStep>,
    /// `None` in the containers lab.
    pub kind_config: Option<KindConfig>,
    /// `None` in the containers lab.
    pub target: Option<PlannedTarget>,
    /// The parts of the scenario that can never do or test anything. If there are any, a run is inconclusive.
    pub ineffective: Vec<Problem>,
    /// The measures whose budgets were given for a whole suite. Such a budget applies only if the run takes the
    /// measure.
    pub suite_budgets: BTreeSet<String>,
    /// If set, the plan is skipped for this reason whatever its target supports, and the skip is excused.
    pub excuse: Option<String>,
    pub(crate) overrides: Vec<Override>,
    pub(crate) target_file: Option<TargetFile>,
    pub(crate) values: Values,
    pub(crate) yaml: Arc<ScenarioYaml>,
}

/// A plan's target, with its values substituted for the scenario's initial size and release.
#[derive(Clone, Debug)]
pub struct PlannedTarget {
    pub definition: Arc<Target>,
    /// The target's file.
    pub source: Source,
}

#[derive(Clone, Debug)]
pub struct PlannedStep {
    pub step: Step,
    /// The step's YAML on one line, with secrets redacted.
    pub text: String,
    /// `file:line`.
    pub location: String,
}

/// The YAML that a plan was read from, after overrides and substitution.
#[derive(Debug)]
pub(crate) struct ScenarioYaml {
    /// Every key other than `before` and `steps`.
    pub set_up: Node,
    pub before: Vec<Node>,
    pub steps: Vec<Node>,
}

impl ScenarioYaml {
    /// Returns the steps of `before`, followed by those of `steps`.
    pub fn all_steps(&self) -> impl Iterator<Item = &Node> {
        self.before.iter().chain(&self.steps)
    }
}

/// A target file before its values are substituted. A plan keeps the file in order to read the target again for another
/// number of members.
#[derive(Clone, Debug)]
pub(crate) struct TargetFile {
    pub source: Source,
    pub root: Arc<Node>,
    /// The scenario's `parameters`, which override the target's defaults.
    pub scenario_parameters: Option<Node>,
}

/// A key that was set by a case, a matrix or the command line.
#[derive(Clone, Debug)]
pub(crate) struct Override {
    /// A name from `values`, or a dotted path.
    pub key: String,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Origin {
    Case {
        line: usize,
    },
    Matrix {
        line: usize,
    },
    /// `--set` or `--matrix`.
    Flag(&'static str),
}

impl Plan {
    /// Returns `SCENARIO`, or `SCENARIO:CASE`.
    pub fn name(&self) -> String {
        match &self.case {
            Some(case) => format!("{}:{case}", self.scenario.name),
            None => self.scenario.name.clone(),
        }
    }

    /// Returns the steps of `before`, followed by those of `steps`.
    pub fn all_steps(&self) -> impl Iterator<Item = &PlannedStep> {
        self.before.iter().chain(&self.steps)
    }

    /// Returns what the target's file says, or `None` in the containers lab.
    pub fn target_definition(&self) -> Option<&Arc<Target>> {
        self.target.as_ref().map(|target| &target.definition)
    }

    /// Whether the target brings its own etcd, so that the scenario needs no etcd image.
    pub fn has_bundled_etcd(&self) -> bool {
        self.target_definition().is_some_and(|target| target.etcd.bundled)
    }

    /// Whether the lab needs disks that can lose power.
    pub fn has_power_cuts(&self) -> bool {
        let cuts_power = |step: &Step| matches!(step, Step::PowerCut(_) | Step::RollNodes(Shutdown::PowerCut));
        self.scenario.power_cuts || self.all_steps().any(|planned| cuts_power(&planned.step))
    }

    /// Returns the longest time that the scenario allows for the members to start, or for a condition to come true.
    pub fn longest_deadline(&self) -> Duration {
        let within =
            |planned: &PlannedStep| if let Step::Expect(expect) = &planned.step { expect.within } else { None };
        let deadlines = self.all_steps().filter_map(within).chain(self.scenario.etcd.ready_within);
        deadlines.map(|span| span.0).max().unwrap_or_default()
    }

    /// Returns the number of the first step that is a fault. Steps count from 1, including those of `before`.
    pub fn first_fault(&self) -> Option<usize> {
        let index = self.all_steps().enumerate().position(|(index, planned)| {
            let info = planned.step.info(self.scenario.lab);
            let is_set_up = index < self.before.len() && info.in_before == InBefore::SetsUpMembers;
            info.is_fault && !is_set_up
        })?;
        Some(index + 1)
    }

    /// Returns the names that the steps give in `measure`.
    pub fn measures(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().filter_map(|planned| planned.step.info(self.scenario.lab).measure)
    }

    /// Returns why the plan cannot run against its target, or `None` if it can.
    pub fn skip(&self) -> Option<Skip> {
        if let Some(reason) = &self.excuse {
            return Some(Skip { reason: reason.clone(), excused: true });
        }
        let target = self.target_definition()?;
        skip::find(&self.scenario, self.all_steps().map(|planned| &planned.step), target)
    }

    /// Returns the plan as an ordinary scenario that can be edited and saved. The draft has no `must-fail`,
    /// `requirement`, `breaks` or `tags`. Its paths are still relative to the plan's file.
    pub fn draft(&self) -> Draft {
        let mut draft = Draft::new(&self.yaml, self.values.clone());
        for key in ["must-fail", "requirement", "breaks", "tags"] {
            draft.remove(key);
        }
        // Values have been substituted into the steps, but a manifest file may still refer to `values`.
        let has_manifest = self.all_steps().any(|planned| planned.step.info(self.scenario.lab).manifest().is_some());
        if !has_manifest {
            draft.remove("values");
        }
        if let Some(PlannedTarget { source: Source::Bundled(path), .. }) = &self.target {
            let file_name = path.rsplit('/').next().unwrap_or(path);
            draft.set_text("target", file_name.trim_end_matches(".yaml"));
        }
        draft
    }
}
