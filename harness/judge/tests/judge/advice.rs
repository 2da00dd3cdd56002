//! Checks that no rule's fix destroys data that the cluster needs, whatever state the members are in.

use crate::{live, rules};
use quorate_judge::causes::{Evidence, Line, Member, diagnose, explain};
use quorate_judge::history::{MemberStatus, Role};
use quorate_judge::{Cause, cause_names};
use regex::Regex;
use std::collections::BTreeSet;
use std::sync::LazyLock;

static DELETES_A_MEMBERS_DATA: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)\b(wipe|delete|remove|erase|replace|empty|rm|force-new-cluster)\b").unwrap());
static DISCARDS_REVISIONS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?i)\b(compact|restore)\b").unwrap());
static REPLACED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"replace (\S+) alone").unwrap());

fn status(cluster: u64, leader: u64) -> Option<MemberStatus> {
    Some(MemberStatus { cluster, leader, ..Default::default() })
}

/// Returns a copy of the evidence for every combination of three members' states. A member can be down, leaderless, a
/// learner, or serving either of two clusters.
fn in_every_state(evidence: &Evidence) -> Vec<Evidence> {
    let learner = status(1, 1).map(|status| MemberStatus { learner: true, ..status });
    let states = [None, status(1, 0), learner, status(1, 1), status(2, 1)];
    let mut all = Vec::new();
    for combination in 0..states.len().pow(3) {
        let member = |number: u32| Member {
            name: format!("etcd-{number}"),
            status: states[combination / states.len().pow(number) % states.len()].clone(),
        };
        let mut changed = Evidence { members: (0..3).map(member).collect(), ..evidence.clone() };
        for (live_member, member) in changed.live.members.iter_mut().zip(&changed.members) {
            live_member.status = member.status.clone();
        }
        all.push(changed);
    }
    all
}

fn causes(evidence: &Evidence) -> Vec<Cause> {
    if evidence.live.members.is_empty() {
        return explain(evidence);
    }
    diagnose(evidence).into_iter().map(|finding| finding.cause).collect()
}

fn assert_is_safe(Cause { name, fix, .. }: &Cause, evidence: &Evidence) {
    let deletes = DELETES_A_MEMBERS_DATA.is_match(fix);
    if deletes || DISCARDS_REVISIONS.is_match(fix) {
        assert!(fix.starts_with("Save a snapshot"), "{name}: {fix}");
    }
    if deletes {
        let replaced: Vec<_> = REPLACED.captures_iter(fix).map(|groups| groups[1].to_owned()).collect();
        assert_eq!(replaced.len(), 1, "{name} must name one member: {fix}");
        let others = evidence.members.iter().filter(|member| member.name != replaced[0]);
        let serving = others.clone().flat_map(|member| &member.status).filter(|status| status.leader != 0);
        let holders: Vec<_> = serving.filter(|status| !status.learner).map(|status| status.cluster).collect();
        let is_voter = |member: &&Member| member.status.as_ref().is_none_or(|status| !status.learner);
        let voters = evidence.members.iter().filter(is_voter).count();
        let is_majority = 2 * holders.len() > voters && holders.iter().all(|cluster| *cluster == holders[0]);
        assert!(is_majority && others.count() == 2, "{name}: {fix} with {:?}", evidence.members);
    }
}

#[test]
fn a_fix_that_deletes_starts_with_a_snapshot_and_names_one_member_outside_a_serving_majority() {
    let diagnosed = live::cases().into_iter().map(|case| {
        let mut evidence = live::healthy_cluster();
        (case.fault)(&mut evidence);
        evidence
    });
    let mut seen = BTreeSet::new();
    let mut varied = BTreeSet::new();
    for incident in rules::incidents().into_iter().chain(diagnosed) {
        for cause in causes(&incident) {
            assert_is_safe(&cause, &incident);
            // Only fixes that speak of members' data depend on the members' state.
            let is_about_data = cause.fix.contains("data directory") && cause.name != "disk-full";
            if is_about_data && varied.insert((cause.name.clone(), incident.live.members.is_empty())) {
                for evidence in in_every_state(&incident) {
                    causes(&evidence).iter().for_each(|cause| assert_is_safe(cause, &evidence));
                }
            }
            seen.insert(cause.name);
        }
    }
    assert_eq!(seen, cause_names().into_iter().map(str::to_owned).collect());
}

#[test]
fn the_member_with_the_original_data_is_kept_although_a_new_cluster_has_the_majority() {
    let fix = |first_seen: u64, revision_of_stray: i64| {
        let member = |name: &str, cluster: u64, revision: i64| Member {
            name: name.to_owned(),
            status: Some(MemberStatus { cluster, leader: 1, revision, ..Default::default() }),
        };
        let members = vec![member("etcd-0", 1, 5), member("etcd-1", 1, 5), member("etcd-2", 2, revision_of_stray)];
        explain(&Evidence { members, clusters: vec![first_seen], ..Default::default() }).remove(0).fix
    };
    assert!(fix(1, 1).contains("replace etcd-2 alone"));
    assert!(!DELETES_A_MEMBERS_DATA.is_match(&fix(1, 900)));
    assert!(!DELETES_A_MEMBERS_DATA.is_match(&fix(2, 1)));
}

#[test]
fn a_diverged_member_is_replaced_only_if_a_majority_agrees_on_a_hash() {
    let fix = |hashes: [u32; 3]| {
        let mut evidence = live::healthy_cluster();
        evidence
            .live
            .members
            .iter_mut()
            .zip(hashes)
            .for_each(|(live_member, hash)| live_member.hash = live::hash(0, hash));
        causes(&evidence).remove(0).fix
    };
    assert!(fix([7, 8, 7]).contains("replace etcd-1 alone"));
    assert!(!DELETES_A_MEMBERS_DATA.is_match(&fix([7, 8, 9])));
}

#[test]
fn a_fix_that_recreates_pods_with_ephemeral_data_starts_with_a_snapshot() {
    let mut evidence = live::healthy_cluster();
    for live_member in &mut evidence.live.members {
        live_member.node = Some("one-node".to_owned());
        live_member.ephemeral_storage = Some("emptyDir".to_owned());
    }
    let text = "write member/wal/0.tmp: no space left on device".to_owned();
    evidence.lines.push(Line { source: "etcd-0".to_owned(), role: Role::Member, text });
    let causes = causes(&evidence);
    assert_eq!(causes.len(), 3);
    assert!(causes.iter().all(|cause| cause.fix.starts_with("Save a snapshot")), "{causes:?}");
}
