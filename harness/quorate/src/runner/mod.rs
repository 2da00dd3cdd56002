//! One scenario from start to finish. All that it learns goes into the history; it gives no verdict.

mod aim;
mod calls;
mod compare;
mod evidence;
mod exits;
mod expect;
mod expected_down;
mod header;
mod last_look;
mod majority;
mod manual_changes;
mod member_waits;
mod monitor;
mod perform;
mod probes;
mod readiness;
mod set_up;
mod stage;
mod starvation;
mod target;

pub(crate) use evidence::write_digests;
pub(crate) use monitor::Monitor;
pub(crate) use stage::Stage;

use crate::output::Console;
use crate::output::HISTORY_FILE;
use crate::process::Interruption;
use crate::scenarios::MAJORITY_DOWN;
use crate::script::{Run, Script};
use crate::workload::Workload;
use anyhow::{Result, anyhow};
use futures::FutureExt;
use quorate_judge::history::Event;
use quorate_lab::{Faults, Host, Lab, Logs, Recorder, StepError};
use quorate_spec::{Loader, Plan};
use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::time::Duration;

pub(crate) struct Job<'a> {
    pub plan: &'a Plan,
    pub script: Option<&'a Script>,
    pub seed: u64,
    /// For the evidence.
    pub folder: &'a Path,
    pub keep: bool,
    /// Why it is not to be run.
    pub skip: Option<String>,
    pub loader: &'a Loader,
    pub console: &'a Console,
    pub interruption: &'a Interruption,
}

#[derive(Default)]
pub(crate) struct Done {
    pub seconds: f64,
    pub images: BTreeMap<String, String>,
    /// The run of a lab that was left standing.
    pub kept: Option<String>,
}

/// Fails only if the evidence cannot be saved.
pub(crate) async fn run(host: &Result<Host>, job: &Job<'_>) -> Result<Done> {
    let plan = job.plan;
    evidence::clear(job.folder)?;
    let prepare = async {
        let host = host.as_ref().map_err(|error| anyhow!("{error:#}"))?;
        anyhow::Ok((host, host.prepare(plan).await?, host.lease(plan, job.keep).await?))
    };
    let prepared = match header::reason_not_to_start(job) {
        Some(event) => Err(event),
        None => job.interruption.run_or_cancel(prepare).await.flatten().map_err(|error| broke(&error)),
    };

    let recorder = Recorder::create(&job.folder.join(HISTORY_FILE), header::of(job))?;
    let mut done = Done::default();
    match prepared {
        Err(event) => _ = recorder.record(event),
        Ok((host, images, turn)) => {
            done.images = images;
            let _sampling = starvation::sample(&recorder);
            let logs = Logs::new(job.folder, &recorder)?;
            match job.interruption.run_or_cancel(Lab::start(host, plan, &turn, &recorder, &logs)).await.flatten() {
                Ok(lab) => done.kept = use_lab(host, lab, job, &recorder, &mut done.images).await?,
                Err(error) => _ = recorder.record(broke(&error)),
            }
        }
    }
    done.seconds = recorder.now() as f64 / 1e6;
    recorder.finish()?;
    Ok(done)
}

fn broke(error: &anyhow::Error) -> Event {
    Event::LabBroke { error: quorate_lab::error_text(error) }
}

/// Evidence first, then clean-up. Adds the pods' images to `images`, and returns the lab's run if it is kept.
async fn use_lab(
    host: &Host,
    lab: Lab,
    job: &Job<'_>,
    recorder: &Recorder,
    images: &mut BTreeMap<String, String>,
) -> Result<Option<String>> {
    let mut faults = Faults::default();
    let sampling = member_waits::sample(&lab.view, recorder);
    let played = async {
        tokio::select! {
            biased;
            refusal = lab.etcd.login_refused() => Err(anyhow!(
                "etcd refused Quorate's own calls ({refusal}), as it has authentication on and Quorate has no login"
            )),
            () = Box::pin(play(&lab, &mut faults, job, recorder)) => Ok(()),
        }
    };
    if let Err(error) = job.interruption.run_or_cancel(played).await.flatten() {
        recorder.record(broke(&error));
    }
    drop(sampling);
    // What the clean-up does to the system is no part of its record.
    recorder.finish()?;
    for image in lab.pod_images() {
        if !images.values().any(|known| *known == image.name_and_id) {
            images.insert(image.name, image.name_and_id);
        }
    }

    if job.keep {
        let quorate_lab::KeptLab { run, inspect_command: how } = lab.keep(host).await?;
        job.console.note(&format!("kept the lab of {}: {how}", job.plan.name()));
        return Ok(Some(run));
    }
    job.console.step("cleaning up");
    // After an interruption only the warm lab is worth putting back, and only briefly. Any other is about to be removed.
    let tidy = async {
        let healed = faults.heal_for_reuse(lab.backend()).await;
        lab.finish(host, healed).await
    };
    tokio::pin!(tidy);
    let mut outcome = job.interruption.run_or_cancel(&mut tidy).await.ok();
    if outcome.is_none() && host.holds_warm_lab() {
        outcome = tokio::time::timeout(Duration::from_secs(12), tidy).await.ok();
    }
    if let Some(Err(error)) = outcome {
        job.console.note(&format!("warning: cannot clean up after {}: {error:#}", job.plan.name()));
    }
    Ok(None)
}

