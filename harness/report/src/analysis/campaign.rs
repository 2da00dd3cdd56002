//! What `quorate explore` found and covered. It is all computed from the rows, so shards merge like any other run.

use super::Symptom;
use crate::record::{Coverage, Explored, Report, Row};
use crate::text::{counted, duration};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Serialize)]
pub(crate) struct Campaign<'a> {
    pub findings: Vec<Finding<'a>>,
    /// The counts for faults, pairs and moments, in that order.
    pub coverage: [CoverageCounts<'a>; 3],
    /// The number of distinct cluster states that were seen.
    pub states: usize,
}

/// The schedules that failed with the same symptom.
#[derive(Serialize)]
pub(crate) struct Finding<'a> {
    #[serde(flatten)]
    pub symptom: Symptom,
    /// The seconds from the start of the search to the first failure with this symptom.
    pub after: f64,
    #[serde(skip)]
    pub first: &'a Row,
    pub schedules: Vec<&'a str>,
}

/// The coverage of one category: faults, pairs or moments.
#[derive(Serialize)]
pub(crate) struct CoverageCounts<'a> {
    #[serde(rename = "sort")]
    pub category: &'static str,
    /// The number of schedules that covered each item.
    pub covered: BTreeMap<&'a str, usize>,
    /// The items that no schedule covered.
    pub missed: Vec<&'a str>,
}

impl Finding<'_> {
    /// Returns text such as `2 schedules, the first after 20 s`.
    pub fn frequency(&self) -> String {
        format!("{}, the first after {}", counted(self.schedules.len(), "schedule"), duration(self.after))
    }
}

impl CoverageCounts<'_> {
    /// Returns text such as `2 of 3 faults`.
    pub fn fraction(&self) -> String {
        format!("{} of {} {}", self.covered.len(), self.covered.len() + self.missed.len(), self.category)
    }
}

impl<'a> Campaign<'a> {
    /// Returns `None` unless the report comes from `quorate explore`.
    pub fn of(report: &'a Report) -> Option<Self> {
        let space = report.space.as_ref()?;
        let mut rows = Vec::from_iter(report.scenarios.iter().filter_map(|row| Some((row, row.explored.as_ref()?))));
        rows.sort_by(|(_, a), (_, b)| a.after.total_cmp(&b.after));

        let count = |category, items_of: fn(&Coverage) -> &BTreeSet<String>| {
            let mut covered = BTreeMap::new();
            for name in rows.iter().flat_map(|(_, explored)| items_of(&explored.covered)) {
                *covered.entry(name.as_str()).or_default() += 1;
            }
            let possible = items_of(space).iter().map(String::as_str);
            let missed = possible.filter(|name| !covered.contains_key(name)).collect();
            CoverageCounts { category, covered, missed }
        };
        let coverage = [
            count("faults", |coverage| &coverage.faults),
            count("pairs", |coverage| &coverage.pairs),
            count("moments", |coverage| &coverage.moments),
        ];
        let states = BTreeSet::from_iter(rows.iter().flat_map(|(_, explored)| &explored.states));
        Some(Self { findings: group_by_symptom(&rows), coverage, states: states.len() })
    }

    /// True if the row has findings, and earlier schedules had them all.
    pub fn is_duplicate(&self, row: &Row) -> bool {
        self.findings.iter().any(|finding| finding.schedules.contains(&row.name.as_str()))
            && self.findings.iter().all(|finding| finding.first.name != row.name)
    }
}

fn group_by_symptom<'a>(rows: &[(&'a Row, &Explored)]) -> Vec<Finding<'a>> {
    let mut findings: Vec<Finding> = Vec::new();
    for &(row, explored) in rows {
        for (symptom, _) in Symptom::of_findings(row) {
            match findings.iter_mut().find(|finding| finding.symptom == symptom) {
                Some(finding) => finding.schedules.push(&row.name),
                None => {
                    findings.push(Finding { symptom, after: explored.after, first: row, schedules: vec![&row.name] })
                }
            }
        }
    }
    findings
}
