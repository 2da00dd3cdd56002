//! Escapes control characters, for every output: terminals, files, JSON, Markdown, HTML and XML.

/// True for control characters, for the Unicode separators and direction marks that rearrange a line, and for the two
/// non-characters that XML forbids.
fn needs_escape(c: char) -> bool {
    let rearranges_line =
        matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    c.is_control() || rearranges_line || matches!(c, '\u{fffe}' | '\u{ffff}')
}

fn escape_with(text: &str, kept: &[char], escape: impl Fn(char) -> String) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if needs_escape(c) && !kept.contains(&c) { escaped.push_str(&escape(c)) } else { escaped.push(c) }
    }
    escaped
}

/// Replaces each control character, except those in `kept`, with its Rust escape, such as `\n` or `\u{1b}`.
pub fn control_characters(text: &str, kept: &[char]) -> String {
    escape_with(text, kept, |c| c.escape_default().to_string())
}

/// Escapes every control character, including line feeds.
pub fn one_line(text: &str) -> String {
    control_characters(text, &[])
}

/// Escapes the control characters that a JSON serializer leaves unescaped. The result is JSON with the same value.
pub fn json_control_characters(json: &str) -> String {
    escape_with(json, &['\n'], |c| format!("\\u{:04x}", u32::from(c)))
}

/// Like [`one_line`], but replaces everything after the first `limit` characters with an ellipsis.
pub(crate) fn truncated_line(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => one_line(&text[..end]) + "…",
        None => one_line(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_characters_that_the_caller_keeps_are_left_unescaped() {
        assert_eq!(one_line("a\n\tb\u{1b}"), r"a\n\tb\u{1b}");
        assert_eq!(control_characters("a\n\tb\u{1b}", &['\n']), "a\n\\tb\\u{1b}");
    }

    #[test]
    fn direction_marks_and_separators_are_escaped_like_control_characters() {
        assert_eq!(control_characters("\u{202e}\u{2028}\u{ffff}é", &['\n']), r"\u{202e}\u{2028}\u{ffff}é");
    }

    #[test]
    fn escaped_json_keeps_its_value() {
        let value = serde_json::json!({"key": "\u{7f}\u{9b}\u{202e}\n"});
        let escaped = json_control_characters(&format!("{value:#}"));
        assert!(escaped.chars().all(|c| c == '\n' || (' '..='~').contains(&c)), "{escaped:?}");
        assert_eq!(serde_json::from_str::<serde_json::Value>(&escaped).unwrap(), value);
    }

    #[test]
    fn truncation_counts_characters_and_not_bytes() {
        assert_eq!(truncated_line("ééé\u{1b}é", 4), "ééé\\u{1b}…");
        assert_eq!(truncated_line("ééé", 3), "ééé");
    }
}
