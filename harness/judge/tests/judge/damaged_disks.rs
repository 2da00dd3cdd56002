//! What etcd owes when a disk fails or loses synced writes, and when a member's resources are limited.

use crate::script::{Script, check, failed};
use quorate_judge::Verdict::{Fail, Inconclusive, Pass};
use quorate_judge::history::{Event, MemberWaits, Pod, PodState, Role, StepOutcome};

const OUT_OF_RANGE: &str =
    "panic: tocommit(90) is out of range [lastIndex(80)]. Was the raft log corrupted, truncated, or lost?";
const NIL_POINTER: &str = "panic: runtime error: invalid memory address or nil pointer dereference";

fn pod(state: PodState) -> Event {
    let name = "etcd-2".to_owned();
    let pod =
        Pod { name, role: Role::Member, node: None, address: None, state, restarts: 0, reason: None, persistent: true };
    Event::Pod(pod.into())
}

/// etcd-2 has lost synced writes at 2 s, while etcd-0 led in term 2, and has been started again.
fn after_loss_that(keeps_log: bool) -> Script {
    let mut script = Script::new();
    script.step(10, StepOutcome::Done).serve(&[0, 1, 2], 1, 2, 2000).silent(2);
    script
        .event(Event::LostSyncedWrites { member: "etcd-2".to_owned(), keeps_log })
        .at(2500)
        .event(pod(PodState::Running));
    script
}

fn after_loss() -> Script {
    after_loss_that(false)
}

#[test]
fn only_the_member_that_lacks_writes_may_panic_and_only_until_it_follows_a_leader() {
    let judgement = after_loss().log("etcd-2", Role::Member, OUT_OF_RANGE).judge();
    assert_eq!(judgement.verdict, Pass);
    assert_eq!(judgement.reason.unwrap(), "etcd-2 did not come back after it lost synced writes");
    assert_eq!(failed(&after_loss().log("etcd-1", Role::Member, OUT_OF_RANGE).judge()), ["no-panic"]);
    assert_eq!(failed(&after_loss().log("etcd-2", Role::Member, NIL_POINTER).judge()), ["no-panic"]);
    let recovered =
        after_loss().serve(&[0, 1, 2], 1, 2, 4000).at(5000).log("etcd-2", Role::Member, OUT_OF_RANGE).judge();
    assert_eq!(failed(&recovered), ["no-panic"]);
}

#[test]
fn a_failure_is_in_doubt_only_if_the_member_may_have_voted_without_its_writes() {
    let verdict = |script: &mut Script| script.at(9000).log("etcd-1", Role::Member, NIL_POINTER).judge().verdict;
    assert_eq!(verdict(after_loss().serve(&[0, 1], 1, 2, 4000)), Fail);
    assert_eq!(verdict(after_loss().serve(&[0, 1], 2, 3, 4000)), Inconclusive);
    assert_eq!(verdict(after_loss_that(true).serve(&[0, 1], 2, 3, 4000)), Fail);
    assert_eq!(verdict(after_loss().at(3000).event(pod(PodState::Exited)).at(6000).serve(&[0, 1], 2, 3, 8000)), Fail);
    let before_election =
        after_loss().log("etcd-1", Role::Member, NIL_POINTER).at(6000).serve(&[0, 1], 2, 3, 8000).judge();
    assert_eq!(before_election.verdict, Fail);
    assert_eq!(verdict(after_loss().serve(&[0, 1, 2], 1, 2, 4000).serve(&[0, 1, 2], 2, 3, 6000)), Fail);
}

#[test]
fn an_election_after_a_restore_counts_although_its_term_is_lower_than_before() {
    let mut script = Script::new();
    script.step(10, StepOutcome::Done).serve(&[0, 1, 2], 1, 5, 500);
    script.event(Event::Snapshot { name: "s".to_owned(), revision: 1 }).at(1000);
    script.event(Event::Restore { snapshot: "s".to_owned() }).serve(&[0, 1, 2], 1, 2, 2000).silent(2);
    script.event(Event::LostSyncedWrites { member: "etcd-2".to_owned(), keeps_log: false });
    script.at(2500).event(pod(PodState::Running)).serve(&[0, 1], 2, 3, 4000);
    let judgement = script.at(9000).log("etcd-1", Role::Member, NIL_POINTER).judge();
    assert_eq!(check(&judgement, "no-panic").verdict, Inconclusive);
}

#[test]
fn a_failing_disk_excuses_its_members_deliberate_panic_but_no_crash() {
    let verdict = |member: &str, at: u64, line: &str| {
        let mut script = Script::new();
        script.at(1000).inject(1, "disk-errors", &["etcd-1"]).at(5000).heal(1).at(1500);
        script.log("etcd-1", Role::Member, "cannot write: input/output error").at(at).log(member, Role::Member, line);
        check(&script.judge(), "no-panic").verdict
    };
    let deliberate = "panic: failed to open database";
    assert_eq!(verdict("etcd-1", 2000, deliberate), Pass);
    assert_eq!(verdict("etcd-1", 2000, NIL_POINTER), Fail);
    assert_eq!(verdict("etcd-0", 2000, deliberate), Fail);
    assert_eq!(verdict("etcd-1", 8000, deliberate), Fail);
}

/// Whether the host counts as slow if etcd-1 keeps waiting as in `waits`, and the harness has this `slowdown`.
fn is_slow(waits: &MemberWaits, slowdown: f64, prepare: fn(&mut Script)) -> bool {
    let mut script = Script::new();
    prepare(&mut script);
    for at in [1500, 2000, 2500, 3000, 3500, 4000] {
        let waits = MemberWaits { member: "etcd-1".to_owned(), period: 500_000, ran: 5000, ..waits.clone() };
        script.at(at).event(Event::MemberWaits(waits.into())).event(Event::Host { late: 0, slowdown });
    }
    !script.judge().slow_host.is_empty()
}

#[test]
fn under_a_cpu_limit_a_wait_for_a_cpu_shows_a_starved_host_only_if_the_host_is_busy() {
    let waits = &MemberWaits { for_cpu: 900_000, ..MemberWaits::default() };
    assert!(is_slow(waits, 1.0, |script| _ = script.inject(1, "limit-cpu", &["etcd-0"])));
    assert!(is_slow(waits, 1.0, |script| script.header.has_memory_limit = true));
    for (slowdown, expected) in [(1.0, false), (2.5, true)] {
        assert_eq!(is_slow(waits, slowdown, |script| _ = script.inject(1, "limit-cpu", &["etcd-1"])), expected);
        assert_eq!(is_slow(waits, slowdown, |script| script.header.has_cpu_limit = true), expected);
    }
}

#[test]
fn under_a_memory_limit_a_wait_for_the_disk_shows_a_starved_host_only_if_no_page_is_read_back() {
    for had_major_faults in [false, true] {
        let waits = &MemberWaits { for_disk: 300_000, had_major_faults, ..MemberWaits::default() };
        assert!(is_slow(waits, 1.0, |script| script.header.has_cpu_limit = true));
        assert_eq!(is_slow(waits, 1.0, |script| script.header.has_memory_limit = true), !had_major_faults);
        assert_eq!(is_slow(waits, 1.0, |script| _ = script.inject(1, "limit-memory", &["etcd-1"])), !had_major_faults);
    }
}
