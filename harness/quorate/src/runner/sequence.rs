//! The order of events in a run: the set-up, the steps under load, and the final check of members and data. A soak repeats
//! the last two in rounds.

use super::clients::workload_for_members;
use super::clock::StepClock;
use super::cluster::{probe_all_members, record_objects};
use super::expected_down::ExpectedDown;
use super::final_check::FinalCheck;
use super::step_runner::StepRunner;
use super::{Job, lab_broke, sampling, script};
use crate::scenarios::MAJORITY_DOWN;
use crate::workload::{Origin, StoppedWorkload};
use anyhow::{Context, Result};
use quorate_judge::history::Event;
use quorate_lab::{Faults, Lab, Recorder};
use tokio::time::Instant;

pub(super) async fn run_steps(lab: &Lab, faults: &mut Faults, job: &Job<'_>, recorder: &Recorder) {
    let mut runner = StepRunner::new(lab, faults, job, recorder);
    if runner.set_up().await.is_err() {
        return probe_all_members(&runner.cluster).await;
    }
    let soak_ends = job.plan.scenario.soak.map(|soak| Instant::now() + soak.0);
    let mut origin = Origin::of_run(job.seed);
    for round in 1.. {
        let all_serve;
        (runner, all_serve) = Box::pin(run_round(runner, job, &origin)).await;
        if soak_ends.is_none_or(|end| Instant::now() >= end) {
            break;
        }
        if !all_serve {
            let why = if runner.has_failed { "a step failed" } else { "not every member served at the end" };
            recorder.record(Event::TestedLess { how: format!("the soak stopped early, as {why} in round {round}") });
            break;
        }
        if let Err(error) = start_round(round + 1, &mut runner, &mut origin).await {
            recorder.record(lab_broke(&error));
            break;
        }
        job.console.step(&format!("round {}", round + 1));
    }
    runner.cluster.temporary_etcds.finish(&runner.cluster).await;
}

/// Deletes the workload's keys, and resets what the steps count from. The new round is recorded even if that fails, so that
/// the lab's error cannot excuse a failure of the round that has ended.
async fn start_round(round: u32, runner: &mut StepRunner<'_>, origin: &mut Origin) -> Result<()> {
    let cluster = &runner.cluster;
    let advanced = match workload_for_members(cluster) {
        Some(workload) => origin.advance(&cluster.etcd, &cluster.monitor, workload.compact).await,
        None => Ok(()),
    };
    let started = cluster.recorder.record(Event::RoundStarted { round });
    runner.expected_down = ExpectedDown::default();
    runner.clock = StepClock::of_round(started);
    runner.faults.reuse_shaper_numbers();
    cluster.lab.logs.renew_limits();
    advanced.context("cannot delete the workload's keys for the soak's next round")
}

/// Gives the runner back, and says whether every member served at the end.
async fn run_round<'a>(mut runner: StepRunner<'a>, job: &Job<'a>, origin: &Origin) -> (StepRunner<'a>, bool) {
    let recorder = runner.cluster.recorder.clone();
    runner.clients.start_workload(&runner.cluster, origin).await;
    let has_majority_budget = job.plan.scenario.budgets.contains_key(MAJORITY_DOWN);
    let majority_sampler = has_majority_budget
        .then(|| sampling::sample_majority_down(&runner.cluster.monitor, &runner.cluster.lab.view, &recorder));

    for step in &job.plan.steps {
        if runner.run_step(step).await.is_err() {
            break;
        }
    }
    if let Some(script) = job.script
        && !runner.has_failed
    {
        runner = script::run(script, runner, job.loader).await;
    }
    runner.finish_steps().await;

    if let Some(mut sampler) = majority_sampler {
        sampler.shutdown().await;
    }
    let workload = runner.clients.stop_workload().await;
    job.console.step("gathering evidence");
    probe_all_members(&runner.cluster).await;
    // A step that fails records the objects at once. A missed budget is found only when the history is judged.
    if !runner.has_failed {
        Box::pin(record_objects(&runner.cluster)).await;
    }
    let checked = heal_and_check(&mut runner, workload, job).await;
    let all_serve = checked.inspect_err(|error| _ = recorder.record(lab_broke(error))).unwrap_or(false);
    (runner, all_serve)
}

/// Heals the open faults and runs the final check, unless there is no cluster left to check. Returns whether every
/// member served, and an error only if the lab broke.
async fn heal_and_check(runner: &mut StepRunner<'_>, workload: Option<StoppedWorkload>, job: &Job<'_>) -> Result<bool> {
    let cluster = &runner.cluster;
    cluster.lab.check(&runner.faults.stopped_nodes()).await?;
    if runner.target.cluster_is_deleted {
        return Ok(false);
    }
    if runner.expected_down.cluster_may_stay_down && cluster.health().await.serving.is_empty() {
        runner.ignored_policies.look_despite_faults(cluster).await;
        return Ok(false);
    }
    // Without a workload there is no data to read back, so `--keep` leaves the faults in place for the user to inspect.
    if job.keep && workload.is_none() && !cluster.open_faults().is_empty() {
        let how = "the lab was kept with its faults in force, so its members were not checked at the end".to_owned();
        cluster.recorder.record(Event::TestedLess { how });
        runner.ignored_policies.look_despite_faults(cluster).await;
        return Ok(false);
    }
    job.console.step("reading everything back");
    // After a failed step, `--keep` also leaves the faults in place, because the user wants to inspect the failure.
    if !(job.keep && runner.has_failed) {
        runner.faults.heal_all(cluster.lab.backend()).await?;
    }
    if !runner.has_failed {
        runner.ignored_policies.look(cluster).await?;
    }
    let final_check = FinalCheck {
        cluster,
        target: &runner.target,
        expected_down: &mut runner.expected_down,
        a_step_failed: runner.has_failed,
    };
    Box::pin(final_check.run(runner.faults, workload)).await
}
