//! `quorate shrink`.

use super::options::ShrinkOptions;
use super::{CommandError, CommandResult, Status, generated};
use crate::output::console::{self, Console, sanitize};
use crate::process::run_in_parallel;
use crate::scenarios;
use crate::session::{Session, new_report};
use crate::shrink::{self, Reproduction, ShrinkResult, TrialResult, TrialRunner};
use anyhow::Result;
use parking_lot::Mutex;
use quorate_lab::quote;
use quorate_report::{Symptom, counted};
use quorate_spec::{Capability, Draft, LabKind, Loader, Plan, Source, suggest};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

pub(super) async fn shrink(options: &ShrinkOptions, console: &Console) -> CommandResult {
    let plan = plan_to_shrink(options)?;
    if plan.scenario.soak.is_some() {
        return Err(CommandError::usage(
            "a soak cannot be shrunk; remove `soak`, and use `--tries` for a rare failure",
        ));
    }
    let result_path = options.file.with_extension("shrunk.yaml");
    generated::ensure_replaceable(&result_path).map_err(CommandError::usage)?;
    let declared_check = plan.scenario.must_fail.as_ref().and_then(|must_fail| must_fail.check.as_deref());
    let check = options.check.as_deref().or(declared_check);
    let draft = generated::draft_of(&plan, &options.search)?;

    let report = new_report(options.search.seed);
    console.set_jobs(options.jobs.into());
    let session = generated::open_session(&options.search, "quorate-shrink", report, console.clone()).await?;
    let mut runner = LabRunner {
        options,
        session: &session,
        console,
        loader: scenarios::loader(),
        result_path,
        began: Instant::now(),
        runs: 0,
        ran_out_of_time: false,
    };
    let result = shrink::shrink(&mut runner, draft, check, options.tries).await;
    let closed = session.close(result.is_ok()).await;
    console.finish();

    let result = result?;
    let conclusion = match &result {
        ShrinkResult::Shrunk(smallest) => runner.describe_result(smallest, &plan),
        ShrinkResult::NoFailure { runs, inconclusive } => describe_no_failure(options, check, *runs, *inconclusive),
    };
    let index = session.out().join("index.html");
    console::print(&sanitize(&format!("\nreport: {}\n\n{conclusion}", index.display())));
    closed?;
    let succeeded = matches!(result, ShrinkResult::Shrunk(_)) && !session.interruption.happened();
    Ok(if succeeded { Status::AsExpected } else { Status::Inconclusive })
}

fn describe_no_failure(options: &ShrinkOptions, check: Option<&str>, runs: u32, inconclusive: u32) -> String {
    let check = check.map(|check| format!(" `{check}`")).unwrap_or_default();
    let runs = counted(runs as usize, "run");
    let advice = match inconclusive {
        0 => "`--tries` allows more for a rare failure".to_owned(),
        _ => format!("{inconclusive} of them were inconclusive"),
    };
    format!("{} did not fail{check} in {runs}, so there is nothing to shrink; {advice}", options.file.display())
}

/// Returns the plan of the case that the flags select. Fails unless they select exactly one case that can be shrunk.
fn plan_to_shrink(options: &ShrinkOptions) -> Result<Plan, CommandError> {
    let loader = generated::loader(&options.search);
    let file = options.file.display();
    let mut plans = loader.load(&Source::Disk(options.file.clone()))?;
    let cases = Vec::from_iter(plans.iter().filter_map(|plan| plan.case.clone()));
    plans.retain(|plan| options.case.is_none() || plan.case == options.case);
    let checks = loader.names.all_checks();
    let problem = match (&plans[..], &options.case) {
        ([], Some(case)) => format!("{file} has no case `{case}`; {}", suggest(case, cases)),
        ([], None) => format!("{file} is not a scenario"),
        ([plan], _) if plan.scenario.lab == LabKind::Existing => {
            "`shrink` makes its own labs; add `--set lab=kind`".to_owned()
        }
        ([plan], _) if options.jobs > 1 && !plan.scenario.lab.can(Capability::ParallelSearch) => {
            "kind scenarios take turns on one cluster, so `--jobs` is only for `containers`".to_owned()
        }
        ([plan], _) if let Some(skip) = plan.skip() => format!("{file} would be skipped, as {}", skip.reason),
        _ if let Some(check) = options.check.as_ref().filter(|check| !checks.contains(&check.as_str())) => {
            format!("unknown check `{check}`; {}", suggest(check, checks))
        }
        ([_], _) => return Ok(plans.remove(0)),
        _ => format!("{file} has several cases; choose one with `--case`: {}", cases.join(", ")),
    };
    Err(CommandError::Usage(problem))
}

