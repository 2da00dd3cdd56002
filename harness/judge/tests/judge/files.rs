//! The history format, and the stored histories that must keep opening.

use crate::data::{ABC, three_keys};
use crate::script::failed;
use quorate_judge::history::*;
use quorate_judge::{CHECKS, Verdict, judge};
use std::collections::BTreeSet;
use std::path::Path;

fn text(history: &History) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer = Writer::create(file.path(), &history.header).unwrap();
    history.records.iter().for_each(|record| writer.append(record).unwrap());
    writer.flush().unwrap();
    std::fs::read_to_string(file.path()).unwrap()
}

fn read(text: &str) -> Result<History, ReadError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), text).unwrap();
    History::read(file.path())
}

#[test]
fn a_history_is_read_as_it_was_written_wherever_a_crash_cut_it() {
    let history = three_keys().read_back(4, &ABC).history();
    let text = text(&history);
    assert_eq!(read(&text).unwrap(), history);
    for length in (text.find('\n').unwrap()..text.len() - 1).step_by(7) {
        let cut = read(&text[..length]).unwrap();
        assert!(!cut.is_complete() && history.records.starts_with(&cut.records));
    }
}

#[test]
fn blank_lines_carriage_returns_and_a_byte_order_mark_change_nothing() {
    let history = three_keys().read_back(4, &ABC).history();
    let clean = text(&history);
    let variants = [
        format!("{clean}\n"),
        format!("{clean} \t\n\n "),
        format!("\n{clean}"),
        format!("\u{feff}{clean}"),
        clean.trim_end().to_owned(),
        clean.replace('\n', "\n\n"),
        clean.replace('\n', "\r\n"),
        format!("\u{feff}\r\n{}", clean.replace('\n', "\r\n\r\n")),
    ];
    for variant in variants {
        assert_eq!(read(&variant).unwrap(), history, "{variant:?}");
    }
    let damaged = clean.replace('\n', "\n\n").replacen("invoke", "evoke", 1);
    assert!(read(&damaged).unwrap_err().to_string().contains("is corrupt at line 5"));
}

#[test]
fn a_file_that_cannot_be_trusted_says_why() {
    let good = text(&three_keys().history());
    let error = |text: &str| read(text).unwrap_err().to_string();
    assert!(error("").ends_with("is not a Quorate history: it is empty"));
    assert!(error("name: quorum/leader-kill\n").ends_with("its first line is not JSON"));
    assert!(error("{\"format\": 1}\n").ends_with("its first line has no format marker"));
    assert!(error(&good[..40]).ends_with("the header is cut short or damaged"));
    assert!(error(&good.replacen("\"version\":1", "\"version\":2", 1)).contains("has history format 2"));
    assert!(error(&good.replacen("invoke", "evoke", 1)).contains("is corrupt at line 3"));
    assert!(History::read(Path::new("no/such/file")).unwrap_err().to_string().starts_with("cannot read no/such/file"));
}

/// Each file is named `CHECK.PROBLEM.jsonl`, where `CHECK` is the check that must reject it.
#[test]
fn stored_histories_keep_opening_and_each_check_rejects_its_own() {
    let mut rejected = BTreeSet::new();
    for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/histories").read_dir().unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_str().unwrap().split('.').next().unwrap().to_owned();
        let judgement = judge(&History::read(&path).unwrap());
        if name == "pass" {
            assert_eq!(judgement.verdict, Verdict::Pass, "{judgement:#?}");
        } else {
            assert!(failed(&judgement).contains(&name.as_str()), "{}: {judgement:#?}", path.display());
            rejected.insert(name);
        }
    }
    assert_eq!(rejected, CHECKS.iter().map(|check| check.to_string()).collect());
}

#[test]
fn the_manual_names_every_check_and_cause() {
    let read =
        |page| std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs").join(page)).unwrap();
    let manual = read("checks.md") + &read("diagnose.md");
    for name in CHECKS.iter().copied().chain(quorate_judge::cause_names()) {
        assert!(manual.contains(&format!("| `{name}` |")), "the manual has no row for {name}");
    }
}
