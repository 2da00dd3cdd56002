//! The lines and blocks of a Corefile. As in CoreDNS, a brace counts only as a word of its own.

pub(crate) struct Line<'a> {
    /// Counted from 1.
    pub number: usize,
    pub text: &'a str,
    /// Without its comment.
    pub words: Vec<&'a str>,
    /// How many blocks its start is inside, and how many its end is.
    pub depth: usize,
    pub after: usize,
}

pub(crate) fn lines(corefile: &str) -> impl Iterator<Item = Line<'_>> {
    (1..).zip(corefile.lines()).scan(0, |open: &mut usize, (number, text)| {
        let words: Vec<&str> = text.split('#').next().unwrap_or(text).split_whitespace().collect();
        let (depth, count) = (*open, |brace: &str| words.iter().filter(|word| **word == brace).count());
        *open = (depth + count("{")).saturating_sub(count("}"));
        Some(Line { number, text, words, depth, after: *open })
    })
}

/// The lines that have words.
pub(crate) fn statements(corefile: &str) -> impl Iterator<Item = Line<'_>> {
    lines(corefile).filter(|line| !line.words.is_empty())
}

pub(crate) fn has_plugin(corefile: &str, name: &str) -> bool {
    statements(corefile).any(|line| line.depth == 1 && line.words[0] == name)
}

/// Puts `plugins` first in each server block. `None` if there is none.
pub(crate) fn add_to_every_server(corefile: &str, plugins: &str) -> Option<String> {
    let opens = |line: &Line| line.depth == 0 && line.words.last() == Some(&"{");
    let changed = lines(corefile).map(|line| format!("{}\n{}", line.text, if opens(&line) { plugins } else { "" }));
    lines(corefile).any(|line| opens(&line)).then(|| changed.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const TWO_SERVERS: &str = "a:53 { # first\n  file a {\n    reload 1s\n  }\n}\n.:53 {\n  errors\n}\n";

    #[test]
    fn an_option_of_a_plugin_is_not_a_plugin() {
        assert!(has_plugin(TWO_SERVERS, "errors") && !has_plugin(TWO_SERVERS, "reload"));
    }

    #[test]
    fn a_plugin_is_added_once_to_each_server() {
        assert_eq!(add_to_every_server(TWO_SERVERS, "log\n").unwrap().matches("log\n").count(), 2);
        assert_eq!(add_to_every_server("# nothing {\n", "log\n"), None);
    }
}
