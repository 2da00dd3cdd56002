//! The phrases that all renderings of a qualification share. Each rendering must escape them.

use super::baseline::{SAMPLES_TO_MEASURE_NOISE, is_noise_measured};
use super::coverage::describe_coverage;
use super::failure::etcd_bug_note;
use super::{Assessment, Decision, RequirementResult, SubjectResults};
use crate::analysis::slow_host;
use crate::record::{CORE, Machine, Qualification, distinct};
use crate::text::{counted, duration, verdict_name};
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
        Decision::Partial => parts.push(format!("passed {coverage}, but a go needs all of {CORE}")),
        Decision::NoGo => parts.push(no_go_reason(assessment)),
        Decision::Undecided => {}
    }
    if assessment.regressions() > 0 {
        let but = if decision == Decision::Go { "but " } else { "" };
        parts.push(format!("{but}{} against the baseline", counted(assessment.regressions(), "regression")));
    }
    let doubtful = assessment.changes.iter().filter(|change| change.is_inconclusive()).count();
    if doubtful > 0 {
        parts.push(format!("the host was too slow to compare {} with the baseline", counted(doubtful, "measure")));
    }
    parts.extend(assessment.gaps());
    parts.extend(assessment.plan.shard.map(|shard| format!("this is only {shard}")));
    parts.join("; ")
}

fn no_go_reason(assessment: &Assessment) -> String {
    let failures: Vec<_> = assessment.results().filter(|result| result.verdict() == Some(Verdict::Fail)).collect();
    if failures.is_empty() {
        return "a scenario outside the plan failed".to_owned();
    }
    let mut reason = counted(failures.len(), "failure");
    let known = failures.iter().filter(|result| result.known_failure().is_some()).count();
    if known > 0 {
        reason += &format!(" ({known} known)");
    }
    if assessment.verdict() == Verdict::Pass {
        reason += ", but no worse than the baseline";
    }
    reason
}

/// Describes the selected requirements. Targets are named only if their selections differ.
pub(crate) fn selection(assessment: &Assessment) -> String {
    if let [common] = distinct(assessment.report.plans().iter().map(plan_selection)).as_slice() {
        return common.clone();
    }
    let describe =
        |results: &SubjectResults| format!("{} on {}", plan_selection(results.plan), results.subject.key.target);
    distinct(assessment.subjects.iter().map(describe)).join("; ")
}

/// Returns text such as `profile core (1 of 14 requirements)`.
fn plan_selection(plan: &Qualification) -> String {
    let profiles = plan.profiles();
    let noun = if profiles.len() == 1 { "profile" } else { "profiles" };
    let selected = plan.requirements.len();
    let total = plan.size_of_profiles();
    let part = if selected < total { format!("{selected} of ") } else { String::new() };
    format!("{noun} {} ({part}{})", profiles.join(", "), counted(total, "requirement"))
}

/// Returns notes on what the subjects were compared with. There are none without a baseline.
pub(crate) fn comparison_notes(assessment: &Assessment) -> Vec<String> {
    let Some(comparison) = &assessment.plan.comparison else { return Vec::new() };
    let regressions = match assessment.regressions() {
        0 => "no regression".to_owned(),
        count => counted(count, "regression"),
    };
    let mut notes = vec![format!("Compared with {}: {regressions}.", comparison.baseline_names().join(", "))];
    for key in assessment.subjects.iter().map(|results| &results.subject.key) {
        match comparison.counterpart_of(key) {
            None => notes.push(format!("The baseline has no counterpart of {key}, so any failure there is new.")),
            Some(other) if other.was != *key => notes.push(format!("The counterpart of {key} is {}.", other.was)),
            Some(_) => {}
        }
    }
    if !comparison.results().flat_map(|result| result.measures.values()).all(is_noise_measured) {
        let enough = SAMPLES_TO_MEASURE_NOISE;
        notes.push(format!(
            "Noise was assumed where the baseline has fewer than {enough} samples; `--repeat {enough}` measures it."
        ));
    }
    notes
}

pub(crate) fn budgets(plan: &Qualification) -> String {
    let budgets: Vec<_> = plan.budgets.iter().map(|(name, limit)| format!("{name} {}", duration(limit))).collect();
    if budgets.is_empty() { "none".to_owned() } else { budgets.join(", ") }
}

pub(crate) fn host(host: &Machine) -> String {
    let cores = counted(host.cores as usize, "core");
    let docker = if host.docker.is_empty() { "no Docker".to_owned() } else { format!("Docker {}", host.docker) };
    format!("{}, {cores}, {:.1} GiB, {docker}", host.system, host.memory_gib)
}

/// Returns labels and values that identify what was tested. Images are listed separately.
pub(crate) fn subject_facts(results: &SubjectResults) -> Vec<(&'static str, String)> {
    let SubjectResults { subject, plan, .. } = results;
    let trials = results.rows().flat_map(|row| &row.trial);
    let etcd_versions = distinct(trials.flat_map(|trial| trial.etcd_seen.iter().cloned()));
    let mut facts = Vec::new();
    if let Some(revision) = &subject.revision {
        facts.push(("Revision", revision.clone()));
    }
    facts.push(("Fingerprint", subject.fingerprint.clone()));
    if !etcd_versions.is_empty() {
        facts.push(("etcd reported", etcd_versions.join(", ")));
    }
    facts.push(("Ran", plan_selection(plan)));
    if plan.repeat > 1 {
        facts.push(("Repeats", plan.repeat.to_string()));
    }
    facts.push(("Your budgets", budgets(plan)));
    facts
}

/// Returns the reason that a requirement did not pass, or `None` if it passed or has not run.
pub(crate) fn why_not_passed(result: &RequirementResult) -> Option<String> {
    let row = result.worst().filter(|row| row.judgement.verdict != Verdict::Pass)?;
    let reason = row.reason_or_first_problem().unwrap_or("no reason was given");
    Some(if row.is_unexcused_skip() { format!("{reason} (this stands in the way of a go)") } else { reason.to_owned() })
}

/// Returns notes on a pass's caveat, a slow host, a known etcd bug, repeats that disagree, and the target's deadline.
pub(crate) fn remarks(result: &RequirementResult) -> Vec<String> {
    let mut remarks = Vec::new();
    remarks.extend(result.rows.iter().find_map(|row| row.caveat()));
    remarks.extend(result.rows.iter().find_map(|row| slow_host::summary(row)));
    remarks.extend(etcd_bug_note(result));
    if let Some(worst) = result.worst() {
        let count = result.worst_rows().len();
        let total = result.rows.len() + result.missing;
        if count < total {
            remarks.push(format!("{} in {count} of {total} repeats", verdict_name(worst.judgement.verdict)));
        }
    }
    if let Some(deadline) = result.target_deadline() {
        let mut remark = format!("the target's own deadline is {}", duration(deadline));
        if let Some(suite_deadline) = result.requirement.deadline {
            remark += &format!("; the suite's is {}", duration(suite_deadline));
        }
        remarks.push(remark);
    }
    remarks
}
