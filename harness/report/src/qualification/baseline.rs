//! Compares a qualification with an earlier one, the baseline.

use super::failure::failures_of;
use super::results::by_subject;
use super::{Change, ChangeKind, RequirementResult, SubjectResults};
use crate::analysis::slow_host;
use crate::escape::one_line;
use crate::record::{
    BaselineResult, BaselineSubject, Comparison, Report, Requirement, Row, Statistics, Subject, SubjectKey, distinct,
};
use quorate_judge::{CheckKind, MEASURES, Verdict};
use std::iter::once;

/// If the baseline has at least this many samples of a measure, the noise (the variation between runs) is computed from
/// them. With fewer samples, a fixed factor and margin are assumed.
pub(super) const SAMPLES_TO_MEASURE_NOISE: usize = 3;
const NOISE_PER_RANGE: f64 = 2.0;
const NOISE_PER_MEDIAN: f64 = 0.25;
const MIN_NOISE_SECONDS: f64 = 1.0;
const ASSUMED_FACTOR: f64 = 2.0;
const ASSUMED_MARGIN_SECONDS: f64 = 3.0;

pub(super) fn is_noise_measured(baseline: &Statistics) -> bool {
    baseline.samples >= SAMPLES_TO_MEASURE_NOISE
}

/// Returns the highest median that does not count as a slowdown.
fn slowdown_limit(baseline: &Statistics) -> f64 {
    if !is_noise_measured(baseline) {
        return ASSUMED_FACTOR * baseline.max + ASSUMED_MARGIN_SECONDS;
    }
    let range = baseline.max - baseline.min;
    let noise = (NOISE_PER_RANGE * range).max(NOISE_PER_MEDIAN * baseline.median).max(MIN_NOISE_SECONDS);
    baseline.max + noise
}

/// Saves the baseline's results in `report`. Rows that are added to `report` later are compared with them too.
pub fn compare_with_baseline(report: &mut Report, baseline: &Report, name: &str) -> Result<(), String> {
    let Some(plan) = &mut report.qualification else {
        return Err("only a qualification can be compared with a baseline".to_owned());
    };
    if baseline.qualification.is_none() {
        return Err(one_line(&format!("{name} is not a qualification; give a report that `quorate qualify` wrote")));
    }
    let candidates = by_subject(baseline);
    let mut counterparts = Vec::new();
    for subject in &plan.subjects {
        let Some(counterpart) = find_counterpart(subject, plan.subjects.len() == 1, &candidates) else { continue };
        let requirements = plan.requirements.iter().filter_map(|requirement| {
            let result = baseline_result(counterpart.result(&requirement.id)?, requirement)?;
            Some((requirement.id.clone(), result))
        });
        counterparts.push(BaselineSubject {
            subject: subject.key.clone(),
            baseline: name.to_owned(),
            was: counterpart.subject.key.clone(),
            requirements: requirements.collect(),
        });
    }
    if counterparts.is_empty() {
        let keys: Vec<_> = candidates.iter().map(|candidate| candidate.subject.key.to_string()).collect();
        return Err(one_line(&format!("{name} has no subject to compare with; it has {}", keys.join(", "))));
    }
    let comparison = Comparison { counterparts };
    if comparison.results().all(|result| result.verdict == Verdict::Inconclusive) {
        return Err(one_line(&format!("{name} has no result for any requirement that is selected")));
    }
    plan.comparison = Some(comparison);
    Ok(())
}

/// Returns the baseline's subject with the same key, or else its only subject with the same target. Two reports that
/// have one subject each are compared whatever their targets. A subject of another IP family is never returned.
fn find_counterpart<'a, 'b>(
    subject: &Subject,
    is_only_subject: bool,
    candidates: &'a [SubjectResults<'b>],
) -> Option<&'a SubjectResults<'b>> {
    let key = &subject.key;
    let single_match = |matches: &dyn Fn(&SubjectKey) -> bool| {
        let mut matching = candidates.iter().filter(|candidate| matches(&candidate.subject.key));
        matching.next().filter(|_| matching.next().is_none())
    };
    single_match(&|other| other == key)
        .or_else(|| single_match(&|other| other.target == key.target))
        .or_else(|| single_match(&|_| is_only_subject))
        .filter(|counterpart| counterpart.subject.ip_family() == subject.ip_family())
}

fn baseline_result(result: &RequirementResult, current: &Requirement) -> Option<BaselineResult> {
    let result = &result.without_inconclusive_repeats();
    let verdict = result.worst()?.judgement.verdict;
    // A run that missed only budgets went through all of its steps, so its measures are as complete as those of a pass.
    let is_budget = |check: &&str| CheckKind::of(check) == Some(CheckKind::Budget);
    let missed_only_budgets = verdict == Verdict::Fail && result.failed_checks().iter().all(is_budget);
    let has_all_measures = verdict == Verdict::Pass || missed_only_budgets;
    let is_compared = |name: &str| has_all_measures && !name.starts_with("latency-");
    let measures = result.measures().into_iter().filter(|(name, _)| is_compared(name));
    Some(BaselineResult {
        verdict,
        failed_checks: result.failed_checks().into_iter().map(str::to_owned).collect(),
        failures: Some(failures_of(result).into_iter().map(|failure| failure.label).collect()),
        steps_changed: !current.has_same_steps(result.requirement),
        measures: measures.map(|(name, statistics)| (name.to_owned(), statistics)).collect(),
    })
}

