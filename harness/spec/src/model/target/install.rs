//! The steps of a target file, which install the target and operate its cluster.

use crate::model::{Manifest, Patch};
use crate::value::Span;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use std::path::PathBuf;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub enum InstallStep {
    /// Applies a manifest: a file, or one object written inline.
    Apply(Manifest),
    Patch(Patch),
    /// Deletes a manifest's objects, and waits until they are gone. An object needs only its kind and name.
    Delete(Manifest),
    /// Applies the output of kustomize for a folder, or for a kustomization written inline.
    Kustomize(Kustomization),
    /// Installs or upgrades a release of a Helm chart.
    Helm(Chart),
    /// Removes the Helm release of this name from the scenario's namespace.
    HelmUninstall(String),
    /// Waits until an object exists and its status condition is true.
    Wait(ObjectWait),
    /// Runs a program in the target file's folder, with `KUBECONFIG` set and the lab's `kubectl` on its `PATH`.
    Run(Vec<String>),
}

impl InstallStep {
    /// Returns the files that kustomize or Helm reads for this step.
    pub fn files(&self) -> &[Files] {
        match self {
            Self::Kustomize(Kustomization::Loaded { resources, .. }) => resources,
            Self::Helm(chart) => chart.files.as_slice(),
            _ => &[],
        }
    }
}

/// A file or a folder for kustomize or Helm to read.
#[derive(Clone, Debug)]
pub enum Files {
    Disk(PathBuf),
    /// The files of a built-in folder: each one's path relative to the folder, and its text.
    BuiltIn(Vec<(String, &'static str)>),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Kustomization {
    Folder(String),
    Overlay(Map<String, Value>),
    /// Loading turns `Folder` and `Overlay` into this.
    #[serde(skip)]
    Loaded {
        resources: Vec<Files>,
        /// The fields of an inline kustomization, as they were written.
        rest: Map<String, Value>,
    },
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Chart {
    /// A folder, a packaged chart, or a URL such as `oci://HOST/CHART:VERSION`.
    pub chart: String,
    pub release: String,
    /// The default is the scenario's namespace.
    pub namespace: Option<String>,
    #[serde(default)]
    pub values: Map<String, Value>,
    /// The chart's files, which loading finds. `None` if `chart` is a URL.
    #[serde(skip)]
    pub files: Option<Files>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Condition")]
pub struct ObjectWait {
    pub kind: String,
    pub name: String,
    pub namespace: Option<String>,
    /// The type of a status condition that must be true, such as `Available`.
    pub condition: Option<String>,
    /// The time limit. The default is 2 minutes.
    pub within: Option<Span>,
}
