//! Formats durations, counts and verdicts. The functions take `Borrow`, because templates pass references.

use quorate_judge::Verdict;
use std::borrow::Borrow;

/// Formats seconds to about three digits, such as `3.2 ms`, `1.24 s` or `41 s`.
pub(crate) fn duration(seconds: impl Borrow<f64>) -> String {
    let seconds = *seconds.borrow();
    let (value, unit) = if seconds > 0.0 && seconds < 0.9995 { (seconds * 1000.0, "ms") } else { (seconds, "s") };
    let decimals = match value {
        ..10.0 => 2,
        ..100.0 => 1,
        _ => 0,
    };
    let digits = format!("{value:.decimals$}");
    let trimmed = if decimals > 0 { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits };
    format!("{trimmed} {unit}")
}

/// Formats a time since the start of the scenario.
pub(crate) fn timestamp(seconds: impl Borrow<f64>) -> String {
    format!("{:.3} s", seconds.borrow())
}

/// Formats a count with its noun, such as `1 call` or `12,000 calls`.
pub fn counted(count: impl Borrow<usize>, noun: &str) -> String {
    let digits = count.borrow().to_string();
    let mut grouped = String::new();
    for (position, digit) in digits.chars().enumerate() {
        if position > 0 && (digits.len() - position).is_multiple_of(3) {
            grouped.push(',');
        }
        grouped.push(digit);
    }
    format!("{grouped} {noun}{}", if *count.borrow() == 1 { "" } else { "s" })
}

pub(crate) fn verdict_name(verdict: impl Borrow<Verdict>) -> &'static str {
    match verdict.borrow() {
        Verdict::Pass => "pass",
        Verdict::Fail => "fail",
        Verdict::Inconclusive => "inconclusive",
        Verdict::Skipped => "skipped",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_keeps_three_digits_and_no_trailing_zeros() {
        let shown = [0.0, 0.000_42, 0.0032, 0.1, 0.9996, 1.24, 9.999, 41.0, 41.26, 600.0].map(duration);
        assert_eq!(shown, ["0 s", "0.42 ms", "3.2 ms", "100 ms", "1 s", "1.24 s", "10 s", "41 s", "41.3 s", "600 s"]);
    }

    #[test]
    fn a_count_is_grouped_in_thousands() {
        assert_eq!(
            [0, 1, 999, 1_000_000].map(|count| counted(count, "call")),
            ["0 calls", "1 call", "999 calls", "1,000,000 calls"]
        );
    }
}
