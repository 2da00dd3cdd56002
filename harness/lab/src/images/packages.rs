//! Downloads, verifies and unpacks packages into the cache. Nothing here needs root, and no package's scripts are run.

use super::catalogue::{CATALOGUE, CondaFile, Origin};
use super::{Component, ImageSettings, debian};
use crate::host::cache::{self, LockMode};
use crate::host::{Progress, command};
use anyhow::{Context, Result, ensure};
use rattler_conda_types::{Channel, ChannelConfig};
use rattler_config::config::{ConfigBase, NoExtension};
use reqwest::Url;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

const CACHE_FOLDER: &str = "packages";

/// Returns the cache folder that holds the files of all of `origin`'s packages. They are downloaded on first use.
pub(super) async fn unpack(origin: &Origin, progress: &Progress) -> Result<PathBuf> {
    cache::entry(CACHE_FOLDER, &cache_key(origin), async |folder| match origin {
        Origin::Debian { suite, packages } => {
            progress.say(format!("downloading {} and more from Debian {suite}", packages[0]));
            debian::unpack(suite, packages, folder).await
        }
        Origin::Conda(files) => {
            for file in files {
                unpack_conda(file, folder, progress).await?;
            }
            Ok(())
        }
    })
    .await
}

/// Returns the Debian packages that the default versions need with these settings.
pub(crate) fn needed_debian_packages(settings: &ImageSettings) -> Vec<&'static Origin> {
    let is_named = |component: Component| settings.named.contains_key(&component);
    let is_built = |component: Component| !settings.upstream && !is_named(component);
    let origins = [
        (is_built(Component::Etcd), CATALOGUE.etcd.default_origin()),
        (!is_named(Component::Tools), CATALOGUE.tools.default_origin()),
        (is_built(Component::Node) || command::find("kind").is_none(), &CATALOGUE.node),
    ];
    origins.into_iter().filter_map(|(is_needed, origin)| is_needed.then_some(origin)).collect()
}

/// Checks that these packages can be had, and says how. It asks the mirror only if the cache lacks some of them.
pub(crate) async fn check_debian_packages(needed: Vec<&Origin>, progress: &Progress) -> Result<&'static str> {
    let cached = cache::folder(CACHE_FOLDER)?;
    let missing = needed.into_iter().find(|origin| !cached.join(cache_key(origin)).exists());
    let Some(Origin::Debian { suite, packages }) = missing else { return Ok("they are in the cache") };
    progress.say(format!("downloading the index of Debian {suite}"));
    let _lock = cache::lock("mirror-check", LockMode::Exclusive, || ()).await?;
    debian::simulate(suite, packages, &cache::scratch("mirror-check")?.path().join("root")).await?;
    Ok("the mirror's index was verified")
}

fn cache_key(origin: &Origin) -> String {
    cache::key(&format!("{origin:?}"))
}

/// Returns the URLs of the conda channel's mirrors in rattler's settings. If there are none, returns the channel's own URL.
fn channel_urls() -> Result<Vec<Url>> {
    let channel = Channel::from_str(&CATALOGUE.channel, &ChannelConfig::default_with_root_dir(PathBuf::new()))?;
    let channel_url: Url = channel.base_url.url().clone().into();
    let settings =
        ConfigBase::<NoExtension>::load_from_default_locations("quorate").context("cannot read rattler's settings")?;
    let is_channel = |url: &Url| url.as_str().trim_end_matches('/') == channel_url.as_str().trim_end_matches('/');
    match settings.mirrors.iter().find(|(url, _)| is_channel(url)) {
        Some((_, mirrors)) if !mirrors.is_empty() => Ok(mirrors.clone()),
        _ => Ok(vec![channel_url]),
    }
}

async fn unpack_conda(package: &CondaFile, folder: &Path, progress: &Progress) -> Result<()> {
    progress.say(format!("downloading {} from {}", package.file, CATALOGUE.channel));
    let archive = folder.with_file_name(&package.file);
    let mut outcome = Ok(());
    for channel in channel_urls()? {
        let url = format!("{}/linux-64/{}", channel.as_str().trim_end_matches('/'), package.file);
        outcome = download(&url, &package.sha256, &archive).await;
        if outcome.is_ok() {
            break;
        }
    }
    outcome.with_context(|| format!("cannot download {} from {}", package.file, CATALOGUE.channel))?;
    let folder = folder.to_owned();
    tokio::task::spawn_blocking(move || rattler_package_streaming::fs::extract(&archive, &folder)).await??;
    Ok(())
}

/// Downloads `url` to the file `destination`. It is an error if the file's hash is not `sha256`.
async fn download(url: &str, sha256: &str, destination: &Path) -> Result<()> {
    let client = reqwest::Client::builder()
        .connect_timeout(Duration::from_secs(30))
        .read_timeout(Duration::from_mins(5))
        .build()?;
    let mut response = client.get(url).send().await?.error_for_status()?;
    let mut file = std::fs::File::create(destination)?;
    while let Some(chunk) = response.chunk().await? {
        file.write_all(&chunk)?;
    }
    let actual = cache::sha256(std::fs::File::open(destination)?)?;
    ensure!(actual == sha256, "its SHA-256 is {actual}, but the catalogue has {sha256}");
    Ok(())
}
