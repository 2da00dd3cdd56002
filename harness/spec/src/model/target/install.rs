//! The steps by which a target is installed and asked for things.

use crate::model::{Manifest, Patch};
use crate::value::Span;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use std::path::PathBuf;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub enum InstallStep {
    /// Applies a manifest: a file, or one object written in place.
    Apply(Manifest),
    Patch(Patch),
    /// Deletes a manifest's objects, and waits until they are gone. An object needs only its kind and name.
    Delete(Manifest),
    /// Applies what kustomize makes of a folder, or of a kustomization that is written in place.
    Kustomize(Kustomization),
    /// Installs or upgrades a release of a Helm chart.
    Helm(Chart),
    /// Removes the Helm release of this name from the scenario's namespace.
    HelmUninstall(String),
    /// Waits until an object exists and has a condition.
    Wait(ObjectWait),
    /// Runs a program in the target file's folder, with `KUBECONFIG` set and the lab's `kubectl` on its `PATH`.
    Run(Vec<String>),
}

impl InstallStep {
    /// What another program reads for this step.
    pub fn files(&self) -> &[Files] {
        match self {
            Self::Kustomize(Kustomization::Loaded { resources, .. }) => resources,
            Self::Helm(chart) => chart.files.as_slice(),
            _ => &[],
        }
    }
}

/// A file or folder for another program to read.
#[derive(Clone, Debug)]
pub enum Files {
    Disk(PathBuf),
    /// The texts in a folder, by their paths in it.
    BuiltIn(Vec<(String, &'static str)>),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Kustomization {
    Folder(String),
    Overlay(Map<String, Value>),
    /// What loading turns both into.
    #[serde(skip)]
    Loaded {
        resources: Vec<Files>,
        rest: Map<String, Value>,
    },
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Chart {
    /// A folder, a packed chart, or a URL such as `oci://HOST/CHART:VERSION`.
    pub chart: String,
    pub release: String,
    /// The default is the scenario's.
    pub namespace: Option<String>,
    #[serde(default)]
    pub values: Map<String, Value>,
    /// Found by loading, unless `chart` is a URL.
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
    /// The default is two minutes.
    pub within: Option<Span>,
}
