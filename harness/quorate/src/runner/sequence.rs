//! The order of events in a run: the set-up, the steps under load, and the final check of members and data.

use super::cluster::{probe_all_members, record_objects};
use super::final_check::FinalCheck;
use super::step_runner::StepRunner;
use super::{Job, lab_broke, sampling, script};
use crate::scenarios::MAJORITY_DOWN;
use crate::workload::StoppedWorkload;
use anyhow::Result;
use quorate_judge::history::Event;
use quorate_lab::{Faults, Lab, Recorder};

pub(super) async fn run_steps(lab: &Lab, faults: &mut Faults, job: &Job<'_>, recorder: &Recorder) {
    let mut runner = StepRunner::new(lab, faults, job, recorder);
    if runner.set_up().await.is_err() {
        return probe_all_members(&runner.cluster).await;
    }
    runner.clients.start_workload(&runner.cluster, job.seed).await;
    let has_majority_budget = job.plan.scenario.budgets.contains_key(MAJORITY_DOWN);
    let majority_sampler = has_majority_budget
        .then(|| sampling::sample_majority_down(&runner.cluster.monitor, &runner.cluster.lab.view, recorder));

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
    if let Err(error) = heal_and_check(&mut runner, workload, job).await {
        recorder.record(lab_broke(&error));
    }
    runner.cluster.temporary_etcds.finish(&runner.cluster).await;
}

/// Heals the open faults and runs the final check, unless there is no cluster left to check. Returns an error
/// only if the lab broke.
async fn heal_and_check(runner: &mut StepRunner<'_>, workload: Option<StoppedWorkload>, job: &Job<'_>) -> Result<()> {
    let cluster = &runner.cluster;
    cluster.lab.check(&runner.faults.stopped_nodes()).await?;
    if runner.target.cluster_is_deleted {
        return Ok(());
    }
    if runner.expected_down.cluster_may_stay_down && cluster.health().await.serving.is_empty() {
        runner.ignored_policies.look_despite_faults(cluster).await;
        return Ok(());
    }
    // Without a workload there is no data to read back, so `--keep` leaves the faults in place for the user to inspect.
    if job.keep && workload.is_none() && !cluster.open_faults().is_empty() {
        let how = "the lab was kept with its faults in force, so its members were not checked at the end".to_owned();
        cluster.recorder.record(Event::TestedLess { how });
        runner.ignored_policies.look_despite_faults(cluster).await;
        return Ok(());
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
