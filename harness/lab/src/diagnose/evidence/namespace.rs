//! The evidence that all etcd clusters of a namespace share: operators and CoreDNS.

use crate::diagnose::observations::{CoreDns, CoreDnsLog, ForbiddenError, Namespace, PodStatus};
use jiff::Timestamp;
use quorate_judge::causes::{Evidence, Line};
use quorate_judge::history::{self, PodState, Role};

const RECENT_ERROR_SECONDS: i64 = 60;

pub(super) fn evidence(namespace: &Namespace) -> Evidence {
    let mut evidence = Evidence::default();
    evidence.live.zones = namespace.zones;
    for operator in &namespace.operators {
        for error in operator.forbidden_errors.iter().filter(|error| !may_be_resolved(error)) {
            let source = operator.status.pod.name.clone();
            evidence.lines.push(Line { source, role: Role::Other, text: error.text.clone() });
        }
    }
    for operator in &namespace.operators {
        add_pod(&mut evidence, with_pending_reason(&operator.status));
    }
    add_coredns(&mut evidence, &namespace.coredns);
    evidence
}

/// Returns true if the error is old and the operator still runs. Later lines of the log settle nothing, because an
/// operator can be quiet after a repair, and can log other things while it waits to retry.
pub(super) fn may_be_resolved(error: &ForbiddenError) -> bool {
    let is_old = error.log_read_at.duration_since(error.logged_at).as_secs() > RECENT_ERROR_SECONDS;
    error.container_is_running && is_old
}

/// Returns the pod's record. A pod that waits for a volume or a sandbox gives the reason only in its events, so for
/// such a pod the latest warning becomes the reason.
pub(super) fn with_pending_reason(status: &PodStatus) -> history::Pod {
    let mut pod = status.pod.clone();
    let is_vague = |reason: &String| reason.ends_with("ContainerCreating") || reason.ends_with("PodInitializing");
    if pod.state == PodState::Pending && pod.reason.as_ref().is_none_or(is_vague) {
        pod.reason = status.latest_warning.clone().or(pod.reason);
    }
    pod
}

/// Adds the pod to the evidence. The reason for the pod's state is also added as a line, for the judge's rules to
/// match.
pub(super) fn add_pod(evidence: &mut Evidence, pod: history::Pod) {
    if let Some(reason) = &pod.reason {
        evidence.lines.push(Line { source: pod.name.clone(), role: pod.role, text: reason.clone() });
    }
    evidence.pods.push(pod);
}

fn add_coredns(evidence: &mut Evidence, coredns: &CoreDns) {
    evidence.corefile = coredns.corefile.clone();
    for pod in &coredns.pods {
        match pod.running_since.map(|started| loaded_corefile(coredns, started, &pod.log)) {
            // The errors in this pod's log are about an earlier Corefile.
            Some(LoadedCorefile::Current) => continue,
            Some(LoadedCorefile::Stale(reason)) => evidence.live.stale_dns.push(format!("{} {reason}", pod.name)),
            Some(LoadedCorefile::Unknown(_)) | None => {}
        }
        let errors = pod.log.errors.iter().cloned();
        evidence.lines.extend(errors.map(|text| Line { source: pod.name.clone(), role: Role::Dns, text }));
    }
}

/// Whether a CoreDNS pod runs the stored Corefile. `Stale` and `Unknown` hold the reason.
#[derive(Debug, PartialEq)]
pub(super) enum LoadedCorefile {
    Current,
    Stale(String),
    Unknown(&'static str),
}

/// `started` is when the pod's container started.
pub(super) fn loaded_corefile(coredns: &CoreDns, started: Timestamp, log: &CoreDnsLog) -> LoadedCorefile {
    if log.has_hash_of_stored_corefile {
        return LoadedCorefile::Current;
    }
    let Some(changed) = coredns.changed_at else {
        return LoadedCorefile::Unknown("the ConfigMap does not say when it last changed");
    };
    let last_attempt_failed = log.last_failed_load > log.last_load;
    if last_attempt_failed && log.last_failed_load >= Some(changed) {
        return LoadedCorefile::Stale("failed to load it".to_owned());
    }
    let loaded = log.last_load.unwrap_or(started);
    if loaded >= changed {
        LoadedCorefile::Current
    } else if coredns.config_map_has_other_keys {
        LoadedCorefile::Unknown("the last change to the ConfigMap may have been to another key")
    } else if log.truncated_before.is_some_and(|oldest_line| oldest_line > changed) {
        LoadedCorefile::Unknown("the log does not reach back to the last change of the ConfigMap")
    } else {
        LoadedCorefile::Stale(format!("last loaded a Corefile at {loaded:.0}, before the change at {changed}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::observations::LogLine;

    /// Judges a CoreDNS that started at second 10. Each entry of `lines` is a time in seconds and a log line.
    fn loaded(changed_at: i64, lines: &[(i64, &str)], is_truncated: bool) -> LoadedCorefile {
        let at = |second| Timestamp::from_second(second).unwrap();
        let lines: Vec<_> =
            lines.iter().map(|(second, text)| LogLine { time: at(*second), text: text.to_string() }).collect();
        let log = CoreDnsLog::summarize(&lines, is_truncated, crate::host::embedded::text("corefiles/kind.Corefile"));
        loaded_corefile(&CoreDns { changed_at: Some(at(changed_at)), ..CoreDns::default() }, at(10), &log)
    }

    #[test]
    fn a_corefile_is_stale_only_if_it_changed_after_the_last_load_and_its_hash_differs() {
        use LoadedCorefile::{Current, Stale, Unknown};
        let same_hash = "Running configuration MD5 = ae28c285d1d3d3d52950b25af8c3b3bf";
        assert_eq!(loaded(5, &[], false), Current);
        assert!(matches!(loaded(20, &[], false), Stale(_)));
        assert_eq!(loaded(20, &[(10, same_hash)], false), Current);
        assert!(matches!(loaded(20, &[(10, "Running configuration MD5 = 0")], false), Stale(_)));
        assert_eq!(loaded(20, &[(21, "Reloading complete")], false), Current);
        assert!(matches!(loaded(20, &[(20, "Reloading complete"), (21, "reload failed")], false), Stale(_)));
        assert!(matches!(loaded(20, &[(30, "a query")], true), Unknown(_)));
    }
}
