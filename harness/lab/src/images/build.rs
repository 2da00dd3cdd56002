//! Builds each image once, even if several processes ask for it at the same time or a build is interrupted.
//!
//! A build first loads the image under a temporary tag, as a draft. The image gets its final tag only once it is complete
//! and checked.

use super::catalogue::{CATALOGUE, Origin};
use super::recipes::{self, Recipe};
use super::{Component, Image, REPOSITORY, disk_tools_recipe, program, s3_recipe, store};
use crate::docker::Docker;
use crate::host::cache::{self, LockMode};
use crate::host::{Progress, embedded, platform};
use anyhow::{Context, Result, ensure};
use std::cmp::Reverse;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;
use testcontainers::bollard::{models::ContainerConfig, query_parameters as query};

const PRELOAD_SCRIPT: &str = "images/preload.sh";
/// How many earlier builds of the operator image are kept.
const KEPT_OPERATOR_IMAGES: usize = 6;

/// The error of a build whose package now holds another version than the catalogue lists.
#[derive(Debug)]
pub(super) struct PackageMoved {
    version: String,
}

impl std::fmt::Display for PackageMoved {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Debian's package now has etcd {}", self.version)
    }
}

pub(super) struct Build<'a> {
    component: Component,
    version: &'a str,
    /// `None` for the image of Quorate's own programs.
    origin: Option<&'a Origin>,
    /// The component's name and a hash of the build's inputs. It names the image, the build's lock and its scratch folder.
    key: String,
}

impl<'a> Build<'a> {
    pub fn new(component: Component, version: &'a str, origin: Option<&'a Origin>) -> Result<Self> {
        let key = format!("{}-{}", component.name(), cache::key(&inputs(component, origin)?));
        Ok(Self { component, version, origin, key })
    }

    fn repository(&self) -> String {
        format!("{REPOSITORY}/{}", self.key)
    }

    fn tag(&self) -> String {
        format!("v{}", self.version)
    }

    /// Returns the image, and builds it if Docker does not have it.
    pub async fn find_or_run(&self, docker: &Docker, progress: &Progress) -> Result<Image> {
        let name = format!("{}:{}", self.repository(), self.tag());
        if let Some(image) = store::find(docker, &name).await? {
            return Ok(image);
        }
        let description = format!("the {} image, version {}", self.component.name(), self.version);
        let on_wait = || progress.say(format!("waiting for another process to build {description}"));
        let _lock = cache::lock(&self.key, LockMode::Exclusive, on_wait).await?;
        if let Some(image) = store::find(docker, &name).await? {
            return Ok(image);
        }
        progress.say(format!("building {description}"));
        let builder = docker.new_run();
        let outcome = self.run(&builder, progress).await;
        builder.remove_run().await?;
        outcome.with_context(|| format!("cannot build {description}"))?;
        store::get(docker, &name).await
    }

    async fn run(&self, docker: &Docker, progress: &Progress) -> Result<()> {
        let scratch = cache::scratch(&self.key)?;
        let recipe = self.recipe(scratch.path(), progress).await?;
        let draft = format!("{}:{}", self.repository(), draft_tag()?);
        let archive = scratch.path().join("image.tar");
        let write_archive = {
            let draft = draft.clone();
            let archive = archive.clone();
            move || recipe.files.write_archive(&draft, recipe.config, &archive)
        };
        tokio::task::spawn_blocking(write_archive).await??;
        store::load(docker, &archive).await?;

        let outcome = if self.component == Component::Node {
            self.preload_and_commit(docker, &draft).await
        } else {
            self.check_and_tag(docker, &draft).await
        };
        store::untag(docker, &draft).await?;
        if self.component == Component::Operator {
            remove_old_operator_images(docker, &self.key).await?;
        }
        outcome
    }

    async fn recipe(&self, scratch: &Path, progress: &Progress) -> Result<Recipe> {
        match (self.component, self.origin) {
            (Component::Etcd, Some(origin)) => recipes::etcd(origin, progress).await,
            (Component::CoreDns, Some(origin)) => recipes::coredns(origin, progress).await,
            (Component::ApiServer, Some(origin)) => recipes::api_server(origin, progress).await,
            (Component::Tools, Some(origin)) => recipes::tools(origin, progress).await,
            (Component::DiskTools, Some(origin)) => disk_tools_recipe::recipe(origin, progress).await,
            (Component::S3, Some(origin)) => s3_recipe::minio(origin, progress).await,
            (Component::Node, Some(origin)) => recipes::node(self.version, origin, scratch, progress).await,
            (Component::Operator | Component::KubeRouter, _) | (_, None) => recipes::own_programs(scratch),
        }
    }

