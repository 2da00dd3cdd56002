//! What a terminal shows.

use crate::sample::{self, HOSTILE, MARKUP, check, report, row};
use quorate_judge::Check;
use quorate_judge::Verdict::{Fail, Inconclusive, Pass, Skipped};
use quorate_report::{Report, Row, terminal};
use std::path::Path;

#[test]
fn a_pass_is_one_line_with_its_own_measures_first() {
    let mut row = Row {
        case: Some("five".into()),
        repeat: Some(2),
        target: Some("chart".into()),
        ..row("quorum/leader-kill", Pass)
    };
    row.judgement.measures.extend([
        ("full-redundancy".into(), 4.0),
        ("latency-p50-after".into(), 0.002),
        ("new-leader".into(), 0.9),
    ]);
    assert_eq!(
        terminal::row(&row, Some(Path::new("out")), false),
        "PASS quorum/leader-kill [five] #2  (containers, chart, 6.1 s)  failover 1.24 s, write-outage 1.21 s, new-leader 900 ms"
    );
}

#[test]
fn a_failure_gives_its_line_cause_fix_timeline_and_command() {
    let expected = "\
FAIL dns/my-corefile  (kind, 41 s)
  my-corefile.yaml:9   expected 3 healthy members within 30s; saw 2
  cause  peer-tls-no-reverse-dns
         etcd-0 rejected etcd-2 (10.244.131.5): its certificate has only wildcard names, and that
         address has no PTR record. The Corefile's `kubernetes` block does not list `in-addr.arpa`.
  fix    kubernetes cluster.local in-addr.arpa ip6.arpa { ... }
  see    out/dns/my-corefile/timeline.html
  again  quorate run my-corefile.yaml --seed 4127";
    assert_eq!(terminal::row(&sample::failure(), Some(Path::new("out")), false), expected);
}

#[test]
fn the_judges_own_account_of_a_failed_step_is_given_once() {
    let row = Row { judgement: quorate_judge::judge(&sample::history(0, "etcd-2")), ..sample::failure() };
    let shown = terminal::row(&row, None, false);
    assert!(shown.contains("\n  my-corefile.yaml:9   expected 3 healthy members; saw 2 (etcd-2)\n"), "{shown}");
    assert_eq!(shown.matches("expected 3 healthy members").count(), 1, "{shown}");
}

#[test]
fn a_violation_with_no_known_cause_gives_its_counterexample() {
    let mut row = row("reads", Fail);
    let counterexample = vec!["Client 1 put /a at revision 9.".into(), "Client 2 then read revision 7.".into()];
    row.judgement.checks = vec![Check {
        counterexample,
        location: Some("reads.yaml:7".into()),
        ..check("linearizable", Fail, "a read was stale")
    }];
    row.judgement.reason = Some("a read was stale".into());
    let expected = "\
FAIL reads  (containers, 6.1 s)
  reads.yaml:7   linearizable: a read was stale
    - Client 1 put /a at revision 9.
    - Client 2 then read revision 7.
  cause  not known
  again  quorate run reads --seed 4127";
    assert_eq!(terminal::row(&row, None, false), expected);
}

#[test]
fn a_pass_that_failed_as_declared_says_so() {
    let mut row = sample::failure();
    row.judgement.verdict = Pass;
    assert_eq!(
        terminal::row(&row, None, false),
        "PASS dns/my-corefile  (kind, 41 s)  failed as declared: healthy-members (peer-tls-no-reverse-dns)"
    );
}

#[test]
fn a_skipped_or_inconclusive_row_gives_its_reason_and_blames_no_cause() {
    assert_eq!(terminal::row(&row("a", Skipped), None, false), "SKIP a  (containers, 6.1 s)  the lab has no IPv6");
    let mut row = row("a", Inconclusive);
    row.judgement.checks.clear();
    assert_eq!(
        terminal::row(&row, None, false),
        "INCONCLUSIVE a  (containers, 6.1 s)\n  why    the lab has no IPv6\n  again  quorate run a --seed 4127"
    );
}

#[test]
fn the_last_line_counts_inconclusive_and_skipped_only_where_there_are_some() {
    let summary =
        |verdicts: &[_]| terminal::summary(&report(verdicts.iter().map(|verdict| row("a", *verdict)).collect()), false);
    assert_eq!(summary(&[]), "0 passed, 0 failed");
    assert_eq!(summary(&[Pass, Pass, Fail]), "2 passed, 1 failed");
    assert_eq!(summary(&[Skipped, Pass, Inconclusive]), "1 passed, 0 failed, 1 inconclusive, 1 skipped");
}

#[test]
fn repeats_and_an_interruption_come_before_the_last_line() {
    let rows = [(Pass, 1.0), (Fail, 3.0), (Pass, 0.5)].map(|(verdict, failover)| {
        let mut row = Row { repeat: Some(1), ..row("a", verdict) };
        row.judgement.measures = [("failover".into(), failover)].into();
        row
    });
    let expected = "\
a  (containers, 3 repeats)  hit rate 33% (a check failed in 1 of 3 conclusive)
                  min     median        max
  failover     500 ms        1 s        3 s

The run was interrupted; scenarios that had not started are not counted.
2 passed, 1 failed";
    assert_eq!(terminal::summary(&Report { interrupted: true, ..report(rows.into()) }, false), expected);
}

#[test]
fn colour_adds_escapes_and_changes_no_text() {
    let coloured = terminal::row(&sample::failure(), None, true);
    assert!(coloured.starts_with("\x1b[1;31mFAIL\x1b[0m"));
    let stripped = ["\x1b[1;31m", "\x1b[2m", "\x1b[0m"].iter().fold(coloured, |text, escape| text.replace(escape, ""));
    assert_eq!(stripped, terminal::row(&sample::failure(), None, false));
}

#[test]
fn no_control_character_passes_through_and_no_text_can_forge_a_line() {
    for verdict in [Pass, Fail, Inconclusive, Skipped] {
        let mut row = sample::failure_with_text(&format!("{HOSTILE}\n9 passed, 0 failed"));
        row.judgement.verdict = verdict;
        let shown =
            terminal::row(&row, Some(Path::new(HOSTILE)), false) + "\n" + &terminal::summary(&report(vec![row]), false);
        assert!(shown.chars().all(|c| c == '\n' || (' '..='~').contains(&c)), "{shown:?}");
        assert!(shown.contains(&format!("{MARKUP}\\u{{1b}}[2J")), "{shown}");
        assert!(!shown.contains("\n9 passed"), "{shown}");
    }
}

#[test]
fn an_inconclusive_check_of_a_failed_scenario_is_marked() {
    let mut row = sample::failure();
    row.judgement.checks.push(check("watches", quorate_judge::Verdict::Inconclusive, "no watch was opened"));
    let shown = terminal::row(&row, None, false);
    assert!(shown.contains("\n  (inconclusive) watches   no watch was opened\n"), "{shown}");
    assert_eq!(shown.matches("(inconclusive)").count(), 1, "{shown}");
}
