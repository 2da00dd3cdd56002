//! Reads the Kubernetes objects that a step names, and finds its charts and kustomizations.

use crate::model::{Files, InstallStep, Kustomization, Manifest};
use crate::problem::Problems;
use crate::validate;
use crate::yaml::{self, Bundle, Node, Source, Values};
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

    /// Without `has_files`, nothing is looked for on disk.
    pub fn load_step(&self, step: &mut InstallStep, node: &Node, has_files: bool, problems: &mut Problems) {
        let line = node.line;
        match step {
            InstallStep::Run(command) => validate::command(command, line, problems),
            _ if !has_files => {}
            InstallStep::Apply(manifest) => self.load(manifest, TO_APPLY, line, problems),
            InstallStep::Delete(manifest) => self.load(manifest, TO_DELETE, line, problems),
            InstallStep::Helm(chart) if !chart.chart.contains("://") => {
                chart.files = self.find(&chart.chart, line, problems)
            }
            InstallStep::Kustomize(kustomization) => {
                let (names, rest): (Vec<&str>, _) = match &*kustomization {
                    Kustomization::Folder(folder) => (vec![folder], Default::default()),
                    Kustomization::Overlay(rest) => (
                        node.at("kustomize.resources")
                            .iter()
                            .flat_map(|list| list.items())
                            .flat_map(Node::text)
                            .collect(),
                        rest.clone(),
                    ),
                    Kustomization::Loaded { .. } => return,
                };
                if names.is_empty() {
                    problems.add(line, "`kustomize` needs a folder, or a list of `resources`");
                }
                let resources = names.iter().filter_map(|name| self.find(name, line, problems)).collect();
                *kustomization = Kustomization::Loaded { resources, rest };
            }
            InstallStep::Helm(_) | InstallStep::HelmUninstall(_) | InstallStep::Patch(_) | InstallStep::Wait(_) => {}
        }
    }

    /// What a built-in target names and does not have is the user's, and relative to the current folder.
    fn find(&self, name: &str, line: usize, problems: &mut Problems) -> Option<Files> {
        let path = match self.source.beside(name) {
            Source::Disk(path) => path,
            Source::Bundled(folder) => {
                let within = |path: &str| Some(path.strip_prefix(&folder)?.strip_prefix('/')?.to_owned());
                let texts: Vec<_> =
                    self.bundle.iter().filter_map(|(path, text)| Some((within(path)?, *text))).collect();
                if !texts.is_empty() {
                    return Some(Files::BuiltIn(texts));
                }
                name.into()
            }
        };
        if !path.exists() {
            problems.add(line, crate::yaml::missing(&path));
        }
        Some(Files::Disk(path))
    }

    fn read(&self, file: &str, needs: &[&str], line: usize, problems: &mut Problems) -> Vec<Value> {
        if problems.go_on().is_none() {
            return Vec::new();
        }
        let source = self.source.beside(file);
        let Ok(text) = source.read(self.bundle).map_err(|why| problems.add(line, why)) else { return Vec::new() };
        let name = source.to_string();
        let problems = &mut problems.within(&name);
        let Some(mut documents) = yaml::documents(&text, problems) else { return Vec::new() };
        if documents.is_empty() {
            problems.add(1, "the manifest has no objects");
        }
        documents.iter_mut().for_each(|document| self.values.fill(document, problems));
        documents.iter().for_each(crate::secrets::remember_in_node);
        documents.retain(|_| problems.go_on().is_some());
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
