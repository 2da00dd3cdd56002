//! The phrases that the terminal, the page, the job summary and JUnit share. None is escaped yet.

use super::baseline::{Change, Kind, SAMPLES_THAT_MEASURE_NOISE};
use super::coverage::CORE;
use super::decision::{Assessment, Decision};
use super::outcome::{Column, Outcome};
use super::{Qualification, Requirement, distinct};
use crate::figure::{self, Figure};
use crate::text::{counted, duration, word};
use quorate_judge::Verdict;

impl<'a> Assessment<'a> {
    /// What follows the decision.
    pub fn reason(&self) -> String {
        let failures: Vec<_> = self.outcomes().filter(|each| each.verdict() == Some(Verdict::Fail)).collect();
        let known = failures.iter().filter(|each| each.known_failure().is_some()).count();
        let mut parts = Vec::new();
        match self.decision() {
            Decision::Go => {
                let applies = if self.report.tally().skipped > 0 { " that applies" } else { "" };
                let is_all_selected =
                    self.report.plans().iter().all(|plan| plan.selectable() == plan.requirements.len());
                let selected = if is_all_selected { "" } else { " selected" };
                parts.push(format!("for {}: every{selected} requirement{applies} passed", self.coverage()));
            }
            Decision::Partial => parts.push(format!("passed {}, but a go needs all of {CORE}", self.coverage())),
            Decision::NoGo if failures.is_empty() => parts.push("a scenario outside the plan failed".into()),
            Decision::NoGo => {
                let known = if known > 0 { format!(" ({known} known)") } else { String::new() };
                let no_worse = if self.verdict() == Verdict::Pass { ", but no worse than the baseline" } else { "" };
                parts.push(format!("{}{known}{no_worse}", counted(failures.len(), "failure")));
            }
            Decision::Undecided => {}
        }
        if self.regressions() > 0 {
            let but = if self.decision() == Decision::Go { "but " } else { "" };
            parts.push(format!("{but}{} against the baseline", counted(self.regressions(), "regression")));
        }
        parts.extend(self.gaps());
        parts.extend(self.whole.shard.map(|shard| format!("this is only {shard}")));
        parts.join("; ")
    }

    /// What was selected.
    pub fn scope(&self) -> String {
        match distinct(self.report.plans().iter().map(Qualification::scope)).as_slice() {
            [same] => same.clone(),
            _ => {
                let each =
                    self.columns.iter().map(|each| format!("{} on {}", each.plan.scope(), each.subject.key.target));
                distinct(each).join("; ")
            }
        }
    }

    /// A go with a regression must not look like good news.
    pub fn tone(&self) -> Verdict {
        if self.regressions() > 0 { Verdict::Fail } else { self.decision().tone() }
    }

    pub fn by_profile(&self) -> Vec<(&'a str, Vec<&'a Requirement>)> {
        let of = |profile| self.whole.requirements.iter().filter(|each| each.profile() == profile).collect();
        self.whole.profiles().into_iter().map(|profile| (profile, of(profile))).collect()
    }

    /// What the subjects were compared with, and how well. Empty without a baseline.
    pub fn comparison_notes(&self) -> Vec<String> {
        let Some(comparison) = &self.whole.comparison else { return Vec::new() };
        let found =
            if self.regressions() == 0 { "no regression".into() } else { counted(self.regressions(), "regression") };
        let mut notes = vec![format!("Compared with {}: {found}.", comparison.names().join(", "))];
        for key in self.columns.iter().map(|column| &column.subject.key) {
            match comparison.of(key) {
                None => notes.push(format!("The baseline has no counterpart of {key}, so any failure there is new.")),
                Some(other) if other.was != *key => notes.push(format!("The counterpart of {key} is {}.", other.was)),
                Some(_) => {}
            }
        }
        if comparison.assumes_noise() {
            let enough = SAMPLES_THAT_MEASURE_NOISE;
            notes.push(format!(
                "Noise was assumed where the baseline has fewer than {enough} samples; `--repeat {enough}` measures it."
            ));
        }
        notes
    }

    /// A requirement, with its subject where there are several.
    pub fn name(&self, requirement: &str, subject: &super::SubjectKey) -> String {
        if self.columns.len() > 1 { format!("{requirement} on {subject}") } else { requirement.to_owned() }
    }
}

impl Qualification {
    pub(crate) fn scope(&self) -> String {
        let profiles = self.profiles();
        let noun = if profiles.len() == 1 { "profile" } else { "profiles" };
        let selected = self.requirements.len();
        let part = if selected < self.selectable() { format!("{selected} of ") } else { String::new() };
        format!("{noun} {} ({part}{})", profiles.join(", "), counted(self.selectable(), "requirement"))
    }

    /// How many requirements there are in the profiles from which any was selected.
    fn selectable(&self) -> usize {
        self.profiles().iter().map(|profile| self.ids_of(profile).len()).sum()
    }

    pub(crate) fn budgets_in_words(&self) -> String {
        let each: Vec<_> = self.budgets.iter().map(|(name, limit)| format!("{name} {}", duration(limit))).collect();
        if each.is_empty() { "none".to_owned() } else { each.join(", ") }
    }
}

