//! Downloads, verifies and unpacks packages into the cache. Nothing here needs root, and no package's script is run.

use super::catalogue::{CATALOGUE, CondaFile, Origin};
use crate::host::{Progress, cache, command};
use anyhow::{Context, Result, ensure};
use rattler_conda_types::{Channel, ChannelConfig};
use rattler_config::config::{ConfigBase, NoExtension};
use reqwest::Url;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use tokio::process::Command;

/// A folder that holds the files of all of `origin`'s packages.
pub(super) async fn unpacked(origin: &Origin, progress: &Progress) -> Result<PathBuf> {
    cache::entry("packages", &cache::key(&format!("{origin:?}")), async |folder| match origin {
        Origin::Debian { suite, packages } => debian(suite, packages, folder, progress).await,
        Origin::Conda(files) => {
            for file in files {
                conda(file, folder, progress).await?;
            }
            Ok(())
        }
    })
    .await
}

async fn debian(suite: &str, packages: &[String], folder: &Path, progress: &Progress) -> Result<()> {
    progress.say(format!("downloading {} and more from Debian {suite}", packages[0]));
    command::find("mmdebstrap").context("mmdebstrap is not installed; install it, or use `--images upstream`")?;
    let ask = async |program: &str, arguments: &[&str]| {
        command::output(Command::new(program).args(arguments), Duration::from_secs(30)).await
    };
    let mut mmdebstrap = Command::new("mmdebstrap");
    mmdebstrap.args(["--mode=chrootless", "--variant=extract", "--skip=check/chrootless", "--architectures=amd64"]);
    mmdebstrap.arg(format!("--include={}", packages.join(",")));
    // mmdebstrap's apt does not read the host's settings, so those for proxies and snapshot mirrors are passed on.
    let settings =
        ask("apt-config", &["dump", "Acquire::http", "Acquire::https", "Acquire::Check-Valid-Until"]).await?;
    let options = folder.with_extension("conf");
    std::fs::write(&options, settings)?;
    mmdebstrap.arg("--aptopt").arg(options).arg(suite).arg(folder).env("TMPDIR", folder.parent().unwrap_or(folder));
    // Where apt knows no Debian mirror, as on Ubuntu, mmdebstrap has its own default.
    let mirrors =
        ask("apt-get", &["indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"]).await?;
    mmdebstrap.args(mirrors.lines().next());
    command::run(&mut mmdebstrap, Stdio::null(), Duration::from_mins(30), |_| ()).await?;
    Ok(())
}

/// The channel's mirrors in rattler's settings, or else its usual address.
fn channel_addresses() -> Result<Vec<Url>> {
    let channel = Channel::from_str(&CATALOGUE.channel, &ChannelConfig::default_with_root_dir(PathBuf::new()))?;
    let usual: Url = channel.base_url.url().clone().into();
    let settings =
        ConfigBase::<NoExtension>::load_from_default_locations("quorate").context("cannot read rattler's settings")?;
    let same = |address: &Url| address.as_str().trim_end_matches('/') == usual.as_str().trim_end_matches('/');
    let mirrors = settings.mirrors.iter().find(|(address, _)| same(address)).map(|(_, mirrors)| mirrors.clone());
    Ok(mirrors.filter(|mirrors| !mirrors.is_empty()).unwrap_or_else(|| vec![usual.clone()]))
}

async fn conda(package: &CondaFile, folder: &Path, progress: &Progress) -> Result<()> {
    progress.say(format!("downloading {} from {}", package.file, CATALOGUE.channel));
    let archive = folder.with_file_name(&package.file);
    let mut outcome = Ok(());
    for channel in channel_addresses()? {
        let address = format!("{}/linux-64/{}", channel.as_str().trim_end_matches('/'), package.file);
        outcome = download(&address, &package.sha256, &archive).await;
        if outcome.is_ok() {
            break;
        }
    }
    outcome.with_context(|| format!("cannot download {} from {}", package.file, CATALOGUE.channel))?;
    let folder = folder.to_owned();
    tokio::task::spawn_blocking(move || rattler_package_streaming::fs::extract(&archive, &folder)).await??;
    Ok(())
}

async fn download(address: &str, sha256: &str, to: &Path) -> Result<()> {
    let client = reqwest::Client::builder()
        .connect_timeout(Duration::from_secs(30))
        .read_timeout(Duration::from_mins(5))
        .build()?;
    let mut response = client.get(address).send().await?.error_for_status()?;
    let mut file = std::fs::File::create(to)?;
    while let Some(chunk) = response.chunk().await? {
        file.write_all(&chunk)?;
    }
    let found = cache::sha256(std::fs::File::open(to)?)?;
    ensure!(found == sha256, "its SHA-256 is {found}, but the catalogue has {sha256}");
    Ok(())
}
