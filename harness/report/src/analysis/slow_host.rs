//! Describes the periods in which the host was slow. Even a passing result mentions them, because they inflate its
//! measures.

use crate::record::Row;
use crate::text::{counted, duration};
use quorate_judge::SlowHost;

/// The timeline's chart shows all periods, so the text lists only this many.
const MAX_LISTED: usize = 4;

/// Returns text such as `the host was slow for 12 s`, or `None` if the host was never slow.
pub(crate) fn summary(row: &Row) -> Option<String> {
    (!row.judgement.slow_host.is_empty()).then(|| format!("the host was slow for {}", duration(total_seconds(row))))
}

pub(crate) fn total_seconds(row: &Row) -> f64 {
    row.judgement.slow_host.iter().map(|period| period.to - period.from).sum()
}

/// Returns one line, with the evidence, for each of the first few periods.
pub(crate) fn periods(row: &Row) -> Vec<String> {
    let periods = &row.judgement.slow_host;
    let describe = |SlowHost { from, to, evidence }: &SlowHost| format!("From {from:.1} to {to:.1} s, {evidence}");
    let mut lines: Vec<String> = periods.iter().take(MAX_LISTED).map(describe).collect();
    if periods.len() > MAX_LISTED {
        lines.push(format!("The timeline shows {}", counted(periods.len() - MAX_LISTED, "more period")));
    }
    lines
}
