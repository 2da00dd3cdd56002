//! `quorate qualify`: prepares the report, resumes an unfinished run, and runs the trials.

use super::options::{QualifyOptions, parameters};
use super::trials::{qualify_command, run_trials};
use super::{CommandError, CommandResult, DEFAULT_OUT, finish_session};
use crate::output::Console;
use crate::qualify::{Matrix, Request};
use crate::scenarios;
use crate::session::{Session, Settings, new_report};
use quorate_judge::Verdict;
use quorate_lab::{Host, MachineInfo};
use quorate_report::{
    Machine, Qualification, Report, Row, compare_with_baseline, counted, read_report, read_report_file,
    resume_qualification,
};
use quorate_spec::Loader;
use std::collections::BTreeSet;
use std::path::Path;

pub(super) async fn qualify(options: QualifyOptions, console: &Console) -> CommandResult {
    let mut images = options.images.settings();
    let existing = options.cluster.connect(&mut images).await?;
    let mut loader = Loader {
        target: Some(options.target.clone()),
        existing_cluster: existing.as_ref().map(|existing| existing.facts()),
        overrides: parameters(&options.set),
        ..scenarios::loader()
    };
    // The first default for a key is the one that applies.
    loader.defaults.extend(options.ip_family.map(|family| ("ip-family", family.to_string())));
    if let Some(name) = &options.configuration {
        loader = loader.with_configuration(name)?;
    }
    let request = Request {
        selected: options.profile.iter().chain(&options.requirement).map(String::as_str).collect(),
        required: &options.require,
        configuration: options.configuration.as_deref(),
        etcd_versions: &options.etcd,
        kubernetes_versions: &options.kubernetes,
        budgets: &options.budget,
        images: &images,
        cluster_identity: existing.as_ref().map(|existing| existing.identity()).unwrap_or_default(),
    };
    let matrix = request.matrix(&loader)?;
    if let Some(existing) = &existing
        && options.cluster.dry_run
    {
        return super::existing::dry_run(existing, matrix.plans.iter().flatten()).await;
    }
    let out = options.out.clone().unwrap_or(DEFAULT_OUT.into());
    let baseline = options.baseline.as_deref().map(|path| read_baseline(path, &out)).transpose()?;

    let settings = Settings {
        out,
        out_is_chosen: options.out.is_some(),
        keep: false,
        allow_partial: options.partial.allow_partial,
        images,
        flags: Vec::new(),
        existing,
    };
    let host = settings.connect_host(console).await;
    let mut report = planned_report(&options, &matrix, host.as_ref().ok()).await?;
    if report.remaining_trials().is_empty() {
        return Err(CommandError::usage("this shard is empty; there are more shards than trials"));
    }
    let earlier = if options.fresh { None } else { unfinished_report(&settings.out) };
    match (earlier, host) {
        (Some(earlier), Ok(host)) => {
            let out = settings.out.display();
            // A run that is not resumed starts from the untouched `report`, as it does with `--fresh`.
            let mut resumed = report.clone();
            let outcome = resume(&mut resumed, earlier, &host, &options).await;
            let outcome = outcome.and_then(|done| check_run_steps(done, matrix.has_run_step(), options.resume));
            console.note(&match outcome {
                Ok(done) => {
                    report = resumed;
                    format!("resuming the run in {out}, with {} done; `--fresh` starts again", counted(done, "trial"))
                }
                Err(reason) => format!("not resuming the run in {out}: {reason}"),
            });
        }
        // Without a connection to Docker every trial would be inconclusive, and would overwrite the result of a trial
        // that has really run.
        (Some(earlier), Err(error)) if earlier.scenarios.iter().any(|row| !row.images.is_empty()) => {
            return Err(error.into());
        }
        _ => {}
    }
    if let (Some(baseline), Some(path)) = (baseline, &options.baseline) {
        compare_with_baseline(&mut report, &baseline, &path.to_string_lossy()).map_err(CommandError::Usage)?;
    }

    let session = Session::open(settings, report, loader, console.clone()).await.map_err(CommandError::usage)?;
    let result = tokio::task::block_in_place(|| run_trials(&session, &matrix, &options, console));
    finish_session(session, result, console).await
}

