//! Where images come from: built from packages on first use, pulled under their official names, or named outright.

mod build;
mod catalogue;
mod of_steps;
mod packages;
mod program;
mod recipes;
mod rootfs;
mod store;

pub(crate) use catalogue::CATALOGUE;
pub(crate) use of_steps::{configured_image, exec_image};
pub(crate) use store::archive;

use crate::docker::Docker;
use crate::host::{Progress, command};
use anyhow::{Context, Result};
use catalogue::Releases;
use quorate_spec::{Plan, Source};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// No registry serves `localhost/`, so these names shadow nothing, and a mistaken pull goes nowhere.
pub(crate) const REPOSITORY: &str = "localhost/quorate";
/// In an image's name, it stands for the release.
const VERSION: &str = "{version}";
pub const OPERATOR_PROGRAM: &str = "quorate-operator";
pub const AGENT_PROGRAM: &str = "quorate-agent";
pub const SHAPER_PROGRAM: &str = "quorate-shaper";
pub const RELAY_PROGRAM: &str = "quorate-relay";
pub const OWN_PROGRAMS: [&str; 4] = [OPERATOR_PROGRAM, AGENT_PROGRAM, SHAPER_PROGRAM, RELAY_PROGRAM];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Component {
    Etcd,
    CoreDns,
    Node,
    Tools,
    /// The reference operator, and the lab's agent, shaper and relay.
    Operator,
    ApiServer,
}

impl Component {
    pub const ALL: [Self; 6] = [Self::Etcd, Self::CoreDns, Self::Node, Self::Tools, Self::Operator, Self::ApiServer];

    pub fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::CoreDns => "coredns",
            Self::Node => "node",
            Self::Tools => "tools",
            Self::Operator => "operator",
            Self::ApiServer => "apiserver",
        }
    }

    fn releases(self) -> Option<&'static Releases> {
        match self {
            Self::Etcd => Some(&CATALOGUE.etcd),
            Self::CoreDns => Some(&CATALOGUE.coredns),
            Self::Node | Self::ApiServer => Some(&CATALOGUE.kubernetes),
            Self::Tools => Some(&CATALOGUE.tools),
            Self::Operator => None,
        }
    }

    /// The versions that can be built from packages.
    pub fn versions(self) -> Vec<&'static str> {
        let mut versions: Vec<&str> =
            self.releases().into_iter().flat_map(|one| one.versions.keys()).map(String::as_str).collect();
        versions.sort_by_key(|version| version.split('.').map(|part| part.parse().unwrap_or(0)).collect::<Vec<u32>>());
        versions
    }

    /// `wanted` without a leading `v`, or the default.
    pub fn version(self, wanted: Option<&str>) -> &str {
        let default = self.releases().map_or(env!("CARGO_PKG_VERSION"), |releases| &releases.default);
        wanted.map_or(default, |version| version.trim_start_matches('v'))
    }
}

#[derive(Clone, Debug, Default)]
pub struct ImageSettings {
    /// Pull official images even where the catalogue has the version.
    pub upstream: bool,
    /// Goes before an official image's whole name.
    pub registry: Option<String>,
    /// Images to use instead: local, from a registry, or `archive:FILE`.
    pub named: BTreeMap<Component, String>,
}

impl ImageSettings {
    /// The name of a scenario's etcd image, if that is the same whichever version is asked for.
    pub fn fixed_etcd<'a>(&'a self, plan: &'a Plan) -> Option<&'a String> {
        plan.scenario.etcd.image.as_ref().or(self.named.get(&Component::Etcd)).filter(|name| !name.contains(VERSION))
    }

    /// The same for the nodes.
    pub fn fixed_node(&self) -> Option<&String> {
        self.named.get(&Component::Node).filter(|name| !name.contains(VERSION))
    }
}

pub(crate) fn tagged(name: &str) -> String {
    let has_tag = name.rsplit('/').next().is_some_and(|last| last.contains([':', '@']));
    format!("{name}{}", if has_tag { "" } else { ":latest" })
}

/// An image that Docker has, or with no ID one that a cluster is to pull.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    pub name: String,
    pub id: String,
}

impl std::fmt::Display for Image {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(format!("{} {}", self.name, self.id).trim_end())
    }
}

#[derive(Clone)]
pub struct Images {
    /// With none, images are only named, and the cluster pulls them.
    pub(crate) docker: Option<Docker>,
    pub(crate) settings: ImageSettings,
    pub(crate) progress: Progress,
}