fn result_in_baseline<'a>(comparison: &'a Comparison, result: &RequirementResult) -> Option<&'a BaselineResult> {
    comparison.counterpart_of(&result.subject.key)?.requirements.get(&result.requirement.id)
}

/// True if the requirement has now passed or failed, and all of its repeats in the baseline were inconclusive.
pub(super) fn has_inconclusive_baseline(comparison: &Comparison, result: &RequirementResult) -> bool {
    result.rows.iter().any(|row| row.is_conclusive())
        && result_in_baseline(comparison, result).is_some_and(|baseline| baseline.verdict == Verdict::Inconclusive)
}

/// Returns how one requirement's result differs from the baseline's.
pub(crate) fn changes_since<'a>(comparison: &Comparison, result: &RequirementResult<'a>) -> Vec<Change<'a>> {
    let subject = &result.subject.key;
    let requirement = result.requirement.id.as_str();
    let kinds = match (result_in_baseline(comparison, result), result.verdict()) {
        (Some(baseline), Some(verdict)) => match (baseline.verdict, verdict) {
            (Verdict::Fail, Verdict::Fail) => {
                let new_checks = new_failures(baseline, result);
                let slowdowns = if new_checks.is_empty() { slowdowns(baseline, result) } else { Vec::new() };
                once(ChangeKind::StillFailing { new_checks }).chain(slowdowns).collect()
            }
            (was, Verdict::Fail) => vec![ChangeKind::NewFailure { was: Some(was) }],
            (Verdict::Fail, Verdict::Pass) => once(ChangeKind::Fixed).chain(slowdowns(baseline, result)).collect(),
            (Verdict::Pass, Verdict::Skipped) => vec![ChangeKind::NowSkipped],
            (Verdict::Pass, Verdict::Pass) => slowdowns(baseline, result),
            _ => Vec::new(),
        },
        (None, Some(Verdict::Fail)) => vec![ChangeKind::NewFailure { was: None }],
        _ => Vec::new(),
    };
    kinds.into_iter().map(|kind| Change { subject, requirement, kind }).collect()
}

/// Returns the failures that the baseline did not have. Each is given as its check's name if that check did not fail in
/// the baseline, and otherwise as its label.
fn new_failures(baseline: &BaselineResult, result: &RequirementResult) -> Vec<String> {
    let mut new = Vec::new();
    for failure in failures_of(result) {
        let new_check = failure.check.filter(|name| !baseline.failed_checks.iter().any(|old| old == name));
        let is_comparable = !(baseline.steps_changed && failure.label_has_step);
        let has_new_label = baseline.failures.as_ref().is_some_and(|labels| !labels.contains(&failure.label));
        if let Some(name) = new_check {
            new.push(name.to_owned());
        } else if is_comparable && has_new_label {
            new.push(failure.label);
        }
    }
    distinct(new)
}

/// Returns the measure's median as it would be if the host's slow periods had taken no time. The measure must have a
/// value in some repeat.
fn median_without_slow_host(result: &RequirementResult, measure: &str) -> f64 {
    let discounted = |row: &Row| Some(row.judgement.measures.get(measure)? - slow_host::total_seconds(row));
    Statistics::of(result.worst_rows().into_iter().filter_map(discounted).collect()).median
}

fn slowdowns<'a>(baseline: &BaselineResult, result: &RequirementResult<'a>) -> Vec<ChangeKind<'a>> {
    let mut changes = Vec::new();
    let measures = result.measures();
    for (&measure, current) in &measures {
        let Some(before) = baseline.measures.get(measure) else { continue };
        let limit = slowdown_limit(before);
        if current.median <= limit {
            continue;
        }
        if median_without_slow_host(result, measure) <= limit {
            changes.push(ChangeKind::SlowerOnSlowHost { measure, before: before.median, after: current.median, limit });
        } else {
            let noise_measured = is_noise_measured(before);
            changes.push(ChangeKind::Slower {
                measure,
                before: before.median,
                after: current.median,
                limit,
                noise_measured,
            });
        }
    }
    for (measure, bounds) in result.lower_bounds() {
        let Some(before) = baseline.measures.get(measure) else { continue };
        if bounds.max > slowdown_limit(before) {
            changes.push(ChangeKind::NotRecovered { measure, before: before.median, at_least: bounds.max });
        }
    }
    for measure in baseline.measures.keys() {
        let is_named_by_scenario = !MEASURES.contains(&measure.as_str());
        if is_named_by_scenario && !measures.contains_key(measure.as_str()) {
            changes.push(ChangeKind::Unmeasured { measure: measure.clone() });
        }
    }
    changes
}
