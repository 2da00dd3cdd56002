//! Escapes text for GitHub's Markdown.

use super::{code_spans, one_line};

const SPECIAL: &str = "\\`*_[]<>|&~#$";

/// Returns text that cannot end a table cell or become HTML, a link or emphasis. Code in backticks stays code.
/// The result is safe within a line, but not at the start of one.
pub fn markdown(text: &str) -> String {
    let text = one_line(text);
    // Markdown and `code_spans` can disagree on what is code: Markdown reads adjacent backticks as one delimiter, and
    // can read a backtick after a bare URL as part of the URL. In such text, everything is escaped.
    let can_keep_code = !["``", "://", "www."].iter().any(|pattern| text.to_lowercase().contains(pattern));
    if !can_keep_code {
        return with_backslashes(&text);
    }
    let mut escaped = String::new();
    for span in code_spans(&text) {
        let code = format!("`{}`", span.text);
        escaped += &match span.is_code {
            false => with_backslashes(span.text),
            // A `|` ends a table cell even within code. Escaping it within the code works only in a table: elsewhere
            // the backslash is shown. So this code is written as plain text.
            true if span.text.contains('|') => with_backslashes(&code),
            true => code,
        };
    }
    escaped
}

fn with_backslashes(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        if SPECIAL.contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::markdown;

    #[test]
    fn html_links_and_emphasis_are_escaped() {
        assert_eq!(markdown("<b> &lt; [x](y) *a* _b_ ~c~ #1 $d$"), r"\<b\> \&lt; \[x\](y) \*a\* \_b\_ \~c\~ \#1 \$d\$");
    }

    #[test]
    fn text_cannot_end_its_cell_or_its_line() {
        assert_eq!(markdown("a | b\nc"), r"a \| b\\nc");
        assert_eq!(markdown("`a|b`"), r"\`a\|b\`");
    }

    #[test]
    fn a_backslash_cannot_cancel_an_escape() {
        assert_eq!(markdown(r"\[x](y) \`<b>`"), r"\\\[x\](y) \\`<b>`");
    }

    #[test]
    fn code_in_paired_backticks_is_left_as_it_is() {
        assert_eq!(markdown("set `<a_b>` to *"), r"set `<a_b>` to \*");
    }

    #[test]
    fn backticks_that_markdown_might_pair_differently_are_escaped() {
        assert_eq!(markdown("`<c>` `<d>"), r"\`\<c\>\` \`\<d\>");
        assert_eq!(markdown("`a``b``<c>`"), r"\`a\`\`b\`\`\<c\>\`");
        assert_eq!(markdown("http://a.b/`<c>`"), r"http://a.b/\`\<c\>\`");
    }
}
