//! Failures that match a known bug of etcd.

use crate::sample::{self, check, row};
use quorate_judge::Check;
use quorate_judge::Verdict::{self, Fail, Inconclusive, Pass};
use quorate_report::{Report, Row, Symptom, terminal, verdict_of};

const LINK: &str = "https://github.com/etcd-io/etcd/issues/19179";

fn known(name: &str) -> Check {
    Check { known_bug: Some(LINK.to_owned()), at: Some(1.0), ..check(name, Fail, "wrong") }
}

fn failing(checks: Vec<Check>) -> Row {
    let mut row = row("a", Fail);
    row.judgement.checks = checks;
    row
}

fn verdict(excuses_known_bugs: bool, checks: Vec<Check>) -> Verdict {
    verdict_of(&Report { excuses_known_bugs, ..sample::report(vec![failing(checks)]) })
}

#[test]
fn a_known_bug_is_labelled_and_counts_unless_the_user_excuses_it() {
    assert!(terminal::row(&failing(vec![known("watches")]), None, false).contains(LINK));
    assert_eq!(verdict(false, vec![known("watches")]), Fail);
    assert_eq!(verdict(true, vec![known("watches")]), Pass);
}

#[test]
fn a_known_bug_does_not_turn_an_inconclusive_run_into_a_pass() {
    let mut row = failing(vec![known("watches")]);
    row.judgement.also_inconclusive = true;
    assert_eq!(verdict_of(&Report { excuses_known_bugs: true, ..sample::report(vec![row]) }), Inconclusive);
}

#[test]
fn lost_or_unchecked_data_and_any_other_failure_always_count() {
    for other in [
        known("durability"),
        known("members-agree"),
        check("durability", Inconclusive, "no read-back"),
        check("leases", Fail, "wrong"),
    ] {
        assert_eq!(verdict(true, vec![known("watches"), other.clone()]), Fail, "{other:?}");
    }
    assert_eq!(verdict(true, Vec::new()), Fail);
}

#[test]
fn a_known_bug_does_not_hide_a_later_failure() {
    let findings =
        |checks| Vec::from_iter(Symptom::of_findings(&failing(checks)).into_iter().map(|(found, _)| found.check));
    let later = |name| Check { at: Some(2.0), ..check(name, Fail, "wrong") };
    assert_eq!(findings(vec![known("watches"), known("api"), later("leases")]), ["watches", "leases"]);
    assert_eq!(findings(vec![later("watches"), later("leases")]), ["watches"]);
}
