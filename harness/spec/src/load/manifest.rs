//! Reads the Kubernetes objects that a step names, and finds its charts and kustomizations.

use crate::model::{Files, InstallStep, Kustomization, Manifest};
use crate::problem::Problems;
use crate::yaml::{Bundle, Node, Source, Values, missing_file_message, parse_documents};
use crate::{secrets, validate};
use serde_json::{Map, Value};
use std::path::PathBuf;

/// The dotted paths that an object must have in order to be applied.
pub(super) const KEYS_TO_APPLY: &[&str] = &["apiVersion", "kind", "metadata.name"];
/// The dotted paths that an object must have in order to be deleted.
pub(super) const KEYS_TO_DELETE: &[&str] = &["kind", "metadata.name"];

/// What is needed to read the files that a scenario or a target refers to.
pub(super) struct LoadContext<'a> {
    /// The file that contains the references. Paths are relative to its folder.
    pub source: &'a Source,
    pub bundle: &'a Bundle,
    pub values: &'a Values,
}

impl LoadContext<'_> {
    /// Turns `manifest`, which is named on `line`, into [`Manifest::Loaded`]. Each object must have `required_keys`.
    pub fn load_manifest(&self, manifest: &mut Manifest, required_keys: &[&str], line: usize, problems: &mut Problems) {
        let objects = match manifest {
            Manifest::File(file) => self.read_objects(file, required_keys, line, problems).unwrap_or_default(),
            Manifest::Object(fields) => {
                let object = Value::Object(fields.clone());
                check_keys(&object, required_keys, line, problems);
                vec![object]
            }
            Manifest::Loaded(_) => return,
        };
        *manifest = Manifest::Loaded(objects);
    }

    /// Loads a manifest that the user supplies. If a built-in target names it, its path is relative to the current
    /// folder.
    pub fn load_supplied_manifest(&self, manifest: &mut Manifest, line: usize, problems: &mut Problems) {
        let command_line = Source::command_line();
        let source = if matches!(self.source, Source::Bundled(_)) { &command_line } else { self.source };
        LoadContext { source, ..*self }.load_manifest(manifest, KEYS_TO_APPLY, line, problems);
    }

    /// Validates a step of a target. If `read_files` is true, also reads or finds the files that the step names.
    pub fn load_install_step(&self, step: &mut InstallStep, node: &Node, read_files: bool, problems: &mut Problems) {
        let line = node.line;
        match step {
            InstallStep::Run(command) => validate::check_command(command, line, problems),
            _ if !read_files => {}
            InstallStep::Apply(manifest) => self.load_manifest(manifest, KEYS_TO_APPLY, line, problems),
            InstallStep::Delete(manifest) => self.load_manifest(manifest, KEYS_TO_DELETE, line, problems),
            InstallStep::Helm(chart) if !chart.chart.contains("://") => {
                chart.files = Some(self.find_files(&chart.chart, line, problems));
            }
            InstallStep::Kustomize(kustomization) => self.load_kustomization(kustomization, node, problems),
            InstallStep::Helm(_) | InstallStep::HelmUninstall(_) | InstallStep::Patch(_) | InstallStep::Wait(_) => {}
        }
    }

    fn load_kustomization(&self, kustomization: &mut Kustomization, node: &Node, problems: &mut Problems) {
        let mut fields = Map::new();
        let paths: Vec<&str> = match &*kustomization {
            Kustomization::Folder(folder) => vec![folder],
            Kustomization::Overlay(overlay) => {
                fields = overlay.clone();
                node.items_at("kustomize.resources").iter().filter_map(Node::text).collect()
            }
            Kustomization::Loaded { .. } => return,
        };
        if paths.is_empty() {
            problems.add(node.line, "`kustomize` needs a folder, or a list of `resources`");
        }
        let resources = paths.iter().map(|path| self.find_files(path, node.line, problems)).collect();
        *kustomization = Kustomization::Loaded { resources, rest: fields };
    }

    /// Finds a chart or a kustomization. If a built-in target names a path that is not built in, the user must supply
    /// the files, and the path is relative to the current folder.
    fn find_files(&self, reference: &str, line: usize, problems: &mut Problems) -> Files {
        let path = match self.source.resolve(reference) {
            Source::Disk(path) => path,
            Source::Bundled(folder) => {
                let files = self.built_in_files_under(&folder);
                if !files.is_empty() {
                    return Files::BuiltIn(files);
                }
                PathBuf::from(reference)
            }
        };
        if !path.exists() {
            problems.add(line, missing_file_message(&path));
        }
        Files::Disk(path)
    }

    /// Returns each file's path relative to `folder`, and its text.
    fn built_in_files_under(&self, folder: &str) -> Vec<(String, &'static str)> {
        let prefix = format!("{folder}/");
        self.bundle.iter().filter_map(|(path, text)| Some((path.strip_prefix(&prefix)?.to_owned(), *text))).collect()
    }

    fn read_objects(
        &self,
        file: &str,
        required_keys: &[&str],
        line: usize,
        problems: &mut Problems,
    ) -> Option<Vec<Value>> {
        problems.check_limits()?;
        let source = self.source.resolve(file);
        let text = problems.ok_or_report(line, source.read(self.bundle))?;
        let file_name = source.to_string();
        let problems = &mut problems.for_file(&file_name);
        let mut documents = parse_documents(&text, problems)?;
        if documents.is_empty() {
            problems.add(1, "the manifest has no objects");
        }
        for document in &mut documents {
            self.values.substitute(document, problems);
        }
        documents.iter().for_each(secrets::remember_in_node);
        problems.check_limits()?;

        let mut objects = Vec::new();
        for node in documents.iter().flat_map(objects_in) {
            let object = node.to_json();
            check_keys(&object, required_keys, node.line, problems);
            objects.push(object);
        }
        Some(objects)
    }
}

/// Returns the items of a `kind: List`, or else the document itself.
fn objects_in(document: &Node) -> &[Node] {
    if document.text_at("kind") == Some("List") { document.items_at("items") } else { std::slice::from_ref(document) }
}

fn check_keys(object: &Value, required_keys: &[&str], line: usize, problems: &mut Problems) {
    for path in required_keys {
        let value = path.split('.').fold(object, |parent, key| &parent[key]);
        if !value.is_string() {
            problems.add(line, format!("this Kubernetes object has no `{path}`; add one"));
        }
    }
}
