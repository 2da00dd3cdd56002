//! `quorate explore`.

use super::options::ExploreOptions;
use super::{CommandError, CommandResult, DEFAULT_OUT, finish_session, generated};
use crate::explore::{Schedule, Search, SearchSpace};
use crate::output::console::{self, Console};
use crate::process::run_in_parallel;
use crate::scenarios;
use crate::session::{Session, new_report};
use anyhow::{Result, ensure};
use parking_lot::Mutex;
use quorate_judge::Verdict;
use quorate_judge::history::History;
use quorate_lab::images::Component;
use quorate_report::{Report, Row, Shard, Symptom, counted, terminal};
use quorate_spec::{Capability, Loader, Source};
use std::time::{Duration, Instant};

/// After this many inconclusive schedules in a row, the lab is taken to be broken and the search stops.
const MAX_INCONCLUSIVE_IN_A_ROW: usize = 5;
const ETCD_VERSION: &str = "etcd.version";

pub(super) async fn explore(options: &ExploreOptions, console: &Console) -> CommandResult {
    let space = search_space(options)?;
    if !space.lab.can(Capability::ParallelSearch) && options.jobs > 1 {
        return Err(CommandError::usage(
            "kind schedules take turns on one cluster; use `--shard` on several machines, not `--jobs`",
        ));
    }
    let mut loader = generated::loader(&options.search);
    // Drop the user's override of the version. Each schedule sets its own, because a schedule that upgrades etcd must
    // start from an older release.
    loader.overrides.retain(|(key, _)| key != ETCD_VERSION);

    let report = Report {
        shard: options.shard,
        space: Some(space.full_coverage()),
        excuses_known_bugs: options.known_bugs.excuses_them(),
        ..new_report(options.search.seed)
    };
    let seed = report.seed;
    console.set_jobs(options.jobs.into());
    let session = generated::open_session(&options.search, DEFAULT_OUT, report, console.clone()).await?;
    let state = State { search: Search::new(space, seed), started: 0, inconclusive_in_a_row: 0, findings: Vec::new() };
    let campaign =
        Campaign { options, loader, session: &session, console, seed, began: Instant::now(), state: state.into() };
    let runtime = tokio::runtime::Handle::current();
    let job = |_| runtime.block_on(campaign.run_schedules());
    let result = tokio::task::block_in_place(|| run_in_parallel(options.jobs.into(), job));
    finish_session(session, result, console).await
}

/// Loads an empty scenario with the user's flags, to find out what the lab and the target support.
fn search_space(options: &ExploreOptions) -> Result<SearchSpace, CommandError> {
    let has_target = options.search.target.is_some();
    let lab = options.lab.as_deref().unwrap_or(if has_target { "kind" } else { "containers" });
    if lab == "containers" && has_target {
        return Err(CommandError::usage("`--target` needs `--lab kind`"));
    }
    let mut loader = generated::loader(&options.search);
    // Later overrides win, so the version goes last.
    loader.overrides.sort_by_key(|(key, _)| key == ETCD_VERSION);
    let etcd = options.etcd.as_deref().map(|version| Component::Etcd.full_version(version));
    loader.overrides.extend(etcd.map(|version| (ETCD_VERSION.to_owned(), version)));
    let plans = loader.load_text(&Source::command_line(), &format!("{{name: explore, lab: {lab}}}"))?;
    if plans[0].scenario.soak.is_some() {
        return Err(CommandError::usage("a schedule cannot be a soak; `--budget` sets how long the search takes"));
    }
    Ok(SearchSpace::of(&plans[0]))
}

/// The part of a `Campaign` that its parallel jobs change.
struct State {
    search: Search,
    /// The number of schedules that this process has started.
    started: usize,
    inconclusive_in_a_row: usize,
    findings: Vec<Symptom>,
}

struct Campaign<'a> {
    options: &'a ExploreOptions,
    loader: Loader,
    session: &'a Session,
    console: &'a Console,
    seed: u64,
    began: Instant,
    state: Mutex<State>,
}

impl Campaign<'_> {
    /// Runs schedules until the search is over. Each job calls this once.
    async fn run_schedules(&self) -> Result<()> {
        while let Some((number, schedule)) = self.next_schedule() {
            let name = format!("explore/{}-{number:04}", self.seed);
            let path = self.session.out().join(&name).join("scenario.yaml");
            let with_overrides = generated::load_plan(&self.loader, &path, &schedule.to_yaml(&name))?;
            let text =
                generated::file_text("explore", "", &generated::draft_of(&with_overrides, &self.options.search)?);
            generated::save(&path, &text)?;
            // Run the text that was saved, so that the file repeats the run without any flags.
            let plan = generated::load_plan(&scenarios::loader(), &path, &text)?;
            let learn = |row: &mut Row, history: &History| {
                let seconds = self.began.elapsed().as_secs_f64();
                row.explored = Some(self.state.lock().search.learn(&schedule, history, seconds));
            };
            let row = self.session.run_generated(&plan, number, learn).await?;
            self.report(&row)?;
        }
        Ok(())
    }

    /// Returns the next schedule and its number, or `None` if the search is over. The first schedule runs even if it
    /// does not fit in `--budget`.
    fn next_schedule(&self) -> Option<(u32, Schedule)> {
        let mut state = self.state.lock();
        let Shard { index, count } = self.options.shard.unwrap_or(Shard { index: 1, count: 1 });
        let number = u32::try_from(state.started.checked_mul(count)? + index).ok()?;
        let schedule = state.search.choose(number);
        let elapsed = self.began.elapsed();
        let budget = self.options.budget.0;
        let is_out_of_time = state.started > 0 && elapsed + Duration::from_secs(schedule.seconds) / 2 > budget;
        let has_enough_findings = self.options.first && !state.findings.is_empty();
        if is_out_of_time || has_enough_findings || self.session.interruption.happened() {
            return None;
        }
        state.started += 1;
        let findings = counted(state.findings.len(), "finding");
        self.console.begin(&format!("[{} of {} s, {findings}] schedule {number}", elapsed.as_secs(), budget.as_secs()));
        Some((number, schedule))
    }

    /// Prints a schedule's result, and records the result if it is a new finding. A repeated finding gets only one line.
    fn report(&self, row: &Row) -> Result<()> {
        let mut state = self.state.lock();
        let mut text = terminal::row(row, Some(self.session.out()), console::colour());
        let findings = Symptom::of_findings(row);
        let is_repeated = findings.iter().all(|(symptom, _)| state.findings.contains(symptom));
        let first_index =
            findings.first().and_then(|(first, _)| state.findings.iter().position(|known| known == first));
        if let Some(index) = first_index.filter(|_| is_repeated) {
            text = format!("{}  as finding {}", text.lines().next().unwrap_or_default(), index + 1);
        }
        for (symptom, check) in findings {
            if !state.findings.contains(&symptom) {
                state.findings.push(symptom);
                if let Some(code) = check.code {
                    state.search.avoid(code);
                }
            }
        }
        self.console.print(&text);
        let is_inconclusive = row.judgement.verdict == Verdict::Inconclusive;
        state.inconclusive_in_a_row = if is_inconclusive { state.inconclusive_in_a_row + 1 } else { 0 };
        ensure!(
            state.inconclusive_in_a_row < MAX_INCONCLUSIVE_IN_A_ROW,
            "{MAX_INCONCLUSIVE_IN_A_ROW} schedules in a row were inconclusive"
        );
        Ok(())
    }
}
