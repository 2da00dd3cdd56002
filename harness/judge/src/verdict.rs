//! From the checks to one verdict: the system's fault, the lab's, or nobody's.

use crate::history::{Event, Micros, MustFail, StepOutcome};
use crate::run::{Run, seconds};
use crate::{Cause, Check, Verdict};
use std::collections::BTreeSet;

pub(crate) struct Weighed {
    pub verdict: Verdict,
    pub reason: Option<String>,
    pub checks: Vec<Check>,
    /// The safety checks that failed.
    pub violations: Vec<String>,
}

pub(crate) fn weigh(run: &Run, safety: Vec<Check>, mut liveness: Vec<Check>) -> Weighed {
    let trouble = lab_trouble(run);
    if let Some((since, trouble)) = &trouble {
        let step_failed_before = |check: &Check| {
            run.steps.iter().any(|step| {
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
    let skipped = run.observations.iter().find_map(|record| match &record.event {
        Event::Skipped { reason } => Some(reason.clone()),
        _ => None,
    });
    let step_finished = run.steps.iter().any(|step| step.ended.is_some());
    let (verdict, reason) = if let Some(reason) = first(Verdict::Fail) {
        (Verdict::Fail, Some(reason))
    } else if skipped.is_some() {
        (Verdict::Skipped, skipped)
    } else if let Some(reason) = trouble.map(|(_, trouble)| trouble).or_else(|| first(Verdict::Inconclusive)) {
        (Verdict::Inconclusive, Some(reason))
    } else if !run.header.workload && !step_finished {
        (Verdict::Inconclusive, Some("nothing was tested: there was no workload, and no step finished".to_owned()))
    } else {
        (Verdict::Pass, caveats(run))
    };
    Weighed { verdict, reason, violations, checks: if verdict == Verdict::Skipped { Vec::new() } else { checks } }
}

fn caveats(run: &Run) -> Option<String> {
    let all = run.observations.iter().filter_map(|record| match &record.event {
        Event::StayedDown => Some("the cluster stayed down, so its data was not read back"),
        Event::Milder { how } => Some(how.as_str()),
        _ => None,
    });
    Some(Vec::from_iter(all.collect::<BTreeSet<_>>()).join("; ")).filter(|all| !all.is_empty())
}

/// The earliest reason to distrust the lab, and the moment from which it holds.
fn lab_trouble(run: &Run) -> Option<(Micros, String)> {
    let mut troubles = Vec::new();
    for record in &run.observations {
        if let Event::LabBroke { error } = &record.event {
            troubles.push((record.at, format!("the lab broke: {error}")));
        }
    }
    for step in &run.steps {
        match step.ended {
            Some((at, StepOutcome::Broke { error })) => {
                troubles.push((at, format!("the lab could not carry out `{}`: {error}", step.text)));
            }
            None if troubles.is_empty() => troubles.push((run.end, format!("the step `{}` never ended", step.text))),
            _ => {}
        }
    }
    // A step that broke says more than the proof that it did not get to record.
    let broke = troubles.iter().min_by_key(|(at, _)| *at).map(|(_, trouble)| trouble.clone());
    for fault in &run.faults {
        let kind = fault.kind;
        let trouble = match fault.proof {
            Some((true, _)) => continue,
            Some((false, evidence)) => format!("the fault `{kind}` did not take effect: {evidence}"),
            None => broke.clone().unwrap_or_else(|| format!("nothing shows that the fault `{kind}` took effect")),
        };
        troubles.push((fault.injected, trouble));
    }
    if let Some(defect) = &run.defect {
        return Some((0, format!("the history is malformed: {defect}")));
    }
    if !run.complete {
        let broke = broke.filter(|trouble| trouble.starts_with("the lab")).map(|trouble| format!(" ({trouble})"));
        let end = seconds(run.end);
        return Some((0, format!("the history is cut short at {end:.1} s{}", broke.unwrap_or_default())));
    }
    troubles.into_iter().min_by_key(|(at, _)| *at)
}

impl Weighed {
    /// Turns the verdict around for a reproduction. The checks stay as they are.
    pub fn against(self, must_fail: Option<&MustFail>, causes: &[Cause]) -> Weighed {
        let Some(MustFail { check, cause, also, says }) = must_fail else { return self };
        let at_check = check.as_ref().map(|check| format!(" at `{check}`")).unwrap_or_default();
        let with_cause = cause.as_ref().map(|cause| format!(" with cause `{cause}`")).unwrap_or_default();
        let saying = says.as_ref().map(|text| format!(" saying `{text}`")).unwrap_or_default();
        let declared = format!("{at_check}{with_cause}{saying}");
        let is_declared = |failed: &&Check| {
            let has = |text: &String| {
                [&failed.summary].into_iter().chain(&failed.counterexample).any(|words| words.contains(text))
            };
            check.as_ref().is_none_or(|check| failed.name == *check) && says.as_ref().is_none_or(has)
        };
        let failure = self.checks.iter().filter(|check| check.verdict == Verdict::Fail).find(is_declared);
        let cause_found = cause.as_ref().is_none_or(|cause| causes.iter().any(|found| found.name == *cause));
        // With no check named, the first failure is the declared one.
        let excused = check.as_ref().or(failure.map(|failure| &failure.name));
        let undeclared = self.violations.iter().find(|name| excused != Some(*name) && !also.contains(name));
        let (verdict, reason) = match (self.verdict, failure) {
            (Verdict::Inconclusive | Verdict::Skipped, _) => return self,
            (Verdict::Pass, _) => (Verdict::Fail, format!("it had to fail{declared}, but it passed")),
            (Verdict::Fail, Some(_)) if let Some(other) = undeclared => {
                (Verdict::Fail, format!("it had to fail{declared}, but it broke `{other}` too"))
            }
            (Verdict::Fail, Some(failure)) if cause_found => {
                (Verdict::Pass, format!("failed as declared{declared}: {}", failure.summary))
            }
            (Verdict::Fail, _) => {
                let found =
                    causes.first().map_or("no known cause".to_owned(), |cause| format!("cause `{}`", cause.name));
                let reason = self.reason.unwrap_or_default();
                (Verdict::Fail, format!("it had to fail{declared}, but it failed with {found} at {reason}"))
            }
        };
        Weighed { verdict, reason: Some(reason), ..self }
    }
}
