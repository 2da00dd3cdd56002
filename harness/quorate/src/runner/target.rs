//! The steps that go through the target.

use super::Stage;
use anyhow::{Context, anyhow};
use quorate_lab::StepError;
use quorate_lab::faults::{issue_secrets, kill::Kill, snapshot, stop::Stop};
use quorate_spec::{InstallStep, OperatorFault, Rotation, Step, Target};

impl Stage<'_> {
    /// The target, at the size and release that were last asked for.
    fn target(&self) -> Result<Target, StepError> {
        let target = self.loader.target_for(self.plan, self.size, self.release).map(std::sync::Arc::unwrap_or_clone);
        Ok(target
            .map_err(|problems| anyhow!(problems.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")))?)
    }

    /// What follows is timed from the start, as the target's steps may wait for their own effect.
    async fn ask(&mut self, steps: &[InstallStep]) -> Result<(), StepError> {
        self.faults.moment = self.recorder.now();
        self.lab.backend().require_target()?.run_steps(self.plan, steps).await
    }

    async fn rotate(&mut self, target: &Target, rotation: &Rotation) -> Result<(), StepError> {
        let certificates = target.certificates.as_ref().context("the target has no `certificates`")?;
        issue_secrets(self.lab.backend(), &certificates.secrets, rotation).await?;
        self.ask(if rotation.reload { &certificates.reload } else { &[] }).await
    }

    /// A scenario whose target lacks what one of its steps needs has been skipped.
    pub(super) async fn through_target(&mut self, step: &Step) -> Result<(), StepError> {
        match step {
            Step::Scale(size) => self.size = *size,
            Step::Release(release) => self.release = *release,
            _ => {}
        }
        let (lab, plan, target) = (self.lab, self.plan, self.target()?);
        let outcome = match step {
            Step::Scale(_) => self.ask(&target.scale).await,
            Step::Release(_) => self.ask(&[target.install, target.create].concat()).await,
            Step::Upgrade(version) => {
                lab.choose_etcd(plan, version).await?;
                self.ask(&target.upgrade.context("the target has no `upgrade`")?.steps).await
            }
            Step::Certificates(rotation) => self.rotate(&target, rotation).await,
            Step::Operator(fault) => {
                let name = target.operator.context("the target has no `operator`")?;
                match fault {
                    OperatorFault::Kill => {
                        self.faults.run(lab.backend(), Kill::pods(lab.backend(), &format!("{name}-")).await?).await
                    }
                    OperatorFault::Stop => self.faults.run(lab.backend(), Stop::new(&name)).await,
                }
            }
            Step::Snapshot(name) => {
                let leader = self.leader().await?;
                self.gate
                    .hold(snapshot::back_up_through_target(
                        lab.backend(),
                        self.faults,
                        plan,
                        &target.backup,
                        &leader,
                        name,
                    ))
                    .await
            }
            Step::Restore(choice) => {
                self.gate
                    .hold(snapshot::restore_through_target(
                        lab.backend(),
                        self.faults,
                        plan,
                        &target.restore,
                        &choice.resolve().snapshot,
                    ))
                    .await
            }
            Step::Cluster(_) => {
                let stopped = match self.workload.take() {
                    Some(workload) => Some(workload.stop().await),
                    None => None,
                };
                self.faults.heal_all(lab.backend()).await?;
                Box::pin(self.last_look(stopped)).await?;
                self.cluster_is_deleted = true;
                self.ask(&target.delete).await
            }
            _ => unreachable!("only the target's steps come here"),
        };
        outcome.map_err(|stop| match stop {
            StepError::Failed { expected, saw, timed, .. } => {
                StepError::Failed { check: "target", expected, saw, timed }
            }
            broke => broke,
        })
    }
}
