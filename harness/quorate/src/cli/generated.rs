//! Writes and loads the scenario files that `explore` and `shrink` generate.

use super::CommandError;
use super::options::SearchOptions;
use crate::output::Console;
use crate::scenarios;
use crate::session::{Session, Settings};
use anyhow::{Context, Result, anyhow, ensure};
use quorate_report::{Report, write_atomically};
use quorate_spec::{Draft, Loader, Plan, PlannedTarget, Source, secrets};
use std::path::Path;

/// The start of every generated file. Only a file that starts like this may be overwritten.
const MARKER: &str = "# Written by `quorate ";

/// Returns a loader with the user's target and overrides.
pub(super) fn loader(options: &SearchOptions) -> Loader {
    Loader { overrides: options.set.clone(), target: options.target.clone(), ..scenarios::loader() }
}

/// Returns the plan as an editable draft. A file given with `--target` is written into the draft as an absolute path,
/// so that the draft runs wherever it is saved.
pub(super) fn draft_of(plan: &Plan, options: &SearchOptions) -> Result<Draft> {
    let mut draft = plan.draft();
    if options.target.is_some()
        && let Some(PlannedTarget { source: Source::Disk(path), .. }) = &plan.target
    {
        draft.set_text("target", &std::path::absolute(path)?.to_string_lossy());
    }
    Ok(draft)
}

pub(super) async fn open_session(
    options: &SearchOptions,
    default_out: &str,
    report: Report,
    console: Console,
) -> Result<Session, CommandError> {
    let settings = Settings {
        out: options.out.clone().unwrap_or(default_out.into()),
        out_is_chosen: options.out.is_some(),
        keep: false,
        allow_partial: options.partial.allow_partial,
        images: options.images.settings(),
        flags: options.partial.flag().into_iter().chain(options.images.flags()).collect(),
        existing: None,
    };
    Session::open(settings, report, scenarios::loader(), console).await.map_err(CommandError::usage)
}

/// Loads a scenario that has no cases, as if `text` were the content of the file at `path`.
pub(super) fn load_plan(loader: &Loader, path: &Path, text: &str) -> Result<Plan> {
    let mut plans =
        loader.load_text(&Source::Disk(path.to_owned()), text).map_err(|problems| anyhow!("{}", problems[0]))?;
    Ok(plans.remove(0))
}

/// Returns the draft's text under a comment that names the command. `remarks` continues that comment.
pub(super) fn file_text(command: &str, remarks: &str, draft: &Draft) -> String {
    format!("{MARKER}{command}`.{remarks}\n{}", draft.text())
}

pub(super) fn ensure_replaceable(path: &Path) -> Result<()> {
    let is_foreign = std::fs::read(path).is_ok_and(|text| !text.starts_with(MARKER.as_bytes()));
    ensure!(!is_foreign, "{} is not Quorate's, so it is not replaced; move it", path.display());
    Ok(())
}

/// Writes the file atomically, with placeholders instead of passwords and keys.
pub(super) fn save(path: &Path, text: &str) -> Result<()> {
    ensure_replaceable(path)?;
    let mut saved = secrets::with_stand_ins(text).into_owned();
    if saved != text {
        saved +=
            "# Each `concealedNNN` stands for a password or a key. Put it back if the scenario needs the real one.\n";
    }
    let (folder, name) = path.parent().zip(path.file_name()).context("the file has no name")?;
    Ok(write_atomically(&Path::new(".").join(folder), &name.to_string_lossy(), &saved)?)
}
