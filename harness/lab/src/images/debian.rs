//! Downloads Debian's packages with mmdebstrap, through the mirror and the proxy in this machine's apt settings.

use crate::host::{command, embedded};
use anyhow::{Context, Result};
use std::fs;
use std::path::Path;
use std::time::Duration;
use tokio::process::Command;

/// Debian's public signing keys, from the package `debian-archive-keyring`, which Ubuntu may lack or have in an old version. The
/// archive key signs every suite in the catalogue. mmdebstrap's default sources include the security archive too.
const KEYS: [&str; 3] = ["13-archive.asc", "12-security.asc", "13-security.asc"];
const INSTALLED_KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// Unpacks `packages` and their dependencies into `folder`, and leaves settings files beside that folder.
pub(super) async fn unpack(suite: &str, packages: &[String], folder: &Path) -> Result<()> {
    command::output(&mut mmdebstrap(suite, packages, folder).await?, Duration::from_mins(30)).await?;
    // mmdebstrap copies apt's settings there, and they may hold a proxy's password.
    Ok(fs::remove_dir_all(folder.join("etc/apt/apt.conf.d"))?)
}

/// Does all that [`unpack`] does before it downloads the packages. So it fetches and verifies the suite's index.
pub(super) async fn simulate(suite: &str, packages: &[String], folder: &Path) -> Result<()> {
    let mut mmdebstrap = mmdebstrap(suite, packages, folder).await?;
    command::output(mmdebstrap.arg("--simulate"), Duration::from_mins(5)).await.map(drop)
}

async fn mmdebstrap(suite: &str, packages: &[String], folder: &Path) -> Result<Command> {
    command::find("mmdebstrap").context("mmdebstrap is not installed; install it, or use `--images upstream`")?;
    let mut mmdebstrap = Command::new("mmdebstrap");
    mmdebstrap.args(["--mode=chrootless", "--variant=extract", "--skip=check/chrootless", "--architectures=amd64"]);
    mmdebstrap.arg(format!("--include={}", packages.join(",")));
    mmdebstrap.env("TMPDIR", folder.parent().unwrap_or(folder));

    // mmdebstrap does not read this machine's apt settings, so pass on the settings for proxies and snapshot mirrors.
    let settings =
        query_apt("apt-config", &["dump", "Acquire::http", "Acquire::https", "Acquire::Check-Valid-Until"]).await?;
    let settings_file = folder.with_extension("conf");
    fs::write(&settings_file, settings)?;
    mmdebstrap.arg("--aptopt").arg(settings_file);

    let keys = folder.with_extension("keys");
    copy_trusted_keys(&keys)?;
    mmdebstrap.arg("--keyring").arg(keys).arg(suite).arg(folder);

    // If apt has no Debian mirror, as on Ubuntu, mmdebstrap uses its own default.
    let mirrors =
        query_apt("apt-get", &["indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"]).await?;
    // mmdebstrap takes a mirror list, such as `mirror+file:PATH`, only as part of a whole line.
    mmdebstrap.args(mirrors.lines().next().map(|mirror| format!("deb {mirror} {suite} main")));
    Ok(mmdebstrap)
}

/// Creates `folder` with Debian's keys, the keys that apt trusts, which may sign a private mirror, and Debian's installed
/// keyring. If an installed keyring were left out, mmdebstrap would trust that keyring alone.
fn copy_trusted_keys(folder: &Path) -> Result<()> {
    fs::create_dir(folder)?;
    for key in KEYS {
        fs::write(folder.join(key), embedded::text(&format!("images/debian-keys/{key}")))?;
    }
    let trusted = fs::read_dir("/etc/apt/trusted.gpg.d").into_iter().flatten().flatten().map(|entry| entry.path());
    for key in trusted.chain([INSTALLED_KEYRING.into()]) {
        // apt also ignores a key that is missing or cannot be read.
        if let (Some(name), Ok(content)) = (key.file_name(), fs::read(&key)) {
            fs::write(folder.join(name), content)?;
        }
    }
    Ok(())
}

async fn query_apt(program: &str, arguments: &[&str]) -> Result<String> {
    command::output(Command::new(program).args(arguments), Duration::from_secs(30)).await
}
