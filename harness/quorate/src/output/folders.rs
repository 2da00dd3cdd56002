//! Gives each run of a scenario a folder of evidence that no other run has.
//!
//! The usual folder is `NAME/CASE/REPEAT`. Where that is taken, as the case `a:b` finds after the scenario `a/b`, its
//! last part gets a number: `a/b+2`. No name has a `+`, so a numbered folder is never another run's usual one.

use quorate_judge::history;
use std::collections::HashSet;
use std::path::Path;

pub(crate) const HISTORY_FILE: &str = "history.jsonl";
pub(crate) const EVENTS_FILE: &str = "events.txt";
pub(crate) const COREFILE: &str = "Corefile";

/// What a report has at the top of the output folder.
const REPORT_FILES: [&str; 4] = ["report.json", "junit.xml", "index.html", "summary.md"];
/// What a folder of evidence has beside its `Corefile`. Any folder may come to be one.
const EVIDENCE_FILES: [&str; 5] = ["logs", HISTORY_FILE, EVENTS_FILE, quorate_report::TIMELINE, "scenario.yaml"];

#[derive(Default)]
pub(crate) struct Folders {
    /// In lower case, as some file systems ignore case.
    taken: HashSet<String>,
}

impl Folders {
    /// `taken` are the folders of the rows that a resumed report has.
    pub fn new<'a>(taken: impl IntoIterator<Item = &'a str>) -> Self {
        Self { taken: taken.into_iter().map(str::to_lowercase).collect() }
    }

    /// Returns a folder for a run of `scenario`, which is its name with its case. Like `usual`, it is relative to `out`.
    pub fn take(&mut self, out: &Path, usual: &str, scenario: &str) -> String {
        let parts = usual.split('/').enumerate().map(|(depth, part)| match is_file_name(part, depth) {
            true => format!("{part}+"),
            false => part.to_owned(),
        });
        let first_choice = parts.collect::<Vec<_>>().join("/");
        let mut folder = first_choice.clone();
        let mut number = 1;
        while holds_another_scenario(&out.join(&folder), scenario) || !self.taken.insert(folder.to_lowercase()) {
            number += 1;
            folder = format!("{first_choice}+{number}");
        }
        folder
    }
}

/// Whether Quorate writes a file of this name at this depth of the output folder.
fn is_file_name(part: &str, depth: usize) -> bool {
    let lower_case = part.to_lowercase();
    match depth {
        0 => REPORT_FILES.contains(&lower_case.as_str()),
        _ => EVIDENCE_FILES.contains(&lower_case.as_str()) || part == COREFILE,
    }
}

/// An earlier command's evidence is replaced only by that of the same scenario.
fn holds_another_scenario(folder: &Path, scenario: &str) -> bool {
    history::stream(&folder.join(HISTORY_FILE)).is_ok_and(|(header, _)| header.scenario != scenario)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_names_keep_their_folders_and_no_two_runs_share_one() {
        let out = tempfile::tempdir().unwrap();
        let mut folders = Folders::new(["resumed/A"]);
        let usual = ["a", "a/b", "a/b", "A/B", "a/1", "a/try-2", "a/logs/x", "Index.html", "a/index.html", "resumed/a"];
        assert_eq!(
            usual.map(|usual| folders.take(out.path(), usual, "a")),
            ["a", "a/b", "a/b+2", "A/B+3", "a/1", "a/try-2", "a/logs+/x", "Index.html+", "a/index.html", "resumed/a+2"]
        );
    }
}
