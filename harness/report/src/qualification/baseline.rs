//! Comparison with an earlier qualification. The record keeps what the baseline found, and changes are derived from
//! that, so a comparison holds for rows that are added later.

use super::outcome::{self, Column, Outcome};
use super::{Requirement, SubjectKey, distinct};
use crate::Report;
use crate::repeats::Spread;
use crate::text::line;
use quorate_judge::{MEASURES, Verdict};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// With this many samples in the baseline, noise is measured. With fewer it is assumed.
pub(crate) const SAMPLES_THAT_MEASURE_NOISE: usize = 3;
/// Measured noise is the largest of these: so many times the range, a share of the median, and a floor in seconds.
const NOISE_IN_RANGES: f64 = 2.0;
const NOISE_AS_SHARE_OF_MEDIAN: f64 = 0.25;
const LEAST_NOISE: f64 = 1.0;
/// Where noise is assumed, the limit is so many times the slowest sample, and so many seconds more.
const ASSUMED_FACTOR: f64 = 2.0;
const ASSUMED_MARGIN: f64 = 3.0;

/// What a baseline found, for each subject that has a counterpart there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub(crate) counterparts: Vec<Counterpart>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Counterpart {
    pub subject: SubjectKey,
    /// The name of the baseline.
    pub baseline: String,
    pub was: SubjectKey,
    pub requirements: BTreeMap<String, Earlier>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Earlier {
    verdict: Verdict,
    failed_checks: Vec<String>,
    /// The label of each `Failure`. `None` in a report that has only the checks' names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    failures: Option<Vec<String>>,
    /// The requirement had other steps in the baseline, so their numbers cannot be compared.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    steps_changed: bool,
    measures: BTreeMap<String, Spread>,
}

#[derive(Serialize)]
pub(crate) struct Change<'a> {
    pub subject: &'a SubjectKey,
    pub requirement: &'a str,
    #[serde(flatten)]
    pub kind: Kind<'a>,
}

#[derive(Serialize)]
#[serde(tag = "change", rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub(crate) enum Kind<'a> {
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
    /// A measure had outlasted its limit when the run ended.
    NotRecovered {
        measure: &'a str,
        before: f64,
        at_least: f64,
    },
    /// A measure that the scenario itself takes, such as `recovery` where the cluster may stay down.
    Unmeasured {
        measure: String,
    },
    StillFailing {
        new_checks: Vec<String>,
    },
    Fixed,
}

impl Change<'_> {
    pub fn is_regression(&self) -> bool {
        match &self.kind {
            Kind::StillFailing { new_checks } => !new_checks.is_empty(),
            kind => !matches!(kind, Kind::Fixed),
        }
    }
}

impl Spread {
    fn measures_noise(&self) -> bool {
        self.samples >= SAMPLES_THAT_MEASURE_NOISE
    }

    /// The highest median that is no slowdown.
    fn limit(&self) -> f64 {
        if self.measures_noise() {
            let range = self.max - self.min;
            self.max + (NOISE_IN_RANGES * range).max(NOISE_AS_SHARE_OF_MEDIAN * self.median).max(LEAST_NOISE)
        } else {
            ASSUMED_FACTOR * self.max + ASSUMED_MARGIN
        }
    }
}

impl Report {
    /// Makes `baseline` the standard by which this qualification is judged, rows that it does not yet have included.
    pub fn compare(&mut self, baseline: &Report, name: &str) -> Result<(), String> {
        let Some(plan) = &mut self.qualification else {
            return Err("only a qualification can be compared with a baseline".to_owned());
        };
        if baseline.qualification.is_none() {
            return Err(line(&format!("{name} is not a qualification; give a report that `quorate qualify` wrote")));
        }
        let columns = outcome::columns(baseline);
        let mut counterparts = Vec::new();
        for subject in &plan.subjects {
            let Some(column) = counterpart(&subject.key, plan.subjects.len() == 1, &columns) else { continue };
            let found = plan.requirements.iter().filter_map(|requirement| {
                Some((requirement.id.clone(), Earlier::of(column.outcome(&requirement.id)?, requirement)?))
            });
            counterparts.push(Counterpart {
                subject: subject.key.clone(),
                baseline: name.to_owned(),
                was: column.subject.key.clone(),
                requirements: found.collect(),
            });
        }
        if counterparts.is_empty() {
            let theirs: Vec<_> = columns.iter().map(|column| column.subject.key.to_string()).collect();
            return Err(line(&format!("{name} has no subject to compare with; it has {}", theirs.join(", "))));
        }
        let mut found = counterparts.iter().flat_map(|counterpart| counterpart.requirements.values());
        if found.all(|earlier| earlier.verdict == Verdict::Inconclusive) {
            return Err(line(&format!("{name} has no result for any requirement that is selected")));
        }
        plan.comparison = Some(Comparison { counterparts });
        Ok(())
    }
}

