//! Causes in scheduling, permissions, operators and kubeadm.

use super::{Disruption, Evidence, Found, Member, found};
use crate::history::{
    FaultClass, FaultKind, ObjectsLeft, PodState, Role, StepKind, may_delete_cluster, may_stop_operator,
};
use crate::judgement::CheckKind;

pub(super) fn kubeadm_config_ignored(evidence: &Evidence) -> Found {
    let matched = evidence.first_match(r#"unknown field \\*"((?:etcd\.)?localEtcd|etcd\.[A-Za-z.]+)\\*""#)?;
    found(
        format!("kubeadm dropped the etcd settings with only a warning: {matched}."),
        "Put the settings under `etcd.local`, and run `kubeadm config validate` first.",
    )
}

pub(super) fn missing_toleration(evidence: &Evidence) -> Found {
    // A control-plane node's taint is listed among the reasons whatever else kept the pod off the other nodes.
    let matched = evidence.matching(r"0/([0-9]+) nodes are available: [^\n]*taint[^\n]*").find(|matched| {
        let reasons = matched.groups[0].split(" preemption:").next().unwrap_or("");
        let tainted = |reason: &str| {
            let (nodes, why) = reason.trim().split_once(" node(s) had ")?;
            let passing = ["not-ready", "unreachable"].iter().any(|taint| why.contains(taint));
            nodes.parse::<usize>().ok().filter(|_| why.contains("taint") && !passing)
        };
        let reasons = reasons.split_once("available:").map_or("", |(_, reasons)| reasons);
        matched.groups[1].parse() == Ok(reasons.split(',').filter_map(tainted).sum::<usize>())
    })?;
    found(
        format!("Every node has a taint that the pod does not tolerate: {matched}."),
        "Add tolerations to the operator's pods and to the etcd pods that it creates.",
    )
}

pub(super) fn missing_rbac(evidence: &Evidence) -> Found {
    let matched = evidence.first_match(
        r#"[a-z.]+(?: \\*"[^" ]+")? is forbidden: User \\*"system:serviceaccount:([^"\\]+)\\*" cannot [a-z]+"#,
    )?;
    found(
        format!("The service account {} lacks a permission: {matched}.", matched.groups[1]),
        "Bind the operator's role to that account, in the namespace where it runs.",
    )
}

pub(super) fn client_secret_replaced(evidence: &Evidence) -> Found {
    let verb = "(?:replac|regenerat|recreat|overwr)[a-z]*";
    let pattern = format!(r"(?i){verb}[^\n]{{0,60}}secrets?\b[^\n]{{0,40}}|secrets?\b[^\n]{{0,60}}(?:{verb}|changed)");
    let matched = evidence.first_match_from(Role::Other, &pattern)?;
    found(
        format!("The operator made a new CA and replaced the secrets that were there: {matched}."),
        "Turn certificate generation off, and create all four secrets before the operator starts.",
    )
}

pub(super) fn members_owned_by_operator(evidence: &Evidence) -> Found {
    let step = evidence.steps.iter().find(|text| may_stop_operator(text))?;
    let mut members = evidence.pods.iter().filter(|pod| pod.role == Role::Member).peekable();
    members.peek()?;
    let all_gone = members.all(|pod| matches!(pod.state, PodState::Gone | PodState::Terminating));
    let deleted = evidence.steps.iter().any(|text| may_delete_cluster(text));
    (all_gone && !deleted && evidence.disruptions.iter().all(|fault| fault.members.is_empty())).then_some(())?;
    found(
        format!("Every member's pod was deleted after `{step}`, although no fault touched them."),
        "Make the EtcdCluster own the members, and turn off the operator's clean-up on exit.",
    )
}

pub(super) fn objects_left_behind(evidence: &Evidence) -> Found {
    let step =
        evidence.steps.iter().find(|text| matches!(StepKind::of(text), StepKind::Delete | StepKind::DeleteCluster))?;
    let failure = evidence.failure(CheckKind::Object).or(evidence.failure(CheckKind::Leftovers))?;
    let (_expected, saw) = failure.summary.rsplit_once("; saw ")?;
    let ObjectsLeft(left) = ObjectsLeft::parse(saw)?;
    found(
        format!("These were still there after `{step}`: {left}."),
        "Give each object that the operator makes an owner reference to the cluster, so that Kubernetes collects it. \
         Leave out volume claims and backups, whose data would go too.",
    )
}

/// Whether the cluster is without a majority, or was for long enough to be rebuilt.
fn lost_quorum(evidence: &Evidence) -> bool {
    evidence.has_lost_quorum() || evidence.clusters.len() > 1
}

pub(super) fn majority_on_one_node(evidence: &Evidence) -> Found {
    lost_quorum(evidence).then_some(())?;
    evidence.disruptions.iter().filter(|fault| fault.kind.class() == FaultClass::Node).find_map(|fault| {
        let (_, node) = fault.placement.iter().find(|(member, _)| fault.members.contains(member))?;
        let there: Vec<_> =
            fault.placement.iter().filter(|(_, at)| at == node).map(|(member, _)| member.as_str()).collect();
        (there.len() > 1 && 2 * there.len() >= fault.placement.len()).then_some(())?;
        found(
            format!("{} all ran on {node}, so one `{}` took the quorum.", there.join(", "), fault.kind),
            "Give the members required pod anti-affinity on `kubernetes.io/hostname`.",
        )
    })
}

pub(super) fn drain_broke_quorum(evidence: &Evidence) -> Found {
    let is_drain = |fault: &&Disruption| fault.kind == FaultKind::Drain;
    let drains = evidence.disruptions.iter().filter(is_drain);
    let mut evicted: Vec<_> = drains.flat_map(|fault| &fault.members).map(String::as_str).collect();
    evicted.retain(|member| !evidence.lists_as_learner(member));
    evicted.sort_unstable();
    evicted.dedup();
    // A member that is cut off still answers, and so does not count as down.
    let is_other_voter = |member: &String| !evicted.contains(&member.as_str()) && !evidence.lists_as_learner(member);
    let was_ill = |fault: &Disruption| fault.members.iter().any(is_other_voter);
    let none_serves = !evidence.members.iter().any(Member::is_serving);
    let one_too_many = !evicted.is_empty()
        && none_serves
        && evidence.disruptions.iter().take_while(|fault| !is_drain(fault)).any(was_ill);
    ((evicted.len() > 1 && lost_quorum(evidence)) || one_too_many).then_some(())?;
    let seen = format!("Drains evicted {} before the cluster had recovered", evicted.join(", "));
    let minimum = "an integer `minAvailable`, set to the quorum of the intended size";
    let readiness = "a member that does not serve must fail its readiness probe";
    match evidence.disruption_budgets.as_deref() {
        Some([]) => found(
            format!("{seen}, and no PodDisruptionBudget selects the members."),
            format!("Add a PodDisruptionBudget with {minimum}."),
        ),
        Some(names) => found(
            format!("{seen}, and the PodDisruptionBudget {} allowed that.", names.join(", ")),
            format!("Give {} {minimum}. A budget counts Ready pods, so {readiness}.", names.join(", ")),
        ),
        None => found(
            format!("{seen}, and nothing held them back."),
            format!("Check that a PodDisruptionBudget selects the members, with {minimum}. Also, {readiness}."),
        ),
    }
}

pub(super) fn quorum_lost_for_good(evidence: &Evidence) -> Found {
    (evidence.has_lost_quorum() && evidence.clusters.len() <= 1).then_some(())?;
    let fix = "Save a snapshot from any member that still runs, and leave its pod running. Restore the newest snapshot \
        into a new cluster whose members have persistent volumes, so that they come back as themselves.";
    if let Some(matched) =
        evidence.first_match_from(Role::Other, "lost (?:the )?quorum|Quorum lost|all etcd pods are dead")
    {
        return found(format!("The operator cannot replace members without a quorum: {matched}."), fix);
    }
    let is_lost = |name: &&str| {
        evidence.pod(name).is_some_and(|pod| {
            pod.node.is_some() && !pod.persistent && matches!(pod.state, PodState::Gone | PodState::Exited)
        })
    };
    let lost: Vec<_> = evidence.voters_down().into_iter().filter(is_lost).collect();
    (evidence.voter_count() - lost.len() < evidence.quorum()).then_some(())?;
    found(
        format!("{} had no lasting storage and are gone, and replacing a member needs a quorum.", lost.join(", ")),
        fix,
    )
}
