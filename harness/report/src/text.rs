//! How values are put into words, and how others' text is kept from acting as anything but text.

use quorate_judge::Verdict;
use std::borrow::Borrow;
use std::fmt::{self, Write};

/// Control characters, the separators and direction marks that rearrange a line, and the two that XML forbids.
pub fn is_active(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// The text on one line, with every active character spelt out as in Rust: `\n`, `\u{1b}`.
pub(crate) fn line(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_active(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// Like `line`, but ending in an ellipsis after `limit` characters of the text.
pub(crate) fn clipped(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => line(&text[..end]) + "…",
        None => line(text),
    }
}

/// The escaper of every value in the HTML and XML templates. Line feeds and tabs are kept.
#[derive(Clone, Copy)]
pub(crate) struct Markup;

impl askama::filters::Escaper for Markup {
    fn write_escaped_str<W: Write>(&self, mut out: W, text: &str) -> fmt::Result {
        text.chars().try_for_each(|c| match c {
            '&' => out.write_str("&amp;"),
            '<' => out.write_str("&lt;"),
            '>' => out.write_str("&gt;"),
            '"' => out.write_str("&quot;"),
            '\'' => out.write_str("&#39;"),
            '\n' | '\t' => out.write_char(c),
            c if is_active(c) => write!(out, "{}", c.escape_default()),
            c => out.write_char(c),
        })
    }
}

/// The text in parts, each with whether it stood between backticks. Where they do not pair up, they are left as text.
pub(crate) fn code_spans(text: &str) -> Vec<(&str, bool)> {
    let parts: Vec<_> = text.split('`').zip([false, true].into_iter().cycle()).collect();
    if parts.len().is_multiple_of(2) { vec![(text, false)] } else { parts }
}

/// Seconds to about three digits, such as `3.2 ms`, `1.24 s` or `41 s`.
pub(crate) fn duration(seconds: impl Borrow<f64>) -> String {
    let seconds = *seconds.borrow();
    let (value, unit) = if seconds > 0.0 && seconds < 0.9995 { (seconds * 1000.0, "ms") } else { (seconds, "s") };
    let decimals = if value < 10.0 { 2 } else { usize::from(value < 100.0) };
    let digits = format!("{value:.decimals$}");
    format!("{} {unit}", if decimals > 0 { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits })
}

/// A time on the scenario's clock.
pub(crate) fn moment(seconds: impl Borrow<f64>) -> String {
    format!("{:.3} s", seconds.borrow())
}

/// Such as `1 call` or `12,000 calls`.
pub(crate) fn counted(count: impl Borrow<usize>, noun: &str) -> String {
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

pub(crate) fn word(verdict: impl Borrow<Verdict>) -> &'static str {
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
    fn a_duration_keeps_three_digits_and_no_idle_zeros() {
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

    #[test]
    fn only_paired_backticks_mark_code() {
        assert_eq!(code_spans("no `ready` block"), [("no ", false), ("ready", true), (" block", false)]);
        assert_eq!(code_spans("key a`b"), [("key a`b", false)]);
    }

    #[test]
    fn clipping_counts_characters_and_not_bytes() {
        assert_eq!(clipped("ééé\u{1b}é", 4), "ééé\\u{1b}…");
        assert_eq!(clipped("ééé", 3), "ééé");
    }
}
