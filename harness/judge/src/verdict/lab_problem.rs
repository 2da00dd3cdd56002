//! Reasons to distrust the lab or its history.

use super::architecture;
use crate::history::{Event, Micros, StepOutcome};
use crate::index::{HistoryIndex, seconds};

#[derive(Clone)]
pub(super) struct LabProblem {
    /// Liveness failures from this time on are inconclusive.
    pub since: Micros,
    pub description: String,
}

pub(super) fn earliest(history: &HistoryIndex) -> Option<LabProblem> {
    if let Some(error) = &history.format_error {
        return Some(LabProblem { since: 0, description: format!("the history is malformed: {error}") });
    }
    let mut problems = lab_errors(history);
    if !history.complete {
        let mut description = format!("the history is cut short at {:.1} s", seconds(history.end));
        if let Some(error) = earliest_of(&problems) {
            description += &format!(" ({})", error.description);
        }
        return Some(LabProblem { since: 0, description });
    }
    if problems.is_empty() {
        problems.extend(unfinished_step(history));
    }
    let first_error = earliest_of(&problems).cloned();
    for fault in &history.faults {
        let kind = fault.kind;
        let description = match (fault.proof, &first_error) {
            (Some(proof), _) if proof.effective => continue,
            (Some(proof), _) => format!("the fault `{kind}` did not take effect: {}", proof.evidence),
            // The lab's error probably kept the fault's proof from being recorded, so the error is the better
            // explanation.
            (None, Some(error)) => error.description.clone(),
            (None, None) => format!("nothing shows that the fault `{kind}` took effect"),
        };
        problems.push(LabProblem { since: fault.injected, description });
    }
    earliest_of(&problems).cloned()
}

fn earliest_of(problems: &[LabProblem]) -> Option<&LabProblem> {
    problems.iter().min_by_key(|problem| problem.since)
}

/// Returns the errors of the lab itself.
fn lab_errors(history: &HistoryIndex) -> Vec<LabProblem> {
    let mut errors = Vec::new();
    for record in &history.observations {
        if let Event::LabBroke { error } = &record.event {
            errors.push(LabProblem { since: record.at, description: format!("the lab broke: {error}") });
        }
    }
    errors.extend(architecture::first_refusal(history));
    // A member's log tells when it hands over its leadership, and which election timeout it has.
    let member_logs = history.logs_cut_short().filter(|end| end.is_of_member);
    errors.extend(member_logs.map(|end| LabProblem { since: end.at, description: end.description }));
    for step in &history.steps {
        if let Some((since, StepOutcome::Broke { error })) = step.ended {
            errors.push(LabProblem {
                since,
                description: format!("the lab could not carry out `{}`: {error}", step.text),
            });
        }
    }
    errors
}

fn unfinished_step(history: &HistoryIndex) -> Option<LabProblem> {
    let step = history.steps.iter().find(|step| step.ended.is_none())?;
    Some(LabProblem { since: history.end, description: format!("the step `{}` never ended", step.text) })
}
