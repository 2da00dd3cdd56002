//! Runs one scenario from start to finish, and records everything in its history. The runner gives no verdict.

mod calls;
mod clients;
mod clock;
mod cluster;
mod conditions;
mod dispatch;
mod expected_down;
mod final_check;
mod folder;
mod header;
mod manual_changes;
mod network_policies;
mod sampling;
mod script;
mod selection;
mod sequence;
mod set_up;
mod step_runner;
mod steps;
mod target_state;

pub(crate) use folder::write_digests;
pub(crate) use script::Script;
pub use script::{Error, Run};

use crate::output::{Console, HISTORY_FILE};
use crate::process::Interruption;
use anyhow::{Result, anyhow};
use quorate_judge::history::{Event, Micros};
use quorate_lab::{Faults, Host, Lab, Logs, Recorder, Turn};
use quorate_spec::{Loader, Plan};
use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

/// How long the warm lab's clean-up may go on after an interruption.
const INTERRUPTED_CLEAN_UP_LIMIT: Duration = Duration::from_secs(12);

/// One scenario to run.
pub(crate) struct Job<'a> {
    pub plan: &'a Plan,
    /// Rust code that runs after the plan's steps.
    pub script: Option<&'a Script>,
    pub seed: u64,
    /// Where the history and the logs are written.
    pub folder: &'a Path,
    /// Whether to leave the lab running afterwards.
    pub keep: bool,
    pub allow_partial: bool,
    pub turn: Turn,
    /// The reason to skip the scenario, if there is one.
    pub skip: Option<String>,
    pub loader: &'a Loader,
    pub console: &'a Console,
    pub interruption: &'a Interruption,
}

/// The facts about a finished run that the report needs and the history does not have.
#[derive(Default)]
pub(crate) struct RunSummary {
    pub seconds: f64,
    /// A description of each image that the run used, by the image's name.
    pub images: BTreeMap<String, String>,
    /// The run ID of the lab, if the lab was left running.
    pub kept: Option<String>,
}

/// Fails only if the run's files cannot be written. Any other error is recorded in the history.
pub(crate) async fn run(host: &Result<Host>, job: &Job<'_>) -> Result<RunSummary> {
    let plan = job.plan;
    folder::prepare(job.folder)?;
    let prepare = async {
        let host = host.as_ref().map_err(|error| anyhow!("{error:#}"))?;
        let images = host.prepare(plan).await?;
        let lease = host.lease(plan, job.keep, job.turn).await?;
        anyhow::Ok(Prepared { host, images, lease })
    };
    let prepared = match header::reason_not_to_start(job) {
        Some(event) => Err(event),
        None => job.interruption.run_or_cancel(prepare).await.flatten().map_err(|error| lab_broke(&error)),
    };

    // The history's clock starts here, so pulling images and waiting for the lab are not part of the run's time.
    let recorder = Recorder::create(&job.folder.join(HISTORY_FILE), header::for_job(job))?;
    let mut summary = RunSummary::default();
    match prepared {
        Err(event) => _ = recorder.record(event),
        Ok(Prepared { host, images, lease }) => {
            summary.images = images;
            let _sampler = sampling::sample_host_load(&recorder);
            let logs = Logs::new(job.folder, &recorder)?;
            let start = Lab::start(host, plan, &lease, &recorder, &logs);
            match job.interruption.run_or_cancel(start).await.flatten() {
                Ok(lab) => run_in_lab(lab, job, &recorder, &mut summary).await?,
                Err(error) => _ = recorder.record(lab_broke(&error)),
            }
        }
    }
    summary.seconds = to_seconds(recorder.now());
    recorder.finish()?;
    Ok(summary)
}

/// What must be ready before a lab can start.
struct Prepared<'a> {
    host: &'a Host,
    images: BTreeMap<String, String>,
    lease: quorate_lab::LabLease,
}

fn lab_broke(error: &anyhow::Error) -> Event {
    Event::LabBroke { error: quorate_lab::error_text(error) }
}

fn to_seconds(micros: Micros) -> f64 {
    micros as f64 / 1e6
}

/// Runs the steps, closes the history, and then cleans the lab up or keeps it.
async fn run_in_lab(lab: Lab, job: &Job<'_>, recorder: &Recorder, summary: &mut RunSummary) -> Result<()> {
    let mut faults = Faults::default();
    let steps = async {
        let _sampling = Box::pin(lab.sample_member_waits()).await?;
        tokio::select! {
            biased;
            refusal = lab.etcd.login_refused() => Err(anyhow!(refusal)),
            () = Box::pin(sequence::run_steps(&lab, &mut faults, job, recorder)) => Ok(()),
        }
    };
    if let Err(error) = job.interruption.run_or_cancel(steps).await.flatten() {
        recorder.record(lab_broke(&error));
    }
    // Close the history first, so that the effects of the clean-up are not judged.
    recorder.finish()?;
    for image in lab.pod_images() {
        if !summary.images.values().any(|known| *known == image.name_and_id) {
            summary.images.insert(image.name, image.name_and_id);
        }
    }

    if job.keep {
        let kept = lab.keep().await?;
        job.console.note(&format!("kept the lab of {}: {}", job.plan.name(), kept.inspect_command));
        summary.kept = Some(kept.run);
    } else {
        clean_up(lab, faults, job).await;
    }
    Ok(())
}

/// Heals the faults and releases the lab. An error is only a warning, because the history is already complete.
async fn clean_up(lab: Lab, mut faults: Faults, job: &Job<'_>) {
    job.console.step("cleaning up");
    let is_warm = lab.is_warm();
    let mut cleaning = Box::pin(async {
        let healed = faults.heal_for_reuse(lab.backend()).await;
        lab.finish(healed).await
    });
    let mut outcome = job.interruption.run_or_cancel(&mut cleaning).await.ok();
    // After an interruption, every lab but the warm lab is about to be removed, so only the warm lab needs repair.
    let was_interrupted = outcome.is_none();
    if was_interrupted && is_warm {
        outcome = tokio::time::timeout(INTERRUPTED_CLEAN_UP_LIMIT, cleaning).await.ok();
    }
    if let Some(Err(error)) = outcome {
        job.console.note(&format!("warning: cannot clean up after {}: {error:#}", job.plan.name()));
    }
}
