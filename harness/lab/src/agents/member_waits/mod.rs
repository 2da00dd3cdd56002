//! Measures how long the members' threads wait for a CPU and for the host's disk.
//!
//! The counters are in the /proc of Docker's host. If that may be another machine, the sampler runs there, in a
//! container. Quorate then writes a line with the running members to the container whenever they change, and the
//! container writes a line with their waits twice a second. Both lines are JSON.

mod container;
mod program;
mod sampler;

pub use program::{MODE, main};

use crate::images::Images;
use crate::record::{Recorder, View};
use anyhow::Result;
use quorate_judge::history::{Event, MemberWaits};
use sampler::RunningMembers;
use std::sync::mpsc;
use tokio::task::JoinSet;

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
    /// container is lost later, the history records that the lab broke.
    pub(crate) async fn on_docker_host(images: &Images, view: &View, recorder: &Recorder) -> Result<Self> {
        let connection = container::start(images).await?;
        let mut task = JoinSet::new();
        task.spawn(connection.record_waits(view.clone(), recorder.clone()));
        Ok(Self { _thread: None, _container: task })
    }
}

fn running_members(view: &View) -> RunningMembers {
    view.members().into_iter().filter_map(|member| Some((member.container?, member.name))).collect()
}

fn record(recorder: &Recorder, waits: Vec<MemberWaits>) {
    for of_member in waits {
        recorder.record(Event::MemberWaits(of_member.into()));
    }
}
