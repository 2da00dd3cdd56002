//! Statistics over the repeats of one scenario.

use super::measures::Measurement;
use crate::record::{Report, Row, Statistics, SubjectKey};
use serde::Serialize;
use std::collections::BTreeMap;

/// The statistics use only conclusive repeats, because a broken or overloaded lab measures nothing about etcd.
#[derive(Serialize)]
pub(crate) struct Repeats<'a> {
    #[serde(skip)]
    pub first: &'a Row,
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    case: Option<&'a str>,
    lab: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    subject: Option<&'a SubjectKey>,
    pub runs: usize,
    conclusive: usize,
    /// The number of conclusive repeats in which a check failed, including failures that `must-fail` expects.
    hits: usize,
    /// `None` if no repeat was conclusive.
    #[serde(rename = "hit-rate")]
    hit_rate: Option<f64>,
    /// Each measure, over the repeats in which it ended.
    pub measures: BTreeMap<&'a str, Statistics>,
    /// Each measure's lower bound, over the repeats in which it never ended.
    #[serde(rename = "not-recovered", skip_serializing_if = "BTreeMap::is_empty")]
    not_recovered: BTreeMap<&'a str, Statistics>,
}

/// Groups the repeats by scenario, case, lab, target and subject, in the order in which each group first ran.
pub(crate) fn of(report: &Report) -> Vec<Repeats<'_>> {
    let mut positions = BTreeMap::new();
    let mut groups: Vec<Vec<&Row>> = Vec::new();
    for row in report.scenarios.iter().filter(|row| row.repeat.is_some()) {
        let subject = row.trial.as_ref().map(|trial| &trial.subject);
        let key = (&row.name, &row.case, &row.lab, &row.target, subject);
        let position = *positions.entry(key).or_insert_with(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        groups[position].push(row);
    }
    groups.iter().map(|rows| Repeats::over(rows)).collect()
}

impl<'a> Repeats<'a> {
    fn over(rows: &[&'a Row]) -> Self {
        let conclusive: Vec<&Row> = rows.iter().copied().filter(|row| row.is_conclusive()).collect();
        let hits = conclusive.iter().filter(|row| row.has_failed_check()).count();
        let first = rows[0];
        Self {
            first,
            name: &first.name,
            case: first.case.as_deref(),
            lab: &first.lab,
            target: first.target.as_deref(),
            subject: first.trial.as_ref().map(|trial| &trial.subject),
            runs: rows.len(),
            conclusive: conclusive.len(),
            hits,
            hit_rate: (!conclusive.is_empty()).then(|| hits as f64 / conclusive.len() as f64),
            measures: Statistics::of_measures(&conclusive),
            not_recovered: Statistics::of_lower_bounds(&conclusive),
        }
    }

    /// Returns a line for each measure that never ended in at least one repeat, with its highest lower bound.
    pub fn describe_lower_bounds(&self) -> Vec<String> {
        let describe = |(name, bounds): (&&str, &Statistics)| {
            let longest = Measurement { name, seconds: bounds.max, recovered: false };
            format!("{longest} in {} of {} conclusive", bounds.samples, self.conclusive)
        };
        self.not_recovered.iter().map(describe).collect()
    }

    pub fn describe_hit_rate(&self) -> String {
        match self.hit_rate {
            Some(rate) => format!(
                "hit rate {:.0}% (a check failed in {} of {} conclusive)",
                rate * 100.0,
                self.hits,
                self.conclusive
            ),
            None => "hit rate not known (none was conclusive)".to_owned(),
        }
    }
}
