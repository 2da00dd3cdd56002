//! What the scenario did: its steps, its faults, and where its checks failed.

use super::lane::{Item, Lane, LaneGroup, Style};
use super::{micros, seconds};
use crate::analysis::measures::Measurement;
use crate::escape::truncated_line;
use crate::text::{duration, timestamp};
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
    /// `None` if the history ends during the step.
    to: Option<Micros>,
    pub verdict: Verdict,
    /// What went wrong. Empty if the step succeeded.
    pub remark: String,
}

impl Step {
    pub fn started(&self) -> String {
        timestamp(seconds(self.from))
    }

    pub fn took(&self) -> String {
        self.to.map_or("–".to_owned(), |to| duration(seconds(to.saturating_sub(self.from))))
    }
}

/// Returns the time at the chart's right edge. Log lines are ignored: they are not drawn, and continue during clean-up.
pub(super) fn chart_end(history: &History, problems: &[&Check]) -> Micros {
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
                text: truncated_line(text, MAX_TEXT),
                location: truncated_line(location, MAX_TEXT),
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
                        (Verdict::Fail, truncated_line(&format!("expected {expected}; saw {saw}"), MAX_TEXT))
                    }
                    StepOutcome::Broke { error } => (Verdict::Inconclusive, truncated_line(error, MAX_TEXT)),
                };
            }
            _ => {}
        }
    }
    steps
}

pub(super) fn lanes(history: &History, steps: &[Step], problems: &[&Check], end: Micros) -> Vec<Lane> {
    let steps = steps.iter().map(|step| {
        let item = Item::new(step.from, style_of(step.verdict), &step.text).until(step.to.unwrap_or(end));
        item.details([&step.location, &step.remark]).anchor(format!("step-{}", step.number))
    });
    let findings = problems.iter().enumerate().filter_map(|(position, check)| {
        let at = check.at.map(micros).filter(|at| (history.start()..=end).contains(at))?;
        let item = Item::new(at, style_of(check.verdict), &check.name);
        Some(item.details([&check.summary]).anchor(format!("finding-{position}")))
    });
    let lane = |name, items: Vec<Item>| (!items.is_empty()).then(|| Lane::new(GROUP, name, items));
    let mut lanes = Vec::from_iter(lane("steps", steps.collect()));
    lanes.extend(fault_lanes(history, end));
    lanes.extend(lane("findings", findings.collect()));
    lanes.extend(lane("milestones", milestones(history)));
    lanes
}

fn style_of(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Pass | Verdict::Skipped => Style::Plain,
        Verdict::Fail => Style::Bad,
        Verdict::Inconclusive => Style::Warning,
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Injection {
    at: Micros,
    fault: u32,
    step: usize,
    label: String,
}

struct Proof<'a> {
    effective: bool,
    evidence: &'a str,
}

/// Returns the lanes of faults. Faults that overlap in time are put in different lanes.
fn fault_lanes(history: &History, end: Micros) -> Vec<Lane> {
    let mut injections = Vec::new();
    let mut healed_at = BTreeMap::new();
    let mut proofs: BTreeMap<u32, Proof> = BTreeMap::new();
    for record in &history.records {
        match &record.event {
            Event::FaultInjected { fault, step, kind, members } => {
                let label = format!("{kind} {}", members.join(", "));
                injections.push(Injection { at: record.at, fault: *fault, step: *step, label });
            }
            Event::FaultHealed { fault } => _ = healed_at.entry(*fault).or_insert(record.at),
            // As in the judge, a failed proof is not overruled by a later proof.
            Event::FaultProof { fault, effective, evidence }
                if proofs.get(fault).is_none_or(|proof| proof.effective) =>
            {
                proofs.insert(*fault, Proof { effective: *effective, evidence });
            }
            _ => {}
        }
    }
    injections.sort();
    let mut group = LaneGroup::default();
    let mut busy_until: Vec<Micros> = Vec::new();
    for Injection { at, fault, step, label } in injections {
        let (style, proof) = match proofs.get(&fault) {
            Some(Proof { effective: true, evidence }) => (Style::Fault, format!("took effect: {evidence}")),
            Some(Proof { effective: false, evidence }) => (Style::Warning, format!("did not take effect: {evidence}")),
            None => (Style::Fault, "no proof of its effect was recorded".to_owned()),
        };
        let healed = healed_at.get(&fault).copied();
        let to = healed.unwrap_or(end);
        let lane = busy_until.iter().position(|until| *until <= at).unwrap_or_else(|| {
            busy_until.push(0);
            busy_until.len() - 1
        });
        busy_until[lane] = to;
        let name = if lane == 0 { "faults".to_owned() } else { format!("faults ({})", lane + 1) };
        let item = Item::new(at, style, label.trim_end())
            .until(to)
            .details([proof])
            .details(healed.is_none().then_some("never healed"))
            .anchor(format!("step-{step}"));
        group.add(&name, item);
    }
    group.lanes(GROUP)
}

fn milestones(history: &History) -> Vec<Item> {
    let items = history.records.iter().filter_map(|record| {
        let plain = |label: &str| Item::new(record.at, Style::Plain, label);
        Some(match &record.event {
            Event::WorkloadStarted => plain("workload started"),
            Event::WorkloadStopped => plain("workload stopped"),
            Event::Measure { name, seconds, open } => {
                plain(&Measurement { name, seconds: *seconds, recovered: !open }.to_string())
            }
            Event::Snapshot { name, revision } => {
                plain(&format!("snapshot {name}")).details([format!("at revision {revision}")])
            }
            Event::Restore { snapshot } => plain(&format!("restore from {snapshot}")),
            Event::ForcedNewCluster { member } => plain(&format!("new cluster forced from {member}")),
            Event::LogCutShort { source, reason, .. } => {
                Item::new(record.at, Style::Warning, &format!("the log of {source} ends")).details([reason])
            }
            Event::LabBroke { error } => Item::new(record.at, Style::Warning, "the lab broke").details([error]),
            _ => return None,
        })
    });
    items.collect()
}
