//! `index.html` and `summary.md` of a qualification.

use crate::chromium::Chromium;
use crate::plan::*;
use crate::sample::{self, HOSTILE};
use quorate_judge::Verdict::{Fail, Inconclusive};
use quorate_report::{KnownFailure, Report, Terms, compare_with_baseline, terminal, write_report};
use std::path::Path;

/// Three subjects against a baseline, with every verdict, a slowdown and a known failure.
fn varied(link: &str, why: &str) -> Report {
    let terms =
        Terms { deadline: Some(90.0), known_failure: Some(KnownFailure { link: link.into(), why: why.into() }) };
    let baseline = passing(|plan| {
        plan.subjects.extend([subject("reference", "3.6.4"), subject("etcd-io-operator", "3.5.16")]);
        plan.subjects[2].terms.insert(IDS[1].into(), terms);
        plan.budgets.insert("write-outage".into(), 5.0);
    });
    let mut report = with_excused_skip(with_verdict(with_verdict(baseline.clone(), 7, Fail), 5, Inconclusive), 8);
    report.scenarios[4].judgement.measures.insert("failover".into(), 8.4);
    compare_with_baseline(&mut report, &with_verdict(baseline, 0, Fail), "v0.4.0/report.json").unwrap();
    report
}

#[test]
fn the_page_and_the_summary_say_what_was_tested_and_how_to_repeat_it() {
    let report = varied("https://example.org/a(1)", "no budget");
    for file in ["index.html", "summary.md"] {
        let text = written(&report, file);
        for fact in [
            "NO-GO",
            "profiles core, tls",
            "keeps its quorum",
            "own deadline is 90 s",
            "the lab has no IPv6",
            "the limit is 5.48 s",
            "sha256:5e5e",
            "v0.4.1",
            "2 cores, 7.8 GiB",
            "write-outage 5 s",
            "quorate qualify --seed 4127",
        ] {
            assert_contains(&text, fact);
        }
    }
    assert_contains(&written(&report, "summary.md"), "](https://example.org/a%281%29)");
    let page = written(&report, "index.html");
    assert_contains(&page, r##"href="#comparison">slower<"##);
    assert_contains(&page, r#"href="https://example.org/a(1)""#);
    assert_contains(&page, r#"href="reference/etcd-3.6.4/core/bootstrap/1/timeline.html""#);
}

#[test]
fn users_text_stays_text_and_only_web_addresses_become_links() {
    let report = varied("javascript:alert(1)", &format!("{HOSTILE}\n# [a](b) | *c*"));
    let page = written(&report, "index.html");
    let summary = written(&report, "summary.md");
    assert!(!page.contains("<img") && !page.contains("href=\"javascript"));
    assert_contains(&summary, r"\</script\>\<img");
    assert_contains(&summary, r"\\n\# \[a\](b) \| \*c\* (javascript:alert(1))");
    assert!([page, summary, terminal::qualification(&report, false)].iter().all(|text| !text.contains('\x1b')));
}

#[test]
fn a_plain_run_removes_a_stale_summary_but_not_the_users_own() {
    let out = tempfile::TempDir::new().unwrap();
    let summary = out.path().join("summary.md");
    write_report(&passing(|_| {}), out.path()).unwrap();
    write_report(&sample::report(vec![]), out.path()).unwrap();
    assert!(!summary.exists());
    std::fs::write(&summary, "mine").unwrap();
    write_report(&sample::report(vec![]), out.path()).unwrap();
    assert!(summary.exists());
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_fits_wide_and_narrow_windows() {
    let mut browser = Chromium::start();
    let several = varied("https://example.org/issues/7", "It has no disruption budget.");
    for (name, report) in [("several-subjects", several), ("one-subject", passing(|plan| plan.repeat = 3))] {
        let out = Path::new(env!("CARGO_TARGET_TMPDIR")).join("report").join(name);
        write_report(&report, &out).unwrap();
        browser.open(&out.join("index.html"));
        for width in [1280, 400] {
            browser.resize(width, 800);
            browser.next_frame();
            let fits = "[document.documentElement, document.querySelector('.scrolls')].every((e) => e.scrollWidth <= e.clientWidth)";
            assert_eq!(browser.eval(fits), true, "{name} at {width} px");
            assert_contains(&browser.text("h1"), "GO");
        }
    }
}
