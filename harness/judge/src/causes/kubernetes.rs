//! Causes in scheduling, permissions, operators and kubeadm.

use super::{Disruption, Evidence, Explanation, Member, explanation};
use crate::history::{
    FaultClass, FaultKind, ObjectsLeft, PodState, Role, StepKind, may_delete_cluster, may_stop_operator,
};
use crate::judgement::CheckKind;

pub(super) fn kubeadm_config_ignored(evidence: &Evidence) -> Option<Explanation> {
    let matched = evidence.first_match(r#"unknown field \\*"((?:etcd\.)?localEtcd|etcd\.[A-Za-z.]+)\\*""#)?;
    explanation(
        format!("kubeadm dropped the etcd settings with only a warning: {matched}."),
        "Put the settings under `etcd.local`, and run `kubeadm config validate` first.",
    )
}

/// Returns how many nodes a scheduler's message rules out because of a lasting taint.
fn tainted_nodes(message: &str) -> usize {
    let before_preemption = message.split(" preemption:").next().unwrap_or("");
    let reasons = before_preemption.split_once("available:").map_or("", |(_, reasons)| reasons);
    let nodes_with_taint = |reason: &str| {
        let (nodes, why) = reason.trim().split_once(" node(s) had ")?;
        let is_temporary = ["not-ready", "unreachable"].iter().any(|taint| why.contains(taint));
        nodes.parse::<usize>().ok().filter(|_| why.contains("taint") && !is_temporary)
    };
    reasons.split(',').filter_map(nodes_with_taint).sum()
}

pub(super) fn missing_toleration(evidence: &Evidence) -> Option<Explanation> {
    // The scheduler's message mentions the control plane's taint even if something else kept the pod off the workers.
    // So this rule matches only if every node has a taint.
    let mut unschedulable = evidence.matching(r"0/([0-9]+) nodes are available: [^\n]*taint[^\n]*");
    let matched = unschedulable.find(|matched| matched.groups[1].parse() == Ok(tainted_nodes(matched.groups[0])))?;
    explanation(
        format!("Every node has a taint that the pod does not tolerate: {matched}."),
        "Add tolerations to the operator's pods and to the etcd pods that it creates.",
    )
}

pub(super) fn missing_rbac(evidence: &Evidence) -> Option<Explanation> {
    let matched = evidence.first_match(
        r#"[a-z.]+(?: \\*"[^" ]+")? is forbidden: User \\*"system:serviceaccount:([^"\\]+)\\*" cannot [a-z]+"#,
    )?;
    explanation(
        format!("The service account {} lacks a permission: {matched}.", matched.groups[1]),
        "Bind the operator's role to that account, in the namespace where it runs.",
    )
}

pub(super) fn client_secret_replaced(evidence: &Evidence) -> Option<Explanation> {
    let verb = "(?:replac|regenerat|recreat|overwr)[a-z]*";
    let pattern = format!(r"(?i){verb}[^\n]{{0,60}}secrets?\b[^\n]{{0,40}}|secrets?\b[^\n]{{0,60}}(?:{verb}|changed)");
    let matched = evidence.first_match_from(Role::Other, &pattern)?;
    explanation(
        format!("The operator made a new CA and replaced the secrets that were there: {matched}."),
        "Turn certificate generation off, and create all four secrets before the operator starts.",
    )
}

pub(super) fn members_owned_by_operator(evidence: &Evidence) -> Option<Explanation> {
    let step = evidence.steps.iter().find(|text| may_stop_operator(text))?;
    let mut members = evidence.pods.iter().filter(|pod| pod.role == Role::Member).peekable();
    let all_gone =
        members.peek().is_some() && members.all(|pod| matches!(pod.state, PodState::Gone | PodState::Terminating));
    let deleted = evidence.steps.iter().any(|text| may_delete_cluster(text) || StepKind::of(text).stops_every_member());
    let had_member_fault = evidence.disruptions.iter().any(|fault| !fault.members.is_empty());
    if !all_gone || deleted || had_member_fault {
        return None;
    }
    explanation(
        format!("Every member's pod was deleted after `{step}`, although no fault touched them."),
        "Make the EtcdCluster own the members, and turn off the operator's clean-up on exit.",
    )
}

pub(super) fn objects_left_behind(evidence: &Evidence) -> Option<Explanation> {
    let step =
        evidence.steps.iter().find(|text| matches!(StepKind::of(text), StepKind::Delete | StepKind::DeleteCluster))?;
    let failure = evidence.failure(CheckKind::Object).or(evidence.failure(CheckKind::Leftovers))?;
    let ObjectsLeft(left) = ObjectsLeft::parse(failure.saw.as_ref()?)?;
    explanation(
        format!("These objects still existed after `{step}`: {left}."),
        "Give each object that the operator makes an owner reference to the cluster, so that Kubernetes collects it. \
         Leave out volume claims and backups, because their data would be lost too.",
    )
}

/// Whether the cluster has lost its quorum, or has been rebuilt with a new ID, as an operator may do after a loss of
/// quorum.
fn lost_quorum(evidence: &Evidence) -> bool {
    evidence.has_lost_quorum() || evidence.clusters.len() > 1
}

pub(super) fn majority_on_one_node(evidence: &Evidence) -> Option<Explanation> {
    if !lost_quorum(evidence) {
        return None;
    }
    evidence.disruptions.iter().filter(|fault| fault.kind.info().class == FaultClass::Node).find_map(|fault| {
        let node = &fault.placement.iter().find(|placed| fault.members.contains(&placed.member))?.node;
        let on_node = fault.placement.iter().filter(|placed| placed.node == *node);
        let members: Vec<&str> = on_node.map(|placed| placed.member.as_str()).collect();
        if members.len() < 2 || 2 * members.len() < fault.placement.len() {
            return None;
        }
        explanation(
            format!("{} all ran on {node}, so one `{}` took the quorum.", members.join(", "), fault.kind),
            "Give the members required pod anti-affinity on `kubernetes.io/hostname`.",
        )
    })
}

pub(super) fn drain_broke_quorum(evidence: &Evidence) -> Option<Explanation> {
    let is_drain = |fault: &&Disruption| fault.kind == FaultKind::Drain;
    let drains = evidence.disruptions.iter().filter(is_drain);
    let mut evicted: Vec<_> = drains.flat_map(|fault| &fault.members).map(String::as_str).collect();
    evicted.retain(|member| !evidence.lists_as_learner(member));
    evicted.sort_unstable();
    evicted.dedup();
    let evicted_several = evicted.len() > 1 && lost_quorum(evidence);

    // One eviction is enough if another voter already had a fault. `lost_quorum` can miss that case, because a
    // partitioned member still answers and so does not count as down.
    let is_other_voter = |member: &String| !evicted.contains(&member.as_str()) && !evidence.lists_as_learner(member);
    let mut before_drains = evidence.disruptions.iter().take_while(|fault| !is_drain(fault));
    let had_unhealthy_voter = before_drains.any(|fault| fault.members.iter().any(is_other_voter));
    let none_serves = !evidence.members.iter().any(Member::is_serving);
    let evicted_one_too_many = !evicted.is_empty() && had_unhealthy_voter && none_serves;
    if !evicted_several && !evicted_one_too_many {
        return None;
    }
    let seen = format!("Drains evicted {} before the cluster had recovered", evicted.join(", "));
    let minimum = "an integer `minAvailable`, set to the quorum of the intended size";
    let readiness = "a member that does not serve must fail its readiness probe";
    match evidence.disruption_budgets.as_deref() {
        Some([]) => explanation(
            format!("{seen}, and no PodDisruptionBudget selects the members."),
            format!("Add a PodDisruptionBudget with {minimum}."),
        ),
        Some(names) => explanation(
            format!("{seen}, and the PodDisruptionBudget {} allowed that.", names.join(", ")),
            format!("Give {} {minimum}. A budget counts Ready pods, so {readiness}.", names.join(", ")),
        ),
        None => explanation(
            format!("{seen}, and nothing blocked the evictions."),
            format!("Check that a PodDisruptionBudget selects the members, with {minimum}. Also, {readiness}."),
        ),
    }
}

pub(super) fn quorum_lost_for_good(evidence: &Evidence) -> Option<Explanation> {
    if !evidence.has_lost_quorum() || evidence.clusters.len() > 1 {
        return None;
    }
    let fix = "Save a snapshot from any member that still runs, and leave its pod running. Restore the newest snapshot \
        into a new cluster whose members have persistent volumes, so that they keep their data when their pods restart.";
    if let Some(matched) =
        evidence.first_match_from(Role::Other, "lost (?:the )?quorum|Quorum lost|all etcd pods are dead")
    {
        return explanation(format!("The operator cannot replace members without a quorum: {matched}."), fix);
    }
    let had_no_volume = |name: &str| {
        evidence.pod(name).is_some_and(|pod| {
            pod.node.is_some() && !pod.persistent && matches!(pod.state, PodState::Gone | PodState::Exited)
        })
    };
    let lost_its_node = |name: &str| {
        let mut losses = evidence.disruptions.iter().filter(|fault| fault.kind == FaultKind::LoseNode);
        losses.any(|fault| fault.members.iter().any(|member| member == name))
    };
    let mut lost = evidence.voters_down();
    lost.retain(|name| had_no_volume(name) || lost_its_node(name));
    if evidence.voter_count() - lost.len() >= evidence.quorum() {
        return None;
    }
    if lost.iter().any(|name| lost_its_node(name)) {
        return explanation(
            format!("The data of {} is gone for good, and replacing a member needs a quorum.", lost.join(", ")),
            "Save a snapshot from any member that still runs, and keep its volume. Restore the newest snapshot into a \
             new cluster.",
        );
    }
    explanation(
        format!("{} had no persistent storage and are gone, and replacing a member needs a quorum.", lost.join(", ")),
        fix,
    )
}
