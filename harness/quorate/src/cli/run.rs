//! `quorate run`.

use super::options::RunOptions;
use super::{Outcome, Refusal};
use crate::console::{self, Console};
use crate::select;
use crate::session::{Session, Settings, new_report};
use quorate_report::{Report, Shard, terminal};
use quorate_spec::{LabKind, Loader, Plan};

pub(super) async fn run(options: RunOptions, console: &Console) -> Outcome {
    const UNNAMED: &str =
        "the existing lab is a cluster that you name, with `--context`, `--kubeconfig` or `--kind-cluster`";
    let mut images = options.images.settings();
    let existing = options.cluster.connect(&mut images).await?;
    if existing.is_none() && options.selection.lab.as_deref() == Some("existing") {
        return Err(Refusal::Usage(UNNAMED.to_owned()));
    }
    let loader = Loader { visit: existing.as_ref().map(|existing| existing.visit()), ..options.loader() };
    let mut plans = options.selection.plans(&loader)?;
    let (theirs, others): (Vec<&Plan>, Vec<&Plan>) =
        plans.iter().partition(|plan| plan.scenario.lab == LabKind::Existing);
    match (&existing, theirs.first()) {
        (None, Some(plan)) => {
            return Err(Refusal::Usage(format!("{} has `lab: existing`, and {UNNAMED}", plan.name())));
        }
        (Some(_), None) => return Err(Refusal::Usage("none of these scenarios runs on Kubernetes".to_owned())),
        (Some(_), _) if !others.is_empty() => {
            console.note(&format!("leaving out {} of the containers lab", super::counted(others.len(), "scenario")));
            plans.retain(|plan| plan.scenario.lab == LabKind::Existing);
        }
        _ => {}
    }
    if options.target.is_some() && plans.iter().all(|plan| plan.target.is_none()) {
        return Err(Refusal::Usage("`--target` applies to kind scenarios, and none is selected".to_owned()));
    }
    plans.sort_by_cached_key(select::order_key);
    if let Some((index, count)) = options.shard {
        let all = plans.len();
        plans = plans.into_iter().skip(index - 1).step_by(count).collect();
        if plans.is_empty() {
            return Err(Refusal::Usage(format!("shard {index}/{count} of {all} scenarios is empty")));
        }
    }
    if let Some(existing) = existing.as_ref().filter(|_| options.cluster.dry_run) {
        return super::existing::dry_run(existing, &plans).await;
    }
    let (out_is_chosen, out) = (options.out.is_some(), options.out.clone().unwrap_or("quorate-out".into()));
    let settings = Settings { out, out_is_chosen, keep: options.keep, images, flags: options.flags(), existing };
    let report =
        Report { shard: options.shard.map(|(index, count)| Shard { index, count }), ..new_report(options.seed) };
    let mut session = Session::open(settings, report, loader, console.clone())
        .await
        .map_err(|error| Refusal::Usage(format!("{error:#}")))?;

    let ran = run_all(&mut session, &plans, options.repeat, console).await;
    conclude(session, ran, console).await
}

/// Removes the labs, and says how the run went.
pub(super) async fn conclude(session: Session, ran: anyhow::Result<()>, console: &Console) -> Outcome {
    let (verdict, index) = (session.report.verdict(), session.out().join("index.html"));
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

async fn run_all(session: &mut Session, plans: &[Plan], repeat: Option<u32>, console: &Console) -> anyhow::Result<()> {
    let times = repeat.unwrap_or(1);
    let jobs = plans.iter().flat_map(|plan| (1..=times).map(move |nth| (plan, repeat.map(|_| nth))));
    for (index, (plan, nth)) in jobs.enumerate() {
        if session.interruption.happened() {
            break;
        }
        console.begin(&format!("[{}/{}] {}", index + 1, plans.len() * times as usize, plan.name()));
        let row = session.run(plan, nth, None).await?;
        console.above(|| console::print(&terminal::row(&row, Some(session.out()), console::colour())));
    }
    Ok(())
}
