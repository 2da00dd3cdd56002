//! `quorate shrink`.

use super::options::ShrinkOptions;
use super::search::{file_text, may_replace, plan_of, save};
use super::{CommandError, CommandResult, Status, counted};
use crate::output::console::{self, Console, sanitize};
use crate::process::side_by_side;
use crate::session::{Session, new_report};
use crate::shrink::{self, Bench, Best, Ending, Seen};
use anyhow::Result;
use quorate_lab::quote;
use quorate_spec::{Draft, LabKind, Loader, Plan, Source, suggest};
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

pub(super) async fn shrink(options: &ShrinkOptions, console: &Console) -> CommandResult {
    let plan = chosen(options)?;
    let path = options.file.with_extension("shrunk.yaml");
    may_replace(&path).map_err(|error| CommandError::Usage(error.to_string()))?;
    let check = options.check.as_deref().or(plan.scenario.must_fail.as_ref().and_then(|way| way.check.as_deref()));
    let draft = options.search.draft(&plan)?;

    let steps_shown = console.for_jobs(options.jobs);
    let session = options.search.open("quorate-shrink", new_report(options.search.seed), steps_shown).await?;
    let (loader, began) = (crate::scenarios::loader(), Instant::now());
    let mut bench = Lab { options, session: &session, console, loader, path, began, runs: 0, is_late: false };
    let ending = shrink::shrink(&mut bench, draft, check, options.tries).await;
    let closed = session.close(ending.is_ok()).await;
    console.finish();
    let (name, index) = (options.file.display(), session.out().join("index.html"));
    let (status, said) = match ending? {
        Ending::Shrunk(best) => {
            let (steps, path) = (counted(plan.before.len() + plan.steps.len(), "step"), bench.path.display());
            let left = best.remains.draft.before.len() + best.remains.draft.steps.len();
            let status = if session.interruption.happened() { Status::Inconclusive } else { Status::AsExpected };
            let more = if bench.is_late { "; the `--budget` ran out, so it may shrink further" } else { "" };
            (status, format!("{}\nwrote {path}, with {left} of {steps}{more}", text_of(&best)))
        }
        Ending::NoFailure(runs, inconclusive) => {
            let (what, runs) =
                (check.map(|check| format!(" `{check}`")).unwrap_or_default(), counted(runs as usize, "run"));
            let why = match inconclusive {
                0 => "`--tries` allows more for a rare failure".to_owned(),
                _ => format!("{inconclusive} of them were inconclusive"),
            };
            (Status::Inconclusive, format!("{name} did not fail{what} in {runs}, so there is nothing to shrink; {why}"))
        }
    };
    console::print(&sanitize(&format!("\nreport: {}\n\n{said}", index.display())));
    Ok(closed.map(|_| status)?)
}

fn chosen(options: &ShrinkOptions) -> Result<Plan, CommandError> {
    let (loader, file) = (options.search.loader(), options.file.display());
    let mut plans = loader.load(&Source::Disk(options.file.clone()))?;
    let cases = Vec::from_iter(plans.iter().filter_map(|plan| plan.case.clone()));
    plans.retain(|plan| options.case.is_none() || plan.case == options.case);
    let checks = loader.names.all_checks();
    let why = match (&plans[..], &options.case) {
        ([], Some(case)) => format!("{file} has no case `{case}`; {}", suggest(case, cases)),
        ([], None) => format!("{file} is no scenario"),
        ([plan], _) if plan.scenario.lab == LabKind::Existing => {
            "`shrink` makes its own labs; add `--set lab=kind`".to_owned()
        }
        ([plan], _) if plan.scenario.lab == LabKind::Kind && options.jobs > 1 => {
            "kind scenarios take turns on one cluster, so `--jobs` is only for `containers`".to_owned()
        }
        ([plan], _) if let Some(skip) = plan.skip() => format!("{file} would be skipped, as {}", skip.reason),
        _ if let Some(check) = options.check.as_ref().filter(|check| !checks.contains(&check.as_str())) => {
            format!("unknown check `{check}`; {}", suggest(check, checks))
        }
        ([_], _) => return Ok(plans.remove(0)),
        _ => format!("{file} has several cases; choose one with `--case`: {}", cases.join(", ")),
    };
    Err(CommandError::Usage(why))
}

fn text_of(Best { remains, symptom, rate, measured, .. }: &Best) -> String {
    let (symptom, runs) = (sanitize(&symptom.to_string()).replace('\n', " "), counted(rate.runs as usize, "run"));
    let caveat = if *measured { "" } else { ", with those that it was chosen by" };
    file_text(&format!("shrink`. Failure: {symptom}\n# Hit rate: {} of {runs}{caveat}", rate.hits), &remains.draft)
}

struct Lab<'a> {
    options: &'a ShrinkOptions,
    session: &'a Session,
    console: &'a Console,
    loader: Loader,
    path: PathBuf,
    began: Instant,
    runs: u32,
    /// Whether the budget has kept a smaller scenario from being tried.
    is_late: bool,
}

impl Lab<'_> {
    /// `None` if it was interrupted.
    async fn run_once(&self, plan: &Plan, what: &str, number: u32) -> Result<Option<Seen>> {
        if self.session.interruption.happened() {
            return Ok(None);
        }
        let mut plan = plan.clone();
        plan.scenario.name = format!("shrink/{number:03}");
        let title = format!("[run {number}] {}, {what}", counted(plan.before.len() + plan.steps.len(), "step"));
        self.console.begin(&title);
        let again = format!("quorate shrink {}", quote(&self.options.file.to_string_lossy()));
        let row = self.session.run_generated(&plan, number, |row, _| row.again = again).await?;
        if self.session.interruption.happened() {
            return Ok(None);
        }
        let outcome = match (row.symptom(), &row.judgement.reason) {
            (Some(symptom), _) => format!("fails {symptom}"),
            (None, Some(reason)) => reason.clone(),
            (None, None) => "passes".to_owned(),
        };
        self.console.above(|| console::print(&sanitize(&format!("{title}: {outcome}"))));
        Ok(Some(Seen::in_row(&row)))
    }
}

impl Bench for Lab<'_> {
    fn load(&self, draft: &Draft) -> Option<Plan> {
        // With a head like the file's, a step has the line that it will have there.
        plan_of(&self.loader, &self.path, &file_text("\n#", draft)).ok()
    }

    async fn run(&mut self, plan: &Plan, what: &str, most: u32) -> Result<Vec<Seen>> {
        let (next, batch) = (AtomicU32::new(self.runs + 1), Mutex::new(Vec::new()));
        let runtime = tokio::runtime::Handle::current();
        let job = || {
            let seen = runtime.block_on(self.run_once(plan, what, next.fetch_add(1, Ordering::Relaxed)))?;
            batch.lock().expect("no job panics").extend(seen);
            Ok(())
        };
        let jobs = self.options.jobs.min(most.try_into().unwrap_or(u8::MAX));
        tokio::task::block_in_place(|| side_by_side(jobs, job))?;
        self.runs += u32::from(jobs);
        Ok(batch.into_inner().expect("no job panics"))
    }

    fn save(&mut self, best: &Best) -> Result<()> {
        save(&self.path, &text_of(best))
    }

    fn has_time(&mut self) -> bool {
        self.is_late = self.began.elapsed() >= self.options.budget.0;
        !self.is_late
    }
}
