//! Where images come from: built from packages on first use, pulled under their official names, or named outright.

mod catalogue;
mod packages;
mod program;
mod recipes;
mod rootfs;
mod store;

pub(crate) use catalogue::CATALOGUE;
pub(crate) use store::archive;

use crate::cache::{self, Hold};
use crate::docker::Docker;
use crate::{Progress, command, embedded};
use anyhow::{Context, Result, ensure};
use catalogue::{Origin, Releases};
use quorate_spec::{Plan, Source};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use testcontainers::bollard::{models::ContainerConfig, query_parameters as query};

/// No registry serves `localhost/`, so these names shadow nothing, and a mistaken pull goes nowhere.
pub(crate) const REPOSITORY: &str = "localhost/quorate";
pub const OPERATOR_PROGRAM: &str = "quorate-operator";
pub const AGENT_PROGRAM: &str = "quorate-agent";
const OWN_PROGRAMS: [&str; 2] = [OPERATOR_PROGRAM, AGENT_PROGRAM];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Component {
    Etcd,
    CoreDns,
    Node,
    Tools,
    /// The reference operator, and the lab's agent.
    Operator,
}

impl Component {
    pub const ALL: [Self; 5] = [Self::Etcd, Self::CoreDns, Self::Node, Self::Tools, Self::Operator];

    pub fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::CoreDns => "coredns",
            Self::Node => "node",
            Self::Tools => "tools",
            Self::Operator => "operator",
        }
    }

    fn releases(self) -> Option<&'static Releases> {
        match self {
            Self::Etcd => Some(&CATALOGUE.etcd),
            Self::CoreDns => Some(&CATALOGUE.coredns),
            Self::Node => Some(&CATALOGUE.kubernetes),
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

/// An image that Docker has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    pub name: String,
    pub id: String,
}

#[derive(Clone)]
pub struct Images {
    pub(crate) docker: Docker,
    pub(crate) settings: ImageSettings,
    pub(crate) progress: Progress,
}

/// The packages are for x86-64 Linux, and unpacking them takes apt.
pub(crate) fn can_build() -> bool {
    cfg!(all(target_os = "linux", target_arch = "x86_64")) && command::find("apt-get").is_some()
}

impl Images {
    pub async fn get(&self, component: Component, version: Option<&str>) -> Result<Image> {
        if let Some(name) = self.settings.named.get(&component) {
            return self.named(name, &Source::command_line()).await;
        }
        let version = component.version(version);
        let Some(releases) = component.releases() else { return self.built(component, version, None).await };
        // The tools have no official image, so they are built wherever they can be.
        let build = can_build() && (!self.settings.upstream || component == Component::Tools);
        if let Some(origin) = releases.versions.get(version).filter(|_| build) {
            return self.built(component, version, Some(origin)).await;
        }
        let prefix = self
            .settings
            .registry
            .as_ref()
            .map_or(String::new(), |prefix| format!("{}/", prefix.trim_end_matches('/')));
        let pulled = store::find_or_pull(
            &self.docker,
            &(prefix + &releases.upstream.replace("{version}", version)),
            &self.progress,
        )
        .await;
        pulled.with_context(|| {
            format!("cannot get {} {version} (the catalogue has {})", component.name(), component.versions().join(", "))
        })
    }

    pub async fn etcd_of(&self, plan: &Plan) -> Result<Image> {
        match &plan.scenario.etcd.image {
            Some(name) => self.named(name, &plan.source).await,
            None => self.get(Component::Etcd, plan.scenario.etcd.version.as_deref()).await,
        }
    }

