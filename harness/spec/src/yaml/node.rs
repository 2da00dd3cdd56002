//! YAML as a tree that remembers lines. Scalars stay text until a schema says what they are, so `1.30` is not `1.3`.

use crate::problem::{Problem, Problems, strictly};
use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};
use serde_json::Value;
use std::collections::{HashMap, HashSet};

pub(crate) const MOST_DEPTH: usize = 64;
/// The parser holds all of a `[...]` or `{...}` that might be a key before it gives out any of it.
const MOST_PUNCTUATION: usize = 400_000;
const MOST_KEYS: usize = 2000;
const BYTES_PER_NODE: usize = 128;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Node {
    pub line: usize,
    pub shape: Shape,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Shape {
    /// `plain` means unquoted, and so possibly a number, a boolean or null.
    Scalar {
        text: String,
        plain: bool,
    },
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Entry {
    pub key: String,
    pub line: usize,
    pub value: Node,
}

impl Node {
    pub fn plain(text: impl ToString) -> Self {
        Self { line: 0, shape: Shape::Scalar { text: text.to_string(), plain: true } }
    }

    pub fn text(&self) -> Option<&str> {
        match &self.shape {
            Shape::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    pub fn items(&self) -> &[Node] {
        match &self.shape {
            Shape::List(items) => items,
            _ => &[],
        }
    }

    pub fn entries(&self) -> &[Entry] {
        match &self.shape {
            Shape::Map(entries) => entries,
            _ => &[],
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().find(|entry| entry.key == key).map(|entry| &entry.value)
    }

    /// What is at a dotted path.
    pub fn at(&self, path: &str) -> Option<&Node> {
        path.split('.').try_fold(self, Self::get)
    }

    pub fn take(&mut self, key: &str) -> Option<Node> {
        let Shape::Map(entries) = &mut self.shape else { return None };
        let index = entries.iter().position(|entry| entry.key == key)?;
        Some(entries.remove(index).value)
    }

    /// The line of the deepest part of a dotted path that exists.
    pub fn line_of(&self, path: &str) -> usize {
        let (key, rest) = path.split_once('.').unwrap_or((path, ""));
        match self.entries().iter().find(|entry| entry.key == key) {
            Some(entry) if rest.is_empty() => entry.line,
            Some(entry) => entry.value.line_of(rest),
            None => self.line,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.shape, Shape::Scalar { text, plain: true } if matches!(&**text, "" | "~" | "null" | "Null" | "NULL"))
    }

    /// The value with no schema to go by. Numbers follow Kubernetes, where a file mode such as `0644` is octal.
    pub fn to_json(&self) -> Value {
        match &self.shape {
            _ if self.is_null() => Value::Null,
            Shape::Scalar { text, plain: false } => text.as_str().into(),
            Shape::Scalar { text, .. } => match text.as_str() {
                "true" | "True" | "TRUE" => true.into(),
                "false" | "False" | "FALSE" => false.into(),
                _ => {
                    match text.strip_prefix("0o").or(text.strip_prefix('0')).map(|octal| u32::from_str_radix(octal, 8))
                    {
                        Some(Ok(number)) => number.into(),
                        _ => text.parse().map_or_else(|_| text.as_str().into(), Value::Number),
                    }
                }
            },
            Shape::List(items) => items.iter().map(Node::to_json).collect(),
            Shape::Map(entries) => entries.iter().map(|entry| (entry.key.clone(), entry.value.to_json())).collect(),
        }
    }

    /// The node on one line, much as it was typed.
    pub fn inline(&self) -> String {
        match &self.shape {
            Shape::Scalar { text, plain: true } => text.clone(),
            Shape::Scalar { text, .. } => format!("{text:?}"),
            Shape::List(items) => format!("[{}]", items.iter().map(Node::inline).collect::<Vec<_>>().join(", ")),
            Shape::Map(entries) => format!("{{{}}}", entries.iter().map(Entry::inline).collect::<Vec<_>>().join(", ")),
        }
    }

    /// Its cost towards the limit of expansion, which is its text and a fixed share for each value; and its depth.
    pub fn weight(&self) -> (usize, usize) {
        let children = self.items().iter().map(|item| (0, item));
        let children = children.chain(self.entries().iter().map(|entry| (entry.key.len(), &entry.value)));
        children.fold((BYTES_PER_NODE + self.text().map_or(0, str::len), 0), |(bytes, depth), (key, child)| {
            let (more, below) = child.weight();
            (bytes + key + more, depth.max(below + 1))
        })
    }
}

impl Entry {
    pub fn inline(&self) -> String {
        format!("{}: {}", self.key, self.value.inline())
    }
}

/// Every document of `text` that is not empty, or `None` if it is not YAML.
pub(crate) fn documents(text: &str, problems: &mut Problems) -> Option<Vec<Node>> {
    let parser = Parser::new_from_str(text.trim_start_matches('\u{feff}'));
    problems.spend(0, text.len())?;
    if text.bytes().filter(|byte| matches!(byte, b',' | b':' | b'[' | b']' | b'{' | b'}' | b'&' | b'!' | b'?')).count()
        > MOST_PUNCTUATION
    {
        problems.add(0, format!("a file has at most {MOST_PUNCTUATION} of the signs ,:[]{{}}&!?"));
        return None;
    }
    Reader { text, parser, anchors: HashMap::new(), problems }.documents().ok()
}

/// The only document of `text`.
pub(crate) fn document(text: &str, problems: &mut Problems) -> Option<Node> {
    only(documents(text, problems)?, problems)
}

/// The value of a flag on the command line.
pub(crate) fn of_flag(flag: &str, text: &str, problems: &mut Problems) -> Option<Node> {
    let value = documents(text, &mut problems.within(flag))?.pop();
    Some(Node { line: 0, ..value.unwrap_or(Node::plain("")) })
}

pub(crate) fn only(mut all: Vec<Node>, problems: &mut Problems) -> Option<Node> {
    match all.get(1) {
        Some(second) => problems.add(second.line, "a second YAML document starts here; put it in a file of its own"),
        None if all.is_empty() => problems.add(1, "the file is empty; `quorate init` writes one to start from"),
        None => return all.pop(),
    }
    None
}

/// Every document of a YAML text, as JSON.
pub fn parse_yaml(file: &str, text: &str) -> Result<Vec<Value>, Problem> {
    let read = strictly(file, |problems| Some(documents(text, problems)?.iter().map(Node::to_json).collect()));
    read.map_err(|mut found| found.remove(0))
}

/// What pasting from a web page may have left in a line that is not YAML, or just before it.
fn pasted(text: &str, line: usize) -> Option<String> {
    (1..).zip(text.lines()).take(line).skip(line.saturating_sub(3)).find_map(|(number, text)| match text {
        _ if text.starts_with("```") => Some(format!("line {number} is a Markdown fence; remove it")),
        _ if text.contains('\u{a0}') => Some(format!("line {number} has a no-break space; type a plain one")),
        _ => None,
    })
}

/// Reading cannot go on. The reason is among the problems.
struct Stopped;

struct Reader<'a, 'b> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    problems: &'a mut Problems<'b>,
}

impl<'a> Reader<'a, '_> {
    fn stop(&mut self, line: usize, why: impl Into<String>) -> Stopped {
        self.problems.add(line, why);
        Stopped
    }

    fn next(&mut self) -> Result<(Event<'a>, usize), Stopped> {
        match self.parser.next() {
            Some(Ok((event, span))) => Ok((event, span.start.line())),
            Some(Err(error)) => {
                let line = error.marker().line();
                let why = pasted(self.text, line).unwrap_or_else(|| error.info().to_owned());
                Err(self.stop(line, format!("this is not valid YAML: {why}")))
            }
            None => Ok((Event::StreamEnd, 0)),
        }
    }

    fn documents(&mut self) -> Result<Vec<Node>, Stopped> {
        let mut all = Vec::new();
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => return Ok(all),
                (Event::DocumentStart(_), _) => all.extend(self.node(0)?.filter(|node| !node.is_null())),
                _ => {}
            }
        }
    }

    fn charge(&mut self, line: usize, (bytes, depth): (usize, usize)) -> Result<(), Stopped> {
        if depth > MOST_DEPTH {
            return Err(self.stop(line, format!("values are nested more than {MOST_DEPTH} deep")));
        }
        self.problems.spend(line, bytes).ok_or(Stopped)
    }

    /// The next value, or `None` at the end of the enclosing list or mapping.
    fn node(&mut self, depth: usize) -> Result<Option<Node>, Stopped> {
        let (event, line) = self.next()?;
        self.charge(line, (BYTES_PER_NODE, depth))?;
        let (shape, anchor, tag) = match event {
            Event::Alias(anchor) => {
                let node = self.anchors.get(&anchor).cloned();
                let node = node.ok_or_else(|| self.stop(line, "this alias refers to itself"))?;
                let (bytes, below) = node.weight();
                self.charge(line, (bytes, depth + below))?;
                return Ok(Some(Node { line, ..node }));
            }
            Event::Scalar(text, style, anchor, tag) => {
                let plain = style == ScalarStyle::Plain && tag.as_ref().is_none_or(|tag| tag.suffix != "str");
                (Shape::Scalar { text: text.into_owned(), plain }, anchor, tag)
            }
            Event::SequenceStart(anchor, tag) => {
                let items = std::iter::from_fn(|| self.node(depth + 1).transpose()).collect::<Result<_, _>>()?;
                (Shape::List(items), anchor, tag)
            }
            Event::MappingStart(anchor, tag) => (Shape::Map(self.entries(depth + 1)?), anchor, tag),
            _ => return Ok(None),
        };
        if let Some(tag) = tag.filter(|tag| !tag.is_yaml_core_schema()) {
            self.problems.add(line, format!("the tag `!{}` means nothing here; remove it", tag.suffix));
        }
        let node = Node { line, shape };
        if anchor != 0 {
            self.charge(line, node.weight())?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(Some(node))
    }

    fn entries(&mut self, depth: usize) -> Result<Vec<Entry>, Stopped> {
        let (mut entries, mut merged) = (Vec::new(), Vec::new());
        let mut lines: HashMap<String, usize> = HashMap::new();
        while let Some(key) = self.node(depth)? {
            let (line, value) = (key.line, self.node(depth)?.unwrap_or(Node::plain("")));
            let Some(key) = key.text() else {
                self.problems.add(line, "a key must be plain text; quote a value that starts with `{`".to_owned());
                continue;
            };
            if lines.len() == MOST_KEYS {
                return Err(self.stop(line, format!("a mapping has at most {MOST_KEYS} keys")));
            }
            if let Some(first) = lines.insert(key.to_owned(), line) {
                self.problems.add(line, format!("duplicate key `{key}`, first set on line {first}; remove one"));
            } else if key == "<<" && value.text().is_none() {
                merged.extend([&value].into_iter().chain(value.items()).flat_map(Node::entries).cloned());
            } else {
                // The parser places an empty value at whatever follows it.
                let value = if value.is_null() { Node { line, ..value } } else { value };
                entries.push(Entry { key: key.to_owned(), line, value });
            }
        }
        let mut taken: HashSet<String> = lines.into_keys().collect();
        entries.extend(merged.into_iter().filter(|entry: &Entry| taken.insert(entry.key.clone())));
        Ok(entries)
    }
}
