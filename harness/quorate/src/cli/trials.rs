//! Runs the trials of a qualification.

use super::options::QualifyOptions;
use crate::output::console::{self, Console};
use crate::qualify::Matrix;
use crate::scenarios::select;
use crate::session::{Parallelism, Session, TrialSettings};
use quorate_judge::Verdict;
use quorate_lab::{Turn, quote};
use quorate_report::{PlannedTrial, Report, Row, SubjectKey, Trial, terminal};
use quorate_spec::Plan;

/// The requirement that only starts a cluster. Every other requirement starts its cluster in the same way.
const BOOTSTRAP: &str = "core/bootstrap";

pub(super) fn qualify_command(flags: &[String], seed: u64) -> String {
    let quoted: Vec<_> = flags.iter().map(|flag| quote(flag)).collect();
    format!("quorate qualify {} --seed {seed}", quoted.join(" "))
}

/// Runs each trial that has no row in the session's report yet.
pub(super) fn run_trials(
    session: &Session,
    matrix: &Matrix,
    options: &QualifyOptions,
    console: &Console,
) -> anyhow::Result<()> {
    let mut trials = session.report().remaining_trials();
    let plan_of = |trial: &PlannedTrial| &matrix.plans[trial.subject][trial.requirement];
    // In this order each cluster is created only once, and the default cluster, which most requirements use, is first.
    trials.sort_by_cached_key(|trial| {
        let plan = plan_of(trial);
        (plan.scenario.kind.kubernetes.clone(), plan.scenario.kind.config.is_some(), select::order_key(plan))
    });
    let run = async |number: usize, trial: &PlannedTrial, turn: Turn| {
        let plan = plan_of(trial);
        let subject = &matrix.subjects[trial.subject].key;
        let id = &matrix.requirements[trial.requirement].id;
        let cannot_start = id != BOOTSTRAP && bootstrap_never_started(&session.report(), subject);
        let settings = TrialSettings {
            trial: Trial {
                requirement: id.clone(),
                subject: subject.clone(),
                etcd_seen: Vec::new(),
                excused: plan.skip().is_some(),
            },
            subject_folder: subject_folder(subject),
            repeat_command: qualify_command(&trial_flags(options, plan, subject, id), session.seed_of(trial.repeat)),
            skip: cannot_start.then(|| format!("no cluster came up for {BOOTSTRAP}")),
        };
        console.begin(&format!("[{number}/{}] {id}", trials.len()));
        let repeat = (options.repeat > 1).then_some(trial.repeat);
        let row = session.run_trial(plan, repeat, settings, turn).await?;
        console.print(&terminal::row(&row, Some(session.out()), console::colour()));
        Ok(())
    };
    session.run_all(&trials, plan_of, Parallelism { jobs: Some(1), clusters: options.clusters }, run)
}

/// True if the bootstrap requirement has run on the subject (the target at one version of etcd and of Kubernetes), and
/// failed during the set-up every time.
fn bootstrap_never_started(report: &Report, subject: &SubjectKey) -> bool {
    let bootstraps: Vec<&Row> = report.scenarios.iter().filter(|row| row.is_trial_of(subject, BOOTSTRAP)).collect();
    let failed_in_set_up =
        |row: &&Row| row.judgement.verdict == Verdict::Fail && !row.judgement.measures.contains_key("set-up");
    !bootstraps.is_empty() && bootstraps.iter().all(failed_in_set_up)
}

/// Returns the flags that run only this requirement, on only this subject.
fn trial_flags(options: &QualifyOptions, plan: &Plan, subject: &SubjectKey, id: &str) -> Vec<String> {
    let mut flags = options.target_flags();
    if !options.etcd.is_empty() {
        flags.push(format!("--etcd={}", subject.etcd));
    }
    if !options.kubernetes.is_empty() {
        flags.push(format!("--kubernetes={}", subject.kubernetes));
    }
    flags.extend(options.budget.iter().filter(|budget| budget.applies_to(plan)).map(ToString::to_string));
    flags.push(format!("--requirement={id}"));
    flags
}

fn subject_folder(SubjectKey { target, etcd, kubernetes }: &SubjectKey) -> String {
    let path_safe = |text: &str| text.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "-");
    format!(
        "{}/etcd-{}-kubernetes-{}",
        path_safe(target).trim_start_matches('.'),
        path_safe(etcd),
        path_safe(kubernetes)
    )
}
