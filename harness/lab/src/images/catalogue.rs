//! The contents of `fixtures/images/catalogue.yaml`, which lists the packages that each image is built from.

use crate::host::embedded;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::sync::LazyLock;

pub(crate) static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(|| {
    let documents = quorate_spec::parse_yaml("catalogue.yaml", embedded::text("images/catalogue.yaml"));
    let document = documents.expect("the catalogue is valid YAML").remove(0);
    serde_json::from_value(document).expect("the catalogue matches its type")
});

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Catalogue {
    /// The conda channel that every [`CondaFile`] is downloaded from.
    pub channel: String,
    pub etcd: Releases,
    pub coredns: Releases,
    pub kubernetes: Releases,
    /// The name of kube-apiserver's official image. When that image is built instead, it uses the `kubernetes` packages.
    pub apiserver: String,
    pub tools: Releases,
    pub disk_tools: Releases,
    pub s3: Releases,
    /// The node's operating system, and the `kind` program.
    pub node: Origin,
    /// A `kind` that writes kubeadm's `v1beta4`.
    pub newer_kind: Origin,
    pub helm: Origin,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Releases {
    /// The default version.
    pub default: String,
    /// The name of the official image, with `{version}` in its tag.
    pub upstream: String,
    /// Releases that have an official image and no packages, oldest first. All are newer than `versions`.
    #[serde(default)]
    pub official: Vec<String>,
    pub versions: BTreeMap<String, Origin>,
}

impl Releases {
    pub fn default_origin(&self) -> &Origin {
        &self.versions[&self.default]
    }
}

/// The packages that provide one version of a component.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) enum Origin {
    Debian { suite: String, packages: Vec<String> },
    Conda(Vec<CondaFile>),
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CondaFile {
    pub file: String,
    pub sha256: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_default_version_is_listed_and_every_conda_file_matches_its_version() {
        for releases in [&CATALOGUE.etcd, &CATALOGUE.coredns, &CATALOGUE.kubernetes, &CATALOGUE.tools] {
            assert!(releases.versions.contains_key(&releases.default));
            for (version, origin) in &releases.versions {
                let Origin::Conda(files) = origin else { continue };
                for CondaFile { file, sha256 } in files {
                    assert!(file.contains(&format!("-{version}-")), "{file} is listed under {version}");
                    assert_eq!(sha256.len(), 64, "{file}");
                }
            }
        }
    }
}
