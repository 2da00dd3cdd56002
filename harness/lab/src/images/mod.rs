//! Provides the container images that labs run. An image is built from packages on first use, pulled under its official
//! name, or chosen by the user.

mod build;
mod catalogue;
mod debian;
mod disk_tools_recipe;
mod kind_program;
mod names;
mod of_steps;
mod packages;
mod program;
mod recipes;
mod rootfs;
mod s3_recipe;
mod store;

pub(crate) use catalogue::CATALOGUE;
pub(crate) use names::{digest_of, tagged, without_ignored_tag};
pub(crate) use of_steps::{configured_image, exec_image};
pub(crate) use packages::{check_debian_packages, needed_debian_packages};
pub(crate) use store::{archive, name_in_archive, platform_of};

use crate::docker::Docker;
use crate::host::cache::{self, LockMode};
use crate::host::{Progress, command, platform};
use anyhow::{Context, Result};
use build::PackageMoved;
use catalogue::{Origin, Releases};
use quorate_spec::{Plan, Source, Version};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The prefix of the images that Quorate builds. No public registry serves `localhost/`, so these names cannot be confused
/// with real images, and an accidental pull fails.
pub(crate) const REPOSITORY: &str = "localhost/quorate";
/// In an image's name, this is replaced by the requested version.
const VERSION_PLACEHOLDER: &str = "{version}";
pub const OPERATOR_PROGRAM: &str = "quorate-operator";
pub const AGENT_PROGRAM: &str = "quorate-agent";
pub const SHAPER_PROGRAM: &str = "quorate-shaper";
pub const RELAY_PROGRAM: &str = "quorate-relay";
/// The names under which Quorate's own executable acts as another program. The first is its image's entrypoint.
pub const OWN_PROGRAMS: [&str; 4] = [OPERATOR_PROGRAM, AGENT_PROGRAM, SHAPER_PROGRAM, RELAY_PROGRAM];

/// A part of a lab that has its own image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Component {
    Etcd,
    CoreDns,
    /// A kind node.
    Node,
    /// The shell and the programs that inject faults.
    Tools,
    /// Quorate's own programs: the reference operator, the node agent, the traffic shaper and the relay.
    Operator,
    ApiServer,
    /// The S3 store, and its client `mc`.
    S3,
    /// Makes and mounts the disks of a scenario that cuts the power.
    #[strum(serialize = "disk-tools")]
    DiskTools,
    /// Enforces NetworkPolicies in a kind lab. Only the user can supply it, so it is not in [`Self::ALL`].
    #[strum(serialize = "kube-router")]
    KubeRouter,
}

impl Component {
    pub const ALL: [Self; 8] = [
        Self::Etcd,
        Self::CoreDns,
        Self::Node,
        Self::Tools,
        Self::Operator,
        Self::ApiServer,
        Self::S3,
        Self::DiskTools,
    ];

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Returns the component's entry in the catalogue. Quorate's own programs have none.
    fn releases(self) -> Option<&'static Releases> {
        match self {
            Self::Etcd => Some(&CATALOGUE.etcd),
            Self::CoreDns => Some(&CATALOGUE.coredns),
            Self::Node | Self::ApiServer => Some(&CATALOGUE.kubernetes),
            Self::Tools => Some(&CATALOGUE.tools),
            Self::DiskTools => Some(&CATALOGUE.disk_tools),
            Self::S3 => Some(&CATALOGUE.s3),
            Self::Operator | Self::KubeRouter => None,
        }
    }

    /// Returns the versions that can be built from packages, oldest first.
    pub fn versions(self) -> Vec<&'static str> {
        let Some(releases) = self.releases() else { return Vec::new() };
        let mut versions: Vec<&str> = releases.versions.keys().map(String::as_str).collect();
        versions.sort_by_key(|version| Version::parse(version));
        versions
    }

    /// Returns the versions that the catalogue knows only as official images, oldest first.
    pub fn official_versions(self) -> Vec<&'static str> {
        self.releases().iter().flat_map(|releases| &releases.official).map(String::as_str).collect()
    }

    /// Expands a minor version such as `1.33` to the catalogue's newest patch release of it.
    pub fn full_version(self, version: &str) -> String {
        let version = Version::strip_v(version.trim());
        let mut known = self.versions().into_iter().chain(self.official_versions());
        known.rfind(|known| known.starts_with(&format!("{version}."))).unwrap_or(version).to_owned()
    }

    /// Returns `requested` without a leading `v`, or the default version if none is requested.
    pub fn version(self, requested: Option<&str>) -> &str {
        let default = self.releases().map_or(env!("CARGO_PKG_VERSION"), |releases| &releases.default);
        requested.map_or(default, Version::strip_v)
    }
}

