//! Measures as they are shown: which come first, which make a summary, and how one that never ended reads.

use crate::Row;
use crate::text::duration;
use quorate_judge::MEASURES;
use std::fmt;

pub(crate) const WRITE_OUTAGE: &str = "write-outage";
/// They say nothing about a failure, so they come last.
const OF_THE_SET_UP: [&str; 2] = ["set-up", "first-write"];
const IN_A_SUMMARY: usize = 3;

#[derive(Clone, Copy)]
pub(crate) struct Figure<'a> {
    pub name: &'a str,
    pub seconds: f64,
    /// If not, it had not ended when the run did, and `seconds` is a lower bound.
    pub recovered: bool,
}

impl Figure<'_> {
    /// Such as `1.24 s`, or `at least 39.8 s, not recovered`.
    pub fn value(&self) -> String {
        let time = duration(self.seconds);
        if self.recovered { time } else { format!("at least {time}, not recovered") }
    }

    fn rank(&self) -> usize {
        let position = |names: &[&str]| names.iter().position(|name| *name == self.name);
        match (position(MEASURES), position(&OF_THE_SET_UP)) {
            _ if self.name == WRITE_OUTAGE => 1,
            (Some(position), _) => 2 + position,
            (_, Some(position)) => 2 + MEASURES.len() + position,
            (None, None) => 0,
        }
    }
}

impl fmt::Display for Figure<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, self.value())
    }
}

/// The measures that the scenario named itself, then the write outage, the other phases of recovery, and the set-up.
/// Latency percentiles are left to the recovery table.
pub(crate) fn in_order(mut figures: Vec<Figure>) -> Vec<Figure> {
    figures.retain(|figure| !(MEASURES.contains(&figure.name) && figure.name.starts_with("latency-")));
    figures.sort_by_key(|figure| (figure.rank(), figure.name));
    figures
}

/// The first few, and the write outage even if it is not among those.
pub(crate) fn summary(figures: Vec<Figure>) -> Vec<Figure> {
    let numbered = in_order(figures).into_iter().enumerate();
    let chosen = numbered.filter(|(position, figure)| *position < IN_A_SUMMARY || figure.name == WRITE_OUTAGE);
    chosen.map(|(_, figure)| figure).collect()
}

pub(crate) fn in_words(figures: &[Figure]) -> String {
    // A lower bound has a comma of its own.
    let separator = if figures.iter().all(|figure| figure.recovered) { ", " } else { "; " };
    figures.iter().map(Figure::to_string).collect::<Vec<_>>().join(separator)
}

impl Row {
    pub(crate) fn key_measures(&self) -> Vec<Figure<'_>> {
        let judgement = &self.judgement;
        let all = [(&judgement.measures, true), (&judgement.not_recovered, false)].into_iter();
        let figures = all.flat_map(|(measures, recovered)| {
            measures.iter().map(move |(name, seconds)| Figure { name, seconds: *seconds, recovered })
        });
        in_order(figures.collect())
    }

    pub(crate) fn headline(&self) -> Vec<Figure<'_>> {
        summary(self.key_measures())
    }

    /// The write outage, if it had not ended when the run did.
    pub(crate) fn lasting_outage(&self) -> Option<Figure<'_>> {
        self.key_measures().into_iter().find(|figure| figure.name == WRITE_OUTAGE && !figure.recovered)
    }
}
