//! Causes in the endpoints of the target's client Service.

use super::advice::stricter_readiness_probe;
use super::{Evidence, Explanation, WrongEndpoints, WrongEndpointsKind, explanation};

pub(super) fn has_no_endpoints(evidence: &Evidence) -> Option<Explanation> {
    evidence.wrong_endpoints.iter().find_map(|WrongEndpoints { service, kind, pods }| {
        let seen = format!("The Service {service} had no ready endpoint, although {} served", pods.join(", "));
        match kind {
            WrongEndpointsKind::OmitsReadyMember => explanation(
                format!("{seen} and had passed the readiness probe."),
                format!(
                    "Check that {service} exists in the members' namespace, that their pods have every label in its \
                     `selector`, and that a named `targetPort` is the name of their client port."
                ),
            ),
            WrongEndpointsKind::NoMemberIsReady => explanation(
                format!("{seen}. No member that served was Ready."),
                format!(
                    "Make the pod of a member that serves become Ready. `kubectl describe pod` shows which readiness \
                     probe or condition fails; check the probe's port, scheme, credentials and initial delay. Do not \
                     set `publishNotReadyAddresses` on {service}, or clients will reach members that are down."
                ),
            ),
            _ => None,
        }
    })
}

pub(super) fn keeps_unhealthy_member(evidence: &Evidence) -> Option<Explanation> {
    evidence.wrong_endpoints.iter().find_map(|WrongEndpoints { service, kind, pods }| {
        let seen = format!("The Service {service} kept {} among its ready endpoints", pods.join(", "));
        match kind {
            WrongEndpointsKind::ListsOtherPod => explanation(
                format!("{seen}, so it selects more than the etcd members."),
                format!("Add a label that only the members' pods have to the `selector` of {service}."),
            ),
            WrongEndpointsKind::ListsMemberOnUnreachableNode => explanation(
                format!("{seen} after a node was stopped or cut off, so that its kubelet could not report."),
                "No readiness probe shortens this. Kubernetes removes the endpoint once it marks the node NotReady, \
                 after the controller manager's `--node-monitor-grace-period`. Give clients short timeouts and \
                 keep-alives so that they reconnect, or give them the address of every member.",
            ),
            WrongEndpointsKind::ListsUnreadyMember => explanation(
                format!("{seen}. A listed member neither served nor was Ready."),
                format!(
                    "Give clients a Service without `publishNotReadyAddresses`. If the members find each other through \
                     {service}, leave that setting on it and add a second Service for clients."
                ),
            ),
            WrongEndpointsKind::ListsFalselyReadyMember => explanation(
                format!("{seen}. A listed member did not serve, but its pod stayed Ready."),
                stricter_readiness_probe(),
            ),
            WrongEndpointsKind::OmitsReadyMember | WrongEndpointsKind::NoMemberIsReady => None,
        }
    })
}
