//! What a slow host excuses, and what it does not.

use crate::script::*;
use quorate_judge::Verdict::{Fail, Inconclusive, Pass};
use quorate_judge::history::*;

/// Adds two samples a second up to `until`. In each, etcd-0 waited `cpu` milliseconds for a CPU and `disk` for the
/// disk.
fn waits(script: &mut Script, until: u64, cpu: u64, disk: u64) -> &mut Script {
    for at in (script.now + 500..=until).step_by(500) {
        let member = "etcd-0".to_owned();
        let (for_cpu, for_disk) = (cpu * 1000, disk * 1000);
        let sample = MemberWaits { member, period: 500_000, ran: 30_000, for_cpu, for_disk, had_major_faults: false };
        script.at(at).event(Event::MemberWaits(sample.into()));
    }
    script
}

#[test]
fn a_step_is_excused_if_a_member_waited_for_a_cpu_or_for_the_disk() {
    let judged = |cpu, disk| waits(&mut Script::new(), 8000, cpu, disk).at(0).fail(8000, "none").judge();
    assert_eq!([judged(500, 0).verdict, judged(0, 100).verdict], [Fail; 2]);
    assert_eq!([judged(900, 0).verdict, judged(0, 200).verdict], [Inconclusive; 2]);
    assert!(
        judged(900, 0)
            .reason
            .unwrap()
            .ends_with("in 8.0 s, the threads of etcd-0 ran for 0.48 s and waited 14.4 s for a CPU")
    );
    assert!(judged(0, 200).reason.unwrap().ends_with("etcd-0 waited 3.2 s for the host's disk"));
}

#[test]
fn a_member_that_was_starved_for_the_moment_before_it_was_killed_excuses_no_step() {
    let verdict =
        |killed, cpu, disk| waits(&mut Script::new(), killed, cpu, disk).at(0).fail(4000, "none").judge().verdict;
    assert_eq!([verdict(500, 900, 0), verdict(500, 0, 400)], [Fail; 2]);
    assert_eq!([verdict(3000, 900, 0), verdict(3000, 0, 400)], [Inconclusive; 2]);
}

#[test]
fn the_time_between_a_members_exit_and_its_restart_dilutes_its_waits() {
    let mut script = Script::new();
    waits(&mut script, 500, 900, 400);
    waits(script.at(119_500), 120_000, 900, 400);
    assert_eq!(script.at(0).fail(120_000, "none").judge().verdict, Fail);
}

#[test]
fn the_time_before_a_member_started_does_not_dilute_its_waits() {
    let mut script = Script::new();
    waits(script.at(70_000), 130_000, 0, 200);
    assert_eq!(script.at(0).fail(130_000, "none").judge().verdict, Inconclusive);
}

#[test]
fn a_step_that_failed_on_one_evaluation_is_excused_only_by_starvation_during_it() {
    let verdict = |early, late, look: bool| {
        let mut script = Script::new();
        waits(waits(&mut script, 19_000, early, 0), 20_000, late, 0);
        if look {
            script.event(Event::FailedLook { since: 19_000_000 });
        }
        script.at(0).fail(20_000, "none").judge().verdict
    };
    assert_eq!([verdict(0, 900, true), verdict(0, 900, false)], [Inconclusive, Fail]);
    assert_eq!([verdict(900, 0, true), verdict(900, 0, false)], [Fail, Inconclusive]);
}

#[test]
fn timeouts_on_a_starved_host_do_not_show_that_a_cluster_is_down() {
    let verdict = |cpu| {
        let mut script = Script::new();
        waits(&mut script, 3000, cpu, 0).event(Event::HeldByTimeouts { check: "quorum".into(), since: 0 });
        script.at(0).step(3000, StepOutcome::Done).judge().verdict
    };
    assert_eq!([verdict(0), verdict(900)], [Pass, Inconclusive]);
}

#[test]
fn a_call_that_waited_for_a_heal_is_no_sign_of_a_slow_host() {
    let is_doubted = |healed: u64| {
        let mut script = Script::new();
        let reply = Outcome::Ok(script.reply(2, vec![OpResult::Put]));
        script.inject(1, "partition-clients", &[]).at(500).call(Request::Op(put("a", "a", 0)), 1000, reply);
        script.at(900).event(Event::Host { late: 0, slowdown: 3.5 });
        script.at(1000).event(Event::HeldByTimeouts { check: "healthy-members".into(), since: 0 });
        let judgement = script.at(0).step(1000, StepOutcome::Done).at(healed).heal(1).judge();
        judgement.checks.iter().any(|check| check.name == "healthy-members" && check.verdict == Inconclusive)
    };
    assert_eq!([is_doubted(1200), is_doubted(2000)], [false, true]);
}

#[test]
fn a_pass_says_when_the_host_was_slow() {
    let mut script = Script::new();
    waits(waits(waits(&mut script, 4000, 0, 0), 8000, 900, 0), 12_000, 0, 0);
    let judgement = script.at(0).step(12_000, StepOutcome::Done).judge();
    assert_eq!(judgement.verdict, Pass);
    assert_eq!(judgement.slow_host.iter().map(|period| (period.from, period.to)).collect::<Vec<_>>(), [(4.0, 8.0)]);
}

#[test]
fn slow_successful_calls_on_a_slowed_host_excuse_a_step_if_the_members_waits_are_unknown() {
    let verdict = |slowdown, one_failed: bool, measured: bool| {
        let mut script = Script::new();
        for number in 0..20 {
            let reply = Outcome::Ok(script.reply(2 + number as i64, vec![OpResult::Put]));
            script.at(100 + number).call(Request::Op(put("a", &format!("a{number}"), 0)), 600, reply);
        }
        if one_failed {
            script.unknown(get("a"));
        }
        waits(script.at(0), if measured { 2000 } else { 0 }, 0, 0).at(1000).event(Event::Host { late: 0, slowdown });
        check(&script.at(0).fail(2000, "none").judge(), "quorum").verdict
    };
    assert_eq!(verdict(2.6, false, false), Inconclusive);
    assert_eq!([verdict(1.5, false, false), verdict(2.6, true, false), verdict(2.6, false, true)], [Fail; 3]);
}

#[test]
fn a_member_that_is_down_at_the_end_is_excused_by_a_starved_host_only_if_it_has_not_exited() {
    let verdict = |exited, cpu| {
        let down = vec![DownMember { name: "etcd-1".to_owned(), saw: "no answer".to_owned(), exited }];
        let members = FinalMembers { down, ..FinalMembers::default() };
        let mut script = Script::new();
        waits(script.step(0, StepOutcome::Done), 4000, cpu, 0).event(Event::FinalMembers(members.into()));
        check(&script.judge(), "members-serve").verdict
    };
    assert_eq!([verdict(false, 0), verdict(true, 900), verdict(false, 900)], [Fail, Fail, Inconclusive]);
}
