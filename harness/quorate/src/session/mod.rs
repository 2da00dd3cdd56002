//! Runs many scenarios in one process, with one host and one report.

mod judging;
mod parallel;
mod settings;

pub(crate) use parallel::Parallelism;
pub(crate) use settings::Settings;

use crate::output::{Console, Folders, HISTORY_FILE};
use crate::process::Interruption;
use crate::runner::{self, Job, Script};
use anyhow::{Context, Result};
use parking_lot::{Mutex, MutexGuard};
use quorate_judge::history::{Event, History};
use quorate_lab::{Host, Turn};
use quorate_report::{Report, Row, Trial, Tries, write_report, write_timeline};
use quorate_spec::{Loader, Plan, secrets};
use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use std::time::Duration;

/// How long an interrupted run waits for the judge.
const JUDGING_GRACE: Duration = Duration::from_secs(3);

/// What a qualification adds to one run of a requirement.
pub(crate) struct TrialSettings {
    pub trial: Trial,
    /// The folder that holds the evidence of all trials with the same target, etcd version and Kubernetes version.
    pub subject_folder: String,
    /// The command that repeats the trial.
    pub repeat_command: String,
    /// If set, the trial is skipped for this reason.
    pub skip: Option<String>,
}

/// What differs between the runs of one plan.
#[derive(Default)]
struct RunSettings<'a> {
    /// The part of the evidence folder's path before the scenario's name.
    parent_folder: Option<String>,
    /// The part of the evidence folder's path after the scenario's name and case.
    subfolder: Option<String>,
    repeat: Option<u32>,
    /// The number of the repeat, try or schedule, counted from 1. It decides the seed.
    number: u32,
    skip: Option<String>,
    script: Option<&'a Script>,
    turn: Turn,
}

/// Returns an empty report. It is marked as interrupted until its session closes, so a killed run cannot pass.
pub(crate) fn new_report(seed: Option<u64>) -> Report {
    let seed = seed.unwrap_or_else(|| rand::random_range(0..100_000));
    Report { interrupted: true, ..Report::new(seed, jiff::Timestamp::now().to_string()) }
}

/// Several threads can run scenarios in one session at the same time.
pub(crate) struct Session {
    report: Mutex<Report>,
    pub interruption: Interruption,
    settings: Settings,
    loader: Loader,
    console: Console,
    /// If this is an error, for example because Docker is not running, every scenario is inconclusive and reports the
    /// error.
    host: Result<Host>,
    /// The labs that `--keep` leaves running.
    kept_labs: Mutex<Vec<String>>,
    folders: Mutex<Folders>,
    /// Keeps other runs from overwriting the histories that this session judges.
    _out_lock: File,
}

impl Session {
    /// Fails if the report cannot be written.
    pub async fn open(mut settings: Settings, report: Report, loader: Loader, console: Console) -> Result<Self> {
        let locked = settings.lock_out().and_then(|lock| write_report(&report, &settings.out).map(|()| lock));
        let out_lock = locked.with_context(|| {
            format!("cannot write a report in {}; `--out` names another folder", settings.out.display())
        })?;
        let interruption = Interruption::listen(&console)?;
        let host = settings.connect_host(&console).await;
        Ok(Self {
            folders: Folders::new(report.scenarios.iter().map(|row| row.evidence.as_str())).into(),
            report: report.into(),
            interruption,
            settings,
            loader,
            console,
            host,
            kept_labs: Mutex::default(),
            _out_lock: out_lock,
        })
    }

