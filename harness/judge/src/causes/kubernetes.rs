//! Causes in scheduling, permissions, operators and kubeadm.

use super::advice::{BEFORE_QUORUM_PROBE, stricter_readiness_probe};
use super::{Disruption, Evidence, Explanation, Member, explanation};
use crate::history::{
    FaultClass, FaultKind, Isolation, ObjectsLeft, PodState, ReadyWithoutServing, Role, StepKind, may_delete_cluster,
    may_stop_operator,
};
use crate::judgement::CheckKind;

const KEEP_APART: &str = "Give the members required pod anti-affinity on `kubernetes.io/hostname`.";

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
         Helm leaves a hook's objects behind unless they have the hook policy `hook-succeeded`. \
         Leave out volume claims and backups, because their data would be lost too.",
    )
}

pub(super) fn members_not_kept_apart(evidence: &Evidence) -> Option<Explanation> {
    let saw = evidence.failure(CheckKind::Spread)?.saw.as_ref()?;
    if saw.starts_with("no anti-affinity") {
        return explanation(
            format!("No required rule keeps the members on different nodes: Quorate saw {saw}."),
            KEEP_APART,
        );
    }
    let (members, node) = saw.split_once(" on ").filter(|(_, node)| *node != "no node")?;
    explanation(
        format!("{members} share the node {node}, although they have a rule that spreads them."),
        format!("{KEEP_APART} That needs one node for each member."),
    )
}

/// Whether even a strict readiness probe can miss this fault. A kubelet that is stopped or cut off reports nothing, and a
/// member that only its clients cannot reach still passes its probe.
fn escapes_probes(kind: &FaultKind) -> bool {
    kind.info().class == FaultClass::Node || *kind == FaultKind::PartitionClients
}

pub(super) fn ready_without_serving(evidence: &Evidence) -> Option<Explanation> {
    let claims = evidence.failure(CheckKind::TrueStatus)?.saw.as_ref()?.split("; ");
    let mut pods: Vec<&str> = claims.filter_map(ReadyWithoutServing::parse).map(|claim| claim.0).collect();
    for fault in evidence.disruptions.iter().filter(|fault| escapes_probes(&fault.kind)) {
        pods.retain(|pod| fault.members.iter().all(|member| member != pod));
    }
    if pods.is_empty() {
        return None;
    }
    explanation(
        format!("Kubernetes counted {} as Ready, although etcd did not serve there.", pods.join(", ")),
        stricter_readiness_probe(),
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
            KEEP_APART,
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
    let before_drains = || evidence.disruptions.iter().take_while(|fault| !is_drain(fault));
    let had_unhealthy_voter = before_drains().any(|fault| fault.members.iter().any(is_other_voter));
    let none_serves = !evidence.members.iter().any(Member::is_serving);
    let evicted_one_too_many = !evicted.is_empty() && had_unhealthy_voter && none_serves;
    if !evicted_several && !evicted_one_too_many {
        return None;
    }
    let seen = format!("Drains evicted {} before the cluster had recovered", evicted.join(", "));
    let minimum = "an integer `minAvailable`, set to the quorum of the intended size";
    let readiness = format!("a member that does not serve must fail its readiness probe. {BEFORE_QUORUM_PROBE}");
    let stops_serving = |fault: &&Disruption| {
        // A majority that is cut off together keeps serving.
        let is_minority = 2 * fault.members.len() <= fault.placement.len();
        is_minority && fault.kind.info().isolation != Isolation::None && !escapes_probes(&fault.kind)
    };
    let is_cut_off =
        |member: &String| before_drains().filter(stops_serving).any(|fault| fault.members.contains(member));
    // A budget that lets a second member be evicted is wrong, whatever the probes say.
    let mut at_drain = evidence.disruptions.iter().find(is_drain)?.placement.iter().filter(|_| evicted.len() == 1);
    let falsely_ready =
        at_drain.find(|placed| placed.ready && is_other_voter(&placed.member) && is_cut_off(&placed.member));
    match (evidence.disruption_budgets.as_deref(), falsely_ready) {
        (Some([]), _) => explanation(
            format!("{seen}, and no PodDisruptionBudget selects the members."),
            format!("Add a PodDisruptionBudget with {minimum}. A budget counts Ready pods, so {readiness}"),
        ),
        (Some(names), Some(placed)) => explanation(
            format!(
                "{seen}. The PodDisruptionBudget {} counted {} as healthy, because its pod was still Ready.",
                names.join(", "),
                placed.member
            ),
            format!("{} Also check that the budget has {minimum}.", stricter_readiness_probe()),
        ),
        (Some(names), None) => explanation(
            format!("{seen}, and the PodDisruptionBudget {} allowed that.", names.join(", ")),
            format!("Give {} {minimum}. A budget counts Ready pods, so {readiness}", names.join(", ")),
        ),
        (None, _) => explanation(
            format!("{seen}, and nothing blocked the evictions."),
            format!("Check that a PodDisruptionBudget selects the members, with {minimum}. Also, {readiness}"),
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
