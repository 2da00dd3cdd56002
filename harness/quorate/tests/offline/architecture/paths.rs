//! Finds the paths in Rust source that start with `crate` or `super`, without a full parser.

use regex::Regex;
use std::collections::BTreeSet;
use std::sync::LazyLock;

/// Comments and literals are single tokens, so that their content is not taken for code.
const TOKEN_PATTERNS: [&str; 9] = [
    r"//[^\n]*",
    r"/\*.*?\*/",
    r###"b?r##".*?"##"###,
    r##"b?r#".*?"#"##,
    r#"b?r".*?""#,
    r#""(?:[^"\\]|\\.)*""#,
    r"'(?:[^'\\]|\\u\{\w+\}|\\x\w\w|\\.)'",
    r"\w+|::",
    r"\S",
];
static TOKEN: LazyLock<Regex> = LazyLock::new(|| Regex::new(&format!("(?s){}", TOKEN_PATTERNS.join("|"))).unwrap());

fn tokenize(source: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    for token in TOKEN.find_iter(source).map(|found| found.as_str()) {
        // An attribute can hold a path in a string, as in `#[serde(default = "crate::f")]`.
        if token.starts_with("\"crate::") || token.starts_with("\"super::") {
            tokens.extend(tokenize(token.trim_matches('"')));
        } else if !token.starts_with("//") && !token.starts_with("/*") {
            tokens.push(token);
        }
    }
    tokens
}

/// Returns the names in the crate root that `source` refers to: `a` for `crate::a::B`, and `self` for the root itself.
/// `file_module` is the path of the file's module, such as `["faults", "disk"]`.
pub fn top_level_names(file_module: &[&str], source: &str) -> BTreeSet<String> {
    let tokens = tokenize(source);
    let mut names = BTreeSet::new();
    // For each open brace, whether it opened an inline module such as `mod tests {`.
    let mut open_braces = Vec::new();
    let mut rest = &tokens[..];
    loop {
        let inline_modules = open_braces.iter().filter(|is_module| **is_module).count();
        rest = match rest {
            [] => return names,
            ["mod", _, "{", after @ ..] => {
                open_braces.push(true);
                after
            }
            ["{", after @ ..] => {
                open_braces.push(false);
                after
            }
            ["}", after @ ..] => {
                open_braces.pop();
                after
            }
            ["crate" | "super", "::" | "as", ..] => read_path(rest, file_module.len() + inline_modules, &mut names),
            [_, after @ ..] => after,
        };
    }
}

/// Reads one path or `use` tree from the start of `tokens`, and returns the tokens after it.
/// The path starts `depth` modules below the crate root. Each name that it looks up in the root is added to `names`.
fn read_path<'a>(tokens: &'a [&'a str], depth: usize, names: &mut BTreeSet<String>) -> &'a [&'a str] {
    let (segment, mut rest) = tokens.split_first().expect("a path has a segment");
    let depth = match *segment {
        "{" => loop {
            rest = match rest {
                ["}", after @ ..] => return after,
                [",", after @ ..] | ["as", _, after @ ..] => after,
                _ => read_path(rest, depth, names),
            };
        },
        "crate" => 0,
        "super" => depth.saturating_sub(1),
        "self" => depth,
        name => {
            if depth == 0 {
                names.insert(name.to_owned());
            }
            depth + 1
        }
    };
    if let ["::", after @ ..] = rest {
        return read_path(after, depth, names);
    }
    if depth == 0 {
        names.insert("self".to_owned());
    }
    rest
}
