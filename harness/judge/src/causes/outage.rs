//! Causes that say only which members were unreachable. Their rules come last, because an earlier rule may find the
//! reason.

use super::{Disruption, Evidence, Explanation, Rule, cluster, explanation, tls};
use crate::history::{FaultKind, Role};

/// Causes that keep a running member from answering.
const RULES_FOR_UNREACHABLE_MEMBERS: &[Rule] =
    &[cluster::slow_disk, tls::expired, tls::name_mismatch, tls::untrusted_ca];

pub(super) fn clients_cut_off(evidence: &Evidence) -> Option<Explanation> {
    let cuts_clients = |fault: &&Disruption| matches!(fault.kind, FaultKind::PartitionClients | FaultKind::Firewall);
    let fault = evidence.disruptions.iter().filter(|fault| !fault.healed).find(cuts_clients)?;
    let matched = evidence.first_match_from(
        Role::Other,
        "(?i)deadline exceeded|timed? ?out|no answer|does not answer|connection refused|no route to host",
    )?;
    // A member that is cut off from its peers answers without a leader. A member that is cut off from its clients does
    // not answer at all.
    let has_leaderless_member = evidence.members.iter().any(|member| member.status.is_some() && !member.is_serving());
    let is_cluster_intact =
        evidence.is_healthy() || (fault.kind == FaultKind::PartitionClients && !has_leaderless_member);
    if !is_cluster_intact {
        return None;
    }
    explanation(
        format!(
            "No member has lost its leader, but the scenario's `{}` keeps clients from etcd: {matched}.",
            fault.kind
        ),
        "Open the client port to those clients, or move them to an etcd that they may reach before closing it.",
    )
}

pub(super) fn single_member_down(evidence: &Evidence) -> Option<Explanation> {
    let voters: Vec<_> = evidence.voters().collect();
    let [only] = voters[..] else { return None };
    let name = &only.name;
    let exited_by_itself = evidence.exits.iter().any(|exit| exit.member == *name);
    if only.status.is_some() || exited_by_itself {
        return None;
    }
    // The latest fault that is still open, or else the latest.
    let fault =
        evidence.disruptions.iter().filter(|fault| fault.members.contains(name)).max_by_key(|fault| !fault.healed)?;
    if fault.kind == FaultKind::PartitionClients {
        return None;
    }
    let seen = if fault.healed {
        format!("{name} is the only voter, and it had not come back since `{}` ended.", fault.kind)
    } else {
        format!("{name} is the only voter, so `{}` took the whole cluster down.", fault.kind)
    };
    explanation(
        seen,
        "Run three members on separate nodes, with persistent volumes. Add them one at a time, as learners.",
    )
}

pub(super) fn majority_down(evidence: &Evidence) -> Option<Explanation> {
    let voters = evidence.voter_count();
    // If `clusters` is empty, no member ever answered. The members then did not go down: they never came up, or cannot
    // be reached.
    let went_down = evidence.has_lost_quorum() && voters > 1 && !evidence.clusters.is_empty();
    if !went_down || clients_cut_off(evidence).is_some() {
        return None;
    }
    let down = evidence.voters_down();
    let quorum = evidence.quorum();
    let seen =
        format!("{} of {voters} voters did not answer ({}), and a quorum needs {quorum}.", down.len(), down.join(", "));
    let held_down = down.iter().filter(|member| is_held_down(evidence, member)).count();
    if voters - held_down < quorum {
        return explanation(
            format!("{seen} The scenario's own faults kept them down, and no cluster can serve without a majority."),
            "Heal the faults before expecting service, or aim them at a minority.",
        );
    }
    let is_running = |member: &&str| evidence.pod(member).is_some_and(|pod| pod.state.is_running());
    if down.iter().all(is_running) && RULES_FOR_UNREACHABLE_MEMBERS.iter().any(|rule| rule(evidence).is_some()) {
        return None;
    }
    explanation(seen, "Bring the members back with their data. Their logs and pod events say what keeps them down.")
}

/// Whether an active fault made it impossible for this member to answer. A drain does not, because the pod can move.
fn is_held_down(evidence: &Evidence, member: &str) -> bool {
    let mut active = evidence.disruptions.iter().filter(|fault| !fault.healed);
    active.any(|fault| {
        matches!(fault.kind, FaultKind::Kill | FaultKind::KillProcess | FaultKind::Pause | FaultKind::StopNode)
            && fault.members.iter().any(|target| target == member)
    })
}
