//! `quorate explore`.

use super::options::ExploreOptions;
use super::search::{file_text, plan_of, save};
use super::{CommandError, CommandResult, counted};
use crate::explore::{Ground, Schedule, Search};
use crate::output::console::{self, Console};
use crate::process::side_by_side;
use crate::session::{Session, new_report};
use anyhow::{Result, ensure};
use quorate_judge::Verdict;
use quorate_report::{Report, Row, Shard, Symptom, terminal};
use quorate_spec::{LabKind, Loader, Source};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

/// So many inconclusive schedules in a row show a lab that no further one would get anything from.
const MOST_INCONCLUSIVE: usize = 5;

pub(super) async fn explore(options: &ExploreOptions, console: &Console) -> CommandResult {
    let usage = |message: &str| Err(CommandError::Usage(message.to_owned()));
    let search = &options.search;
    let lab = options.lab.as_deref().unwrap_or(if search.target.is_some() { "kind" } else { "containers" });
    if lab == "containers" && search.target.is_some() {
        return usage("`--target` needs `--lab kind`");
    } else if lab == "kind" && options.jobs > 1 {
        return usage("kind schedules take turns on one cluster; use `--shard` on several machines, not `--jobs`");
    }
    let mut loader = search.loader();
    // A schedule that upgrades chooses its own first release, so the user's is no override of it.
    let (version, others) = loader.overrides.into_iter().partition(|(key, _)| key == "etcd.version");
    loader.overrides = others;
    let chosen = [version, Vec::from_iter(options.etcd.clone().map(|etcd| ("etcd.version".to_owned(), etcd)))].concat();
    let sampler = Loader { overrides: [loader.overrides.clone(), chosen].concat(), ..loader.clone() };
    let sample = sampler.load_text(&Source::command_line(), &format!("{{name: explore, lab: {lab}}}"))?;
    let ground = Ground::of(&sample[0]);

    let shard = options.shard.map(|(index, count)| Shard { index, count });
    let report = Report { shard, space: Some(ground.space()), ..new_report(search.seed) };
    let seed = report.seed;
    let steps_shown = console.for_jobs(if ground.lab == LabKind::Kind { 1 } else { options.jobs });
    let session = search.open("quorate-out", report, steps_shown).await?;
    let progress = Progress { search: Search::new(ground, seed), begun: 0, inconclusive: 0, findings: Vec::new() };
    let campaign = Campaign {
        options,
        loader,
        session: &session,
        console,
        seed,
        began: Instant::now(),
        progress: progress.into(),
    };
    let runtime = tokio::runtime::Handle::current();
    let ran = tokio::task::block_in_place(|| side_by_side(options.jobs, || runtime.block_on(campaign.job())));
    super::run::conclude(session, ran, console).await
}

struct Progress {
    search: Search,
    begun: usize,
    /// In a row.
    inconclusive: usize,
    findings: Vec<Symptom>,
}

struct Campaign<'a> {
    options: &'a ExploreOptions,
    loader: Loader,
    session: &'a Session,
    console: &'a Console,
    seed: u64,
    began: Instant,
    progress: Mutex<Progress>,
}

impl Campaign<'_> {
    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().expect("no job panics")
    }

    /// A schedule with its number, unless the search is over. There is always a first.
    fn next(&self) -> Option<(u32, Schedule)> {
        let (mut progress, budget) = (self.progress(), self.options.budget.0);
        let (index, count) = self.options.shard.unwrap_or((1, 1));
        let number = u32::try_from(progress.begun.checked_mul(count)? + index).ok()?;
        let (schedule, spent) = (progress.search.choose(number), self.began.elapsed());
        let is_late = progress.begun > 0 && spent + Duration::from_secs(schedule.seconds) / 2 > budget;
        if is_late || self.session.interruption.happened() || (self.options.first && !progress.findings.is_empty()) {
            return None;
        }
        progress.begun += 1;
        let found = counted(progress.findings.len(), "finding");
        self.console.begin(&format!("[{} of {} s, {found}] schedule {number}", spent.as_secs(), budget.as_secs()));
        Some((number, schedule))
    }

    async fn job(&self) -> Result<()> {
        while let Some((number, schedule)) = self.next() {
            let name = format!("explore/{}-{number:04}", self.seed);
            let path = self.session.out().join(&name).join("scenario.yaml");
            let draft = self.options.search.draft(&plan_of(&self.loader, &path, &schedule.text(&name))?)?;
            let text = file_text("explore`.", &draft);
            save(&path, &text)?;
            let plan = plan_of(&crate::scenarios::loader(), &path, &text)?;
            let row = self.session.run_generated(&plan, number, |row, history| {
                row.explored =
                    Some(self.progress().search.learn(&schedule, history, self.began.elapsed().as_secs_f64()));
            });
            self.show(&row.await?)?;
        }
        Ok(())
    }

    /// A finding is explained only the first time.
    fn show(&self, row: &Row) -> Result<()> {
        let mut progress = self.progress();
        let whole = terminal::row(row, Some(self.session.out()), console::colour());
        let text = match row.symptom() {
            Some(symptom) if let Some(known) = progress.findings.iter().position(|known| *known == symptom) => {
                format!("{}  as finding {}", whole.lines().next().unwrap_or_default(), known + 1)
            }
            symptom => {
                symptom.iter().for_each(|finding| progress.search.avoid(finding));
                progress.findings.extend(symptom);
                whole
            }
        };
        self.console.above(|| console::print(&text));
        let is_inconclusive = row.judgement.verdict == Verdict::Inconclusive;
        progress.inconclusive = if is_inconclusive { progress.inconclusive + 1 } else { 0 };
        ensure!(progress.inconclusive < MOST_INCONCLUSIVE, "{MOST_INCONCLUSIVE} schedules in a row were inconclusive");
        Ok(())
    }
}
