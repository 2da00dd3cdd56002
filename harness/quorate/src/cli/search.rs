//! What `explore` and `shrink` share: both write scenarios, and run them.

use super::CommandError;
use super::options::SearchOptions;
use crate::output::Console;
use crate::scenarios;
use crate::session::{Session, Settings};
use anyhow::{Context, Result, anyhow, ensure};
use quorate_report::Report;
use quorate_spec::{Draft, Loader, Plan, Source, secrets};
use std::path::Path;

/// The start of each file that they write, and so may replace.
const MARK: &str = "# Written by `quorate ";

impl SearchOptions {
    pub(super) fn loader(&self) -> Loader {
        Loader { overrides: self.set.clone(), target: self.target.clone(), ..scenarios::loader() }
    }

    /// The draft names its target itself, wherever it is saved.
    pub(super) fn draft(&self, plan: &Plan) -> Result<Draft> {
        let mut draft = plan.draft();
        if let (Some(_), Some((_, Source::Disk(path)))) = (&self.target, &plan.target) {
            draft.set_text("target", &std::path::absolute(path)?.to_string_lossy());
        }
        Ok(draft)
    }

    pub(super) async fn open(
        &self,
        usual_out: &str,
        report: Report,
        console: Console,
    ) -> Result<Session, CommandError> {
        let settings = Settings {
            out_is_chosen: self.out.is_some(),
            out: self.out.clone().unwrap_or(usual_out.into()),
            keep: false,
            images: self.images.settings(),
            flags: self.images.flags(),
            existing: None,
        };
        let opened = Session::open(settings, report, scenarios::loader(), console).await;
        opened.map_err(|error| CommandError::Usage(format!("{error:#}")))
    }
}

/// The plan of a text that has no cases, as if it were the file at `path`.
pub(super) fn plan_of(loader: &Loader, path: &Path, text: &str) -> Result<Plan> {
    let plans = loader.load_text(&Source::Disk(path.to_owned()), text);
    Ok(plans.map_err(|problems| anyhow!("{}", problems[0]))?.remove(0))
}

/// `about` goes on from the name of the command.
pub(super) fn file_text(about: &str, draft: &Draft) -> String {
    format!("{MARK}{about}\n{}", draft.text())
}

pub(super) fn may_replace(path: &Path) -> Result<()> {
    let is_foreign = std::fs::read(path).is_ok_and(|text| !text.starts_with(MARK.as_bytes()));
    ensure!(!is_foreign, "{} is not Quorate's, so it is not replaced; move it", path.display());
    Ok(())
}

/// A reader sees the old text or the new. Passwords and keys are saved as stand-ins.
pub(super) fn save(path: &Path, text: &str) -> Result<()> {
    may_replace(path)?;
    let mut saved = secrets::with_stand_ins(text).into_owned();
    if saved != text {
        saved +=
            "# Each `concealedNNN` stands for a password or a key. Put it back if the scenario needs the real one.\n";
    }
    let (folder, name) = path.parent().zip(path.file_name()).context("the file has no name")?;
    Ok(quorate_report::write_atomically(&Path::new(".").join(folder), &name.to_string_lossy(), &saved)?)
}
