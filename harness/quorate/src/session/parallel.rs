//! Runs scenarios side by side: how many at once, and which job takes which.

use super::Session;
use crate::process::run_in_parallel;
use crate::scenarios::select;
use anyhow::Result;
use parking_lot::Mutex;
use quorate_lab::{MachineInfo, Turn};
use quorate_spec::{LabKind, Plan, Scope};
use std::collections::VecDeque;

/// A job creates a cluster like one that another job already has only if this many scenarios are left for it.
const RUNS_WORTH_A_CLUSTER: usize = 5;
/// More jobs than this mostly wait for Docker.
const MOST_DEFAULT_JOBS: u32 = 8;

/// How many scenarios may run at once.
#[derive(Clone, Copy)]
pub(crate) struct Parallelism {
    /// For `containers` scenarios. `None` leaves the choice to Quorate.
    pub jobs: Option<u8>,
    /// For kind scenarios, each of which has a cluster to itself.
    pub clusters: u8,
}

/// One job for each core and each GiB of Docker's machine. The clients run here, so this machine's cores count too.
fn default_jobs(docker: &MachineInfo, own_cores: u32) -> u8 {
    docker.cores.min(own_cores).min(docker.memory_gib as u32).clamp(1, MOST_DEFAULT_JOBS) as u8
}

/// Whether a scenario runs alone unless the user asks otherwise. Another lab would add to a measure that has a budget,
/// and a program of the user's may not expect a second copy of itself.
fn needs_machine_to_itself(plan: &Plan) -> bool {
    let mut steps = plan.before.iter().chain(&plan.steps);
    !plan.scenario.budgets.is_empty()
        || steps.any(|planned| matches!(planned.step.info(plan.scenario.lab).scope, Scope::HostProgram(_)))
}

