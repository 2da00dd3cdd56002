//! One difference between a requirement's result and its result in the baseline.

use crate::analysis::measures::Measurement;
use crate::record::SubjectKey;
use crate::text::{duration, verdict_name};
use quorate_judge::Verdict;
use serde::Serialize;

#[derive(Serialize)]
pub(crate) struct Change<'a> {
    pub subject: &'a SubjectKey,
    pub requirement: &'a str,
    #[serde(flatten)]
    pub kind: ChangeKind<'a>,
}

#[derive(Serialize)]
#[serde(tag = "change", rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub(crate) enum ChangeKind<'a> {
    NewFailure {
        was: Option<Verdict>,
    },
    NowSkipped,
    Slower {
        measure: &'a str,
        before: f64,
        after: f64,
        limit: f64,
        noise_measured: bool,
    },
    /// A measure exceeds its limit, but by less than the time for which the host was slow.
    SlowerOnSlowHost {
        measure: &'a str,
        before: f64,
        after: f64,
        limit: f64,
    },
    /// A measure never ended, and had already exceeded its limit when the run ended.
    NotRecovered {
        measure: &'a str,
        before: f64,
        at_least: f64,
    },
    /// The baseline has a measure that the scenario defines, such as `recovery`, but this run lacks that measure.
    Unmeasured {
        measure: String,
    },
    /// The requirement failed in both runs. `new_checks` lists the failures that the baseline did not have.
    StillFailing {
        new_checks: Vec<String>,
    },
    Fixed,
}

impl Change<'_> {
    pub fn is_regression(&self) -> bool {
        match &self.kind {
            ChangeKind::StillFailing { new_checks } => !new_checks.is_empty(),
            kind => !matches!(kind, ChangeKind::Fixed | ChangeKind::SlowerOnSlowHost { .. }),
        }
    }

    pub fn is_inconclusive(&self) -> bool {
        matches!(self.kind, ChangeKind::SlowerOnSlowHost { .. })
    }

    pub fn label(&self) -> &'static str {
        match self.kind {
            ChangeKind::NewFailure { .. } => "new failure",
            ChangeKind::NowSkipped => "now skipped",
            ChangeKind::Unmeasured { .. } => "not measured",
            ChangeKind::Slower { .. } => "slower",
            ChangeKind::SlowerOnSlowHost { .. } => "maybe slower",
            ChangeKind::NotRecovered { .. } => "not recovered",
            ChangeKind::StillFailing { .. } if self.is_regression() => "worse failure",
            ChangeKind::StillFailing { .. } => "still failing",
            ChangeKind::Fixed => "fixed",
        }
    }

    /// Returns the verdict whose colour the change is shown in.
    pub fn style(&self) -> Verdict {
        match self.kind {
            ChangeKind::Fixed => Verdict::Pass,
            ChangeKind::SlowerOnSlowHost { .. } => Verdict::Inconclusive,
            ChangeKind::StillFailing { .. } if !self.is_regression() => Verdict::Skipped,
            _ => Verdict::Fail,
        }
    }

    pub fn detail(&self) -> String {
        match &self.kind {
            ChangeKind::NewFailure { was: None } => "the baseline has no result for it".to_owned(),
            ChangeKind::NewFailure { was: Some(Verdict::Pass) } | ChangeKind::NowSkipped => {
                "it passed in the baseline".to_owned()
            }
            ChangeKind::NewFailure { was: Some(was) } => format!("it was {} in the baseline", verdict_name(was)),
            ChangeKind::Slower { measure, before, after, limit, noise_measured } => {
                let [before, after, limit] = [before, after, limit].map(duration);
                let noise = if *noise_measured { "measured" } else { "assumed" };
                format!("{measure} went from {before} to {after}; the limit is {limit} (noise {noise})")
            }
            ChangeKind::SlowerOnSlowHost { measure, before, after, limit } => {
                let [before, after, limit] = [before, after, limit].map(duration);
                format!("{measure} went from {before} to {after}; the limit is {limit}, but the host was slow")
            }
            ChangeKind::NotRecovered { measure, before, at_least } => {
                let now = Measurement { name: measure, seconds: *at_least, recovered: false };
                format!("{measure} went from {} to {}", duration(before), now.value())
            }
            ChangeKind::Unmeasured { measure } => format!("the baseline had a `{measure}`, and this run has none"),
            ChangeKind::StillFailing { new_checks } if !new_checks.is_empty() => {
                format!("it failed in the baseline too, but not on {}", new_checks.join(", "))
            }
            ChangeKind::StillFailing { .. } => "it failed in the baseline too".to_owned(),
            ChangeKind::Fixed => "it failed in the baseline".to_owned(),
        }
    }
}
