//! YAML as a tree that keeps line numbers. A scalar stays text until a schema gives its type, so `1.30` is not `1.3`.

use serde_json::Value;

pub(super) const MAX_DEPTH: usize = 64;
/// How many bytes each node counts as, in addition to its text, towards the limit on a file's expanded size.
pub(super) const BYTES_PER_NODE: usize = 128;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Node {
    /// Counted from 1. It is 0 for a node that does not come from a file.
    pub line: usize,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Content {
    Scalar {
        text: String,
        /// Whether the scalar is unquoted, and so may be a number, a boolean or null.
        plain: bool,
    },
    List(Vec<Node>),
    Map(Vec<Entry>),
}

/// One key of a mapping, with its value.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Entry {
    pub key: String,
    pub line: usize,
    pub value: Node,
}

impl Node {
    /// Returns an unquoted scalar that has no line.
    pub fn plain(text: impl ToString) -> Self {
        Self { line: 0, content: Content::Scalar { text: text.to_string(), plain: true } }
    }

    /// Returns the text of a scalar.
    pub fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    /// Returns the items of a list. Any other node has none.
    pub fn items(&self) -> &[Node] {
        match &self.content {
            Content::List(items) => items,
            _ => &[],
        }
    }

    /// Returns the entries of a mapping. Any other node has none.
    pub fn entries(&self) -> &[Entry] {
        match &self.content {
            Content::Map(entries) => entries,
            _ => &[],
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().find(|entry| entry.key == key).map(|entry| &entry.value)
    }

    /// Returns the node at a dotted path such as `etcd.version`.
    pub fn at(&self, path: &str) -> Option<&Node> {
        path.split('.').try_fold(self, Self::get)
    }

    /// Returns the text of the scalar at a dotted path.
    pub fn text_at(&self, path: &str) -> Option<&str> {
        self.at(path)?.text()
    }

    /// Returns the items of the list at a dotted path, or none if there is no such list.
    pub fn items_at(&self, path: &str) -> &[Node] {
        self.at(path).map_or(&[], Node::items)
    }

    /// Returns the entries of the mapping at a dotted path, or none if there is no such mapping.
    pub fn entries_at(&self, path: &str) -> &[Entry] {
        self.at(path).map_or(&[], Node::entries)
    }

    /// Removes `key` from a mapping, and returns its value.
    pub fn take(&mut self, key: &str) -> Option<Node> {
        let Content::Map(entries) = &mut self.content else { return None };
        let index = entries.iter().position(|entry| entry.key == key)?;
        Some(entries.remove(index).value)
    }

    /// Removes the key at a dotted path, and any mapping on the way to that key that is then empty.
    pub fn remove_path(&mut self, path: &str) {
        let Content::Map(entries) = &mut self.content else { return };
        let Some((key, rest)) = path.split_once('.') else {
            entries.retain(|entry| entry.key != path);
            return;
        };
        for entry in entries.iter_mut().filter(|entry| entry.key == key) {
            entry.value.remove_path(rest);
        }
        entries.retain(|entry| entry.key != key || !entry.value.entries().is_empty());
    }

    /// Returns the line of the key at a dotted path. If that key is missing, returns the line of its nearest ancestor.
    pub fn line_of(&self, path: &str) -> usize {
        let (key, rest) = path.split_once('.').unwrap_or((path, ""));
        match self.entries().iter().find(|entry| entry.key == key) {
            Some(entry) if rest.is_empty() => entry.line,
            Some(entry) => entry.value.line_of(rest),
            None => self.line,
        }
    }

    pub fn is_null(&self) -> bool {
        let Content::Scalar { text, plain: true } = &self.content else { return false };
        matches!(text.as_str(), "" | "~" | "null" | "Null" | "NULL")
    }

    /// Converts the node without a schema, by inferring the type of each unquoted scalar.
    pub fn to_json(&self) -> Value {
        match &self.content {
            _ if self.is_null() => Value::Null,
            Content::Scalar { text, plain: false } => text.as_str().into(),
            Content::Scalar { text, plain: true } => infer_scalar(text),
            Content::List(items) => items.iter().map(Node::to_json).collect(),
            Content::Map(entries) => entries.iter().map(|entry| (entry.key.clone(), entry.value.to_json())).collect(),
        }
    }

    /// Returns the node on one line, for messages and reports.
    pub fn inline(&self) -> String {
        match &self.content {
            Content::Scalar { text, plain: true } => text.clone(),
            Content::Scalar { text, plain: false } => format!("{text:?}"),
            Content::List(items) => {
                let items: Vec<String> = items.iter().map(Node::inline).collect();
                format!("[{}]", items.join(", "))
            }
            Content::Map(entries) => {
                let entries: Vec<String> = entries.iter().map(Entry::inline).collect();
                format!("{{{}}}", entries.join(", "))
            }
        }
    }

    /// Returns how many bytes a copy of the node adds to a file's expanded size.
    pub fn expanded_bytes(&self) -> usize {
        let content_bytes: usize = match &self.content {
            Content::Scalar { text, .. } => text.len(),
            Content::List(items) => items.iter().map(Node::expanded_bytes).sum(),
            Content::Map(entries) => entries.iter().map(|entry| entry.key.len() + entry.value.expanded_bytes()).sum(),
        };
        BYTES_PER_NODE + content_bytes
    }

    /// Returns how many levels of values are nested in the node. A scalar has 0.
    pub fn depth(&self) -> usize {
        let children = self.items().iter().chain(self.entries().iter().map(|entry| &entry.value));
        children.map(|child| child.depth() + 1).max().unwrap_or(0)
    }
}

impl Entry {
    pub fn inline(&self) -> String {
        format!("{}: {}", self.key, self.value.inline())
    }
}

/// Numbers are read as Kubernetes reads them, so a file mode such as `0644` is octal.
fn infer_scalar(text: &str) -> Value {
    let octal_digits = text.strip_prefix("0o").or(text.strip_prefix('0'));
    if let Some(number) = octal_digits.and_then(|digits| u32::from_str_radix(digits, 8).ok()) {
        return number.into();
    }
    match text {
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        _ => text.parse().map_or_else(|_| text.into(), Value::Number),
    }
}