impl Session {
    /// Calls `run` for each of `runs`, with its number from 1, until one fails or the session is interrupted. `runs`
    /// must be sorted by lab, and the scenarios of one lab end before those of the next begin.
    pub fn run_all<'a, T: Sync>(
        &self,
        runs: &'a [T],
        plan_of: impl Fn(&'a T) -> &'a Plan + Sync,
        parallelism: Parallelism,
        run: impl AsyncFn(usize, &'a T, Turn) -> Result<()> + Sync,
    ) -> Result<()> {
        let runtime = tokio::runtime::Handle::current();
        let numbered: Vec<(usize, &T)> = (1..).zip(runs).collect();
        for batch in numbered.chunk_by(|(_, a), (_, b)| plan_of(a).scenario.lab == plan_of(b).scenario.lab) {
            let lab = plan_of(batch[0].1).scenario.lab;
            let (wanted, runs_worth_a_job) = match lab {
                LabKind::Containers => (parallelism.jobs.unwrap_or_else(|| runtime.block_on(self.default_jobs())), 1),
                LabKind::Kind => (parallelism.clusters, RUNS_WORTH_A_CLUSTER),
                LabKind::Existing => (1, 1),
            };
            let jobs = usize::from(wanted).min(batch.len());
            if jobs > 1 {
                runtime.block_on(self.prepare_images(batch.iter().map(|(_, item)| plan_of(item))));
            }
            self.console.set_jobs(jobs);
            let is_default = lab == LabKind::Containers && parallelism.jobs.is_none();
            let pending = batch.iter().map(|entry| (select::order_key(plan_of(entry.1)), *entry));
            let queue = Mutex::new(Queue::new(pending, jobs, runs_worth_a_job));
            run_in_parallel(jobs, |job| {
                let take_next = || if self.interruption.happened() { None } else { queue.lock().take(job) };
                while let Some((number, item)) = take_next() {
                    let turn = Turn { job, alone: is_default && needs_machine_to_itself(plan_of(item)) };
                    // An error stops the other jobs too, once they have finished their current scenarios.
                    runtime.block_on(run(number, item, turn)).inspect_err(|_| queue.lock().pending.clear())?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    async fn default_jobs(&self) -> u8 {
        let own_cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
        let Ok(host) = &self.host else { return 1 };
        host.describe().await.map_or(1, |docker| default_jobs(&docker, own_cores))
    }

    /// Builds the images first, as a build would take the cores from a running lab. A scenario reports its own error.
    async fn prepare_images(&self, plans: impl Iterator<Item = &Plan>) {
        let Ok(host) = &self.host else { return };
        for plan in plans.filter(|plan| plan.skip().is_none()) {
            if self.interruption.run_or_cancel(host.prepare(plan)).await.is_err() {
                return;
            }
        }
    }
}

/// The runs that no job has taken. Runs with the same key can use the same cluster.
struct Queue<K, T> {
    pending: VecDeque<(K, T)>,
    /// The key of each job's latest run.
    held: Vec<Option<K>>,
    runs_worth_a_job: usize,
}

impl<K: PartialEq, T> Queue<K, T> {
    fn new(pending: impl Iterator<Item = (K, T)>, jobs: usize, runs_worth_a_job: usize) -> Self {
        Self { pending: pending.collect(), held: (0..jobs).map(|_| None).collect(), runs_worth_a_job }
    }

    /// Prefers a run for the job's own cluster, and then one for a cluster that no job has.
    fn take(&mut self, job: usize) -> Option<T> {
        let own = self.held[job].take();
        let first = |is_wanted: &dyn Fn(&K) -> bool| self.pending.iter().position(|(key, _)| is_wanted(key));
        let runs_with = |wanted: &K| self.pending.iter().filter(|(key, _)| key == wanted).count();
        let index = first(&|key| own.as_ref() == Some(key))
            .or_else(|| first(&|key| !self.held.iter().flatten().any(|held| held == key)))
            .or_else(|| first(&|key| runs_with(key) >= self.runs_worth_a_job))?;
        let (key, run) = self.pending.remove(index)?;
        self.held[job] = Some(key);
        Some(run)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the index of the run that each job takes, as they ask in this order. Each letter is a run's key.
    fn taken(keys: &str, askers: &[usize]) -> Vec<Option<usize>> {
        let mut queue = Queue::new(keys.chars().zip(0..), 2, 3);
        askers.iter().map(|job| queue.take(*job)).collect()
    }

    #[test]
    fn a_cluster_is_created_twice_only_if_enough_runs_are_left_for_it() {
        assert_eq!(taken("aabb", &[0, 0, 0, 0, 0]), [Some(0), Some(1), Some(2), Some(3), None]);
        assert_eq!(taken("aabb", &[0, 1, 1, 1, 0]), [Some(0), Some(2), Some(3), None, Some(1)]);
        assert_eq!(taken("aaa", &[0, 1, 0, 0]), [Some(0), None, Some(1), Some(2)]);
        assert_eq!(taken("aaaab", &[0, 1, 1, 1, 0]), [Some(0), Some(4), Some(1), Some(2), Some(3)]);
    }

    #[test]
    fn a_scenario_with_a_budget_runs_alone() {
        let is_alone = |name: &str| {
            let plans = select::plans(&crate::scenarios::loader(), &[name.to_owned()]).unwrap();
            needs_machine_to_itself(&plans[0])
        };
        assert_eq!(["founding/kops/slow-disk", "incidents/removed-plugin"].map(is_alone), [true, false]);
    }

    #[test]
    fn the_scarcest_resource_decides_the_default_number_of_jobs() {
        let jobs = |cores, memory_gib, own_cores| {
            let docker = MachineInfo { system: String::new(), cores, memory_gib, docker_version: String::new() };
            default_jobs(&docker, own_cores)
        };
        assert_eq!([jobs(2, 16.0, 8), jobs(8, 16.0, 3), jobs(8, 3.8, 8), jobs(64, 256.0, 64)], [2, 3, 3, 8]);
        assert_eq!(jobs(0, 0.5, 4), 1);
    }
}