/// Returns a report that has the qualification's plan and no rows.
async fn planned_report(options: &QualifyOptions, matrix: &Matrix, host: Option<&Host>) -> anyhow::Result<Report> {
    let mut hosts = Vec::new();
    if let Some(host) = host {
        let MachineInfo { system, cores, memory_gib, docker_version } = host.describe().await?;
        hosts.push(Machine { system, cores, memory_gib, docker: docker_version });
    }
    let mut report = new_report(options.seed);
    report.qualification = Some(Qualification {
        again: qualify_command(&[options.target_flags(), options.selection_flags()].concat(), report.seed),
        hosts,
        budgets: options.budget.iter().map(|budget| (budget.key.clone(), budget.limit.0.as_secs_f64())).collect(),
        repeat: options.repeat,
        suite: matrix.suite.clone(),
        requirements: matrix.requirements.clone(),
        required: options.require.iter().cloned().collect(),
        subjects: matrix.subjects.clone(),
        shard: options.shard,
        comparison: None,
    });
    Ok(report)
}

/// Reads the baseline. Fails if this run would overwrite it, because a resumed run would then be compared with itself.
fn read_baseline(path: &Path, out: &Path) -> Result<Report, CommandError> {
    let report = read_report_file(path).map_err(CommandError::usage)?;
    if [out, &out.join("report.json")].iter().any(|output| output.canonicalize().ok() == path.canonicalize().ok()) {
        let problem = format!("this run would replace its baseline in {}", out.display());
        return Err(CommandError::Usage(format!("{problem}; `--out` names another folder")));
    }
    Ok(report)
}

/// Returns the qualification in `out` if it has trials left to run, and no other process is running it.
fn unfinished_report(out: &Path) -> Option<Report> {
    std::fs::File::open(out).ok()?.try_lock().ok()?;
    let report = read_report(out).ok().filter(|report| report.qualification.is_some())?;
    let has_inconclusive = report.scenarios.iter().any(|row| row.judgement.verdict == Verdict::Inconclusive);
    (report.interrupted || !report.remaining_trials().is_empty() || has_inconclusive).then_some(report)
}

/// Copies the finished trials of `earlier` into `report`, and returns how many there are. An error says why `earlier`
/// cannot be resumed.
async fn resume(report: &mut Report, earlier: Report, host: &Host, options: &QualifyOptions) -> Result<usize, String> {
    if let Some(name) = changed_image(host, &earlier).await {
        return Err(format!("the image {name} has changed"));
    }
    if options.seed.is_some_and(|seed| seed != earlier.seed) {
        return Err(format!("its seed was {}", earlier.seed));
    }
    if !options.partial.allow_partial && earlier.scenarios.iter().any(Row::passed_in_part) {
        return Err("some of its passes needed `--allow-partial`".to_owned());
    }
    resume_qualification(report, earlier)
}

/// Returns `done`, the number of finished trials, if they may be kept. A `run` step can read files that the fingerprint
/// does not cover, so only the user can tell that such a target is unchanged.
fn check_run_steps(done: usize, has_run_step: bool, has_resume_flag: bool) -> Result<usize, String> {
    if has_run_step && !has_resume_flag {
        return Err(format!(
            "the target has a `run` step, and Quorate cannot tell whether the files that it reads have changed; \
             starting again, where `--resume` would have kept the results of {}",
            counted(done, "trial")
        ));
    }
    Ok(done)
}

/// Returns the name of an image whose ID on this host differs from its ID in the report.
async fn changed_image(host: &Host, report: &Report) -> Option<String> {
    let images: BTreeSet<&String> = report.scenarios.iter().flat_map(|row| row.images.values()).collect();
    for (name, id) in images.into_iter().filter_map(|image| image.split_once(' ')) {
        if let Ok(Some(current)) = host.images.local(name).await
            && current.id != id
        {
            return Some(name.to_owned());
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_with_a_run_step_is_resumed_only_with_the_flag() {
        assert_eq!(check_run_steps(2, false, false), Ok(2));
        assert_eq!(check_run_steps(2, false, true), Ok(2));
        assert_eq!(check_run_steps(2, true, true), Ok(2));
        let reason = check_run_steps(2, true, false).unwrap_err();
        assert!(reason.starts_with("the target has a `run` step"), "{reason}");
        assert!(reason.ends_with("`--resume` would have kept the results of 2 trials"), "{reason}");
    }
}