    /// Imports the control plane's images into the draft node's containerd, and commits the result under the final tag.
    async fn preload_and_commit(&self, docker: &Docker, draft: &str) -> Result<()> {
        let preload = docker.run_offline(draft, &["/bin/bash", "-c", embedded::text(PRELOAD_SCRIPT)]).await?;
        // The image would otherwise inherit the labels of this build's container.
        let labels = docker.labels().into_keys().map(|label| (label, "image-cache".to_owned())).collect();
        let config = ContainerConfig {
            entrypoint: Some(vec!["/usr/local/bin/node-init".to_owned()]),
            env: Some(vec!["container=docker".to_owned()]),
            stop_signal: Some("SIGRTMIN+3".to_owned()),
            labels: Some(labels),
            ..Default::default()
        };
        let options = query::CommitContainerOptionsBuilder::new()
            .container(&preload.container)
            .repo(&self.repository())
            .tag(&self.tag())
            .build();
        let api = docker.api.clone().with_timeout(Duration::from_mins(10));
        api.commit_container(options, config).await?;
        Ok(())
    }

    /// Gives the draft its final tag. An etcd image must first report the expected version, because Debian updates the
    /// etcd package within a suite.
    async fn check_and_tag(&self, docker: &Docker, draft: &str) -> Result<()> {
        if self.component == Component::Etcd {
            let output = docker.run_offline(draft, &["/usr/local/bin/etcd", "--version"]).await?.output;
            let actual = output.lines().find_map(|line| line.strip_prefix("etcd Version: "));
            let actual = actual.with_context(|| format!("`etcd --version` gave no version: {output}"))?;
            ensure!(actual == self.version, PackageMoved { version: actual.to_owned() });
        }
        let options = query::TagImageOptionsBuilder::new().repo(&self.repository()).tag(&self.tag()).build();
        Ok(docker.api.tag_image(draft, Some(options)).await?)
    }
}

/// Removes the drafts that interrupted builds left behind. A draft whose build still holds its lock is kept.
pub(super) async fn remove_drafts(docker: &Docker) -> Result<()> {
    let prefix = format!("{REPOSITORY}/");
    let suffix = format!(":{}", draft_tag()?);
    let images = docker.api.list_images(None::<query::ListImagesOptions>).await?;
    for name in images.iter().flat_map(|image| &image.repo_tags) {
        if let Some(key) = name.strip_prefix(&prefix).and_then(|name| name.strip_suffix(&suffix))
            && let Some(_lock) = cache::try_lock(key, LockMode::Exclusive)?
        {
            store::untag(docker, name).await?;
        }
    }
    Ok(())
}

/// Removes all but the latest few operator images, and their cached archives. These images would otherwise pile up,
/// because each recompilation of Quorate, or of a user's test program, makes a new one.
async fn remove_old_operator_images(docker: &Docker, current_key: &str) -> Result<()> {
    let prefix = format!("{REPOSITORY}/{}-", Component::Operator.name());
    let mut images = docker.api.list_images(None::<query::ListImagesOptions>).await?;
    images.retain(|image| image.repo_tags.iter().any(|name| name.starts_with(&prefix) && !name.contains(current_key)));
    images.sort_by_key(|image| Reverse(image.created));
    for image in images.into_iter().skip(KEPT_OPERATOR_IMAGES) {
        for name in image.repo_tags.into_iter().filter(|name| name.starts_with(&prefix)) {
            // Docker refuses to remove an image that is in use. The next build tries again.
            if docker.api.remove_image(&name, None::<query::RemoveImageOptions>, None).await.is_ok() {
                let archive = store::archive_name(&Image { name, id: image.id.clone() });
                let _ = std::fs::remove_file(cache::folder("archives")?.join(archive));
            }
        }
    }
    Ok(())
}

/// The tag depends on the cache folder, because a build's lock excludes only processes that use the same cache.
fn draft_tag() -> Result<String> {
    Ok(format!("draft-{}", cache::key(&cache::root()?.to_string_lossy())))
}

/// Returns a text that changes whenever the image's content would change.
fn inputs(component: Component, origin: Option<&Origin>) -> Result<String> {
    let component_inputs = match component {
        Component::Node => {
            let packages = [&CATALOGUE.node, CATALOGUE.etcd.default_origin(), CATALOGUE.coredns.default_origin()];
            let files = recipes::node_files();
            let links: Vec<_> = recipes::node_links().collect();
            format!("{packages:?}{files:?}{links:?}{}", embedded::text(PRELOAD_SCRIPT))
        }
        Component::DiskTools => disk_tools_recipe::SOURCE_CODE.to_owned(),
        Component::S3 => s3_recipe::SOURCE_CODE.to_owned(),
        Component::Operator => running_program_hash()?,
        Component::Etcd | Component::CoreDns | Component::Tools | Component::ApiServer | Component::KubeRouter => {
            String::new()
        }
    };
    // The tools' packages supply the C library for programs that come from conda.
    let tools = CATALOGUE.tools.default_origin();
    Ok(format!("{origin:?}{tools:?}{component_inputs}{}", recipes::SOURCE_CODE))
}

fn running_program_hash() -> Result<String> {
    static HASH: OnceLock<String> = OnceLock::new();
    if let Some(hash) = HASH.get() {
        return Ok(hash.clone());
    }
    let program = program::stripped(Path::new(platform::RUNNING_PROGRAM)).context(
        "the programs that run inside a lab cannot be copied from this one, which must be a readable Linux program; \
         add `--image operator=IMAGE`, with the image that `quorate images operator` builds on Linux",
    )?;
    let hash = cache::sha256(program)?;
    Ok(HASH.get_or_init(|| hash).clone())
}
