//! Finds the *crashes*: the exits of members' containers that no fault or step explains.

mod ending;
mod excuses;
mod pods;

use crate::causes::{is_start_line, last_error};
use crate::history::{Event, Micros, StepKind};
use crate::index::{HistoryIndex, SECOND, seconds};
pub(crate) use ending::{EndKind, Ending};
use excuses::Excuses;
pub(crate) use pods::Exit;
use pods::PodRecords;
use std::cell::LazyCell;

/// How long a kubelet may take to report an exit.
pub(crate) const KUBELET_LAG: Micros = 15 * SECOND;
/// A member logs this when it learns of its own removal, and then exits.
const REMOVED: &str = "has been permanently removed from the cluster";

pub(crate) struct Crash<'a> {
    pub exit: Exit<'a>,
    /// `None` for a sidecar, and for an etcd that had not served.
    pub ending: Option<Ending>,
    /// Whether a fault could have kept the member from serving even without the crash.
    pub is_during_fault: bool,
    /// The last error in the container's log.
    error: Option<String>,
}

/// Returns the crashes of each member whose pod was recorded, in order of name and then of time.
pub(crate) fn by_member<'a>(history: &HistoryIndex<'a>) -> Vec<Vec<Crash<'a>>> {
    let pods = PodRecords::of_members(history);
    let of_member = |pod: &PodRecords<'a>| {
        let excuses = LazyCell::new(|| Excuses::of(history, pod, pods.len()));
        let exits = pod.exits().into_iter().map(|exit| (Ending::of(history, &exit), exit));
        let crashes = exits.filter(|(ending, exit)| !excuses.explain(exit, *ending)).map(|(ending, exit)| Crash {
            ending,
            is_during_fault: ending.is_some_and(|ending| excuses.has_fault_at(ending.at)),
            error: error_before(history, &exit),
            exit,
        });
        crashes.filter(|crash| !crash.error.as_ref().is_some_and(|error| error.contains(REMOVED))).collect()
    };
    pods.iter().map(of_member).collect()
}

/// Returns a phrase for each member that crashed.
pub(crate) fn describe(history: &HistoryIndex, by_member: &[Vec<Crash>]) -> Vec<String> {
    let describe_member = |crashes: &Vec<Crash>| Some(phrase(history, crashes.first()?, crashes.len() - 1));
    by_member.iter().filter_map(describe_member).collect()
}

pub(crate) fn phrase(history: &HistoryIndex, Crash { exit: first, error, .. }: &Crash, later_crashes: usize) -> String {
    let mut text = format!("a container of {} exited at {:.1} s", first.pod.name, seconds(first.at));
    if history.step_at(first.at).is_some_and(|step| StepKind::of(step.text) == StepKind::SetUp) {
        text += ", during the set-up,";
    }
    text += " with no fault to explain it";
    if let Some(reason) = first.reason() {
        // The rest of a back-off's message is the pod's name and UID.
        text += &format!(" ({})", reason.split(": back-off").next().unwrap_or(reason));
    }
    if let Some(error) = error {
        text += &format!(", after the error `{error}`");
    }
    match later_crashes {
        0 => text,
        1 => format!("{text}, and once more later"),
        _ => format!("{text}, and {later_crashes} more times later"),
    }
}

/// Returns the last error in the log of the container that exited.
fn error_before(history: &HistoryIndex, exit: &Exit) -> Option<String> {
    let log_of = |name: &str| -> Option<Vec<(Micros, &str)>> {
        let records = history.observations_between(exit.previous_exit, exit.at).iter();
        let lines = records.filter_map(|record| match &record.event {
            Event::Log { source, line, .. } if source == name => Some((record.at, line.as_str())),
            _ => None,
        });
        history.has_whole_log(name, exit.at).then(|| lines.collect())
    };
    // etcd's log has the pod's name, and another container's log has the name `POD.CONTAINER`.
    let container = exit.reason().and_then(|reason| reason.split_once(": ")).map(|(container, _)| container);
    let mut log = container.map_or(Some(Vec::new()), |container| log_of(&format!("{}.{container}", exit.pod.name)))?;
    if log.is_empty() && !etcd_kept_answering(history, exit) {
        log = log_of(&exit.pod.name)?;
    }
    let lines: Vec<&str> = log.iter().map(|(_, line)| *line).collect();
    // The container may have started again before the kubelet reported the exit. Its error then precedes that start.
    let recent = log.iter().enumerate().rev().take_while(|(_, (at, _))| exit.at - at <= KUBELET_LAG);
    let starts: Vec<usize> = recent.filter(|(_, (_, line))| is_start_line(line)).map(|(index, _)| index).collect();
    let has_restarted = !exit.pod.state.has_exited() && !starts.is_empty();
    let mut ends = (!has_restarted).then_some(lines.len()).into_iter().chain(starts);
    ends.find_map(|end| last_error(&lines[..end]))
}

/// Whether the member answered every poll around the exit, so that the container that exited was not etcd's.
fn etcd_kept_answering(history: &HistoryIndex, exit: &Exit) -> bool {
    let polls = history.polls_until(exit.at.saturating_add(SECOND)).iter().rev();
    let recent = polls.take_while(|poll| poll.at >= exit.at.saturating_sub(KUBELET_LAG));
    let mut own = recent.filter(|poll| poll.member == exit.pod.name).peekable();
    own.peek().is_some_and(|last| last.at >= exit.at) && own.all(|poll| poll.status.is_some())
}
