//! Parses YAML text into [`Node`] trees, with limits on size and depth.

use super::node::{BYTES_PER_NODE, Content, Entry, MAX_DEPTH, Node};
use crate::problem::{Problem, Problems, collect_problems};
use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};
use serde_json::Value;
use std::collections::{HashMap, HashSet};

/// The parser buffers a whole `[...]` or `{...}` before it returns any event, because the list or mapping may turn out
/// to be a key. Counting punctuation beforehand bounds that buffer.
const MAX_PUNCTUATION: usize = 400_000;
const PUNCTUATION: &str = ",:[]{}&!?";
const MAX_KEYS: usize = 2000;

/// Returns every document of `text` that is not empty, or `None` if `text` is not YAML.
pub(crate) fn parse_documents(text: &str, problems: &mut Problems) -> Option<Vec<Node>> {
    problems.count_expansion(0, text.len())?;
    let punctuation = text.bytes().filter(|byte| PUNCTUATION.as_bytes().contains(byte)).count();
    if punctuation > MAX_PUNCTUATION {
        problems.add(0, format!("a file can have at most {MAX_PUNCTUATION} of the characters {PUNCTUATION}"));
        return None;
    }
    let parser = Parser::new_from_str(text.trim_start_matches('\u{feff}'));
    Reader { text, parser, anchors: HashMap::new(), problems }.read_documents().ok()
}

/// Parses a text that must have exactly one document.
pub(crate) fn parse_document(text: &str, problems: &mut Problems) -> Option<Node> {
    single_document(parse_documents(text, problems)?, problems)
}

/// Parses the value of a command-line flag. Problems are attributed to `flag`.
pub(crate) fn parse_flag_value(flag: &str, text: &str, problems: &mut Problems) -> Option<Node> {
    let value = parse_documents(text, &mut problems.for_file(flag))?.pop();
    Some(Node { line: 0, ..value.unwrap_or(Node::plain("")) })
}

/// Returns the only document. Reports a problem if there are none or several.
pub(crate) fn single_document(mut documents: Vec<Node>, problems: &mut Problems) -> Option<Node> {
    if let Some(second) = documents.get(1) {
        problems.add(second.line, "a second YAML document starts here; put it in a file of its own");
        return None;
    }
    if documents.is_empty() {
        problems.add(1, "the file is empty; `quorate init` writes one to start from");
    }
    documents.pop()
}

/// Returns every document of a YAML text as JSON, or the first problem.
pub fn parse_yaml(file: &str, text: &str) -> Result<Vec<Value>, Problem> {
    let documents = collect_problems(file, |problems| parse_documents(text, problems));
    let documents = documents.map_err(|mut problems| problems.remove(0))?;
    Ok(documents.iter().map(Node::to_json).collect())
}

/// Looks for a Markdown fence or a no-break space, which copying from a web page can leave behind. Only the line of the
/// syntax error and the two lines before it are searched.
fn paste_artifact(text: &str, error_line: usize) -> Option<String> {
    let nearby_lines = (1..).zip(text.lines()).take(error_line).skip(error_line.saturating_sub(3));
    for (number, line) in nearby_lines {
        if line.starts_with("```") {
            return Some(format!("line {number} is a Markdown fence; remove it"));
        }
        if line.contains('\u{a0}') {
            return Some(format!("line {number} has a no-break space; replace it with an ordinary space"));
        }
    }
    None
}

/// Reading cannot continue. The reason has been reported.
struct Aborted;

struct Reader<'a, 'b> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    /// The nodes that have an anchor, by the parser's ID for the anchor.
    anchors: HashMap<usize, Node>,
    problems: &'a mut Problems<'b>,
}

