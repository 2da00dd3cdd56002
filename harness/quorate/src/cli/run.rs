//! `quorate run`.

use super::options::RunOptions;
use super::{CommandError, CommandResult};
use crate::output::console::{self, Console};
use crate::process::side_by_side;
use crate::scenarios::select;
use crate::session::{Session, Settings, new_report};
use quorate_report::{Report, Shard, terminal};
use quorate_spec::{LabKind, Loader, Plan};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use std::sync::Mutex;

pub(super) async fn run(options: RunOptions, console: &Console) -> CommandResult {
    const UNNAMED: &str =
        "the existing lab is a cluster that you name, with `--context`, `--kubeconfig` or `--kind-cluster`";
    let mut images = options.images.settings();
    let existing = options.cluster.connect(&mut images).await?;
    if existing.is_none() && options.selection.lab.as_deref() == Some("existing") {
        return Err(CommandError::Usage(UNNAMED.to_owned()));
    }
    let loader = Loader { existing_cluster: existing.as_ref().map(|existing| existing.facts()), ..options.loader() };
    let mut plans = options.selection.plans(&loader)?;
    let (theirs, others): (Vec<&Plan>, Vec<&Plan>) =
        plans.iter().partition(|plan| plan.scenario.lab == LabKind::Existing);
    match (&existing, theirs.first()) {
        (None, Some(plan)) => {
            return Err(CommandError::Usage(format!("{} has `lab: existing`, and {UNNAMED}", plan.name())));
        }
        (Some(_), None) => return Err(CommandError::Usage("none of these scenarios runs on Kubernetes".to_owned())),
        (Some(_), _) if !others.is_empty() => {
            console.note(&format!("leaving out {} of the containers lab", super::counted(others.len(), "scenario")));
            plans.retain(|plan| plan.scenario.lab == LabKind::Existing);
        }
        _ => {}
    }
    if options.target.is_some() && plans.iter().all(|plan| plan.target.is_none()) {
        return Err(CommandError::Usage("`--target` applies to kind scenarios, and none is selected".to_owned()));
    }
    plans.sort_by_cached_key(select::order_key);
    if let Some((index, count)) = options.shard {
        let all = plans.len();
        plans = plans.into_iter().skip(index - 1).step_by(count).collect();
        if plans.is_empty() {
            return Err(CommandError::Usage(format!("shard {index}/{count} of {all} scenarios is empty")));
        }
    }
    if let Some(existing) = existing.as_ref().filter(|_| options.cluster.dry_run) {
        return super::existing::dry_run(existing, &plans).await;
    }
    let (out_is_chosen, out) = (options.out.is_some(), options.out.clone().unwrap_or("quorate-out".into()));
    let settings = Settings { out, out_is_chosen, keep: options.keep, images, flags: options.flags(), existing };
    let report =
        Report { shard: options.shard.map(|(index, count)| Shard { index, count }), ..new_report(options.seed) };
    let steps_shown = console.for_jobs(options.jobs);
    let session = Session::open(settings, report, loader, steps_shown)
        .await
        .map_err(|error| CommandError::Usage(format!("{error:#}")))?;

    let ran = tokio::task::block_in_place(|| run_all(&session, &plans, &options, console));
    conclude(session, ran, console).await
}

/// Removes the labs, and says how the run went.
pub(super) async fn conclude(session: Session, ran: anyhow::Result<()>, console: &Console) -> CommandResult {
    let (verdict, index) = (session.report().verdict(), session.out().join("index.html"));
    let closed = session.close(ran.is_ok()).await;
    console.finish();
    match ran.and(closed) {
        Ok(report) => {
            console::print(&format!("\nreport: {}", index.display()));
            console::print(&super::summary(&report));
            Ok(report.verdict().into())
        }
        // Trouble with the host must not hide a failure that was already found.
        Err(error) if verdict == quorate_judge::Verdict::Fail => {
            console.note(&format!("error: {error:#}"));
            Ok(verdict.into())
        }
        Err(error) => Err(error.into()),
    }
}

/// A scenario, and which repeat it is.
type Turn<'a> = (&'a Plan, Option<u32>);

/// Shuffling keeps together those that share a cluster.
fn turns<'a>(plans: &'a [Plan], options: &RunOptions, seed: u64) -> Vec<Turn<'a>> {
    let repeats = |plan| (1..=options.repeat.unwrap_or(1)).map(move |nth| (plan, options.repeat.map(|_| nth)));
    let mut turns: Vec<Turn> = plans.iter().flat_map(repeats).collect();
    if options.shuffle {
        turns.shuffle(&mut rand_chacha::ChaCha8Rng::seed_from_u64(seed));
        turns.sort_by_cached_key(|(plan, _)| select::order_key(plan));
    }
    turns
}

fn run_all(session: &Session, plans: &[Plan], options: &RunOptions, console: &Console) -> anyhow::Result<()> {
    let (runtime, seed) = (tokio::runtime::Handle::current(), session.report().seed);
    let turns: Vec<(usize, Turn)> = (1..).zip(turns(plans, options, seed)).collect();
    let job = |queue: &Mutex<std::slice::Iter<(usize, Turn)>>| {
        let queue = || queue.lock().expect("no job panics");
        let next = || queue().next().copied().filter(|_| !session.interruption.happened());
        while let Some((number, (plan, nth))) = next() {
            console.begin(&format!("[{number}/{}] {}", turns.len(), plan.name()));
            let row = runtime.block_on(session.run(plan, nth, None)).inspect_err(|_| *queue() = [].iter())?;
            console.above(|| console::print(&terminal::row(&row, Some(session.out()), console::colour())));
        }
        anyhow::Ok(())
    };
    let (quick, rest) =
        turns.split_at(turns.partition_point(|(_, (plan, _))| plan.scenario.lab == LabKind::Containers));
    for (share, jobs) in [(quick, options.jobs), (rest, 1)] {
        let queue = Mutex::new(share.iter());
        side_by_side(jobs, || job(&queue))?;
    }
    Ok(())
}
