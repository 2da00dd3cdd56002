//! The formats of names, flags, releases and commands, wherever a file has them.

use crate::problem::Problems;
use crate::value::Version;
use crate::yaml::{Source, missing_file_message};

const MAX_NAME_LENGTH: usize = 120;

/// Whether `name` is safe as the name of a file, and in a shell command.
pub(super) fn is_file_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// Checks the name of a scenario, a case or a target, which becomes a path in the output folder.
pub(crate) fn check_name(name: &str, line: usize, problems: &mut Problems) {
    if name.len() > MAX_NAME_LENGTH || !name.split('/').all(is_file_name) {
        let rule = format!("use up to {MAX_NAME_LENGTH} letters, digits, `-`, `_` and `.`, in parts joined by `/`");
        problems.add(line, format!("`{name}` cannot name a folder; {rule}"));
    }
}

pub(crate) fn check_command(command: &[String], line: usize, problems: &mut Problems) {
    if command.is_empty() {
        problems.add(line, "the command needs a program, as in `[kubectl, get, pods]`");
    }
}

pub(super) fn check_flags<'a>(flags: impl IntoIterator<Item = &'a String>, line: usize, problems: &mut Problems) {
    for flag in flags.into_iter().filter(|flag| !flag.starts_with("--")) {
        problems.add(line, format!("`{flag}` is not a flag; write it as `--name=value`"));
    }
}

/// Checks that `version`, if given, names one exact release and can be used in an image's tag.
pub(super) fn check_release(version: Option<&String>, line: usize, problems: &mut Problems) {
    let Some(version) = version else { return };
    let has_three_numbers = Version::parse(version).is_some_and(|parsed| parsed.patch.is_some());
    let fits_in_tag = version.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
    if !has_three_numbers || !fits_in_tag {
        problems.add(line, format!("`{version}` is not a release; give all three numbers, as in `3.5.16`"));
    }
}

/// Checks that the file of each `archive:FILE` among `images` exists. `from` is the file that lists the images.
pub(crate) fn check_archives_exist(images: &[String], from: &Source, line: usize, problems: &mut Problems) {
    for file in images.iter().filter_map(|image| image.strip_prefix("archive:")) {
        if let Source::Disk(path) = from.resolve(file)
            && !path.is_file()
        {
            problems.add(line, missing_file_message(&path));
        }
    }
}
