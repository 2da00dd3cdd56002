//! Finds out from the members' logs why they exited.

use quorate_judge::causes::last_error;
use quorate_judge::history::{OOM_KILLED, Pod, Role};
use quorate_lab::Lab;

/// How many lines at the end of a log are searched. After a bad flag, etcd prints the error and then several hundred
/// lines of usage.
const LAST_LINES: usize = 1000;

/// An error, and the members that exited with it.
struct ExitGroup {
    error: String,
    members: Vec<String>,
}

/// Returns the last error in the pod's log, if the pod is a member that has exited without being killed.
pub(in crate::runner) fn last_error_of(lab: &Lab, pod: &Pod) -> Option<String> {
    if pod.role == Role::Member && pod.ran_out_of_memory() {
        return Some(format!("the kernel killed it for lack of memory ({OOM_KILLED})"));
    }
    // The pod of a killed member has no reason at first, and later has the exit status of SIGKILL.
    let was_killed = pod.reason.as_deref().is_none_or(|reason| reason.ends_with("exit status 137"));
    if pod.role != Role::Member || !pod.state.has_exited() || was_killed {
        return None;
    }
    let lines = lab.logs.tail(&pod.name, LAST_LINES).ok()?;
    let lines: Vec<&str> = lines.iter().map(String::as_str).collect();
    last_error(&lines)
}

/// Returns text to append to a failure's message, such as "; etcd-0, etcd-1 exited with: ERROR". It is empty if no
/// member has exited with an error.
pub(in crate::runner) fn describe_exits(lab: &Lab) -> String {
    let mut groups: Vec<ExitGroup> = Vec::new();
    for pod in lab.view.pods() {
        let Some(error) = last_error_of(lab, &pod) else { continue };
        match groups.iter_mut().find(|group| group.error == error) {
            Some(group) => group.members.push(pod.name),
            None => groups.push(ExitGroup { error, members: vec![pod.name] }),
        }
    }
    groups.iter().map(|group| format!("; {} exited with: {}", group.members.join(", "), group.error)).collect()
}
