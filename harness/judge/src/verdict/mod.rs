//! From the checks to one verdict: the system's fault, the lab's, or nobody's.

mod reproduction;

use crate::history::{Event, Micros, StepOutcome};
use crate::index::{HistoryIndex, seconds};
use crate::{Check, Verdict};
use std::collections::BTreeSet;

pub(crate) struct Decision {
    pub verdict: Verdict,
    pub reason: Option<String>,
    pub checks: Vec<Check>,
    /// The safety checks that failed.
    pub violations: Vec<String>,
}

pub(crate) fn weigh(history: &HistoryIndex, safety: Vec<Check>, mut liveness: Vec<Check>) -> Decision {
    let trouble = lab_trouble(history);
    if let Some((since, trouble)) = &trouble {
        let step_failed_before = |check: &Check| {
            history.steps.iter().any(|step| {
                matches!(step.ended, Some((at, StepOutcome::Failed { check: name, .. }))
                    if at < *since && *name == check.name && check.at == Some(seconds(at)))
            })
        };
        for check in liveness.iter_mut().filter(|check| check.verdict == Verdict::Fail && !step_failed_before(check)) {
            check.verdict = Verdict::Inconclusive;
            check.counterexample.push(format!("This does not count, as {trouble}."));
        }
    }
    let violations =
        safety.iter().filter(|check| check.verdict == Verdict::Fail).map(|check| check.name.clone()).collect();
    let checks: Vec<_> = safety.into_iter().chain(liveness).collect();
    let first = |verdict| {
        let check = checks.iter().find(|check| check.verdict == verdict)?;
        Some(format!("{}: {}", check.name, check.summary))
    };
    let skipped = history.observations.iter().find_map(|record| match &record.event {
        Event::Skipped { reason } => Some(reason.clone()),
        _ => None,
    });
    let ineffective = history.observations.iter().find_map(|record| match &record.event {
        Event::Ineffective { reason } => Some(reason.clone()),
        _ => None,
    });
    let was_run = skipped.is_none() && ineffective.is_none();
    let step_finished = history.steps.iter().any(|step| step.ended.is_some());
    let (verdict, reason) = if let Some(reason) = first(Verdict::Fail) {
        (Verdict::Fail, Some(reason))
    } else if skipped.is_some() {
        (Verdict::Skipped, skipped)
    } else if ineffective.is_some() {
        (Verdict::Inconclusive, ineffective)
    } else if let Some(reason) = trouble.map(|(_, trouble)| trouble).or_else(|| first(Verdict::Inconclusive)) {
        (Verdict::Inconclusive, Some(reason))
    } else if !history.header.workload && !step_finished {
        (Verdict::Inconclusive, Some("nothing was tested: there was no workload, and no step finished".to_owned()))
    } else {
        (Verdict::Pass, caveats(history))
    };
    Decision {
        verdict,
        reason,
        violations,
        checks: if was_run || verdict == Verdict::Fail { checks } else { Vec::new() },
    }
}

fn caveats(history: &HistoryIndex) -> Option<String> {
    let all = history.observations.iter().filter_map(|record| match &record.event {
        Event::StayedDown => Some("the cluster stayed down, so its data was not read back"),
        Event::Milder { how } => Some(how.as_str()),
        _ => None,
    });
    Some(Vec::from_iter(all.collect::<BTreeSet<_>>()).join("; ")).filter(|all| !all.is_empty())
}

/// The earliest reason to distrust the lab, and the moment from which it holds.
fn lab_trouble(history: &HistoryIndex) -> Option<(Micros, String)> {
    let mut troubles = Vec::new();
    for record in &history.observations {
        if let Event::LabBroke { error } = &record.event {
            troubles.push((record.at, format!("the lab broke: {error}")));
        }
    }
    for step in &history.steps {
        match step.ended {
            Some((at, StepOutcome::Broke { error })) => {
                troubles.push((at, format!("the lab could not carry out `{}`: {error}", step.text)));
            }
            None if troubles.is_empty() => {
                troubles.push((history.end, format!("the step `{}` never ended", step.text)))
            }
            _ => {}
        }
    }
    // A step that broke says more than the proof that it did not get to record.
    let broke = troubles.iter().min_by_key(|(at, _)| *at).map(|(_, trouble)| trouble.clone());
    for fault in &history.faults {
        let kind = fault.kind;
        let trouble = match fault.proof {
            Some((true, _)) => continue,
            Some((false, evidence)) => format!("the fault `{kind}` did not take effect: {evidence}"),
            None => broke.clone().unwrap_or_else(|| format!("nothing shows that the fault `{kind}` took effect")),
        };
        troubles.push((fault.injected, trouble));
    }
    if let Some(format_error) = &history.format_error {
        return Some((0, format!("the history is malformed: {format_error}")));
    }
    if !history.complete {
        let broke = broke.filter(|trouble| trouble.starts_with("the lab")).map(|trouble| format!(" ({trouble})"));
        let end = seconds(history.end);
        return Some((0, format!("the history is cut short at {end:.1} s{}", broke.unwrap_or_default())));
    }
    troubles.into_iter().min_by_key(|(at, _)| *at)
}
