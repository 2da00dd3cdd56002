//! Measures how long the members' threads wait for a CPU and for the host's disk.
//!
//! The counters are in the /proc of Docker's host. If Quorate cannot see that /proc, the sampler runs in a container that
//! can. Quorate then writes a line with the running members to the container whenever they change, and the container
//! writes a line with their waits twice a second. Both lines are JSON.

mod container;
mod program;
mod sampler;

pub use program::{MODE, main};

use crate::docker::RUN_LABEL;
use crate::images::Images;
use crate::record::{Recorder, View};
use anyhow::Result;
use quorate_judge::history::{Event, MemberWaits};
use sampler::RunningMembers;
use std::collections::HashMap;
use std::sync::mpsc;
use testcontainers::bollard::query_parameters::ListContainersOptionsBuilder;
use tokio::task::JoinSet;

/// More than one container is tried, because a container may exit at any moment.
const CONTAINERS_TO_TRY: usize = 5;

/// The members' waits are recorded until this is dropped.
pub struct Sampling {
    _thread: Option<mpsc::Sender<()>>,
    _container: JoinSet<()>,
}

impl Sampling {
    /// Samples this machine's /proc. If the members run elsewhere, no process is found and nothing is recorded.
    pub(crate) fn on_this_machine(view: &View, recorder: &Recorder) -> Self {
        let (guard, guard_dropped) = mpsc::channel();
        let (view, recorder) = (view.clone(), recorder.clone());
        std::thread::spawn(move || {
            sampler::run(&guard_dropped, || running_members(&view), |waits| record(&recorder, waits));
        });
        Self { _thread: Some(guard), _container: JoinSet::new() }
    }

    /// Samples in a container that gets the labels of `images.docker`. Fails if the container does not start. If the
    /// container is lost later or finds no member, the history records that the lab broke.
    pub(crate) async fn on_docker_host(images: &Images, view: &View, recorder: &Recorder) -> Result<Self> {
        let connection = container::start(images).await?;
        let mut task = JoinSet::new();
        task.spawn(connection.record_waits(view.clone(), recorder.clone()));
        Ok(Self { _thread: None, _container: task })
    }
}

/// Whether this process's /proc shows the processes in Docker's containers. It does not if Docker runs in a virtual
/// machine, or if Quorate has a PID namespace of its own.
pub(crate) async fn sees_processes_of(images: &Images) -> Result<bool> {
    let docker = images.docker()?;
    let filters = HashMap::from([("label", vec![RUN_LABEL])]);
    let running =
        docker.api.list_containers(Some(ListContainersOptionsBuilder::new().filters(&filters).build())).await?;
    let ids: Vec<String> = running.into_iter().filter_map(|container| container.id).take(CONTAINERS_TO_TRY).collect();
    for id in ids {
        let state = docker.api.inspect_container(&id, None).await.ok().and_then(|container| container.state);
        if state.and_then(|state| state.pid).is_some_and(|pid| is_in_container(pid, &id)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// In another PID namespace, `pid` is no process or an unrelated one, whose cgroup does not name the container.
fn is_in_container(pid: i64, container: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/cgroup")).is_ok_and(|cgroup| cgroup.contains(container))
}

fn running_members(view: &View) -> RunningMembers {
    view.members().into_iter().filter_map(|member| Some((member.container?, member.name))).collect()
}

fn record(recorder: &Recorder, waits: Vec<MemberWaits>) {
    for of_member in waits {
        recorder.record(Event::MemberWaits(of_member.into()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_is_in_a_container_only_if_its_cgroup_names_the_container() {
        let own_cgroups = std::fs::read_to_string("/proc/self/cgroup").unwrap();
        let pid = i64::from(std::process::id());
        assert!(is_in_container(pid, &own_cgroups));
        assert!(!is_in_container(pid, "another-container"));
        assert!(!is_in_container(0, &own_cgroups));
    }
}
