//! Applies an override, such as `--set etcd.version=3.5.16`, to a YAML tree.

use super::node::{Content, Entry, MAX_DEPTH, Node};
use crate::problem::Problems;

/// Sets `key` to `value`. If the file's `values` has an entry named `key`, that entry is set. Otherwise `key` is a
/// dotted path such as `etcd.version` or `steps.0.kill`. Mappings that are missing on the path are created.
pub(crate) fn assign(root: &mut Node, key: &str, value: Node, problems: &mut Problems) {
    let is_declared_value = root.get("values").is_some_and(|values| values.get(key).is_some());
    let path: Vec<&str> = if is_declared_value { vec!["values", key] } else { key.split('.').collect() };
    let line = value.line;
    if path.len() > MAX_DEPTH {
        problems.add(line, format!("a path can have at most {MAX_DEPTH} parts"));
        return;
    }
    match path.into_iter().try_fold(root, |node, part| child_or_insert(node, part, line)) {
        Ok(node) => *node = value,
        Err(reason) => problems.add(line, format!("cannot set `{key}`: {reason}")),
    }
}

/// Returns the item or the entry that `part` names. A missing entry is added, with a null value and this `line`.
fn child_or_insert<'a>(node: &'a mut Node, part: &str, line: usize) -> Result<&'a mut Node, String> {
    if node.is_null() {
        node.content = Content::Map(Vec::new());
    }
    match &mut node.content {
        Content::Scalar { text, .. } => {
            Err(format!("`{text}` has no `{part}`; set the whole value, as `{{{part}: ...}}`"))
        }
        Content::List(items) => {
            let item = part.parse().ok().and_then(|index: usize| items.get_mut(index));
            item.ok_or_else(|| format!("the list has no item `{part}`; items count from 0"))
        }
        Content::Map(entries) => {
            let index = entries.iter().position(|entry| entry.key == part).unwrap_or(entries.len());
            if index == entries.len() {
                entries.push(Entry { key: part.to_owned(), line, value: Node { line, ..Node::plain("") } });
            }
            Ok(&mut entries[index].value)
        }
    }
}
