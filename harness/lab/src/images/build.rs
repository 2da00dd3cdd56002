//! Building an image once, whichever processes ask for it and wherever they are interrupted.

use super::catalogue::{CATALOGUE, Origin};
use super::{Component, Image, Images, REPOSITORY, program, recipes, store};
use crate::docker::Docker;
use crate::host::cache::Hold;
use crate::host::{cache, embedded};
use anyhow::{Context, Result, ensure};
use std::path::Path;
use std::sync::OnceLock;
use testcontainers::bollard::{models::ContainerConfig, query_parameters as query};

impl Images {
    pub(super) async fn built(&self, component: Component, version: &str, origin: Option<&Origin>) -> Result<Image> {
        let key = format!("{}-{}", component.name(), cache::key(&inputs(component, origin)?));
        let name = format!("{REPOSITORY}/{key}:v{version}");
        if let Some(image) = store::find(self.docker()?, &name).await? {
            return Ok(image);
        }
        let what = format!("the {} image, version {version}", component.name());
        let waiting = || self.progress.say(format!("waiting for another process to build {what}"));
        let _lock = cache::lock(&key, Hold::Exclusive, waiting).await?;
        if let Some(image) = store::find(self.docker()?, &name).await? {
            return Ok(image);
        }
        self.progress.say(format!("building {what}"));
        let builder = self.docker()?.new_run();
        let outcome = self.build(&builder, component, version, origin, &key, &name).await;
        builder.remove_run().await?;
        outcome.with_context(|| format!("cannot build {what}"))?;
        store::get(self.docker()?, &name).await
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
            (Component::ApiServer, Some(origin)) => recipes::api_server(origin, &self.progress).await?,
            (Component::Tools, Some(origin)) => recipes::tools(origin, &self.progress).await?,
            (Component::Node, Some(origin)) => recipes::node(version, origin, scratch.path(), &self.progress).await?,
            _ => recipes::own_programs(scratch.path())?,
        };
        let (repository, tag) = name.rsplit_once(':').context("the name has no tag")?;
        let draft = format!("{repository}:{}", draft_tag()?);
        let (archive, draft_name) = (scratch.path().join("image.tar"), draft.clone());
        let write = move || recipe.files.write_archive(&draft_name, recipe.config, &archive).map(|()| archive);
        store::load(docker, &tokio::task::spawn_blocking(write).await??).await?;

        let outcome = match component {
            Component::Node => preload(docker, &draft, repository, tag).await,
            _ => check_and_tag(docker, component, version, &draft, repository, tag).await,
        };
        store::untag(docker, &draft).await?;
        if component == Component::Operator {
            self.forget_old_builds(key).await?;
        }
        outcome
    }

    /// Removes the drafts of builds that were interrupted.
    pub(crate) async fn remove_drafts(&self) -> Result<()> {
        let (prefix, suffix) = (format!("{REPOSITORY}/"), format!(":{}", draft_tag()?));
        let all = self.docker()?.api.list_images(None::<query::ListImagesOptions>).await?;
        for name in all.iter().flat_map(|image| &image.repo_tags) {
            if let Some(key) = name.strip_prefix(&prefix).and_then(|name| name.strip_suffix(&suffix))
                && let Some(_idle) = cache::try_lock(key, Hold::Exclusive)?
            {
                store::untag(self.docker()?, name).await?;
            }
        }
        Ok(())
    }

    /// Every rebuilt test program makes a new operator image. Those beyond the latest few go, with their archives.
    async fn forget_old_builds(&self, newest: &str) -> Result<()> {
        const KEPT: usize = 6;
        let prefix = format!("{REPOSITORY}/{}-", Component::Operator.name());
        let mut all = self.docker()?.api.list_images(None::<query::ListImagesOptions>).await?;
        all.retain(|image| image.repo_tags.iter().any(|name| name.starts_with(&prefix) && !name.contains(newest)));
        all.sort_by_key(|image| -image.created);
        for old in all.into_iter().skip(KEPT) {
            for name in old.repo_tags.into_iter().filter(|name| name.starts_with(&prefix)) {
                // One that is in use stays, and is tried again after the next build.
                if self.docker()?.api.remove_image(&name, None::<query::RemoveImageOptions>, None).await.is_ok() {
                    let archive = store::archive_name(&Image { name, id: old.id.clone() });
                    let _ = std::fs::remove_file(cache::folder("archives")?.join(archive));
                }
            }
        }
        Ok(())
    }
}

/// Puts the control plane's images into the draft's containerd store, and commits the result.
async fn preload(docker: &Docker, draft: &str, repository: &str, tag: &str) -> Result<()> {
    let (container, _) = docker.run_offline(draft, &["/bin/bash", "-c", embedded::text("images/preload.sh")]).await?;
    let config = ContainerConfig {
        entrypoint: Some(vec!["/usr/local/bin/node-init".to_owned()]),
        env: Some(vec!["container=docker".to_owned()]),
        stop_signal: Some("SIGRTMIN+3".to_owned()),
        labels: Some(docker.labels().into_keys().map(|label| (label, "image-cache".to_owned())).collect()),
        ..Default::default()
    };
    let options = query::CommitContainerOptionsBuilder::new().container(&container).repo(repository).tag(tag).build();
    let patient = docker.api.clone().with_timeout(std::time::Duration::from_mins(10));
    Ok(patient.commit_container(options, config).await.map(drop)?)
}

/// Debian replaces a suite's etcd over time, so the package is asked what it is.
async fn check_and_tag(
    docker: &Docker,
    component: Component,
    version: &str,
    draft: &str,
    repository: &str,
    tag: &str,
) -> Result<()> {
    if component == Component::Etcd {
        let (_, said) = docker.run_offline(draft, &["/usr/local/bin/etcd", "--version"]).await?;
        let found = said.lines().find_map(|line| line.strip_prefix("etcd Version: ")).unwrap_or("an unknown version");
        ensure!(found == version, "its package now holds {found}; ask for that, or use `--images upstream`");
    }
    let options = query::TagImageOptionsBuilder::new().repo(repository).tag(tag).build();
    Ok(docker.api.tag_image(draft, Some(options)).await?)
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
