//! `fixtures/images/catalogue.yaml`.

use crate::host::embedded;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::sync::LazyLock;

pub(crate) static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(|| {
    let documents = quorate_spec::parse_yaml("catalogue.yaml", embedded::text("images/catalogue.yaml"));
    serde_json::from_value(documents.expect("the catalogue is YAML").remove(0)).expect("the catalogue fits its type")
});

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Catalogue {
    pub channel: String,
    pub etcd: Releases,
    pub coredns: Releases,
    pub kubernetes: Releases,
    /// The official image of kube-apiserver, whose packages are those of `kubernetes`.
    pub apiserver: String,
    pub tools: Releases,
    pub node: Origin,
    pub helm: Origin,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Releases {
    pub default: String,
    /// The official image, with `{version}` in its tag.
    pub upstream: String,
    pub versions: BTreeMap<String, Origin>,
}

impl Releases {
    pub fn default_origin(&self) -> &Origin {
        &self.versions[&self.default]
    }
}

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
    fn every_default_is_listed_and_every_conda_file_is_of_its_version() {
        for releases in [&CATALOGUE.etcd, &CATALOGUE.coredns, &CATALOGUE.kubernetes, &CATALOGUE.tools] {
            assert!(releases.versions.contains_key(&releases.default));
            for (version, origin) in &releases.versions {
                let Origin::Conda(files) = origin else { continue };
                assert!(
                    files.iter().all(|one| one.file.contains(&format!("-{version}-")) && one.sha256.len() == 64),
                    "{version}"
                );
            }
        }
    }
}
