//! The phrases that all renderings of a qualification share. Each rendering must escape them.

use super::baseline::{SAMPLES_TO_MEASURE_NOISE, is_noise_measured};
use super::failure::etcd_bug_note;
use super::{Assessment, RequirementResult, SubjectResults};
use crate::analysis::slow_host;
use crate::record::{Configuration, Machine, Qualification, Report, Subject, distinct};
use crate::text::{counted, duration, verdict_name};
use quorate_judge::Verdict;

pub(crate) use super::headline::reason;

/// Describes the selected requirements, and names the configuration if all subjects have the same one. Targets are
/// named only if their selections differ.
pub(crate) fn selection(assessment: &Assessment) -> String {
    if let [common] = distinct(assessment.report.plans().iter().map(plan_selection)).as_slice() {
        let names = assessment.subjects.iter().map(|results| Some(&results.subject.configuration.as_ref()?.name));
        return match distinct(names).as_slice() {
            [Some(name)] => format!("{common} in the configuration {name}"),
            _ => common.clone(),
        };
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
    let uncompared = assessment.uncompared();
    if !uncompared.is_empty() {
        let titles = uncompared.iter().map(|result| assessment.title(&result.requirement.id, &result.subject.key));
        let titles = Vec::from_iter(titles).join(", ");
        notes.push(format!("Not compared for slowdowns, as every repeat in the baseline was inconclusive: {titles}."));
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

pub(crate) fn required(plan: &Qualification) -> String {
    Vec::from_iter(plan.required.iter().map(String::as_str)).join(", ")
}

pub(crate) fn host(host: &Machine) -> String {
    let cores = counted(host.cores as usize, "core");
    let docker = if host.docker.is_empty() { "no Docker".to_owned() } else { format!("Docker {}", host.docker) };
    format!("{}, {cores}, {:.1} GiB, {docker}", host.system, host.memory_gib)
}

/// Returns labels and values that say how the target was deployed. Parameters are listed separately.
pub(crate) fn deployment_facts(subject: &Subject) -> Vec<(&'static str, String)> {
    let describe = |Configuration { name, description, .. }: &Configuration| match description {
        Some(description) => format!("{name} ({})", description.trim().trim_end_matches('.')),
        None => name.clone(),
    };
    let configuration = subject.configuration.iter().map(|configuration| ("Configuration", describe(configuration)));
    configuration.chain(subject.tls.iter().map(|mode| ("TLS mode", mode.clone()))).collect()
}

/// Returns text such as `TLS mutual`. It is empty if the report does not record the mode.
pub(crate) fn tls_mode(subject: &Subject) -> String {
    subject.tls.as_ref().map(|mode| format!("TLS {mode}")).unwrap_or_default()
}

/// Returns labels and values that identify what was tested. Parameters and images are listed separately.
pub(crate) fn subject_facts(results: &SubjectResults, report: &Report) -> Vec<(&'static str, String)> {
    let SubjectResults { subject, plan, .. } = results;
    let trials = results.rows().flat_map(|row| &row.trial);
    let etcd_versions = distinct(trials.flat_map(|trial| trial.etcd_seen.iter().cloned()));
    let mut facts = deployment_facts(subject);
    if let Some(revision) = &subject.revision {
        facts.push(("Revision", revision.clone()));
    }
    facts.push(("Fingerprint", subject.fingerprint.clone()));
    if !etcd_versions.is_empty() {
        facts.push(("etcd reported", etcd_versions.join(", ")));
    }
    facts.push(("Ran", plan_selection(plan)));
    if !plan.required.is_empty() {
        facts.push(("Required", required(plan)));
    }
    if report.all_seeds().len() > 1 {
        // The seed of a later repeat is derived from that of the first.
        let first_repeats = results.rows().filter(|row| row.repeat.unwrap_or(1) == 1);
        facts.push(("Seed", distinct(first_repeats.map(|row| row.seed.to_string())).join(", ")));
    }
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
    let mut reason = reason.to_owned();
    let Subject { configuration, tls, .. } = result.subject;
    if let (Some(configuration), Some(tls)) = (configuration, tls)
        && configuration.needs_other_tls.contains(&result.requirement.id)
        && !reason.starts_with("the configuration ")
    {
        reason += &format!(" in the configuration {}, which has `tls: {tls}`", configuration.name);
    }
    if result.unmet().is_some() {
        reason += " (it is required, so this is a no-go)";
    } else if row.is_unexcused_skip() {
        reason += " (this stands in the way of a go)";
    }
    Some(reason)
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
