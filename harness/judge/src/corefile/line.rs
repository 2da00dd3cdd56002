//! Splits a Corefile into lines and words.

pub struct Line<'a> {
    /// Counted from 1.
    pub number: usize,
    pub text: &'a str,
    /// The words before any comment.
    pub words: Vec<&'a str>,
    /// How many blocks are open at the start of the line.
    pub depth: usize,
    /// How many blocks are open at the end of the line.
    pub after: usize,
}

pub fn lines(corefile: &str) -> impl Iterator<Item = Line<'_>> {
    let mut open_blocks = 0_usize;
    (1..).zip(corefile.lines()).map(move |(number, text)| {
        let without_comment = text.split_once('#').map_or(text, |(before, _)| before);
        let words: Vec<&str> = without_comment.split_whitespace().collect();
        let count = |brace: &str| words.iter().filter(|word| **word == brace).count();
        let depth = open_blocks;
        open_blocks = (depth + count("{")).saturating_sub(count("}"));
        Line { number, text, words, depth, after: open_blocks }
    })
}

/// Returns the lines that are neither blank nor only a comment.
pub fn statements(corefile: &str) -> impl Iterator<Item = Line<'_>> {
    lines(corefile).filter(|line| !line.words.is_empty())
}

/// Returns the Corefile with `plugins` at the top of each server block, or `None` if it has no server block.
pub fn add_to_every_server(corefile: &str, plugins: &str) -> Option<String> {
    let mut changed = String::new();
    let mut has_server = false;
    for line in lines(corefile) {
        changed.push_str(line.text);
        changed.push('\n');
        if line.depth == 0 && line.words.last() == Some(&"{") {
            changed.push_str(plugins);
            has_server = true;
        }
    }
    has_server.then_some(changed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plugin_is_added_once_to_each_server() {
        let two_servers = "a:53 { # first\n  file a {\n    reload 1s\n  }\n}\n.:53 {\n  errors\n}\n";
        assert_eq!(add_to_every_server(two_servers, "log\n").unwrap().matches("log\n").count(), 2);
        assert_eq!(add_to_every_server("# nothing {\n", "log\n"), None);
    }
}
