//! Gives each run of a scenario its own evidence folder.
//!
//! The preferred folder is `NAME/CASE/REPEAT`. Two runs can prefer the same folder, such as the scenario `a/b` and the
//! case `b` of the scenario `a`. The second run then gets `a/b+2`. Names cannot contain `+`, so that folder is free.

use quorate_judge::history;
use quorate_report::REPORT_FILES;
use std::collections::HashSet;
use std::path::Path;

pub(crate) const HISTORY_FILE: &str = quorate_report::HISTORY;
pub(crate) const OBJECTS_FILE: &str = "objects.json";
pub(crate) const EVENTS_FILE: &str = "events.txt";
pub(crate) const COREFILE: &str = "Corefile";

/// The names that Quorate writes in an evidence folder. Evidence folders can be nested, so only a folder at the top of
/// the output folder may have one of these names, in upper or lower case. `COREFILE` is reserved too, but only in its
/// exact case.
const EVIDENCE_FILES: [&str; 5] = ["logs", HISTORY_FILE, EVENTS_FILE, quorate_report::TIMELINE, "scenario.yaml"];

#[derive(Default)]
pub(crate) struct Folders {
    /// In lower case, because some file systems ignore case.
    taken: HashSet<String>,
}

impl Folders {
    /// `taken` lists the evidence folders of a resumed report.
    pub fn new<'a>(taken: impl IntoIterator<Item = &'a str>) -> Self {
        Self { taken: taken.into_iter().map(str::to_lowercase).collect() }
    }

    /// Reserves a folder for one run, and returns it. `scenario` is the scenario's name and case. Both `preferred` and
    /// the result are relative to `out`.
    pub fn reserve(&mut self, out: &Path, preferred: &str, scenario: &str) -> String {
        let parts = preferred.split('/').enumerate().map(|(depth, part)| match is_file_name(part, depth) {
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

/// True if Quorate writes a file with this name at this depth of the output folder, so that no folder may have the
/// name.
fn is_file_name(part: &str, depth: usize) -> bool {
    let lower_case = part.to_lowercase();
    match depth {
        0 => REPORT_FILES.contains(&lower_case.as_str()),
        _ => EVIDENCE_FILES.contains(&lower_case.as_str()) || part == COREFILE,
    }
}

/// True if an earlier command left another scenario's evidence in the folder. That evidence must not be overwritten.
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
        let preferred =
            ["a", "a/b", "a/b", "A/B", "a/1", "a/try-2", "a/logs/x", "Index.html", "a/index.html", "resumed/a"];
        assert_eq!(
            preferred.map(|preferred| folders.reserve(out.path(), preferred, "a")),
            ["a", "a/b", "a/b+2", "A/B+3", "a/1", "a/try-2", "a/logs+/x", "Index.html+", "a/index.html", "resumed/a+2"]
        );
    }
}