#[derive(Clone, Debug, Default)]
pub struct ImageSettings {
    /// Pull official images, even for versions that could be built from packages.
    pub upstream: bool,
    /// A prefix for the full name of every official image, such as a mirror's address.
    pub registry: Option<String>,
    /// The images that the user chose. Each is a local image, an image in a registry, or `archive:FILE`.
    pub named: BTreeMap<Component, String>,
}

impl ImageSettings {
    /// Returns the name of the etcd image that the scenario or the user chose, unless the name depends on the version.
    pub fn fixed_etcd<'a>(&'a self, plan: &'a Plan) -> Option<&'a String> {
        let chosen = plan.scenario.etcd.image.as_ref().or(self.named.get(&Component::Etcd));
        chosen.filter(|name| !name.contains(VERSION_PLACEHOLDER))
    }

    /// Returns the name of the node image that the user chose, unless the name depends on the version.
    pub fn fixed_node(&self) -> Option<&String> {
        self.named.get(&Component::Node).filter(|name| !name.contains(VERSION_PLACEHOLDER))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    pub name: String,
    /// Docker's ID for the image. It is empty if the image is not local, and a cluster will pull it by name.
    pub id: String,
}

impl std::fmt::Display for Image {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(format!("{} {}", self.name, self.id).trim_end())
    }
}

#[derive(Clone)]
pub struct Images {
    /// `None` for a user's cluster whose nodes are not containers of the local Docker. That cluster pulls its own images.
    pub(crate) docker: Option<Docker>,
    pub(crate) settings: ImageSettings,
    pub(crate) progress: Progress,
}

/// True if this machine can build images. The packages are for x86-64 Linux, and unpacking them needs apt.
pub(crate) fn can_build() -> bool {
    platform::IS_LINUX_ON_X86_64 && command::find("apt-get").is_some()
}

impl Images {
    pub(crate) fn docker(&self) -> Result<&Docker> {
        self.docker.as_ref().context("this needs Docker, which a user's cluster has only with `--kind-cluster`")
    }

    /// Returns the image of `component`, and builds or pulls it if necessary. `None` asks for the default version.
    pub async fn get(&self, component: Component, version: Option<&str>) -> Result<Image> {
        let version = component.version(version);
        if let Some(name) = self.settings.named.get(&component) {
            return self.named(&name.replace(VERSION_PLACEHOLDER, version), &Source::command_line()).await;
        }
        anyhow::ensure!(
            component != Component::KubeRouter,
            "Quorate has no kube-router; use `--image kube-router=IMAGE`"
        );
        let Some(releases) = component.releases() else { return self.built(component, version, None).await };
        // The tools have no official image, so they are built even with `--images upstream`.
        let prefers_build = !self.settings.upstream || component == Component::Tools;
        let mut catalogue = format!("the catalogue has {}", component.versions().join(", "));
        if let Some(origin) = releases.versions.get(version)
            && prefers_build
            && self.docker.is_some()
            && can_build()
        {
            let built = self.built(component, version, Some(origin)).await;
            let Some(moved) = built.as_ref().err().and_then(anyhow::Error::downcast_ref::<PackageMoved>) else {
                return built;
            };
            self.progress.say(format!("{moved}, so etcd {version} comes from its official image"));
            catalogue = format!("{moved}; name an image with `--image etcd=IMAGE`, or a mirror with `--registry`");
        }
        let template = if component == Component::ApiServer { &CATALOGUE.apiserver } else { &releases.upstream };
        let official_name = template.replace(VERSION_PLACEHOLDER, version);
        let name = match &self.settings.registry {
            Some(registry) => format!("{}/{official_name}", registry.trim_end_matches('/')),
            None => official_name,
        };
        self.pulled(&name).await.with_context(|| format!("cannot get {} {version} ({catalogue})", component.name()))
    }

