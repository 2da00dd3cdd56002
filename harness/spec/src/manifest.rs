//! Reads the Kubernetes objects that a step names.

use crate::node::{self, Node};
use crate::problem::Problems;
use crate::values::Values;
use crate::{Bundle, Manifest, Source};
use serde_json::Value;

/// What a file's references to other files are read with.
pub(crate) struct Surroundings<'a> {
    pub source: &'a Source,
    pub bundle: &'a Bundle,
    pub values: &'a Values,
}

impl Surroundings<'_> {
    /// Turns `manifest`, named on `line`, into its objects. Each must have the fields at the dotted paths in `needs`.
    pub fn load(&self, manifest: &mut Manifest, needs: &[&str], line: usize, problems: &mut Problems) {
        let objects = match manifest {
            Manifest::File(file) => self.read(file, needs, line, problems),
            Manifest::Object(fields) => {
                let object = Value::Object(fields.clone());
                check(&object, needs, line, problems);
                vec![object]
            }
            Manifest::Loaded(_) => return,
        };
        *manifest = Manifest::Loaded(objects);
    }

    fn read(&self, file: &str, needs: &[&str], line: usize, problems: &mut Problems) -> Vec<Value> {
        let source = self.source.beside(file);
        let Ok(text) = source.read(self.bundle).map_err(|why| problems.add(line, why)) else { return Vec::new() };
        let name = source.to_string();
        let problems = &mut problems.within(&name);
        let Some(mut documents) = node::documents(&text, problems) else { return Vec::new() };
        if documents.is_empty() {
            problems.add(1, "the manifest has no objects");
        }
        documents.iter_mut().for_each(|document| self.values.fill(document, problems));
        let objects = documents.iter().flat_map(|document| match document.get("kind").and_then(Node::text) {
            Some("List") => document.get("items").map_or(&[][..], Node::items),
            _ => std::slice::from_ref(document),
        });
        objects.inspect(|node| check(&node.to_json(), needs, node.line, problems)).map(Node::to_json).collect()
    }
}

pub(crate) const TO_APPLY: &[&str] = &["apiVersion", "kind", "metadata.name"];
pub(crate) const TO_DELETE: &[&str] = &["kind", "metadata.name"];

fn check(object: &Value, needs: &[&str], line: usize, problems: &mut Problems) {
    for path in needs {
        if !path.split('.').fold(object, |value, key| &value[key]).is_string() {
            problems.add(line, format!("this Kubernetes object has no `{path}`; add one"));
        }
    }
}
