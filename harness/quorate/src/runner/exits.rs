//! Why members exited, in the words of their logs.

use quorate_judge::causes::last_error;
use quorate_judge::history::{Pod, Role};
use quorate_lab::Lab;

/// After a mistake in its flags, etcd prints the error and then several hundred lines of usage.
const LAST_LINES: usize = 1000;

/// Returns the last error of a member that has exited by itself, if its log has one.
pub(super) fn last_error_of(lab: &Lab, pod: &Pod) -> Option<String> {
    // A member that a fault has killed has no reason at first, and then the status of SIGKILL.
    let was_killed = pod.reason.as_deref().is_none_or(|reason| reason.ends_with("exit status 137"));
    if pod.role != Role::Member || !pod.state.has_exited() || was_killed {
        return None;
    }
    let lines = lab.logs.tail(&pod.name, LAST_LINES).ok()?;
    last_error(&lines.iter().map(String::as_str).collect::<Vec<_>>())
}

/// The end of a failure's "saw": each distinct error, with the members that exited with it.
pub(super) fn describe(lab: &Lab) -> String {
    let mut errors: Vec<(String, Vec<String>)> = Vec::new();
    for pod in lab.view.pods() {
        let Some(error) = last_error_of(lab, &pod) else { continue };
        match errors.iter_mut().find(|(known, _)| *known == error) {
            Some((_, members)) => members.push(pod.name),
            None => errors.push((error, vec![pod.name])),
        }
    }
    errors.iter().map(|(error, members)| format!("; {} exited with: {error}", members.join(", "))).collect()
}