    async fn built(&self, component: Component, version: &str, origin: Option<&Origin>) -> Result<Image> {
        let build = build::Build::new(component, version, origin)?;
        build.find_or_run(self.docker()?, &self.progress).await
    }

    /// Returns the etcd image that a scenario starts with.
    pub async fn etcd_of(&self, plan: &Plan) -> Result<Image> {
        self.etcd_at(plan, plan.scenario.etcd.version.as_deref()).await
    }

    /// Returns the scenario's etcd image for `version`, such as the version that it upgrades to.
    pub(crate) async fn etcd_at(&self, plan: &Plan, version: Option<&str>) -> Result<Image> {
        match &plan.scenario.etcd.image {
            Some(name) => {
                self.named(&name.replace(VERSION_PLACEHOLDER, Component::Etcd.version(version)), &plan.source).await
            }
            None => self.get(Component::Etcd, version).await,
        }
    }

    /// Returns an image that the user named. The path in `archive:PATH` is relative to the file `source`.
    pub(crate) async fn named(&self, name: &str, source: &Source) -> Result<Image> {
        match name.strip_prefix("archive:") {
            Some(path) => {
                // Two archives may use one tag, and an image's ID is found by its tag.
                let _lock = cache::lock("load-archive", LockMode::Exclusive, || ()).await?;
                store::load(self.docker()?, Path::new(&source.resolve(path).to_string())).await
            }
            None => self.pulled(&tagged(name)).await,
        }
    }

    /// Returns the image with this name, or `None` if Docker does not have it.
    pub async fn local(&self, name: &str) -> Result<Option<Image>> {
        store::find(self.docker()?, name).await
    }

    /// Returns the image with this name, and pulls it if Docker does not have it.
    pub(crate) async fn pulled(&self, name: &str) -> Result<Image> {
        match &self.docker {
            Some(docker) => store::find_or_pull(docker, name, &self.progress).await,
            None => Ok(Image { name: name.to_owned(), id: String::new() }),
        }
    }

    /// Removes the temporary images that interrupted builds left behind.
    pub(crate) async fn remove_drafts(&self) -> Result<()> {
        build::remove_drafts(self.docker()?).await
    }

    /// Returns the path of the user's `helm`, or else of the catalogue's.
    pub(crate) async fn helm_program(&self) -> Result<PathBuf> {
        match command::find("helm") {
            Some(installed) => Ok(installed),
            None if can_build() => Ok(packages::unpack(&CATALOGUE.helm, &self.progress).await?.join("bin/helm")),
            None => anyhow::bail!("`helm` is not installed, and there is no package of it for this platform"),
        }
    }

    /// Returns the folder that holds the `kubectl` for this Kubernetes version, or `None` if no package is to be used.
    pub(crate) async fn kubectl_folder(&self, version: &str) -> Result<Option<PathBuf>> {
        if !can_build() || self.settings.upstream {
            return Ok(None);
        }
        let version = kubectl_version(version, command::find("kubectl").is_some());
        let Some(origin) = CATALOGUE.kubernetes.versions.get(version) else { return Ok(None) };
        Ok(Some(packages::unpack(origin, &self.progress).await?.join("bin")))
    }
}

/// Returns the version of `kubectl` to use with a cluster. Releases after the default one have no package, so they get the
/// default `kubectl`, unless the user has installed one.
fn kubectl_version(cluster: &str, is_installed: bool) -> &str {
    let default = Component::Node.version(None);
    if !is_installed && Version::parse(cluster) > Version::parse(default) { default } else { cluster }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_with_only_an_official_image_gets_the_default_kubectl_unless_one_is_installed() {
        for version in Component::Node.official_versions() {
            assert_eq!(kubectl_version(version, false), CATALOGUE.kubernetes.default);
            assert_eq!(kubectl_version(version, true), version);
        }
        for version in Component::Node.versions() {
            assert_eq!(kubectl_version(version, false), version);
        }
    }
}