fn counterpart<'a, 'b>(key: &SubjectKey, alone: bool, columns: &'a [Column<'b>]) -> Option<&'a Column<'b>> {
    let only = |matches: &dyn Fn(&SubjectKey) -> bool| {
        let mut matching = columns.iter().filter(|column| matches(&column.subject.key));
        matching.next().filter(|_| matching.next().is_none())
    };
    only(&|other| other == key).or_else(|| only(&|other| other.target == key.target)).or_else(|| only(&|_| alone))
}

impl Earlier {
    fn of(outcome: &Outcome, current: &Requirement) -> Option<Self> {
        let verdict = outcome.worst()?.judgement.verdict;
        let compared = |name: &str| verdict == Verdict::Pass && !name.starts_with("latency-");
        let measures = outcome.measures().into_iter().filter(|(name, _)| compared(name));
        Some(Self {
            verdict,
            failed_checks: outcome.failed_checks().into_iter().map(str::to_owned).collect(),
            failures: Some(outcome.failures().into_iter().map(|failure| failure.label).collect()),
            steps_changed: !current.has_same_steps(outcome.requirement),
            measures: measures.map(|(name, spread)| (name.to_owned(), spread)).collect(),
        })
    }

    /// Each check that did not fail in the baseline, by its name, and each other way of failing that is new, by its label.
    fn new_failures(&self, outcome: &Outcome) -> Vec<String> {
        let new = outcome.failures().into_iter().filter_map(|failure| match failure.check {
            Some(name) if !self.failed_checks.iter().any(|old| old == name) => Some(name.to_owned()),
            _ if self.steps_changed && failure.names_a_step() => None,
            _ => self.failures.as_ref().is_some_and(|old| !old.contains(&failure.label)).then_some(failure.label),
        });
        distinct(new)
    }
}

impl Comparison {
    pub(crate) fn of(&self, subject: &SubjectKey) -> Option<&Counterpart> {
        self.counterparts.iter().find(|counterpart| counterpart.subject == *subject)
    }

    fn earlier(&self, outcome: &Outcome) -> Option<&Earlier> {
        self.of(&outcome.subject.key)?.requirements.get(&outcome.requirement.id)
    }

    pub(crate) fn names(&self) -> Vec<&str> {
        distinct(self.counterparts.iter().map(|counterpart| counterpart.baseline.as_str()))
    }

    pub(crate) fn assumes_noise(&self) -> bool {
        let earlier = self.counterparts.iter().flat_map(|counterpart| counterpart.requirements.values());
        earlier.flat_map(|earlier| earlier.measures.values()).any(|spread| !spread.measures_noise())
    }

    pub(crate) fn changes<'a>(&self, outcome: &Outcome<'a>) -> Vec<Change<'a>> {
        let earlier = self.earlier(outcome);
        let kinds = match (earlier.map(|earlier| (earlier.verdict, earlier)), outcome.verdict()) {
            (Some((Verdict::Fail, earlier)), Some(Verdict::Fail)) => {
                vec![Kind::StillFailing { new_checks: earlier.new_failures(outcome) }]
            }
            (was, Some(Verdict::Fail)) => vec![Kind::NewFailure { was: was.map(|(verdict, _)| verdict) }],
            (Some((Verdict::Fail, _)), Some(Verdict::Pass)) => vec![Kind::Fixed],
            (Some((Verdict::Pass, _)), Some(Verdict::Skipped)) => vec![Kind::NowSkipped],
            (Some((Verdict::Pass, earlier)), Some(Verdict::Pass)) => slowdowns(earlier, outcome),
            _ => Vec::new(),
        };
        let (subject, requirement) = (&outcome.subject.key, outcome.requirement.id.as_str());
        kinds.into_iter().map(|kind| Change { subject, requirement, kind }).collect()
    }
}

fn slowdowns<'a>(earlier: &Earlier, outcome: &Outcome<'a>) -> Vec<Kind<'a>> {
    let slower = |(measure, now): (&'a str, Spread)| {
        let before = earlier.measures.get(measure)?;
        (now.median > before.limit()).then(|| Kind::Slower {
            measure,
            before: before.median,
            after: now.median,
            limit: before.limit(),
            noise_measured: before.measures_noise(),
        })
    };
    let not_recovered = |(measure, bounds): (&'a str, Spread)| {
        let before = earlier.measures.get(measure).filter(|before| bounds.max > before.limit())?;
        Some(Kind::NotRecovered { measure, before: before.median, at_least: bounds.max })
    };
    let lasting = outcome.not_recovered().into_iter().filter_map(not_recovered);
    let now = outcome.measures();
    let gone = earlier
        .measures
        .keys()
        .filter(|name| !MEASURES.contains(&name.as_str()) && !now.iter().any(|(other, _)| other == name));
    let gone: Vec<Kind> = gone.map(|name| Kind::Unmeasured { measure: name.clone() }).collect();
    now.into_iter().filter_map(slower).chain(lasting).chain(gone).collect()
}
