//! Many scenarios in one process: the host that they share, and their report.

mod judging;

use crate::output::{Console, Folders, HISTORY_FILE};
use crate::process::Interruption;
use crate::runner::Script;
use crate::runner::{self, Job};
use anyhow::{Context, Result};
use quorate_judge::history::{Event, History};
use quorate_lab::Host;
use quorate_lab::existing::Existing;
use quorate_lab::images::ImageSettings;
use quorate_report::{Report, Row, Trial, Tries};
use quorate_spec::{Loader, Plan, Source, secrets};
use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

/// How long an interrupted run waits for a verdict.
const JUDGING_GRACE: Duration = Duration::from_secs(3);

pub(crate) struct Settings {
    pub out: PathBuf,
    /// Whether the user chose `out`. If not, and another run is writing there, a numbered folder beside it is used.
    pub out_is_chosen: bool,
    pub keep: bool,
    pub images: ImageSettings,
    /// The flags that a command needs to repeat a scenario of this session.
    pub flags: Vec<String>,
    /// The user's cluster, if scenarios are to run there.
    pub existing: Option<Arc<Existing>>,
}

impl Settings {
    pub async fn host(&self, console: &Console) -> Result<Host> {
        match self.existing.clone() {
            Some(existing) => Ok(Host::for_existing(existing, self.images.clone(), console.progress())),
            None => Host::connect(self.images.clone(), console.progress()).await,
        }
    }
}

/// A run's place in a qualification.
pub(crate) struct Slot {
    pub trial: Trial,
    /// What its folder of evidence is in.
    pub folder: String,
    pub again: String,
    /// Why it is not to be run, although the target could be.
    pub skip: Option<String>,
}

/// What sets one run of a plan apart from the others.
#[derive(Default)]
struct Occasion<'a> {
    /// The parts of its folder's path that come before the scenario's name, and after it.
    within: Option<String>,
    number: Option<String>,
    repeat: Option<u32>,
    /// Counted from 1. It decides the seed.
    nth: u32,
    skip: Option<String>,
    script: Option<&'a Script>,
}

/// It counts as interrupted until its session is closed, so that a run that is killed cannot pass.
pub(crate) fn new_report(seed: Option<u64>) -> Report {
    let seed = seed.unwrap_or_else(|| rand::random_range(0..100_000));
    Report { interrupted: true, ..Report::new(seed, jiff::Timestamp::now().to_string()) }
}

/// Several threads may each run a scenario in it.
pub(crate) struct Session {
    report: Mutex<Report>,
    pub interruption: Interruption,
    settings: Settings,
    loader: Loader,
    console: Console,
    /// Without Docker, every scenario is inconclusive and says why.
    host: Result<Host>,
    kept: Mutex<Vec<String>>,
    folders: Mutex<Folders>,
    /// Locked, so that no other run writes the histories that this one judges.
    _out: File,
}

fn claim(settings: &mut Settings) -> std::io::Result<File> {
    let first = settings.out.clone();
    for number in 2..100 {
        std::fs::create_dir_all(&settings.out)?;
        let folder = File::open(&settings.out)?;
        match folder.try_lock() {
            Err(TryLockError::WouldBlock) if settings.out_is_chosen => break,
            Err(TryLockError::WouldBlock) => settings.out = format!("{}-{number}", first.display()).into(),
            locked => return Ok(locked.map(|()| folder)?),
        }
    }
    Err(std::io::Error::other("another run is writing there"))
}

fn concealed(text: &str) -> String {
    secrets::redact(text).into_owned()
}

fn etcd_seen(history: &History) -> Vec<String> {
    let versions = history.records.iter().filter_map(|record| match &record.event {
        Event::Status { status, .. } => Some(&status.as_ref()?.version),
        _ => None,
    });
    BTreeSet::from_iter(versions).into_iter().cloned().collect()
}

impl Session {
    /// Fails if the report cannot be written.
    pub async fn open(mut settings: Settings, report: Report, loader: Loader, console: Console) -> Result<Self> {
        let claimed = claim(&mut settings).and_then(|out| report.write(&settings.out).map(|()| out));
        let out = claimed.with_context(|| {
            format!("cannot write a report in {}; `--out` names another folder", settings.out.display())
        })?;
        let interruption = Interruption::listen(&console)?;
        let host = settings.host(&console).await;
        Ok(Self {
            folders: Folders::new(report.scenarios.iter().map(|row| row.evidence.as_str())).into(),
            report: report.into(),
            interruption,
            settings,
            loader,
            console,
            host,
            kept: Mutex::default(),
            _out: out,
        })
    }