/// The set-up, the steps under load, and the final look at the data.
async fn play(lab: &Lab, faults: &mut Faults, job: &Job<'_>, recorder: &Recorder) {
    let mut stage = Stage::new(lab, faults, job, recorder);
    if stage.set_up().await.is_err() {
        return evidence::gather(lab, recorder).await;
    }
    let scenario = &job.plan.scenario;
    let versions: Vec<String> = stage.monitor.answering().into_iter().map(|(_, status)| status.version).collect();
    stage.workload = crate::workload::workload_of(job.plan, &versions)
        .map(|spec| Workload::start(&spec, job.seed, &stage, recorder));
    if let Some(workload) = &stage.workload {
        workload.warm_up().await;
    }
    let majority = scenario.budgets.contains_key(MAJORITY_DOWN).then(|| majority::measure(&stage.monitor, recorder));
    for step in &job.plan.steps {
        if stage.step(step).await.is_err() {
            break;
        }
    }
    if let Some(script) = job.script.filter(|_| !stage.stopped) {
        stage = run_script(stage, script, job).await;
    }
    stage.finish_steps().await;
    if let Some(mut measuring) = majority {
        measuring.shutdown().await;
    }
    let stopped = match stage.workload.take() {
        Some(workload) => Some(workload.stop().await),
        None => None,
    };
    job.console.step("gathering evidence");
    evidence::gather(lab, recorder).await;
    let last_look = async {
        lab.check(&stage.faults.stopped_nodes()).await?;
        if stage.cluster_is_deleted || stage.is_still_down().await {
            return Ok(());
        }
        // With no workload to read back, a lab is kept as its steps left it, so that their faults can be looked at.
        if job.keep && stopped.is_none() && recorder.faults().iter().any(|fault| fault.healed.is_none()) {
            let how =
                "the lab was kept with its faults in force, so its members were not checked at the end".to_owned();
            recorder.record(Event::Milder { how });
            return Ok(());
        }
        job.console.step("reading everything back");
        // A lab that is kept stays broken, as that is what there is to look at.
        if !(job.keep && stage.stopped) {
            stage.faults.heal_all(lab.backend()).await?;
        }
        Box::pin(stage.last_look(stopped)).await
    };
    if let Err(error) = last_look.await {
        recorder.record(broke(&error));
    }
}

/// A panic, as from `assert!`, fails the scenario like any other assertion.
async fn run_script<'a>(stage: Stage<'a>, script: &Script, job: &Job<'a>) -> Stage<'a> {
    let mut run = Run::new(stage, job.plan, job.loader);
    let stop = match AssertUnwindSafe(script(&mut run)).catch_unwind().await {
        Ok(outcome) => outcome.err().and_then(|error| error.0),
        Err(panic) => {
            let said = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Some(StepError::Failed {
                check: "assertion",
                expected: "no panic".to_owned(),
                saw: said.unwrap_or("a panic").to_owned(),
                timed: false,
            })
        }
    };
    if let Some(stop) = stop {
        let _ = run.stage.instant("the scenario's code", &job.plan.source.to_string(), Err(stop));
    } else if !run.has_tested {
        let reason =
            "nothing was tested: there was no workload, and the scenario's code made no step or call".to_owned();
        run.stage.recorder.record(Event::Ineffective { reason });
    }
    run.stage
}
