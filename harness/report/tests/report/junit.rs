//! `junit.xml`, as a strict XML parser reads it.

use crate::sample::{self, HOSTILE, MARKUP, report, row};
use quorate_judge::Verdict::{Inconclusive, Pass, Skipped};
use quorate_report::{Report, write_report};
use roxmltree::{Document, Node};
use tempfile::TempDir;

fn xml(report: &Report) -> String {
    let out = TempDir::new().unwrap();
    write_report(report, out.path()).unwrap();
    std::fs::read_to_string(out.path().join("junit.xml")).unwrap()
}

fn first<'a>(document: &'a Document, tag: &str) -> Node<'a, 'a> {
    document.descendants().find(|node| node.has_tag_name(tag)).unwrap()
}

fn counts<'a>(document: &'a Document) -> [&'a str; 4] {
    ["tests", "failures", "errors", "skipped"].map(|name| first(document, "testsuite").attribute(name).unwrap())
}

#[test]
fn a_fail_is_a_failure_and_an_inconclusive_row_is_an_error() {
    let xml =
        xml(&report(vec![row("passes", Pass), sample::failure(), row("starves", Inconclusive), row("skips", Skipped)]));
    let document = Document::parse(&xml).unwrap();
    assert_eq!(counts(&document), ["4", "1", "1", "1"]);
    let case_with = |tag| first(&document, tag).parent().unwrap().attribute("name").unwrap();
    assert_eq!(
        ["system-out", "failure", "error", "skipped"].map(case_with),
        ["passes", "dns/my-corefile", "starves", "skips"]
    );

    let failure = first(&document, "failure");
    assert_eq!(failure.attribute("type"), Some("healthy-members"));
    assert_eq!(failure.attribute("message"), Some("expected 3 healthy members within 30s; saw 2"));
    assert!(failure.text().unwrap().contains("\n  cause  peer-tls-no-reverse-dns\n"));
    assert!(xml.contains(r#"<property name="measure.failover" value="1.24"/>"#));
}

#[test]
fn a_run_that_is_inconclusive_as_a_whole_has_an_error_of_its_own() {
    let interrupted = Report { interrupted: true, ..report(vec![row("a", Pass)]) };
    for (report, tests, why) in [
        (interrupted, "2", "the run was interrupted"),
        (report(vec![]), "1", "no scenario ran"),
        (report(vec![row("a", Skipped)]), "2", "no scenario ran"),
    ] {
        let xml = xml(&report);
        let document = Document::parse(&xml).unwrap();
        assert_eq!(counts(&document)[..3], [tests, "0", "1"]);
        assert_eq!(first(&document, "error").attribute("message"), Some(why));
    }
}

#[test]
fn markup_and_control_characters_stay_text() {
    let xml = xml(&Report { started: HOSTILE.into(), ..report(vec![sample::failure_with_text(HOSTILE)]) });
    let document = Document::parse(&xml).unwrap();
    assert!(first(&document, "testcase").attribute("name").unwrap().starts_with(MARKUP));
    assert!(first(&document, "failure").text().unwrap().contains(MARKUP));
    assert!(xml.chars().all(|c| c == '\n' || (' '..='~').contains(&c)));
}
