//! Which measures a summary shows, and how one that never ended reads.

use crate::plan::*;
use crate::sample::{self, with_unfinished_outage};
use quorate_judge::SlowHost;
use quorate_judge::Verdict::{Fail, Pass};
use quorate_report::{Row, terminal};

const BOUND: &str = "at least 39.8 s, not recovered";

#[test]
fn nothing_pushes_the_write_outage_off_a_summary() {
    let summary = |names: &[&str]| {
        let mut row = sample::row("a", Pass);
        row.judgement.measures = names.iter().map(|name| (name.to_string(), 1.0)).collect();
        terminal::row(&row, None, false).rsplit("  ").next().unwrap().replace(" 1 s", "")
    };
    let usual = ["first-write", "set-up", "recovery", "write-outage", "new-leader"];
    assert_eq!(summary(&usual), "recovery, write-outage, new-leader");
    assert_eq!(summary(&["a", "b", "c", "d", "write-outage"]), "a, b, c, write-outage");
    assert_eq!(summary(&["first-write", "set-up", "write-outage"]), "write-outage, set-up, first-write");
}

#[test]
fn a_run_shows_an_outage_that_never_ended() {
    let report = with_unfinished_outage(sample::report(vec![sample::row("a", Pass)]), 0);
    assert_contains(
        &terminal::row(&report.scenarios[0], None, false),
        &format!("failover 1.24 s; write-outage {BOUND}"),
    );
    assert_contains(&written(&report, "index.html"), BOUND);
    assert_contains(&written(&report, "junit.xml"), r#"name="not-recovered.write-outage" value="39.8""#);
    let stored = &json(&report)["scenarios"][0];
    assert_eq!(stored["not-recovered"]["write-outage"], 39.8);
    assert!(stored["measures"]["write-outage"].is_null());

    let mut failure = with_unfinished_outage(sample::report(vec![sample::failure()]), 0).scenarios.remove(0);
    assert_contains(&terminal::row(&failure, None, false), &format!("\n  outage no writes for {BOUND}\n"));
    assert_contains(&terminal::row(&as_declared(&failure), None, false), BOUND);
    failure.judgement.recoveries[0].not_recovered.insert("rejoined".into(), 11.0);
    let out = sample::folder("not-recovered", &failure, &sample::history(100, "etcd-2"));
    let page = std::fs::read_to_string(out.join(&failure.evidence).join("timeline.html")).unwrap();
    assert_contains(&page, BOUND);
    assert_contains(&page, "at least 11 s, not recovered");
}

#[test]
fn a_pass_says_when_the_host_was_slow() {
    let mut row = sample::row("a", Pass);
    let period =
        |from: f64| SlowHost { from, to: from + 2.0, evidence: format!("a timer woke late {}", sample::MARKUP) };
    row.judgement.slow_host = [1.0, 4.0, 7.0, 10.0, 13.0, 16.0].map(period).into();
    assert!(terminal::row(&row, None, false).ends_with("1.21 s; the host was slow for 12 s"));
    let out = sample::folder("slow-host", &row, &sample::history(100, "etcd-2"));
    let read = |path: &str| std::fs::read_to_string(out.join(path)).unwrap();
    assert_contains(&read("index.html"), "the host was slow for 12 s");
    let page = read("a/timeline.html");
    assert_contains(&page, "From 4.0 to 6.0 s, a timer woke late &lt;/script&gt;");
    assert_contains(&page, "The timeline shows 2 more periods");
    assert_eq!(page.matches(r#""label":"slow host""#).count(), 6);
    assert!(!page.contains("<img"));
}

fn as_declared(failure: &Row) -> Row {
    let mut row = failure.clone();
    row.judgement.verdict = Pass;
    row
}

#[test]
fn one_repeat_that_never_recovered_is_not_hidden_by_the_others() {
    let report = with_unfinished_outage(passing(|plan| plan.repeat = 3), 4);
    assert_contains(&terminal::qualification(&report, false), BOUND);
    assert_contains(&written(&report, "summary.md"), BOUND);
    assert_contains(&terminal::summary(&report, false), &format!("write-outage {BOUND} in 1 of 3 conclusive"));
    assert_eq!(written(&report, "index.html").matches(BOUND).count(), 2);
    let repeats = &json(&report)["repeats"][1];
    assert_eq!(repeats["measures"]["write-outage"]["samples"], 2);
    assert_eq!(repeats["not-recovered"]["write-outage"]["max"], 39.8);

    let failed = with_unfinished_outage(with_verdict(passing(|_| {}), 1, Fail), 1);
    assert_contains(&terminal::qualification(&failed, false), BOUND);
}