    /// An image named outright. An `archive:` path is relative to `from`.
    pub(crate) async fn named(&self, name: &str, from: &Source) -> Result<Image> {
        match name.strip_prefix("archive:") {
            Some(path) => store::load(&self.docker, Path::new(&from.beside(path).to_string())).await,
            None => {
                let tagged = name.rsplit('/').next().is_some_and(|last| last.contains([':', '@']));
                store::find_or_pull(
                    &self.docker,
                    &format!("{name}{}", if tagged { "" } else { ":latest" }),
                    &self.progress,
                )
                .await
            }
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

    async fn built(&self, component: Component, version: &str, origin: Option<&Origin>) -> Result<Image> {
        let key = format!("{}-{}", component.name(), cache::key(&inputs(component, origin)?));
        let name = format!("{REPOSITORY}/{key}:v{version}");
        if let Some(image) = store::find(&self.docker, &name).await? {
            return Ok(image);
        }
        let what = format!("the {} image, version {version}", component.name());
        let waiting = || self.progress.say(format!("waiting for another process to build {what}"));
        let _lock = cache::lock(&key, Hold::Exclusive, waiting).await?;
        if let Some(image) = store::find(&self.docker, &name).await? {
            return Ok(image);
        }
        self.progress.say(format!("building {what}"));
        let builder = self.docker.new_run();
        let outcome = self.build(&builder, component, version, origin, &key, &name).await;
        builder.remove_run().await?;
        outcome.with_context(|| format!("cannot build {what}"))?;
        store::get(&self.docker, &name).await
    }

    /// The image gets `name` last, so one that has it is whole and checked.
    async fn build(
        &self,
        docker: &Docker,
        component: Component,
        version: &str,
        origin: Option<&Origin>,
        key: &str,
        name: &str,
    ) -> Result<()> {
        let scratch = cache::scratch(key)?;
        let recipe = match (component, origin) {
            (Component::Etcd, Some(origin)) => recipes::etcd(origin, &self.progress).await?,
            (Component::CoreDns, Some(origin)) => recipes::coredns(origin, &self.progress).await?,
            (Component::Tools, Some(origin)) => recipes::tools(origin, &self.progress).await?,
            (Component::Node, Some(origin)) => recipes::node(version, origin, scratch.path(), &self.progress).await?,
            _ => recipes::own_programs(scratch.path())?,
        };
        let (repository, tag) = name.rsplit_once(':').context("the name has no tag")?;
        let draft = format!("{repository}:{}", draft_tag()?);
        let (archive, draft_name) = (scratch.path().join("image.tar"), draft.clone());
        let write = move || recipe.files.write_archive(&draft_name, recipe.config, &archive).map(|()| archive);
        store::load(docker, &tokio::task::spawn_blocking(write).await??).await?;

        let finish = async {
            if component == Component::Node {
                let (container, _) =
                    docker.run_offline(&draft, &["/bin/bash", "-c", embedded::text("images/preload.sh")]).await?;
                let config = ContainerConfig {
                    entrypoint: Some(vec!["/usr/local/bin/node-init".to_owned()]),
                    env: Some(vec!["container=docker".to_owned()]),
                    stop_signal: Some("SIGRTMIN+3".to_owned()),
                    labels: Some(docker.labels().into_keys().map(|label| (label, "image-cache".to_owned())).collect()),
                    ..Default::default()
                };
                let options =
                    query::CommitContainerOptionsBuilder::new().container(&container).repo(repository).tag(tag).build();
                return Ok(docker
                    .api
                    .clone()
                    .with_timeout(std::time::Duration::from_mins(10))
                    .commit_container(options, config)
                    .await
                    .map(drop)?);
            }
            if component == Component::Etcd {
                let (_, said) = docker.run_offline(&draft, &["/usr/local/bin/etcd", "--version"]).await?;
                let found =
                    said.lines().find_map(|line| line.strip_prefix("etcd Version: ")).unwrap_or("an unknown version");
                ensure!(found == version, "its package now holds {found}; ask for that, or use `--images upstream`");
            }
            Ok(docker
                .api
                .tag_image(&draft, Some(query::TagImageOptionsBuilder::new().repo(repository).tag(tag).build()))
                .await?)
        };
        let outcome = finish.await;
        store::untag(docker, &draft).await?;
        if component == Component::Operator {
            self.forget_old_builds(key).await?;
        }
        outcome
    }

    /// Removes the drafts of builds that were interrupted.
    pub(crate) async fn remove_drafts(&self) -> Result<()> {
        let (prefix, suffix) = (format!("{REPOSITORY}/"), format!(":{}", draft_tag()?));
        let all = self.docker.api.list_images(None::<query::ListImagesOptions>).await?;
        for name in all.iter().flat_map(|image| &image.repo_tags) {
            if let Some(key) = name.strip_prefix(&prefix).and_then(|name| name.strip_suffix(&suffix))
                && let Some(_idle) = cache::try_lock(key, Hold::Exclusive)?
            {
                store::untag(&self.docker, name).await?;
            }
        }
        Ok(())
    }

    /// Every rebuilt test program makes a new operator image. Those beyond the latest few go, with their archives.
    async fn forget_old_builds(&self, newest: &str) -> Result<()> {
        const KEPT: usize = 6;
        let prefix = format!("{REPOSITORY}/{}-", Component::Operator.name());
        let mut all = self.docker.api.list_images(None::<query::ListImagesOptions>).await?;
        all.retain(|image| image.repo_tags.iter().any(|name| name.starts_with(&prefix) && !name.contains(newest)));
        all.sort_by_key(|image| -image.created);
        for old in all.into_iter().skip(KEPT) {
            for name in old.repo_tags.into_iter().filter(|name| name.starts_with(&prefix)) {
                // One that is in use stays, and is tried again after the next build.
                if self.docker.api.remove_image(&name, None::<query::RemoveImageOptions>, None).await.is_ok() {
                    let archive = store::archive_name(&Image { name, id: old.id.clone() });
                    let _ = std::fs::remove_file(cache::folder("archives")?.join(archive));
                }
            }
        }
        Ok(())
    }
}

/// Builds are locked within a cache, so each cache has a tag of its own.
fn draft_tag() -> Result<String> {
    Ok(format!("draft-{}", cache::key(&cache::root()?.to_string_lossy())))
}

/// Everything that decides an image's content.
fn inputs(component: Component, origin: Option<&Origin>) -> Result<String> {
    static THIS_PROGRAM: OnceLock<String> = OnceLock::new();
    let particular = match component {
        Component::Node => {
            let preloaded = [&CATALOGUE.node, CATALOGUE.etcd.default_origin(), CATALOGUE.coredns.default_origin()];
            let links: Vec<_> = recipes::node_links().collect();
            format!("{preloaded:?}{:?}{links:?}{}", recipes::node_files(), embedded::text("images/preload.sh"))
        }
        Component::Operator => match THIS_PROGRAM.get() {
            Some(hash) => hash.clone(),
            None => {
                let hash = cache::sha256(program::loaded_part(Path::new(recipes::THIS_PROGRAM))?)?;
                THIS_PROGRAM.get_or_init(|| hash).clone()
            }
        },
        _ => String::new(),
    };
    Ok(format!("{origin:?}{:?}{particular}{}", CATALOGUE.tools.default_origin(), recipes::SOURCE))
}
