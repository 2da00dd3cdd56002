//! Statistics over the repeats of one scenario.

use crate::figure::Figure;
use crate::{Report, Row, SubjectKey};
use quorate_judge::{Judgement, Verdict};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Only conclusive repeats count, since a broken or starved lab measures nothing about the system.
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
    /// Conclusive repeats in which a check failed, whether or not it was declared to.
    hits: usize,
    /// `None` where no repeat was conclusive.
    #[serde(rename = "hit-rate")]
    hit_rate: Option<f64>,
    /// Over the repeats in which the measure ended.
    pub measures: BTreeMap<&'a str, Spread>,
    /// The lower bounds, over the repeats in which it did not.
    #[serde(rename = "not-recovered", skip_serializing_if = "BTreeMap::is_empty")]
    not_recovered: BTreeMap<&'a str, Spread>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spread {
    pub samples: usize,
    pub min: f64,
    pub median: f64,
    pub max: f64,
}

/// One entry for each repeated scenario, case, lab, target and subject, in the order in which they first ran.
pub(crate) fn of(report: &Report) -> Vec<Repeats<'_>> {
    let mut positions = BTreeMap::new();
    let mut groups: Vec<Vec<&Row>> = Vec::new();
    for row in report.scenarios.iter().filter(|row| row.repeat.is_some()) {
        let subject = row.trial.as_ref().map(|trial| &trial.subject);
        let position = *positions.entry((&row.name, &row.case, &row.lab, &row.target, subject)).or_insert_with(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        groups[position].push(row);
    }
    groups.iter().map(|rows| Repeats::over(rows)).collect()
}

impl<'a> Repeats<'a> {
    fn over(rows: &[&'a Row]) -> Self {
        let conclusive: Vec<&Row> =
            rows.iter().copied().filter(|row| matches!(row.judgement.verdict, Verdict::Pass | Verdict::Fail)).collect();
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
            measures: Spread::by_measure(&conclusive, |judgement| &judgement.measures),
            not_recovered: Spread::by_measure(&conclusive, |judgement| &judgement.not_recovered),
        }
    }

    /// One sentence for each measure that some repeat never finished, with the longest that it was seen to last.
    pub fn lower_bounds_in_words(&self) -> Vec<String> {
        let describe = |(name, spread): (&&str, &Spread)| {
            let figure = Figure { name, seconds: spread.max, recovered: false };
            format!("{figure} in {} of {} conclusive", spread.samples, self.conclusive)
        };
        self.not_recovered.iter().map(describe).collect()
    }

    pub fn hit_rate_in_words(&self) -> String {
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

impl Spread {
    pub fn by_measure<'a>(rows: &[&'a Row], of: fn(&Judgement) -> &BTreeMap<String, f64>) -> BTreeMap<&'a str, Self> {
        let mut samples: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
        for (name, value) in rows.iter().copied().flat_map(|row| of(&row.judgement)) {
            samples.entry(name).or_default().push(*value);
        }
        samples.into_iter().map(|(name, values)| (name, Self::over(values))).collect()
    }

    fn over(mut values: Vec<f64>) -> Self {
        values.sort_by(f64::total_cmp);
        let samples = values.len();
        let median = values[(samples - 1) / 2].midpoint(values[samples / 2]);
        Self { samples, min: values[0], median, max: values[samples - 1] }
    }
}
