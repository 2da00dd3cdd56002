//! Chooses the `kind` program that goes with a node image.

use super::{CATALOGUE, Images, can_build, packages};
use crate::host::command;
use anyhow::{Context, Result, ensure};
use quorate_spec::Version;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::process::Command;

/// From this release on, kind writes kubeadm's `v1beta4` for [`FIRST_KUBERNETES_WITH_V1BETA4`] and later.
const FIRST_KIND_WITH_V1BETA4: Version = Version::new_minor(0, 32);
const FIRST_KUBERNETES_WITH_V1BETA4: Version = Version::new_minor(1, 36);

impl Images {
    /// Returns the path of `kind`. A node image that Quorate built needs the catalogue's `kind`. For any other node image,
    /// the user's `kind` is preferred, unless it is too old for that Kubernetes.
    pub(crate) async fn kind_program(&self, node_is_built: bool, kubernetes: Option<Version>) -> Result<PathBuf> {
        let needs_newer = !node_is_built && kubernetes.is_some_and(|version| version >= FIRST_KUBERNETES_WITH_V1BETA4);
        if let Some(installed) = command::find("kind")
            && (!node_is_built || !can_build())
        {
            if !needs_newer || version_of(&installed).await? >= FIRST_KIND_WITH_V1BETA4 {
                return Ok(installed);
            }
            ensure!(
                can_build(),
                "Kubernetes {FIRST_KUBERNETES_WITH_V1BETA4} and later need kind {FIRST_KIND_WITH_V1BETA4} or later, and {} is older",
                installed.display()
            );
        }
        ensure!(can_build(), "`kind` is not installed, and there is no package of it for this platform");
        let origin = if needs_newer { &CATALOGUE.newer_kind } else { &CATALOGUE.node };
        Ok(packages::unpack(origin, &self.progress).await?.join("usr/bin/kind"))
    }
}

async fn version_of(kind: &Path) -> Result<Version> {
    let output = command::output(Command::new(kind).arg("version"), Duration::from_secs(30)).await?;
    let version = output.split_whitespace().find_map(Version::parse);
    version.with_context(|| format!("`{} version` gave no version: {output}", kind.display()))
}