/// The packages are for x86-64 Linux, and unpacking them takes apt.
pub(crate) fn can_build() -> bool {
    cfg!(all(target_os = "linux", target_arch = "x86_64")) && command::find("apt-get").is_some()
}

impl Images {
    pub(crate) fn docker(&self) -> Result<&Docker> {
        self.docker.as_ref().context("this needs Docker, which a user's cluster has only with `--kind-cluster`")
    }

    pub async fn get(&self, component: Component, version: Option<&str>) -> Result<Image> {
        if let Some(name) = self.settings.named.get(&component) {
            return self.named(&name.replace(VERSION, component.version(version)), &Source::command_line()).await;
        }
        let version = component.version(version);
        let Some(releases) = component.releases() else { return self.built(component, version, None).await };
        // The tools have no official image, so they are built wherever they can be.
        let build = self.docker.is_some() && can_build() && (!self.settings.upstream || component == Component::Tools);
        if let Some(origin) = releases.versions.get(version).filter(|_| build) {
            return self.built(component, version, Some(origin)).await;
        }
        let prefix = self
            .settings
            .registry
            .as_ref()
            .map_or(String::new(), |prefix| format!("{}/", prefix.trim_end_matches('/')));
        let upstream = if component == Component::ApiServer { &CATALOGUE.apiserver } else { &releases.upstream };
        self.pulled(&(prefix + &upstream.replace(VERSION, version))).await.with_context(|| {
            format!("cannot get {} {version} (the catalogue has {})", component.name(), component.versions().join(", "))
        })
    }

    pub async fn etcd_of(&self, plan: &Plan) -> Result<Image> {
        self.etcd_at(plan, plan.scenario.etcd.version.as_deref()).await
    }

    pub(crate) async fn etcd_at(&self, plan: &Plan, version: Option<&str>) -> Result<Image> {
        match &plan.scenario.etcd.image {
            Some(name) => self.named(&name.replace(VERSION, Component::Etcd.version(version)), &plan.source).await,
            None => self.get(Component::Etcd, version).await,
        }
    }

    /// An image named outright. An `archive:` path is relative to `from`.
    pub(crate) async fn named(&self, name: &str, from: &Source) -> Result<Image> {
        match name.strip_prefix("archive:") {
            Some(path) => store::load(self.docker()?, Path::new(&from.beside(path).to_string())).await,
            None => self.pulled(&tagged(name)).await,
        }
    }

    /// `None` if Docker does not have it.
    pub async fn local(&self, name: &str) -> Result<Option<Image>> {
        store::find(self.docker()?, name).await
    }

    pub(crate) async fn pulled(&self, name: &str) -> Result<Image> {
        match &self.docker {
            Some(docker) => store::find_or_pull(docker, name, &self.progress).await,
            None => Ok(Image { name: name.to_owned(), id: String::new() }),
        }
    }

    /// The user's `helm` if there is one, and otherwise the catalogue's.
    pub(crate) async fn helm_program(&self) -> Result<PathBuf> {
        match command::find("helm") {
            Some(installed) => Ok(installed),
            None if can_build() => Ok(packages::unpacked(&CATALOGUE.helm, &self.progress).await?.join("bin/helm")),
            None => anyhow::bail!("`helm` is not installed, and there is no package of it for this platform"),
        }
    }

    /// The `kind` program: the catalogue's beside our own node image, and otherwise the user's if there is one.
    pub(crate) async fn kind_program(&self, own_node: bool) -> Result<PathBuf> {
        match command::find("kind") {
            Some(installed) if !own_node || !can_build() => Ok(installed),
            _ if can_build() => Ok(packages::unpacked(&CATALOGUE.node, &self.progress).await?.join("usr/bin/kind")),
            _ => anyhow::bail!("`kind` is not installed, and there is no package of it for this platform"),
        }
    }

    /// The folder of a `kubectl` that suits this Kubernetes version, if the catalogue has one.
    pub(crate) async fn kubectl_folder(&self, version: &str) -> Result<Option<PathBuf>> {
        let origin = CATALOGUE.kubernetes.versions.get(version).filter(|_| can_build() && !self.settings.upstream);
        let Some(origin) = origin else { return Ok(None) };
        Ok(Some(packages::unpacked(origin, &self.progress).await?.join("bin")))
    }
}
