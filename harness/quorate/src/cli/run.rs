//! `quorate run`.

use super::options::RunOptions;
use super::{CommandError, CommandResult, DEFAULT_OUT, finish_session};
use crate::output::console::{self, Console};
use crate::process::run_in_parallel;
use crate::scenarios::select;
use crate::session::{Session, Settings, new_report};
use parking_lot::Mutex;
use quorate_report::{Report, Shard, counted, terminal};
use quorate_spec::{Capability, LabKind, Loader, Plan};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use std::collections::VecDeque;

const HOW_TO_NAME_A_CLUSTER: &str =
    "the existing lab is a cluster that you name, with `--context`, `--kubeconfig` or `--kind-cluster`";

pub(super) async fn run(options: RunOptions, console: &Console) -> CommandResult {
    let mut images = options.images.settings();
    let existing = options.cluster.connect(&mut images).await?;
    if existing.is_none() && options.selection.lab.as_deref() == Some("existing") {
        return Err(CommandError::usage(HOW_TO_NAME_A_CLUSTER));
    }
    let loader = Loader { existing_cluster: existing.as_ref().map(|existing| existing.facts()), ..options.loader() };
    let mut plans = options.selection.plans(&loader)?;
    if existing.is_some() {
        plans = only_for_existing_lab(plans, console)?;
    } else if let Some(plan) = plans.iter().find(|plan| plan.scenario.lab == LabKind::Existing) {
        return Err(CommandError::Usage(format!("{} has `lab: existing`, and {HOW_TO_NAME_A_CLUSTER}", plan.name())));
    }
    if options.target.is_some() && plans.iter().all(|plan| plan.target.is_none()) {
        return Err(CommandError::usage("`--target` applies to kind scenarios, and none is selected"));
    }
    plans.sort_by_cached_key(select::order_key);
    if let Some(shard) = options.shard {
        plans = only_in_shard(plans, shard)?;
    }
    if let Some(existing) = &existing
        && options.cluster.dry_run
    {
        return super::existing::dry_run(existing, &plans).await;
    }

    let settings = Settings {
        out: options.out.clone().unwrap_or(DEFAULT_OUT.into()),
        out_is_chosen: options.out.is_some(),
        keep: options.keep,
        images,
        flags: options.flags(),
        existing,
    };
    let report = Report { shard: options.shard, ..new_report(options.seed) };
    let session =
        Session::open(settings, report, loader, console.for_jobs(options.jobs)).await.map_err(CommandError::usage)?;
    let result = tokio::task::block_in_place(|| run_all(&session, &plans, &options, console));
    finish_session(session, result, console).await
}

fn only_for_existing_lab(plans: Vec<Plan>, console: &Console) -> Result<Vec<Plan>, CommandError> {
    let (kept, others): (Vec<_>, Vec<_>) = plans.into_iter().partition(|plan| plan.scenario.lab == LabKind::Existing);
    if kept.is_empty() {
        return Err(CommandError::usage("none of these scenarios runs on Kubernetes"));
    }
    if !others.is_empty() {
        console.note(&format!("leaving out {} of the containers lab", counted(others.len(), "scenario")));
    }
    Ok(kept)
}

fn only_in_shard(plans: Vec<Plan>, Shard { index, count }: Shard) -> Result<Vec<Plan>, CommandError> {
    let total = plans.len();
    let in_shard: Vec<Plan> = plans.into_iter().skip(index - 1).step_by(count).collect();
    if in_shard.is_empty() {
        return Err(CommandError::Usage(format!("shard {index}/{count} of {total} scenarios is empty")));
    }
    Ok(in_shard)
}

/// One run of a scenario.
struct QueuedRun<'a> {
    plan: &'a Plan,
    repeat: Option<u32>,
}

/// Returns every repeat of every plan, in the order in which they run. Even after shuffling, scenarios that share a
/// cluster stay together.
fn queue<'a>(plans: &'a [Plan], options: &RunOptions, seed: u64) -> Vec<QueuedRun<'a>> {
    let mut runs = Vec::new();
    for plan in plans {
        match options.repeat {
            Some(count) => runs.extend((1..=count).map(|repeat| QueuedRun { plan, repeat: Some(repeat) })),
            None => runs.push(QueuedRun { plan, repeat: None }),
        }
    }
    if options.shuffle {
        runs.shuffle(&mut rand_chacha::ChaCha8Rng::seed_from_u64(seed));
        runs.sort_by_cached_key(|run| select::order_key(run.plan));
    }
    runs
}

fn run_all(session: &Session, plans: &[Plan], options: &RunOptions, console: &Console) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Handle::current();
    let seed = session.report().seed;
    let runs = queue(plans, options, seed);
    let total = runs.len();
    let (parallel, sequential): (VecDeque<_>, VecDeque<_>) =
        (1..).zip(runs).partition(|(_, run)| run.plan.scenario.lab.can(Capability::ParallelRuns));
    for (pending, jobs) in [(parallel, options.jobs), (sequential, 1)] {
        let pending = Mutex::new(pending);
        let take_next = || if session.interruption.happened() { None } else { pending.lock().pop_front() };
        run_in_parallel(jobs, || {
            while let Some((number, QueuedRun { plan, repeat })) = take_next() {
                console.begin(&format!("[{number}/{total}] {}", plan.name()));
                // An error stops the other jobs too, once they have finished their current scenarios.
                let row = runtime.block_on(session.run(plan, repeat, None)).inspect_err(|_| pending.lock().clear())?;
                console.print(&terminal::row(&row, Some(session.out()), console::colour()));
            }
            Ok(())
        })?;
    }
    Ok(())
}
