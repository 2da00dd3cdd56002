//! The evidence that comes from etcd's own answers, on Kubernetes and outside it.

use crate::diagnose::observations::{ListedMember, MemberProbe, ProbeFailure, ReadResult};
use quorate_judge::causes::{Evidence, Line, LiveMember, Member};
use quorate_judge::history::Role;

/// Returns a member whose fields are filled in from `probe`. `failure` is used instead of `probe.failure`, because the
/// caller may know better whether the member is to blame.
pub(super) fn from_probe(name: &str, probe: &MemberProbe, failure: Option<ProbeFailure>) -> LiveMember {
    let serves = match failure {
        Some(ProbeFailure::Down(reason)) => Some(Err(reason)),
        Some(ProbeFailure::Blocked(_)) => is_leaderless(probe).then(|| Err("it has no leader".to_owned())),
        None => serves(probe),
    };
    LiveMember {
        name: name.to_owned(),
        status: probe.status.clone(),
        serves,
        first_read_revision: probe.reads.first.as_ref().and_then(ReadResult::revision),
        second_read_revision: probe.reads.second.as_ref().and_then(ReadResult::revision),
        hash: probe.reads.hash.clone().and_then(Result::ok),
        database_bytes: probe.database_bytes,
        quota_bytes: probe.quota_bytes,
        ..LiveMember::default()
    }
}

/// Returns true if the member has no leader, by the evidence that needs no login. The metrics alone could show a brief
/// election, and the reads alone also fail on a learner.
fn is_leaderless(probe: &MemberProbe) -> bool {
    let has_failed = |read: &Option<ReadResult>| matches!(read, Some(ReadResult::Failed(_)));
    probe.has_leader == Some(false) && has_failed(&probe.reads.first) && has_failed(&probe.reads.second)
}

fn serves(probe: &MemberProbe) -> Option<Result<(), String>> {
    match (&probe.reads.first, &probe.reads.second) {
        (Some(ReadResult::Failed(_)), Some(ReadResult::Failed(reason))) => Some(Err(reason.clone())),
        (Some(_), Some(_)) => Some(Ok(())),
        // A learner refuses linearizable reads, so it was not asked for any.
        _ => {
            let has_leader = probe.status.as_ref()?.leader != 0;
            Some(if has_leader { Ok(()) } else { Err("it has no leader".to_owned()) })
        }
    }
}

/// Adds the members to the evidence, along with the member list and their statuses, alarms and certificates.
pub(super) fn add_to(evidence: &mut Evidence, mut members: Vec<LiveMember>, member_list: &[ListedMember]) {
    evidence.membership = member_list.iter().map(|entry| entry.peer.clone()).collect();
    for member in &mut members {
        member.listed_as_learner = evidence.lists_as_learner(&member.name);
    }
    // The judge's rules treat a member without a status as down, so members that could not be checked are left out.
    for member in members.iter().filter(|member| member.serves.is_some()) {
        evidence.members.push(Member { name: member.name.clone(), status: member.status.clone() });
        let errors = member.status.iter().flat_map(|status| status.errors.clone());
        evidence.lines.extend(errors.map(|text| Line { source: member.name.clone(), role: Role::Member, text }));
    }
    let first_status = members.iter().find_map(|member| member.status.as_ref());
    evidence.clusters.extend(first_status.map(|status| status.cluster));
    let listeners = members.iter().flat_map(|member| member.client.iter().chain(&member.peer));
    evidence.certificates = listeners.filter_map(|listener| listener.certificate.clone()).collect();
    let listed_voters = member_list.iter().filter(|entry| !entry.peer.learner).count();
    evidence.live.voters = if listed_voters > 0 { listed_voters } else { members.len() };
    evidence.live.members = members;
}