impl<'a> Reader<'a, '_> {
    fn abort(&mut self, line: usize, message: impl Into<String>) -> Aborted {
        self.problems.add(line, message);
        Aborted
    }

    /// Returns the parser's next event, and its line.
    fn next_event(&mut self) -> Result<(Event<'a>, usize), Aborted> {
        match self.parser.next() {
            Some(Ok((event, span))) => Ok((event, span.start.line())),
            Some(Err(error)) => {
                let line = error.marker().line();
                let reason = paste_artifact(self.text, line).unwrap_or_else(|| error.info().to_owned());
                Err(self.abort(line, format!("this is not valid YAML: {reason}")))
            }
            None => Ok((Event::StreamEnd, 0)),
        }
    }

    fn read_documents(&mut self) -> Result<Vec<Node>, Aborted> {
        let mut documents = Vec::new();
        loop {
            let (event, _line) = self.next_event()?;
            match event {
                Event::StreamEnd => return Ok(documents),
                Event::DocumentStart(_) => documents.extend(self.read_node(0)?.filter(|node| !node.is_null())),
                _ => {}
            }
        }
    }

    /// Checks the limits for a value that takes `bytes`, and whose deepest part is nested `depth` levels down.
    fn check_limits(&mut self, line: usize, bytes: usize, depth: usize) -> Result<(), Aborted> {
        if depth > MAX_DEPTH {
            return Err(self.abort(line, format!("values are nested more than {MAX_DEPTH} deep")));
        }
        self.problems.count_expansion(line, bytes).ok_or(Aborted)
    }

    /// Returns the next value, or `None` at the end of the enclosing list or mapping.
    fn read_node(&mut self, depth: usize) -> Result<Option<Node>, Aborted> {
        let (event, line) = self.next_event()?;
        self.check_limits(line, BYTES_PER_NODE, depth)?;
        if let Event::Alias(anchor) = event {
            return self.resolve_alias(anchor, line, depth).map(Some);
        }
        let (Event::Scalar(_, _, anchor, tag) | Event::SequenceStart(anchor, tag) | Event::MappingStart(anchor, tag)) =
            &event
        else {
            return Ok(None);
        };
        let content = match &event {
            Event::Scalar(text, style, ..) => {
                let is_tagged_as_text = tag.as_ref().is_some_and(|tag| tag.suffix == "str");
                Content::Scalar { text: text.to_string(), plain: *style == ScalarStyle::Plain && !is_tagged_as_text }
            }
            Event::SequenceStart(..) => Content::List(self.read_items(depth + 1)?),
            _ => Content::Map(self.read_entries(depth + 1)?),
        };
        if let Some(tag) = tag.as_ref().filter(|tag| !tag.is_yaml_core_schema()) {
            self.problems.add(line, format!("the tag `!{}` means nothing here; remove it", tag.suffix));
        }
        let node = Node { line, content };
        // The parser gives the ID 0 to a value that has no anchor.
        if *anchor != 0 {
            self.check_limits(line, node.expanded_bytes(), node.depth())?;
            self.anchors.insert(*anchor, node.clone());
        }
        Ok(Some(node))
    }

    fn resolve_alias(&mut self, anchor: usize, line: usize, depth: usize) -> Result<Node, Aborted> {
        // An anchor is stored only once its value is complete, so an alias inside that value does not find it.
        let Some(node) = self.anchors.get(&anchor).cloned() else {
            return Err(self.abort(line, "this alias refers to itself"));
        };
        self.check_limits(line, node.expanded_bytes(), depth + node.depth())?;
        Ok(Node { line, ..node })
    }

    fn read_items(&mut self, depth: usize) -> Result<Vec<Node>, Aborted> {
        let mut items = Vec::new();
        while let Some(item) = self.read_node(depth)? {
            items.push(item);
        }
        Ok(items)
    }

    fn read_entries(&mut self, depth: usize) -> Result<Vec<Entry>, Aborted> {
        let mut entries = Vec::new();
        // The entries that the merge key, `<<`, brings in.
        let mut merged: Vec<Entry> = Vec::new();
        let mut line_of_key: HashMap<String, usize> = HashMap::new();
        while let Some(key) = self.read_node(depth)? {
            let line = key.line;
            let value = self.read_node(depth)?.unwrap_or(Node::plain(""));
            let Some(key) = key.text() else {
                self.problems.add(line, "a key must be plain text; quote a value that starts with `{`");
                continue;
            };
            if line_of_key.len() == MAX_KEYS {
                return Err(self.abort(line, format!("a mapping can have at most {MAX_KEYS} keys")));
            }
            if let Some(first) = line_of_key.insert(key.to_owned(), line) {
                self.problems.add(line, format!("duplicate key `{key}`, first set on line {first}; remove one"));
            } else if key == "<<" && value.text().is_none() {
                // The value is either one mapping or a list of mappings.
                merged.extend_from_slice(value.entries());
                merged.extend(value.items().iter().flat_map(Node::entries).cloned());
            } else {
                // The parser gives an empty value the line number of whatever follows it, so use the key's line
                // instead.
                let value = if value.is_null() { Node { line, ..value } } else { value };
                entries.push(Entry { key: key.to_owned(), line, value });
            }
        }
        // The mapping's own keys win over merged keys, and an earlier merged key wins over a later one.
        let mut used_keys: HashSet<String> = line_of_key.into_keys().collect();
        entries.extend(merged.into_iter().filter(|entry| used_keys.insert(entry.key.clone())));
        Ok(entries)
    }
}
