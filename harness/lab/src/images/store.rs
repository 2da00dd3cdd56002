//! Finds, pulls, loads and saves images in Docker's image store.

use super::{Image, REPOSITORY, digest_of, without_ignored_tag};
use crate::docker::{Docker, status_of};
use crate::host::{Progress, cache, command};
use anyhow::{Context, Result};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;
use testcontainers::bollard::query_parameters::RemoveImageOptionsBuilder;
use tokio::process::Command;

const TRANSFER_TIMEOUT: Duration = Duration::from_mins(30);

/// The `docker` program knows the user's registry logins. It is never given a file's path, because Docker from a snap can
/// open neither a hidden folder such as the cache nor this machine's /tmp.
async fn run_docker(arguments: &[&str]) -> Result<String> {
    command::output(Command::new("docker").args(arguments), TRANSFER_TIMEOUT).await
}

pub(super) async fn find(docker: &Docker, name: &str) -> Result<Option<Image>> {
    match docker.api.inspect_image(&without_ignored_tag(name)).await {
        Ok(found) => Ok(Some(Image { name: name.to_owned(), id: found.id.unwrap_or_default() })),
        Err(error) if status_of(&error) == Some(404) => Ok(None),
        Err(error) => Err(error).with_context(|| format!("cannot look for the image {name}")),
    }
}

/// Like [`find`], but a missing image is an error.
pub(super) async fn get(docker: &Docker, name: &str) -> Result<Image> {
    find(docker, name).await?.with_context(|| format!("Docker has no image {name}"))
}

pub(super) async fn find_or_pull(docker: &Docker, name: &str, progress: &Progress) -> Result<Image> {
    if let Some(image) = find(docker, name).await? {
        return Ok(image);
    }
    progress.say(format!("pulling {name}"));
    run_docker(&["pull", "--quiet", "--", &without_ignored_tag(name)])
        .await
        .with_context(|| format!("{name} is not a local image, and cannot be pulled"))?;
    get(docker, name).await
}

/// Removes the name `name`, if it exists. Docker deletes the image too, unless the image has another name.
pub(super) async fn untag(docker: &Docker, name: &str) -> Result<()> {
    let force = RemoveImageOptionsBuilder::new().force(true).build();
    match docker.api.remove_image(name, Some(force), None).await {
        Err(error) if status_of(&error) != Some(404) => {
            Err(error).with_context(|| format!("cannot remove the image {name}"))
        }
        _ => Ok(()),
    }
}

/// Loads an archive, and returns its first image.
pub(super) async fn load(docker: &Docker, archive: &Path) -> Result<Image> {
    let file = File::open(archive).with_context(|| format!("cannot read {}", archive.display()))?;
    let output =
        command::run(Command::new("docker").args(["load", "--quiet"]), file.into(), TRANSFER_TIMEOUT, |_| ()).await;
    let output = output.with_context(|| format!("cannot load {}", archive.display()))?;
    let name =
        output.lines().find_map(|line| line.strip_prefix("Loaded image: ").or(line.strip_prefix("Loaded image ID: ")));
    let name = name.with_context(|| format!("{} holds no image: {output}", archive.display()))?;
    get(docker, name).await
}

/// Returns the name that `image` has in its [`archive`]. An archive can name an image only by a tag.
pub(crate) fn name_in_archive(image: &Image) -> String {
    match digest_of(&image.name) {
        Some(_) => format!("{REPOSITORY}/by-digest:{}", cache::key(&format!("{image:?}"))),
        None => image.name.clone(),
    }
}

/// Returns the path of a `docker save` archive of `image`. The archive is cached.
pub(crate) async fn archive(image: &Image) -> Result<PathBuf> {
    let save = async |destination: &Path| {
        let name = name_in_archive(image);
        let needs_tag = name != image.name;
        if needs_tag {
            run_docker(&["tag", "--", &without_ignored_tag(&image.name), &name]).await?;
        }
        let saved = save_to_file(&name, destination).await;
        if needs_tag {
            // The image stays, because its digest is a name in another repository.
            run_docker(&["rmi", "--", &name]).await?;
        }
        saved
    };
    cache::entry("archives", &archive_name(image), save).await
}

/// Returns the platform that `image` was built for, such as `linux/amd64`. An emulator may run it on other processors too.
pub(crate) async fn platform_of(image: &Image) -> Result<String> {
    const FORMAT: &str = "--format={{.Os}}/{{.Architecture}}";
    Ok(run_docker(&["image", "inspect", FORMAT, "--", &image.id]).await?.trim().to_owned())
}

async fn save_to_file(name: &str, destination: &Path) -> Result<()> {
    let mut save = Command::new("sh");
    save.args(["-c", r#"exec docker save -- "$1" >"$2""#, "sh", name]).arg(destination);
    command::output(&mut save, TRANSFER_TIMEOUT).await.map(drop)
}

/// Returns the file name of an image's archive in the cache.
pub(super) fn archive_name(image: &Image) -> String {
    format!("{}.tar", cache::key(&format!("{image:?}")))
}
