//! Docker's image store: looking in it, and moving images in and out.

use super::Image;
use crate::docker::{Docker, status_of};
use crate::host::{Progress, cache, command};
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::time::Duration;
use testcontainers::bollard::query_parameters::RemoveImageOptionsBuilder;
use tokio::process::Command;

const TRANSFER_LIMIT: Duration = Duration::from_mins(30);

/// The `docker` program is used for transfers, as it knows the user's registry logins and credential helpers.
async fn docker_program(arguments: &[&str]) -> Result<String> {
    command::output(Command::new("docker").args(arguments), TRANSFER_LIMIT).await
}

pub(super) async fn find(docker: &Docker, name: &str) -> Result<Option<Image>> {
    match docker.api.inspect_image(name).await {
        Ok(found) => Ok(Some(Image { name: name.to_owned(), id: found.id.unwrap_or_default() })),
        Err(error) if status_of(&error) == Some(404) => Ok(None),
        Err(error) => Err(error).with_context(|| format!("cannot look for the image {name}")),
    }
}

pub(super) async fn get(docker: &Docker, name: &str) -> Result<Image> {
    find(docker, name).await?.with_context(|| format!("Docker has no image {name}"))
}

pub(super) async fn find_or_pull(docker: &Docker, name: &str, progress: &Progress) -> Result<Image> {
    if let Some(image) = find(docker, name).await? {
        return Ok(image);
    }
    progress.say(format!("pulling {name}"));
    docker_program(&["pull", "--quiet", "--", name])
        .await
        .with_context(|| format!("{name} is not a local image, and cannot be pulled"))?;
    get(docker, name).await
}

pub(super) async fn untag(docker: &Docker, name: &str) -> Result<()> {
    match docker.api.remove_image(name, Some(RemoveImageOptionsBuilder::new().force(true).build()), None).await {
        Err(error) if status_of(&error) != Some(404) => {
            Err(error).with_context(|| format!("cannot remove the image {name}"))
        }
        _ => Ok(()),
    }
}

/// Loads an archive, and returns its first image.
pub(super) async fn load(docker: &Docker, archive: &Path) -> Result<Image> {
    let said = docker_program(&["load", "--quiet", "--input", &archive.to_string_lossy()]).await?;
    let name =
        said.lines().find_map(|line| line.strip_prefix("Loaded image: ").or(line.strip_prefix("Loaded image ID: ")));
    get(docker, name.with_context(|| format!("{} holds no image: {said}", archive.display()))?).await
}

/// An archive of `image`, under its name.
pub(crate) async fn archive(image: &Image) -> Result<PathBuf> {
    let save = async |to: &Path| {
        docker_program(&["save", "--output", &to.to_string_lossy(), "--", &image.name]).await.map(drop)
    };
    cache::entry("archives", &archive_name(image), save).await
}

pub(super) fn archive_name(image: &Image) -> String {
    format!("{}.tar", cache::key(&format!("{image:?}")))
}
