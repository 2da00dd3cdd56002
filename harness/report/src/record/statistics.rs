//! Statistics of one measure over several runs.

use super::Row;
use quorate_judge::Judgement;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// All values are in seconds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Statistics {
    pub samples: usize,
    pub min: f64,
    pub median: f64,
    pub max: f64,
}

impl Statistics {
    /// Returns the statistics of each measure, over the rows in which the measure ended.
    pub fn of_measures<'a>(rows: &[&'a Row]) -> BTreeMap<&'a str, Self> {
        Self::by_name(rows, |judgement| &judgement.measures)
    }

    /// Returns the statistics of each measure's lower bound, over the rows in which the measure never ended.
    pub fn of_lower_bounds<'a>(rows: &[&'a Row]) -> BTreeMap<&'a str, Self> {
        Self::by_name(rows, |judgement| &judgement.not_recovered)
    }

    fn by_name<'a>(rows: &[&'a Row], values_of: fn(&Judgement) -> &BTreeMap<String, f64>) -> BTreeMap<&'a str, Self> {
        let mut samples: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
        for (name, value) in rows.iter().copied().flat_map(|row| values_of(&row.judgement)) {
            samples.entry(name).or_default().push(*value);
        }
        samples.into_iter().map(|(name, values)| (name, Self::of(values))).collect()
    }

    /// `values` must not be empty.
    pub fn of(mut values: Vec<f64>) -> Self {
        values.sort_by(f64::total_cmp);
        let samples = values.len();
        let median = values[(samples - 1) / 2].midpoint(values[samples / 2]);
        Self { samples, min: values[0], median, max: values[samples - 1] }
    }
}