impl<'a> Column<'a> {
    /// Why it has no outcome for the requirement.
    pub fn absence(&self, id: &str) -> &'static str {
        if self.plan.requirements.iter().any(|each| each.id == id) { "other shard" } else { "not selected" }
    }

    /// Labelled facts that identify what was tested, images apart.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let seen = distinct(self.rows().flat_map(|row| &row.trial).flat_map(|trial| trial.etcd_seen.iter().cloned()));
        let mut facts = Vec::new();
        facts.extend(self.subject.revision.clone().map(|revision| ("Revision", revision)));
        facts.push(("Fingerprint", self.subject.fingerprint.clone()));
        facts.extend((!seen.is_empty()).then(|| ("etcd reported", seen.join(", "))));
        facts.push(("Ran", self.plan.scope()));
        facts.extend((self.plan.repeat > 1).then(|| ("Repeats", self.plan.repeat.to_string())));
        facts.push(("Your budgets", self.plan.budgets_in_words()));
        facts
    }

    /// Each image's name and digest, which may be empty.
    pub fn images(&self) -> Vec<(&'a str, &'a str)> {
        let all = self.rows().flat_map(|row| row.images.values());
        let mut images = distinct(all.map(|image| image.split_once(' ').unwrap_or((image, ""))));
        images.sort_unstable();
        images
    }
}

impl<'a> Outcome<'a> {
    pub fn word(&self) -> &'static str {
        self.verdict().map_or("not run", word)
    }

    /// The medians of its key measures, or the longest lower bound of one that a repeat never finished. A broken lab
    /// measures nothing.
    pub fn headline(&self) -> Vec<Figure<'a>> {
        if !self.worst().is_some_and(|row| matches!(row.judgement.verdict, Verdict::Pass | Verdict::Fail)) {
            return Vec::new();
        }
        let bounds = self.not_recovered();
        let ended = self.measures().into_iter().filter(|(name, _)| !bounds.contains_key(name));
        let medians = ended.map(|(name, spread)| Figure { name, seconds: spread.median, recovered: true });
        let longest = bounds.iter().map(|(&name, spread)| Figure { name, seconds: spread.max, recovered: false });
        figure::summary(medians.chain(longest).collect())
    }

    pub fn headline_in_words(&self) -> String {
        figure::in_words(&self.headline())
    }

    /// Why it did not pass.
    pub fn why(&self) -> Option<String> {
        let row = self.worst().filter(|row| row.judgement.verdict != Verdict::Pass)?;
        let summary = row.problems().first().map(|check| check.summary.as_str());
        let why = row.judgement.reason.as_deref().or(summary).unwrap_or("no reason was given");
        Some(if row.is_unexcused_skip() { format!("{why} (this stands in the way of a go)") } else { why.to_owned() })
    }

    /// The caveat of a pass, a slow host, a bug of etcd, repeats that disagree, and the target's own deadline.
    pub fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::from_iter(self.rows.iter().find_map(|row| row.caveat()));
        remarks.extend(self.rows.iter().find_map(|row| row.slow_host()));
        remarks.extend(self.etcd_bug());
        if let Some(worst) = self.worst().map(|row| row.judgement.verdict) {
            let alike = self.rows.iter().filter(|row| row.judgement.verdict == worst).count();
            let all = self.rows.len() + self.missing;
            remarks.extend((alike < all).then(|| format!("{} in {alike} of {all} repeats", word(worst))));
        }
        remarks.extend(self.own_deadline().map(|own| match self.requirement.deadline {
            Some(suite) => {
                format!("the target's own deadline is {}; the suite's is {}", duration(own), duration(suite))
            }
            None => format!("the target's own deadline is {}", duration(own)),
        }));
        remarks
    }

    /// What introduces its known failure.
    pub fn known_label(&self) -> &'static str {
        match self.verdict() {
            Some(Verdict::Fail) => "known failure",
            Some(Verdict::Pass) => "passed, though declared a known failure",
            _ => "declared a known failure",
        }
    }
}

impl Change<'_> {
    pub fn label(&self) -> &'static str {
        match self.kind {
            Kind::NewFailure { .. } => "new failure",
            Kind::NowSkipped => "now skipped",
            Kind::Unmeasured { .. } => "not measured",
            Kind::Slower { .. } => "slower",
            Kind::NotRecovered { .. } => "not recovered",
            Kind::StillFailing { .. } if self.is_regression() => "worse failure",
            Kind::StillFailing { .. } => "still failing",
            Kind::Fixed => "fixed",
        }
    }

    pub fn tone(&self) -> Verdict {
        match self.kind {
            Kind::Fixed => Verdict::Pass,
            Kind::StillFailing { .. } if !self.is_regression() => Verdict::Skipped,
            _ => Verdict::Fail,
        }
    }

    pub fn detail(&self) -> String {
        match &self.kind {
            Kind::NewFailure { was: None } => "the baseline has no result for it".to_owned(),
            Kind::NewFailure { was: Some(Verdict::Pass) } | Kind::NowSkipped => "it passed in the baseline".to_owned(),
            Kind::NewFailure { was: Some(was) } => format!("it was {} in the baseline", word(was)),
            Kind::Slower { measure, before, after, limit, noise_measured } => {
                let [before, after, limit] = [before, after, limit].map(duration);
                let noise = if *noise_measured { "measured" } else { "assumed" };
                format!("{measure} went from {before} to {after}; the limit is {limit} (noise {noise})")
            }
            Kind::NotRecovered { measure, before, at_least } => {
                let now = Figure { name: measure, seconds: *at_least, recovered: false };
                format!("{measure} went from {} to {}", duration(before), now.value())
            }
            Kind::Unmeasured { measure } => format!("the baseline had a `{measure}`, and this run has none"),
            Kind::StillFailing { new_checks } if !new_checks.is_empty() => {
                format!("it failed in the baseline too, but not on {}", new_checks.join(", "))
            }
            Kind::StillFailing { .. } => "it failed in the baseline too".to_owned(),
            Kind::Fixed => "it failed in the baseline".to_owned(),
        }
    }
}
