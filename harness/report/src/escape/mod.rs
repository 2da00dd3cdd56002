//! Escapes text that comes from users or from the system under test, so that no output format interprets it.

mod control;
mod markdown;
mod markup;
mod url;

pub(crate) use control::truncated_line;
pub use control::{control_characters, json_control_characters, one_line};
pub use markdown::markdown;
pub(crate) use markup::Markup;
pub(crate) use url::{is_web_address, percent_encoded};

/// A part of a sentence: either text between backticks, or the text around it.
#[derive(Debug, PartialEq)]
pub(crate) struct Span<'a> {
    pub text: &'a str,
    pub is_code: bool,
}

/// Splits the text at its backticks. If the number of backticks is odd, all of the text is one span of prose.
pub(crate) fn code_spans(text: &str) -> Vec<Span<'_>> {
    if text.matches('`').count() % 2 == 1 {
        return vec![Span { text, is_code: false }];
    }
    text.split('`').enumerate().map(|(index, text)| Span { text, is_code: index % 2 == 1 }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_paired_backticks_mark_code() {
        let code = |text| Vec::from_iter(code_spans(text).iter().filter(|span| span.is_code).map(|span| span.text));
        assert_eq!(code("no `ready` block"), ["ready"]);
        assert_eq!(code_spans("key a`b"), [Span { text: "key a`b", is_code: false }]);
    }
}