fn result_text(Reproduction { candidate, symptom, rate, is_rate_unbiased, .. }: &Reproduction) -> String {
    let symptom = sanitize(&symptom.to_string()).replace('\n', " ");
    let caveat = if *is_rate_unbiased { "" } else { ", including the runs that selected this scenario" };
    let hit_rate = format!("{} of {}{caveat}", rate.hits, counted(rate.runs as usize, "run"));
    generated::file_text("shrink", &format!(" Failure: {symptom}\n# Hit rate: {hit_rate}"), &candidate.draft)
}

/// Runs the shrinker's candidates in real labs.
struct LabRunner<'a> {
    options: &'a ShrinkOptions,
    session: &'a Session,
    console: &'a Console,
    loader: Loader,
    result_path: PathBuf,
    began: Instant,
    runs: u32,
    /// True if `--budget` kept a smaller scenario from being tried.
    ran_out_of_time: bool,
}

impl LabRunner<'_> {
    /// Returns `None` if the command is interrupted.
    async fn run_once(&self, plan: &Plan, description: &str, number: u32) -> Result<Option<TrialResult>> {
        if self.session.interruption.happened() {
            return Ok(None);
        }
        let mut plan = plan.clone();
        plan.scenario.name = format!("shrink/{number:03}");
        let title = format!("[run {number}] {}, {description}", counted(plan.all_steps().count(), "step"));
        self.console.begin(&title);
        let command = format!("quorate shrink {}", quote(&self.options.file.to_string_lossy()));
        let row = self.session.run_generated(&plan, number, |row, _| row.again = command).await?;
        if self.session.interruption.happened() {
            return Ok(None);
        }
        let outcome = match (Symptom::of_first_failure(&row), &row.judgement.reason) {
            (Some(symptom), _) => format!("fails {symptom}"),
            (None, Some(reason)) => reason.clone(),
            (None, None) => "passes".to_owned(),
        };
        self.console.print(&sanitize(&format!("{title}: {outcome}")));
        Ok(Some(TrialResult::of(&row)))
    }

    fn describe_result(&self, smallest: &Reproduction, original: &Plan) -> String {
        let steps = format!("{} of {}", smallest.candidate.step_count(), counted(original.all_steps().count(), "step"));
        let caveat = if self.ran_out_of_time { "; the `--budget` ran out, so it may shrink further" } else { "" };
        format!("{}\nwrote {}, with {steps}{caveat}", result_text(smallest), self.result_path.display())
    }
}

impl TrialRunner for LabRunner<'_> {
    fn load(&self, draft: &Draft) -> Option<Plan> {
        // The saved file starts with two lines of comment. Add two here as well, so that each step has the line number
        // that it will have in that file.
        generated::load_plan(&self.loader, &self.result_path, &generated::file_text("shrink", "\n#", draft)).ok()
    }

    async fn run(&mut self, plan: &Plan, description: &str, max_runs: u32) -> Result<Vec<TrialResult>> {
        let next_number = AtomicU32::new(self.runs + 1);
        let results = Mutex::new(Vec::new());
        let runtime = tokio::runtime::Handle::current();
        let job = || {
            let number = next_number.fetch_add(1, Ordering::Relaxed);
            let result = runtime.block_on(self.run_once(plan, description, number))?;
            results.lock().extend(result);
            Ok(())
        };
        let jobs = self.options.jobs.min(max_runs.try_into().unwrap_or(u8::MAX));
        tokio::task::block_in_place(|| run_in_parallel(jobs.into(), |_| job()))?;
        self.runs += u32::from(jobs);
        Ok(results.into_inner())
    }

    fn save(&mut self, reproduction: &Reproduction) -> Result<()> {
        generated::save(&self.result_path, &result_text(reproduction))
    }

    fn has_time(&mut self) -> bool {
        self.ran_out_of_time = self.began.elapsed() >= self.options.budget.0;
        !self.ran_out_of_time
    }
}
