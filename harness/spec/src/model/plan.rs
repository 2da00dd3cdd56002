//! One case of a scenario, with its values filled in and its files read.

use crate::model::{InBefore, KindConfig, Scenario, Step, Target};
use crate::problem::Problem;
use crate::yaml::{Node, Source, Values};
use std::collections::BTreeSet;
use std::sync::Arc;

/// One case of a scenario, ready to run.
#[derive(Clone, Debug)]
pub struct Plan {
    /// Its `before`, `steps`, `cases` and `matrix` are empty.
    pub scenario: Scenario,
    pub case: Option<String>,
    pub source: Source,
    /// The line of `etcd`, which a failure of the set-up points at.
    pub set_up_line: usize,
    pub before: Vec<PlannedStep>,
    pub steps: Vec<PlannedStep>,
    /// Both are there on Kubernetes.
    pub kind_config: Option<KindConfig>,
    pub target: Option<(Arc<Target>, Source)>,
    /// The parts that can never do or test anything. With any, a run is inconclusive.
    pub ineffective: Vec<Problem>,
    /// The measures whose budgets were given for a whole suite, and so apply only if the measure occurs.
    pub suite_budgets: BTreeSet<String>,
    pub(crate) overrides: Vec<Override>,
    pub(crate) target_file: Option<TargetFile>,
    pub(crate) values: Values,
    pub(crate) written: Arc<Written>,
}

#[derive(Clone, Debug)]
pub struct PlannedStep {
    pub step: Step,
    /// As it was typed, on one line.
    pub text: String,
    /// `file:line`.
    pub location: String,
}

impl Plan {
    /// The scenario's name, and the case's after a colon.
    pub fn name(&self) -> String {
        self.case.as_ref().map_or_else(|| self.scenario.name.clone(), |case| format!("{}:{case}", self.scenario.name))
    }

    /// Those of `before`, and then those of `steps`.
    pub fn all_steps(&self) -> impl Iterator<Item = &PlannedStep> {
        self.before.iter().chain(&self.steps)
    }

    /// The number of the first step that is a fault, counted from 1 with the steps of `before`.
    pub fn first_fault(&self) -> Option<usize> {
        let lab = self.scenario.lab;
        let in_before = self.before.iter().position(|planned| {
            let info = planned.step.info(lab);
            info.is_fault && info.in_before != InBefore::SetsUpMembers
        });
        let in_steps = self.steps.iter().position(|planned| planned.step.info(lab).is_fault);
        let index = in_before.or(in_steps.map(|index| self.before.len() + index))?;
        Some(index + 1)
    }

    /// The measures that its steps name.
    pub fn measures(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().filter_map(|step| match &step.step {
            Step::Expect(expect) => expect.measure.as_deref(),
            Step::Lease(lease) => lease.request.measure.as_deref(),
            _ => None,
        })
    }
}

/// What a plan was read from.
#[derive(Debug)]
pub(crate) struct Written {
    pub set_up: Node,
    pub before: Vec<Node>,
    pub steps: Vec<Node>,
}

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

/// A target before its values are filled in.
#[derive(Clone, Debug)]
pub(crate) struct TargetFile {
    pub source: Source,
    pub root: Arc<Node>,
    /// The scenario's.
    pub parameters: Option<Node>,
}
