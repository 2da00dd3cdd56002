//! What can still be concluded from a run in which a log was not saved to its end.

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
        script.at(10).event(cut_short(source_cut_short, Role::Member));
        script.at(20).event(Event::Pod(Box::new(pod("etcd-2", "Crashing"))));
        let judgement = script.serve(&[0, 1], 1, 2, 60_000).at(55_000).fail(60_000, "2").judge();
        format!("{:?}", judgement.causes).contains("bootstrapped")
    };
    assert_eq!([is_blamed("etcd-1"), is_blamed("etcd-2")], [true, false]);
}
