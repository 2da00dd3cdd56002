//! Downloads, verifies and unpacks packages into the cache. Nothing here needs root, and no package's scripts are run.

use super::catalogue::{CATALOGUE, CondaFile, Origin};
use crate::host::{Progress, cache, command};
use anyhow::{Context, Result, ensure};
use rattler_conda_types::{Channel, ChannelConfig};
use rattler_config::config::{ConfigBase, NoExtension};
use reqwest::Url;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::process::Command;

/// Returns the cache folder that holds the files of all of `origin`'s packages. They are downloaded on first use.
pub(super) async fn unpack(origin: &Origin, progress: &Progress) -> Result<PathBuf> {
    let key = cache::key(&format!("{origin:?}"));
    cache::entry("packages", &key, async |folder| match origin {
        Origin::Debian { suite, packages } => unpack_debian(suite, packages, folder, progress).await,
        Origin::Conda(files) => {
            for file in files {
                unpack_conda(file, folder, progress).await?;
            }
            Ok(())
        }
    })
    .await
}

async fn unpack_debian(suite: &str, packages: &[String], folder: &Path, progress: &Progress) -> Result<()> {
    progress.say(format!("downloading {} and more from Debian {suite}", packages[0]));
    command::find("mmdebstrap").context("mmdebstrap is not installed; install it, or use `--images upstream`")?;
    let query_apt = async |program: &str, arguments: &[&str]| {
        command::output(Command::new(program).args(arguments), Duration::from_secs(30)).await
    };
    let mut mmdebstrap = Command::new("mmdebstrap");
    mmdebstrap.args(["--mode=chrootless", "--variant=extract", "--skip=check/chrootless", "--architectures=amd64"]);
    mmdebstrap.arg(format!("--include={}", packages.join(",")));
    // mmdebstrap does not read this machine's apt settings, so pass on the settings for proxies and snapshot mirrors.
    let settings =
        query_apt("apt-config", &["dump", "Acquire::http", "Acquire::https", "Acquire::Check-Valid-Until"]).await?;
    let settings_file = folder.with_extension("conf");
    std::fs::write(&settings_file, settings)?;
    mmdebstrap.arg("--aptopt").arg(settings_file).arg(suite).arg(folder);
    mmdebstrap.env("TMPDIR", folder.parent().unwrap_or(folder));
    // If apt has no Debian mirror, as on Ubuntu, mmdebstrap uses its own default.
    let mirrors =
        query_apt("apt-get", &["indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"]).await?;
    mmdebstrap.args(mirrors.lines().next());
    command::output(&mut mmdebstrap, Duration::from_mins(30)).await?;
    Ok(())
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
