//! The causes of real failures. The histories are from real labs, without their calls and routine log lines.

use quorate_judge::history::History;
use quorate_judge::{Cause, Verdict, judge};
use std::path::Path;

fn causes(history: &str) -> Vec<Cause> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../fixtures/causes/{history}.jsonl"));
    let judgement = judge(&History::read(&path).unwrap());
    assert_eq!(judgement.verdict, Verdict::Fail, "{:?}", judgement.reason);
    judgement.causes
}

fn only_cause(history: &str, name: &str) -> Cause {
    let mut causes = causes(history);
    assert_eq!(causes.iter().map(|cause| &cause.name).collect::<Vec<_>>(), [name], "{causes:#?}");
    causes.remove(0)
}

#[test]
fn a_member_that_founded_its_own_cluster_is_replaced_alone_after_a_snapshot() {
    let fix = only_cause("one-founds-its-own", "separate-clusters").fix;
    assert!(fix.starts_with("Save a snapshot") && fix.contains("replace etcd-2 alone"), "{fix}");
}

#[test]
fn losing_a_learner_and_one_of_three_voters_is_not_losing_a_majority() {
    assert_eq!(causes("learner-counted"), []);
}

#[test]
fn a_refused_downgrade_is_not_blamed_on_the_restart() {
    let cause = only_cause("rollback-across-minor", "downgrade-refused");
    assert!(cause.evidence.contains("3.4.23 is lower than determined cluster version: 3.5"), "{cause:?}");
}

#[test]
fn a_copied_certificate_is_not_blamed_on_dns_or_on_the_client() {
    only_cause("certificates-copied", "certificate-name-mismatch");
}

#[test]
fn a_bad_flag_is_quoted() {
    assert!(only_cause("bad-flag", "bad-flag").evidence.contains("does not have the form"));
}

#[test]
fn a_healed_disk_stall_still_explains_the_budget_that_it_broke() {
    only_cause("stalled-disks", "slow-disk");
}

#[test]
fn dns_is_not_blamed_when_pods_are_rejected_only_after_their_deletion() {
    let names = Vec::from_iter(causes("deleted-pods-lose-ptr").into_iter().map(|cause| cause.name));
    assert_eq!(names, ["members-owned-by-operator", "majority-down"]);
}
