//! What a search found and what it covered. All of it follows from the rows, so shards merge like any other run.

use crate::text::{counted, duration, line};
use crate::{Report, Row};
use quorate_judge::{Check, Verdict};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    pub faults: BTreeSet<String>,
    /// Faults of which the second came before the first was healed.
    pub pairs: BTreeSet<String>,
    pub moments: BTreeSet<String>,
}

/// Of a row that a search made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Explored {
    /// When it ended, in seconds since its search began.
    pub after: f64,
    /// By the steps that were carried out.
    #[serde(flatten)]
    pub covered: Coverage,
    /// What the cluster was seen to go through.
    pub states: BTreeSet<String>,
}

/// What tells one failure from another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Symptom {
    pub check: String,
    /// The check's summary, less what differs between runs. A failed step has none.
    pub gist: Option<String>,
    pub cause: Option<String>,
}

impl Symptom {
    pub fn of(row: &Row, check: &Check) -> Self {
        let words =
            check.summary.split(' ').map(|word| if word.contains(|c: char| c.is_ascii_digit()) { "_" } else { word });
        let gist = match &*check.name {
            "budget" => check.summary.split(' ').next().map(str::to_owned),
            "cluster-id" => Some("it changed".to_owned()),
            // Whether a keep-alive or a watch is the first to notice is chance.
            "leases" if check.summary.ends_with("before its time") => Some("a lease ended before its time".to_owned()),
            name if quorate_judge::CHECKS.contains(&name) => Some(Vec::from_iter(words).join(" ")),
            _ => None,
        };
        // No rule explains a broken watch, so a cause beside one is that of a fault which happened to be there.
        let cause = row.judgement.causes.first().filter(|_| check.name != "watches");
        Self { check: check.name.clone(), gist, cause: cause.map(|cause| cause.name.clone()) }
    }
}

impl fmt::Display for Symptom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.check)?;
        self.gist.iter().try_for_each(|gist| write!(f, ": {gist}"))?;
        self.cause.iter().try_for_each(|cause| write!(f, " ({cause})"))
    }
}

impl Row {
    /// The checks that failed, the earliest first, as later failures tend to follow from it.
    pub fn failures(&self) -> Vec<&Check> {
        let mut failed = Vec::from_iter(self.judgement.checks.iter().filter(|check| check.verdict == Verdict::Fail));
        failed.sort_by(|a, b| a.at.unwrap_or(f64::MAX).total_cmp(&b.at.unwrap_or(f64::MAX)));
        failed
    }

    pub fn symptom(&self) -> Option<Symptom> {
        self.failures().first().map(|check| Symptom::of(self, check))
    }
}

#[derive(Serialize)]
pub(crate) struct Finding<'a> {
    #[serde(flatten)]
    pub symptom: Symptom,
    /// The seconds until it was first seen.
    pub after: f64,
    #[serde(skip)]
    pub first: &'a Row,
    pub schedules: Vec<&'a str>,
}

impl Finding<'_> {
    pub fn extent(&self) -> String {
        format!("{}, the first after {}", counted(self.schedules.len(), "schedule"), duration(self.after))
    }
}

/// One sort of thing that can be covered: how many schedules had each, and those that none had.
#[derive(Serialize)]
pub(crate) struct Share<'a> {
    pub sort: &'static str,
    pub covered: BTreeMap<&'a str, usize>,
    pub missed: Vec<&'a str>,
}

impl Share<'_> {
    pub fn extent(&self) -> String {
        format!("{} of {} {}", self.covered.len(), self.covered.len() + self.missed.len(), self.sort)
    }
}

#[derive(Serialize)]
pub(crate) struct Campaign<'a> {
    pub findings: Vec<Finding<'a>>,
    pub coverage: [Share<'a>; 3],
    pub states: usize,
}

impl<'a> Campaign<'a> {
    pub fn of(report: &'a Report) -> Option<Self> {
        let space = report.space.as_ref()?;
        let mut rows = Vec::from_iter(report.scenarios.iter().filter_map(|row| Some((row, row.explored.as_ref()?))));
        rows.sort_by(|(_, a), (_, b)| a.after.total_cmp(&b.after));
        let mut findings: Vec<Finding> = Vec::new();
        for (row, explored) in &rows {
            let Some(symptom) = row.symptom() else { continue };
            match findings.iter_mut().find(|known| known.symptom == symptom) {
                Some(known) => known.schedules.push(&row.name),
                None => {
                    findings.push(Finding { symptom, after: explored.after, first: row, schedules: vec![&row.name] })
                }
            }
        }
        let share = |sort, part: fn(&Coverage) -> &BTreeSet<String>| {
            let mut covered = BTreeMap::new();
            for name in rows.iter().flat_map(|(_, explored)| part(&explored.covered)) {
                *covered.entry(name.as_str()).or_default() += 1;
            }
            let missed = part(space).iter().map(String::as_str).filter(|name| !covered.contains_key(name)).collect();
            Share { sort, covered, missed }
        };
        let coverage = [
            share("faults", |all| &all.faults),
            share("pairs", |all| &all.pairs),
            share("moments", |all| &all.moments),
        ];
        let states = BTreeSet::from_iter(rows.iter().flat_map(|(_, explored)| &explored.states)).len();
        Some(Self { findings, coverage, states })
    }

    /// For a terminal. The pairs are too many to name there.
    pub fn lines(&self) -> Vec<String> {
        let [faults, pairs, moments] = &self.coverage;
        let all = [faults, pairs, moments].map(Share::extent).join(", ");
        let mut lines = vec![format!("Covered {all}; saw {}.", counted(self.states, "state"))];
        for share in [faults, moments].into_iter().filter(|share| !share.missed.is_empty()) {
            // No line ends inside a name.
            let names = Vec::from_iter(share.missed.iter().map(|name| name.replace(' ', "\u{a0}"))).join(", ");
            let wrapped = crate::terminal::wrapped(&format!("The {} not reached: {names}.", share.sort));
            lines.extend(wrapped.iter().map(|line| line.replace('\u{a0}', " ")));
        }
        for (number, finding) in (1..).zip(&self.findings) {
            lines.push(line(&format!("Finding {number}  {}", finding.symptom)));
            lines.extend([finding.extent(), line(&finding.first.again)].map(|text| format!("  {text}")));
        }
        lines
    }
}

impl Coverage {
    pub fn union(mut self, other: Self) -> Self {
        self.faults.extend(other.faults);
        self.pairs.extend(other.pairs);
        self.moments.extend(other.moments);
        self
    }
}
