//! When the host was slow, in words. A pass says so too, as its figures are then longer than the system's own.

use crate::Row;
use crate::text::{counted, duration};
use quorate_judge::SlowHost;

/// The timeline's lane has them all.
const MOST_LISTED: usize = 4;

impl Row {
    /// Such as `the host was slow for 12 s`.
    pub(crate) fn slow_host(&self) -> Option<String> {
        let periods = &self.judgement.slow_host;
        let total: f64 = periods.iter().map(|period| period.to - period.from).sum();
        (!periods.is_empty()).then(|| format!("the host was slow for {}", duration(total)))
    }

    /// The first few periods with their evidence, one to a line.
    pub(crate) fn slow_periods(&self) -> Vec<String> {
        let periods = &self.judgement.slow_host;
        let describe = |SlowHost { from, to, evidence }: &SlowHost| format!("From {from:.1} to {to:.1} s, {evidence}");
        let unlisted = periods.len().saturating_sub(MOST_LISTED);
        let more = (unlisted > 0).then(|| format!("The timeline shows {}", counted(unlisted, "more period")));
        periods.iter().take(MOST_LISTED).map(describe).chain(more).collect()
    }
}
