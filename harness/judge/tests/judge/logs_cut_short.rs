//! What can still be concluded from a run in which a log was not saved to its end.

use crate::data::{ABC, three_keys};
use crate::rules::pod;
use crate::script::*;
use quorate_judge::Verdict::{Fail, Inconclusive, Pass};
use quorate_judge::history::*;

fn cut_short(source: &str, role: Role) -> Event {
    Event::LogCutShort { source: source.into(), role, reason: "it passed the limit of 64 MiB".to_owned() }
}

#[test]
fn a_panic_cannot_be_ruled_out_without_the_end_of_a_members_log() {
    let no_panic = |line: &str, role| {
        let mut script = Script::new();
        check(&script.log("etcd-0", Role::Member, line).at(1500).event(cut_short("a", role)).judge(), "no-panic")
            .clone()
    };
    assert_eq!(no_panic("ready", Role::Other).verdict, Pass);
    assert_eq!(no_panic("panic: oh", Role::Member).verdict, Fail);
    let doubted = no_panic("ready", Role::Member);
    assert_eq!(doubted.verdict, Inconclusive);
    assert_eq!(doubted.summary, "the log of a ends at 1.5 s, as it passed the limit of 64 MiB");
}

#[test]
fn a_must_fail_is_inconclusive_if_the_lost_lines_could_decide_it() {
    let verdicts = |must_fail: MustFail| {
        [None, Some(Role::Other), Some(Role::Member)].map(|role| {
            let mut script = Script::new();
            if let Some(role) = role {
                script.event(cut_short("a", role));
            }
            script.fail(10, "no leader").header.must_fail = Some(must_fail.clone());
            script.judge().verdict
        })
    };
    let cause = Some("slow-disk".to_owned());
    assert_eq!(verdicts(MustFail::default()), [Pass, Pass, Inconclusive]);
    assert_eq!(verdicts(MustFail { cause: cause.clone(), ..MustFail::default() }), [Fail, Inconclusive, Inconclusive]);
    assert_eq!(verdicts(MustFail { not_cause: cause, ..MustFail::default() }), [Pass, Inconclusive, Inconclusive]);
}

#[test]
fn the_last_saved_error_does_not_explain_a_later_exit() {
    let is_blamed = |source_cut_short: &str| {
        let mut script = Script::new();
        script.log("etcd-2", Role::Member, "error: member 3 has already been bootstrapped");
        // With the role of a member, the failed step would be inconclusive, and so have no causes.
        script.at(10).event(cut_short(source_cut_short, Role::Other));
        script.at(20).event(Event::Pod(Box::new(pod("etcd-2", "Crashing"))));
        let judgement = script.serve(&[0, 1], 1, 2, 60_000).at(55_000).fail(60_000, "2").judge();
        judgement.causes.iter().any(|cause| cause.name == "member-lost-data")
    };
    assert_eq!([is_blamed("etcd-1"), is_blamed("etcd-2")], [true, false]);
}

#[test]
fn a_violation_that_must_fail_does_not_declare_fails_whatever_the_logs_lack() {
    let mut script = three_keys();
    script.event(cut_short("etcd-0", Role::Member)).at(300).read_back(4, &ABC[..2]);
    script.header.must_fail = Some(MustFail { check: Some("quorum".to_owned()), ..MustFail::default() });
    assert_eq!(script.judge().verdict, Fail);
}

#[test]
fn only_a_step_that_failed_before_a_members_log_ended_counts() {
    let verdict = |ends_at| {
        let mut script = Script::new();
        script.fail(1000, "no leader").at(ends_at).event(cut_short("etcd-0", Role::Member)).judge().verdict
    };
    assert_eq!([verdict(500), verdict(1500)], [Inconclusive, Fail]);
}

#[test]
fn a_pass_names_the_log_that_was_cut_short() {
    let judgement = Script::new().event(cut_short("operator", Role::Other)).step(10, StepOutcome::Done).judge();
    assert_eq!(judgement.verdict, Pass, "{:?}", judgement.reason);
    assert!(judgement.reason.unwrap().starts_with("the log of operator ends"));
}