    pub fn report(&self) -> MutexGuard<'_, Report> {
        self.report.lock()
    }

    pub fn out(&self) -> &Path {
        &self.settings.out
    }

    /// Returns the seed for a repeat, try or schedule. `number` counts from 1.
    pub fn seed_of(&self, number: u32) -> u64 {
        self.report().seed.wrapping_add(u64::from(number - 1))
    }

    /// Runs a scenario, and adds its row to the report. `repeat` counts from 1.
    ///
    /// A scenario with `must-fail.tries` is run again until some check fails, up to that many times. A run with
    /// `repeat` gets only one try, because repeats measure how often the failure shows.
    pub async fn run(&self, plan: &Plan, repeat: Option<u32>, script: Option<&Script>, turn: Turn) -> Result<Row> {
        let must_fail = plan.scenario.must_fail.as_ref().filter(|_| repeat.is_none());
        let retries = must_fail.and_then(|must_fail| must_fail.tries.zip(must_fail.hit_rate.clone()));
        let mut used = 1;
        loop {
            let subfolder = match repeat {
                Some(repeat) => Some(repeat.to_string()),
                None => (used > 1).then(|| format!("try-{used}")),
            };
            let run = RunSettings {
                subfolder,
                repeat,
                number: repeat.unwrap_or(used),
                script,
                turn,
                ..RunSettings::default()
            };
            let mut row = self.run_once(plan, run, |_, _| ()).await?;
            let Some((most, hit_rate)) = retries.clone() else { return self.add(row) };
            row.tries = Some(Tries { used, most, hit_rate });
            if !row.missed_expected_failure() || used == most || self.interruption.happened() {
                return self.add(row);
            }
            self.console.note(&format!("    try {used} of {most} did not show the failure of {}", plan.name()));
            used += 1;
        }
    }

    /// Runs one trial of a qualification, and adds its row to the report.
    pub async fn run_trial(
        &self,
        plan: &Plan,
        repeat: Option<u32>,
        settings: TrialSettings,
        turn: Turn,
    ) -> Result<Row> {
        let TrialSettings { trial, subject_folder, repeat_command, skip } = settings;
        let run = RunSettings {
            parent_folder: Some(subject_folder),
            subfolder: repeat.map(|repeat| repeat.to_string()),
            repeat,
            number: repeat.unwrap_or(1),
            skip,
            script: None,
            turn,
        };
        let amend = |row: &mut Row, history: &History| {
            row.again = repeat_command;
            row.trial = Some(Trial { etcd_seen: reported_etcd_versions(history), ..trial });
        };
        self.add(self.run_once(plan, run, amend).await?)
    }

    /// Runs a scenario that `explore` or `shrink` generated. `amend` can change the row before it is added.
    pub async fn run_generated(&self, plan: &Plan, number: u32, amend: impl FnOnce(&mut Row, &History)) -> Result<Row> {
        self.add(self.run_once(plan, RunSettings { number, ..RunSettings::default() }, amend).await?)
    }

    /// Writes the final report, and removes the labs. `finished` is false if an error kept some scenario from running.
    pub async fn close(&self, finished: bool) -> Result<Report> {
        let report = Report { interrupted: self.interruption.happened() || !finished, ..self.report().clone() };
        // The labs are removed even if the report cannot be written.
        let written = write_report(&report, self.out());
        let kept_labs = self.kept_labs.lock().clone();
        if let Ok(host) = &self.host {
            self.console.begin("cleaning up");
            host.close(&kept_labs).await.context("cannot remove the lab; `quorate clean` tries again")?;
        }
        written?;
        Ok(report)
    }

    fn add(&self, row: Row) -> Result<Row> {
        let mut report = self.report();
        report.scenarios.push(row.clone());
        write_report(&report, self.out())?;
        Ok(row)
    }

    /// Runs the plan, judges the history that the run wrote to disk, and writes the timeline.
    async fn run_once(&self, plan: &Plan, run: RunSettings<'_>, amend: impl FnOnce(&mut Row, &History)) -> Result<Row> {
        let RunSettings { parent_folder, subfolder, repeat, number, skip, script, turn } = run;
        let path_parts = [parent_folder, Some(plan.scenario.name.clone()), plan.case.clone(), subfolder];
        let preferred = Vec::from_iter(path_parts.into_iter().flatten()).join("/");
        let evidence = self.folders.lock().reserve(self.out(), &preferred, &plan.name());
        let folder = self.out().join(&evidence);
        let seed = self.seed_of(number);
        let skip = plan.skip().map(|skip| skip.reason).or(skip);
        let skip = skip.or_else(|| self.settings.existing.as_ref()?.permissions(plan, &self.loader).skip());

        let job = Job {
            plan,
            script,
            seed,
            folder: &folder,
            keep: self.settings.keep,
            allow_partial: self.settings.allow_partial,
            turn,
            skip,
            loader: &self.loader,
            console: &self.console,
            interruption: &self.interruption,
        };
        let finished = runner::run(&self.host, &job).await;
        let finished = finished.with_context(|| format!("cannot save the evidence in {}", folder.display()))?;
        self.kept_labs.lock().extend(finished.kept);

        let (history, judgement) =
            judging::judge(&folder.join(HISTORY_FILE), self.interruption.after(JUDGING_GRACE)).await?;
        runner::write_digests(&folder, &history)?;
        let redact = |text: &str| secrets::redact(text).into_owned();
        let again = match script {
            Some(_) => {
                let partial = if self.settings.allow_partial { "QUORATE_ALLOW_PARTIAL=1 " } else { "" };
                format!("{partial}QUORATE_SEED={seed} cargo test -- --include-ignored --exact {}", plan.name())
            }
            None => self.settings.repeat_command(plan, seed),
        };
        let mut row = Row {
            name: plan.scenario.name.clone(),
            case: plan.case.clone(),
            repeat,
            tries: None,
            trial: None,
            explored: None,
            lab: plan.scenario.lab.to_string(),
            target: plan.target_definition().map(|target| target.name.clone()),
            source: plan.scenario.source.as_deref().map(redact),
            tags: plan.scenario.tags.clone(),
            seed,
            seconds: finished.seconds,
            again,
            evidence,
            images: finished.images.iter().map(|(name, image)| (redact(name), redact(image))).collect(),
            judgement,
        };
        amend(&mut row, &history);
        write_timeline(self.out(), &row, &history)?;
        Ok(row)
    }
}

fn reported_etcd_versions(history: &History) -> Vec<String> {
    let versions = history.records.iter().filter_map(|record| match &record.event {
        Event::Status { status, .. } => Some(&status.as_ref()?.version),
        _ => None,
    });
    BTreeSet::from_iter(versions).into_iter().cloned().collect()
}
