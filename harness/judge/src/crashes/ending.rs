//! Tells when and how an etcd that had served ended.

use super::KUBELET_LAG;
use super::pods::Exit;
use crate::causes::{fatal_error, is_start_line, was_signalled};
use crate::history::{Event, Micros, StepKind};
use crate::index::{HistoryIndex, SECOND};

/// The exit statuses after a clean shutdown, SIGHUP, SIGKILL, SIGTERM and the death of the node.
const STATUSES_WHEN_STOPPED: [&str; 5] = ["0", "129", "137", "143", "255"];

#[derive(Clone, Copy)]
pub(crate) struct Ending {
    /// When the process ended. The kubelet reports that later.
    pub at: Micros,
    pub how: EndKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum EndKind {
    OutOfMemory,
    /// The kubelet says that it stopped the container for a failed probe. It drops events when there are many, so such
    /// an end can also show as `Stopped`.
    FailedProbe {
        /// Whether the member answered, and named a leader, just before that.
        had_leader: bool,
    },
    /// Something sent it a signal.
    Stopped,
    /// It gave up by itself.
    OwnError,
}

impl Ending {
    /// Returns `None` for the exit of a sidecar, and unless etcd had served in a pod that was up. An etcd may be unable to
    /// start until its peers or its name are there.
    pub(super) fn of(history: &HistoryIndex, exit: &Exit) -> Option<Self> {
        let name = exit.pod.name.as_str();
        let is_in_set_up = history.step_at(exit.at).is_some_and(|step| StepKind::of(step.text) == StepKind::SetUp);
        let served = history.first_answer_with_leader(name, exit.up_since.filter(|_| !is_in_set_up)?)?;
        let at = end_of_process(history, exit, served)?;
        Some(Self { at, how: how(history, exit, served, at) })
    }
}

fn end_of_process(history: &HistoryIndex, exit: &Exit, served: Micros) -> Option<Micros> {
    let name = exit.pod.name.as_str();
    // etcd can close its port long before it is killed.
    let last_answer = history.polls_until(exit.at).iter().rfind(|poll| poll.member == name && poll.status.is_some())?;
    let from = served.max(last_answer.at.min(exit.at.saturating_sub(KUBELET_LAG)));
    // A poll that only times out may mean that etcd was busy.
    let ended =
        history.observations_between(from, exit.at.saturating_add(SECOND)).iter().find(|record| match &record.event {
            Event::StoppedListening { member } => member == name,
            Event::Log { source, line, .. } => source == name && is_start_line(line),
            _ => false,
        });
    let never_answers_again = served <= exit.at && history.first_answer_with_leader(name, exit.at).is_none();
    ended.map(|record| record.at).or((never_answers_again && exit.pod.state.has_exited()).then_some(exit.at))
}

fn how(history: &HistoryIndex, exit: &Exit, served: Micros, ended: Micros) -> EndKind {
    let name = exit.pod.name.as_str();
    let records = history.observations_between(served, exit.at.saturating_add(SECOND));
    let failed_probe = records.iter().find(|record| {
        matches!(&record.event, Event::KubeEvent { object, reason, message }
            if object.strip_prefix("Pod/") == Some(name) && *reason == "Killing" && message.contains(" probe"))
    });
    let lines = records.iter().filter_map(|record| match &record.event {
        Event::Log { source, line, .. } if source == name => Some((record.at, line.as_str())),
        _ => None,
    });
    let until_next_start = lines.take_while(|(at, line)| *at < ended || !is_start_line(line));
    let log: Vec<&str> = until_next_start.map(|(_, line)| line).collect();
    let status = exit.reason().and_then(|reason| reason.rsplit_once("exit status ")).map(|(_, status)| status);
    let has_error_status = status.is_some_and(|status| !STATUSES_WHEN_STOPPED.contains(&status));
    // The pod's reason comes last, because it may be about another container.
    if let Some(killing) = failed_probe {
        let last_poll = history.polls_until(killing.at.saturating_sub(SECOND)).iter().rfind(|poll| poll.member == name);
        EndKind::FailedProbe {
            had_leader: last_poll.and_then(|poll| poll.status).is_some_and(|status| status.leader != 0),
        }
    } else if was_signalled(&log) {
        EndKind::Stopped
    } else if exit.pod.ran_out_of_memory() {
        EndKind::OutOfMemory
    } else if has_error_status || fatal_error(&log).is_some() {
        EndKind::OwnError
    } else {
        EndKind::Stopped
    }
}
