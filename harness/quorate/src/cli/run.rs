//! `quorate run`.

use super::options::RunOptions;
use super::{CommandError, CommandResult, DEFAULT_OUT, finish_session};
use crate::output::console::{self, Console};
use crate::scenarios::select;
use crate::session::{Parallelism, Session, Settings, new_report};
use parking_lot::Mutex;
use quorate_lab::Turn;
use quorate_report::{Report, Shard, counted, terminal};
use quorate_spec::{LabKind, Loader, Plan};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use std::collections::HashMap;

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
        allow_partial: options.partial.allow_partial,
        images,
        flags: options.flags(),
        existing,
    };
    let excuses_known_bugs = options.known_bugs.excuses_them();
    let report = Report { shard: options.shard, excuses_known_bugs, ..new_report(options.seed) };
    let session = Session::open(settings, report, loader, console.clone()).await.map_err(CommandError::usage)?;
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
    let seed = session.report().seed;
    let runs = queue(plans, options, seed);
    // Repeats are for comparing measures, which other labs would disturb.
    let jobs = options.jobs.or(options.repeat.map(|_| 1));
    let numbers_by_evidence = Mutex::new(HashMap::new());
    let run = async |number: usize, QueuedRun { plan, repeat }: &QueuedRun, turn: Turn| {
        console.begin(&format!("[{number}/{}] {}", runs.len(), plan.name()));
        let row = session.run(plan, *repeat, None, turn).await?;
        console.print(&terminal::row(&row, Some(session.out()), console::colour()));
        numbers_by_evidence.lock().insert(row.evidence, number);
        Ok(())
    };
    let result = session.run_all(&runs, |run| run.plan, Parallelism { jobs, clusters: options.clusters }, run);
    // The rows were added as their scenarios ended.
    session.report().scenarios.sort_by_key(|row| numbers_by_evidence.lock().get(&row.evidence).copied());
    result
}
