//! What the scenario did: its steps, its faults, and where its checks failed.

use super::lane::{Group, Item, Lane, Look};
use super::{micros, seconds};
use crate::figure::Figure;
use crate::text::{clipped, duration, moment};
use quorate_judge::history::{Event, History, Micros, StepOutcome};
use quorate_judge::{Check, Verdict};
use std::collections::BTreeMap;

const GROUP: &str = "Scenario";
const MAX_TEXT: usize = 600;

pub(super) struct Step {
    pub number: usize,
    pub text: String,
    pub location: String,
    pub from: Micros,
    /// `None` where the history ends first.
    to: Option<Micros>,
    pub verdict: Verdict,
    /// What went wrong; empty for a step that was done.
    pub remark: String,
}

impl Step {
    pub fn started(&self) -> String {
        moment(seconds(self.from))
    }

    pub fn took(&self) -> String {
        self.to.map_or("–".to_owned(), |to| duration(seconds(to.saturating_sub(self.from))))
    }
}

/// The right edge of the chart. Logs are left out, as they are not drawn and may run on through clean-up.
pub(super) fn end(history: &History, problems: &[&Check]) -> Micros {
    let drawn =
        history.records.iter().filter(|record| !matches!(record.event, Event::Log { .. })).map(|record| record.at);
    drawn.chain(problems.iter().filter_map(|check| check.at.map(micros))).fold(1000, Micros::max)
}

pub(super) fn steps(history: &History) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    for record in &history.records {
        match &record.event {
            Event::StepStarted { step, text, location } => steps.push(Step {
                number: *step,
                text: clipped(text, MAX_TEXT),
                location: clipped(location, MAX_TEXT),
                from: record.at,
                to: None,
                verdict: Verdict::Inconclusive,
                remark: "the history ends during this step".to_owned(),
            }),
            Event::StepEnded { step, outcome } => {
                let Some(step) = steps.iter_mut().rfind(|started| started.number == *step) else { continue };
                step.to = Some(record.at);
                (step.verdict, step.remark) = match outcome {
                    StepOutcome::Done => (Verdict::Pass, String::new()),
                    StepOutcome::Failed { expected, saw, .. } => {
                        (Verdict::Fail, clipped(&format!("expected {expected}; saw {saw}"), MAX_TEXT))
                    }
                    StepOutcome::Broke { error } => (Verdict::Inconclusive, clipped(error, MAX_TEXT)),
                };
            }
            _ => {}
        }
    }
    steps
}

pub(super) fn lanes(history: &History, steps: &[Step], problems: &[&Check], end: Micros) -> Vec<Lane> {
    let steps = steps.iter().map(|step| {
        let item = Item::new(step.from, look(step.verdict), &step.text).until(step.to.unwrap_or(end));
        item.details([&step.location, &step.remark]).anchor(format!("step-{}", step.number))
    });
    let findings = problems.iter().enumerate().filter_map(|(position, check)| {
        let item = Item::new(micros(check.at?), look(check.verdict), &check.name);
        Some(item.details([&check.summary]).anchor(format!("finding-{position}")))
    });
    let lane = |name, items: Vec<Item>| (!items.is_empty()).then(|| Lane::new(GROUP, name, items));
    let mut lanes = Vec::from_iter(lane("steps", steps.collect()));
    lanes.extend(faults(history, end));
    lanes.extend(lane("findings", findings.collect()));
    lanes.extend(lane("milestones", milestones(history)));
    lanes
}

fn look(verdict: Verdict) -> Look {
    match verdict {
        Verdict::Pass | Verdict::Skipped => Look::Plain,
        Verdict::Fail => Look::Bad,
        Verdict::Inconclusive => Look::Unsettled,
    }
}

/// Faults that overlap in time get a lane each.
fn faults(history: &History, end: Micros) -> Vec<Lane> {
    let mut injected = Vec::new();
    let mut healed = BTreeMap::new();
    let mut proofs = BTreeMap::new();
    for record in &history.records {
        match &record.event {
            Event::FaultInjected { fault, step, kind, members } => {
                injected.push((record.at, fault, step, format!("{kind} {}", members.join(", "))))
            }
            Event::FaultHealed { fault } => _ = healed.entry(fault).or_insert(record.at),
            // As for the judge, a proof that failed stands.
            Event::FaultProof { fault, effective, evidence } if proofs.get(fault).is_none_or(|(held, _)| *held) => {
                proofs.insert(fault, (*effective, evidence));
            }
            _ => {}
        }
    }
    injected.sort();
    let mut group = Group::default();
    let mut busy_until: Vec<Micros> = Vec::new();
    for (at, fault, step, label) in injected {
        let (look, proof) = match proofs.get(fault) {
            Some((true, evidence)) => (Look::Fault, format!("took effect: {evidence}")),
            Some((false, evidence)) => (Look::Unsettled, format!("did not take effect: {evidence}")),
            None => (Look::Fault, "no proof of its effect was recorded".to_owned()),
        };
        let (to, fate) = healed.get(fault).map_or((end, "never healed"), |at| (*at, ""));
        let lane = busy_until.iter().position(|until| *until <= at).unwrap_or_else(|| {
            busy_until.push(0);
            busy_until.len() - 1
        });
        busy_until[lane] = to;
        let name = if lane == 0 { "faults".to_owned() } else { format!("faults ({})", lane + 1) };
        group.add(
            &name,
            Item::new(at, look, label.trim_end())
                .until(to)
                .details([proof.as_str(), fate])
                .anchor(format!("step-{step}")),
        );
    }
    group.lanes(GROUP)
}

fn milestones(history: &History) -> Vec<Item> {
    let items = history.records.iter().filter_map(|record| {
        let plain = |label: &str| Item::new(record.at, Look::Plain, label);
        Some(match &record.event {
            Event::WorkloadStarted => plain("workload started"),
            Event::WorkloadStopped => plain("workload stopped"),
            Event::Measure { name, seconds, open } => {
                plain(&Figure { name, seconds: *seconds, recovered: !open }.to_string())
            }
            Event::Snapshot { name, revision } => {
                plain(&format!("snapshot {name}")).details([format!("at revision {revision}")])
            }
            Event::Restore { snapshot } => plain(&format!("restore from {snapshot}")),
            Event::LabBroke { error } => Item::new(record.at, Look::Unsettled, "the lab broke").details([error]),
            _ => return None,
        })
    });
    items.collect()
}