    pub fn report(&self) -> MutexGuard<'_, Report> {
        self.report.lock().expect("no report panics")
    }

    /// Runs a scenario, and adds it to the report. Repeats count from 1. A reproduction that depends on timing is tried
    /// again only while nothing at all fails, and never in a repeat, as repeats are what measures its hit rate.
    pub async fn run(&self, plan: &Plan, repeat: Option<u32>, script: Option<&Script>) -> Result<Row> {
        let timing = plan.scenario.must_fail.as_ref().filter(|_| repeat.is_none());
        let timing = timing.and_then(|way| way.tries.zip(way.hit_rate.clone()));
        let mut used = 1;
        let row = loop {
            // Each try after the first has a folder of its own inside the first one's.
            let number = repeat.map(|repeat| repeat.to_string()).or((used > 1).then(|| format!("try-{used}")));
            let occasion = Occasion { number, repeat, nth: repeat.unwrap_or(used), script, ..Occasion::default() };
            let mut row = self.run_once(plan, occasion, |_, _| ()).await?;
            let Some((most, hit_rate)) = timing.clone() else { break row };
            row.tries = Some(Tries { used, most, hit_rate });
            if !row.missed() || used == most || self.interruption.happened() {
                break row;
            }
            self.console.note(&format!("    try {used} of {most} did not show the failure of {}", plan.name()));
            used += 1;
        };
        self.add(row)
    }

    pub async fn run_trial(&self, plan: &Plan, repeat: Option<u32>, slot: Slot) -> Result<Row> {
        let Slot { trial, folder, again, skip } = slot;
        let (number, nth) = (repeat.map(|repeat| repeat.to_string()), repeat.unwrap_or(1));
        let occasion = Occasion { within: Some(folder), number, repeat, nth, skip, script: None };
        let amend = |row: &mut Row, history: &History| {
            (row.again, row.trial) = (again, Some(Trial { etcd_seen: etcd_seen(history), ..trial }));
        };
        self.add(self.run_once(plan, occasion, amend).await?)
    }

    /// Runs the nth scenario that a search has made. `amend` completes its row.
    pub async fn run_generated(&self, plan: &Plan, nth: u32, amend: impl FnOnce(&mut Row, &History)) -> Result<Row> {
        self.add(self.run_once(plan, Occasion { nth, ..Occasion::default() }, amend).await?)
    }

    fn add(&self, row: Row) -> Result<Row> {
        let mut report = self.report();
        report.scenarios.push(row.clone());
        report.write(&self.settings.out)?;
        Ok(row)
    }

    /// That of a scenario's nth repeat or try, counted from 1.
    pub fn seed_of(&self, nth: u32) -> u64 {
        self.report().seed.wrapping_add(u64::from(nth - 1))
    }

    /// Judges what the run left on disk.
    async fn run_once(
        &self,
        plan: &Plan,
        occasion: Occasion<'_>,
        amend: impl FnOnce(&mut Row, &History),
    ) -> Result<Row> {
        let Occasion { within, number, repeat, nth, skip, script } = occasion;
        let parts = [within, Some(plan.scenario.name.clone()), plan.case.clone(), number];
        let usual = parts.into_iter().flatten().collect::<Vec<_>>().join("/");
        let evidence = self.folders.lock().expect("no run panics").take(&self.settings.out, &usual, &plan.name());
        let (folder, seed) = (self.settings.out.join(&evidence), self.seed_of(nth));
        let skip = plan.skip().map(|skip| skip.reason).or(skip);
        let skip = skip.or_else(|| self.settings.existing.as_ref()?.permissions(plan, &self.loader).skip());

        let (console, interruption, loader) = (&self.console, &self.interruption, &self.loader);
        let job =
            Job { plan, script, seed, folder: &folder, keep: self.settings.keep, skip, loader, console, interruption };
        let done = runner::run(&self.host, &job)
            .await
            .with_context(|| format!("cannot save the evidence in {}", folder.display()))?;
        self.kept.lock().expect("no run panics").extend(done.kept);

        let (history, judgement) =
            judging::judge(&folder.join(HISTORY_FILE), interruption.after(JUDGING_GRACE)).await?;
        runner::write_digests(&folder, &history)?;
        let mut row = Row {
            name: plan.scenario.name.clone(),
            case: plan.case.clone(),
            repeat,
            tries: None,
            trial: None,
            explored: None,
            lab: plan.scenario.lab.to_string(),
            target: plan.target.as_ref().map(|(target, _)| target.name.clone()),
            source: plan.scenario.source.as_deref().map(concealed),
            tags: plan.scenario.tags.clone(),
            seed,
            seconds: done.seconds,
            again: self.again(plan, seed, script.is_some()),
            evidence,
            images: done.images.iter().map(|(name, image)| (concealed(name), concealed(image))).collect(),
            judgement,
        };
        amend(&mut row, &history);
        quorate_report::write_timeline(&self.settings.out, &row, &history)?;
        Ok(row)
    }

    fn again(&self, plan: &Plan, seed: u64, in_rust: bool) -> String {
        if in_rust {
            return format!("QUORATE_SEED={seed} cargo test -- --include-ignored --exact {}", plan.name());
        }
        let what = match &plan.source {
            Source::Disk(path) => path.display().to_string(),
            Source::Bundled(_) => plan.scenario.name.clone(),
        };
        let case = plan.case.iter().flat_map(|case| ["--case".to_owned(), case.clone()]);
        let words = [what].into_iter().chain(case).chain(self.settings.flags.iter().cloned());
        format!(
            "quorate run {} --seed {seed}",
            words.map(|word| quorate_lab::quote(&word)).collect::<Vec<_>>().join(" ")
        )
    }

    pub fn out(&self) -> &std::path::Path {
        &self.settings.out
    }

    /// Removes the labs, and writes the report for the last time. `whole` is whether all that was to run did.
    pub async fn close(&self, whole: bool) -> Result<Report> {
        let report = Report { interrupted: self.interruption.happened() || !whole, ..self.report().clone() };
        let (written, kept) = (report.write(&self.settings.out), self.kept.lock().expect("no run panics").clone());
        if let Ok(host) = &self.host {
            self.console.begin("cleaning up");
            host.close(&kept).await.context("cannot remove the lab; `quorate clean` tries again")?;
        }
        written?;
        Ok(report)
    }
}
