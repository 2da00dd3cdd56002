//! The explanation that follows the decision in every rendering.

use super::coverage::describe_coverage;
use super::{Assessment, Decision, RequirementResult, Unmet};
use crate::record::{CORE, Qualification, distinct};
use crate::text::counted;
use quorate_judge::Verdict;

/// Returns the explanation that is shown after the decision.
pub(crate) fn reason(assessment: &Assessment) -> String {
    let decision = assessment.decision();
    let coverage = describe_coverage(&assessment.subjects);
    let mut parts = Vec::new();
    match decision {
        Decision::Go => {
            let selects_all = |plan: &Qualification| plan.requirements.len() == plan.size_of_profiles();
            let selected = if assessment.report.plans().iter().all(selects_all) { "" } else { " selected" };
            let applies = if assessment.report.tally().skipped > 0 { " that applies" } else { "" };
            parts.push(format!("for {coverage}: every{selected} requirement{applies} passed"));
        }
        Decision::Partial if assessment.report.plans().iter().all(Qualification::selects_all_of_core) => {
            let in_part = assessment.results().filter(|result| result.rows.iter().any(|row| row.passed_in_part()));
            let requirements = counted(in_part.count(), "requirement");
            parts.push(format!("passed {coverage}, but this lab could test {requirements} only in part"));
        }
        Decision::Partial => parts.push(format!("passed {coverage}, but a go needs all of {CORE}")),
        Decision::NoGo => parts.extend(no_go_reasons(assessment)),
        Decision::Undecided => {}
    }
    if assessment.regressions() > 0 {
        let but = if decision == Decision::Go { "but " } else { "" };
        parts.push(format!("{but}{} against the baseline", counted(assessment.regressions(), "regression")));
    }
    if matches!(decision, Decision::Go | Decision::Partial) {
        let lists = ids_by_target(assessment, |result| result.is_excused_from_decision());
        parts.extend(lists.into_iter().map(|(target, ids)| format!("{target} is excused from {ids}")));
    }
    let uncompared = assessment.uncompared().len();
    if uncompared > 0 {
        parts.push(format!("{} not compared for slowdowns", counted(uncompared, "requirement")));
    }
    let doubtful = assessment.changes.iter().filter(|change| change.is_inconclusive()).count();
    if doubtful > 0 {
        parts.push(format!("the host was too slow to compare {} with the baseline", counted(doubtful, "measure")));
    }
    parts.extend(assessment.gaps());
    parts.extend(assessment.plan.shard.map(|shard| format!("this is only {shard}")));
    parts.join("; ")
}

fn no_go_reasons(assessment: &Assessment) -> Vec<String> {
    let mut reasons = Vec::from_iter(failures(assessment));
    for (unmet, phrase) in [(Unmet::Unclaimed, "not claimed by"), (Unmet::NotApplicable, "not applicable to")] {
        let lists = ids_by_target(assessment, |result| result.unmet() == Some(unmet));
        reasons.extend(lists.into_iter().map(|(target, ids)| format!("required, but {phrase} {target}: {ids}")));
    }
    if reasons.is_empty() {
        reasons.push("a scenario outside the plan failed".to_owned());
    }
    reasons
}

/// Returns text such as `2 failures (1 known)`, or `None` if no requirement failed.
fn failures(assessment: &Assessment) -> Option<String> {
    let failures: Vec<_> = assessment.results().filter(|result| result.verdict() == Some(Verdict::Fail)).collect();
    if failures.is_empty() {
        return None;
    }
    let mut reason = counted(failures.len(), "failure");
    let known = failures.iter().filter(|result| result.known_failure().is_some()).count();
    if known > 0 {
        reason += &format!(" ({known} known)");
    }
    if assessment.verdict() == Verdict::Pass {
        reason += ", but no worse than the baseline";
    } else if assessment.plan.comparison.is_some() && assessment.required_failures() > 0 {
        reason += &format!(", {} required whatever the baseline", assessment.required_failures());
    }
    Some(reason)
}

/// Returns each target that has a wanted result, with the IDs of those results joined by commas.
fn ids_by_target<'a>(
    assessment: &Assessment<'a>,
    is_wanted: impl Fn(&RequirementResult) -> bool,
) -> Vec<(&'a str, String)> {
    let wanted: Vec<_> = assessment.results().filter(|result| is_wanted(result)).collect();
    let with_ids = |target: &'a str| {
        let of_target = wanted.iter().filter(|result| result.subject.key.target == target);
        (target, distinct(of_target.map(|result| result.requirement.id.as_str())).join(", "))
    };
    distinct(wanted.iter().map(|result| result.subject.key.target.as_str())).into_iter().map(with_ids).collect()
}
